"""The stages that follow a reader in a pass. Closing one closes all that come before it."""

import itertools
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from tfrkit._load.loader.file_checks import CHECKED_BYTES, CompressionChecker, check_compressed
from tfrkit._load.readers.failures import explain
from tfrkit._load.readers.hand_over import Buffers, shared_array
from tfrkit._load.readers.plan import Pass, Plan
from tfrkit._records.shards import Shard, require_unchanged
from tfrkit._util.tensorflow import Batch, tf
from tfrkit.layouts import Layout


def with_arrays(batches: Pass) -> Pass:
    buffers = Buffers()

    def writable(value: Any) -> Any:
        if isinstance(value, tf.Tensor) and value.shape.rank == 4 and value.dtype.is_numeric:
            copy = buffers.empty(value.shape, value.dtype.as_numpy_dtype)
            copy[...] = shared_array(value)  # `.numpy()` would copy images to fresh memory.
            return copy
        return np.require(value.numpy() if hasattr(value, "numpy") else value, requirements="W")

    with closing(batches):
        yield from map(partial(tf.nest.map_structure, writable), batches)


def with_file_checks(batches: Pass, shards: Sequence[Shard], plan: Plan) -> Pass:
    """Raise `Error` if a compressed file is damaged, or any file changes."""
    # One file is checked just ahead of the reader. Several are read at once, so are checked first.
    if len(shards) > 1 and sum(shard.size for shard in shards) <= CHECKED_BYTES:
        check_compressed(shards)
    checker = CompressionChecker(shards)
    spacing = max(shard.spacing for shard in shards)

    def check(batch: Batch, count: int) -> Batch:
        checker.advance(spacing * plan.batch_size)
        if count % (256 * len(shards)) == 0:  # An endless pass has no last check.
            require_unchanged(shards)
        return batch

    with closing(checker), closing(batches):
        # Stay ahead of TensorFlow, which would allocate whatever length a record claims.
        checker.advance(spacing * plan.read_ahead)
        yield from map(check, batches, itertools.count(1))
        require_unchanged(shards)
        checker.advance()


def with_explained_errors(
    batches: Pass, shards: Sequence[Shard], layout: Layout, plan: Plan
) -> Pass:
    """Turn TensorFlow's errors into ones that name the file and the record."""
    delivered = 0

    def count(batch: Batch) -> Batch:
        nonlocal delivered
        delivered += 1
        return batch

    try:
        with closing(batches):
            yield from map(count, batches)
    except tf.errors.OpError as error:
        raise explain(error, shards, layout, plan, delivered) from None
