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
from mnar.methods.training.duration import FEWEST_STEPS, LEAST_PATIENCE, default_batch_size, validation_interval
from mnar.methods.training.large_tables import sparse_gradients
from mnar.methods.training.optimiser import Adam
from mnar.methods.training.pairs import Batch, Blocks, Pairs, uniform_pairs
from mnar.methods.training.terms import VALIDATION, PendingTerms

AnyModule = TypeVar("AnyModule", bound=nn.Module)
_PAIRS_AT_ONCE = 2**15  # the pairs in a chunk, when predicting a list of pairs
_GRID_AT_ONCE = 2**17  # the pairs in a chunk, when predicting a grid of users and items


@dataclass
class GradientMethod(Method):
    """The base class of the methods that train a backbone, `self.model`, by gradient descent on a loss.

    Override `loss` to state the objective, and `setup` to build further networks or propensities. To train several
    networks in turn, override `step` instead of `loss`. This class takes care of the batches, the optimisers, early
    stopping and the device. During `fit`, torch's own random functions follow the task's seed.

    From `setup` on, a method can also read `self.task`, `self.device`, `self.batches`, and `self.density`, which is the
    share of all pairs that are in the log.
    """

    backbone: str = "mf"
    dim: PositiveInt = tune(30, choices=(5, 10, 20, 30, 40, 64))  # the width of the embeddings
    biases: bool = tune(False, choices=(False, True))  # whether scores get a user's, an item's and a global bias
    lr: PositiveFloat = tune_lr(0.03)
    decay: NonNegativeFloat = tune_decay(0.07)  # weight decay, as a share of that at which MF collapses to zero
    max_steps: PositiveInt = FEWEST_STEPS  # on a long log, a study raises this default and that of `patience`
    patience: NonNegativeInt = LEAST_PATIENCE  # stop after so many steps without improving; 0 never validates
    batch_size: NonNegativeInt = 0  # 0 leaves it to the backbone
    resting_score: FiniteFloat = 0.0  # the constant c in the score a·b + c, to which decay pulls every score
    count_penalty: NonNegativeFloat = 0.0  # λ in the penalty λ·mean(‖a_u‖² + ‖b_i‖²) on the embeddings of logged rows
    embedding_sd: PositiveFloat = 0.1  # the standard deviation of the embeddings' random start
    negatives_per_click = 4  # sampled under the implicit protocol. Declare it with `tune` to have it searched

    # What a method overrides

    def setup(self) -> None:
        """Build any further networks or propensities. It is called once before training, when `self.model` exists."""

    def start_epoch(self, epoch: int) -> None:
        """Prepare for a pass over the log. It is called before each pass, and `epoch` counts them from 0."""

    def step(self, batch: Batch) -> None:
        """Take one training step, by default on `loss`. Override it to train networks in turn, with `minimise`."""
        self.minimise(self.loss(batch))

    def loss(self, batch: Batch) -> Tensor:
        """Return the batch's loss, which trains every network that it depends on. By default it is the mean error."""
        return self.error(self.model(batch), batch.labels).mean()

    def score(self, pairs: Pairs) -> Tensor:
        """Return the raw scores that predictions are made from. Override it if they are not those of `self.model`."""
        return self.model.forward(pairs)

    # What a method calls

    def error(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Return the loss of each raw score: cross-entropy for binary labels, which may be soft, or squared error."""
        return self.task.feedback.error(scores, labels.expand_as(scores))

    def prediction(self, scores: Tensor) -> Tensor:
        """Turn raw scores into predictions on the labels' scale: probabilities, or ratings."""
        return self.task.feedback.prediction(scores)

    def uniform(self, size: int) -> Pairs:
        """Return about `size` user-item pairs, drawn uniformly from all pairs, logged or not."""
        return uniform_pairs(self.task.n_users, self.task.n_items, size, self.device)

    def grid(self, users: Tensor, items: Tensor) -> Pairs:
        """Return every combination of these users and items as pairs, user by user."""
        return Blocks(users[None], items[None])

    def propensities(self, estimator: str, power: float = 1.0, floor: float = 0.1) -> Tensor:
        """Return a fixed estimate of the propensity of each row of the log. `batch.take` picks a batch's part of it.

        docs/reference/methods.md lists the estimators. A `power` below 1 evens the estimates out, and none is less than
        `floor` times the log's density.
        """
        estimates = estimate(self.task, estimator, power, floor)
        return torch.tensor(estimates, dtype=torch.get_default_dtype(), device=self.device)

    def new_model(self, *, decay: float | None = None, biases: bool | None = None, centred: bool = False) -> Backbone:
        """Return another backbone like `self.model`, freshly initialised and with its own Adam optimiser.

        `decay` and `biases` default to the main model's. A `centred` backbone leaves out the constant `resting_score`.
        """
        task = self.task
        if decay is None:
            decay = self.decay
        if biases is None:
            biases = self.biases
        offsets = None
        if biases:
            offsets = Offsets(task.n_users, task.n_items, task.feedback.score_for(self._mean_label()))
        model = self._unbuilt_backbone(task)
        model.build(task, self.dim, offsets, 0.0 if centred else self.resting_score, self.embedding_sd)
        self.add(model, weight_decay=decay * collapse_point(task))
        if self.count_penalty:
            self._penalise_by_count(model)
        return model

    def add(self, module: AnyModule, *, lr: float | None = None, weight_decay: float = 0.0) -> AnyModule:
        """Register a torch module for training, and return it. `lr` defaults to the method's.

        The module moves to the device, gets its own Adam optimiser, and is part of early stopping's checkpoints.
        """
        module.to(self.device)
        self._optimisers[module] = Adam(module, self.lr if lr is None else lr, weight_decay)
        return module

    def minimise(self, loss: Tensor, *modules: nn.Module) -> None:
        """Take one Adam step on `loss` for these modules, while the others stay frozen. With none named, all train."""
        if any(module not in self._optimisers for module in modules):
            raise ValueError("minimise accepts only modules that came from self.new_model or self.add")
        optimisers = [self._optimisers[module] for module in modules or self._optimisers]
        parameters = [parameter for adam in optimisers for parameter in adam.parameters]
        with sparse_gradients(parameters):
            gradients = iter(torch.autograd.grad(loss, parameters, allow_unused=True))
        for adam in optimisers:
            adam.step([next(gradients) for _ in adam.parameters])

    def log_terms(self, /, **terms: Tensor | float) -> None:
        """Record named numbers, such as loss terms, to be averaged into the training curves of curves.csv.

        A point on a curve is the mean of the values since the point before.
        """
        for name, value in terms.items():
            self._pending_terms.add(name, value)

    # What the benchmark calls

    def check_task(self, task: Task) -> None:
        """Raise a ValueError if the method's backbone cannot be built on this task."""
        self._unbuilt_backbone(task).check_task(task)

    def fit(self, task: Task) -> None:
        """Build the models and train them, with early stopping on the validation score."""
        with _seeded(task):
            self._prepare(task)
            self._train()

    def predict(self, users: Indices, items: Indices) -> NDArray[Any]:
        scores = self._evaluate_chunks(self.score, self._pairs_in_chunks(users, items))
        return self.task.feedback.reported(scores.astype(np.float64))

    def _predict_grid(self, users: Indices, items: Indices) -> NDArray[Any]:
        """Return the users × items matrix of predictions, scored in blocks unless `predict` is overridden."""
        if type(self).predict is not GradientMethod.predict:
            return super()._predict_grid(users, items)
        grid_users = torch.tensor(users, device=self.device)
        grid_items = torch.tensor(items, device=self.device)
        users_at_once = max(_GRID_AT_ONCE // len(items), 1)
        chunks = (self.grid(some_users, grid_items) for some_users in grid_users.split(users_at_once))
        scores = self._evaluate_chunks(self.score, chunks)
        return self.task.feedback.reported(scores.astype(np.float64)).reshape(len(users), len(items))

    def formula(self, pairs: Any) -> Any:
        """Express `predict` as arithmetic on symbolic `pairs`, so that a model file holds arrays and no code."""
        with self._evaluating():
            return self.prediction(self.score(pairs))

    def admit_items(self, features: Floats) -> None:
        """Extend every trained backbone to new items, given a row of `features` for each."""
        for module in self._optimisers:
            if isinstance(module, Backbone):
                module.grow(module.items.new_tensor(features))

    def representations(self, users: Indices, items: Indices) -> NDArray[Any]:
        """Return the vector from which the backbone scores each pair, for the metric `discriminability`."""
        return self._evaluate_chunks(self.model.represent, self._pairs_in_chunks(users, items))

    def _unbuilt_backbone(self, task: Task) -> Backbone:
        """Return a new instance of the method's backbone, which has no weights until its `build` is called."""
        make_backbone = task.backbones.get(self.backbone) or BACKBONES[self.backbone]
        backbone: Backbone = make_backbone()
        return backbone

    def _mean_label(self) -> float:
        """Return the mean label that training sees. On click data, that includes the sampled negatives."""
        if self.task.feedback.clicks_only:
            return 1 / (1 + self.negatives_per_click)
        return float(self.task.log.labels.mean())

    def _penalise_by_count(self, model: Backbone) -> None:
        """Give each user's and item's embedding an extra weight decay, in proportion to its logged rows.

        Its strength λ is `count_penalty`.
        Over a log O, the penalty on an embedding that occurs n times is λ·(n/|O|)·‖embedding‖², which is such a decay.
        """
        for table, occurrences in ((model.users, self.task.log.users), (model.items, self.task.log.items)):
            shares = np.bincount(occurrences, minlength=len(table)) / len(occurrences)
            self._optimisers[model].row_decays[table] = table.new_tensor(2 * self.count_penalty * shares[:, None])

    def _prepare(self, task: Task) -> None:
        """Do all that comes before the first step: cut the log into batches, build the main model, and call `setup`."""
        self.task = task
        self.device = torch.device(task.device)
        self.density = len(task.log) / (task.n_users * task.n_items)
        if task.feedback.clicks_only:
            self._clicks = Clicks(task)
        backbone = self._unbuilt_backbone(task)
        usual_size = default_batch_size(backbone.batch_size, task.feedback, self.negatives_per_click)
        self.batches = batches_of(task, self.batch_size or usual_size)
        self._optimisers: dict[nn.Module, Adam] = {}
        self._pending_terms = PendingTerms()
        self.model = self.new_model()
        self.setup()

    def _endless_batches(self) -> Iterator[Batch]:
        """Yield the log's batches for `step`, epoch after epoch, in a new random order each time."""
        order = np.random.default_rng(self.task.seed)
        for epoch in itertools.count():
            self.start_epoch(epoch)
            for position in order.permutation(len(self.batches)):
                yield self._ready_for_step(self.batches[position])
            if epoch == 0:  # every row of the log has now been seen
                for adam in self._optimisers.values():
                    adam.clear_unmoved_rows()

    def _ready_for_step(self, batch: Batch) -> Batch:
        """Prepare a batch for `step`: add sampled negatives to click data, and leave other data as it is.

        Without them, a loss on labels could learn nothing from clicks.
        """
        return self._clicks.with_negatives(batch, self.negatives_per_click) if self.task.feedback.clicks_only else batch

    def _train(self) -> None:
        """Run the training loop with early stopping, and restore the weights that validated best.

        If it never validates, the last weights stay.
        """
        interval = validation_interval(len(self.batches), self.patience)
        state = [tensor for module in self._optimisers for tensor in module.state_dict().values()]
        best_score, best_step = -math.inf, 0
        score = -math.inf
        best_state = state  # the live tensors, until a validation takes a copy
        last_step = self.task.last_step or self.max_steps
        for step, batch in zip(range(1, last_step + 1), self._endless_batches(), strict=False):
            self.step(batch)
            if step % interval and step < last_step:
                continue
            self.task.log_terms(step, **self._pending_terms.means())
            if self.patience and not self.task.last_step:
                previous_score, score = score, self.task.validate(self.predict)
                self.task.log_terms(step, **{VALIDATION: score})
                # A rising score may be on its way out of a dip, so even a trial then waits for the whole patience.
                patience = self.patience * (1 if score > previous_score else self.task.patience_share)
                if score > best_score:
                    best_score, best_step = score, step
                    best_state = [tensor.clone() for tensor in state]
                elif step - best_step >= patience:
                    break
        for tensor, best in zip(state, best_state, strict=True):
            tensor.copy_(best)

    def _pairs_in_chunks(self, users: Indices, items: Indices) -> Iterator[Pairs]:
        """Return the pairs on the device, in chunks that are small enough to score at once."""
        user_chunks = torch.tensor(users, device=self.device).split(_PAIRS_AT_ONCE)
        item_chunks = torch.tensor(items, device=self.device).split(_PAIRS_AT_ONCE)
        return map(Pairs, user_chunks, item_chunks)

    def _evaluate_chunks(self, function: Callable[[Pairs], Tensor], chunks: Iterable[Pairs]) -> NDArray[Any]:
        """Apply `function` to each chunk in evaluation mode, and return the results as one NumPy array."""
        with self._evaluating():
            return torch.cat([function(chunk) for chunk in chunks]).cpu().numpy()

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        """Put every module in evaluation mode until the block ends: no gradients, and embeddings computed only once."""
        with torch.no_grad(), ExitStack() as stack:
            for module in self._optimisers:
                module.eval()
                stack.callback(module.train)
                if isinstance(module, Backbone):
                    stack.enter_context(module.embedding_once())
            yield


@contextmanager
def _seeded(task: Task) -> Iterator[None]:
    """Seed torch from the task until the block ends, and meanwhile flush denormal numbers to zero."""
    device = torch.device(task.device)
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(task.seed)
        torch.set_flush_denormal(True)  # decayed weights reach denormals, which are many times slower
        try:
            yield
        finally:
            torch.set_flush_denormal(False)
