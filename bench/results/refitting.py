from mnar.bench.fitting.train import Validator as _WhileTraining

__all__ = ["_WhileTraining"]
