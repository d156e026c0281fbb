"""This module sets up a command's terminal: the encoding of its output, and the signals that stop the command."""

import io
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def writing_utf8() -> Iterator[None]:
    """Make stdout and stderr write UTF-8 until the block ends.

    When they are redirected under Windows, Python would use a code page that lacks the arrows and the minus sign.
    """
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
    """Turn SIGINT, SIGTERM or SIGHUP into KeyboardInterrupt in the block, then exit with 128 + the signal's number."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        logging.disable()  # Dask logs a traceback when one of its calls is interrupted
        raise KeyboardInterrupt

    with ExitStack() as stack:
        for number in _STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # an ignored signal stays ignored, as under nohup
                stack.callback(signal.signal, number, signal.signal(number, stop))
        try:
            yield
        finally:
            if received:
                raise SystemExit(128 + received[-1])
