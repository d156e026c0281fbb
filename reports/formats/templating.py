"""This module sets up the Jinja templates, with the filters that escape users' text for LaTeX and Markdown."""

import base64
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from jinja2.utils import htmlsafe_json_dumps

_LATEX = {
    **{char: rf"\{char}" for char in "&%$#_"},
    "{": r"\textbraceleft{}",
    "}": r"\textbraceright{}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "[": "{[}",  # after a line break, a bracket or a star would be read as its argument
    "*": "{*}",
    "±": r"$\pm$",
    "−": "$-$",
    "–": "--",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "“": "``",
    "”": "''",
    "†": r"$^\dagger$",
    "§": r"\S{}",
    "×": r"$\times$",
    "µ": r"$\mu$",
    **{
        char: f"$\\{unicodedata.name(char).split()[-1].lower().replace('lamda', 'lambda')}$"
        for char in "αβγδεζηθικλμνξπρστυφχψω"
    },
}
# pdfLaTeX can print these characters without a further package.
_PRINTABLE = re.compile(r"[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")
# A formula is between two dollar signs. As in Pandoc, there is no space just inside them and no digit just after,
# so "$5 or $6" stays text.
_MATHS = re.compile(r"\$(?! )(?:\\[%#&]|[^$%#&\x00-\x1f\x7f-\U0010ffff])+(?<![ \\])\$(?!\d)")
# A formula with any of these could reach beyond itself, and so stays text.
_UNSAFE_IN_MATHS = re.compile(r"\^\^|\\(\\|input|include|write|open|read|[egx]?def|let|catcode|csname|begin|end)")


@cache
def environment() -> jinja2.Environment:
    """Return the one Jinja environment, which has our templates and filters."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"tex": latex, "md": markdown, "base64": _base64, "json": _json}
    return templates


def _json(record: Any) -> str:
    """Write a record as JSON that is safe inside a script element."""
    return htmlsafe_json_dumps(record, default=vars, ensure_ascii=False, separators=(",", ":"))


def _base64(content: str | bytes) -> str:
    return base64.b64encode(content.encode() if isinstance(content, str) else content).decode()


def _printable_in_latex(text: str) -> str:
    """Return the text on one line, with each character that pdfLaTeX may lack written as its code point."""
    flat = " ".join(text.split())
    return "".join(char if char in _LATEX or _PRINTABLE.match(char) else f"(U+{ord(char):04X})" for char in flat)


def code_points_in(source: str) -> list[str]:
    """Return the unprintable characters that were replaced by "(U+XXXX)" in this LaTeX source, outside its comments."""
    shown = re.sub(r"(?m)^%.*", "", source)
    return [chr(int(digits, 16)) for digits in dict.fromkeys(re.findall(r"\(U\+([0-9A-F]{4,5})\)", shown))]


def latex(text: str) -> str:
    """Escape text for LaTeX, on one line."""
    parts = re.split("(?<=-)(?=-)", _printable_in_latex(text))  # LaTeX would join two hyphens into a dash
    return "{}".join("".join(_LATEX.get(char, char) for char in part) for part in parts)


def markdown(text: str) -> str:
    """Escape text for Markdown, on one line."""
    flat = re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", " ".join(text.split()))
    return flat.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def with_maths_of(typed: Iterable[str], source: str, escape: Callable[[str], str]) -> str:
    """Unescape in `source` each safe maths formula, such as $\\lambda = 0$, that is in the texts the user `typed`."""
    formulas = [formula for text in typed for formula in _MATHS.findall(text) if _is_safe_formula(formula)]
    for formula in sorted(formulas, key=len, reverse=True):
        source = source.replace(escape(formula), formula)
    return source


def _is_safe_formula(formula: str) -> bool:
    """Whether a LaTeX formula has balanced braces and no command, such as \\input, that reaches beyond it."""
    braces = re.sub(r"\\[{}]|[^{}]", "", formula)
    while "{}" in braces:
        braces = braces.replace("{}", "")
    return not braces and not _UNSAFE_IN_MATHS.search(formula)
