"""Lesson 09: the capstone. Speed is judged by counting calls of `parse`, never by the clock."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tfrkit.errors import times
from tfrkit.exercises.answers import (
    array,
    first_of,
    follows_the_file,
    kind_of,
    parts,
    require_batch_size,
    require_dataset,
    span,
)
from tfrkit.exercises.digit_model import Batch, DigitModel
from tfrkit.exercises.trials import Trial, Wrong, counting, digits, parser, record

GOAL, EPOCHS, BATCH_SIZE = 0.88, 5, 48
_READS_WRONG_WAY = 0.65
"""A model that saw only upright digits stays far below this on flipped or rotated ones."""
_WRONG_WAYS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "flipped left to right": lambda x: x[:, :, ::-1],
    "flipped upside down": lambda x: x[:, ::-1],
    "rotated by 90°": lambda x: np.rot90(x, 1, (1, 2)),
    "rotated by 180°": lambda x: np.rot90(x, 2, (1, 2)),
    "rotated by 270°": lambda x: np.rot90(x, 3, (1, 2)),
    "transposed": lambda x: x.swapaxes(1, 2),
}


def capstone(trial: Trial) -> str:
    images, labels = digits("train")
    path = trial.file(record(image=x, label=int(y)) for x, y in zip(images, labels, strict=True))
    parse, calls = counting(parser("label"))
    with _before_training():
        dataset = require_dataset(trial.call(path, len(labels), parse, BATCH_SIZE))
        epochs = [_read_epoch(dataset, labels) for _ in range(EPOCHS)]
    model = DigitModel([batch for epoch in epochs for batch in epoch])
    accuracy = _held_out_accuracy(model)
    bugs = [
        *_range_bugs(epochs),
        *_mixing_bugs(epochs[0]),
        *_epoch_bugs(epochs[1], epochs[2]),
        *(list(_orientation_bugs(model)) or _augmentation_bugs(epochs[1], epochs[2], images)),
    ]
    if not bugs and accuracy < GOAL:
        message = "Each image should be a clear digit, and match the target drawn for its label."
        bugs.append(Wrong("accuracy too low", message, _first_images(epochs[0])))
    bugs += _speed_bugs(int(calls), len(labels))
    report = f"The model reached {accuracy:.1%} on held-out digits, and the goal is {GOAL:.0%}."
    if bugs:
        raise first_of(bugs, lead=f"{report} ")
    return f"{report} Five epochs took {int(calls):,} calls of `parse`."


@contextmanager
def _before_training() -> Iterator[None]:
    try:
        yield
    except Wrong as wrong:
        raise Wrong(wrong.mistake, f"{wrong} The model was not trained.") from None


def _batch(element: Any) -> Batch:
    images, labels = map(array, parts(element, ["images", "labels"]))
    if images.shape != (labels.size, 28, 28, 1) or labels.ndim != 1 or not labels.size:
        raise Wrong(
            "wrong shape",
            f"A batch should have images of {times((BATCH_SIZE, 28, 28, 1))} and {BATCH_SIZE} "
            f"labels. Yours has images of {kind_of(images)} and labels of {kind_of(labels)}.",
        )
    if not np.isin(labels, range(10)).all():
        message = f"The labels should be the digits 0 to 9. Yours run {span(labels)}."
        raise Wrong("wrong labels", message)
    return images.astype(np.float32), labels.astype(np.int64)


def _read_epoch(dataset: Any, stored: np.ndarray) -> list[Batch]:
    batches, total, count = [], 0, len(stored)
    for element in dataset.as_numpy_iterator():
        batches.append(_batch(element))
        if (total := total + len(batches[-1][1])) > count:
            message = f"The dataset gives more than the {count:,} records of one epoch."
            raise Wrong("too many records", message)
    # A shuffle of the batches moves the short one away from the end.
    require_batch_size(sorted((y for _, y in batches), key=len, reverse=True), BATCH_SIZE)
    if total not in (count, count - count % BATCH_SIZE):
        raise Wrong("records lost", f"An epoch has {total:,} of the {count:,} records.")
    found, expected = np.bincount(_labels(batches), minlength=10), np.bincount(stored)
    if (found > expected).any():
        digit = int((found - expected).argmax())
        raise Wrong(
            "not once in each epoch",
            f"The file has {expected[digit]} records with the label {digit}, and one of your "
            f"epochs has {found[digit]:,}.",
        )
    return batches


def _images(epoch: list[Batch]) -> np.ndarray:
    return np.concatenate([images for images, _ in epoch])


def _labels(epoch: list[Batch]) -> np.ndarray:
    return np.concatenate([labels for _, labels in epoch])


def _first_images(epoch: list[Batch]) -> dict[str, np.ndarray]:
    """Some of the answer's images, and stored digits with the same labels."""
    images, labels = digits("train")
    return {"yours": epoch[0][0], "target": images[np.searchsorted(labels, epoch[0][1])] / 255}


def _held_out_accuracy(
    model: DigitModel, change: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> float:
    images, labels = digits("test")
    return model.accuracy(change(images / np.float32(255)), labels)


def _range_bugs(epochs: list[list[Batch]]) -> Iterator[Wrong]:
    ends = np.array([(x.min(), x.max()) for epoch in epochs for x, _ in epoch])
    message = f"The images should run from 0 to 1, and yours run {span(ends)}."
    if ends.min() == 0 and abs(ends.max() * 255 - 1) < 0.01:
        yield Wrong("scaled twice", f"{message} They were divided by 255 twice.")
    elif not (abs(ends.min()) < 0.01 and abs(ends.max() - 1) < 0.01):
        yield Wrong("wrong range", message)


def _mixing_bugs(epoch: list[Batch]) -> Iterator[Wrong]:
    labels = _labels(epoch)
    classes = np.mean([len(set(batch.tolist())) for _, batch in epoch])
    observed = f"On average, a batch holds {classes:.1f} of the 10 classes."
    if (np.diff(labels) >= 0).all():
        yield Wrong("not shuffled", f"{observed} The records come in order of class.")
    elif all((np.diff(batch) >= 0).all() for _, batch in epoch):
        cause = "The batches were shuffled, but the records were not."
        yield Wrong("shuffled after batching", f"{observed} {cause}")
    elif follows_the_file(labels):
        cause = "The classes still arrive roughly in file order. The buffer must hold every record."
        yield Wrong("buffer too small", f"{observed} {cause}")
    elif classes < 9.7:
        yield Wrong("poorly mixed", f"{observed} After a full shuffle it holds about 9.9.")


def _epoch_bugs(one: list[Batch], other: list[Batch]) -> Iterator[Wrong]:
    if (np.diff(_labels(one)) >= 0).all():
        return  # Not shuffled at all, which is one bug and not two.
    if np.array_equal(_labels(one), _labels(other)):
        yield Wrong(
            "frozen order",
            "The epochs have the same order. Look for a `cache` after `shuffle`, or for "
            "`reshuffle_each_iteration=False`.",
        )
    elif sorted(x.tolist() for _, x in one) == sorted(x.tolist() for _, x in other):
        message = "The epochs have the same batches, and only the order of the batches changes."
        yield Wrong("frozen batches", message)


def _orientation_bugs(model: DigitModel) -> Iterator[Wrong]:
    scores = {way: _held_out_accuracy(model, change) for way, change in _WRONG_WAYS.items()}
    way = max(scores, key=scores.__getitem__)
    if scores[way] > _READS_WRONG_WAY:
        yield Wrong(
            "digits flipped or rotated",
            f"It scores {scores[way]:.1%} on digits that are {way}, so it was trained on such "
            "images. Nobody writes digits that way.",
        )


def _augmentation_bugs(one: list[Batch], other: list[Batch], stored: np.ndarray) -> Iterator[Wrong]:
    def altered(epoch: list[Batch]) -> set[bytes]:
        images = np.nan_to_num(_images(epoch), posinf=0, neginf=0)
        pixels = np.round((images - images.min()) * (255 / (np.ptp(images) or 1)))
        return {x.tobytes() for x in pixels.astype(np.uint8)} - originals

    originals = {x.tobytes() for x in stored}
    first = altered(one)
    if len(first) > len(stored) / 10 and len(first & altered(other)) > 0.95 * len(first):
        yield Wrong(
            "same changes in each epoch",
            f"{len(first):,} of your images differ from the stored ones, in the same way in every "
            "epoch. Augmentation must use `tf.random`, and come after any `cache`.",
            _first_images(one),
        )


def _speed_bugs(calls: int, count: int) -> Iterator[Wrong]:
    if not calls:
        yield Wrong("parse not used", "`parse` was never called, so its calls cannot be counted.")
    elif calls >= 2 * count:
        yield Wrong(
            "too many calls of parse",
            f"Five epochs of {count:,} records took {calls:,} calls of `parse`. They must take "
            f"fewer than {2 * count:,}.",
        )
