"""What the terminal, or a file that it is redirected to, is sent."""

import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def writing_utf8() -> Iterator[None]:
    """Redirected under Windows, Python would write a code page that lacks the arrows and the minus sign."""
    with ExitStack() as stack:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stack.callback(stream.reconfigure, encoding=stream.encoding, errors=stream.errors)
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        yield


def print_warning(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)
