"""Coat: ratings of self-selected and of randomly shown coats."""

import numpy as np

from mnar.datasets.dataset import Dataset, Floats, Interactions, numbered_ids
from mnar.datasets.errors import InputError
from mnar.datasets.sources.official import Download, Official, OfficialFile, differing_counts

_CITATION = """@inproceedings{schnabel2016treatments,
  author = {Schnabel, T. and Swaminathan, A. and Singh, A. and Chandak, N. and Joachims, T.},
  title = {Recommendations as Treatments: Debiasing Learning and Evaluation},
  booktitle = {ICML}, year = {2016}}"""
_USER_FEATURES, _ITEM_FEATURES, _PROPENSITIES = "user_features.ascii", "item_features.ascii", "propensities.ascii"
_USER_NAMES, _ITEM_NAMES = "user_features_map.txt", "item_features_map.txt"


def _read_coat(files: list[OfficialFile]) -> Dataset:
    """Build the Coat dataset from its training and test matrices, with any readable features and propensities."""
    train, test = map(_read_ratings, files[:2])
    if train.shape != test.shape:
        raise InputError(
            f"Coat's train.ascii has the shape {train.shape}, but test.ascii has {test.shape}. "
            "Is one of them cut short?"
        )
    log, unbiased = _rated_pairs(train), _rated_pairs(test)
    warnings = differing_counts(logged_rows=(len(log), 6960), random_rows=(len(unbiased), 4640))
    optional: dict[str, Floats] = {}
    name_files = {file.name: file for file in files if file.name in (_USER_NAMES, _ITEM_NAMES)}
    for file in files[2:]:
        if file.name in name_files:
            continue
        try:
            optional[file.name] = _read_features_or_propensities(file, train)
        except InputError as error:  # most methods do without it
            warnings += (f"an optional file is left out, since {error}",)
    return Dataset(
        name="coat",
        log=log,
        unbiased=unbiased,
        user_ids=numbered_ids(train.shape[0]),
        item_ids=numbered_ids(train.shape[1]),
        label_range=(1.0, 5.0),
        positive_above=3.0,
        user_features=optional.get(_USER_FEATURES),
        item_features=optional.get(_ITEM_FEATURES),
        user_feature_names=_feature_names(optional.get(_USER_FEATURES), name_files.get(_USER_NAMES)),
        item_feature_names=_feature_names(optional.get(_ITEM_FEATURES), name_files.get(_ITEM_NAMES)),
        propensities=optional.get(_PROPENSITIES),
        citation=_CITATION,
        warnings=warnings,
    )


def _read_features_or_propensities(file: OfficialFile, train: Floats) -> Floats:
    """Read and check one of Coat's optional files: user features, item features or the logged pairs' propensities.

    The file's name says which it is.
    """
    matrix = _read_matrix(file)
    if file.name == _PROPENSITIES:
        if matrix.shape != train.shape or not (matrix[train > 0] > 0).all():
            raise InputError(f"{file.name} does not hold a positive number for each pair of train.ascii")
        return matrix[train > 0]
    expected = train.shape[0] if file.name == _USER_FEATURES else train.shape[1]
    if len(matrix) != expected or not np.isfinite(matrix).all():
        raise InputError(f"{file.name} does not hold {expected} rows of numbers")
    return matrix


def _feature_names(features: Floats | None, file: OfficialFile | None) -> tuple[str, ...]:
    """Return the features' names from `file`, or "column 1" and so on if it is missing or has the wrong length."""
    width = 0 if features is None else features.shape[1]
    lines = []
    if file:
        with file.open() as stream:
            lines = stream.read().decode(errors="replace").replace(":", "=").splitlines()
    if len(lines) == width:
        return tuple(lines)
    return tuple(f"column {number}" for number in range(1, width + 1))


def _read_matrix(file: OfficialFile) -> Floats:
    with file.open() as stream:
        return np.loadtxt(stream, ndmin=2)


def _read_ratings(file: OfficialFile) -> Floats:
    """Read and check a matrix of ratings, with a row for each user and 0 for an unrated item."""
    matrix = _read_matrix(file)
    if not matrix.any() or not np.isin(matrix, range(6)).all():
        raise InputError(f"{file.name}: expected a matrix of ratings from 1 to 5, with 0 for missing.")
    return matrix


def _rated_pairs(matrix: Floats) -> Interactions:
    """Convert a user-by-item rating matrix to interactions, leaving out the zeros, which mean unrated."""
    users, items = np.divmod(np.flatnonzero(matrix), matrix.shape[1])
    return Interactions(users, items, matrix[users, items])


COAT = Official(
    name="coat",
    licence="CC BY-NC 4.0",
    layouts=[("train.ascii", "test.ascii")],
    optional=(_USER_FEATURES, _ITEM_FEATURES, _PROPENSITIES, _USER_NAMES, _ITEM_NAMES),
    read=_read_coat,
    download=Download(
        "https://www.cs.cornell.edu/~schnabts/mnar/coat.zip",
        "sha256:6073d0b515ed1f6e830e4fead66dc76ad7991a7553eaa58e228b234a9d19daed",
        "under 3 MB",
    ),
)
