"""Handling several small batches as one, and the threads that share that work.

A call into NumPy or TensorFlow can cost as much as a small batch does. So the indexed reader and
the cache fetch, augment and hand over joined batches, which are cut apart at the end.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

from tfrkit._load.readers.plan import Pass, Plan
from tfrkit._load.readers.sampler import Seeds
from tfrkit._util.tensorflow import Batch, tf
from tfrkit._util.threads import CORES

VALUES_TO_SCALE = 2**21
"""This many values are worth a task. Many more would fall out of the processor's cache."""
VALUES_TO_AUGMENT = 6 * 2**20
"""This is 24 MB of floats. From 32 MB, each result would need fresh memory."""
_MOST_BATCHES = 32

_WORKERS = {
    "small": 1,  # One thread keeps up with the caller, who gathers the next task.
    "scale": min(CORES, 8),
    "augment": min(CORES + 1, 8),
    "decode": min(CORES + 2, 16),
}


def batches_at_once(plan: Plan, values_per_example: int, values_per_task: int) -> int:
    """Return how many batches to join for one task."""
    if plan.threads == 1:
        return 1
    fitting = values_per_task // (plan.batch_size * values_per_example)
    return min(max(fitting, 1), _MOST_BATCHES)


def workers_for(plan: Plan, work: str) -> int:
    """Return the number of background threads for a kind of work in `_WORKERS`."""
    if plan.threads == 1:
        return 0
    return plan.threads or _WORKERS[work]


def length_of(batch: dict[str, Any]) -> int:
    return next(iter(batch.values())).shape[0]


def with_length(spec: Batch, length: int | None) -> Batch:
    return {name: tf.TensorSpec([length, *x.shape[1:]], x.dtype) for name, x in spec.items()}


def cut_apart(joined: dict[str, Any], batch_size: int) -> Iterator[dict[str, Any]]:
    for start in range(0, length_of(joined), batch_size):
        yield {name: values[start : start + batch_size] for name, values in joined.items()}


def read_joined(read: Callable[[Plan, Seeds], Pass], plan: Plan, seeds: Seeds, count: int) -> Pass:
    """Yield a reader's batches with `count` of them in each element. The last may have fewer."""
    if count == 1:
        yield from read(plan, seeds)
        return
    larger = replace(plan, batch_size=count * plan.batch_size, drop_remainder=False)
    with closing(read(larger, seeds)) as batches:
        for joined in batches:
            length = length_of(joined)
            if plan.drop_remainder:
                length -= length % plan.batch_size
            if length:
                yield {name: values[:length] for name, values in joined.items()}
