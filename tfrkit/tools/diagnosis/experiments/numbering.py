"""A copy of a pipeline that passes on its examples' numbers, in place of the examples.

It has the user's shuffles, seeds, caches, cuts and batches, and decodes nothing, so whole epochs
take milliseconds. Large data is scaled down, with its buffers and counts.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tfrkit._graphs.effects import HIDDEN, RANDOM, Effect
from tfrkit._graphs.stage import BATCHING, CUTTING, READING, Stage
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis.experiments.lab import Lab

Dataset: TypeAlias = tf.data.Dataset
MOST = 2000
_UNCOUNTED = 1000
_UNCHANGED = (
    "assert_cardinality",
    "enumerate",
    "map",
    "prefetch",
    "repeat",
    "scan",
    "to_ragged",
    "zip",
)
_FOLLOWED = (*_UNCHANGED, *BATCHING, *CUTTING, "cache", "filter", "ignore_errors", "shuffle")


class NumberedDataset(NamedTuple):
    dataset: Dataset
    scale: float
    """How many numbers it has for each real example."""


class Numbering:
    """Makes such copies. Stages that are one object in the user's code are one here too.

    Args:
        failing: the number of an example that raises an error, as a damaged file would.
    """

    def __init__(self, lab: Lab, failing: int | None = None, most: int = MOST) -> None:
        self._lab, self._failing, self._most = lab, failing, most
        self._made: dict[Any, NumberedDataset] = {}

    def of(self, stage: Stage) -> NumberedDataset:
        """Return the numbers of one epoch: a `repeat` is left out, so each pass is an epoch."""
        if stage.key not in self._made:
            self._made[stage.key] = self._make(stage)
        return self._made[stage.key]

    def epoch(self, stage: Stage) -> list[np.ndarray]:
        """Return the numbers in each element of the next pass."""
        return elements_of(self._lab, self.of(stage).dataset)

    def _make(self, stage: Stage) -> NumberedDataset:
        if not is_followed(self._lab, stage):
            return self._source(stage)
        numbers, scale = self.of(self._lab.main_input(stage))
        if stage.op in READING:
            return self._records(stage, numbers, scale)
        if stage.op == "filter":
            return NumberedDataset(self._filtered(stage, numbers), scale)
        if stage.op in _UNCHANGED or counts_steps(self._lab, stage):
            return NumberedDataset(numbers, scale)
        return NumberedDataset(reordered(self._lab, stage, numbers, scale), scale)

    def _source(self, stage: Stage) -> NumberedDataset:
        count = self._lab.count(stage)
        count = _UNCOUNTED if count is None else count
        numbers = Dataset.range(min(count, self._most))
        if self._failing is not None:
            numbers = numbers.map(_failing_at(self._failing))
        if count and is_reshuffled_within(self._lab, stage):
            numbers = numbers.shuffle(self._most)
        return NumberedDataset(numbers, min(self._most / max(count, 1), 1))

    def _records(self, reader: Stage, files: Dataset, scale: float) -> NumberedDataset:
        """Give each file as many records as the average one has."""
        file_count = self._lab.count(reader.inputs[0]) or 1
        real = (self._lab.count(reader) or _UNCOUNTED * file_count) / file_count
        length = round(np.clip(self._most / max(file_count * scale, 1), 1, max(real, 1)))

        @tf.autograph.experimental.do_not_convert
        def records(file: tf.Tensor) -> Dataset:
            numbers = Dataset.range(file * length, (file + 1) * length)
            if self._failing is not None:
                numbers = numbers.map(_failing_at(self._failing))
            return numbers

        numbers = reader.with_arguments(map_func=records).in_order().on(files)
        if any(op.startswith("Shuffle") for op in reader.ops):
            numbers = numbers.shuffle(length)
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
        batching = [x for x in lab.line(stage)[1:] if x.op in (*BATCHING, "unbatch")]
        return (
            bool(batching) and batching[0].op in BATCHING and followed_to(lab, stage, batching[0])
        )
    if stage.op == "map" and "Where" in stage.ops:  # It may drop some examples of a batch.
        return not any(earlier.op in BATCHING for earlier in lab.line(stage))
    return stage.op in _FOLLOWED


def followed_to(lab: Lab, stage: Stage, earlier: Stage) -> bool:
    return all(is_followed(lab, between) for between in stage.after(earlier)[:-1])


def followed_line(lab: Lab, stage: Stage) -> list[Stage]:
    """Return the stages that the numbers pass, nearest first. The last one is their source."""
    line = lab.line(stage)
    end = next(index for index, earlier in enumerate(line) if not is_followed(lab, earlier))
    return line[: end + 1]


def reordered(lab: Lab, stage: Stage, elements: Dataset, scale: float = 1) -> Dataset:
    """Apply a shuffle, cut, batch or cache to other elements. A cache is returned full."""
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
        lab.read(cached.skip(2**62), 1)
        return cached
    return stage.on(elements)


def counts_steps(lab: Lab, cut: Stage) -> bool:
    """On a repeated dataset, `take` and `skip` count training steps."""
    return cut.op in ("take", "skip") and any(x.op == "repeat" for x in lab.line(cut))


def is_reshuffled_within(lab: Lab, stage: Stage) -> bool:
    """Whether a source, or something that the numbers do not follow, has a new order each time."""
    if stage.op == "cache":
        return False
    if stage.reshuffles or (stage.op == "from_generator" and lab.varies(stage)):
        return True
    if stage.op == "sample_from_datasets" and Effect.UNSEEDED in stage.effects:
        return True
    return any(is_reshuffled_within(lab, source) for source in stage.inputs)


def may_reorder(lab: Lab, stage: Stage) -> bool:
    """Whether the real order may change in ways that the numbers do not show."""
    for earlier in followed_line(lab, stage):
        if earlier.op == "cache":
            return False
        if earlier.effects & {Effect.UNORDERED, Effect.RESEEDED}:
            return True
        if earlier.op in READING and earlier.effects & (HIDDEN | RANDOM):
            return True
    if earlier.op == "from_generator":
        return lab.varies(earlier) is not False
    return any(x.effects or not x.is_known for x in earlier.walk())


def elements_of(lab: Lab, numbers: Dataset, most: int = 10 * MOST) -> list[np.ndarray]:
    """Return the numbers in each element of a pass."""
    if numbers.element_spec.shape.rank == 0:
        blocks = lab.read(numbers.batch(most), 1).elements
        return list(blocks[0].numpy()[:, None]) if blocks else []
    elements = [element.numpy().ravel() for element in lab.read(numbers, most).elements]
    return [element[element != -1] for element in elements]


def flat(elements: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(elements) if elements else np.zeros(0, np.int64)


def _failing_at(failing: int) -> Callable[[tf.Tensor], tf.Tensor]:
    @tf.autograph.experimental.do_not_convert
    def check(number: tf.Tensor) -> tf.Tensor:
        with tf.control_dependencies([tf.debugging.Assert(number != failing, ["planted"])]):
            return tf.identity(number)

    return check
