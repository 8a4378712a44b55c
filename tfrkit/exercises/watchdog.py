"""Running a learner's code so that the kernel outlives it."""

import ctypes
import gc
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any, TypeVar
from unittest import mock

import psutil

from tfrkit._graphs.adapter import showing_buffer_of
from tfrkit._graphs.stage_reader import read_pipeline
from tfrkit._util.tensorflow import tf
from tfrkit.exercises.stage_facts import gets_batches
from tfrkit.exercises.verdicts import Wrong

T = TypeVar("T")
PATIENCE = 20
"""Seconds. It decides only when to give up: a right answer takes a small part of it."""
NEVER_ENDS = "never ends"
HUGE_BUFFER = 2_000_000
"""A shuffle buffer of this size counts as large enough for any dataset, and too large to fill."""
_MOST_RECORDS, _MOST_BATCHES = 10_000, 500
"""More than any input that a check reads can give."""
_MOST_GROWTH, _GRACE = 1.5e9, 3
_THREAD = "exercise"


class _Stop(SystemExit):
    """A thread ends on this without a word."""


class _Clock:
    """Seconds since it was made, without garbage collection.

    Freeing an earlier cell's iterator waits for its autotuner, which is not the answer's fault.
    """

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._paused_at: float | None = None

    def on_collection(self, phase: str, details: dict[str, int]) -> None:
        if phase == "start":
            self._paused_at = time.monotonic()
        elif self._paused_at is not None:
            self._start += time.monotonic() - self._paused_at
            self._paused_at = None

    def seconds(self) -> float:
        return (self._paused_at or time.monotonic()) - self._start


@contextmanager
def _small_shuffle_buffers() -> Iterator[None]:
    """Make an answer's shuffles run with small buffers. Their stages show the size that it gave.

    An iterator allocates all its slots at once, 24 GB for 10**9, and nothing can interrupt that.
    """
    usual = tf.data.Dataset.shuffle

    @wraps(usual)
    def shuffle(dataset: tf.data.Dataset, buffer_size: Any, *others: Any, **options: Any) -> Any:
        as_written = usual(dataset, buffer_size, *others, **options)
        if threading.current_thread().name != _THREAD:
            return as_written
        size = tf.get_static_value(buffer_size)  # None if a traced function computes it.
        is_endless = tf.get_static_value(dataset.cardinality()) == tf.data.INFINITE_CARDINALITY
        if is_endless and size is not None and not 0 <= size < HUGE_BUFFER:
            raise Wrong(
                NEVER_ENDS,
                "No result. `shuffle` gives nothing until its buffer is full or its input ends. "
                "This buffer is too large to fill, and its input is endless.",
            )
        holds_batches = tf.executing_eagerly() and gets_batches(read_pipeline(as_written))
        most = _MOST_BATCHES if holds_batches else _MOST_RECORDS
        if size is not None and size <= most:
            return as_written
        slots = tf.minimum(tf.cast(buffer_size, tf.int64), most)
        return showing_buffer_of(as_written, usual(dataset, slots, *others, **options))

    with mock.patch.object(tf.data.Dataset, "shuffle", shuffle):
        yield


@_small_shuffle_buffers()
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

    thread = threading.Thread(target=run, name=_THREAD, daemon=True)
    clock, most = _Clock(), process.memory_info().rss + _MOST_GROWTH
    gc.callbacks.append(clock.on_collection)
    try:
        thread.start()
        while _is_alive_after(thread, 0.02):
            if process.memory_info().rss > most:
                why = "It kept using more memory"
                break
            if clock.seconds() > seconds:
                why = f"It was still running after {seconds} seconds"
                break
        else:
            if raised:
                raise raised.pop()
            return returned.pop()
    finally:  # Also after Ctrl-C.
        gc.callbacks.remove(clock.on_collection)
        if thread.is_alive():
            _stop(thread, cut_off)
    left = " It could not be stopped: restart the kernel." if thread.is_alive() else ""
    raise Wrong(NEVER_ENDS, f"No result. {why}.{left}")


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
    for _ in range(10 * _GRACE):  # Again and again, since a bare `except` swallows one.
        for session in _sessions_running(thread):
            session.close()
        if not _is_alive_after(thread, 0.1):
            return
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_Stop)
        )
