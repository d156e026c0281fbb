from typing import Any

import numpy as np

from mnar.bench.serving.live import unpickled
from mnar.bench.serving.model import Fitted, pattern_of
from mnar.bench.serving.model_file import Facts
from mnar.datasets.dataset import Interactions
from mnar.studies.scale import Scale


def _unpickled(method: bytes, params: Any, users: Any, items: Any, log: Interactions, classes: Any) -> Fitted:
    """It knows only of its log, and predicts in the labels' own unit."""
    live = unpickled(method, classes, len(users), len(items))
    rated, is_logged = pattern_of([log], (len(users), len(items))), np.bincount(log.users, minlength=len(users)) > 0
    return Fitted(Facts(live.method.name, params, users, items, rated, is_logged, Scale()), live)
