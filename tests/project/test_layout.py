"""The layout that docs/code-map.md describes."""

import ast
import graphlib
import re
import subprocess
import sys
from collections import defaultdict

import pytest
import torch
from helpers import ROOT

import mnar.bench
import mnar.methods
import mnar.studies

CODE_MAP = (ROOT / "docs" / "code-map.md").read_text(encoding="utf-8")
MAY_IMPORT = {
    "datasets": set(),
    "methods": {"datasets"},
    "studies": {"datasets", "methods"},
    "reports": set(),
    "bench": {"datasets", "methods", "studies", "reports"},
}
# Each of these files may import one other method's class. Saved models name that class, so it cannot move to parts/.
BUILDS_ON = {
    "cali_mr.py": "from mnar.methods.builtin.mr import Mr",
    "interd.py": "from mnar.methods.builtin.autodebias import AutoDebias",
}


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_data_flows_one_way(folder):
    modules = {
        name
        for path in (ROOT / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in ([node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names])
    }
    assert {name.split(".")[1] for name in modules if name.startswith("mnar.")} - {folder} == MAY_IMPORT[folder]


def imports_by_module():
    """Wherever they stand: at the top, inside a function or for type checkers."""
    paths = [path.relative_to(ROOT) for folder in MAY_IMPORT for path in (ROOT / folder).rglob("*.py")]
    files = {".".join(path.with_suffix("").parts).removesuffix(".__init__"): ROOT / path for path in paths}
    found = {name: set() for name in files}
    for name, file in files.items():
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and (base := node.module.removeprefix("mnar.")) != node.module:
                found[name] |= {
                    f"{base}.{each.name}" if f"{base}.{each.name}" in files else base for each in node.names
                }
    return found


def test_no_import_goes_in_a_circle():
    by_module, by_package = imports_by_module(), defaultdict(set)
    for module, imported in by_module.items():
        own, *others = (".".join(name.split(".")[:2]) for name in (module, *imported))
        if not own.startswith("methods"):  # the loop and the backbones build on each other's modules
            by_package[own] |= set(others) - {own}
    for graph in (by_module, by_package):
        assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 20


@pytest.mark.parametrize("folder", ["bench", "reports"])
def test_a_part_imports_only_the_parts_above_it_in_the_code_map(folder):
    parts = re.findall(rf"(?m)^\| `{folder}/(\w+)", CODE_MAP)
    packages = {path.parent.name for path in (ROOT / folder).glob("*/__init__.py")}
    assert packages - set(parts) <= {"results"}  # only old pickles import that one
    for module, imported in imports_by_module().items():
        own, *others = (name.removeprefix(f"{folder}.").partition(".")[0] for name in (module, *imported))
        if module.startswith(f"{folder}.") and own in parts:
            assert not set(others) & set(parts[parts.index(own) + 1 :]), module


def test_every_path_in_the_code_map_exists():
    paths = re.findall(r"`((?:bench|datasets|methods|reports|studies|tests|docs)/[\w./]*)`", CODE_MAP)
    assert len(paths) > 50 and [path for path in paths if not (ROOT / path).exists()] == []


def test_a_table_for_a_paper_is_made_without_the_libraries_that_draw():
    script = "import sys, mnar.bench.reporting.paper_table; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_datasets_is_no_package_of_its_own():
    assert not (ROOT / "datasets" / "__init__.py").exists()  # it would shadow Hugging Face's package


@pytest.mark.parametrize("path", sorted((ROOT / "methods" / "builtin").glob("[a-z]*.py")), ids=lambda path: path.name)
def test_a_built_in_method_uses_only_what_a_plugin_may(path):
    manual = (ROOT / "docs" / "reference" / "plugins.md").read_text()
    for node in ast.walk(ast.parse(path.read_bytes())):
        is_from_us = isinstance(node, ast.ImportFrom) and node.module.startswith("mnar")
        if is_from_us and ast.unparse(node) != BUILDS_ON.get(path.name):
            assert node.module == "mnar.methods" and {each.name for each in node.names} <= set(mnar.methods.__all__)
        if isinstance(node, ast.Attribute):
            assert not re.match("_[a-z]", node.attr)
            if re.fullmatch(r"(self\.)?(model|variant|adversary|task|batch|pairs|imputer)", ast.unparse(node.value)):
                assert hasattr(torch.nn.Module, node.attr) or re.search(rf"[`.]{node.attr}\b", manual), node.attr
