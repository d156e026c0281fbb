"""The training loop that all gradient methods share."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import FiniteFloat, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from mnar.datasets.dataset import Floats, Indices
from mnar.methods.backbones import BACKBONES, Backbone, Offsets
from mnar.methods.method import Method, Task
from mnar.methods.propensities import estimate
from mnar.methods.space import tune, tune_decay, tune_lr
from mnar.methods.training.batches import batches_of
from mnar.methods.training.clicks import Clicks
from mnar.methods.training.decay import collapse_point
from mnar.methods.training.duration import FEWEST_STEPS, LEAST_PATIENCE, usual_batch_size, validation_interval
from mnar.methods.training.large_tables import sparse_gradients
from mnar.methods.training.optimiser import Adam
from mnar.methods.training.pairs import Batch, Blocks, Pairs, uniform_pairs
from mnar.methods.training.terms import VALIDATION, PendingTerms

AnyModule = TypeVar("AnyModule", bound=nn.Module)
_PAIRS_AT_ONCE = 2**15  # when predicting
_GRID_AT_ONCE = 2**17


@dataclass
class GradientMethod(Method):
    """States its models in `setup` and its objective in `loss`; several objectives go in `step`.

    The base owns batches, optimisers, early stopping and the device. During `fit`, torch's own
    random functions follow the task's seed.
    """

    backbone: str = "mf"
    dim: PositiveInt = tune(30, choices=(5, 10, 20, 30, 40, 64))
    biases: bool = tune(False, choices=(False, True))
    lr: PositiveFloat = tune_lr(0.03)
    decay: NonNegativeFloat = tune_decay(0.07)  # as a share of the decay at which MF collapses to zero
    max_steps: PositiveInt = FEWEST_STEPS  # on a long log, a study raises this default and the next
    patience: NonNegativeInt = LEAST_PATIENCE  # steps without a better validation score; 0 never validates
    batch_size: NonNegativeInt = 0  # 0 leaves it to the backbone
    resting_score: FiniteFloat = 0.0  # c in s = a·b + c, to which decay pulls a score
    count_penalty: NonNegativeFloat = 0.0  # λ in λ·mean_B (‖a_u‖² + ‖b_i‖²)
    embedding_sd: PositiveFloat = 0.1  # of the tables' random start
    negatives_per_click = 4  # under the implicit protocol. A method that declares it with `tune` has it searched

    # What a method overrides

    def setup(self) -> None:
        """Build whatever is needed beside `self.model`."""

    def start_epoch(self, epoch: int) -> None:
        """Called before each pass over the log, counted from 0."""

    def step(self, batch: Batch) -> None:
        self.minimise(self.loss(batch))

    def loss(self, batch: Batch) -> Tensor:
        return self.error(self.model(batch), batch.labels).mean()

    def score(self, pairs: Pairs) -> Tensor:
        """The raw scores that `predict` reports."""
        return self.model.forward(pairs)

    # What a method calls

    def error(self, scores: Tensor, labels: Tensor) -> Tensor:
        """The protocol's loss for each pair: cross-entropy or squared error. Labels may be soft."""
        return self.task.feedback.error(scores, labels.expand_as(scores))

    def prediction(self, scores: Tensor) -> Tensor:
        """Raw scores on the label's scale."""
        return self.task.feedback.prediction(scores)

    def uniform(self, size: int) -> Pairs:
        """About `size` pairs drawn uniformly from all pairs, logged or not."""
        return uniform_pairs(self.task.n_users, self.task.n_items, size, self.device)

    def grid(self, users: Tensor, items: Tensor) -> Pairs:
        """Every pair of one of `users` and one of `items`, user by user."""
        return Blocks(users[None], items[None])

    def propensities(self, estimator: str, power: float = 1.0, floor: float = 0.1) -> Tensor:
        """A frozen p̂ for each row of the log. Read it with `batch.take`."""
        estimates = estimate(self.task, estimator, power, floor)
        return torch.tensor(estimates, dtype=torch.get_default_dtype(), device=self.device)

    def new_model(self, *, decay: float | None = None, biases: bool | None = None, centred: bool = False) -> Backbone:
        """Another backbone like `self.model`, with its own Adam. A `centred` one has no resting score."""
        task, offsets = self.task, None
        if self.biases if biases is None else biases:
            offsets = Offsets(task.n_users, task.n_items, task.feedback.score_for(self._mean_label()))
        model = self._blank_backbone(task)
        model.build(task, self.dim, offsets, 0.0 if centred else self.resting_score, self.embedding_sd)
        self.add(model, weight_decay=(self.decay if decay is None else decay) * collapse_point(task))
        if self.count_penalty:
            self._penalise_by_count(model)
        return model

    def add(self, module: AnyModule, *, lr: float | None = None, weight_decay: float = 0.0) -> AnyModule:
        """Move any module to the device, give it its own Adam, and include it in checkpoints."""
        module.to(self.device)
        self._optimisers[module] = Adam(module, self.lr if lr is None else lr, weight_decay)
        return module

    def minimise(self, loss: Tensor, *modules: nn.Module) -> None:
        """One Adam step of the modules named, while the others stay frozen; or of all, if none is named."""
        if any(module not in self._optimisers for module in modules):
            raise ValueError("minimise accepts only modules that came from self.new_model or self.add")
        optimisers = [self._optimisers[module] for module in modules or self._optimisers]
        parameters = [parameter for adam in optimisers for parameter in adam.parameters]
        with sparse_gradients(parameters):
            gradients = iter(torch.autograd.grad(loss, parameters, allow_unused=True))
        for adam in optimisers:
            adam.step([next(gradients) for _ in adam.parameters])

    def log_terms(self, /, **terms: Tensor | float) -> None:
        """Numbers for curves.csv. A point of a curve is the mean of the values given since the point before."""
        for name, value in terms.items():
            self._pending_terms.add(name, value)

    # What the harness calls

    def check_task(self, task: Task) -> None:
        self._blank_backbone(task).check_task(task)

    def fit(self, task: Task) -> None:
        with _seeded(task):
            self._prepare(task)
            self._train()

    def predict(self, users: Indices, items: Indices) -> NDArray[Any]:
        scores = self._evaluate(self.score, self._in_chunks(users, items))
        return self.task.feedback.reported(scores.astype(np.float64))

    def _predict_grid(self, users: Indices, items: Indices) -> NDArray[Any]:
        if type(self).predict is not GradientMethod.predict:
            return super()._predict_grid(users, items)
        rows, columns = (torch.tensor(each, device=self.device) for each in (users, items))
        chunks = (self.grid(chunk, columns) for chunk in rows.split(max(_GRID_AT_ONCE // len(items), 1)))
        scores = self._evaluate(self.score, chunks)
        return self.task.feedback.reported(scores.astype(np.float64)).reshape(len(users), len(items))

    def formula(self, pairs: Any) -> Any:
        with self._evaluating():
            return self.prediction(self.score(pairs))

    def admit_items(self, features: Floats) -> None:
        for module in self._optimisers:
            if isinstance(module, Backbone):
                module.grow(module.items.new_tensor(features))

    def representations(self, users: Indices, items: Indices) -> NDArray[Any]:
        return self._evaluate(self.model.represent, self._in_chunks(users, items))

    def _blank_backbone(self, task: Task) -> Backbone:
        blank: Backbone = (task.backbones.get(self.backbone) or BACKBONES[self.backbone])()
        return blank

    def _mean_label(self) -> float:
        if self.task.feedback.clicks_only:
            return 1 / (1 + self.negatives_per_click)
        return float(self.task.log.labels.mean())

    def _penalise_by_count(self, model: Backbone) -> None:
        """Over the log, the penalty is λ·Σ (n/|O|)·‖row‖² for a row that occurs n times: a decay of its own."""
        for table, occurrences in ((model.users, self.task.log.users), (model.items, self.task.log.items)):
            shares = np.bincount(occurrences, minlength=len(table)) / len(occurrences)
            self._optimisers[model].row_decays[table] = table.new_tensor(2 * self.count_penalty * shares[:, None])

    def _prepare(self, task: Task) -> None:
        self.task = task
        self.device = torch.device(task.device)
        self.density = len(task.log) / (task.n_users * task.n_items)
        if task.feedback.clicks_only:
            self._clicks = Clicks(task)
        usual_size = usual_batch_size(self._blank_backbone(task).batch_size, task.feedback, self.negatives_per_click)
        self.batches = batches_of(task, self.batch_size or usual_size)
        self._optimisers: dict[nn.Module, Adam] = {}
        self._pending_terms = PendingTerms()
        self.model = self.new_model()
        self.setup()

    def _schedule(self) -> Iterator[Batch]:
        order = np.random.default_rng(self.task.seed)
        for epoch in itertools.count():
            self.start_epoch(epoch)
            for position in order.permutation(len(self.batches)):
                yield self._as_given(self.batches[position])
            if epoch == 0:
                for adam in self._optimisers.values():
                    adam.clear_unmoved_rows()

    def _as_given(self, batch: Batch) -> Batch:
        """Among clicks, a loss that was written for labels gets sampled negatives to learn from."""
        return self._clicks.with_negatives(batch, self.negatives_per_click) if self.task.feedback.clicks_only else batch

    def _train(self) -> None:
        interval = validation_interval(len(self.batches), self.patience)
        state = [tensor for module in self._optimisers for tensor in module.state_dict().values()]
        best_score, best_step, best_state = -math.inf, 0, state
        last_step = self.task.last_step or self.max_steps
        for step, batch in zip(range(1, last_step + 1), self._schedule(), strict=False):
            self.step(batch)
            if step % interval and step < last_step:
                continue
            self.task.log_terms(step, **self._pending_terms.means())
            if self.patience and not self.task.last_step:
                score = self.task.validate(self.predict)
                self.task.log_terms(step, **{VALIDATION: score})
                if score > best_score:
                    best_score, best_step, best_state = score, step, [tensor.clone() for tensor in state]
                elif step - best_step >= self.patience:
                    break
        for tensor, best in zip(state, best_state, strict=True):
            tensor.copy_(best)

    def _in_chunks(self, users: Indices, items: Indices) -> Iterator[Pairs]:
        return map(
            Pairs, *(torch.tensor(column, device=self.device).split(_PAIRS_AT_ONCE) for column in (users, items))
        )

    def _evaluate(self, function: Callable[[Pairs], Tensor], chunks: Iterable[Pairs]) -> NDArray[Any]:
        with self._evaluating():
            return torch.cat([function(chunk) for chunk in chunks]).cpu().numpy()

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        with torch.no_grad(), ExitStack() as stack:
            for module in self._optimisers:
                module.eval()
                stack.callback(module.train)
                if isinstance(module, Backbone):
                    stack.enter_context(module.embedding_once())
            yield


@contextmanager
def _seeded(task: Task) -> Iterator[None]:
    device = torch.device(task.device)
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(task.seed)
        torch.set_flush_denormal(True)  # decayed weights reach denormals, which are many times slower
        try:
            yield
        finally:
            torch.set_flush_denormal(False)
