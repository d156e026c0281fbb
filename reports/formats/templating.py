"""The templates, with the filters that keep users' text as text."""

import base64
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from jinja2.utils import htmlsafe_json_dumps

from mnar.reports.formats.escape import latex, markdown


@cache
def environment() -> jinja2.Environment:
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
    """Safe inside a script element."""
    return htmlsafe_json_dumps(record, default=vars, ensure_ascii=False, separators=(",", ":"))


def _base64(content: str | bytes) -> str:
    return base64.b64encode(content.encode() if isinstance(content, str) else content).decode()
