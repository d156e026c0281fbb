import pytest
import torch
from toy import OBSERVED, M, N, assert_same, every_pair, labels_of, prepared

pytestmark = pytest.mark.usefixtures("float64")


@pytest.mark.parametrize("backbone", ["mf", "ncf"])
@pytest.mark.parametrize(
    ("name", "alpha", "beta"),
    [("counterclr", 5, 0.5), ("counterclr-wo-contrast", 5, 0), ("counterclr-wo-propensity", 0, 0.5)],
)
def test_the_loss_is_a_transcription_of_equations_2_to_5(backbone, name, alpha, beta):
    method, batch = prepared(name, backbone=backbone)
    w2, w3 = method.exposed, method.unexposed
    with torch.no_grad():
        for parameter in (*w2.parameters(), *w3.parameters()):
            parameter.normal_()
    o, y, z = torch.tensor(OBSERVED), labels_of("rating"), method.model.represent(every_pair()).view(N, M, 3)
    r1, r0 = z @ w2.on_z + w2.on_exposure + w2.b, z @ w3.on_z + w3.b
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
