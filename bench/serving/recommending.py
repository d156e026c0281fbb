"""`bench recommend`: from a model file to a file of recommendations, a part at a time."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

from mnar.bench.execution.status_line import StatusLine
from mnar.bench.output_files import require_table_file, write_pairs
from mnar.bench.overwriting import require_safe_to_write
from mnar.bench.serving.loading import model_in, opened
from mnar.bench.serving.model import Fitted
from mnar.datasets.readers.id_lists import read_ids


def recommend_to_file(
    file: Path,
    to: Path,
    *,
    users: Path | None,
    items: Path | None,
    n: int,
    allow_code: bool,
    warn: Callable[[str], None],
) -> None:
    started = time.monotonic()
    require_table_file(to)
    require_safe_to_write([to], filter(None, [file, users, items]))
    with opened(file) as content:
        model = model_in(file, content, allow_code=allow_code, lazily=True, warn=warn)
        written = _write(model, to, users, items, n, warn)
    print(f"{written}, in {time.monotonic() - started:,.1f} s: {to}")


def _write(model: Fitted, to: Path, users: Path | None, items: Path | None, n: int, warn: Callable[[str], None]) -> str:
    """Returns what was written, in words."""
    known_users, known_items = model._facts.user_ids, model._facts.item_ids
    asked = None if users is None else read_ids(users, "user", known_users, warn)
    candidates = None if items is None else read_ids(items, "item", known_items, warn)
    if asked is not None and len(new := asked[~asked.isin(known_users)]):
        warn(f"{len(new):,} of the {len(asked):,} users are new, such as '{new[0]}'. They get the list for a new user.")
    rows, reached, served = 0, 0, set[str]()

    def parts(status: StatusLine) -> Iterator[pd.DataFrame]:
        nonlocal rows, reached
        for part, (done, in_all) in model._in_parts(asked, n, candidates, warn):
            yield part
            rows, reached = rows + len(part), reached + int((part["rank"] == 1).sum())
            served.update(part["item"].unique())
            status.show(f"{done:,} of {in_all:,} users", done, in_all)

    with StatusLine() as status:
        write_pairs(to, parts(status))
    if left_out := len(known_users if asked is None else asked) - reached:
        warn(f"{left_out:,} user(s) have rated every candidate, and so have no line.")
    return f"{rows:,} recommendations of {len(served):,} different items"
