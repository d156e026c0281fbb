"""The settings that say how a user's own files are read. This file imports no reader, since a report loads it too."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any


@dataclass(frozen=True, kw_only=True)
class ReadingSettings:
    """The settings for reading a user's data files, which come from flags or from a dataset.toml.

    A store keeps them, by these fields' names, so that the files can be read again in the same way.
    """

    columns: Mapping[str, str | int] = field(default_factory=dict)  # for a role, a column's name or position from 1
    random_column: str | int | None = None  # NAME or NAME=VALUE: marks the log's rows that replace a test file
    biased_test: bool | None = None  # if None, a check of the test rows decides
    split: str | None = None  # how a log without test rows is split. If None, by time if it has times
    positive_above: float | None = None  # if None, the labels' scale decides
    positive_labels: tuple[str, ...] = ()  # if given, these values of the label column become 1, and all others 0
    label_range: tuple[float, float] | None = None
    feature_types: Mapping[str, str] = field(default_factory=dict)  # a column's type, by keys such as user.income

    def reading_settings(self) -> dict[str, Any]:
        """Return the settings for reading the data files as a dict, without the fields that a subclass adds."""
        return {setting.name: getattr(self, setting.name) for setting in fields(ReadingSettings)}
