"""mnar-bench for Python callers. Every name that is not listed here is private."""

from mnar.bench.api import check, predictions, refit, report, run
from mnar.datasets.errors import InputError

__all__ = ["InputError", "check", "predictions", "refit", "report", "run"]
