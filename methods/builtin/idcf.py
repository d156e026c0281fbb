"""iDCF (Zhang et al., 2023) infers a hidden confounder for each user, from their logged items and their features.

First a variational autoencoder (VAE) learns the confounder z. With that frozen, the predictor learns to use it:

    the VAE minimises         mean_u [Σ_i CE(σ(l_ui), o_ui) + KL(q(z | o_u, w_u) ‖ N(0, σ²(w_u)))]
    the predictor minimises   mean_B ℓ(s + z_u·c_i, y)

    o_u, w_u   the user's row of 1 for each logged item and 0 for the others, and their features: `logged`, `w`
    q, σ²      the encoder's normal distribution of z, and the prior's variance: `posterior`, `prior`
    l_ui       the decoder's logit that the item is logged, given a draw of z
    B, y, ℓ    a batch of the log, a row's label, and the protocol's loss: `self.error`
    s, c_i     the backbone's raw score, and the item's learned response to the confounder: `self.c`

Training uses the mean of ten draws of z_u, and prediction uses its expectation, `self.z`. We follow a description of
the authors' code. Our VAE samples users and items, so it never builds a matrix of all pairs, and c has its own penalty.
"""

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

_DRAWS = 10  # training averages this many draws of z
_USERS_AT_ONCE = 256  # the users in a step of the VAE
_MOST_ITEMS = 1024  # the items that a step of the VAE samples
_CHECK_EVERY = 20  # the VAE's steps between checks of its held-out loss
_PATIENCE = 60  # the VAE's steps without a better held-out loss before it stops
_ANNEALING = 100  # the VAE's steps over which the KL term's weight rises to 1


def network(*widths: int) -> nn.Sequential:
    """Return linear layers of these widths, with a leaky ReLU between them. One width alone gives the identity."""
    layers = [layer for shape in pairwise(widths) for layer in (nn.Linear(*shape), nn.LeakyReLU())]
    return nn.Sequential(*layers[:-1])


class ExposureVae(nn.Module):
    """A variational autoencoder of which items a user has in the log (o_u), given the user's features (w_u).

    It has the encoder q(z | o_u, w_u), the decoder p(o_u | z) and the prior N(0, σ²(w_u)).
    """

    def __init__(self, task: Task, latent: int, width: int, layers: int) -> None:
        super().__init__()
        assert task.user_features is not None
        log = task.log
        n_features = task.user_features.shape[1]
        hidden = [width] * (layers - 1)
        self.logged = csr_array((np.ones(len(log), np.float32), (log.users, log.items)), (task.n_users, task.n_items))
        self.features = task.user_features
        self.from_items = nn.Parameter(0.1 * torch.randn(task.n_items, width))  # the first layer's weights on o_u
        self.from_features = nn.Linear(n_features, width)
        self.encoder = nn.Sequential(nn.LeakyReLU(), network(*hidden, 2 * latent))
        self.prior = network(n_features, *hidden, latent)
        self.decoder = nn.Sequential(network(latent, *hidden), nn.LeakyReLU())
        self.to_items = nn.Parameter(0.01 * torch.randn(task.n_items, width))  # the last layer's weights
        # The last layer's offsets start at the logit of each item's smoothed share of users.
        rates = (np.bincount(log.items, minlength=task.n_items) + 0.5) / (task.n_users + 1)
        self.item_logits = nn.Parameter(self.to_items.new_tensor(np.log(rates / (1 - rates))))

    def rows_of(self, users: NDArray[np.int64]) -> tuple[Tensor, Tensor, Tensor]:
        """Return the encoder's inputs for these users: their logged items, start offsets and features.

        The items are in one list, and the offsets say where each user's items start in it.
        """
        rows = self.logged[users]
        items = torch.tensor(rows.indices, device=self.from_items.device).long()
        starts = torch.tensor(rows.indptr[:-1], device=self.from_items.device).long()
        return items, starts, self.from_items.new_tensor(self.features[users])

    def posterior(self, items: Tensor, starts: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
        """Encode each user's logged items and features `w` as the mean and log variance of their confounder.

        The arguments are what `rows_of` returns.
        """
        joined = embedding_bag(items, self.from_items, starts, mode="sum") + self.from_features(w)
        mean, log_variance = self.encoder(joined).chunk(2, dim=1)
        return mean, log_variance.clamp(-10, 10)

    def loss(self, users: NDArray[np.int64], kl_weight: float) -> Tensor:
        """Return these users' mean negative ELBO: the reconstruction cross-entropy plus the weighted KL term.

        The cross-entropy is Σ_i softplus(l_i) − Σ_logged l_i. A sample of the items estimates the first sum.
        """
        items, starts, w = self.rows_of(users)
        mean, log_variance = self.posterior(items, starts, w)
        h = self.decoder(mean + (log_variance / 2).exp() * torch.randn_like(mean))
        last_layer = torch.cat([self.to_items, self.item_logits[:, None]], dim=1)
        h = torch.cat([h, torch.ones_like(h[:, :1])], dim=1)  # the 1 meets the offsets, so l = h·last_layer
        sampled_items = torch.randperm(len(last_layer), device=h.device)[:_MOST_ITEMS]
        on_all_items = softplus(h @ last_layer[sampled_items].T).sum(1) * len(last_layer) / len(sampled_items)
        on_logged = (h * embedding_bag(items, last_layer, starts, mode="sum")).sum(1)
        log_prior = self.prior(w).clamp(-10, 10)  # ln σ²(w)
        kl = (log_prior - log_variance + (log_variance.exp() + mean.square()) / log_prior.exp() - 1).sum(1) / 2
        loss: Tensor = (on_all_items - on_logged + kl_weight * kl).mean()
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
    latent: PositiveInt = tune(16, choices=(16, 32))  # the size of z
    width: PositiveInt = tune(32, choices=(32, 64))  # the width of the VAE's hidden layers
    layers: PositiveInt = tune(2, choices=(2, 3))  # the layers of each of the VAE's networks
    # Weighs ½·‖c‖² against the sum of the errors over the log.
    confounder_penalty: NonNegativeFloat = tune(300.0, low=3.0, high=1e5, log=True)
    vae_lr: PositiveFloat = 0.005  # the VAE's learning rate
    vae_steps: NonNegativeInt = 400  # the most steps of the VAE

    def check_task(self, task: Task) -> None:
        super().check_task(task)
        if task.user_features is None:
            raise ValueError("this method needs user features. Give them with --user-features")

    def setup(self) -> None:
        """Train the VAE, infer every user's hidden confounder, and create the items' weights on confounders.

        Those weights, the table c, start at 0.
        """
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
        """Train the VAE until the loss of held-out users stops falling, and restore its best checkpoint."""
        rng = np.random.default_rng(self.task.seed)
        users = rng.permutation(np.unique(self.task.log.users))
        held_out, training_users = np.split(users, [min(len(users) // 10, 4 * _USERS_AT_ONCE)])
        best_loss, best_step, best_state = math.inf, 0, vae.state_dict()
        for step in range(1, self.vae_steps + 1):
            batch_users = rng.choice(training_users, min(_USERS_AT_ONCE, len(training_users)), replace=False)
            self.minimise(vae.loss(batch_users, kl_weight=min(step / _ANNEALING, 1)), vae)
            if step % _CHECK_EVERY or not len(held_out):
                continue
            with torch.no_grad(), torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
                torch.manual_seed(self.task.seed)  # the same draws at every check
                loss = float(vae.loss(held_out, kl_weight=1))
            self.task.log_terms(step, vae_held_out=loss)
            if loss < best_loss:
                best_loss, best_step = loss, step
                best_state = {name: tensor.clone() for name, tensor in vae.state_dict().items()}
            elif step - max(best_step, _ANNEALING) >= _PATIENCE:
                break
        vae.load_state_dict(best_state)

    def score(self, pairs: Pairs) -> Tensor:
        """Return the backbone's score plus the effect of the user's inferred confounder on the item."""
        return self.model.forward(pairs) + pairs.dots(self.z, self.c[0])

    def loss(self, batch: Batch) -> Tensor:
        """Return the batch's mean error, with scores that average several draws of the user's confounder.

        That mean of z·c is normal, so it is drawn once.
        """
        variance = batch.dots(self.z_variance, self.c[0].square()) / _DRAWS
        scores = self.score(batch) + (variance + 1e-12).sqrt() * torch.randn_like(variance)
        return self.error(scores, batch.labels).mean()

    def admit_items(self, features: NDArray[np.float64]) -> None:
        """Add new items after training, with zero weights on the users' hidden confounders."""
        super().admit_items(features)
        self.c[0] = torch.cat([self.c[0].detach(), self.z.new_zeros(len(features), self.latent)])
