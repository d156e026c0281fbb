"""What a saved model holds, and what becomes of a bad file."""

import contextlib
import io
import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import BUILT_IN, SMALL, cli, plugin, task_on, two_files, with_true_features, write

from mnar.bench import InputError, fit, load, refit, run
from mnar.bench.code.packing import pickled
from mnar.bench.serving.live import CpuPickler, from_cpu_pickle
from mnar.bench.serving.tracing import formula_of
from mnar.datasets.sources.simulator import simulate
from mnar.methods import GradientMethod
from mnar.methods.method import predict_as_matrix

DATA = with_true_features(simulate(30, 20, 200, 300))
QUICK = {"protocol": "rating", "trials": 1, "seeds": 1, "splits": 1}


def every_way_of_scoring():
    for name, method in BUILT_IN.methods.items():
        if not issubclass(method, GradientMethod):
            yield name, {}
            continue
        for backbone in BUILT_IN.backbones if name == "naive" or "score" in vars(method) else ["mf"]:
            yield name, {"backbone": backbone, "biases": len(backbone) == 2, "resting_score": -0.5, "max_steps": 3}
    for backbone in ("mf", "ncf"):
        yield "counterclr", {"backbone": backbone, "heads": "network", "max_steps": 3}


@pytest.mark.parametrize(("name", "params"), list(every_way_of_scoring()), ids=str)
def test_every_built_in_method_has_a_formula_that_predicts_what_it_does(name, params):
    method = BUILT_IN.methods[name](**params, **{"vae_steps": 2} if name == "idcf" else {})
    method.fit(task_on(DATA, type(method), method.protocols[0]))
    formula, users = formula_of(method, 30, 20), np.arange(30)[::-1].copy()
    for items in (np.arange(20), np.array([0, 1]), np.array([3, 17, 19])):
        expected = predict_as_matrix(method.predict, users, items)
        assert predict_as_matrix(formula.predict, users, items) == pytest.approx(expected, abs=1e-5)
        assert formula.predictions_from_keys(formula.keys(users, items)) == pytest.approx(expected, abs=1e-5)


@pytest.fixture
def saved(fits):
    run(**two_files(), **QUICK, methods=["naive", "blend"])
    fit("naive", save="model")
    return Path("model")


@pytest.mark.slow
def test_a_file_loads_without_pickle_and_without_torch_and_answers_alike(saved):
    for method in ("naive", "blend"):
        model = fit(method, save=saved)
        loaded = load(saved, allow_code=False)
        pd.testing.assert_frame_equal(loaded.recommend(), model.recommend(), check_exact=True)
        assert loaded.predict(3, range(30)) == pytest.approx(model.predict(3, range(30)), abs=1e-5)
        assert loaded.params == model.params and loaded.method is None
        loaded.save("again")
        assert Path("again").read_bytes() == saved.read_bytes()
    code = """
import sys
sys.addaudithook(lambda event, _: event == "pickle.find_class" and sys.exit("unpickled"))
from mnar.bench import load
assert len(load("model").recommend()) > 300 and "torch" not in sys.modules"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("method", ["pooled", "blend", "counterclr"])
def test_a_file_holds_no_label_of_a_random_row(fits, method):
    files = two_files()
    for name in files.values():
        rows = pd.read_csv(name)
        rows["rating"] = (rows.rating + np.random.default_rng(len(rows)).uniform(-0.4, 0.4, len(rows))).clip(1, 5)
        rows.to_csv(name, index=False)
    run(**files, **QUICK, methods=method, label_range=(1, 5))
    fit(method, save="model")
    labels = pd.read_csv("random.csv").query("1 < rating < 5").rating.to_numpy(np.float32)
    with zipfile.ZipFile("model") as archive:
        assert {Path(name).suffix for name in archive.namelist()} == {".json", ".npy"}
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist() if name.endswith(".npy")]
    assert not np.isin(labels, np.concatenate([array.ravel() for array in arrays], dtype=np.float32)).any()


def test_a_refitted_model_of_a_log_alone_holds_no_held_out_label(fits):
    log = pd.read_csv(two_files()["train"])
    log["rating"] = np.random.default_rng(0).uniform(1, 5, len(log))
    run(train=log, label_range=(1, 5), **QUICK, methods="naive")
    model = refit("naive")
    content = pickle.dumps(model)
    assert sum(label.tobytes() in content for label in log.rating.to_numpy()) == len(model.method.task.log) < len(log)


def test_damage_anywhere_is_refused_or_changes_nothing(saved):
    whole, expected, rng, refused = saved.read_bytes(), load(saved).recommend(), np.random.default_rng(0), 0
    for position in rng.integers(len(whole), size=150):
        flipped = whole[position] ^ 1 << rng.integers(8)
        saved.write_bytes(whole[:position] + bytes([flipped]) + whole[position + 1 :])
        try:
            pd.testing.assert_frame_equal(load(saved).recommend(), expected, check_exact=True)
        except InputError as error:
            refused += "damaged" in str(error)
            assert cli("recommend", saved, "--to", "top.csv") == 2
    assert refused > 120
    for content in (b"", whole[:-30], whole[: len(whole) // 2], b"user,item\n1,2\n", pickle.dumps(Path("x"))):
        saved.write_bytes(content)
        with pytest.raises(InputError, match=r"^model .*damaged"):
            load(saved)
    assert cli("recommend", "model", "--to", "top.csv") == cli("recommend", "absent", "--to", "top.csv") == 2
    assert not Path("top.csv").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2, "formula": "other"}, "newer.*format 2.*upgrade"),
        ({"formula": [["__import__", 1.0]]}, "damaged"),
        ({"formula": [["of_items", {"array": "3.npy"}], ["dots", {"step": 0}]]}, "damaged"),
    ],
)
def test_a_file_that_this_release_cannot_follow_is_refused(saved, change, message):
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile("edited", "w") as new:
        for name in old.namelist():
            new.writestr(
                name, json.dumps(json.loads(old.read(name)) | change) if name == "model.json" else old.read(name)
            )
    with pytest.raises(InputError, match=message):
        load("edited")


def test_a_save_that_fails_leaves_the_earlier_file(saved, monkeypatch):
    before, files, model = saved.read_bytes(), set(Path().iterdir()), fit("blend")

    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(InputError, match=r"model.*No space left"):
        model.save(saved)
    assert saved.read_bytes() == before and set(Path().iterdir()) == files


def test_a_plugin_is_saved_as_arrays_where_they_say_all_and_else_as_code(fits):
    write(
        "losses.py",
        """
        from mnar.methods import GradientMethod

        class Shifted(GradientMethod):
            name = "shifted"
            def score(self, pairs):
                return -2 * self.model(pairs) - 0.5

        class Bent(GradientMethod):
            name = "bent"
            def score(self, pairs):
                return self.model(pairs).tanh()

        class Capped(GradientMethod):
            name = "capped"
            def predict(self, users, items):
                return super().predict(users, items) * (users != 299)
        """,
    )
    plugins = [plugin(), "losses.py"]
    run(**SMALL | {"trials": 1, "seeds": 1}, plugins=plugins)
    models = {name: fit(name, plugins=plugins, save=name) for name in ("shifted", "bent", "capped", "item-mean")}
    for file in plugins:
        Path(file).unlink()
    best = load("shifted", allow_code=False).recommend(5, 300)
    assert best.score.is_monotonic_decreasing
    assert best.score.tolist() == pytest.approx(models.pop("shifted").predict(5, best["item"]), abs=1e-6)
    for name, model in models.items():
        with pytest.warns(RuntimeWarning, match=r"plugin.*pickle"):
            pd.testing.assert_frame_equal(
                load(name, allow_code=True).recommend([1, "new"]), model.recommend([1, "new"])
            )
        statuses = [cli("recommend", name, "--to", "top.csv", *flag) for flag in ([], ["--no-code"], ["--allow-code"])]
        assert statuses == [2, 2, 0]


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize("is_bare_pickle", [False, True])
def test_by_default_no_code_of_a_file_runs(saved, is_bare_pickle):
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile("untrusted", "w") as new:
        for name in set(old.namelist()) - {"model.json"}:
            new.writestr(name, old.read(name))
        new.writestr("model.json", json.dumps(json.loads(old.read("model.json")) | {"formula": None}))
        new.writestr("plugin.pickle", pickle.dumps(Trap()))
    if is_bare_pickle:
        Path("untrusted").write_bytes(pickle.dumps(["mnar.bench.serving.model", Trap()]))
    with pytest.raises(InputError, match="allow_code=True"):
        load("untrusted")
    assert cli("recommend", "untrusted", "--to", "top.csv") == 2 and not Path("ran").exists()
    with contextlib.suppress(InputError), pytest.warns(RuntimeWarning):
        load("untrusted", allow_code=True)
    assert Path("ran").exists(), "the trap itself works"


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_model_that_holds_nan_is_refused_and_gives_no_short_lists(saved, value):
    settings = json.loads(zipfile.ZipFile(saved).read("model.json"))
    _, of_users, of_items = next(step for step in settings["formula"] if step[0] == "dots")
    for table in (of_users["array"], of_items["array"]):
        with zipfile.ZipFile(saved) as old, zipfile.ZipFile("spoilt", "w") as new:
            for name in set(old.namelist()) - {table}:
                new.writestr(name, old.read(name))
            array = np.load(old.open(table))
            array[3] = value
            with new.open(table, "w") as member:
                np.save(member, array)
        assert cli("recommend", "spoilt", "--to", "top.csv") == 2 and not Path("top.csv").exists()
        for ask in (lambda model: model.recommend("new"), lambda model: model.predict(3, 3)):
            with pytest.raises(InputError, match="NaN"):
                ask(load("spoilt"))


def test_a_pickled_method_names_no_gpu():
    """Real tensors on a GPU are tried in test_gpu.py."""
    method = {"device": torch.device("cuda:1"), "as_text": "cuda:1", "word": "cuda"}
    moved = from_cpu_pickle(pickled(method, [], CpuPickler))
    assert moved == {"device": torch.device("cpu"), "as_text": "cpu", "word": "cuda"}
