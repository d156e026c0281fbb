"""The terminal of a command: what is written to it, and the signals that stop the command."""

import io
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_STOPPING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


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


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """In this block a signal raises KeyboardInterrupt, and the exit status becomes 128 plus the signal's number."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        logging.disable()  # Dask logs a traceback when one of its calls is interrupted
        raise KeyboardInterrupt

    with ExitStack() as stack:
        for number in _STOPPING:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                stack.callback(signal.signal, number, signal.signal(number, stop))
        try:
            yield
        finally:
            if received:
                raise SystemExit(128 + received[-1])
