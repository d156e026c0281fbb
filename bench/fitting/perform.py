"""Carries out one fit from start to end, in a worker or in the driver: it splits, trains, predicts and scores."""

import errno
import hashlib
import platform
import re
import time
import traceback
from bdb import BdbQuit
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from mnar.bench.code.faults import explain
from mnar.bench.code.fingerprints import version_of
from mnar.bench.code.packing import files_of, watched
from mnar.bench.code.sources import installed_digest
from mnar.bench.fitting.evaluate import Evaluation, score_top_lists, score_with_model, scores_of_estimates, top_lists
from mnar.bench.fitting.held_out import HeldOut
from mnar.bench.fitting.predict import BadPredictions, predict_in_own_unit, predict_test_rows
from mnar.bench.fitting.request import FitCode
from mnar.bench.fitting.result import MOST_STORED_PREDICTIONS, FitOutput, FitResult, Scores, failure
from mnar.bench.fitting.train import (
    Recipe,
    TrainedMember,
    TrialPruned,
    ValidationScorer,
    Validator,
    globally_seeded,
    trained_average,
)
from mnar.datasets.dataset import Dataset
from mnar.methods import Method, Task
from mnar.studies.identity import FitIdentity
from mnar.studies.metrics.probes import Inspector, inspect
from mnar.studies.metrics.true_loss import TrueMse
from mnar.studies.splitters.split import Split, make_split

# Torch has an exception type only for its own GPU allocator's failure, so other faults are told by their messages.
_CPU_IS_FULL = re.compile("DefaultCPUAllocator|bad_alloc")
_GPU_IS_FULL = re.compile(
    r"CUDA.* out of memory|cudaErrorMemoryAllocation|_STATUS_\w*ALLOC(ATION)?_FAILED|CUBLAS_STATUS_NOT_INITIALIZED"
)
_GPU_IS_TAKEN = re.compile("busy or unavailable|cudaErrorDevicesUnavailable")  # by another process, in exclusive mode
_GPU_IS_UNUSABLE = re.compile(r"CUDA (driver )?error|device-side assert|CU(BLAS|DNN|SPARSE|SOLVER)_STATUS_")

_split_of = lru_cache(maxsize=2)(make_split)
# These are cached, because what this process has imported does not change when the files do.
_imported_digest = cache(installed_digest)
_imported_version = cache(version_of.__wrapped__)


def perform(fit: FitIdentity, code: FitCode, dataset: Dataset, device: str) -> FitOutput:
    """Train and score a method once, and return the output. An exception in the user's code gives a failed result."""
    if module := differing_module(code):
        cause = (
            f"a worker has another version of {module}. "
            "That module was edited during the run, or is installed differently on the worker"
        )
        return failure(fit, "lost", cause)
    try:
        output = _train_and_score(fit, code, dataset, device)
    except BdbQuit:  # the user left the debugger
        raise KeyboardInterrupt from None
    except (Exception, SystemExit) as error:
        output = _output_of_error(fit, code, error)
    return replace(output, opened={packed.digest: dict(packed.opened) for packed in code.classes if packed.opened})


def differing_module(code: FitCode) -> str | None:
    """Name a module or library whose version in this worker differs from the main process's, or return None.

    It would cause a result to be stored under the key of code that did not make it. Only the first call is slow.
    """
    records = [*code.depends_on, *(record for scorer in code.scorers for record in scorer.depends_on)]
    for record in records:
        for module, digest in record.installed.items():
            if _imported_digest(module) != digest:
                return module
        for library, version in record.libraries.items():
            if _imported_version(library) != version:
                return library
    return None


def _output_of_error(fit: FitIdentity, code: FitCode, error: BaseException) -> FitOutput:
    """Turn an exception into a failed fit's output, with the status "lost" for a memory or GPU fault, else "error".

    A lost fit may be the machine's fault, so its search must not go on without it.
    """
    trace = traceback.format_exc()
    message = str(error) if isinstance(error, RuntimeError) else ""
    out_of_memory = failure(fit, "lost", "a fit ran out of memory twice", trace)
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM or _CPU_IS_FULL.search(message):
        return out_of_memory
    if isinstance(error, torch.OutOfMemoryError) or _GPU_IS_FULL.search(message):
        return replace(out_of_memory, gpu_fault="no room")
    if _GPU_IS_TAKEN.search(message):
        cause = "another process holds the GPU, which allows only one process at a time"
        return replace(failure(fit, "lost", cause, trace), gpu_fault="no room")
    suspects = [packed for packed in code.classes if packed is code.method or packed.watched_files]
    cause = explain(error, files_of(suspects))
    if _GPU_IS_UNUSABLE.search(message):
        return replace(failure(fit, "lost", cause, trace), gpu_fault="unusable")
    return failure(fit, "error", cause, trace)


def _train_and_score(fit: FitIdentity, code: FitCode, dataset: Dataset, device: str) -> FitOutput:
    """Train the method and score it on the validation rows, and on the test rows too unless it is a tuning trial."""
    split = _split_of(dataset, fit.problem.split)
    versions = {"python": platform.python_version(), "torch": str(torch.__version__), "numpy": np.__version__}
    result = FitResult("ok", fit.params, fit.seed, versions=versions, log_rows=len(split.log))
    # A metric that needs the model is watched with it. The others run apart, so that their files are not the method's.
    model_metrics = [scorer.packed for scorer in code.scorers if scorer.needs_model and fit.final]
    try:
        with watched([*code.training_classes, *model_metrics]):
            recipes = _load_recipes(fit, code)
            validation_scorer = ValidationScorer(split, code.tuning_metric.metric(), fit.problem.conventions)
            validators = [Validator(validation_scorer, result.curve, fit.bar)]
            validators += [Validator(validation_scorer) for _ in fit.averaged_with]
            started = time.perf_counter()
            with trained_average(zip(recipes, validators, strict=True), device, split.test) as (model, members):
                result = replace(result, seconds=sum(member.seconds for member in members))
                if not members[0].method.validates_itself:
                    result = replace(result, score=validation_scorer.score(model.predict))
                if not fit.final:
                    return FitOutput(result)
                result = _with_training_logs(result, members)
                predictions = predict_test_rows(model.predict, split)
                evaluation = Evaluation(HeldOut.of(split, dataset), predictions)
                model_scores = _scores_of_model(model, members[0].task, code, split, evaluation)
    except TrialPruned:
        seconds = time.perf_counter() - started
        return FitOutput(replace(result, status="stopped", score=max(result.curve), seconds=seconds))
    except BadPredictions as error:
        return FitOutput(replace(result, status="diverged", score=None, cause=str(error)))
    is_kept = max(len(predictions[name]) for name in split.subsets) <= MOST_STORED_PREDICTIONS
    scores = _cached_scores(split, code.key, _digest_of_predictions(predictions))
    _add_scores_of_predictions(scores, evaluation, code, fit.seed, can_rescore=is_kept)
    return FitOutput(result, model_scores | scores, predictions if is_kept else {})


def _load_recipes(fit: FitIdentity, code: FitCode) -> list[Recipe]:
    """Load the method and backbone classes, and bundle them with the parameters and seed of each of the fit's models.

    Call this inside `watched`.
    """
    backbone = code.backbone.load() if code.backbone else None
    method = code.method.load()
    protocol, with_features = fit.problem.protocol, bool(fit.problem.features)
    return [
        Recipe(method, backbone, params, seed, protocol, with_features, patience_share=fit.patience_share)
        for params, seed in fit.members
    ]


def _with_training_logs(result: FitResult, members: list[TrainedMember]) -> FitResult:
    """Add to a final fit's result what its models logged in training. `bench fit` needs that to train them again."""
    first, *others = members
    further_results = [
        FitResult(
            status="ok",
            params=member.recipe.params,
            seed=member.recipe.seed,
            curve=member.validator.curve,
            seconds=member.seconds,
            terms=member.task.curves,
            log_rows=result.log_rows,
        )
        for member in others
    ]
    worth = {} if others else first.task.worth  # one model's shares of variance are not those of the average
    return replace(result, terms=first.task.curves, worth=worth, averaged_with=further_results)


def _digest_of_predictions(predictions: dict[str, NDArray[Any]]) -> bytes:
    return hashlib.sha256(b"".join(array.tobytes() for array in predictions.values())).digest()


@lru_cache(maxsize=1)
def _cached_scores(split: Split, code_key: str, digest_of_predictions: bytes) -> Scores:
    """Return the cached dict of metric scores for these exact predictions. It starts empty, and the caller fills it.

    A method that ignores its seed predicts the same in each final fit, and so is scored only once.
    """
    return {}


def _add_scores_of_predictions(
    scores: Scores, evaluation: Evaluation, code: FitCode, seed: int, *, can_rescore: bool
) -> None:
    """Compute each metric that `scores` lacks and that needs only the test predictions, and add it to `scores`.

    `can_rescore` says that the predictions will be stored. A metric that raises is then skipped, so that it does not
    cost the training: the driver meets the same fault again when it scores the stored predictions.
    """
    for scorer in code.scorers:
        if scorer.needs_model or scorer.key in scores:
            continue
        try:
            with watched([scorer.packed]), globally_seeded(seed):
                scores[scorer.key] = evaluation.score(scorer.metric(), scorer.conventions)
        except Exception as error:
            if not can_rescore or isinstance(error, BdbQuit):
                raise


def _scores_of_model(method: Method, task: Task, code: FitCode, split: Split, evaluation: Evaluation) -> Scores:
    """Return the scores of the metrics that need the trained model, and not only its test predictions."""
    predict = partial(predict_in_own_unit, method.predict, split)
    # These are costly, so each is computed when a metric first asks for it, and then shared.
    inspection = cache(lambda: inspect(predict, method.representations, split))
    lists = cache(lambda k: top_lists(method.predict, split, k))
    scores: Scores = {}
    for scorer in code.scorers:
        if not scorer.needs_model:
            continue
        metric = scorer.metric()
        if isinstance(metric, Inspector):
            scores[scorer.key] = evaluation.probe(metric, inspection())
        elif isinstance(metric, TrueMse):
            scores[scorer.key] = scores_of_estimates(*metric.of_matrix(predict, split, task))
        elif metric.reads_top_lists:
            scores[scorer.key] = score_top_lists(metric, lists(metric.k), split)
        else:
            scores[scorer.key] = score_with_model(metric, scorer.conventions, method.predict, split)
    return scores
