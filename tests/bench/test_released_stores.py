"""Every released store opens whole. The fixtures are never regenerated."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from helpers import ROOT, cli, page, restore, tables_of, write

from mnar.bench import InputError, predictions, refit, report, run
from mnar.bench.store import migrations
from mnar.bench.store.opening import FORMAT, writing
from mnar.bench.store.staleness import CurrentCode
from mnar.reports.statistics.corrections import holm

FIXTURES = ROOT / "tests" / "fixtures"
STORE = Path("runs/store.sqlite")
pytestmark = [pytest.mark.usefixtures("no_figures"), pytest.mark.filterwarnings("ignore:.*(stale|has changed)")]
every_format = pytest.mark.parametrize("fixture", [f"format-{number}" for number in range(1, FORMAT + 1)])


def schema(out):
    with closing(sqlite3.connect(Path(out, "store.sqlite"))) as database:
        return sorted(re.sub(r"\s", "", sql or "") for (sql,) in database.execute("SELECT sql FROM sqlite_master"))


@every_format
def test_it_reports_the_same_figures_and_is_not_written_to(fixture, monkeypatch):
    monkeypatch.setattr(CurrentCode, "change_since", lambda *_: "")  # which rows are stale moves with every release
    restore(fixture)
    before = STORE.read_bytes()
    report()
    run(FIXTURES / "format-1" / "suite.toml", dry_run=True, data_dir="nowhere")
    assert STORE.read_bytes() == before
    for name in ("results.csv", "trials.csv"):
        assert pd.read_csv(f"runs/{name}").equals(pd.read_csv(FIXTURES / fixture / name))
    expected, found = (pd.read_csv(folder / "comparisons.csv") for folder in (FIXTURES / fixture, Path("runs/report")))
    assert list(found)[: len(expected.columns)] == list(expected)
    pd.testing.assert_frame_equal(found.loc[:, :"difference"], expected.loc[:, :"difference"], rtol=1e-3, atol=1e-6)
    for _, column in found.groupby(["study", "subset", "metric"]):
        assert column.p_holm.tolist() == pytest.approx(holm(column.p.to_numpy()))


def test_format_1_can_be_run_into(fits):
    restore("format-1")
    old = report()
    assert "Every row is stale. bias leads on MSE with 1.214" in page()
    with pytest.raises(InputError, match="format 1 has none"):
        predictions("snips-nb")
    with pytest.warns(RuntimeWarning, match="the shared code has changed"):
        assert refit("snips-nb").params["dim"] == 5

    as_released = (FIXTURES / "format-1" / "suite.toml").read_text()
    suite = write("suite.toml", as_released.replace("[[study]]", "[[study]]\nfrom_backbone = false"))
    results = run(suite, protocol="rating", methods="bias", metrics=["mse", "f1@3"], data_dir="nowhere")
    assert results.variant.nunique() == 2 and set(results.query("metric == 'f1@3'").method) == {
        "random",
        "constant",
        "bias",
    }
    untouched = "method == 'snips-nb' or study == 'probed'"
    assert results.query(untouched).reset_index(drop=True).equals(old.query(untouched).reset_index(drop=True))
    assert set(pd.read_csv("runs/stale.csv").query("study == 'table'").method) == {"snips-nb"}

    renewed = run(suite, data_dir="nowhere").query("metric != 'f1@3'").reset_index(drop=True)
    assert pd.read_csv("runs/stale.csv").empty and len(predictions("snips-nb")) > 5000
    assert renewed.drop(columns="value").equals(old.drop(columns="value"))
    first_split = old.split == 0  # the other has seeds of its own now
    pd.testing.assert_frame_equal(renewed[first_split], old[first_split], atol=2e-3)  # processors round differently
    with writing(Path("new")):
        assert schema("runs") == schema("new")


def test_a_new_search_makes_a_new_table_and_scripts_find_that_one(fits):
    restore("format-1")
    old = report().query("study == 'table'").reset_index(drop=True)
    (old_variant,) = set(old.variant)
    both = run(FIXTURES / "format-1" / "suite.toml", protocol="rating", data_dir="nowhere").query("study == 'table'")
    assert both.variant.nunique() == 2 and both[both.variant == old_variant].reset_index(drop=True).equals(old)
    assert len(predictions("snips-nb", split=1)) > 5000 and refit("snips-nb", variant=old_variant).params["dim"] == 5
    assert f"bench forget {old_variant}" in page() and cli("forget", old_variant) == 0
    assert set(report().query("study == 'table'").variant) == set(both.variant) - {old_variant}


def test_a_migration_that_fails_leaves_the_store_as_it_was(monkeypatch):
    restore("format-1")
    report()
    before = tables_of("runs"), schema("runs")

    def fail(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(migrations, "_cell", fail)
        with writing(Path("runs")):
            pass
    report()
    assert (tables_of("runs"), schema("runs")) == before


def test_format_2_gives_its_predictions_and_can_be_changed():
    restore("format-2")
    rows = predictions("naive", protocol="stars", backbone="lightgcn")
    expected = pd.read_csv(FIXTURES / "format-2" / "predictions.csv", dtype={"user": str, "item": str})
    pd.testing.assert_frame_equal(rows, expected)
    with pytest.raises(InputError, match="its cells are failed"):
        predictions("broken")
    assert cli("forget", "broken") == 0 and "broken" not in set(pd.read_csv("runs/trials.csv").method)
