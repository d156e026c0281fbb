import ast

import pytest
from helpers import ROOT

import mnar.bench
import mnar.methods

MAY_IMPORT = {
    "datasets": set(),
    "methods": {"datasets"},
    "studies": {"datasets", "methods"},
    "reports": set(),
    "bench": {"datasets", "methods", "studies", "reports"},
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


def test_the_public_names_are_few_and_documented():
    documented = (ROOT / "docs" / "interface.md").read_text()
    assert all(f"`{name}" in documented for name in (*mnar.bench.__all__, *mnar.methods.__all__))
    assert not [path for folder in MAY_IMPORT for path in (ROOT / folder).glob("[a-z]*.py")]
    assert not (ROOT / "datasets" / "__init__.py").exists()  # it would shadow Hugging Face's package
