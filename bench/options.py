"""The options of a run, as the command line and Python callers both give them."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from mnar.datasets.errors import InputError, unknown

_WHERE_AND_HOW_FAST = ("jobs", "scheduler", "data_dir", "offline", "out", "debug")


@dataclass(frozen=True)
class Options:
    suite: str | Path | None = None
    datasets: Sequence[str] = ()
    methods: Sequence[str] = ()
    backbones: Sequence[str] = ()
    metrics: Sequence[str] = ()
    plugins: Sequence[Any] = ()  # files and classes
    train: str | Path | None = None
    test: str | Path | None = None
    validation: str | Path | None = None
    positive_above: float | None = None
    label_range: tuple[float, float] | None = None
    protocol: str | None = None
    trials: int | None = None
    seeds: int | None = None
    splits: int | None = None
    tuned: str | Path | None = None
    jobs: int | None = None
    device: str = "auto"
    scheduler: str | None = None
    time_limit: float | None = None
    data_dir: str | Path | None = None
    offline: bool = False
    out: str | Path = "runs"
    dry_run: bool = False
    debug: bool = False

    def __post_init__(self) -> None:
        if self.device not in ("auto", "cpu", "cuda"):
            raise unknown("device", self.device, ("auto", "cpu", "cuda"))
        if self.time_limit is not None and not 0 < self.time_limit < math.inf:
            raise InputError("--time-limit must be a positive number of seconds.")
        if self.label_range is not None and len(self.label_range) != 2:
            raise InputError("--label-range takes two numbers, such as 0,10.")
        if (self.train is None) != (self.test is None):
            raise InputError("--train and --test go together.")
        if self.train is None and (self.validation or self.label_range):
            raise InputError("--validation and --label-range describe the files of --train and --test.")

    def command(self) -> str:
        """The command that repeats this run, less what only says where and how fast it ran."""
        words = ["bench", "run"]
        for each in fields(self):
            value, flag = getattr(self, each.name), f"--{each.name.replace('_', '-')}"
            if value == each.default or each.name in _WHERE_AND_HOW_FAST:
                continue
            if each.name == "plugins":
                for plugin in value:
                    words += ["--plugin", _file_of(plugin)]
            else:
                words += [flag, ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)]
        return shlex.join(words)


def _file_of(plugin: Any) -> str:
    if isinstance(plugin, str | Path):
        return str(plugin)
    return f"<the file of {plugin.__name__ if isinstance(plugin, type) else plugin.name}>"
