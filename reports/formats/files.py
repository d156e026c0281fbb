"""This module writes a report's folder: its pages, figures, LaTeX tables and comparisons."""

import shlex
from collections.abc import Callable
from pathlib import Path

import jinja2

from mnar.reports import naming
from mnar.reports.figures import small_plots
from mnar.reports.findings import glossary, problems
from mnar.reports.formats import csv_files, sheets
from mnar.reports.formats.citations import citations_of
from mnar.reports.formats.pictures import KINDS, Picture, pictures_of_report
from mnar.reports.formats.saving import save
from mnar.reports.formats.templating import environment
from mnar.reports.results import Results
from mnar.reports.statistics.overall import overalls_of
from mnar.reports.topics import across_datasets, pairs, searches
from mnar.reports.topics.answer import answer_of, sentences_on, task_in_words
from mnar.reports.topics.claims import HOW_CLAIMS_ARE_JUDGED, judged_claims
from mnar.reports.topics.summary import STEM as SUMMARY
from mnar.reports.topics.summary import summary_of


def write_files(results: Results, out: Path, announce: Callable[[str], None]) -> None:
    """Write the report's pages, figures, LaTeX tables and CSV files to the folder `report` in `out`.

    `announce` is called with the name of each part as it begins.
    """
    report = out / "report"
    announce("comparisons")
    save(report / "comparisons.csv", csv_files.as_csv(csv_files.comparisons_frame(results.tables)))

    overalls = overalls_of(results)
    answers = [overall for overall in overalls if overall.has_answer]
    save(report / "across-datasets.csv", csv_files.as_csv(csv_files.across_datasets_frame(answers)))

    summary = summary_of(results)
    pictures = pictures_of_report(results, answers, summary, announce)
    for picture in pictures.all:
        save(report / "figures" / f"{picture.stem}.png", picture.png)
        save(report / "figures" / f"{picture.stem}.pdf", picture.pdf)
    _remove_outdated(results, pictures.all, report)

    announce("the pages")
    by_table = {table: sheets.sheet_of(table) for table in results.tables}
    gains = sheets.sheet_of_gains(summary) if summary else None
    overall_gains = sheets.sheet_of_overall_gains(overalls)
    citations = citations_of(results.tables)
    bibliography = "".join(f"{citation.bibtex}\n\n" for citation in citations)
    content = {
        "results": results,
        "task": task_in_words(results),
        "answer": answer_of(results),
        "sentences_on": sentences_on,
        "overall": overall_gains,
        "gains": gains,
        "by_table": by_table,
        "pictures": pictures,
        "claims": judged_claims(results),
        "how_claims_are_judged": HOW_CLAIMS_ARE_JUDGED,
        "report_command": shlex.join(["bench", "report", "--baseline", results.baseline]) if results.baseline else "",
        "citations": citations,
        "bibliography": bibliography,
    }
    for name in ("index.html", "leaderboard.md"):
        save(report / name, page_templates().get_template(f"{name}.jinja").render(content))
    for stem in (across_datasets.STEM, SUMMARY):  # this report may not have them
        (report / "tables" / f"{stem}.tex").unlink(missing_ok=True)
    for sheet in (*by_table.values(), overall_gains, gains):
        if sheet and sheet.grids:
            save(report / "tables" / f"{sheet.stem}.tex", sheet.as_latex())
    save(report / "tables" / "references.bib", bibliography)


def _remove_outdated(results: Results, drawn: list[Picture], report: Path) -> None:
    """Delete an earlier report's figures and LaTeX tables that the new report does not overwrite.

    They would show results that are gone.
    """
    tables = [*results.tables, *results.emptied]
    prefixes = ["overview", *(f"overview-{naming.protocol_stem(table)}" for table in tables)]
    prefixes += [*map(naming.file_stem, tables), *map(across_datasets.file_stem_of, tables)]
    kinds = (*KINDS, "intervals")  # earlier releases drew that one
    for stem in {f"{prefix}-{kind}" for prefix in prefixes for kind in kinds} - {picture.stem for picture in drawn}:
        for suffix in ("png", "pdf"):
            (report / "figures" / f"{stem}.{suffix}").unlink(missing_ok=True)
    for table in results.emptied:
        (report / "tables" / f"{naming.file_stem(table)}.tex").unlink(missing_ok=True)


def page_templates() -> jinja2.Environment:
    """Return the Jinja environment, with the modules that the pages' templates call by name.

    Every page must use it, since Jinja keeps the shared macros with the names that they first saw.
    """
    templates = environment()
    modules = (glossary, naming, pairs, problems, searches, sheets, small_plots)
    templates.globals.update({module.__name__.rpartition(".")[2]: module for module in modules})
    return templates
