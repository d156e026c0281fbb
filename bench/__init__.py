"""mnar-bench for Python callers. Every name that is not listed here is private."""

from mnar.bench._api import check, refit, report, run
from mnar.datasets._errors import InputError

__all__ = ["InputError", "check", "refit", "report", "run"]
