"""`bench recommend` reads a model file, and writes its recommendations to a file a part at a time."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

from mnar.bench.execution.status_line import StatusLine
from mnar.bench.output_files import require_table_file, write_pairs
from mnar.bench.overwriting import require_safe_to_write
from mnar.bench.serving.model import Fitted, open_model_file, read_fitted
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
    """Load the model in `file`, and write each user's top `n` items to the file `to`.

    `users` and `items` are files of ids.
    """
    started = time.monotonic()
    require_table_file(to)
    require_safe_to_write([to], filter(None, [file, users, items]))
    with open_model_file(file) as content:
        model = read_fitted(file, content, allow_code=allow_code, lazily=True, warn=warn)
        written = _write_recommendations(model, to, users, items, n, warn)
    print(f"Wrote {written} in {time.monotonic() - started:,.1f} s: {to}")


def _write_recommendations(
    model: Fitted, to: Path, users: Path | None, items: Path | None, n: int, warn: Callable[[str], None]
) -> str:
    """Write each user's top `n` items to the file `to`, and return a phrase that counts what was written."""
    request = model._read_request(users, items, warn)
    asked = request.names
    new_users = asked[request.users < 0]
    if len(new_users):
        warn(
            f"{len(new_users):,} of the {len(asked):,} users are new, such as '{new_users[0]}'. "
            "They get the items that known users would like best on average."
        )
    rows = 0
    users_with_a_list = 0
    recommended_items: set[str] = set()

    def counted_parts(status: StatusLine) -> Iterator[pd.DataFrame]:
        """Yield each part of the recommendations, and then count it and show the progress."""
        nonlocal rows, users_with_a_list
        for part, done in model._recommend_in_parts(request, n):
            yield part
            rows += len(part)
            users_with_a_list += int((part["rank"] == 1).sum())
            recommended_items.update(part["item"].unique())
            status.show(f"{done:,} of {len(asked):,} users", done, len(asked))

    with StatusLine() as status:
        write_pairs(to, counted_parts(status), warn)
    if left_out := len(asked) - users_with_a_list:
        warn(f"There is no list for {counted(left_out, 'user')}, who rated every candidate item or had no candidates.")
    return f"{rows:,} recommendations of {len(recommended_items):,} different items"
