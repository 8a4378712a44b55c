"""Taking elements from a dataset that may be slow, endless, empty, failing or stuck."""

import atexit
import math
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from time import perf_counter, process_time
from typing import Any

import numpy as np

from tfrkit._graphs import adapter
from tfrkit._util.arrays import equal_values, size_in_bytes
from tfrkit._util.budget import Budget
from tfrkit._util.errors import error_text
from tfrkit._util.tensorflow import tf

_threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


@dataclass
class Reading:
    elements: list[Any] = field(default_factory=list)
    """The first few, as many as were asked for."""
    times: list[float] = field(default_factory=list)
    """When each element came, in seconds from the start."""
    cpu_times: list[float] = field(default_factory=list)
    """The same by the CPU time of all threads, which stands still while other programs run."""
    ended: bool = False
    error: Exception | None = None
    last_wait: float = 0
    """If time ran out, how long it had been waiting for the next element."""

    @property
    def count(self) -> int:
        return len(self.times)

    @property
    def seconds_each(self) -> float:
        return _each(self.times)

    @property
    def cpu_seconds_each(self) -> float:
        return _each(self.cpu_times)


def _each(times: list[float]) -> float:
    """Without the first quarter, which pays for starting up and drains what was read ahead."""
    if len(times) < 2:
        return times[0] if times else math.nan
    first = (len(times) - 1) // 4
    return (times[-1] - times[first]) / (len(times) - 1 - first)


def read(
    dataset: tf.data.Dataset,
    budget: Budget,
    *,
    seconds: float = math.inf,
    least: int = 1,
    most: float = math.inf,
    keep: int = 0,
    use: Callable[[Any], object] | None = None,
) -> Reading:
    """Take elements for `seconds` after the first, and give up when the budget is spent.

    Args:
        least, most: how many to take, whatever `seconds` says.
        keep: how many to return.
        use: called with each element, on the clock. It is never called after this returns.
    """
    reading, canceller, spec = Reading(), adapter.Canceller(), dataset.element_spec
    done, given_up, in_use = threading.Event(), threading.Event(), threading.Lock()

    def take(stream: Iterator[list[tf.Tensor]]) -> None:
        start, cpu_start, times = perf_counter(), process_time(), reading.times
        for tensors in stream:
            with in_use:
                if given_up.is_set():
                    return
                if use:
                    use(adapter.as_element(spec, tensors))
                if len(times) < keep:
                    reading.elements.append(adapter.as_element(spec, tensors))
                reading.cpu_times.append(process_time() - cpu_start)
                times.append(perf_counter() - start)
            if len(times) >= most or (len(times) >= least and times[-1] - times[0] > seconds):
                return
        reading.ended = not given_up.is_set()

    def run() -> None:
        # Closing an iterator waits for the autotuner to wake, which the caller need not do.
        with closing(canceller.iterate(dataset)) as stream:
            try:
                take(stream)
            except Exception as error:
                reading.error = None if given_up.is_set() else error.with_traceback(None)
            finally:
                done.set()

    if not budget.left:
        return reading
    # Python code in the pipeline cannot be cancelled. If it blocks, its thread is left behind.
    thread = threading.Thread(target=run, name="tfrkit-diagnose", daemon=True)
    thread.start()
    _threads.add(thread)
    started = perf_counter()
    try:
        if not done.wait(budget.left):
            reading.last_wait = perf_counter() - started - max(reading.times, default=0)
    finally:
        given_up.set()
        with in_use:
            pass  # Wait for a call of `use` that has begun.
        canceller.cancel()
        thread.join(0.02)
    return reading


@atexit.register
def wait_for_threads(seconds: float = 3) -> None:
    """A thread that is inside TensorFlow while Python shuts down can crash it."""
    budget = Budget(seconds)
    for thread in list(_threads):
        thread.join(budget.left)


def describe(error: Exception) -> str:
    return error_text(error).rstrip(". ")


def arrays_in(element: Any) -> list[np.ndarray]:
    """Its values. A dataset inside an element has none."""
    if any(isinstance(part, tf.data.Dataset) for part in tf.nest.flatten(element)):
        return []
    parts = tf.nest.flatten(element, expand_composites=True)
    return [np.asarray(part.numpy()) for part in parts if part is not None]


def bytes_in(element: Any) -> int:
    return sum(map(size_in_bytes, arrays_in(element)))


def are_equal(one: Any, other: Any, *, values: bool = True) -> bool:
    """Whether two elements are the same, up to float rounding."""
    ones, others = arrays_in(one), arrays_in(other)
    if [array.shape for array in ones] != [array.shape for array in others]:
        return False
    pairs = zip(ones, others, strict=True)
    return not values or all(equal_values(a, b, 1e-6).all() for a, b in pairs)
