"""A whole column of text as numbers. Its other cells settle what one cell alone could not."""

import re
from typing import Any

import numpy as np
import pandas as pd

from mnar.datasets.dataset import Floats
from mnar.datasets.readers.cells import number_in

_WITH_UNIT = r"^([^\w.,+-]?)([-+]?[\d.,]+)(\D{0,5})$"
_GROUPED = {",": re.compile(r"-?(\d{1,3}(,\d{3})+|\d+)(\.\d+)?"), ".": re.compile(r"-?(\d{1,3}(\.\d{3})+|\d+)(,\d+)?")}


def numbers_in(cells: "pd.Series[Any]") -> Floats:
    """NaN where there is none. They may have thousands separators, and one unit, as in $1,200.50 or 1.200,50 kg."""
    cells = cells.str.normalize("NFKC").str.replace(r"(?<=\d)[\s'](?=\d{3})|\s(?=\D)|(?<=\D)\s", "", regex=True)
    parts = cells.str.extract(_WITH_UNIT)
    if (parts[0] + parts[2]).nunique() == 1:
        cells = parts[1].fillna(cells)
    figures = [cell for cell in cells if re.fullmatch(r"-?[\d.,]+", cell)]
    for separator, grouped in _GROUPED.items():
        if any("," in cell for cell in figures) and all(map(grouped.fullmatch, figures)):
            cells = cells.str.replace(separator, "")
            break
    return np.array([number_in(cell) for cell in cells], dtype=np.float64)
