"""The answer opens a report. It has a few sentences for one table, or a line for each of several."""

from collections import Counter
from dataclasses import dataclass, replace

from mnar.reports.findings.leader import sentences_on_leader
from mnar.reports.findings.notes import data_warnings, why_no_verdict
from mnar.reports.findings.recommendation import recommendation_for
from mnar.reports.naming import capitalised, dataset_name, file_stem, heading, listed, short_name, table_name
from mnar.reports.numbers import counted
from mnar.reports.results import Results, ResultTable
from mnar.reports.statistics.overall import overalls_of
from mnar.reports.statistics.ranking import gain_column
from mnar.reports.topics import across_datasets, agreement, known_truth
from mnar.reports.topics.claims import tally_of_claims


@dataclass(frozen=True)
class Line:
    """One line of the findings that open a report, with a link to the table that it is about."""

    text: str
    label: str = ""  # the name of the table that it is about
    anchor: str = ""  # where the page has the table that it is about


@dataclass(frozen=True)
class Answer:
    """The findings that open a report: any cautions, the main results, and the command for a recommended method."""

    cautions: list[str]  # they appear before the lines
    lines: list[Line]
    command: str  # the command that trains the recommended method, for a user's own data


def answer_of(results: Results) -> Answer:
    """Write the findings that open a report: which method to use, and the main result of each table.

    Only a user's own data get a recommendation, which replaces the results of their tables. Any answer across
    datasets comes next. Two kinds of sentence come last: how far the logs can be trusted, and how many of the papers'
    claims hold.
    """
    tables = results.leading_tables
    unanswered = tables
    lines = []
    command = ""
    if recommendation := recommendation_for(tables):
        lines.append(Line(" ".join(recommendation.sentences)))
        command = recommendation.command
        unanswered = [
            table for table in tables if table.dataset.unique_name != recommendation.table.dataset.unique_name
        ]
    overall = [*agreement.over_all_tables(tables), *tally_of_claims(results)]
    lines += _lines_across_datasets(replace(results, tables=tables))
    if len(tables) == len(unanswered) == 1:
        lines.append(Line(" ".join(sentences_on(tables[0])[: 3 - len(overall)])))
    else:
        lines += [Line(sentences_on(table)[0], _label(table, tables), file_stem(table)) for table in unanswered]
    return Answer(_cautions(tables), [*lines, *map(Line, overall)], command)


def _lines_across_datasets(results: Results) -> list[Line]:
    """Return a line with the overall gains of each study and protocol that ran on several datasets."""
    has_studies = len({table.study for table in results.tables}) > 1
    lines = []
    for overall in overalls_of(results):
        if not overall.has_answer:
            continue
        across = f"{overall.table.title}, across datasets" if has_studies else "Across datasets"
        label = f"{across}, {across_datasets.name_of(overall)}"
        lines.append(Line(across_datasets.sentence_on(overall), label, across_datasets.STEM))
    return lines


def sentences_on(table: ResultTable) -> list[str]:
    """State a table's main finding, such as which method is best. The first sentence can stand alone."""
    return agreement.sentences_on(table) or known_truth.sentences_on(table) or sentences_on_leader(table)


def task_in_words(results: Results) -> str:
    """Say what the methods were asked to do, and what the baseline is."""
    tables = results.leading_tables
    if tables and all(table.draws_its_log for table in tables):
        task = "Each method learns from a simulated biased log, and is scored on other pairs of a fully rated matrix."
    elif all(table.dataset.has_random_rows for table in tables):
        task = "Each method learns from a biased log, and is scored on items that were shown at random."
    elif any(table.dataset.has_random_rows for table in tables):
        task = "Each method learns from a biased log, and is scored on items shown at random where there are any."
    else:
        task = "Each method learns from a biased log, and is scored on held-out rows, which may share that bias."
    baselines = {}
    for table in tables:
        if cell := gain_column(table, table.data_settings[-1]).baseline:
            baselines[short_name(table, cell, marked=False)] = _baseline_in_words(table, cell.role, cell.backbone)
    if not baselines:
        return task
    described = [f"{name}, {meaning}" if meaning else name for name, meaning in baselines.items()]
    return f"{task} The baseline is {'; or '.join(described)}."


def _label(table: ResultTable, tables: list[ResultTable]) -> str:
    """Name a table briefly in the findings that open a report, with enough to tell it from the other `tables`.

    Words such as "likes" are left out if the study and dataset suffice.
    """
    if len({other.study for other in tables}) == 1:
        return capitalised(table_name(table))
    if sum((other.study, other.dataset.name) == (table.study, table.dataset.name) for other in tables) > 1:
        return heading(table)
    data = f"{table.dataset.display_name} (simulated log)" if table.draws_its_log else dataset_name(table.dataset)
    return f"{table.title}, on {data}"


def _baseline_in_words(table: ResultTable, role: str, backbone: str) -> str:
    """Describe the baseline in a few words. It is empty if the user chose the baseline."""
    if table.baseline:
        return ""
    if role == "strong-baseline":
        return "plain matrix factorisation (MF) plus a tuned constant"
    return "matrix factorisation with no debiasing" if backbone == "mf" else "that model with no debiasing"


def _cautions(tables: list[ResultTable]) -> list[str]:
    """Return the cautions that precede a report's findings, such as failed or outdated results or a single split."""
    cells = [cell for table in tables for cell in table.cells]
    counts = Counter(cell.status for cell in cells)
    gaps = []
    if not all(table.is_finished for table in tables):
        gaps.append("the run has not finished")
    if counts["failed"]:
        gaps.append(f"{counted(counts['failed'], 'row')} failed")
    cautions = [f"Incomplete: {listed(gaps)}."] if gaps else []
    if any(cell.stale for cell in cells):
        which = "Every row is" if all(cell.stale for cell in cells if cell.splits) else "Some rows are"
        cautions.append(f"{which} stale: the code has changed since the run.")
    cautions += dict.fromkeys(why_no_verdict(table) for table in tables if table.splits == 1)
    if any(map(data_warnings, tables)):
        cautions.append("There are warnings: read them beside the tables.")
    return cautions
