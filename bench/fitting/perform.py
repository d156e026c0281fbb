"""One fit from start to end, in whichever process: split, train, predict and score."""

import errno
import platform
import re
import time
import traceback
from bdb import BdbQuit
from dataclasses import replace
from functools import cache, lru_cache, partial

import numpy as np
import torch

from mnar.bench.code.faults import explain
from mnar.bench.code.packing import files_of, running
from mnar.bench.code.sources import installed_digest
from mnar.bench.fitting.evaluate import Evaluation, score_by_asking
from mnar.bench.fitting.held_out import HeldOut
from mnar.bench.fitting.predict import BadPredictions, checked, predict_test_rows
from mnar.bench.fitting.request import Toolkit, failure
from mnar.bench.fitting.result import MOST_STORED_PREDICTIONS, FitOutput, FitResult, Scores
from mnar.bench.fitting.train import FitSpec, Validation, build, globally_seeded, task_for
from mnar.datasets.dataset import Dataset
from mnar.methods import Method
from mnar.studies.metrics.probes import Probe, inspect
from mnar.studies.protocols.splits import Split, make_split

_split_of = lru_cache(maxsize=2)(make_split)
_imported_digest = cache(installed_digest)  # a module that is already imported does not change when its file does


def perform(spec: FitSpec, toolkit: Toolkit, dataset: Dataset, device: str) -> FitOutput:
    """Whatever the user's code raises becomes a result."""
    if module := differing_module(toolkit):
        cause = f"a worker has another version of {module}: it was edited since, or is installed differently there"
        return failure(spec, "lost", cause)
    try:
        with running(toolkit.classes):
            return _fit(spec, toolkit, dataset, device)
    except BdbQuit:  # the user left the debugger
        raise KeyboardInterrupt from None
    except (Exception, SystemExit) as error:
        if _is_out_of_memory(error):
            return failure(spec, "lost", "a fit ran out of memory twice", traceback.format_exc())
        own_code = [each for each in toolkit.classes if each is toolkit.method or each.watched_files]
        return failure(spec, "error", explain(error, files_of(own_code)), traceback.format_exc())


def _is_out_of_memory(error: BaseException) -> bool:
    """The machine's fault, so a search must not go on without the trial. On a CPU, torch has no type for it."""
    on_cpu = isinstance(error, RuntimeError) and re.search("DefaultCPUAllocator|bad_alloc", str(error))
    from_system = isinstance(error, OSError) and error.errno == errno.ENOMEM
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or bool(on_cpu) or from_system


def differing_module(toolkit: Toolkit) -> str | None:
    """One that would store a result under the key of code that did not make it. Only the first call is slow."""
    for installed in (toolkit.shared.installed, *(each.code.installed for each in toolkit.classes)):
        for name, digest in installed.items():
            if _imported_digest(name) != digest:
                return name
    return None


def _fit(spec: FitSpec, toolkit: Toolkit, dataset: Dataset, device: str) -> FitOutput:
    split = _split_of(dataset, spec.split)
    method_type, backbone_type = toolkit.method.load(), toolkit.backbone.load() if toolkit.backbone else None
    validation = Validation(split, toolkit.selector.metric(), toolkit.selector.conventions)
    versions = {"python": platform.python_version(), "torch": str(torch.__version__), "numpy": np.__version__}
    curve: list[float] = []
    result = FitResult("ok", spec.params, spec.seed, curve=curve, versions=versions)
    try:
        with globally_seeded(spec.seed):
            started = time.perf_counter()
            method = build(method_type, spec.params)
            task = task_for(method, spec, validation, device, curve, backbone_type)
            method.fit(task)
            result = replace(result, seconds=time.perf_counter() - started, terms=task.curves if spec.final else {})
            result = replace(result, score=validation(method.predict))
            return _tested(result, method, toolkit, split, dataset) if spec.final else FitOutput(result)
    except BadPredictions as error:
        return FitOutput(replace(result, status="diverged", score=None, cause=str(error)))


def _tested(result: FitResult, method: Method, toolkit: Toolkit, split: Split, dataset: Dataset) -> FitOutput:
    predictions = predict_test_rows(method.predict, split)
    is_kept = sum(len(predictions[name]) for name in split.subsets) <= MOST_STORED_PREDICTIONS
    evaluation = Evaluation(HeldOut.of(split, dataset), predictions)
    inspection = cache(lambda: inspect(partial(checked, method.predict), method.representations, split))
    scores: Scores = {}
    for scorer in toolkit.scorers:
        if scorer.needs_model:
            metric = scorer.metric()
            if isinstance(metric, Probe):
                scores[scorer.key] = evaluation.probe(metric, inspection())
            else:
                scores[scorer.key] = score_by_asking(metric, scorer.conventions, method.predict, split)
            continue
        try:
            scores[scorer.key] = evaluation.score(scorer.metric(), scorer.conventions)
        except Exception as error:
            # A faulty metric need not cost the training: the driver meets the fault again in the stored predictions.
            if not is_kept or isinstance(error, BdbQuit):
                raise
    return FitOutput(result, scores, predictions if is_kept else {})
