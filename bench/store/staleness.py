"""Whether stored figures are those of today's code. Nothing here imports torch or runs a plugin."""

from functools import cache

from mnar.bench.code.fingerprints import version_of
from mnar.bench.code.records import SHARED_CODE, CodeRecord
from mnar.bench.code.sources import installed_digest
from mnar.bench.store.database import Store


class CurrentCode:
    """What the latest runs saw, checked against the files as they are now."""

    def __init__(self, store: Store) -> None:
        version_of.cache_clear()
        self._latest = {record.name: record for record in store.all(CodeRecord)}
        digest_of_module = cache(installed_digest)  # most records share most of their modules
        self._change_on_disk = cache(lambda name: self._latest[name].change_on_disk(digest_of_module))

    def change_since(self, code: dict[str, str]) -> str:
        """What has changed since these digests were taken, or nothing."""
        for name in sorted(code, key=lambda name: name != SHARED_CODE):  # all else rests on it
            if name not in self._latest or self._latest[name].digest != code[name]:
                return f"{name} has changed"
            if change := self._change_on_disk(name):
                return change
        return ""
