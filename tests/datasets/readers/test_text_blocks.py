"""Arrow splits text a block at a time. It must read what Python's csv wrote, wherever the blocks end."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest

from mnar.bench import InputError
from mnar.datasets.readers.files import read_table
from mnar.datasets.readers.wanted import PairColumns

NOTES = ["", "plain", 'a "quoted" word', "one, two; three", "two\nlines", "three\n\nlines", "café", '27"', ', "x"']
NO_ROWS = ["", "  ", "# a comment", "//later", "{header}", "\ufeff{header}"]


def made_up(random, separator, line_end, count=400):
    """Return a made-up file's text, and the cells of each row by its line."""
    header, rows = separator.join(["user", "note", "item", "rating"]), {}
    text = f"{header}\n"
    for _ in range(count):
        if random.random() < 0.1:
            text += random.choice(NO_ROWS).format(header=header) + "\n"
        cells = [random.choice(["u", "#", "é "]) + str(random.integers(9)), random.choice(NOTES), "i,1", "4"]
        rows[text.count("\n") + 1] = [cells[0], *cells[2:]]
        is_plain, line = separator in ";\t" and ";" not in cells[1] and random.random() < 0.7, io.StringIO()
        csv.writer(line, delimiter="\0", quoting=csv.QUOTE_MINIMAL if is_plain else csv.QUOTE_ALL).writerow(cells)
        text += line.getvalue().rstrip().replace("\0", separator) + separator * (random.random() < 0.1) + "\n"
    return text.replace("\n", line_end), rows


def read(text):
    Path("log.txt").write_bytes(text.encode(errors="surrogateescape"))
    return read_table(Path("log.txt"), "log.txt", PairColumns({}))


@pytest.fixture(params=[150, 10**6], autouse=True)
def block_size(request, monkeypatch):
    monkeypatch.setattr("mnar.datasets.readers.text._CHARACTERS_AT_ONCE", request.param)


@pytest.mark.parametrize(
    ("separator", "line_end"), [(",", "\n"), (", ", "\r\n"), (";", "\r"), ("\t", "\r\n"), (" ", "\n")]
)
def test_every_row_keeps_its_cells_and_its_line(separator, line_end):
    text, rows = made_up(np.random.default_rng(len(separator + line_end)), separator, line_end)
    cells = read(text.rstrip()).cells
    assert dict(zip(cells.index, cells.to_numpy().tolist(), strict=True)) == rows


@pytest.mark.parametrize(
    ("line", "cause"),
    [("u,,i,4,5", "5 fields.* 4 columns"), ("u\udce9,,i,4", "not UTF-8"), ('u,,i,"4', "quotation mark")],
)
def test_a_fault_far_down_names_its_line(line, cause):
    text, _ = made_up(np.random.default_rng(0), ",", "\n")
    with pytest.raises(InputError, match=f"line {text.count(chr(10)) + 1}: .*{cause}"):
        read(f"{text}{line}\n" + "u,,i,4\n" * 50)
