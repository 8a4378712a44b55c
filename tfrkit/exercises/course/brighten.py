"""Brighten each image of a batch."""

from itertools import cycle
from typing import Any

import numpy as np

from tfrkit._util.errors import times
from tfrkit._util.tensorflow import tf
from tfrkit.exercises import draws, mistakes
from tfrkit.exercises.comparisons import array, same, take
from tfrkit.exercises.descriptions import first_values, kind_of, span
from tfrkit.exercises.fixtures import float_photos
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import Wrong


def brighten(images: tf.Tensor) -> tf.Tensor:
    changes = tf.random.uniform([tf.shape(images)[0], 1, 1, 1], -0.3, 0.3)
    return tf.clip_by_value(images + changes, 0, 1)


_SHAPE = "[tf.shape(images)[0], 1, 1, 1]"
_CHANGES = f"tf.random.uniform({_SHAPE}, -0.3, 0.3)"
MISTAKES = [
    KnownMistake(
        "one draw for the batch",
        "one amount is drawn for the whole batch, as `tf.image.random_brightness` does",
        {_SHAPE: "[]"},
    ),
    KnownMistake(
        "one draw for each value",
        "the draw has the shape of the whole batch, and not one value for each image",
        {_SHAPE: "tf.shape(images)"},
    ),
    KnownMistake(
        "not clipped",
        "the result is not clipped",
        {"tf.clip_by_value(images + changes, 0, 1)": "images + changes"},
    ),
    KnownMistake(
        "batch size assumed",
        "the batch size is read from `images.shape`, where it is `None` during tracing. "
        "`tf.shape(images)[0]` is an op, and gives the size of each batch",
        {"tf.shape(images)[0]": "images.shape[0]"},
        {_SHAPE: "(images.shape[0], 1, 1, 1)"},
    ),
    mistakes.frozen_draw({_CHANGES: "np.random.uniform(-0.3, 0.3)"}),
]
_IMAGES, _BATCH_SIZE, _PASSES = 7, 4, 300


def sample(trial: Trial) -> dict[str, Any]:
    return {"images": tf.constant(float_photos(4, 24, 32))}


def judge(trial: Trial) -> None:
    for height, width, channels in ((16, 20, 3), (12, 8, 1)):
        images = float_photos(_IMAGES, height, width)[..., :channels]
        images[:, :2, :2] = 0.5  # This corner is never clipped, so it shows each change.
        images[:, 0, 2:4] = [[0], [1]]
        _judge(trial, images)


def _judge(trial: Trial, images: np.ndarray) -> None:
    trial.case(
        f"Batches of 4 and of 3 images of {times(images.shape[1:])}, inside `map`.",
        "Each image changes by one amount of its own, from −0.3 to 0.3. Values stay from 0 to 1.",
    )
    batches = tf.data.Dataset.from_tensor_slices((images,)).batch(_BATCH_SIZE).repeat(_PASSES)
    dataset = trial.mapped(batches)
    results = list(map(array, take(dataset, 2 * _PASSES)))
    for found, given in zip(results, cycle(np.split(images, [_BATCH_SIZE]))):
        if found.shape != given.shape:
            raise Wrong("wrong shape", f"A batch of {kind_of(given)} became {kind_of(found)}.")
    found = np.concatenate(results).reshape(_PASSES, *images.shape)
    _require_one_amount(found, images)
    changes = found[:, :, 0, 0, 0] - 0.5
    shown = "\n".join(
        f"The changes in {which} batch of 4: {first_values(x[:_BATCH_SIZE].round(3))}"
        for which, x in zip(("one", "the next"), changes, strict=False)
    )
    if not np.ptp(changes, axis=0).any():
        raise draws.no_variation(trial, dataset, [images], shown)
    if not np.ptp(changes[:, :_BATCH_SIZE], axis=1).any():
        raise Wrong("same change in a batch", shown, measured=True)
    # Uniform draws stray this far from an even spread less than once in a million tries.
    gap = np.abs(np.sort(changes, axis=None) - np.linspace(-0.3, 0.3, changes.size)).max()
    if gap > 0.036 or not same([changes.min(), changes.max()], [-0.3, 0.3], 0.006):
        middle = np.quantile(changes, [0.25, 0.75]).round(2)
        found_text = f"{shown}\nThey run {span(changes)}. The middle half runs {span(middle)}."
        raise Wrong("wrong amount", found_text)


def _require_one_amount(found: np.ndarray, images: np.ndarray) -> None:
    """`found` has the results of every pass over the images."""
    unclipped = images + (found[:, :, :1, :1, :1] - 0.5)
    expected = np.clip(unclipped, 0, 1)
    if same(found, expected):
        return
    errors = np.abs(found - expected).max(axis=(2, 3, 4))
    worst = np.unravel_index(errors.argmax(), errors.shape)
    given, yours = images[worst[1]], found[worst]
    varies_along = [np.ptp(yours[:2, :2], axis=axis).max() > 1e-5 for axis in range(3)]
    before, after = (
        f"first pixel [{first_values(x[0, 0])}], first row {first_values(x[0, :, 0], 6)}"
        for x in (given.round(3), yours.round(3))
    )
    raise Wrong(
        "wrong values",
        f"One image now runs {span(yours)}.\nBefore: {before}\nAfter:  {after}",
        measured=(varies_along, same(found, unclipped)),
        pictures={"input": [given], "expected": [expected[worst]], "yours": [yours]},
    )
