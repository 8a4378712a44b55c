"""One timed run: of taking batches, or of training steps and the wait before each."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from time import perf_counter, process_time
from typing import Any

import numpy as np
import psutil

from tfrkit._load.devices import wait_for_devices
from tfrkit._util.memory import keep_freed_memory
from tfrkit.bench.stopping import end_if_stopped

Step = Callable[[Any], dict[str, float]]
"""Trains on a batch, and returns the columns to record for that step."""


@dataclass(frozen=True)
class Run:
    examples: int
    seconds: float
    first_batch_s: float
    wait_median_ms: float
    wait_p99_ms: float
    cpu_s: float
    peak_memory_mb: float
    others_cpu: float
    stolen_cpu: float

    @property
    def examples_per_s(self) -> float:
        return self.examples / self.seconds


def time_run(
    batches: Iterable[Any], seconds: float, size: Callable[[Any], int], burst: int = 1
) -> Run:
    """Take batches from an endless stream for about `seconds`, counting examples with `size`.

    Left out are the first batch, which pays for starting threads and filling the shuffle buffer,
    and a warm-up a quarter as long, which drains what was prefetched meanwhile. Parallel calls
    tend to finish together, so batches are counted in whole bursts of `burst`.
    """
    others, start = watch_others(), perf_counter()
    stream = iter(batches)
    try:
        next(stream)
        wait_for_devices()
        first = perf_counter() - start
        keep_freed_memory()  # Or what an earlier entrant did to the allocator would count.
        _take(stream, seconds / 4, size, burst)
        cpu = process_time()
        examples, elapsed, waits, peak = _take(stream, seconds, size, burst)
        cpu = process_time() - cpu
    finally:
        if hasattr(stream, "close"):
            stream.close()  # The next run must not share the cores with this one's threads.
    median, slow = map(float, np.percentile(waits, [50, 99]) * 1000)
    return Run(examples, elapsed, first, median, slow, cpu, peak / 1e6, **others())


def _take(
    stream: Iterator[Any], seconds: float, size: Callable[[Any], int], burst: int
) -> tuple[int, float, list[float], int]:
    process, waits, examples, peak = psutil.Process(), list[float](), 0, 0
    start = now = look = perf_counter()
    while now - start < seconds or len(waits) % burst or not waits:
        end_if_stopped()
        asked = perf_counter()
        examples += size(next(stream))
        now = perf_counter()
        waits.append(now - asked)
        if now >= look:  # Asking for the memory in use takes as long as a fast batch.
            peak, look = max(peak, process.memory_info().rss), now + 0.02
    wait_for_devices()
    return examples, perf_counter() - start, waits, peak


def time_steps(
    batches: Iterable[Any], seconds: float, step: Step, burst: int
) -> list[dict[str, Any]]:
    """Train on an endless stream, warmed up as in `time_run`. Return a row for each step."""
    others = watch_others()
    with closing(iter(batches)) as stream:  # type: ignore[type-var]
        step(next(stream))
        keep_freed_memory()
        _train(stream, seconds / 4, step, burst=1)
        rows = _train(stream, seconds, step, burst)
    busy = others()
    return [row | busy for row in rows]


def _train(stream: Iterator[Any], seconds: float, step: Step, burst: int) -> list[dict[str, Any]]:
    wait_for_devices()
    rows: list[dict[str, Any]] = []
    start = done = perf_counter()
    while done - start < seconds or len(rows) % burst or not rows:
        end_if_stopped()
        asked = done
        batch = next(stream)
        ready = perf_counter()
        result = step(batch)
        done = perf_counter()
        times = {"start_s": asked - start, "wait_s": ready - asked, "step_s": done - ready}
        rows.append({"step": len(rows), **times, **result})
    return rows


def watch_others() -> Callable[[], dict[str, float]]:
    """Return a function that gives the shares of all cores that were taken from us since now.

    `others_cpu` went to other programs, and `stolen_cpu` to the host of a virtual machine.
    """

    def clocks() -> np.ndarray:
        times = psutil.cpu_times()._asdict()
        total = sum(value for name, value in times.items() if not name.startswith("guest"))
        programs = sum(times.get(name, 0) for name in ("user", "nice", "system"))
        return np.array([total, programs, times.get("steal", 0), process_time()])

    before = clocks()

    def shares() -> dict[str, float]:
        total, programs, stolen, ours = clocks() - before
        # The system's clock ticks a hundred times a second: too seldom to judge a short run.
        if total <= 0.2:
            return {"others_cpu": math.nan, "stolen_cpu": math.nan}
        others = max(programs - ours, 0)
        return {"others_cpu": float(others / total), "stolen_cpu": float(stolen / total)}

    return shares
