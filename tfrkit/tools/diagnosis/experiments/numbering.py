"""A copy of a pipeline that passes on its examples' numbers, in place of the examples.

It has the user's shuffles, seeds, caches, cuts and batches, and decodes nothing, so whole epochs
take milliseconds. Large data is scaled down, with its buffers and counts.
"""

from typing import NamedTuple

import numpy as np

from tfrkit._graphs import adapter
from tfrkit._graphs.adapter import Dataset
from tfrkit._graphs.effects import HIDDEN, RANDOM, Effect
from tfrkit._graphs.stage import BATCHING, CUTTING, ONE_TO_ONE, READING, Stage
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis.chain import FILLED_CACHE
from tfrkit.tools.diagnosis.experiments.hidden_order import has_new_order, shuffles_inside
from tfrkit.tools.diagnosis.experiments.lab import Lab, once_for_each_stage

_MOST, _UNCOUNTED = 2000, 1000
_REORDERING = (*BATCHING, *CUTTING, "cache", "ignore_errors", "shuffle", "unbatch")
FOLLOWED = (*ONE_TO_ONE, *_REORDERING, "filter", "repeat", "zip")


class NumberedDataset(NamedTuple):
    dataset: Dataset
    scale: float
    """How many numbers it has for each real example."""


class Numbering:
    """Makes such copies. A `repeat` is left out, so each pass is an epoch."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self.of = once_for_each_stage(self._make)

    def epoch(self, stage: Stage) -> np.ndarray:
        """Return the numbers of the next pass."""
        return flat(elements_of(self._lab, self.of(stage).dataset))

    def _make(self, stage: Stage) -> NumberedDataset:
        if not is_followed(self._lab, stage):
            return self._source(stage)
        numbers, scale = self.of(self._lab.main_input(stage))
        if stage.op in READING:
            return self._records(stage, numbers, scale)
        if stage.op == "filter":
            return NumberedDataset(self._filtered(stage, numbers), scale)
        if stage.op in _REORDERING and not counts_steps(self._lab, stage):
            numbers = reordered(self._lab, stage, numbers, scale)
        return NumberedDataset(numbers, scale)

    def _source(self, stage: Stage) -> NumberedDataset:
        count = self._lab.count(stage)
        count = self._assumed_count() if count is None else count
        scale = min(_MOST / max(count, 1), 1)
        numbers = self._shuffled_like(stage, Dataset.range(min(count, _MOST)), scale)
        return NumberedDataset(numbers, scale)

    def _assumed_count(self, files: int = 1) -> int:
        """Data that could not be counted is taken to reach past every cut."""
        cuts = [x for x, _ in self._lab.stages("take", "skip") if not counts_steps(self._lab, x)]
        return max([_UNCOUNTED * files, *(2 * cut.arguments["count"] for cut in cuts)])

    def _shuffled_like(self, stage: Stage, numbers: Dataset, scale: float) -> Dataset:
        if stage.op == "concatenate" and (count := self._lab.count(stage.inputs[0])):
            first = self._shuffled_like(stage.inputs[0], numbers.take(round(count * scale)), scale)
            rest = self._shuffled_like(stage.inputs[1], numbers.skip(round(count * scale)), scale)
            return first.concatenate(rest)
        return numbers.shuffle(_MOST) if is_reshuffled_within(self._lab, stage) else numbers

    def _records(self, reader: Stage, files: Dataset, scale: float) -> NumberedDataset:
        """Give each file as many records as the average one has."""
        file_count = self._lab.count(reader.inputs[0]) or 1
        real = (self._lab.count(reader) or self._assumed_count(file_count)) / file_count
        length = round(np.clip(_MOST / max(file_count * scale, 1), 1, max(real, 1)))
        seed = None if has_new_order(self._lab, reader) else 0

        @tf.autograph.experimental.do_not_convert
        def records(file: tf.Tensor) -> Dataset:
            numbers = Dataset.range(file * length, (file + 1) * length)
            return numbers.shuffle(length, seed) if shuffles_inside(reader) else numbers

        numbers = reader.with_arguments(map_func=records).in_order().on(files)
        return NumberedDataset(numbers, scale * length / real)

    def _filtered(self, stage: Stage, numbers: Dataset) -> Dataset:
        """Keep the share that the real filter keeps, evenly spread."""
        before, after = self._lab.count(stage.inputs[0]), self._lab.count(stage)
        if not before or after is None or after >= before or numbers.element_spec.shape.rank:
            return numbers

        @tf.autograph.experimental.do_not_convert
        def is_kept(number: tf.Tensor) -> tf.Tensor:
            return number * after % before < after

        return numbers.filter(is_kept)


def is_followed(lab: Lab, stage: Stage) -> bool:
    """Whether its effect on the order is known. If not, the examples are numbered from there."""
    if stage.op in READING:
        files = lab.line(stage.inputs[0])
        return stage.is_known and not any(x.op in (*BATCHING, "window") for x in files)
    if stage.op == "unbatch":
        batch = lab.nearest(stage.inputs[0], *BATCHING, "unbatch")
        if batch is None or batch.op == "unbatch":
            return False
        return all(is_followed(lab, between) for between in stage.after(batch)[:-1])
    if stage.op == "map" and "Where" in stage.ops:  # It may drop some examples of a batch.
        return not lab.nearest(stage, *BATCHING)
    return stage.op in FOLLOWED


def followed_line(lab: Lab, stage: Stage) -> list[Stage]:
    """Return the stages that the numbers pass, nearest first. The last one is their source."""
    line = lab.line(stage)
    end = next(index for index, earlier in enumerate(line) if not is_followed(lab, earlier))
    return line[: end + 1]


def reordered(lab: Lab, stage: Stage, elements: Dataset, scale: float = 1) -> Dataset:
    """Apply a shuffle, cut, batch or cache to other elements."""
    if stage.op == "shuffle" and stage.arguments["buffer_size"] > 1:
        stage = stage.with_arguments(
            buffer_size=max(round(stage.arguments["buffer_size"] * scale), 2)
        )
    elif stage.op in ("take", "skip") and stage.arguments["count"] > 0:
        stage = stage.with_arguments(count=max(round(stage.arguments["count"] * scale), 1))
    elif stage.op in BATCHING:
        drops = scale == 1 and stage.arguments.get("drop_remainder", False)
        if elements.element_spec.shape.rank:  # Batches of batches must have one shape.
            return elements.padded_batch(stage.arguments["batch_size"], None, np.int64(-1), drops)
        return elements.batch(stage.arguments["batch_size"], drops)
    elif stage.op == "cache":
        cached = elements.cache()
        if stage.name == FILLED_CACHE:  # The user's own caches are taken to be empty.
            lab.read(cached.filter(adapter.for_map(lambda _: False, cached.element_spec)), 1)
        return cached
    return stage.on(elements)


def counts_steps(lab: Lab, cut: Stage) -> bool:
    """On a repeated dataset, `take` and `skip` count training steps."""
    return cut.op in ("take", "skip") and bool(lab.nearest(cut, "repeat"))


def is_reshuffled_within(lab: Lab, stage: Stage) -> bool:
    """Whether a source, or something that the numbers do not follow, has a new order each time."""
    if stage.op == "cache":
        return False
    if stage.reshuffles or has_new_order(lab, stage):
        return True
    if stage.op == "sample_from_datasets" and Effect.UNSEEDED in stage.effects:
        return True
    return any(is_reshuffled_within(lab, source) for source in stage.inputs)


def is_exact(lab: Lab, stage: Stage) -> bool:
    """Whether no shuffle, filter or count was assumed, so that a figure holds for the examples."""
    line = followed_line(lab, stage)
    if is_reshuffled_within(lab, line[-1]):
        return False
    if any(x.op == "filter" or shuffles_inside(x) for x in line):
        return False
    return all(lab.count(x) is not None for x in line if x.op in READING or x is line[-1])


def may_reorder(lab: Lab, stage: Stage) -> bool:
    """Whether something that the numbers do not show may shuffle. Threads only swap neighbours."""
    for earlier in followed_line(lab, stage):
        if earlier.op == "cache":
            return False
        if Effect.RESEEDED in earlier.effects:
            return True
        if earlier.op in READING and earlier.effects & (HIDDEN | RANDOM):
            return True
    if earlier.op == "from_generator":
        return lab.varies(earlier) is not False
    return any(x.effects or not x.is_known for x in earlier.walk())


def elements_of(lab: Lab, numbers: Dataset) -> list[np.ndarray]:
    """Return the numbers in each element of a pass."""
    if numbers.element_spec.shape.rank == 0:
        blocks = lab.read(numbers.batch(10 * _MOST), 1).elements
        return list(blocks[0].numpy()[:, None]) if blocks else []
    elements = [element.numpy().ravel() for element in lab.read(numbers, 10 * _MOST).elements]
    return [element[element != -1] for element in elements]


def flat(elements: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(elements) if elements else np.zeros(0, np.int64)
