"""A pickled model of release 0.2.0 names its validator `_WhileTraining` in this module."""

from mnar.bench.fitting.train import Validator as _WhileTraining

__all__ = ["_WhileTraining"]
