"""Passes that are still open when the program ends are closed before Python shuts down.

Threads that are inside TensorFlow then can crash or hang the interpreter.
"""

import atexit
import time
import weakref
from collections.abc import Generator
from contextlib import suppress

from tfrkit._tensorflow import Batch

Pass = Generator[Batch, None, None]

_open_passes: weakref.WeakSet[Pass] = weakref.WeakSet()


def closed_at_exit(batches: Pass) -> Pass:
    _open_passes.add(batches)
    return batches


@atexit.register
def _close_open_passes() -> None:
    deadline = time.monotonic() + 5
    for batches in list(_open_passes):
        while batches.gi_running and time.monotonic() < deadline:  # type: ignore[attr-defined]
            time.sleep(0.001)  # A prefetching thread is in the middle of a batch.
        with suppress(ValueError):  # It still is.
            batches.close()
