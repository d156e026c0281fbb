"""The caption of a paper's table, and what stands beneath it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from mnar.reports.naming import FEATURES, listed, random_rows_name, subset_name
from mnar.reports.results import ResultTable
from mnar.reports.schema import NO_BACKBONE
from mnar.reports.statistics.differences import LEVEL
from mnar.reports.statistics.panels import Panel, PaperColumn
from mnar.reports.text.findings import borrowed_parameters, caveat, data_warnings
from mnar.reports.text.weights import effective_rows_in_words


def caption(columns: list[PaperColumn], names: Mapping[str, str]) -> str:
    """`names` renames methods and datasets."""
    ours = next((names.get(each.ours.method, each.ours.method) for each in columns if each.ours), "")
    return f"{_what_is_shown([each.panel for each in columns], names)}. {_how_to_read(columns, ours, names)}"


def marks_in_words(columns: list[PaperColumn], names: Mapping[str, str]) -> Iterator[str]:
    cells = list(dict.fromkeys(cell for each in columns for cell in each.panel.cells.values()))
    if any(cell.needs_sample for cell in cells):
        yield f"† trains on {random_rows_name(each.panel.table.dataset for each in columns)} rows."
    for table in dict.fromkeys(
        each.panel.table for each in columns if each.panel.subset in each.panel.table.effective_rows
    ):
        yield from (f"{_name_of_data(table, names)}: {each}" for each in effective_rows_in_words(table))
    featured = [each.panel.table for each in columns if any(cell.had_features for cell in each.panel.cells.values())]
    if datasets := list(dict.fromkeys(_name_of_data(table, names) for table in featured)):
        yield f"Rows with {FEATURES} were given features on {listed(datasets)}."
    yield from borrowed_parameters(replace(cell, method=names.get(cell.method, cell.method)) for cell in cells)
    if any(cell.reconstructed for cell in cells):
        yield "§ is a reconstruction."
    changed = [
        f"{each.metric.title} on {_name_of_data(each.panel.table, names)}"
        for each in columns
        if each.star_changes_on_unseen
    ]
    if changed:
        yield f"Without the test pairs that are in the log, the verdict changes for {listed(changed)}."


def warnings_on(columns: list[PaperColumn], names: Mapping[str, str]) -> Iterator[str]:
    metrics = list(dict.fromkeys(each.metric.name for each in columns))
    for table in dict.fromkeys(each.panel.table for each in columns):
        yield from (f"{_name_of_data(table, names)}: {warning}" for warning in data_warnings(table, metrics))


def background(columns: list[PaperColumn]) -> list[str]:
    """The protocols and caveats in full, for the paper's text."""
    tables = [each.panel.table for each in columns]
    texts = (text for table in tables for text in (f"{table.dataset.shown_as}: {table.wording}", caveat(table)))
    return list(dict.fromkeys(filter(None, texts)))


def _name_of_data(table: ResultTable, names: Mapping[str, str]) -> str:
    return names.get(table.dataset.shown_as, table.dataset.shown_as)


def _what_is_shown(panels: list[Panel], names: Mapping[str, str]) -> str:
    tables = {_name_of_data(panel.table, names): panel.table for panel in panels}
    first = panels[0].table
    runs = {name: runs_in_words(table) for name, table in tables.items()}
    effort = runs_in_words(first)
    if len(set(runs.values())) > 1:
        effort = listed([f"{each} on {name}" for name, each in runs.items()])
    details = [
        f"positive above {table.changed_threshold:g} on {name}"
        for name, table in tables.items()
        if table.changed_threshold is not None
    ]
    uses = {name: table.use_of_rows for name, table in tables.items()}
    if len(set(uses.values())) > 1:
        details += [f"{name} {use or 'tuned on unbiased rows'}" for name, use in uses.items()]
    elif first.use_of_rows:
        details.append(first.use_of_rows)
    backbones = {cell.backbone: cell.backbone_title for panel in panels for cell in panel.cells.values()}
    backbones.pop(NO_BACKBONE, None)
    if len(backbones) == 1 and "mf" not in backbones:  # several are named in their rows
        details.append(f"on the {backbones.popitem()[1]} backbone")
    details += [
        f"the test rows of {name} are no random sample"
        for name, table in tables.items()
        if table.dataset.has_biased_test
    ]
    if panels[0].subset in (each.name for each in first.slices):
        details.append(f"on the slice {panels[0].subset}")
    elif len(first.subsets) > 1:
        details.append(f"on the {subset_name(first, panels[0].subset)}")
    unseen = list(dict.fromkeys(_name_of_data(each.table, names) for each in panels if each.subset == "unseen"))
    if unseen:
        details.append(
            "on pairs that are not in the log" + (f" of {listed(unseen)}" if len(unseen) < len(tables) else "")
        )
    if whole := [name for name, table in tables.items() if table.in_catalogue]:
        details.append("ranking the whole catalogue" + (f" of {listed(whole)}" if len(whole) < len(tables) else ""))
    protocol = f"the {first.protocol} protocol" + (f" ({'; '.join(details)})" if details else "")
    return f"{first.title.rstrip('.')}: test scores under {protocol}, from {effort}"


def runs_in_words(table: ResultTable) -> str:
    counts = {"trial": table.trials, "seed": table.seeds, "split": table.splits}
    return listed([f"{count} {noun}" if count == 1 else f"{count} {noun}s" for noun, count in counts.items()])


def _how_to_read(columns: list[PaperColumn], ours: str, names: Mapping[str, str]) -> str:
    has_runs = all(each.panel.table.seeds * each.panel.table.splits > 1 for each in columns)
    sentence = f"{'Mean ± sd, the best' if has_runs else 'The best is'} in bold and the second underlined"
    if not ours:
        return sentence
    baseline = columns[0].baseline
    rival = names.get(baseline.method, baseline.method) if baseline else "the best other row"
    sentence += f"; the gain is that of {ours} over {rival}"
    testable = [each for each in columns if each.panel.table.splits > 1]
    if not testable:
        return f"{sentence}, and is not tested, since there is one split"
    test = f"paired t test over users and splits, p < {LEVEL}"
    untested = [each.metric.title for each in testable if each.is_untested]
    untested += [_name_of_data(each.panel.table, names) for each in columns if each not in testable]
    if untested:
        test += f"; none for {listed(list(dict.fromkeys(untested)), 'or')}"
    return f"{sentence}, and a star marks a significant one ({test})"
