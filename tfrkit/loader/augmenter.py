"""Augmenting in threads, for a reader that does not augment."""

from contextlib import closing
from itertools import repeat

import numpy as np

from tfrkit._tensorflow import HOST, Batch, tf
from tfrkit._util.threads import CORES, parallel_map
from tfrkit.augment.steps import Augmentation
from tfrkit.readers.plan import Pass, Plan


class Augmenter:
    """A call costs as much as a small batch does, so it may take `at_once` batches, joined."""

    def __init__(self, augment: Augmentation, spec: Batch, batch_size: int, at_once: int) -> None:
        self._batch_size, self.at_once = batch_size, at_once
        # glibc hands freed memory back, to be paged in again for the next batch, unless it has
        # seen a larger block freed. This is about the largest that it takes note of.
        np.empty(2**25 - 2**16, np.uint8)
        self._one = tf.function(augment).get_concrete_function(spec, tf.TensorSpec([2], tf.int64))
        self.spec = tf.nest.map_structure(tf.type_spec_from_value, self._one.structured_outputs)
        if at_once > 1:
            inputs = with_length(spec, at_once * batch_size), tf.TensorSpec([at_once, 2], tf.int64)
            self._joined = tf.function(augment).get_concrete_function(*inputs)
            split = tf.function(lambda *x: self._split(self._joined(*x)), autograph=False)
            self._joined_then_split = split.get_concrete_function(*inputs)

    def __call__(self, runs: Pass, plan: Plan, keep_joined: bool) -> Pass:
        """Each of `runs` is `at_once` batches joined, except that the last may be fewer."""
        workers = 0 if plan.threads == 1 else plan.threads or min(CORES + 1, 8)
        seeds = plan.seeds() if self.at_once == 1 else plan.seeds().batch(self.at_once)
        jobs = zip(runs, seeds, repeat(keep_joined))
        with closing(runs), closing(parallel_map(self._augment, jobs, workers)) as results:
            for batches in results:
                while batches:
                    yield batches.pop(0)

    def _augment(self, run: Batch, seeds: tf.Tensor, keep_joined: bool) -> list[Batch]:
        with tf.device(HOST):
            if self.at_once == 1:
                return [self._one(run, seeds)]
            if length_of(run) < self.at_once * self._batch_size:
                return list(map(self._one, self._split(run), seeds))
            return (
                [self._joined(run, seeds)] if keep_joined else self._joined_then_split(run, seeds)
            )

    def _split(self, run: Batch) -> list[Batch]:
        size = self._batch_size
        starts = range(0, length_of(run), size)
        return [{name: x[start : start + size] for name, x in run.items()} for start in starts]


def length_of(batch: Batch) -> int:
    return next(iter(batch.values())).shape[0]


def with_length(spec: Batch, length: int | None) -> Batch:
    return {name: tf.TensorSpec([length, *x.shape[1:]], x.dtype) for name, x in spec.items()}
