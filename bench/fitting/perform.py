"""One fit from start to end, in whichever process: split, train, predict and score."""

import errno
import hashlib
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
from mnar.bench.code.fingerprints import version_of
from mnar.bench.code.packing import files_of, watched
from mnar.bench.code.sources import installed_digest
from mnar.bench.fitting.evaluate import Evaluation, score_by_asking, score_top_lists, scores_of_estimates, top_lists
from mnar.bench.fitting.held_out import HeldOut
from mnar.bench.fitting.predict import BadPredictions, in_own_unit, predict_test_rows
from mnar.bench.fitting.request import FitCode
from mnar.bench.fitting.result import MOST_STORED_PREDICTIONS, FitOutput, FitResult, Scores, failure
from mnar.bench.fitting.train import Recipe, TrialPruned, ValidationScorer, Validator, globally_seeded, trained
from mnar.datasets.dataset import Dataset
from mnar.methods import Method, Task
from mnar.studies.identity import FitIdentity
from mnar.studies.metrics.probes import Inspector, inspect
from mnar.studies.metrics.true_loss import TrueMse
from mnar.studies.splitters.split import Split, make_split

# Torch has a type only for what its own allocator on a GPU cannot give.
_CPU_IS_FULL = re.compile("DefaultCPUAllocator|bad_alloc")
_GPU_IS_FULL = re.compile(
    r"CUDA.* out of memory|cudaErrorMemoryAllocation|_STATUS_\w*ALLOC(ATION)?_FAILED|CUBLAS_STATUS_NOT_INITIALIZED"
)
_GPU_IS_TAKEN = re.compile("busy or unavailable|cudaErrorDevicesUnavailable")  # by another process, in exclusive mode
_GPU_IS_UNUSABLE = re.compile(r"CUDA (driver )?error|device-side assert|CU(BLAS|DNN|SPARSE|SOLVER)_STATUS_")

_split_of = lru_cache(maxsize=2)(make_split)
# What is already imported does not change when its files do.
_imported_digest, _imported_version = cache(installed_digest), cache(version_of.__wrapped__)


def perform(fit: FitIdentity, code: FitCode, dataset: Dataset, device: str) -> FitOutput:
    """Whatever the user's code raises becomes a result."""
    if module := differing_module(code):
        cause = (
            f"a worker has another version of {module}. "
            "That module was edited during the run, or is installed differently on the worker"
        )
        return failure(fit, "lost", cause)
    try:
        output = _fit(fit, code, dataset, device)
    except BdbQuit:  # the user left the debugger
        raise KeyboardInterrupt from None
    except (Exception, SystemExit) as error:
        output = _failed(fit, code, error)
    return replace(output, opened={each.digest: dict(each.opened) for each in code.classes if each.opened})


def differing_module(code: FitCode) -> str | None:
    """One that would store a result under the key of code that did not make it. Only the first call is slow."""
    for record in (*code.rests_on, *(each for scorer in code.scorers for each in scorer.rests_on)):
        for expected, found in ((record.installed, _imported_digest), (record.libraries, _imported_version)):
            for name in expected:
                if found(name) != expected[name]:
                    return name
    return None


def _failed(fit: FitIdentity, code: FitCode, error: BaseException) -> FitOutput:
    """A lost fit may be the machine's fault, so its search must not go on without it."""
    trace, message = traceback.format_exc(), str(error) if isinstance(error, RuntimeError) else ""
    out_of_memory = failure(fit, "lost", "a fit ran out of memory twice", trace)
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM or _CPU_IS_FULL.search(message):
        return out_of_memory
    if isinstance(error, torch.OutOfMemoryError) or _GPU_IS_FULL.search(message):
        return replace(out_of_memory, gpu_fault="no room")
    if _GPU_IS_TAKEN.search(message):
        cause = "another process holds the GPU, which allows only one process at a time"
        return replace(failure(fit, "lost", cause, trace), gpu_fault="no room")
    cause = explain(error, files_of(each for each in code.classes if each is code.method or each.watched_files))
    if _GPU_IS_UNUSABLE.search(message):
        return replace(failure(fit, "lost", cause, trace), gpu_fault="unusable")
    return failure(fit, "error", cause, trace)


def _fit(fit: FitIdentity, code: FitCode, dataset: Dataset, device: str) -> FitOutput:
    split = _split_of(dataset, fit.problem.split)
    versions = {"python": platform.python_version(), "torch": str(torch.__version__), "numpy": np.__version__}
    result = FitResult("ok", fit.params, fit.seed, versions=versions, log_rows=len(split.log))
    # A metric that asks the model runs beside it. The others run apart, so that their files are not the method's.
    beside = [scorer.packed for scorer in code.scorers if scorer.needs_model and fit.final]
    try:
        with watched([*code.training_classes, *beside]):
            backbone = code.backbone.load() if code.backbone else None
            given = fit.params, fit.seed, fit.problem.protocol, bool(fit.problem.features)
            recipe = Recipe(code.method.load(), backbone, *given)
            validation_scorer, started = (
                ValidationScorer(split, code.tuning_metric.metric(), fit.problem.conventions),
                time.perf_counter(),
            )
            with trained(recipe, Validator(validation_scorer, result.curve, fit.bar), device) as (method, task):
                result = replace(result, seconds=time.perf_counter() - started)
                if not method.validates_itself:
                    result = replace(result, score=validation_scorer.score(method.predict))
                if not fit.final:
                    return FitOutput(result)
                result = replace(result, terms=task.curves, worth=task.worth)
                predictions = predict_test_rows(method.predict, split)
                evaluation = Evaluation(HeldOut.of(split, dataset), predictions)
                scores = _scores_of_model(method, task, code, split, evaluation)
    except TrialPruned:
        seconds = time.perf_counter() - started
        return FitOutput(replace(result, status="stopped", score=max(result.curve), seconds=seconds))
    except BadPredictions as error:
        return FitOutput(replace(result, status="diverged", score=None, cause=str(error)))
    is_kept = max(len(predictions[name]) for name in split.subsets) <= MOST_STORED_PREDICTIONS
    scored = _scores_so_far(
        split, code.key, hashlib.sha256(b"".join(each.tobytes() for each in predictions.values())).digest()
    )
    for scorer in (each for each in code.scorers if not each.needs_model and each.key not in scored):
        try:
            with watched([scorer.packed]), globally_seeded(fit.seed):
                scored[scorer.key] = evaluation.score(scorer.metric(), scorer.conventions)
        except Exception as error:
            # A faulty metric need not cost the training: the driver meets the fault again in the stored predictions.
            if not is_kept or isinstance(error, BdbQuit):
                raise
    return FitOutput(result, scores | scored, predictions if is_kept else {})


@lru_cache(maxsize=1)
def _scores_so_far(split: Split, code_key: str, digest_of_predictions: bytes) -> Scores:
    """A method that ignores its seed predicts the same in each final fit, and is scored once."""
    return {}


def _scores_of_model(method: Method, task: Task, code: FitCode, split: Split, evaluation: Evaluation) -> Scores:
    predict = partial(in_own_unit, method.predict, split)
    inspection = cache(lambda: inspect(predict, method.representations, split))
    lists = cache(lambda k: top_lists(method.predict, split, k))
    scores: Scores = {}
    for scorer in (each for each in code.scorers if each.needs_model):
        metric = scorer.metric()
        if isinstance(metric, Inspector):
            scores[scorer.key] = evaluation.probe(metric, inspection())
        elif isinstance(metric, TrueMse):
            scores[scorer.key] = scores_of_estimates(*metric.of_matrix(predict, split, task))
        elif metric.reads_top_lists:
            scores[scorer.key] = score_top_lists(metric, lists(metric.k), split)
        else:
            scores[scorer.key] = score_by_asking(metric, scorer.conventions, method.predict, split)
    return scores
