"""SIGTERM as an exception, so that unfinished files are removed before the process ends."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Terminated(SystemExit):
    """The process was sent SIGTERM."""


@contextmanager
def sigterm_raises() -> Iterator[None]:
    """Inside, SIGTERM raises `Terminated`, unless the program handles that signal itself.

    Python delivers signals to the main thread only, so in any other this does nothing.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _raise_terminated)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) is _raise_terminated:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def cleanup_before_sigterm() -> Iterator[None]:
    """On SIGTERM, unwind the code inside, and then let the signal end the process as usual."""
    caller_expects_exception = signal.getsignal(signal.SIGTERM) is _raise_terminated
    try:
        with sigterm_raises():
            yield
    except Terminated:
        if not caller_expects_exception:
            signal.raise_signal(signal.SIGTERM)
        raise


def _raise_terminated(number: int, frame: object) -> None:
    raise Terminated(128 + number)
