"""Add new noise to every image."""

from typing import Any

import numpy as np

from tfrkit._util.tensorflow import tf
from tfrkit.exercises import draws, mistakes
from tfrkit.exercises.comparisons import array, take
from tfrkit.exercises.descriptions import describe, first_values
from tfrkit.exercises.fixtures import float_photo
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import Wrong


def fresh_noise(image: tf.Tensor) -> tf.Tensor:
    noise = tf.random.normal(tf.shape(image), mean=0.0, stddev=0.1)
    return image + noise


_NOISE = "tf.random.normal(tf.shape(image), mean=0.0, stddev=0.1)"
MISTAKES = [
    mistakes.frozen_draw({_NOISE: "np.random.normal(0, 0.1, image.shape)"}),
    mistakes.fixed_seed({"normal(tf.shape(image),": "stateless_normal(image.shape, (1, 2),"}),
    KnownMistake(
        "noise shared",
        "one number is drawn, and added to all of the image's values",
        {"tf.shape(image)": "[]"},
    ),
    KnownMistake(
        "default deviation",
        "`stddev` keeps its default of 1. It is the third argument, after the shape and the mean",
        {", stddev=0.1": ""},
        {"mean=0.0, stddev=0.1": "0.1"},
    ),
    KnownMistake(
        "image not added", "the noise is returned without the image", {"image + noise": "noise"}
    ),
    KnownMistake(
        "shape assumed",
        "the shape is read from `image.shape`, which holds `None` during tracing if the images "
        "differ in size. `tf.shape(image)` is an op, and gives the shape of each image",
        {"tf.shape(image)": "image.shape"},
    ),
]
_COPIES = 200


def sample(trial: Trial) -> dict[str, Any]:
    return {"image": tf.constant(float_photo(0, 24, 32))}


def judge(trial: Trial) -> None:
    # Near mid-grey, so that an answer may clip its result or not.
    wide, tall = (
        np.random.default_rng(0).uniform(0.4, 0.6, shape).astype(np.float32)
        for shape in ((12, 20, 3), (30, 24, 1))
    )
    wides, talls = (tf.data.Dataset.from_tensors((x,)).repeat(_COPIES) for x in (wide, tall))
    _judge(trial, wide, wides, "inside `map`")
    _judge(trial, tall, talls, "inside `map`")
    _judge(trial, wide, wides.concatenate(talls), "inside `map`, before images of another shape")


def _judge(trial: Trial, image: np.ndarray, copies: tf.data.Dataset, where: str) -> None:
    trial.case(
        f"{_COPIES} copies of one image, {where}:\n{describe(image)}",
        "In each result, every value has new normal noise, with mean 0 and deviation 0.1.",
    )
    dataset = trial.mapped(copies)
    results = list(map(array, take(dataset, _COPIES)))
    if wrong := [x for x in results if x.shape != image.shape or x.dtype != image.dtype]:
        observation = "wrong dtype" if wrong[0].shape == image.shape else "wrong shape"
        raise Wrong(observation, describe(wrong[0]))
    noise = np.stack(results) - image
    starts = [first_values(x.ravel().round(3), 6) for x in noise[:2]]
    shown = f"Result 1 minus the image: {starts[0]}\nResult 2 minus the image: {starts[1]}"
    if not noise.any():
        raise Wrong("no noise", shown)
    if not np.ptp(noise, axis=0).any():
        raise draws.no_variation(trial, dataset, [image], shown)
    _require_normal(noise, image, shown)


def _require_normal(noise: np.ndarray, image: np.ndarray, shown: str) -> None:
    """Each limit is more than six standard errors from a right answer's figure."""
    shared = [
        name
        for axis, name in enumerate(("row", "column", "channel"), 1)
        if noise.shape[axis] > 1 and np.ptp(noise, axis=axis).max() < 1e-5
    ]
    if shared:
        found = f"{shown}\nIn one image, every {' and '.join(shared)} has the same noise."
        raise Wrong("noise shared", found, shared)
    mean, deviation = float(noise.mean()), float(noise.std())
    if not (abs(mean) < 0.002 and abs(deviation - 0.1) < 0.0015):
        found = f"{shown}\nThe mean is {mean:.3f}, and the standard deviation {deviation:.3f}."
        # Noise that is multiplied in can have the same two figures, but it grows with the pixels.
        follows_image = [_follows(x, image) for x in (noise.mean(axis=0), noise.std(axis=0))]
        raise Wrong("wrong amount", found, (round(mean, 1), round(deviation, 1), follows_image))
    if not 0.041 < (far := float(np.mean(np.abs(noise) > 0.2))) < 0.05:
        found = f"{shown}\n{far:.1%} of the values are beyond ±0.2. Of normal noise, 4.6% are."
        raise Wrong("wrong distribution", found)
    if (common := float(noise.mean(axis=0).std())) > 0.012:
        found = f"{shown}\nNoise with a deviation of {common:.3f} is the same in every result."
        raise Wrong("partly frozen", found)


def _follows(values: np.ndarray, image: np.ndarray) -> bool:
    return bool(abs(np.cov(values.ravel(), image.ravel())[0, 1]) > 0.3 * values.std() * image.std())
