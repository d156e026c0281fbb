"""Carries out `bench new`, which writes a small working plugin for a user to start from."""

import re
from pathlib import Path

from mnar.bench.plugins.loading import LoadedCode
from mnar.datasets.errors import InputError

_TEMPLATE = '''from dataclasses import dataclass

from torch import Tensor

from mnar.methods import Batch, GradientMethod, tune


@dataclass
class {title}(GradientMethod):
    """The error on the log, plus a pull of unlogged pairs towards the lowest label."""

    name = "{name}"
    weight: float = tune(0.05, low=0.001, high=1.0, log=True)  # the default, then the search range

    def loss(self, batch: Batch) -> Tensor:
        errors = self.error(self.model(batch), batch.labels)  # cross-entropy or squared error
        anywhere = self.prediction(self.model(self.uniform(len(batch))))
        lowest, _ = self.task.label_range
        return errors.mean() + self.weight * (anywhere - lowest).square().mean()
'''


def write_plugin(name: str) -> Path:
    """Write the template to NAME.py in the working folder, and return that path. Never overwrite a file."""
    name = name.removesuffix(".py")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,59}", name):
        raise InputError(f"'{name}' cannot name a file: start with a letter, and use letters, digits, - and _.")
    if name in LoadedCode().components.methods:
        raise InputError(f"A method called '{name}' exists already. Choose another name.")
    title = "".join(word.capitalize() for word in re.split("[-_]", name))
    if title in ("Batch", "Tensor", "GradientMethod", "None", "True", "False"):  # a class cannot take these names
        title += "Loss"
    file = Path(f"{name}.py")
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(_TEMPLATE.format(title=title, name=name))
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}.") from None
    return file
