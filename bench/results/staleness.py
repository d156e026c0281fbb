"""Whether stored figures are those of today's code. Nothing here imports torch or runs a plugin."""

from functools import cache

from mnar.bench.code.sources import digest_of_file, installed_digest
from mnar.bench.store.database import Store
from mnar.bench.store.records import SHARED_CODE, CodeRecord


class CurrentCode:
    """What the latest runs saw, checked against the files as they are now."""

    def __init__(self, store: Store) -> None:
        self._latest = {record.name: record for record in store.all(CodeRecord)}
        self._installed_digest = cache(installed_digest)
        self._has_changed = cache(self._files_have_changed)

    def change_since(self, code: dict[str, str]) -> str:
        """What has changed since these digests were taken, or nothing."""
        for name in sorted(code, key=lambda name: name != SHARED_CODE):  # all else rests on it
            if name not in self._latest or self._latest[name].digest != code[name] or self._has_changed(name):
                return f"{name} has changed"
        return ""

    def _files_have_changed(self, name: str) -> bool:
        """A user's file that is not here says nothing, since a store can be read on another machine."""
        record = self._latest[name]
        for module, digest in record.installed.items():
            found = self._installed_digest(module)
            if found != digest and (found or module.startswith("mnar.")):
                return True
        return any(digest_of_file(file) not in (digest, None) for file, digest in record.own_files.items())
