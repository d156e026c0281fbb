"""`bench recommend`: from a model file to a file of recommendations, a part at a time."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

from mnar.bench.execution.status_line import StatusLine
from mnar.bench.output_files import require_table_file, write_pairs
from mnar.bench.overwriting import require_safe_to_write
from mnar.bench.serving.model import Fitted, model_in, opened
from mnar.reports.numbers import counted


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
    print(f"Wrote {written} in {time.monotonic() - started:,.1f} s: {to}")


def _write(model: Fitted, to: Path, users: Path | None, items: Path | None, n: int, warn: Callable[[str], None]) -> str:
    """Returns what was written, in words."""
    request = model._request(users, items, warn)
    asked = request.names
    if len(new := asked[request.users < 0]):
        warn(
            f"{len(new):,} of the {len(asked):,} users are new, such as '{new[0]}'. "
            "They get the items that known users would like best on average."
        )
    rows, reached, served = 0, 0, set[str]()

    def parts(status: StatusLine) -> Iterator[pd.DataFrame]:
        nonlocal rows, reached
        for part, done in model._in_parts(request, n):
            yield part
            rows, reached = rows + len(part), reached + int((part["rank"] == 1).sum())
            served.update(part["item"].unique())
            status.show(f"{done:,} of {len(asked):,} users", done, len(asked))

    with StatusLine() as status:
        write_pairs(to, parts(status), warn)
    if left_out := len(asked) - reached:
        warn(f"There is no list for {counted(left_out, 'user')}, who rated every candidate item or had no candidates.")
    return f"{rows:,} recommendations of {len(served):,} different items"
