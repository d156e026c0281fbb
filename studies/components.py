"""The registries of all that a study can name: methods, backbones, metrics and protocols."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from mnar.datasets.errors import InputError, unknown
from mnar.methods import Backbone, Method
from mnar.studies.metrics.base import CUTOFF, Metric
from mnar.studies.metrics.builtin import metric_named
from mnar.studies.metrics.probes import Probe
from mnar.studies.protocols.base import PROTOCOLS, Protocol
from mnar.studies.protocols.derived import DerivedProtocol
from mnar.studies.suite import Suite

Entry = TypeVar("Entry")
NO_BACKBONE = "none"


class Registry(Mapping[str, Entry]):
    """The methods, backbones, metrics or protocols, by name. A user's own replaces a built-in of the same name."""

    def __init__(self, kind: str) -> None:
        self.kind = kind  # the word for its components in messages, such as "method"
        self.from_plugins: list[str] = []  # the names that this run's plugins brought
        self._built_in: set[str] = set()
        self._users_own: set[str] = set()
        self._entries: dict[str, Entry] = {}

    def add(self, name: str, entry: Entry, *, built_in: bool = False) -> None:
        self._entries[name] = entry
        (self._built_in if built_in else self._users_own).add(name)

    def is_users(self, name: str) -> bool:
        """Whether the component of this name was defined by the user, and not built in."""
        return name in self._users_own

    def is_replaced(self, name: str) -> bool:
        """Whether a user-defined component has overridden the built-in component of this name.

        A user's ndcg@5 replaces our ndcg@K too.
        """
        any_cutoff = re.sub(r"@[0-9]+$", CUTOFF, name)
        return self.is_users(name) and not self._built_in.isdisjoint((name, any_cutoff))

    def named(self, name: str) -> Entry:
        """Return the component whose name a user typed. Refuse an unknown name, and suggest a close one."""
        if name not in self._entries:
            raise self.unknown(name)
        return self._entries[name]

    def summary(self, name: str) -> str:
        """Return the first docstring line of the component called `name`, or "" if it has no docstring of its own.

        A docstring that `dataclass` wrote does not count.
        """
        component: Any = self[name]
        first_line: str = (vars(component).get("__doc__") or "").strip().split("\n")[0]
        return "" if first_line.startswith(f"{component.__name__}(") else first_line

    def unknown(self, name: str) -> InputError:
        """Return the error to raise for a name that is not registered."""
        return unknown(self.kind, name, self._entries)

    def __getitem__(self, name: str) -> Entry:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


@dataclass(frozen=True)
class Components:
    """The methods, backbones, metrics and protocols that a run can use, both built-in and user-defined."""

    methods: Registry[type[Method]]
    backbones: Registry[type[Backbone]]
    metrics: Registry[type[Metric]]
    protocols: Registry[Protocol]

    def metric(self, name: str) -> Metric:
        """Return the metric with this full name, such as ndcg@10."""
        return metric_named(name, self.metrics)

    def tuning_metric(self, name: str) -> Metric:
        """Return the named metric for use in tuning. Refuse a metric that does not measure how good predictions are."""
        metric = self.metric(name)
        if isinstance(metric, Probe) or not metric.direction:
            raise InputError(
                f"'{name}' cannot be the tuning metric, because it does not measure how good predictions are."
            )
        return metric

    def knows_metric(self, name: str) -> bool:
        """Whether a metric is registered under this name, or under the same name with any cutoff."""
        stem, at_sign, _ = name.partition("@")
        return name in self.metrics or (bool(at_sign) and stem + CUTOFF in self.metrics)

    def add_protocols_of(self, suite: Suite) -> None:
        """Check and register the user-defined protocols of a suite file."""
        for derived in suite.protocols:
            self.add_protocol(derived, suite.file_name)

    def add_protocol(self, derived: DerivedProtocol, where: str) -> None:
        """Derive a user's protocol from its built-in base and register it, unless another of theirs has its name.

        `where` names its file in error messages.
        """
        try:
            require_plain_name(derived.name)
            if self.protocols.is_users(derived.name):
                raise InputError(f"the name '{derived.name}' is already taken by another protocol.")
            if derived.base not in PROTOCOLS:
                raise unknown("base", derived.base, PROTOCOLS)
            protocol = PROTOCOLS[derived.base].derive(derived)
            self.tuning_metric(protocol.select_by)
        except InputError as error:
            raise InputError(f"{where}, protocol {derived.name}: {error}") from None
        self.protocols.add(protocol.name, protocol)


def require_plain_name(name: object) -> None:
    """Refuse a name for a backbone, metric or protocol that could not be used in flags, parameters and paths."""
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}(@K|@[0-9]+)?", name):
        raise InputError(
            f"the name {name!r} must start with a letter, and have at most 40 characters: lower-case letters, "
            "digits, - and _."
        )
