"""Yahoo!R3, from the user's own licensed copy. Its terms forbid redistribution, so it is never downloaded."""

from mnar.datasets.dataset import Dataset
from mnar.datasets.readers.files import as_text_stream
from mnar.datasets.readers.rows import Rows, index
from mnar.datasets.readers.text import read_head, read_text
from mnar.datasets.readers.values import ids_in, numbers, require_labels_within
from mnar.datasets.readers.wanted import PairColumns
from mnar.datasets.sources.official import Official, OfficialFile, differing_counts

_CITATION = "Yahoo! Music ratings for User Selected and Randomly Selected songs (R3), Yahoo! Webscope"


def _read_yahoo(files: list[OfficialFile]) -> Dataset:
    """Build Yahoo!R3, with ratings of self-selected songs as the log and of randomly shown songs as the test rows."""
    indexed = index(*map(_read_ratings, files))
    log, unbiased = indexed.parts
    return Dataset(
        name="yahoo-r3",
        log=log,
        unbiased=unbiased,
        user_ids=indexed.user_ids,
        item_ids=indexed.item_ids,
        label_range=(1.0, 5.0),
        positive_above=3.0,
        binary_budget=0.05,
        citation=_CITATION,
        notes=tuple(indexed.notes),
        warnings=differing_counts(logged_rows=(len(log), 311_704), random_rows=(len(unbiased), 54_000)),
    )


def _read_ratings(file: OfficialFile) -> Rows:
    """Read one text file of users, songs and ratings, and refuse a rating outside 1 to 5."""
    with file.open() as stream:
        text = as_text_stream(stream)
        table = read_text(read_head(text, file.name), text, file.name, PairColumns({}))
    users, items = ids_in(table, "user", "user"), ids_in(table, "item", "item")
    rows = Rows(table.source, users, items, numbers(table, "label", "the label"))
    require_labels_within(table, rows.labels, 1, 5)
    return rows


YAHOO_R3 = Official(
    name="yahoo-r3",
    licence="Yahoo! Webscope's signed agreement",
    layouts=[
        ("ydata-ymusic-rating-study-v1_0-train.txt", "ydata-ymusic-rating-study-v1_0-test.txt"),
        ("train.txt", "test.txt"),
        ("user.txt", "random.txt"),
    ],
    read=_read_yahoo,
    download=None,
    how_to_get=(
        "is available only under Yahoo! Webscope's signed agreement, and is never downloaded. If you have a copy, put "
        "its archive or its two text files"
    ),
)
