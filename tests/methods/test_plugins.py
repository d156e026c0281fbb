import sys

import pytest
from helpers import ITEM_MEAN, plugin, write

from mnar.bench import InputError
from mnar.bench.code import fingerprint as _fingerprint
from mnar.bench.code.fingerprint import of_method
from mnar.bench.plugins.loading import Registry
from mnar.methods import tune
from mnar.methods.space import Range


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"item-mean"', '"dirl"', r"p.py, line 6: the name 'dirl' is already taken by dirl.py, line \d+"),
        ("log = task.log", "log = = task.log", "p.py, line 12: SyntaxError"),
        ("import numpy as np", "import nompy", "p.py, line 3: ModuleNotFoundError"),
        ("low=0.1", "low=10.0", "p.py, line 9: ValueError: the default 5.0 lies outside"),
        ("@dataclass\n", "", "needs the @dataclass decorator"),
        ('name = "item-mean"', "", "defines no method"),
        ("def predict", "def predicts", "abstract"),
        ('name = "item-mean"', 'name = "x"; protocols = "binary"', "protocols must be a tuple"),
        ("[items]\n", "[items]\n@dataclass\nclass B(ItemMean):\n    name = 'b'\n    prior = 1.0", "type annotation"),
    ],
)
def test_a_faulty_plugin_is_named_with_its_line(old, new, message):
    with pytest.raises(InputError, match=message):
        Registry([write("p.py", ITEM_MEAN.replace(old, new))])


def test_two_plugins_cannot_share_a_name_but_one_may_be_given_twice():
    assert Registry([plugin(file="a.py"), "./a.py"]).plugins == ["item-mean"]
    with pytest.raises(InputError, match=r"b.py, line 6: .* taken by a.py, line 6"):
        Registry(["a.py", plugin(file="b.py")])


def test_tune_searches_integers_if_the_default_is_one():
    assert type(tune(3, low=1.0, high=9.0).metadata["searched"].low) is int
    assert tune(3.0, low=1, high=9).metadata["searched"] == Range(1.0, 9.0)
    for wrong in ({"low": 0.5, "high": 9}, {"low": 1}, {"low": 0, "high": 9, "log": True}, {"choices": [1, 2]}):
        with pytest.raises(ValueError):
            tune(3, **wrong)


@pytest.mark.parametrize(
    ("edited", "stale"),
    [
        ("_adam.py", {"naive", "dirl", "dr-jl"}),
        ("ips.py", {"dr-jl"}),
        ("_discriminability.py", {"dirl"}),
        ("hei.py", set()),
    ],
)
def test_a_fingerprint_covers_the_code_that_the_method_runs_on(monkeypatch, edited, stale):
    methods = {name: Registry()[name] for name in ("naive", "dirl", "dr-jl")}
    before, read = {name: of_method(method) for name, method in methods.items()}, _fingerprint._read
    monkeypatch.setattr(_fingerprint, "_read", lambda file: read(file) + b"\nx = 1" * file.endswith(edited))
    assert {name for name, method in methods.items() if of_method(method) != before[name]} == stale


def test_a_fingerprint_covers_a_helper_beside_the_plugin():
    found = set()
    for scale in (1, 20):
        write("plugin_helper.py", f"SCALE = {scale}")
        sys.modules.pop("plugin_helper", None)
        _fingerprint._read.cache_clear()
        found.add(of_method(Registry([plugin(top="from plugin_helper import SCALE")])["item-mean"]))
    assert len(found) == 2


def test_a_notebooks_class_is_fingerprinted_by_its_code_and_the_globals_it_reads():
    def fingerprint(old="", new="", scale=1):
        cell = {"__name__": "__main__", "SCALE": scale}
        exec(ITEM_MEAN.replace("self.mean[items]", "SCALE * self.mean[items]").replace(old, new), cell)
        return of_method(cell["ItemMean"])

    assert fingerprint() == fingerprint() == fingerprint("log = task.log", "log = task.log  # a comment")
    assert len({fingerprint(), fingerprint("total +", "total -"), fingerprint(scale=2)}) == 3
