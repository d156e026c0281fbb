"""Runs, checks and models on a real GPU. These are skipped without one."""

import os
import subprocess
import sys

import pandas as pd
import pytest
import torch
from helpers import cli, two_files, write

from mnar.bench import fit, run, verify

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("no_figures")]
QUICK = {"protocol": "rating", "trials": 2, "seeds": 1, "splits": 2, "device": "cuda", "jobs": 2}
PLUGINS = """
import torch
from mnar.methods import GradientMethod, Method

class Bent(GradientMethod):
    name = "bent"

    def score(self, pairs):
        return 5 * self.model(pairs).tanh()

class OwnTable(GradientMethod):
    name = "own-table"

    def setup(self):
        self.shift = torch.zeros(self.task.n_items, device=self.device)

    def score(self, pairs):
        return self.model(pairs) + self.shift[pairs.items]

class Plain(Method):
    name = "plain"

    def fit(self, task):
        self.device, self.generator = task.device, torch.Generator(task.device).manual_seed(task.seed)
        self.scores = torch.rand(task.n_items, device=self.device, generator=self.generator)

    def predict(self, users, items):
        return self.scores[torch.tensor(items, device=self.device)].cpu().numpy()
"""


def test_a_folder_is_verified_on_the_kind_of_device_that_made_it():
    for device in ("cuda", "cpu"):
        run(datasets="simulated", methods=["naive", "hei"], **QUICK | {"device": device}, out=device)
    assert set(verify("cuda", jobs=2).verdict) <= {"same", "rounding"}
    assert set(verify("cuda", device="cpu").verdict) == {"not checked"}
    assert set(verify("cpu", device="cuda", jobs=2).verdict) == {"same"}
    results = pd.read_csv("cuda/results.csv")
    results.loc[results.eval("method == 'naive' and metric == 'ndcg@5'"), "value"] += 0.05
    results.to_csv("cuda/results.csv", index=False)
    assert cli("verify", "cuda", "--methods", "naive", "--jobs", 2) == 1


def test_a_plugins_model_opens_on_a_machine_without_a_gpu():
    plugins = write("plugins.py", PLUGINS)
    run(**two_files(), methods="bias", plugins=plugins, **QUICK)
    for name in ("bent", "plain"):
        model = fit(name, plugins=plugins, device="cuda", save=name)
        command = [sys.executable, "-c", "from mnar.bench.cli import main; main()", "recommend", name, "--allow-code"]
        subprocess.run([*command, "--to", "top.parquet"], env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True)
        assert pd.read_parquet("top.parquet").score.tolist() == pytest.approx(model.recommend().score, abs=1e-4)


def test_a_table_that_does_not_grow_by_new_items_leaves_the_gpu_usable():
    plugins, items = write("plugins.py", PLUGINS), pd.DataFrame({"item": range(32), "colour": list("rg") * 16})
    run(**two_files(), item_features=items, methods="naive", backbones="fm", plugins=plugins, **QUICK)
    with pytest.warns(RuntimeWarning, match="2 items that appear only in the features"):
        fit("own-table", plugins=plugins, device="cuda")
    assert torch.ones(2, device="cuda").sum().item() == 2
    for name in ("naive", "bent"):
        assert len(fit(name, plugins=plugins, device="cuda").predict(0, [30, 31])) == 2
