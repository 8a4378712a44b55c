"""Handing batches over: to TensorFlow without a copy, and to the caller ahead of time."""

import math
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from tfrkit._tensorflow import HOST, Batch, tf
from tfrkit.readers.plan import Plan

Result = TypeVar("Result")
_ALIGNMENT = 64  # TensorFlow's kernels abort on memory that is aligned to less.


class Buffers:
    """Aligned arrays whose memory is used again, but only once nothing can see it any more.

    Fresh memory costs a page fault for every 4 kB, which is more than it costs to fill.
    """

    def __init__(self) -> None:
        self._free: dict[int, deque[memoryview]] = defaultdict(lambda: deque(maxlen=4))

    def empty(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        free = self._free[size]
        try:
            memory = free.pop()
        except IndexError:
            memory = _aligned(size).data
        # Every view of this array, and every tensor made from one, keeps it alive.
        flat = np.frombuffer(memory, dtype)
        weakref.finalize(flat, _give_back, weakref.ref(free), memory).atexit = False
        return flat.reshape(shape)


def _aligned(size: int) -> np.ndarray:
    block = np.empty(size + _ALIGNMENT, np.uint8)
    start = -block.ctypes.data % _ALIGNMENT
    return block[start : start + size]


def _give_back(free: weakref.ref[deque[memoryview]], memory: memoryview) -> None:
    if (waiting := free()) is not None:
        waiting.append(memory)


def hand_over(array: np.ndarray) -> tf.Tensor:
    """A tensor on the array's own memory, where possible. `convert_to_tensor` is far slower."""
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiu" or not array.size:
        with tf.device(HOST):
            return tf.convert_to_tensor(array)
    if not array.flags.carray or array.ctypes.data % _ALIGNMENT:
        copy = _aligned(array.nbytes).view(array.dtype).reshape(array.shape)
        copy[...] = array
        array = copy
    return tf.experimental.dlpack.from_dlpack(array.__dlpack__())


def as_tensors(arrays: dict[str, np.ndarray]) -> Batch:
    return {name: hand_over(array) for name, array in arrays.items()}


def ahead(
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


def rebatched(batches: Iterable[Batch], plan: Plan) -> Generator[Batch, None, None]:
    """Batches of the plan's size, from batches of that size or less."""
    held: Batch = {}
    for batch in batches:
        with tf.device(HOST):  # Never yield in this block: the caller would run inside it.
            held = {name: tf.concat([held[name], batch[name]], 0) for name in held} or batch
            count = len(next(iter(held.values())))
            if count < plan.batch_size:
                continue
            whole = {name: x[: plan.batch_size] for name, x in held.items()}
            rest = {name: x[plan.batch_size :] for name, x in held.items()}
        held = rest if count > plan.batch_size else {}
        yield whole
    if held and not plan.drop_remainder:
        yield held
