"""The real labels of an epoch, read without decoding the images."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfrkit._graphs import adapter
from tfrkit._graphs.adapter import Dataset
from tfrkit._graphs.stage import BATCHING, CUTTING, Stage
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis import edits
from tfrkit.tools.diagnosis.experiments.lab import Lab, NotReached, check_may_run
from tfrkit.tools.diagnosis.experiments.numbering import counts_steps

_MOST_LABELS, _BLOCK, _SPREAD_OVER_DATA = 20_000, 64, 512
_NAME_OF_LABELS = re.compile('label|class|target|"y"', re.IGNORECASE)
_LEFT_OUT = ("assert_cardinality", "cache", "prefetch", "repeat")
_REORDERING = (*CUTTING, "ignore_errors", "shuffle", "unbatch")


@dataclass(frozen=True)
class EpochLabels:
    rows: np.ndarray
    """A row for each example, in the pipeline's order."""
    are_all: bool

    @property
    def classes(self) -> np.ndarray | None:
        """None for the targets of a regression, for several labels, and for mixed ones."""
        rows = self.rows
        if rows.dtype.kind == "f" and np.any(rows % 1):
            return None
        if rows.shape[1] == 1:
            return rows[:, 0]
        are_one_hot = rows.dtype != object and np.all(np.abs(rows).sum(axis=1) == 1)
        return rows.argmax(axis=1) if are_one_hot else None


def label_index(lab: Lab, root: Stage) -> int | None:
    """Find the second of `(inputs, targets)`, or the entry of a dict that is named like a label."""
    names = adapter.entry_names(root.spec)
    if isinstance(root.spec, tuple) and len(root.spec) in (2, 3):
        names = [name for name in names if name.startswith("[1]")]
    if names != ["[1]"] and names != [""]:
        names = list(filter(_NAME_OF_LABELS.search, names))
    values = lab.first_element(root).get(names[0]) if names else None
    if values is None or values.ndim > (2 if lab.is_batched(root) else 1):
        return None
    is_the_example = names == [""] and lab.has_content(root)
    return None if is_the_example else adapter.entry_names(root.spec).index(names[0])


def labels_of(lab: Lab, root: Stage, most: int = _MOST_LABELS) -> EpochLabels | None:
    """Return the first epoch's labels, as far as time allows."""
    index = label_index(lab, root)
    if index is None:
        return None

    def read() -> EpochLabels | None:
        dataset = _only(lab, root, [index]).map(adapter.for_map(lambda x: x[index], None))
        dataset = dataset.unbatch() if lab.is_batched(root) else dataset
        try:
            reading = lab.read(dataset.batch(_BLOCK), most // _BLOCK, least=1, share=0.2)
        except NotReached as reason:
            if "Cannot batch tensors" in str(reason):
                return None  # Each example has its own number of labels.
            raise
        blocks = [block.numpy().reshape(len(block), -1) for block in reading.elements]
        if len({block.shape[1] for block in blocks}) != 1 or not blocks[0].size:
            return None
        return EpochLabels(np.concatenate(blocks), reading.ended)

    return lab.remembered(("labels", root.key), read)


def labels_in_data(lab: Lab, root: Stage) -> EpochLabels | None:
    """Return all the labels if there was time, or else those of examples from all over the data."""
    labels = labels_of(lab, root)
    if labels is None or labels.are_all:
        return labels
    passed = ("map", "shuffle", *BATCHING, *_LEFT_OUT, *CUTTING)
    place = next(stage for stage in lab.line(root) if stage.op not in passed)
    if any(stage.op == "repeat" for stage in lab.one_epoch(place).walk()):
        return labels  # A mixture of endless datasets.
    step = (lab.count(place) or 0) // _SPREAD_OVER_DATA or 101
    while math.gcd(step, 2 * 3 * 5 * 7) > 1:  # Classes that take turns must not fall in step.
        step += 1
    every = Stage(-1, "shard", "", arguments={"num_shards": step, "index": 0})
    root = root.without([x for x in root.after(place) if x.op in ("shuffle", *CUTTING)])
    spread = labels_of(lab, edits.insert_after(root, place, every), 2 * _SPREAD_OVER_DATA)
    return spread and EpochLabels(spread.rows, are_all=False)


def _only(lab: Lab, stage: Stage, wanted: list[int]) -> Dataset:
    """Return a copy whose elements are dicts of only these flat tensors, and what they need."""
    check_may_run(stage)
    if stage.op in _LEFT_OUT or counts_steps(lab, stage):
        return _only(lab, stage.inputs[0], wanted)
    if stage.op in _REORDERING:
        return stage.on(_only(lab, stage.inputs[0], wanted))
    if stage.op == "batch":
        return _only(lab, stage.inputs[0], wanted).batch(stage.arguments["batch_size"])
    if stage.op == "map" and stage.function:
        return _only_of_map(lab, stage, wanted)
    if stage.op == "zip":
        return _only_of_zip(lab, stage, wanted)
    epoch = lab.one_epoch(stage)
    lab.check_whole_copy(epoch)
    dataset = epoch.without_caches().build()

    def pick(element: Any) -> dict[int, tf.Tensor]:
        tensors = adapter.as_tensors(dataset.element_spec, element)
        return _entries(wanted, [tensors[index] for index in wanted])

    return dataset.map(adapter.for_map(pick, dataset.element_spec))


def _entries(indices: list[int], tensors: list[tf.Tensor]) -> dict[int, tf.Tensor]:
    """An element cannot be empty."""
    return dict(zip(indices, tensors, strict=True)) or {-1: tf.constant(0)}


def _only_of_map(lab: Lab, stage: Stage, wanted: list[int]) -> Dataset:
    function: Any = stage.function
    graph = function.graph
    outputs = [graph.outputs[index] for index in wanted]
    nodes = graph.needed_for(outputs)
    needed = [index for index, value in enumerate(graph.arguments) if value.node in nodes]
    source = _only(lab, stage.inputs[0], needed)

    def part(element: dict[int, tf.Tensor]) -> dict[int, tf.Tensor]:
        given = {graph.arguments[index]: element[index] for index in needed}
        return _entries(wanted, graph.run(given, outputs)) if wanted else element

    results = source.map(adapter.for_map(part, None))
    # The copy keeps a short last batch, which the function may never have been meant to get.
    batch = lab.nearest(stage, "batch")
    return results.ignore_errors() if batch and batch.arguments.get("drop_remainder") else results


def _only_of_zip(lab: Lab, stage: Stage, wanted: list[int]) -> Dataset:
    sides, starts, start = [], [], 0
    for side in stage.inputs:
        size = len(adapter.entry_names(side.spec))
        own = [index - start for index in wanted if start <= index < start + size]
        if own or side is lab.main_input(stage):
            copy = _only(lab, side, own)
            sides.append(copy if side is lab.main_input(stage) else copy.repeat())
            starts.append(start)
        start += size

    def joined(parts: tuple[dict[int, tf.Tensor], ...]) -> dict[int, tf.Tensor]:
        shifted = zip(starts, parts, strict=True)
        merged = {start + i: x for start, part in shifted for i, x in part.items() if i >= 0}
        return _entries(wanted, [merged[index] for index in wanted])

    return Dataset.zip(tuple(sides)).map(adapter.for_map(joined, ()))
