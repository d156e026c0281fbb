"""iDCF: what a user chose to log, with their features, reveals a hidden confounder z for the score to use."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, softplus

from mnar.methods import Batch, GradientMethod, Pairs, Task, tune

_DRAWS = 10  # of z, which training averages
_USERS_AT_ONCE, _MOST_ITEMS = 256, 1024  # in a step of the VAE
_CHECK_EVERY, _PATIENCE, _ANNEALING = 20, 60, 100  # steps


def network(*widths: int) -> nn.Sequential:
    layers = [layer for shape in pairwise(widths) for layer in (nn.Linear(*shape), nn.LeakyReLU())]
    return nn.Sequential(*layers[:-1])


class ExposureVae(nn.Module):
    """q(z | o_u, w_u) and p(o_u | z), with the prior N(0, σ²(w_u)). o_u is the user's row of logged pairs."""

    def __init__(self, task: Task, latent: int, width: int, layers: int) -> None:
        super().__init__()
        assert task.user_features is not None
        log, n_features, hidden = task.log, task.user_features.shape[1], [width] * (layers - 1)
        self.logged = csr_array((np.ones(len(log), np.float32), (log.users, log.items)), (task.n_users, task.n_items))
        self.features = task.user_features
        self.from_items = nn.Parameter(0.1 * torch.randn(task.n_items, width))  # the first layer, kept sparse
        self.from_features = nn.Linear(n_features, width)
        self.encoder = nn.Sequential(nn.LeakyReLU(), network(*hidden, 2 * latent))
        self.prior = network(n_features, *hidden, latent)
        self.decoder = nn.Sequential(network(latent, *hidden), nn.LeakyReLU())
        self.to_items = nn.Parameter(0.01 * torch.randn(task.n_items, width))  # the last layer, and its offsets
        rates = (np.bincount(log.items, minlength=task.n_items) + 0.5) / (task.n_users + 1)
        self.item_logits = nn.Parameter(self.to_items.new_tensor(np.log(rates / (1 - rates))))

    def rows_of(self, users: NDArray[np.int64]) -> tuple[Tensor, Tensor, Tensor]:
        """Their logged items, where each user's start, and their features w."""
        rows, like = self.logged[users], self.from_items
        items, starts = (torch.tensor(each, device=like.device).long() for each in (rows.indices, rows.indptr[:-1]))
        return items, starts, like.new_tensor(self.features[users])

    def posterior(self, items: Tensor, starts: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
        """z's mean and log variance."""
        joined = embedding_bag(items, self.from_items, starts, mode="sum") + self.from_features(w)
        mean, log_variance = self.encoder(joined).chunk(2, dim=1)
        return mean, log_variance.clamp(-10, 10)

    def loss(self, users: NDArray[np.int64], kl_weight: float) -> Tensor:
        """Cross-entropy is Σ_i softplus(l_i) − Σ_logged l_i. A sample of the items stands for the first sum."""
        items, starts, w = self.rows_of(users)
        mean, log_variance = self.posterior(items, starts, w)
        h = self.decoder(mean + (log_variance / 2).exp() * torch.randn_like(mean))
        last_layer = torch.cat([self.to_items, self.item_logits[:, None]], dim=1)
        h = torch.cat([h, torch.ones_like(h[:, :1])], dim=1)
        some = torch.randperm(len(last_layer), device=h.device)[:_MOST_ITEMS]
        anywhere = softplus(h @ last_layer[some].T).sum(1) * len(last_layer) / len(some)
        on_logged = (h * embedding_bag(items, last_layer, starts, mode="sum")).sum(1)
        prior = self.prior(w).clamp(-10, 10)
        kl = (prior - log_variance + (log_variance.exp() + mean.square()) / prior.exp() - 1).sum(1) / 2
        loss: Tensor = (anywhere - on_logged + kl_weight * kl).mean()
        return loss


@dataclass
class Idcf(GradientMethod):
    """s = the backbone's score + z_u·c_i, where z is inferred beforehand from the user's logged pairs and features."""

    name = "idcf"
    title = "Infers hidden confounders from user features"
    needs_features = True
    citation = """@inproceedings{zhang2023idcf,
      author = {Zhang, Q. and Zhang, X. and Liu, Y. and Wang, H. and Gao, M. and Zhang, J. and Guo, R.},
      title = {Debiasing Recommendation by Learning Identifiable Latent Confounders},
      booktitle = {KDD}, year = {2023}}"""
    latent: PositiveInt = tune(16, choices=(16, 32))
    width: PositiveInt = tune(32, choices=(32, 64))
    layers: PositiveInt = tune(2, choices=(2, 3))
    confounder_penalty: NonNegativeFloat = tune(300.0, low=3.0, high=1e5, log=True)  # on ‖c‖², against Σ_O e
    vae_lr: PositiveFloat = 0.005
    vae_steps: NonNegativeInt = 400

    def check_task(self, task: Task) -> None:
        super().check_task(task)
        if task.user_features is None:
            raise ValueError("this method needs user features. Give them with --user-features")

    def setup(self) -> None:
        task = self.task
        vae = self.add(ExposureVae(task, self.latent, self.width, max(self.layers, 2)), lr=self.vae_lr)
        self.train_vae(vae)
        with torch.no_grad():
            chunks = np.array_split(np.arange(task.n_users), math.ceil(task.n_users / 4096))
            means, log_variances = zip(*(vae.posterior(*vae.rows_of(users)) for users in chunks), strict=True)
        self.z, self.z_variance = torch.cat(means), torch.cat(log_variances).exp()
        table = nn.ParameterList([torch.zeros(task.n_items, self.latent)])
        self.c = self.add(table, weight_decay=self.confounder_penalty / len(task.log))

    def train_vae(self, vae: ExposureVae) -> None:
        """Until the loss of held-out users stops falling."""
        rng = np.random.default_rng(self.task.seed)
        users = rng.permutation(np.unique(self.task.log.users))
        held_out, others = np.split(users, [min(len(users) // 10, 4 * _USERS_AT_ONCE)])
        best_loss, best_step, best_state = math.inf, 0, vae.state_dict()
        for step in range(1, self.vae_steps + 1):
            some = rng.choice(others, min(_USERS_AT_ONCE, len(others)), replace=False)
            self.minimise(vae.loss(some, kl_weight=min(step / _ANNEALING, 1)), vae)
            if step % _CHECK_EVERY or not len(held_out):
                continue
            with torch.no_grad(), torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
                torch.manual_seed(self.task.seed)  # the same draws at every check
                loss = float(vae.loss(held_out, kl_weight=1))
            self.task.log_terms(step, vae_held_out=loss)
            if loss < best_loss:
                best_loss, best_step = loss, step
                best_state = {name: each.clone() for name, each in vae.state_dict().items()}
            elif step - max(best_step, _ANNEALING) >= _PATIENCE:
                break
        vae.load_state_dict(best_state)

    def score(self, pairs: Pairs) -> Tensor:
        return self.model.forward(pairs) + pairs.dots(self.z, self.c[0])

    def loss(self, batch: Batch) -> Tensor:
        """The mean of z·c over the draws is normal, so it is drawn at once."""
        variance = batch.dots(self.z_variance, self.c[0].square()) / _DRAWS
        scores = self.score(batch) + (variance + 1e-12).sqrt() * torch.randn_like(variance)
        return self.error(scores, batch.labels).mean()

    def admit_items(self, features: NDArray[np.float64]) -> None:
        super().admit_items(features)
        self.c[0] = torch.cat([self.c[0].detach(), self.z.new_zeros(len(features), self.latent)])
