"""Runs the tests in a new environment, with each dependency at its lower bound. Arguments go to pytest."""

import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]
project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
lowest = [each.replace(">=", "==") for each in (*project["dependencies"], *extras["cluster"])]
tools = ["markdown-it-py", "openpyxl", "playwright", "pytest", "pytest-xdist", "setuptools>=77"]

with tempfile.TemporaryDirectory() as folder:
    venv.create(folder, with_pip=True)
    python = str(Path(folder, "bin", "python"))
    subprocess.run([python, "-m", "pip", "install", "--quiet", *lowest, *tools, "--editable", ROOT], check=True)
    tested = subprocess.run([python, "-m", "pytest", "-n", "auto", "--dist", "loadgroup", *sys.argv[1:]], cwd=ROOT)
sys.exit(tested.returncode)
