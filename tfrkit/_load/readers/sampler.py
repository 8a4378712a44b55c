"""Which records a pass holds, and which seeds it uses. Every reader takes both from here.

Records are chosen by their number in the whole source. Seeds follow from `load`'s seed and the
number of the pass. Neither depends on the reader, on its threads, or on how far a pass was read.
"""

import itertools
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tfrkit._load.readers.plan import Plan
from tfrkit._records.shards import Shard, count_records
from tfrkit._records.splits import selection_for
from tfrkit._util.errors import Error
from tfrkit._util.progress import progress_bar
from tfrkit._util.tensorflow import HOST, tf


def choose_records(shards: Sequence[Shard], plan: Plan) -> list[Shard]:
    """Return the files to read for `split` and `shard`, each marked with its records to keep.

    A worker gets whole files if their number divides evenly and there is no range. Otherwise it
    gets every n-th record of the source, or of the range.
    """
    index, workers = plan.shard or (0, 1)
    if not plan.percentages and len(shards) % workers == 0:
        return list(shards[index::workers])
    if plan.percentages or any(shard.lost for shard in shards):
        return _choose_by_number(shards, plan)

    # A reader skips to every n-th record faster than it follows a list. Each file's count says
    # where the next file starts, so the last one need not be counted.
    starts: dict[str, int] = {}
    for shard, first in zip(shards, _first_numbers(shards[:-1]), strict=True):
        # A queue knows a file by its name, so one that is named twice keeps its first start.
        starts.setdefault(shard.path, int(index - first) % workers)
    chosen = [replace(shard, start=starts[shard.path], step=workers) for shard in shards]
    chosen = [shard for shard in chosen if count_records([shard], most=1)]
    if not chosen:
        cause = f"shard={plan.shard} would get no records."
        raise Error(cause, cure="Ask for fewer partitions.", path=shards[0].name)
    return chosen


def _choose_by_number(shards: Sequence[Shard], plan: Plan) -> list[Shard]:
    """Choose by the numbers that records had before any damage, so that a loss moves no other."""
    if plan.percentages and len({os.path.realpath(shard.name) for shard in shards}) < len(shards):
        cause = "a file is in the source twice, so its records would fall in two splits."
        raise Error(cause, cure="Name each file once.", path=shards[0].name)
    *firsts, total = _first_numbers(shards)
    in_range = np.flatnonzero(selection_for(total, plan.percentages or ((0, 100),)))
    index, workers = plan.shard or (0, 1)
    is_chosen = np.zeros(total, bool)
    is_chosen[in_range[index::workers]] = True

    chosen = []
    for shard, flags in zip(shards, np.split(is_chosen, firsts[1:]), strict=True):
        flags = np.delete(flags, shard.lost)
        if flags.any():
            chosen.append(replace(shard, selection=flags.tobytes()))
    if not chosen:
        wanted = f"shard={plan.shard}"
        if plan.percentages:
            wanted = " and ".join(f"{low:g}% to {high:g}%" for low, high in plan.percentages)
        cause = f"{wanted} of {total:,} records is none."
        raise Error(
            cause, cure="Widen the range, or ask for fewer partitions.", path=shards[0].name
        )
    return chosen


def _first_numbers(shards: Sequence[Shard]) -> list[int]:
    """Return the number of each file's first record, and then the total. Lost records count."""
    with progress_bar(shards, show=None, label="Count", unit=" files", delay=2) as bar:
        return [0, *itertools.accumulate(shard.count() + len(shard.lost) for shard in bar)]


def split_seed(seed: int, purpose: str) -> int:
    """Derive a seed for one purpose, so that no two random choices move together."""
    sequence = np.random.SeedSequence([seed, zlib.crc32(purpose.encode())])
    return int(sequence.generate_state(1)[0] >> 1)


@dataclass(frozen=True)
class Seeds:
    """The seeds of one pass. Without a seed, every choice is random."""

    seed: int | None = None
    """The seed that was given to `load`."""
    pass_number: int = 0
    shift: int | tf.Tensor = 0
    """TensorFlow's seeds are those of the first pass plus this. See `Sampler`."""
    epoch: int | None = None
    """This is set by a reader that starts again for each epoch."""

    def for_numpy(self) -> int | None:
        """Return the seed that shuffles record numbers."""
        if self.seed is None:
            return None
        return split_seed(split_seed(self.seed, f"pass {self.pass_number}"), "records")

    def of(self, purpose: str) -> Any:
        """Return TensorFlow's seed for a purpose such as "files" or "records", or None."""
        if self.seed is None:
            return None
        seed = split_seed(self.seed, "pass 0")
        if self.epoch is not None:
            seed = split_seed(seed, f"epoch {self.epoch}")
        seed = (split_seed(seed, purpose) + self.shift) % 2**31
        return _SeedInGraph(seed) if tf.is_tensor(seed) else seed

    def stream(self, purpose: str, at_once: int = 1) -> tf.data.Dataset:
        """Return endless stateless seeds: one to "augment" each batch, or "crop" each example."""
        numbers = tf.data.Dataset.random(self.of(purpose), rerandomize_each_iteration=True)
        return numbers.batch(2 * at_once, drop_remainder=True)

    def with_crops(
        self, tasks: Iterable[tuple[Any, ...]], length: int
    ) -> Iterator[tuple[Any, ...]]:
        """Add the stream's seeds to each task, which starts with up to `length` record numbers."""
        with tf.device(HOST):
            stream = self.stream("crop", length).as_numpy_iterator()
        for task, seeds in zip(tasks, stream, strict=False):
            yield *task, seeds.reshape(-1, 2)[: len(task[0])]


@dataclass(frozen=True)
class _SeedInGraph:
    """A tensor as a seed. After `tf.random.set_seed(0)`, TensorFlow fails on a bare one."""

    tensor: tf.Tensor

    def __mod__(self, limit: int) -> Self:
        return replace(self, tensor=self.tensor % limit)

    def __tf_tensor__(self, dtype: Any = None, name: Any = None) -> tf.Tensor:
        return self.tensor


class Sampler:
    """Gives the passes of one `load` their seeds, in turn.

    A dataset must find the seeds of its next pass without Python, and it cannot count: all that it
    keeps from one iteration to the next, and in a checkpoint, is the state of its random numbers.
    So pass n shifts its seeds by the n-th number of a fixed random sequence, in every reader.
    """

    def __init__(self, seed: int | None) -> None:
        self._seed = seed
        self._pass_numbers = itertools.count()
        self._draws: dict[str, tuple[int, tf.data.Dataset]] = defaultdict(_draws)

    def next_seeds(self, uses_tensorflow: bool) -> Seeds:
        """Return the seeds of the next pass that runs in Python."""
        number = next(self._pass_numbers)
        if self._seed is None or not uses_tensorflow:
            return Seeds(self._seed, number)
        first, draws = self._draws["Python"]
        return Seeds(self._seed, number, int(draws.get_single_element()) - first)

    def dataset(self, build: Callable[[Seeds], tf.data.Dataset]) -> tf.data.Dataset:
        """Return a dataset whose n-th iteration is `build(seeds)`, with the seeds of pass n.

        Left to itself, a seeded dataset reshuffles for each epoch that it begins, and how many a
        pass begins depends on how far it happened to read ahead.
        """
        if self._seed is None:
            return build(Seeds())
        first, draws = self._draws["datasets"]

        @tf.autograph.experimental.do_not_convert
        def one_pass(draw: tf.Tensor) -> tf.data.Dataset:
            return build(Seeds(self._seed, shift=draw - first))

        passes = draws.flat_map(one_pass)
        passes.tfrkit_stages = lambda: build(Seeds(self._seed))  # For `diagnose` to look at.
        # A checkpoint does save a shuffle inside flat_map, but by default TensorFlow refuses to.
        options = tf.data.Options()
        options.experimental_external_state_policy = tf.data.experimental.ExternalStatePolicy.WARN
        return passes.with_options(options)


def _draws() -> tuple[int, tf.data.Dataset]:
    """Return the sequence's first number, and a dataset that gives its next in each iteration."""

    def sequence() -> tf.data.Dataset:
        one_draw = tf.data.Dataset.random(1, rerandomize_each_iteration=True).take(1)
        # A shuffle opens its input late, so an unused iterator draws nothing. Keras makes those.
        return one_draw.shuffle(1, seed=1)

    with tf.init_scope(), tf.device(HOST):
        return int(sequence().get_single_element()), sequence()


def in_order(numbers: np.ndarray, plan: Plan, seeds: Seeds, length: int) -> Iterator[np.ndarray]:
    """Yield the record numbers of a pass, `length` at a time, for a reader with random access.

    Shuffling the numbers shuffles the whole dataset, with no buffer of records.
    """
    random = np.random.default_rng(seeds.for_numpy())
    waiting = numbers[:0]
    for _ in plan.epoch_numbers():
        epoch = random.permutation(numbers) if plan.shuffle else numbers
        waiting = np.concatenate([waiting, epoch])
        while len(waiting) >= length:
            yield waiting[:length]
            waiting = waiting[length:]
    if plan.drop_remainder:
        waiting = waiting[: len(waiting) - len(waiting) % plan.batch_size]
    if len(waiting):
        yield waiting
