"""Stopping a command on a signal as Ctrl-C does, so that it removes its drafts and ends its workers."""

import logging
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_STOPPING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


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
