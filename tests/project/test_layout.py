import ast
import re

import pytest
import torch
from helpers import ROOT

import mnar.bench
import mnar.methods
import mnar.studies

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
    public = (*mnar.bench.__all__, *mnar.methods.__all__, *mnar.studies.__all__)
    assert [name for name in public if not re.search(rf"`{name}[`(]", documented)] == []
    assert not (ROOT / "datasets" / "__init__.py").exists()  # it would shadow Hugging Face's package


@pytest.mark.parametrize("path", sorted((ROOT / "methods" / "builtin").glob("[a-z]*.py")), ids=lambda path: path.name)
def test_a_built_in_method_uses_only_what_a_plugin_may(path):
    manual = "".join((ROOT / "docs" / page).read_text() for page in ("adding-a-method.md", "building-blocks.md"))
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("mnar"):
            assert node.module == "mnar.methods" and {each.name for each in node.names} <= set(mnar.methods.__all__)
        if isinstance(node, ast.Attribute):
            assert not re.match("_[a-z]", node.attr)
            if re.fullmatch(r"(self\.)?(model|variant|adversary|task|batch|pairs|imputer)", ast.unparse(node.value)):
                assert hasattr(torch.nn.Module, node.attr) or re.search(rf"[`.]{node.attr}\b", manual), node.attr
