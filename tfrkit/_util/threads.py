"""Work in background threads."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
PARALLEL_CALLS = min(CORES + 2, 32)
"""With a few more calls than cores, no core idles while a map hands over a result."""
QUEUE_THREADS = min(CORES, 8)


def parallel_map(
    work: Callable[..., Result], jobs: Iterable[tuple[Any, ...]], workers: int
) -> Generator[Result, None, None]:
    """`work(*job)` for each job, in order, with `workers` threads running ahead of the caller.

    The jobs themselves are drawn in the caller's thread.
    """
    if not workers:
        for job in jobs:
            yield work(*job)
        return
    pool = ThreadPoolExecutor(workers)
    running: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            running.append(pool.submit(work, *job))
            if len(running) > workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
