"""The wheel and a git URL, each in a new environment that borrows only the dependencies from this one."""

import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT

FOLDERS = ("bench", "datasets", "methods", "reports", "studies")
PIP = [sys.executable, "-m", "pip"]
LOCAL_ONLY = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]


def call(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "command"),
    [("wheel", "bench run --trials 1 --seeds 1 --splits 1 --jobs 1"), ("git", "mnar-bench run --dry-run")],
    ids=["wheel", "git"],
)
def test_an_install_runs_the_demo_outside_the_checkout(source, command):
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, Path("clone", folder), ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, "clone")
    tree = {f"mnar/{path.relative_to('clone')}" for path in Path("clone").glob("*/**/*") if path.is_file()}
    if source == "wheel":
        call(*PIP, "wheel", *LOCAL_ONLY, "./clone")
        (target,) = Path().glob("*.whl")
        assert {name for name in zipfile.ZipFile(target).namelist() if name.startswith("mnar/")} == tree
    else:
        for step in ("init", "add .", "-c user.name=t -c user.email=t@example.org commit -m t"):
            call("git", "-C", "clone", *step.split())
        target = f"git+{Path('clone').resolve().as_uri()}"

    venv.create("env")
    (site,) = Path("env").glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    call("env/bin/python", "-m", "pip", "install", "--ignore-installed", *LOCAL_ONLY, target)
    shutil.rmtree("clone")
    assert str(site.resolve()) in call("env/bin/python", "-c", "import mnar.bench; print(mnar.bench.__file__)")
    assert {str(path.relative_to(site)) for path in site.glob("mnar/**/*") if path.is_file()} >= tree
    printed = call(*f"env/bin/{command}".split())
    assert "simulated" in printed and "counterclr" in printed.lower()
    if source == "wheel":  # the other install has the same files, so it need not train
        assert "simulated data" in printed and Path("runs/report/index.html").stat().st_size > 10_000
