"""Writing a report's files."""

from collections.abc import Callable
from pathlib import Path

import jinja2

from mnar.reports import naming
from mnar.reports.figures.pictures import KINDS, Picture, overview, picture_of_summary, pictures_of
from mnar.reports.formats import csv_files
from mnar.reports.formats.citations import Citation, citations_of
from mnar.reports.formats.saving import save
from mnar.reports.formats.templating import environment
from mnar.reports.schema import Results
from mnar.reports.statistics.claims import verdicts
from mnar.reports.statistics.gains import Summary, summary_of
from mnar.reports.tables import agreement, findings, grids, searches
from mnar.reports.tables import summary as summarising


def write_files(results: Results, out: Path, announce: Callable[[str], None]) -> None:
    """`announce` hears of each part as it begins."""
    report = out / "report"
    announce("comparisons")
    save(report / "comparisons.csv", csv_files.as_csv(csv_files.comparisons_frame(results.tables)))

    pictures = {}
    for number, table in enumerate(results.tables, 1):
        announce(f"figures of table {number} of {len(results.tables)}")
        pictures[table] = pictures_of(table)
    announce("the summary and the pages")
    opening = overview(results)
    summary = summary_of(results)
    gains = picture_of_summary(summary)
    drawn = [*gains, *opening, *(picture for each in pictures.values() for picture in each)]
    for picture in drawn:
        save(report / "figures" / f"{picture.stem}.png", picture.png)
        save(report / "figures" / f"{picture.stem}.pdf", picture.pdf)
    _remove_outdated(results, drawn, report)

    templates = _templates()
    citations = citations_of(results.tables)
    content = {
        "results": results,
        "summary": summary,
        "gains": gains,
        "overview": opening,
        "pictures": pictures,
        "grids": {table: agreement.grids_for(table) for table in results.tables},
        "verdicts": verdicts(results),
        "citations": citations,
    }
    for name in ("index.html", "leaderboard.md"):
        save(report / name, templates.get_template(f"{name}.jinja").render(content))
    _write_latex(results, summary, templates.get_template("table.tex.jinja"), report / "tables")
    save(report / "tables" / "references.bib", "".join(f"{each.bibtex}\n\n" for each in citations))


def _write_latex(results: Results, summary: Summary | None, template: jinja2.Template, folder: Path) -> None:
    def write(stem: str, heading: str, its_grids: list[grids.Grid], notes: list[str], cited: list[Citation]) -> None:
        tex = template.render(stem=stem, heading=heading, grids=its_grids, notes=notes, citations=cited)
        save(folder / f"{stem}.tex", tex)

    for table in results.tables:
        notes = [
            *_as_warnings(findings.data_warnings(table)),
            *findings.notes_beneath(table),
            *agreement.notes_on_agreement(table),
        ]
        write(naming.file_stem(table), naming.heading(table), agreement.grids_for(table), notes, citations_of([table]))
    if summary and (its_grids := summarising.grids_of_summary(summary)):
        notes = [*_as_warnings(summarising.warnings_on(summary)), *summarising.notes_on(summary)]
        write(summarising.STEM, summarising.title_of(summary), its_grids, notes, [])
    else:
        (folder / f"{summarising.STEM}.tex").unlink(missing_ok=True)


def _as_warnings(sentences: list[str]) -> list[str]:
    return [f"Warning: {each}" for each in sentences]


def _remove_outdated(results: Results, drawn: list[Picture], report: Path) -> None:
    """An earlier report's files that this one does not replace would still show rows that are gone."""
    prefixes = ["overview", *map(naming.file_stem, [*results.tables, *results.emptied])]
    for stem in {f"{prefix}-{kind}" for prefix in prefixes for kind in KINDS} - {picture.stem for picture in drawn}:
        for suffix in ("png", "pdf"):
            (report / "figures" / f"{stem}.{suffix}").unlink(missing_ok=True)
    for table in results.emptied:
        (report / "tables" / f"{naming.file_stem(table)}.tex").unlink(missing_ok=True)


def _templates() -> jinja2.Environment:
    templates = environment()
    templates.globals.update(
        agreement=agreement, findings=findings, layout=grids, naming=naming, searches=searches, summarising=summarising
    )
    return templates
