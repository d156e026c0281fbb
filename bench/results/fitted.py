"""A pickled model of release 0.2.0 names `_unpickled` in this module, so neither may be renamed."""

from typing import Any

import numpy as np

from mnar.bench.serving.live import unpickled
from mnar.bench.serving.model import Fitted, pair_matrix
from mnar.bench.serving.model_file import Facts
from mnar.datasets.dataset import Interactions
from mnar.studies.scale import Scale


def _unpickled(method: bytes, params: Any, users: Any, items: Any, log: Interactions, classes: Any) -> Fitted:
    """Rebuild a model that release 0.2.0 pickled.

    Such a model knows only the pairs of its log as rated, and already predicts on the labels' own scale.
    """
    live = unpickled(method, classes, len(users), len(items))
    rated = pair_matrix([log], (len(users), len(items)))
    is_logged = np.bincount(log.users, minlength=len(users)) > 0
    return Fitted(Facts(live.method.name, params, users, items, rated, is_logged, Scale()), live)
