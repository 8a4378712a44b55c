"""One timed run."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from time import perf_counter, process_time
from typing import Any

import numpy as np
import psutil

from tfrkit.devices import wait_for_devices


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
        _take(stream, seconds / 4, size, burst)
        cpu = process_time()
        examples, elapsed, waits, peak = _take(stream, seconds, size, burst)
        cpu = process_time() - cpu
    finally:
        if hasattr(stream, "close"):
            stream.close()  # The next run must not share the cores with this one's threads.
    median, slow = map(float, np.percentile(waits, [50, 99]) * 1000)
    return Run(examples, elapsed, first, median, slow, cpu, peak / 1e6, others())


def _take(
    stream: Iterator[Any], seconds: float, size: Callable[[Any], int], burst: int
) -> tuple[int, float, list[float], int]:
    process, waits, examples, peak = psutil.Process(), list[float](), 0, 0
    start = now = look = perf_counter()
    while now - start < seconds or len(waits) % burst or not waits:
        asked = perf_counter()
        examples += size(next(stream))
        now = perf_counter()
        waits.append(now - asked)
        if now >= look:  # Asking for the memory in use takes as long as a fast batch.
            peak, look = max(peak, process.memory_info().rss), now + 0.02
    wait_for_devices()
    return examples, perf_counter() - start, waits, peak


def watch_others() -> Callable[[], float]:
    """A function that gives the share of all cores that other programs have taken since now."""

    def clocks() -> np.ndarray:
        times = psutil.cpu_times()._asdict()
        total = sum(value for name, value in times.items() if not name.startswith("guest"))
        return np.array([total, times["idle"] + times.get("iowait", 0), process_time()])

    before = clocks()

    def share() -> float:
        total, idle, ours = clocks() - before
        # The system's clock ticks a hundred times a second: too seldom to judge a short run.
        return float(max(total - idle - ours, 0) / total) if total > 0.2 else math.nan

    return share
