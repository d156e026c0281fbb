"""A user's method, backbone, metric, protocol or dataset under the name of a built-in one."""

import pickle
from pathlib import Path

import pandas as pd
import pytest
from helpers import GMF, HIT, SMALL, cli, page, plugin, two_files, write

from mnar.bench import InputError, refit, report, run

STUDY = '[[study]]\nname = "s"\ndatasets = "simulated"\nprotocols = "implicit"\nspace = { max_steps = 5, dim = 5 }\n'
QUICK = {"trials": 1, "seeds": 2, "splits": 1}
FOR_CLICKS = "\nItemMean.protocols = ('implicit',)"


def own_dataset():
    two_files()
    write("simulated/dataset.toml", 'train = "../log.csv"\ntest = "../random.csv"')
    return {}


REPLACEMENTS = {
    "the method ease": lambda: {"plugins": plugin("ease", predict="1 / (1 + items)", top=FOR_CLICKS)},
    "the method naive": lambda: {"plugins": plugin("naive", predict="1 / (1 + items)", top=FOR_CLICKS)},
    "the backbone mf": lambda: {"plugins": write("p.py", GMF.replace('"gmf"', '"mf"'))},
    "the metric recall@K": lambda: {"plugins": write("p.py", HIT.replace("hit@K", "recall@K"))},
    "the metric recall@5": lambda: {"plugins": write("p.py", HIT.replace("hit@K", "recall@5"))},
    "the protocol implicit": lambda: {
        "suite": write("p.toml", f'{STUDY}[[protocol]]\nname = "implicit"\nbase = "implicit"\nbudget = 0.5')
    },
    "the method bpr": lambda: {
        "suite": write("p.toml", STUDY + 'methods = "naive"\nvariants.bpr = { method = "naive" }')
    },
    "the dataset simulated": own_dataset,
}


@pytest.mark.slow
@pytest.mark.parametrize("what", REPLACEMENTS)
def test_it_is_used_announced_and_kept_apart_from_the_built_in_one(fits, capsys, what):
    options = {"suite": write("s.toml", STUDY), "methods": ["naive", "ease"], **QUICK}
    built_in = run(**options)
    capsys.readouterr()
    with pytest.warns(RuntimeWarning) as warned:
        own = run(**options | REPLACEMENTS[what]())
    sentence = f"{what} is your own"
    assert any(sentence in str(warning.message) for warning in warned)
    assert own.value.tolist() != built_in.value.tolist()

    (variant,) = set(own.variant)
    assert report().query("variant != @variant").reset_index(drop=True).equals(built_in)
    assert pd.read_csv("runs/stale.csv").empty
    (tex,) = Path("runs/report/tables").glob(f"*{variant}.tex")
    texts = [capsys.readouterr().out, page(), tex.read_text(), Path("runs/report/index.html").read_text()]
    for form in ("tex", "md"):
        assert cli("table", "--variants", variant, "--format", form) == 0
        texts.append(capsys.readouterr().out)
    assert all(sentence in text for text in texts)


def test_no_papers_score_claim_or_role_attaches_to_it(fits, coat, monkeypatch):
    monkeypatch.setattr("mnar.methods.GradientMethod._train", lambda _: None)
    options = {"datasets": "coat", "protocol": "binary", "methods": ["naive", "ips", "dirl"], **QUICK}
    options |= {"splits": 2, "seeds": 1}
    run("paper-tables", **options, out="built-in")
    with pytest.warns(RuntimeWarning, match="is your own"):
        run("paper-tables", **options, plugins=[plugin("dirl"), plugin("naive", file="naive.py")])

    def line(start, out="runs"):
        return next(text for text in page(out).splitlines() if text.startswith(start))

    claim = "| DIRL | DIRL beats every baseline | [Coat]"
    assert "*0." in line("| DIRL |", "built-in").replace("**", "") and "not run" not in line(claim, "built-in")
    assert "*0." not in line("| dirl (yours) |").replace("**", "") and "not run" in line(claim)
    assert "*0." in line("| IPS |").replace("**", "") and "MF (naive)" not in page()


def test_a_refit_never_takes_the_built_in_one_for_the_users(fits):
    with pytest.warns(RuntimeWarning, match="is your own"):
        run(**SMALL, plugins=plugin("cause"))
    with pytest.raises(InputError, match="your own method cause"):
        refit("cause")
    assert pickle.loads(pickle.dumps(refit("cause", plugins="plugin.py"))).params.keys() == {"prior"}


def test_a_users_metric_does_not_rescore_a_table_that_has_the_built_in_one(fits):
    before = run(**SMALL, metrics="f1@3")
    with pytest.warns(RuntimeWarning, match=r"f1@K .*not used"):
        assert run(**SMALL, plugins=write("p.py", HIT.replace("hit@K", "f1@K"))).equals(before)
