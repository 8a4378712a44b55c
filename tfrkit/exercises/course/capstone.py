"""Capstone: fix and speed up a pipeline."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tfrkit._util.tensorflow import tf
from tfrkit.exercises import mistakes, orders, seeds, stage_facts
from tfrkit.exercises.comparisons import pairs, same, take
from tfrkit.exercises.descriptions import describe, first_values, in_sequence, span
from tfrkit.exercises.digit_model import Batch, accuracy_after
from tfrkit.exercises.fixtures import counting, digits, labelled_records, parser, serialized
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.orientations import UPRIGHT, orientations_of, seven
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import Wrong


def capstone(path: str, count: int, parse: Callable, batch_size: int) -> tf.data.Dataset:
    def decode(records: tf.Tensor) -> tuple:
        parsed = parse(records)
        images = tf.reshape(tf.io.decode_raw(parsed["image"], tf.uint8), [-1, 28, 28, 1])
        return tf.cast(images, tf.float32) / 255, parsed["label"]

    records = tf.data.TFRecordDataset(path).cache().shuffle(count)
    return records.batch(batch_size).map(decode, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


_DIGITS = "tf.cast(images, tf.float32) / 255"
_PARSED = ".map(decode, tf.data.AUTOTUNE)"
MISTAKES = [
    mistakes.scaled_twice({"tf.cast": "tf.image.convert_image_dtype"}),
    mistakes.not_scaled({" / 255": ""}),
    mistakes.not_shuffled({".shuffle(count)": ""}),
    mistakes.small_buffer(
        {"shuffle(count)": "shuffle(100)"}, {"shuffle(count)": "shuffle(10_000)"}
    ),
    mistakes.shuffled_after_batching({".shuffle(count)": "", _PARSED: f"{_PARSED}.shuffle(99)"}),
    mistakes.cached_order({".cache().shuffle(count)": ".shuffle(count).cache()"}),
    mistakes.fixed_order({"shuffle(count)": "shuffle(count, reshuffle_each_iteration=False)"}),
    KnownMistake(
        "digits flipped or rotated",
        "images are flipped left to right. Nobody writes digits that way",
        {_DIGITS: f"tf.image.random_flip_left_right({_DIGITS})"},
    ),
    KnownMistake(
        "same changes in each epoch",
        "`cache` comes after the augmentation, and replays the first epoch's images",
        {
            _DIGITS: f"tf.roll({_DIGITS}, tf.random.uniform([], 1, 3, tf.int32), 1)",
            _PARSED: f"{_PARSED}.unbatch().cache().shuffle(count).batch(batch_size)",
        },
    ),
    KnownMistake(
        "too many calls of parse",
        "`parse` gets one record at a time, and no `cache` comes after it",
        {"parse(records)": "records", ".batch(": ".map(parse).batch("},
    ),
]
_GOAL, _EPOCHS, _BATCH_SIZE = 0.88, 5, 48


def sample(trial: Trial) -> dict[str, Any]:
    path = trial.file(labelled_records(*digits("train", 1000)))
    return {"path": path, "count": 1000, "parse": parser("label"), "batch_size": 32}


def judge(trial: Trial) -> None:
    images, labels = digits("train")
    count = len(labels)
    given = f"A file of {count:,} digits, sorted by class. `batch_size` is {_BATCH_SIZE}."
    trial.case(
        given, f"One epoch of batches: {_BATCH_SIZE}×28×28×1 floats, and {_BATCH_SIZE} labels."
    )
    path = trial.file(labelled_records(images, labels))
    parse, calls = counting(parser("label"))
    with seeds.repeatable():  # So that an answer always reaches the same accuracy.
        training = stage_facts.in_one_thread(trial.call(path, count, parse, _BATCH_SIZE))
    epochs = [_read_epoch(training, labels) for _ in range(_EPOCHS)]
    parse_calls = int(calls)
    accuracy = cache(lambda: accuracy_after([batch for epoch in epochs for batch in epoch]))
    trial.remark = lambda: (
        f"The model reached {accuracy():.1%} on held-out digits, and the goal is {_GOAL:.0%}."
    )

    trial.case(given, "The images run from 0 to 1.")
    ends = np.array([(x.min(), x.max()) for epoch in epochs for x, _ in epoch])
    if not same([ends.min(), ends.max()], [0, 1], 0.01):
        found = f"The images run {span(ends)}."
        raise Wrong(
            "wrong range", found, (ends.min(), ends.max()), pictures=_beside_stored(epochs[0])
        )

    trial.case(given, "The labels come in a new random order in every epoch, in new batches.")
    dataset = trial.call(path, count, parser("label"), _BATCH_SIZE)
    two_epochs = [_read_epoch(dataset, labels) for _ in range(2)]
    _require_order(trial, dataset, two_epochs, labels)

    _require_upright(trial)
    trial.case(given, "If the images are augmented, each epoch changes them in new ways.")
    _require_new_augmentation(dataset, two_epochs, images)

    trial.case(given, "Every image is a clear digit, and shows its own label.")
    if accuracy() < _GOAL:
        found = f"The first labels are {first_values(epochs[0][0][1], 4)}"
        raise Wrong("accuracy too low", found, pictures=_beside_stored(epochs[0]))

    trial.case(given, f"All parsing goes through `parse`, in fewer than {2 * count:,} calls.")
    if not 0 < parse_calls < 2 * count:
        observation = "too many calls of parse" if parse_calls else "parse not used"
        raise Wrong(observation, f"Five epochs took {parse_calls:,} calls of `parse`.")


def _read_epoch(dataset: Any, stored: np.ndarray) -> list[Batch]:
    count = len(stored)
    batches = pairs(take(dataset, count // _BATCH_SIZE + 2), "images", "labels")
    for images, labels in batches:
        if images.shape != (labels.size, 28, 28, 1) or labels.ndim != 1 or not labels.size:
            raise Wrong("wrong shape", f"An element is {describe((images, labels))}")
    # A shuffle of the batches moves the short one away from the end.
    orders.require_batch_size(sorted((y for _, y in batches), key=len, reverse=True), _BATCH_SIZE)
    labels = orders.joined([y for _, y in batches])
    if len(labels) > count:
        raise Wrong("too many records", f"It goes on after the {count:,} records of one epoch.")
    found, expected = ([int((x == digit).sum()) for digit in range(10)] for x in (labels, stored))
    if (
        sum(found) not in (count, count - count % _BATCH_SIZE)
        or max(np.subtract(found, expected)) > 0
    ):
        counts = "The digits 0 to 9 come {} times."
        raise Wrong("wrong records", counts.format(found), expected=counts.format(expected))
    return [(x.astype(np.float32), y.astype(np.int64)) for x, y in batches]


def _beside_stored(epoch: list[Batch]) -> dict[str, np.ndarray]:
    """Return some of the answer's images, under stored digits with the same labels."""
    images, labels = digits("train")
    return {"expected": images[np.searchsorted(labels, epoch[0][1])] / 255, "yours": epoch[0][0]}


def _require_order(
    trial: Trial, dataset: tf.data.Dataset, epochs: list[list[Batch]], stored: np.ndarray
) -> None:
    def read(dataset: tf.data.Dataset) -> list[np.ndarray]:
        return [labels for _, labels in take(dataset, len(stored))]

    def build(count: int) -> tf.data.Dataset:
        return trial.call(trial.empty_records(count), count, parser("label"), _BATCH_SIZE)

    orders.require_full_shuffle(dataset, len(stored), read, build)
    one, other = ([labels for _, labels in epoch] for epoch in epochs)
    orders.require_new_order(dataset, orders.joined(one), orders.joined(other))
    if sorted(x.tolist() for x in one) == sorted(x.tolist() for x in other):
        found = f"Every epoch has the same batches, such as {in_sequence(one[:1])}"
        raise Wrong("frozen batches", found)


def _require_upright(trial: Trial) -> None:
    """Send many copies of one digit through the pipeline, and see which way each one lies."""
    count = 10 * _BATCH_SIZE
    trial.case(f"A file of {count} copies of one 7.", "Every image still shows an upright 7.")
    path = trial.file([serialized(image=seven(), label=7)] * count)
    with seeds.repeatable():
        dataset = stage_facts.in_one_thread(trial.call(path, count, parser("label"), _BATCH_SIZE))
    batches = take(dataset, 10)
    images = np.concatenate([x for x, _ in batches])
    ways = orientations_of(images)
    is_turned = ways != UPRIGHT
    if is_turned.mean() > 0.02:
        seen = np.unique(ways[is_turned]).tolist()
        found = f"{is_turned.sum()} of the images look {' or '.join(seen)}."
        pictures = {"expected": [seven() / 255], "yours": images[is_turned]}
        raise Wrong("digits flipped or rotated", found, seen, pictures=pictures)


def _require_new_augmentation(
    dataset: tf.data.Dataset, epochs: list[list[Batch]], images: np.ndarray
) -> None:
    stored = {image.tobytes() for image in images}

    def altered(epoch: list[Batch]) -> set[bytes]:
        pixels = np.round(np.concatenate([x for x, _ in epoch]) * 255).astype(np.uint8)
        return {image.tobytes() for image in pixels} - stored

    one, other = epochs
    first = altered(one)
    if len(first) > len(images) / 10 and len(first & altered(other)) > 0.95 * len(first):
        raise Wrong(
            "same changes in each epoch",
            f"{len(first):,} images differ from the stored ones, in the same way in every epoch.",
            measured=stage_facts.draws_are_cached(dataset),
            pictures=_beside_stored(one),
        )
