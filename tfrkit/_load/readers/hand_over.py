"""Handing batches over from NumPy to TensorFlow without a copy."""

import math
import weakref
from collections import deque
from collections.abc import Iterable
from contextlib import closing
from functools import lru_cache
from typing import Any

import numpy as np

from tfrkit._load.readers.joining import length_of
from tfrkit._load.readers.plan import Pass, Plan
from tfrkit._util.tensorflow import HOST, Batch, tf

ALIGNMENT = 64  # TensorFlow's kernels abort on memory that is aligned to less.


class Buffers:
    """Aligned arrays whose memory is used again, but only once nothing can see it any more.

    Fresh memory costs a page fault for every 4 kB, which is more than it costs to fill.
    """

    def __init__(self) -> None:
        # Only recent sizes are kept, or images of mixed sizes would each leave a buffer behind.
        self._free_of = lru_cache(32)(lambda size: deque[memoryview](maxlen=16))

    def empty(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        if dtype in ("string", object):
            return np.empty(shape, object)
        size = math.prod(shape) * np.dtype(dtype).itemsize
        free = self._free_of(size)
        try:
            memory = free.pop()
        except IndexError:
            memory = aligned_bytes(size).data
        # Every view of this array, and every tensor made from one, keeps it alive.
        flat = np.frombuffer(memory, dtype)
        weakref.finalize(flat, _give_back, weakref.ref(free), memory).atexit = False
        return flat.reshape(shape)


def aligned_bytes(size: int) -> np.ndarray:
    block = np.empty(size + ALIGNMENT, np.uint8)
    start = -block.ctypes.data % ALIGNMENT
    return block[start : start + size]


def _give_back(free: weakref.ref[deque[memoryview]], memory: memoryview) -> None:
    if (waiting := free()) is not None:
        waiting.append(memory)


def hand_over(array: np.ndarray) -> tf.Tensor:
    """Return a tensor on the array's own memory, if possible. `convert_to_tensor` is slower."""
    if array.dtype.kind not in "fiu" or not array.size:
        with tf.device(HOST):
            return tf.convert_to_tensor(array)
    if not array.flags.carray or array.ctypes.data % ALIGNMENT:
        copy = aligned_bytes(array.nbytes).view(array.dtype).reshape(array.shape)
        copy[...] = array
        array = copy
    return tf.experimental.dlpack.from_dlpack(array.__dlpack__())


def shared_array(tensor: tf.Tensor) -> np.ndarray:
    """Return a read-only array on the tensor's memory, where `.numpy()` would copy."""
    is_plain = tensor.dtype.is_integer or tensor.dtype in (tf.float32, tf.float64)
    return np.asarray(memoryview(tensor)) if is_plain else tensor.numpy()


def as_tensors(batch: dict[str, Any]) -> Batch:
    return {name: hand_over(x) if isinstance(x, np.ndarray) else x for name, x in batch.items()}


def with_tensors(batches: Pass) -> Pass:
    # Such stages use `map`, as a loop's variable would keep a batch that the caller let go of.
    with closing(batches):
        yield from map(as_tensors, batches)


def rebatched(batches: Iterable[dict[str, np.ndarray]], plan: Plan) -> Pass:
    """Yield batches of the plan's size, given batches of that size or less."""
    size = plan.batch_size
    held: dict[str, np.ndarray] = {}
    for batch in batches:
        if held:
            batch = {name: np.concatenate([held[name], batch[name]]) for name in held}
        held = batch
        count = length_of(held)
        if count >= size:
            yield {name: x[:size] for name, x in held.items()}
            held = {name: x[size:] for name, x in held.items()} if count > size else {}
    if held and not plan.drop_remainder:
        yield held
