"""DIRL, its ablations and DAMF's, against the paper's equations written out and the authors' score on Coat."""

import numpy as np
import pytest
import torch
from helpers import task_on, value_of
from toy import OBSERVED, assert_same, error, gradients, objectives, prepared, scores_of

from mnar.bench.speed.plain_torch import PlainDirl
from mnar.methods import Pairs
from mnar.methods.builtin.dirl import Dirl, DirlResampled, DirlWithoutPL
from mnar.methods.parts.discriminability import clustering, contrasting
from mnar.methods.space import space_of
from mnar.methods.training.decay import collapse_point


def literal_cluster(g, y):
    c = [g[y == label].mean(0) for label in (0, 1)]
    within = sum(((row - c[int(label)].detach()) ** 2).sum() for row, label in zip(g, y, strict=True))
    return within / len(g) - ((c[0] - c[1].detach()) ** 2).sum()


def on_fixed_pairs(name, **params):
    method, batch = prepared(name, "binary", **params)
    q = Pairs(torch.arange(len(batch)) % 6, torch.arange(len(batch)) % 5)
    method.draw, method.uniform, batch.sample = lambda _: (batch, q), lambda _: q, lambda _: batch
    g_b, g_q = (method.model.users[pairs.users] * method.model.items[pairs.items] for pairs in (batch, q))
    return method, batch, g_b, g_q


def test_the_exact_form_is_a_transcription_of_the_formulas(float64):
    method, batch, g_b, g_q = on_fixed_pairs("dirl", exact=True, beta=0.7, alpha1=0.3, alpha2=0.5)
    (classifier_loss, first), (loss, second) = objectives(method, batch)
    assert (first, second) == ((method.classifier,), (method.model,))

    def ce(g, target):
        c = method.classifier(g).sigmoid()
        return -(target * c.log() + (1 - target) * (1 - c).log()).mean()

    assert_same(classifier_loss, (ce(g_b.detach(), 1) + ce(g_q.detach(), 0)) / 2, method.classifier, method.model)
    s_b, s_q = g_b.sum(1), g_q.sum(1)
    a = (ce(g_b, 0.5) + ce(g_q, 0.5)) / 2
    cluster = literal_cluster(g_b, batch.labels) + literal_cluster(g_q, s_q > 0)
    p = -(s_b.mean().detach() - s_q.mean()).sigmoid().log()
    assert_same(loss, error(s_b, batch.labels, "binary").mean() + 0.7 * a + 0.3 * cluster + 0.5 * p, method.model)


def test_all_weights_zero_is_naive(float64):
    method, batch, g_b, _ = on_fixed_pairs("dirl", beta=0.0, alpha1=0.0, alpha2=0.0)
    assert_same(objectives(method, batch)[1][0], error(g_b.sum(1), batch.labels, "binary").mean(), method.model)


def test_alignment_is_least_when_the_classifier_cannot_tell(float64):
    method, _, g_b, g_q = on_fixed_pairs("dirl")
    before = method.source_loss(g_b, g_q, 0.5, 0.5)
    torch.nn.init.zeros_(method.classifier[4].weight)
    assert before > method.source_loss(g_b, g_q, 0.5, 0.5).item() == pytest.approx(np.log(2))


def test_contrasting_carries_the_factor_of_equation_15(float64):
    m_b, m_u = torch.tensor(0.4, requires_grad=True), torch.tensor(-0.3, requires_grad=True)
    on_log, on_uniform = torch.autograd.grad(contrasting(m_b, m_u), (m_b, m_u), allow_unused=True)
    assert on_log is None
    torch.testing.assert_close(on_uniform, 1 - torch.tensor(0.7).sigmoid())


def test_one_pseudo_label_alone_adds_nothing(float64):
    method, batch, g_b, g_q = on_fixed_pairs("dirl")
    found = clustering(g_b, batch.labels, g_q, -torch.ones(len(g_q)))
    assert_same(found, literal_cluster(g_b, batch.labels), method.model)


@pytest.mark.parametrize(
    ("name", "alpha1", "alpha2"), [("damf-w-l", 0.01, 0), ("damf-w-p", 0, 1), ("damf-w-pl", 0.01, 1)]
)
def test_damfs_variants_add_the_same_two_terms(float64, name, alpha1, alpha2):
    method, batch, g_b, g_q = on_fixed_pairs(name, beta=0.0)
    assert g_q.sum(1).min() < 0 < g_q.sum(1).max()
    scores = scores_of(method.model)
    cluster = literal_cluster(g_b, batch.labels) + literal_cluster(g_q, g_q.sum(1) > 0)
    p = -(scores[torch.tensor(OBSERVED)].mean().detach() - scores.mean()).sigmoid().log()
    expected = error(g_b.sum(1), batch.labels, "binary").mean() + alpha1 * cluster + alpha2 * p
    torch.testing.assert_close(gradients(method.loss(batch), method.model), gradients(expected, method.model))


def test_removed_weights_leave_the_search():
    assert set(space_of(Dirl)) - set(space_of(DirlWithoutPL)) == {"alpha1", "alpha2"}


def test_rem_aligns_on_a_log_with_the_random_rows_share_of_positives(coat):
    method = DirlResampled()
    torch.manual_seed(0)
    method._prepare(task_on(coat, method, "binary"))
    share = torch.cat([method.draw(method.batches[0])[0].labels for _ in range(100)]).mean()
    assert share.item() == pytest.approx(method.task.sample.labels.mean(), abs=0.01)


def test_the_speed_baseline_computes_the_same_steps(coat):
    ours = Dirl(dim=8, exact=True, lr=0.01)
    task = task_on(coat, ours, "binary")
    ours._prepare(task)
    plain = PlainDirl(task, ours)
    plain.classifier.load_state_dict(ours.classifier.state_dict())
    plain.tables.load_state_dict({"0.weight": ours.model.users, "1.weight": ours.model.items})
    for step in (lambda: ours.step(ours.batches[0]), plain.step):
        torch.manual_seed(0)
        for _ in range(3):
            step()
    torch.testing.assert_close(ours.model.users, plain.tables[0].weight, atol=1e-3, rtol=0)


def test_it_lands_near_the_authors_code_on_coat(coat):
    """Their code scores 0.551 at this setting, on all 4,640 test pairs after 500 steps."""
    task = task_on(coat, Dirl, "binary")
    method = Dirl(dim=64, lr=0.01, decay=1e-4 / collapse_point(task), patience=0)
    method.fit(task)
    test = coat.unbiased.binarised(3)
    found = value_of("ndcg@5", test, method.predict(test.users, test.items))
    assert found == pytest.approx(0.551, abs=0.03)
