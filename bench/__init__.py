"""This package is mnar-bench's Python interface. Every name that is not listed here is private."""

from mnar.bench.api import audit, check, fit, load, predictions, refit, report, run, verify
from mnar.datasets.errors import InputError

__all__ = ["InputError", "audit", "check", "fit", "load", "predictions", "refit", "report", "run", "verify"]
