"""The backbone `fm` and the method iDCF, which both use features."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import interactions, task_of, task_on, with_true_features
from torch.distributions import Normal, kl_divergence
from torch.nn.functional import binary_cross_entropy_with_logits
from toy import every_pair

from mnar.datasets.sources.simulator import simulate
from mnar.methods.backbones.fm import FM
from mnar.methods.builtin.idcf import ExposureVae, Idcf
from mnar.methods.builtin.naive import Naive
from mnar.studies.metrics.auc import auc

DATA = with_true_features(simulate(120, 60, 2400, 2400))


def test_an_embedding_is_its_own_row_plus_its_features_rows():
    model = FM(scale=2.0)
    model.build(task_on(DATA, Naive, "rating"), 3, None)
    expected = []
    for own, side, features in (
        (model.users, model.of_users, DATA.user_features),
        (model.items, model.of_items, DATA.item_features),
    ):
        torch.nn.init.normal_(side.rows)
        centred = features - features.mean(0)
        weights = 2 * centred / np.sqrt((centred**2).sum(1).mean())
        expected.append(own.detach().numpy() + weights @ side.rows.detach().numpy())
    assert np.allclose(model(every_pair((120, 60))).detach(), (expected[0] @ expected[1].T).ravel(), atol=1e-3)


@pytest.mark.parametrize("method", [Naive, Idcf])
def test_on_fm_an_item_that_only_has_features_is_ranked_by_them(method):
    known = {part: (rows := getattr(DATA, part)).where(rows.items < 45) for part in ("log", "unbiased")}
    data = replace(DATA, **known, item_ids=DATA.item_ids[:45], item_features=DATA.item_features[:45])
    model = method("fm", biases=True, max_steps=100, **{"vae_steps": 20} if method is Idcf else {})
    model.fit(task_on(data, method, "rating"))
    before = model.predict(data.log.users, data.log.items)
    model.admit_items(DATA.item_features[45:])
    new = DATA.unbiased.where(DATA.unbiased.items >= 45)
    assert auc(new.labels > 3, model.predict(new.users, new.items)) > 0.75
    assert np.allclose(before, model.predict(data.log.users, data.log.items), atol=1e-5)


def test_the_vaes_loss_is_the_dense_negative_elbo(monkeypatch):
    monkeypatch.setattr(torch, "randn_like", torch.zeros_like)
    task = task_on(DATA, Idcf, "binary")
    vae, o = ExposureVae(task, 4, 8, 3), torch.zeros(120, 60)
    o[task.log.users.copy(), task.log.items.copy()] = 1
    w = torch.tensor(DATA.user_features, dtype=torch.float32)
    mean, log_variance = vae.encoder(o @ vae.from_items + vae.from_features(w)).chunk(2, 1)
    error = binary_cross_entropy_with_logits(vae.decoder(mean) @ vae.to_items.T + vae.item_logits, o, reduction="sum")
    kl = kl_divergence(Normal(mean, (log_variance / 2).exp()), Normal(0, (vae.prior(w) / 2).exp())).sum()
    assert vae.loss(np.arange(120), 0.3).item() == pytest.approx((error + 0.3 * kl).item() / 120, rel=1e-4)


def test_the_confounder_tells_apart_users_who_log_different_items():
    rng, kinds = np.random.default_rng(0), np.arange(200) % 2
    logged = rng.random((200, 40)) < np.where(kinds[:, None] == np.arange(40) % 2, 0.6, 0.05)
    task = task_of(interactions(rng.integers(1, 6, logged.shape), logged), logged.shape)
    method = Idcf(max_steps=1, patience=0, vae_steps=100)
    method.fit(replace(task, user_features=rng.normal(size=(200, 2))))
    z = method.z.numpy()
    assert auc(kinds[100:] == 1, z[100:] @ (z[1:100:2].mean(0) - z[:100:2].mean(0))) > 0.98
