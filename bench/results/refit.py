"""Training a tuned method again, in this process, for predictions by the dataset's own ids."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from mnar.bench.fitting.train import FitSpec, checked, task_for
from mnar.bench.options import Options
from mnar.bench.planning.plan import own_files
from mnar.bench.plugins.loading import Plugin, Registry
from mnar.bench.store.database import Note, reading
from mnar.datasets.catalog import Catalog, load_own
from mnar.datasets.dataset import Dataset, Floats, Indices
from mnar.datasets.errors import InputError, unknown
from mnar.methods import Method
from mnar.studies.protocols.splits import SplitSpec, make_split

_IDENTITY = ("method", "study", "dataset", "protocol", "variant", "backbone", "setting")


@dataclass(frozen=True)
class Fitted:
    method: Method
    params: dict[str, Any]
    _user_ids: "pd.Index[str]"
    _item_ids: "pd.Index[str]"

    def predict(self, users: Iterable[object], items: Iterable[object]) -> Floats:
        """One prediction per pair of ids. Ids are compared as text."""
        at_users, at_items = _positions(self._user_ids, users, "user"), _positions(self._item_ids, items, "item")
        if len(at_users) != len(at_items):
            raise InputError(f"predict takes pairs, but got {len(at_users)} users and {len(at_items)} items.")
        return checked(self.method.predict, at_users, at_items)


def refit_cell(
    out: Path,
    wanted: dict[str, str],
    split: int,
    seed: int,
    plugins: Sequence[Plugin],
    data_dir: str | Path | None,
    device: str,
) -> Fitted:
    with reading(out) as store:
        tables = {table["key"]: table for table in store.notes("table")}
        cells = [tables[cell["table"]] | cell for cell in store.notes("cell") if cell["status"] == "done"]
        if not cells:
            raise InputError(f"{out} holds no finished cell.")
        cell = _pick(cells, wanted)
        if split not in range(len(cell["splits"])):
            raise InputError(f"That cell has the splits 0 to {len(cell['splits']) - 1}, not {split}.")
        final = store.fit(cell["splits"][split]["finals"][0])
        assert final is not None
    dataset = _load(cell, data_dir)
    fit = FitSpec(SplitSpec(**cell["view"] | {"split": split}), final.params, seed, "final")
    rows = make_split(dataset, fit.view)
    method = Registry(plugins)[cell["implements"]](**fit.params)
    method.fit(task_for(method, rows, fit, device, []))
    return Fitted(method, fit.params, pd.Index(dataset.user_ids[rows.users]), pd.Index(dataset.item_ids[rows.items]))


def _pick(cells: list[Note], wanted: dict[str, str]) -> Note:
    def value(cell: Note, key: str) -> str:
        return str(cell["dataset"]["name"] if key == "dataset" else cell[key])

    for key, name in wanted.items():
        if key not in _IDENTITY:
            raise unknown("argument", key, _IDENTITY)
        if name not in (known := {value(cell, key) for cell in cells}):
            raise unknown(key, name, known)
        cells = [cell for cell in cells if value(cell, key) == name]
    options = {key: sorted({value(cell, key) for cell in cells}) for key in _IDENTITY}
    if open_keys := [f"{key}= one of {names}" for key, names in options.items() if len(names) > 1]:
        raise InputError(f"Several cells match. Choose with {', or '.join(open_keys)}.")
    return cells[0]


def _load(cell: Note, data_dir: str | Path | None) -> Dataset:
    source = cell["source"]
    if "dataset" in source:
        dataset = Catalog.at(data_dir or source["data_dir"]).load(source["dataset"])
    else:
        dataset = load_own(own_files(Options(**source)))
    if dataset.digest != cell["dataset"]["checksum"]:
        raise InputError(f"{dataset.name} has changed since it was run, so its tuned parameters no longer apply.")
    return dataset


def _positions(known: "pd.Index[str]", ids: Iterable[object], kind: str) -> Indices:
    if isinstance(ids, str):
        raise InputError(f"predict takes a list of {kind} ids, not the single id '{ids}'.")
    names = [str(each) for each in ids]
    positions: Indices = known.get_indexer(pd.Index(names)).astype("int64")
    if (positions < 0).any():
        raise InputError(f"The {kind} '{names[positions.argmin()]}' is not in the dataset.")
    return positions
