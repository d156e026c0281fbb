"""Keeping users' text as text. Jinja does the same for HTML."""

import re
import unicodedata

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
    "≈": r"$\approx$",
    "▲": r"$\bigtriangleup$",
    "▼": r"$\bigtriangledown$",
    "−": "$-$",
    "–": "--",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "“": "``",
    "”": "''",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "§": r"$^\S$",
    "×": r"$\times$",
    "µ": r"$\mu$",
    **{
        char: f"$\\{unicodedata.name(char).split()[-1].lower().replace('lamda', 'lambda')}$"
        for char in "αβγδεζηθικλμνξπρστυφχψω"
    },
}
# What pdfLaTeX sets without a further package.
_SETTABLE = re.compile(r"[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")


def _as_set(text: str) -> str:
    """What LaTeX will show. A character that pdfLaTeX may lack is written as its code point."""
    flat = " ".join(text.split())
    return "".join(char if char in _LATEX or _SETTABLE.match(char) else f"(U+{ord(char):04X})" for char in flat)


def code_points_in(source: str) -> list[str]:
    """The characters that LaTeX source has as code points, outside its comments."""
    shown = re.sub(r"(?m)^%.*", "", source)
    return [chr(int(each, 16)) for each in dict.fromkeys(re.findall(r"\(U\+([0-9A-F]{4,5})\)", shown))]


def latex(text: str) -> str:
    chars = (_LATEX.get(char, char) for char in _as_set(text))
    return "".join("-{}" if char == "-" and "--" in text else char for char in chars)


def markdown(text: str) -> str:
    flat = re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", " ".join(text.split()))
    return flat.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
