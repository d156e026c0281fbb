import csv
from dataclasses import replace

import pytest
from helpers import ROOT, SMALL, plugin, write

from mnar.bench import InputError, run
from mnar.bench.options import Options
from mnar.bench.planning.jobs import jobs_for
from mnar.bench.planning.plan import make_plan
from mnar.bench.plugins.loading import REFERENCES, Registry
from mnar.datasets.sources.simulator import simulate
from mnar.studies.cells import rows_of, tables_of
from mnar.studies.papers import claims
from mnar.studies.suite import built_in_suites, load_suite


def plan(suite, **options):
    return make_plan(Options(suite, **{"datasets": ["simulated"]} | options)).tables


def names(table):
    return {cell.name for cell in table.cells} - set(REFERENCES)


def test_paper_tables_has_exactly_the_105_published_cells():
    dataset = simulate().dataset
    cells = {
        (table.protocol, name, cell.name, cell.backbone): cell
        for study in load_suite("paper-tables").studies
        for name in study.datasets
        for table in tables_of(study, rows_of(study, Registry()), replace(dataset, name=name))
        for cell in table.cells
        if cell.name not in REFERENCES
    }
    with (ROOT / "studies" / "papers" / "published.csv").open() as file:
        assert set(cells) == {tuple(row[1:5]) for row in list(csv.reader(file))[1:]}
    assert len(cells) == 105
    for name, dim in (("coat", 64), ("kuairand-pure", 10)):
        recipe = cells["binary", name, "naive", "mf"].recipe
        assert (recipe.start["dim"], recipe.start["biases"], set(recipe.space)) == (dim, False, {"lr", "decay"})


def test_claims_name_methods_of_their_studies():
    studies = {study.name: study for suite in built_in_suites() for study in load_suite(suite).studies}
    for claim in claims()["claim"]:
        groups = [claim.get(key, []) for key in ("better", "worse", "trend")] + claim.get("pairs", [])
        assert {name for group in groups for name in group} <= set(studies[claim["study"]].methods)


def test_ablations_and_analyses_reuse_the_searches_of_paper_tables():
    searched = {job.key for job in jobs_for(plan("paper-tables"), "cpu")}
    fresh = {
        (table.study.name, cell.name)
        for job in jobs_for(plan("ablations") + plan("analysis")[:1], "cpu")
        for table, cell in job.cells
        if job.key not in searched
    }
    assert {name for _, name in fresh} == {
        "damf-w-l", "damf-w-p", "damf-w-pl", "counterclr-wo-contrast", "counterclr-wo-propensity",
    }  # fmt: skip


def test_flags_replace_lists_but_an_ablation_keeps_its_methods():
    options = {"methods": ["dirl", "ips"], "backbones": ["ncf"], "plugins": [plugin()]}
    binary, rating = plan("paper-tables", **options)
    assert (names(binary), names(rating)) == ({"dirl", "ips", "item-mean"}, {"ips", "item-mean"})
    assert {cell.backbone for cell in binary.cells} == {"ncf", "none"}
    assert names(plan("ablations", **options)[1]) == {"damf", "damf-w-l", "damf-w-p", "damf-w-pl"}
    assert [table.study.name for table in plan("ablations", protocol="rating")] == ["counterclr-ablation"]


def test_the_leaderboard_has_every_method_but_the_ablations():
    everything = set().union(*map(names, plan(None)))
    assert len(everything) == 18 and not any("-w" in name for name in everything)


def test_both_arms_of_label_shift_share_their_rows():
    (table,) = (table for table in plan("analysis") if table.study.name == "label-shift")
    assert len({cell.view for cell in table.cells}) == 1


def test_a_sweep_tunes_once_and_a_variant_tunes_afresh(fits):
    suite = """
        [[study]]
        name = "sweep"
        methods = ["item-mean"]
        sweep.prior = [1, 1000]
        [[study]]
        name = "ablation"
        variants.narrow = { method = "item-mean", prior = { low = 50, high = 60 } }
        variants.fixed = { method = "item-mean", prior = 1 }
    """
    results = run(write("mine.toml", suite), **SMALL, plugins=plugin())
    priors = [fit.params["prior"] for name, fit in fits if name == "item-mean" and fit.kind == "trial"]
    assert len(priors) == 4 and sum(50 <= prior <= 60 for prior in priors) >= 2 and {5, 50} <= set(priors)
    values = results.groupby(["method", "setting"]).value.apply(list)
    assert values["item-mean", "prior=1"] == values["fixed", ""] != values["item-mean", "prior=1000"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trails = 3", "s.toml, study s: Unknown key 'trails'. Did you mean 'trials'"),
        ("trials = 'many'", "'trials' must be a whole number"),
        ("seeds = 0", "seeds must be a whole number from 1"),
        ("methods = ['niave']", "Did you mean 'naive'"),
        ("metrics = ['ndcg']", "Did you mean 'ndcg@5'"),
        ("space = { dims = 3 }", "Did you mean 'dim'"),
        ("space = { dim = 2.5 }", "'dim' must be a whole number"),
        ("space = { lr = { low = 1, high = 0.1 } }", "must be below"),
        ("methods = ['dirl']\nsweep.bta = [1]", "Did you mean 'beta'"),
        ("variants.x = { method = 'dirl', alpha = 0 }", "Did you mean 'alpha"),
        ("variants.dirl = { method = 'naive' }", "a name that no method has"),
        ("ratios = [1.5]", "between 0 and 1"),
        ("oops", "s.toml: cannot be read.*line 3"),
    ],
)
def test_a_wrong_suite_is_refused(line, message):
    with pytest.raises(InputError, match=message):
        plan(write("s.toml", f'[[study]]\nname = "s"\n{line}\n'))
