"""This module reads the citations that methods and datasets give, which are BibTeX or plain text."""

import hashlib
import re
from dataclasses import dataclass

from mnar.reports.formats.templating import latex
from mnar.reports.results import ResultTable


@dataclass(frozen=True)
class Citation:
    """One source, as a BibTeX entry and as a line of text."""

    key: str
    bibtex: str
    text: str


def citations_of(tables: list[ResultTable]) -> list[Citation]:
    """Return the citations of the tables' datasets and methods, each once."""
    texts = []
    for table in tables:
        texts += [table.dataset.citation, *(cell.citation for cell in table.cells)]
    citations = [parse_citation(text) for text in texts if text]
    return list({citation.key: citation for citation in citations}.values())


def parse_citation(citation: str) -> Citation:
    """Read a BibTeX entry. Any other text becomes the note of a @misc entry, whose key is a digest of that text."""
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
