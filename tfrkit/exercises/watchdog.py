"""Running a learner's code so that the kernel outlives it."""

import ctypes
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import psutil

from tfrkit._tensorflow import tf
from tfrkit.exercises.trials import Wrong

T = TypeVar("T")
PATIENCE = 20
"""Seconds. It decides only when to give up: a right answer takes a small part of it."""
_MOST_GROWTH, _GRACE = 1.5e9, 3


class _Stop(SystemExit):
    """A thread ends on this without a word."""


def run_with_limits(work: Callable[[], T], cut_off: Callable[[], None], patience: int = 1) -> T:
    """Do `work` in a thread, and return or raise what it does. `cut_off` takes its input away.

    It gets `patience` times the usual time.
    """
    seconds = patience * PATIENCE
    returned: list[T] = []
    raised: list[BaseException] = []
    process = psutil.Process()

    def run() -> None:
        with suppress(_Stop):  # It can also arrive while another exception is being handled.
            try:
                returned.append(work())
            except BaseException as error:
                raised.append(error)

    thread = threading.Thread(target=run, name="exercise", daemon=True)
    deadline, most = time.monotonic() + seconds, process.memory_info().rss + _MOST_GROWTH
    try:
        thread.start()
        while _is_alive_after(thread, 0.02):
            if process.memory_info().rss > most:
                why = "It kept using more memory"
                break
            if time.monotonic() > deadline:
                why = f"It was still running after {seconds} seconds"
                break
        else:
            if raised:
                raise raised.pop()
            return returned.pop()
    finally:  # Also after Ctrl-C.
        if thread.is_alive():
            _stop(thread, cut_off)
    left = " It could not be stopped: restart the kernel." if thread.is_alive() else ""
    raise Wrong(
        "never ends",
        f"{why}. Look for a loop over an endless dataset, such as one with `repeat()`, or a queue "
        f"that no thread fills.{left}",
    )


def _is_alive_after(thread: threading.Thread, seconds: float) -> bool:
    # Not `join`: Ctrl-C during one can mark a thread that still runs as ended.
    if thread.is_alive():
        time.sleep(seconds)
    return thread.is_alive()


def _sessions_running(thread: threading.Thread) -> list[tf.compat.v1.Session]:
    frame = sys._current_frames().get(thread.ident or 0)
    frames = [frame for frame, _ in traceback.walk_stack(frame)] if frame else []
    return [x.f_locals["self"] for x in frames if x.f_code is tf.compat.v1.Session.run.__code__]


def _stop(thread: threading.Thread, cut_off: Callable[[], None]) -> None:
    """Python's loops take an exception, TensorFlow's need their input, and sessions close."""
    cut_off()
    for session in _sessions_running(thread):
        session.close()
    for _ in range(10 * _GRACE):  # Again and again, since a bare `except` swallows one.
        if not _is_alive_after(thread, 0.1):
            return
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_Stop)
        )
