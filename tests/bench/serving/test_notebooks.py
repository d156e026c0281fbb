"""From DataFrames to a saved model's recommendations."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import BUILT_IN, GMF, cli, plugin, two_files, write

from mnar.bench import InputError, fit, load, refit, report, run
from mnar.methods import GradientMethod

QUICK = {"methods": "bias", "protocol": "binary", "trials": 1, "seeds": 1, "splits": 1}


@pytest.fixture
def frames():
    return [pd.read_csv(file) for file in two_files().values()]


def scores(results):
    return results.drop(columns="dataset").to_csv()


def in_another_process(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_way_of_giving_the_rows_gives_the_files_results(fits, frames):
    log, test = frames
    expected = scores(run(train="log.csv", test="random.csv", **QUICK))
    both = pd.concat([log.assign(shown=False), test.assign(shown=True)]).sample(frac=1, random_state=0)
    before = both.copy()
    both.to_csv("both.csv", index=False)
    write("shop/dataset.toml", 'train = "../both.csv"\nrandom_column = "shown"')
    renamed = both.set_axis(["who", "what", "grade", "shown"], axis="columns")
    ways = [
        {"train": log, "test": test},
        {"train": log.astype({"user": float, "item": "category", "rating": "Int8"}), "test": "random.csv"},
        {"train": log.set_index(["user", "item"]), "test": test.astype(str).set_axis(range(3), axis="columns")},
        {"train": both, "random_column": "shown"},
        {"train": renamed, "random_column": 4, "columns": {"user": "who", "item": 2, "label": "grade"}},
        {"train": renamed, "random_column": "shown", "columns": "user=who,item=what,label=3"},
        {"train": "both.csv", "random_column": "Shown"},
        {"datasets": "shop"},
    ]
    for number, way in enumerate(ways):
        assert scores(run(**way, **QUICK, out=f"way{number}")) == expected
    pd.testing.assert_frame_equal(both, before)
    assert refit("bias", out="way6").params == refit("bias", out="way4").params
    assert "--train '<a DataFrame>' --random-column shown" in Path("way3/report/leaderboard.md").read_text()


def test_bad_frames_are_refused_with_the_cause(frames):
    log, test = frames
    marked = log.assign(shown=log.index % 3)
    for given, message in [
        ({"train": log.to_numpy()}, r"train.*DataFrame.*numpy\.ndarray"),
        ({"train": log[:0]}, "DataFrame train.*no rows"),
        ({"train": log.assign(user=log.user.mask(log.index == 4))}, "train, row 5:.*user.*missing"),
        ({"train": log.assign(user=log.user + 2.0**60)}, "float.*large"),
        ({"train": log.groupby("user").agg(list).assign(rating=1)}, "item column.*lists"),
        ({"train": log.pivot(index="user", columns="item", values="rating")}, "user-by-item matrix"),
        ({"train": pd.concat([log, log.rating], axis="columns")}, "ambiguous.*label=3 or .*label=4"),
        ({"train": log, "columns": {"rating": 3}}, "key 'rating'"),
        ({"train": test}, "must be different"),
        ({"train": marked, "random_column": "shown"}, "replaces --test"),
        ({"train": marked, "test": None, "random_column": "shown"}, "row 3:.*random column.*true"),
        ({"train": log.assign(shown=False), "test": None, "random_column": "shown"}, "always false"),
        ({"train": marked, "test": None, "random_column": "random"}, "--random-column shown"),
    ]:
        with pytest.raises(InputError, match=message):
            run(**{"test": test} | given, **QUICK)
    assert cli("run", "--train", "log.csv", "--test", "random.csv", "--columns", "user,item") == 2
    assert not Path("runs").exists()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*have a user that is not in the log")
def test_two_frames_in_one_folder_keep_their_own_rows(fits, frames):
    log, test = frames
    for rows in (log, log[:300]):
        run(train=rows, test=test, **QUICK | {"protocol": "binary-recent", "suite": "recent-papers"})
    assert "dataframe (300 logged pairs)" in Path("runs/report/leaderboard.md").read_text()
    variants = report().query("study == 'recent-unbiased'").variant.unique()
    unrated = {30 - pd.concat([rows, test]).query("user == 39")["item"].nunique() for rows in (log, log[:300])}
    assert {len(refit("bias", variant=variant).recommend(39, n=30)) for variant in variants} == unrated
    log.attrs["name"] = "shop"
    assert "shop" in set(run(train=log, test=test, **QUICK).dataset)


@pytest.mark.slow
def test_a_model_is_refitted_and_loaded_in_later_processes_without_its_files(fits, frames):
    log, test = frames
    write("helper.py", "SHIFT = 0.01")
    files = [plugin(predict="self.mean[items] + __import__('helper').SHIFT", top="import helper"), write("gmf.py", GMF)]
    run(train=log, test=test, plugins=files, **QUICK | {"methods": "naive", "backbones": "gmf"})
    for name in ("log.csv", "random.csv"):
        Path(name).unlink()
    shown = "print([model.recommend([3, 'new'], n=4).to_csv() for model in models])"
    saving = f"""
import pickle
from mnar.bench import refit
models = [refit(name, plugins=["plugin.py", "gmf.py"]) for name in ("naive", "item-mean")]
pickle.dump(models, open("models.pkl", "wb"))
{shown}"""
    saved = in_another_process(saving)
    for file in (*files, Path("helper.py")):
        file.unlink()
    assert in_another_process(f"import pickle; models = pickle.load(open('models.pkl', 'rb')); {shown}") == saved
    assert saved.count("new,") == 8


@pytest.mark.slow
def test_every_built_in_method_and_a_class_of_the_callers_can_be_pickled_and_shipped(fits, frames):
    class Mine(GradientMethod):
        name = "mine"

    write(
        "all.toml", '[[study]]\nname = "all"\nprotocols = ["binary", "rating", "implicit"]\nspace = { max_steps = 3 }'
    )
    users = frames[0].iloc[:, :1].drop_duplicates().assign(group=lambda rows: np.arange(len(rows)) % 3)
    data = {"train": frames[0], "test": frames[1], "user_features": users}
    results = run("all.toml", **data, plugins=Mine, trials=1, seeds=1, splits=1)
    assert set(results.method) == {*BUILT_IN.methods, "blend-wo-features", "mine"}
    for method, protocol in results.groupby("method").protocol.first().items():
        model = refit(method, protocol=protocol, plugins=Mine)
        saved = pickle.dumps(model)
        pd.testing.assert_frame_equal(pickle.loads(saved).recommend([1, 2]), model.recommend([1, 2]))
        fit(method, protocol=protocol, plugins=Mine, save="model")
        assert len(load("model", allow_code=False).recommend([1, "new"], n=2)) == 4
        assert b"Split" not in saved, "it would hold the test rows"
