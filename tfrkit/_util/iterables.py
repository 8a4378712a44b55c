"""Generators that own threads: starting them again, and closing them before Python exits."""

import atexit
import time
import weakref
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

Stream = Generator[Any, None, None]
_open_streams: weakref.WeakSet[Stream] = weakref.WeakSet()


class Restartable:
    """An iterable that calls `start()` for each iteration. Dropping an iterator closes it."""

    def __init__(self, start: Callable[[], Stream], made_from: Any = None) -> None:
        self._start = start
        self.made_from = made_from

    def __iter__(self) -> Stream:
        return closed_at_exit(self._start())

    def __repr__(self) -> str:
        return "<batches: loop over them, or call next(iter(batches)) for the first>"


def closed_at_exit(stream: Stream) -> Stream:
    """Have the stream closed at exit, when a thread inside TensorFlow can crash or hang Python."""
    _open_streams.add(stream)
    return stream


@atexit.register
def _close_open_streams() -> None:
    deadline = time.monotonic() + 5
    for stream in list(_open_streams):
        while stream.gi_running and time.monotonic() < deadline:  # type: ignore[attr-defined]
            time.sleep(0.001)  # A prefetching thread is in the middle of a batch.
        with suppress(ValueError):  # It still is.
            stream.close()
