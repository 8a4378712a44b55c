"""Parse a batch at a time."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tfrkit._util.errors import times
from tfrkit._util.tensorflow import tf
from tfrkit.exercises import mistakes, orders, stage_facts
from tfrkit.exercises.comparisons import require_equal, take
from tfrkit.exercises.descriptions import describe, images_in
from tfrkit.exercises.fixtures import counting, parser, photo, sized_record
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import Wrong


def parse_in_batches(records: tf.data.Dataset, parse: Callable, batch_size: int) -> tf.data.Dataset:
    def decode(batch: tf.Tensor) -> tf.Tensor:
        parsed = parse(batch)
        heights, widths = parsed["height"], parsed["width"]
        tf.debugging.assert_equal(heights, heights[0], "One batch holds one size")
        tf.debugging.assert_equal(widths, widths[0], "One batch holds one size")
        values = tf.io.decode_raw(parsed["image"], tf.uint8)
        return tf.reshape(values, [-1, heights[0], widths[0], 3])

    return records.batch(batch_size).map(decode)


MISTAKES = [
    mistakes.parsed_one_by_one(
        {"parse(batch)": "batch", "records.batch": "records.map(parse).batch"}
    ),
    KnownMistake(
        "mixed sizes accepted",
        "nothing asserts that the sizes in a batch are equal. `tf.reshape` only counts the values",
        {"tf.debugging.assert_equal": "slice"},
    ),
    mistakes.sides_swapped({"heights[0], widths[0], 3": "widths[0], heights[0], 3"}),
    mistakes.dropped_remainder({"batch(batch_size)": "batch(batch_size, True)"}),
    KnownMistake(
        "full batch assumed",
        "the values are reshaped to `batch_size` images, which the short last batch does not have",
        {"[-1,": "[batch_size,"},
    ),
]


def judge(trial: Trial) -> None:
    wide, tall = [photo(n, 36, 48) for n in range(7)], [photo(n, 48, 36) for n in range(7)]
    _judge(trial, wide, 3)
    _judge(trial, wide[:4] + tall[4:], 4)
    for position in (1, 3, 0):
        mixed = [tall[n] if n == position else wide[n] for n in range(4)]
        trial.case(_given(mixed, 4), "Reading the batch raises an error.")
        with suppress(tf.errors.OpError):
            dataset, _ = _dataset(trial, mixed, 4)
            batches = take(dataset, 4)
            raise Wrong(
                "mixed sizes accepted",
                f"No error, but {describe(batches)}",
                measured=any("Assert" in stage.ops for stage in stage_facts.stages_of(dataset)),
                pictures={"input": mixed, "yours": images_in(batches)},
            )


def _given(images: Sequence[np.ndarray], size: int) -> str:
    sizes = ", ".join(times(image.shape[:2]) for image in images)
    return f"Records with images of {sizes}. `batch_size` is {size}."


def _dataset(trial: Trial, images: Sequence[np.ndarray], size: int) -> tuple[Any, tf.Variable]:
    """Return the answer's dataset, and a count of its calls of `parse`."""
    parse, calls = counting(parser("height", "width"))
    records = tf.data.TFRecordDataset(trial.file(map(sized_record, images)))
    return orders.require_fixed_order(trial.call(records, parse, size)), calls


def _judge(trial: Trial, images: Sequence[np.ndarray], size: int) -> None:
    expected = [np.stack(images[start : start + size]) for start in range(0, len(images), size)]
    trial.case(
        _given(images, size), f"{describe(expected)}\nfrom {len(expected)} calls of `parse`."
    )
    dataset, calls = _dataset(trial, images, size)
    batches = take(dataset, len(images))
    require_equal(batches, expected, "wrong pixels", batches, check_types=True)
    if int(calls) != len(expected):
        found = f"The batches are right, but they took {int(calls)} calls of `parse`."
        raise Wrong("wrong number of calls", found)
