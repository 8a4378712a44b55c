"""Stopping a benchmark that runs in another thread, where Ctrl-C does not reach."""

import threading
from contextvars import ContextVar

stop_signal: ContextVar[threading.Event | None] = ContextVar("stop_signal", default=None)
"""The event that ends the benchmark of the current thread."""


def end_if_stopped() -> None:
    """Call this for every batch. As after Ctrl-C, the finished runs are kept."""
    signal = stop_signal.get()
    if signal is not None and signal.is_set():
        raise KeyboardInterrupt
