"""The stages that follow a reader in a pass. Closing one closes all that come before it."""

import atexit
import itertools
import time
import weakref
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tfrkit._tensorflow import Batch, tf
from tfrkit.augment import Augmentation
from tfrkit.devices import placed
from tfrkit.layouts import Layout
from tfrkit.loader.file_checks import CHECKED_BYTES, CompressionChecker, check_compressed
from tfrkit.readers.failures import explain
from tfrkit.readers.hand_over import as_tensors
from tfrkit.readers.plan import Pass, Plan
from tfrkit.readers.protocol import Reader
from tfrkit.records.shards import Shard, require_unchanged

_open_passes: weakref.WeakSet[Pass] = weakref.WeakSet()


def joined(reader: Reader, plan: Plan, at_once: int) -> Pass:
    """The reader's batches, with `at_once` of them in each element. The last may have fewer."""
    if at_once == 1:
        yield from reader.read(plan)
        return
    size = plan.batch_size
    with closing(
        reader.read(replace(plan, batch_size=at_once * size, drop_remainder=False))
    ) as runs:
        for run in runs:
            length = len(next(iter(run.values())))
            if kept := length - length % size if plan.drop_remainder else length:
                yield {name: x[:kept] for name, x in run.items()}


def with_tensors(batches: Pass) -> Pass:
    # Here and below, `map`: a loop's variable would keep a batch alive that the caller let go of.
    with closing(batches):
        yield from map(as_tensors, batches)


def with_arrays(batches: Pass) -> Pass:
    def writable(value: Any) -> Any:
        return np.require(value.numpy() if hasattr(value, "numpy") else value, requirements="W")

    with closing(batches):
        yield from map(partial(tf.nest.map_structure, writable), batches)


def on_device(batches: Pass, finish: Augmentation, plan: Plan) -> Pass:
    with closing(batches):
        yield from placed(batches, finish, plan)


def with_file_checks(batches: Pass, shards: Sequence[Shard], plan: Plan) -> Pass:
    """Raise `Error` if a compressed file is damaged, or any file changes."""
    # One file is checked just ahead of the reader. Several are read at once, so are checked first.
    if len(shards) > 1 and sum(shard.size for shard in shards) <= CHECKED_BYTES:
        check_compressed(shards)
    checker = CompressionChecker(shards)

    def check(batch: Batch, count: int) -> Batch:
        checker.advance(plan.records_per_batch)
        if count % (256 * len(shards)) == 0:  # An endless pass has no last check.
            require_unchanged(shards)
        return batch

    with closing(checker), closing(batches):
        # Ahead of TensorFlow, which would allocate whatever length a record claims.
        checker.advance(plan.read_ahead)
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


def closed_at_exit(batches: Pass) -> Pass:
    """Threads that are inside TensorFlow while Python shuts down can crash or hang it."""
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
