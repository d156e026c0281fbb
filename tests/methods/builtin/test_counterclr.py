"""CounterCLR and its ablations, against the paper's equations written out."""

import pytest
import torch
from helpers import BUILT_IN, task_on
from torch.nn.functional import pad
from toy import OBSERVED, M, N, assert_same, every_pair, labels_of, prepared

pytestmark = pytest.mark.usefixtures("float64")


@pytest.mark.parametrize(("backbone", "heads"), [("mf", "linear"), ("ncf", "linear"), ("mf", "network")])
@pytest.mark.parametrize(
    ("name", "alpha", "beta"),
    [("counterclr", 5, 0.5), ("counterclr-wo-contrast", 5, 0), ("counterclr-wo-propensity", 0, 0.5)],
)
def test_the_loss_is_a_transcription_of_equations_2_to_5(backbone, heads, name, alpha, beta):
    method, batch = prepared(name, backbone=backbone, heads=heads)
    w2, w3 = method.exposed, method.unexposed
    with torch.no_grad():
        for parameter in (*w2.parameters(), *w3.parameters()):
            parameter.normal_()
    o, y, z = torch.tensor(OBSERVED), labels_of("rating"), method.model.represent(every_pair()).view(N, M, 3)
    if heads == "linear":
        r1, r0 = z @ (method.model.head + w2.on_z) + w2.on_exposure + w2.b, z @ (method.model.head + w3.on_z) + w3.b
    else:
        r1, r0 = (w.out(w.hidden(pad(z, (0, 1), value=o)).relu())[..., 0] for w, o in ((w2, 1), (w3, 0)))
    o_hat, rho = (z @ method.h).sigmoid(), OBSERVED.mean()
    base = ((r1 - y) ** 2 / (o_hat.clamp_min(0.1 * rho) if alpha else rho))[o].sum()
    propensity = -torch.where(o, o_hat, 1 - o_hat).log().sum()

    def f(ratings):
        return torch.stack([(k / 3 * 5 + (3 - k) / 3 * 1 - ratings).sigmoid().mean() for k in (1, 2, 3)])

    contrast = 0
    for u in range(N):
        similarities = torch.stack([(f(torch.where(o, y, r1)[u]) @ f(r0[v]) / 0.07).exp() for v in range(N)])
        contrast -= (similarities[u] / similarities.sum()).log()
    assert_same(method.loss(batch) * N * M, base + alpha * propensity + beta * contrast, method.model, w2)


def test_h_stays_fixed_and_the_second_head_follows_by_momentum():
    method, batch = prepared("counterclr", momentum=0.9)
    h = method.h.clone()
    for _ in range(3):
        before = [parameter.clone() for parameter in method.unexposed.parameters()]
        method.step(batch)
        for old, w3, w2 in zip(before, method.unexposed.parameters(), method.exposed.parameters(), strict=True):
            assert not w3.requires_grad and not torch.equal(w3, w2)
            torch.testing.assert_close(w3, 0.9 * old + 0.1 * w2)
    assert torch.equal(method.h, h)


def test_with_both_terms_off_it_is_about_plain_mf(coat):
    def validation_mse(name, **params):
        method = BUILT_IN.methods[name](dim=30, decay=0.07, **params)
        method.fit(task := task_on(coat, method, "rating"))
        return -task.validate(method.predict)

    decayed, free = (validation_mse("counterclr-wo-propensity", beta=0, **params) for params in ({}, {"head_decay": 0}))
    assert decayed == pytest.approx(validation_mse("naive"), abs=0.025) and free > decayed + 0.025
