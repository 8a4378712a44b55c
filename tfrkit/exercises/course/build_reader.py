"""Build a batch-first reader."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tfrkit import decode, read
from tfrkit._graphs.stage import Stage
from tfrkit._util.tensorflow import tf
from tfrkit.exercises import mistakes, orders, stage_facts
from tfrkit.exercises.comparisons import pairs, require_equal, take
from tfrkit.exercises.descriptions import describe, in_sequence
from tfrkit.exercises.fixtures import float_photos, photo, serialized
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import Wrong
from tfrkit.layouts import Layout, labelled


def build_reader(files: list[str], layout: Layout, batch_size: int, epochs: int) -> tf.data.Dataset:
    def to_tuples(records: tf.Tensor) -> tuple:
        batch = decode.decode_batch(layout, records)
        return batch["image"], batch["label"]

    return read.batch_first(files, to_tuples, batch_size=batch_size, shuffle=1000, epochs=epochs)


MISTAKES = [
    mistakes.parsed_one_by_one({"batch_first": "tf_data", "_batch(": "_example("}),
    KnownMistake(
        "not shuffled",
        "the records are not shuffled. A reader shuffles only if it is given `shuffle`",
        {"shuffle=1000, ": ""},
    ),
    KnownMistake(
        "buffer too small",
        "`shuffle` is less than 1,000. It is the size of the buffer, and `True` counts as 1",
        {"shuffle=1000": "shuffle=100"},
    ),
    KnownMistake(
        "wrong decoder",
        "`decode_example`, which takes one record, is given a vector of them",
        {"_batch(": "_example("},
    ),
    KnownMistake(
        "one epoch only", "the files are read once, whatever `epochs` is", {", epochs=epochs": ""}
    ),
    mistakes.dropped_remainder({"epochs=epochs": "epochs=epochs, drop_remainder=True"}),
    mistakes.repeat_before_shuffle(
        {"(files, to": "(tf.data.TFRecordDataset(files).repeat(epochs), to", ", epochs=epochs": ""}
    ),
]
_COUNT, _IN_A_FILE = 1500, 500


def _records(start: int, count: int, height: int, width: int) -> Iterator[bytes]:
    """Yield records whose label is their number. Record n holds photo n % 8."""
    photos = [photo(number, height, width) for number in range(8)]
    for number in range(start, start + count):
        yield serialized(image=photos[number % 8], label=float(number))


def sample(trial: Trial) -> dict[str, Any]:
    files = [trial.file(_records(start, 5, 24, 32)) for start in (0, 5)]
    return {"files": files, "layout": labelled(24, 32, 3), "batch_size": 4, "epochs": 1}


def judge(trial: Trial) -> None:
    _judge(trial, 12, 16, 64, 1)
    _judge(trial, 10, 8, 80, 2)


def _judge(trial: Trial, height: int, width: int, size: int, epochs: int) -> None:
    trial.case(
        f"3 files, whose records have the labels 0 to {_COUNT - 1:,} in order, and images of "
        f"{height}×{width}×3. `batch_size` is {size}, and `epochs` is {epochs}.",
        f"{epochs * _COUNT:,} records in `(images, labels)` batches of {size}. They are shuffled "
        "with a buffer of 1,000, and each batch is parsed in one call.",
    )
    starts = range(0, _COUNT, _IN_A_FILE)
    files = [trial.file(_records(start, _IN_A_FILE, height, width)) for start in starts]
    dataset = trial.call(files, labelled(height, width, 3), size, epochs)
    batches = pairs(take(dataset, 4 * epochs * _COUNT // size), "images", "labels")
    if batches and [part.ndim for part in batches[0]] != [4, 1]:
        raise Wrong("wrong shape", f"The first element is {describe(batches[0])}")
    labels = [numbers.astype(int) for _, numbers in batches]
    orders.require_batch_size(labels[:2], size)
    orders.require_each(labels, _COUNT, epochs)
    orders.require_separate_epochs(dataset, labels, _COUNT)
    photos = float_photos(8, height, width)
    for (images, _), numbers in zip(batches, labels, strict=True):
        expected = photos[numbers % 8]
        require_equal(images, expected, "wrong pixels", expected=describe(expected))
    orders.require_buffer(dataset, 1000, f"The labels are {in_sequence(labels)}")
    if (spread := np.ptp(orders.joined(labels)[:300])) < 900:
        found = f"The labels are {in_sequence(labels)}\nThe first 300 all lie within {spread}."
        raise Wrong("poorly mixed", found)
    for stage in stage_facts.stages_of(dataset):
        if any(op.startswith("Parse") and "Example" in op for op in stage.ops):
            _require_whole_batches(stage)


def _require_whole_batches(stage: Stage) -> None:
    nodes = stage.function.graph.nodes if stage.function else []
    loops = [node for node in nodes if node.type.endswith("While")]
    is_in_a_loop = any(op.startswith("Parse") for loop in loops for op in loop.types_inside)
    if is_in_a_loop or not stage_facts.gets_batches(stage):
        found = "The batches are right, but the parser runs once for each record."
        raise Wrong("too many calls of the parser", found, is_in_a_loop)
