from mnar.bench.serving.model import unpickled as _unpickled

__all__ = ["_unpickled"]
