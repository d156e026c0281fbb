"""`bench table` picks the stored tables, rows and columns that make up a paper's table, and writes that table."""

import re
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mnar.bench.store.reading import open_results
from mnar.datasets.errors import InputError, unknown
from mnar.reports.findings.notes import data_warnings, why_no_verdict
from mnar.reports.formats.sheets import Sheet, sheet_for_a_paper
from mnar.reports.formats.templating import code_points_in, latex, markdown, with_maths_of
from mnar.reports.naming import listed, method_name, runs_in_words
from mnar.reports.results import ResultTable
from mnar.reports.schema import NO_BACKBONE, MetricInfo, RowName
from mnar.reports.topics.paper_table import Panel, PaperColumn, paper_grid

# `bench report --baseline` saves the baseline's name in this file. Verdicts depend on it, and must match the report's.
BASELINE_FILE = Path("report", "baseline.txt")
_MOST_COLUMNS = 16  # columns of scores in LaTeX, which would shrink a wider table until it cannot be read


@dataclass(frozen=True)
class TableRequest:
    """What the flags of `bench table` ask to be shown. A flag that was not given is None or empty."""

    study: str | None
    protocol: str | None
    datasets: Sequence[str]
    methods: Sequence[str]
    metrics: Sequence[str]
    backbones: Sequence[str]
    variants: Sequence[str]
    subset: str | None
    ours: str | None
    baseline: str | None
    renames: Sequence[str]  # each has the form OLD=NEW

    @property
    def named_methods(self) -> list[str]:
        """The methods that --methods, --baseline and --ours name, each once."""
        return list(dict.fromkeys([*self.methods, *(name for name in (self.baseline, self.ours) if name is not None)]))


@dataclass(frozen=True)
class TableStyle:
    """The flags of `bench table` that set its output's format, caption and label."""

    form: str  # tex or md
    plain: bool
    caption: str | None
    label: str | None

    def __post_init__(self) -> None:
        if self.form == "md" and (self.plain or self.label is not None):
            raise InputError("--plain and --label are for LaTeX only. Remove them, or remove --format md.")
        if self.label is not None and not re.fullmatch(r"[\w:./+-]+", self.label, re.ASCII):
            raise InputError(
                f"--label may have only letters, digits and the signs : . / + - _, so it cannot be '{self.label}'."
            )

    def render(self, sheet: Sheet, renames: Sequence[str]) -> str:
        """Return a table as LaTeX or Markdown, leaving any $maths$ in the caption or in `renames` unescaped."""
        if self.caption is not None:
            sheet = replace(sheet, caption=self.caption, comments=[sheet.caption, *sheet.comments])
        users_texts = [*renames, self.caption or ""]
        if self.form == "md":
            return with_maths_of(users_texts, sheet.as_markdown(), markdown)
        if self.plain:
            source = sheet.as_plain_latex(self.label or "", with_caption=bool(self.caption))
            return with_maths_of(users_texts, source, latex)
        return with_maths_of(users_texts, sheet.as_latex(self.label or ""), latex)


def paper_table(out: Path, request: TableRequest, style: TableStyle, warn: Callable[[str], None]) -> str:
    """Return the text of the requested table, made from the results in `out`. Print which data files they are from."""
    baseline_file = out / BASELINE_FILE
    with open_results(out) as results:
        baseline = baseline_file.read_text("utf-8") if baseline_file.is_file() else None
        tables = _choose_tables(results.so_far(baseline).tables, request)
        text = _render_table(tables, request, style, warn)
    for table in tables:
        if table.files:
            print(f"The results for {table.dataset.unique_name} are from the run on {table.files}.", file=sys.stderr)
    return text


def _render_table(
    tables: list[ResultTable], request: TableRequest, style: TableStyle, warn: Callable[[str], None]
) -> str:
    """Join the results tables side by side into one LaTeX or Markdown table. Refuse a request that they cannot meet."""
    rows = _choose_rows(tables, request)
    metrics = _choose_metrics(tables, request.metrics)
    for table in tables:
        subsets = {*table.shown_subsets, "all", *(part.name for part in table.slices)}
        _require_known("subset", [request.subset] if request.subset else [], subsets)
    panels = [Panel.of(table, setting, request.subset, rows) for table in tables for setting in table.data_settings]
    if not any(cell.finals for panel in panels for cell in panel.cells.values()):
        raise InputError("None of these rows has finished. Run 'bench report' to see why.")
    ours = _row_named_by_flag(rows, request.ours, "--ours")
    baseline = _row_named_by_flag(rows, request.baseline, "--baseline")
    if baseline and ours in (None, baseline):
        raise InputError(
            "--baseline is the row that --ours is tested against, so give both flags, with different rows."
        )
    new_names = _parse_renames(request, panels, metrics)
    columns = [PaperColumn(panel, metric.name, ours, baseline) for panel in panels for metric in metrics]
    if style.form == "tex" and len(columns) > _MOST_COLUMNS:
        raise InputError(
            f"That table would have {len(columns)} columns of scores, but only {_MOST_COLUMNS} fit on a page. "
            "Ask for fewer --metrics or --datasets."
        )
    for warning in dict.fromkeys(_table_warnings(panels, rows, metrics)):
        warn(warning)
    grid = paper_grid(columns, rows, ours, new_names, in_words=style.form == "md")
    text = style.render(sheet_for_a_paper(columns, grid, new_names), list(new_names.values()))
    unprintable = code_points_in(text) if style.form == "tex" else []
    if unprintable:
        warn(
            f"pdfLaTeX may not be able to print {listed(unprintable)}, so the table shows Unicode code points instead. "
            "Use --rename to change those names."
        )
    return text


def _choose_tables(tables: list[ResultTable], request: TableRequest) -> list[ResultTable]:
    """Pick the stored results table to show for each requested dataset, all from one study and protocol.

    Where several match, the latest run's is taken.
    """
    tables = _filter_tables(tables, "study", [request.study] if request.study else [], lambda table: table.study)
    tables = _filter_tables(
        tables, "protocol", [request.protocol] if request.protocol else [], lambda table: table.protocol
    )
    request = replace(request, datasets=_unique_dataset_names(request.datasets, tables))
    tables = _filter_tables(tables, "dataset", request.datasets, lambda table: table.dataset.unique_name)
    _require_known("method", request.named_methods, {cell.method for table in tables for cell in table.cells})
    if not tables:
        raise InputError("This store has no rows left, since 'bench forget' has removed them all.")

    groups: dict[tuple[str, str], list[ResultTable]] = {}
    for table in tables:
        groups.setdefault((table.study, table.protocol), []).append(table)
    complete = {key: group for key, group in groups.items() if _has_all_requested(group, request)}
    latest = _of_latest_run([table for group in complete.values() for table in group])
    complete = {key: group for key, group in complete.items() if any(table in latest for table in group)}
    if len(complete) != 1:
        choices = listed([f"--study {study} --protocol {protocol}" for study, protocol in complete or groups], "or")
        cause = "Several tables match" if complete else "No single study and protocol has all those rows and datasets"
        raise InputError(f"{cause}. Choose {choices}.")
    (group,) = complete.values()
    _require_known("variant", request.variants, {table.variant for table in group})
    names = dict.fromkeys(request.datasets or _default_datasets(group, request.variants))
    return [
        _one_variant([table for table in group if table.dataset.unique_name == name], request.variants)
        for name in names
    ]


def _of_latest_run(tables: list[ResultTable]) -> list[ResultTable]:
    """Keep only the results tables that the most recent run wrote."""
    latest = max((table.ran_at for table in tables), default="")
    return [table for table in tables if table.ran_at == latest]


def _default_datasets(tables: list[ResultTable], variants: Sequence[str]) -> Iterator[str]:
    """Yield the unique names of the datasets to show when --datasets is not given.

    Of two with one name, such as two files log.csv, the later is shown, unless `variants` picks the other.
    """
    for name in dict.fromkeys(table.dataset.name for table in tables):
        namesakes = [table for table in tables if table.dataset.name == name]
        asked = [table for table in namesakes if table.variant in variants]
        yield from (table.dataset.unique_name for table in asked or _of_latest_run(namesakes))


def _unique_dataset_names(names: Sequence[str], tables: list[ResultTable]) -> list[str]:
    """Expand each dataset name that the user typed into the unique names of all the datasets that share it."""
    titles = {name: [table.dataset.unique_name for table in tables if table.dataset.name == name] for name in names}
    return list(dict.fromkeys(title for name in names for title in titles[name] or [name]))


def _filter_tables(
    tables: list[ResultTable], kind: str, wanted: Sequence[str], name_of: Callable[[ResultTable], str]
) -> list[ResultTable]:
    """Keep the tables whose study, protocol or dataset, as `name_of` reads it, is in `wanted`.

    An empty `wanted` keeps them all. A name that no table has is refused.
    """
    _require_known(kind, wanted, set(map(name_of, tables)))
    return [table for table in tables if name_of(table) in wanted or not wanted]


def _require_known(kind: str, names: Sequence[str], known: Collection[str]) -> None:
    """Raise an `InputError` for the first name that is not in `known`. `kind`, such as "method", is for its message."""
    for name in names:
        if name not in known:
            raise InputError(f"That name is not among these results. {unknown(kind, name, known)}")


def _has_all_requested(tables: list[ResultTable], request: TableRequest) -> bool:
    """Whether the results tables together have every method and dataset that was asked for.

    If --variants is given, they must also have at least one of those variants.
    """
    methods = {cell.method for table in tables for cell in table.cells}
    datasets = {table.dataset.unique_name for table in tables}
    variants = {table.variant for table in tables}
    has_a_variant = not request.variants or not variants.isdisjoint(request.variants)
    return set(request.named_methods) <= methods and set(request.datasets) <= datasets and has_a_variant


def _one_variant(tables: list[ResultTable], variants: Sequence[str]) -> ResultTable:
    """Pick one of a dataset's results tables, which differ in their settings: by --variants, or else the latest.

    Refuse if several are left.
    """
    tables = [table for table in tables if table.variant in variants] or _of_latest_run(tables)
    if len(tables) > 1:
        choices = listed([f"{table.variant} ({_variant_in_words(table)})" for table in tables], "or")
        raise InputError(f"{tables[0].dataset.unique_name} has several tables. Choose with --variants: {choices}.")
    return tables[0]


def _variant_in_words(table: ResultTable) -> str:
    """Describe the settings that a results table was run with, so that the user can tell it from similar tables."""
    threshold = f"positive above {table.dataset.positive_above:g}"
    users_own = [f"{component} is yours" for component in table.users_own]
    facts = [
        runs_in_words(table.trials, table.seeds, table.splits, table.average),
        threshold,
        table.use_of_rows,
        *users_own,
    ]
    return "; ".join(fact for fact in facts if fact)


def _choose_rows(tables: list[ResultTable], request: TableRequest) -> list[RowName]:
    """Return the methods that the paper's table shows as its rows, in order.

    They are those of --methods, or else all but the chance-level ones, with --ours last.
    """
    roles = {cell.row: cell.role for table in tables for cell in table.cells}
    rows = list(roles)
    _require_known("backbone", request.backbones, {row.backbone for row in rows})
    if request.backbones:
        rows = [row for row in rows if row.backbone in (*request.backbones, NO_BACKBONE)]
    _require_known("method", request.named_methods, {row.method for row in rows})
    others = [row.method for row in rows if roles[row] != "chance" and row.method != request.ours]
    if request.backbones:
        rows.sort(key=lambda row: (*request.backbones, NO_BACKBONE).index(row.backbone))
    names = dict.fromkeys(request.named_methods if request.methods else [*others, *request.named_methods])
    return [row for name in names for row in rows if row.method == name]


def _row_named_by_flag(rows: list[RowName], name: str | None, flag: str) -> RowName | None:
    """Return the table's one row for the method that --ours or --baseline names, or None if the flag was not given."""
    if name is None:
        return None
    matches = [row for row in rows if row.method == name]
    if len(matches) > 1:
        advice = (
            "They are the values of a sweep, so leave out that flag."
            if matches[0].swept
            else "Choose one with --backbones."
        )
        raise InputError(f"{flag} must name one row, but {name} has {len(matches)}. {advice}")
    if len(rows) == 1:
        raise InputError(f"{flag} needs another row to be compared with.")
    return matches[0]


def _choose_metrics(tables: list[ResultTable], asked: Sequence[str]) -> list[MetricInfo]:
    """Return the requested metrics, or else those that the first table shows. Refuse any that a table lacks."""
    names = list(dict.fromkeys(name.lower() for name in asked or tables[0].columns))
    for table in tables:
        if lacking := [name for name in names if name not in table.metrics]:
            raise InputError(
                f"{table.dataset.unique_name} has scores of {', '.join(table.metrics)}, "
                f"but none of {listed(lacking, 'or')}. "
                "To add a metric without training, run the same 'bench run' again with --metrics."
            )
    return [tables[0].metrics[name] for name in names]


def _parse_renames(request: TableRequest, panels: list[Panel], metrics: list[MetricInfo]) -> dict[str, str]:
    """Parse each --rename OLD=NEW into a dict from the name that commands take to the name that the table shows."""
    # Each kind of name maps what a command calls a thing to what the table usually shows.
    kinds = [
        {cell.method: method_name(cell) for panel in panels for cell in panel.cells.values()},
        {panel.table.dataset.unique_name: panel.table.dataset.display_name for panel in panels},
        {panel.setting: panel.setting for panel in panels if panel.setting},
        {name: name for panel in panels for cell in panel.cells.values() for name in cell.swept_values},
        {metric.name: metric.title for metric in metrics},
    ]
    known = [name for kind in kinds for name in kind]
    new_names = {}
    for rename in request.renames:
        # Either name may itself hold a '='.
        old = max((name for name in known if rename.startswith(f"{name}=")), key=len, default=rename.partition("=")[0])
        new = rename[len(old) + 1 :].strip()
        if not new:
            raise InputError(f"--rename needs OLD=NEW, not '{rename}'.")
        if old.strip() not in known:
            raise InputError(f"--rename: {unknown('row, dataset, setting or metric', old, known)}")
        new_names[old.strip()] = new
    for kind in kinds:
        shown = [new_names.get(name, usual) for name, usual in kind.items()]
        if repeated := [name for name in shown if shown.count(name) > 1]:
            raise InputError(f"--rename would use the name '{repeated[0]}' twice in the table.")
    return new_names


def _table_warnings(panels: list[Panel], rows: list[RowName], metrics: list[MetricInfo]) -> Iterator[str]:
    """Yield the warnings on a paper's table: doubtful data, missing or stale results, and untested comparisons."""
    if len({panel.table.use_of_rows for panel in panels}) > 1:
        yield "These datasets were tuned on different kinds of rows, as the caption says."
    for panel in panels:
        table, name = panel.table, panel.table.dataset.display_name
        yield from (f"{name}: {warning}" for warning in data_warnings(table, [metric.name for metric in metrics]))
        if absent := [row.method for row in rows if row not in panel.cells]:
            yield (
                f"Not run on {name}: {listed(absent)}. "
                "On that dataset, the stars and gains compare only the other rows."
            )
        for cell in panel.cells.values():
            if cell.status != "done" or cell.stale:
                yield (
                    f"{cell.method} on {name} is marked as {'stale' if cell.stale else cell.status}. "
                    "See 'bench report'."
                )
                continue
            lacking = [
                metric.title
                for metric in metrics
                if not len(cell.values(table.subset_for(metric.name, panel.subset), metric.name))
            ]
            if lacking:
                yield f"{cell.method} on {name} has no {listed(lacking, 'or')}."
        if why := why_no_verdict(table):
            yield why
