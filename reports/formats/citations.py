"""Citations, which methods and datasets give as BibTeX or as plain text."""

import hashlib
import re
from dataclasses import dataclass

from mnar.reports.formats.templating import latex
from mnar.reports.results import ResultTable


@dataclass(frozen=True)
class Citation:
    key: str
    bibtex: str
    text: str


def citations_of(tables: list[ResultTable]) -> list[Citation]:
    given = [each for table in tables for each in (table.dataset.citation, *(cell.citation for cell in table.cells))]
    return list({each.key: each for each in map(parsed, filter(None, given))}.values())


def parsed(citation: str) -> Citation:
    flat = " ".join(citation.split())
    entry = re.fullmatch(r"@\w+\s*\{\s*([\w:./-]+)\s*,(.*)\}", flat)
    if entry is None or flat.count("{") != flat.count("}"):
        key = f"note{hashlib.sha256(flat.encode()).hexdigest()[:8]}"
        return Citation(key, f"@misc{{{key},\n  key = {{{key}}},\n  note = {{{latex(flat)}}}}}", flat)
    fields = {
        name.lower(): re.sub(r'[{}"]', "", value)
        for name, value in re.findall(r"(\w+)\s*=\s*(.*?)\s*(?:,(?=\s*\w+\s*=)|,?\s*$)", entry[2])
    }
    authors = [name.split(",")[0] for name in fields.get("author", "").split(" and ")]
    who = f"{authors[0]} et al" if len(authors) > 2 or "others" in authors else " and ".join(authors)
    where = f"{fields.get('booktitle') or fields.get('journal', '')} {fields.get('year', '')}".strip()
    text = ". ".join(filter(None, (who, fields.get("title"), where)))
    return Citation(entry[1], re.sub(r"\n\s+", "\n  ", citation.strip()), f"{text or entry[1]}.")
