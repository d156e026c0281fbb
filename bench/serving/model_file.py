"""Writes and reads a model file, which is a zip archive of JSON and NumPy arrays.

Every released format must stay readable.
"""

import json
import math
import os
import zipfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from mnar.bench.output_files import writing_whole
from mnar.bench.serving.formula import OPERATIONS, Formula
from mnar.datasets.dataset import Mask
from mnar.datasets.errors import InputError
from mnar.datasets.readers.limits import require_small_enough, require_zip_within_limits
from mnar.studies.scale import Scale

FORMAT = 1
_SETTINGS = "model.json"
_CODE = "plugin.pickle"
_BYTES_AT_ONCE = 2**24
_MOST_SETTINGS_BYTES = 10**7  # a real model.json has a few thousand
_SPARSE_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True, eq=False)
class Facts:
    """A model's metadata: its name, hyperparameters, ids, rated pairs and label scale, but not its weights."""

    name: str  # the name of its row in the results
    params: dict[str, Any]
    user_ids: "pd.Index[str]"
    item_ids: "pd.Index[str]"
    rated: Any  # a sparse matrix of the pairs that any of the data's files has, without their labels
    has_trained: Mask  # for each user: whether a row of theirs was trained on
    scale: Scale


def write_model(path: Path, facts: Facts, scorer: Formula | bytes) -> None:
    """Write a model file atomically. `scorer` is the model's prediction as plain arrays, or else its pickled method."""
    with writing_whole(path) as draft, draft.open("wb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            settings = {
                "format": FORMAT,
                "method": facts.name,
                "params": facts.params,
                "scale": {"own": facts.scale.own, "standard": facts.scale.standard},
                "rated": _write_array(archive, facts.rated),
                "has_trained": _write_array(archive, facts.has_trained),
                "formula": _write_formula(archive, scorer) if isinstance(scorer, Formula) else None,
            }
            _write_bytes(archive, _SETTINGS, json.dumps(settings, indent=1, default=str).encode())
            _write_bytes(archive, "ids.json", json.dumps([facts.user_ids.tolist(), facts.item_ids.tolist()]).encode())
            if isinstance(scorer, bytes):
                _write_bytes(archive, _CODE, scorer)
        file.flush()
        os.fsync(file.fileno())


def read_model(path: Path, file: BinaryIO, *, lazily: bool) -> tuple[Facts, Formula | bytes]:
    """Read a model file's metadata and its scorer: a `Formula` of arrays, or pickled bytes. Nothing in it is run.

    With `lazily`, the users' tables stay in the file, which must then stay open.
    """
    try:
        with zipfile.ZipFile(file) as archive:
            require_zip_within_limits(archive, str(path))
            require_small_enough(archive.getinfo(_SETTINGS).file_size, f"{path}, {_SETTINGS}", _MOST_SETTINGS_BYTES)
            settings = json.loads(archive.read(_SETTINGS))
            if settings["format"] > FORMAT:
                raise InputError(
                    f"{path} has the newer model format {settings['format']}: upgrade mnar-bench to open it."
                )
            facts = _read_facts(archive, settings)
            if settings["formula"] is None:
                return facts, archive.read(_CODE)
            formula = _read_formula(archive, settings["formula"], file if lazily else None)
            n_users, n_items = facts.rated.shape
            # Predicting the last pair fails if a table is too short for the ids.
            formula.predict(np.array([n_users - 1]), np.array([n_items - 1]))
            return facts, formula
    except InputError:
        raise
    except Exception as error:  # each library has errors of its own for bytes that it cannot read
        raise InputError(
            f"{path} is damaged, or is not a model file of mnar-bench. 'bench fit' writes those."
        ) from error


def _read_facts(archive: zipfile.ZipFile, settings: dict[str, Any]) -> Facts:
    """Read a model's metadata, such as its ids and rated pairs, from its archive and its parsed model.json."""
    user_ids, item_ids = json.loads(archive.read("ids.json"))
    users, items = pd.Index(user_ids), pd.Index(item_ids)
    rated = _read_array(archive, settings["rated"])
    has_trained = _read_array(archive, settings["has_trained"])
    if rated.shape != (len(users), len(items)) or has_trained.shape != (len(users),):
        raise ValueError("its arrays do not fit its ids")
    scale = Scale(tuple(settings["scale"]["own"]), tuple(settings["scale"]["standard"]))
    return Facts(settings["method"], settings["params"], users, items, rated, has_trained, scale)


def _write_formula(archive: zipfile.ZipFile, formula: Formula) -> list[list[Any]]:
    """Write a prediction formula's arrays to the archive, and return its steps as lists to store in model.json.

    Each step is [operation, *operands].
    """

    def write_operand(operand: Any) -> Any:
        """Return an operand as model.json has it: a number, or a reference to an earlier step or to an array."""
        if isinstance(operand, Formula):
            return {"step": formula.steps.index(operand)}
        return operand if isinstance(operand, float) else _write_array(archive, operand)

    return [[step.operation, *map(write_operand, step.operands)] for step in formula.steps]


def _read_formula(archive: zipfile.ZipFile, stored_steps: list[list[Any]], open_file: BinaryIO | None) -> Formula:
    """Rebuild a model's prediction formula from its steps in model.json and the arrays in the archive.

    Given `open_file`, the users' embedding tables stay on disk.
    """

    def read_operand(operand: Any) -> Any:
        if not isinstance(operand, dict):
            return float(operand)
        return steps[operand["step"]] if "step" in operand else _read_array(archive, operand)

    steps: list[Formula] = []
    for operation, *operands in stored_steps:
        if operation not in OPERATIONS:
            raise ValueError(f"no operation is named {operation}")
        on_disk = []
        if open_file and operation in ("dots", "of_users") and "array" in operands[0]:
            on_disk.append(_TableOnDisk(archive, operands.pop(0)["array"], open_file))
        steps.append(Formula(operation, (*on_disk, *map(read_operand, operands))))
    return steps[-1]


class _TableOnDisk:
    """A memory-mapped array in a model's zip archive, of which only the rows that are asked for come into memory."""

    def __init__(self, archive: zipfile.ZipFile, name: str, file: BinaryIO) -> None:
        if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
            raise ValueError("an array is compressed")
        with archive.open(name) as member:
            np.lib.format.read_magic(member)
            self.shape, is_by_column, dtype = np.lib.format.read_array_header_1_0(member)
            size = sum(map(len, iter(partial(member.read, _BYTES_AT_ONCE), b"")))  # also verifies the checksum
        if dtype.kind != "f" or size != dtype.itemsize * math.prod(self.shape):
            raise ValueError("an array does not fit its bytes")
        self.ndim = len(self.shape)
        start = file.tell() - size
        self._mapped = partial(np.memmap, file, dtype, "r", start, self.shape, "F" if is_by_column else "C")

    def __getitem__(self, rows: Any) -> Any:
        """Return a copy of these rows. The file is mapped anew each time, so that read pages do not stay in memory."""
        return np.array(self._mapped()[rows])


def _write_array(archive: zipfile.ZipFile, array: Any) -> dict[str, Any]:
    """Write a dense or sparse array to the archive, and return the reference to it that goes into model.json."""
    if not isinstance(array, np.ndarray):
        return {"shape": array.shape} | {part: _write_array(archive, getattr(array, part)) for part in _SPARSE_PARTS}
    name = f"{len(archive.filelist)}.npy"
    with archive.open(name, "w", force_zip64=True) as file:
        np.lib.format.write_array(file, array, allow_pickle=False)
    return {"array": name}


def _read_array(archive: zipfile.ZipFile, reference: dict[str, Any]) -> Any:
    """Read the dense or sparse array that a reference from `_write_array` names."""
    if "array" in reference:
        with archive.open(reference["array"]) as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
            if file.read(1):  # reading to the end also compares the checksum
                raise ValueError("an array is shorter than its bytes")
            return array
    data, indices, starts = (_read_array(archive, reference[part]) for part in _SPARSE_PARTS)
    matrix: Any = csr_array((data, indices, starts), shape=tuple(reference["shape"]))
    matrix.check_format()
    return matrix


def _write_bytes(archive: zipfile.ZipFile, name: str, content: bytes) -> None:
    """Add a file to the archive. It gets no date, so that the same model always gives the same bytes."""
    archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
