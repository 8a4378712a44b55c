"""Lesson 01."""

import math

import numpy as np

from tfrkit.errors import times
from tfrkit.exercises.answers import (
    array,
    joined,
    kind_of,
    parts,
    require_batch_size,
    same,
    span,
    take,
)
from tfrkit.exercises.judges.augmentation import never_varies
from tfrkit.exercises.judges.shuffles import require_shuffled_batches
from tfrkit.exercises.trials import Trial, Wrong

_EPOCHS = 12


def first_batches(trial: Trial) -> None:
    for count, size, shape in ((4030, 100, (3, 5, 1)), (375, 16, (4, 2, 3))):
        pixels = np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8)
        # The first two values of an image spell its index, so that it can be followed.
        pixels.reshape(count, -1)[:, :2] = np.stack(np.divmod(np.arange(count), 256), axis=1)
        classes = np.arange(count) * 10 // count
        elements = take(trial.call(pixels.copy(), classes.copy(), size), count // size + 1)
        if not elements:
            raise Wrong("records lost", "The dataset is empty.")
        pairs = [list(map(array, parts(x, ["images", "labels"]))) for x in elements]
        labels = joined([x[1] for x in pairs], 1)
        _require_full_batches([x[1] for x in pairs], count, size)
        order = _indices([x[0] for x in pairs], pixels, size)
        if mismatched := int((labels != classes[order]).sum()):
            message = f"{mismatched:,} of {len(order):,} images do not have their own label."
            raise Wrong("wrong labels", message)
        if repeats := len(order) - len(set(order.tolist())):
            message = f"{repeats:,} of the {len(order):,} examples repeat an earlier one."
            raise Wrong("records seen twice", message)
        require_shuffled_batches(list(order.reshape(-1, size)), size)


def _require_full_batches(batches: list[np.ndarray], count: int, size: int) -> None:
    require_batch_size(batches, size)
    expected = f"{count:,} examples fill {count // size} batches of {size}."
    if len(batches[-1]) != size:
        message = f"{expected} Your last batch has only {len(batches[-1])} examples."
        raise Wrong("short last batch", message)
    if len(batches) > count // size:
        message = f"{expected} Your dataset gives more, so it is longer than one epoch."
        raise Wrong("too many records", message)
    if len(batches) < count // size:
        raise Wrong("records lost", f"{expected} Your dataset gives {len(batches)}.")


def _indices(batches: list[np.ndarray], pixels: np.ndarray, size: int) -> np.ndarray:
    """Which of the stored images these are, if they are scaled correctly."""
    shape = (size, *pixels.shape[1:])
    for batch in batches:
        message = f"A batch of images should be {times(shape)} float32. Yours is {kind_of(batch)}."
        if batch.shape != shape:
            raise Wrong("wrong shape", message)
        if batch.dtype != np.float32:
            raise Wrong("wrong dtype", message)
    images = np.concatenate(batches)
    if not same(ends := np.array([images.min(), images.max()]), [0, 1]):
        message = f"Pixels from 0 to 255 should become 0 to 1. Yours run {span(images)}."
        if same(ends, [0, 1 / 255]):
            raise Wrong("scaled twice", f"{message} They were divided by 255 twice.")
        raise Wrong("not scaled" if same(ends, [0, 255]) else "wrong range", message)
    high, low = np.round(images.reshape(len(images), -1)[:, :2] * 255).astype(np.int64).T
    order = (256 * high + low) % len(pixels)
    if not same(images, pixels[order] / 255):
        raise Wrong("wrong pixels", "Your images differ from the given ones divided by 255.")
    return order


def endless_epochs(trial: Trial) -> None:
    for count, size in ((50, 16), (103, 20), (29, 10)):
        result = trial.call(trial.numbers(count), count, size)
        dataset, steps = parts(result, ["batches", "steps_per_epoch"])
        needed = math.ceil(count / size)
        batches = take(dataset, _EPOCHS * needed)
        joined(batches, 1)
        if len(batches) <= _EPOCHS * needed or dataset.cardinality() >= 0:
            length = max(len(batches), int(dataset.cardinality()))
            raise Wrong(
                "not endless",
                f"The dataset ends after {length:,} batches. If `fit` needs more, Keras warns "
                '"Your input ran out of data".',
            )
        _require_whole_epochs(batches[:-1], count, size)
        if (found := array(steps)).ndim or found.dtype.kind not in "iu":
            message = f"`steps_per_epoch` must be an integer, not {kind_of(found)}."
            raise Wrong("steps not an integer", message)
        if found != needed:
            message = (
                f"Your batches are right. One epoch of {count} examples in batches of {size} is "
                f"{needed} steps, but your `steps_per_epoch` is {found}."
            )
            if found == needed - 1:
                raise Wrong("one step too few", f"{message} The short batch is a step too.")
            raise Wrong("wrong number of steps", message)


def _has_no_repeats(values: np.ndarray, length: int) -> bool:
    """Whether each whole run of `length` values holds no value twice."""
    runs = values[: len(values) // length * length].reshape(-1, length)
    return all(len(set(run.tolist())) == length for run in runs)


def _require_whole_epochs(batches: list[np.ndarray], count: int, size: int) -> None:
    steps, values = math.ceil(count / size), np.concatenate(batches)
    for epoch in range(_EPOCHS):
        own = batches[epoch * steps : (epoch + 1) * steps]
        seen = np.concatenate(own)
        if np.array_equal(np.sort(seen), range(count)):
            require_batch_size(own, size)
            continue
        if (largest := max(map(len, batches))) != size:
            message = f"With `batch_size={size}`, your largest batch has {largest} examples."
            raise Wrong("wrong batching", message)
        message = (
            f"{count} examples in batches of {size} take {steps} steps. In epoch {epoch + 1}, "
            f"your {steps} batches hold {len(seen)} examples, {len(set(seen.tolist()))} of them "
            "different."
        )
        if all(len(batch) == size for batch in batches):
            if _has_no_repeats(values, count):
                message += " A batch spans two epochs, because `repeat` comes before `batch`."
                raise Wrong("repeat before batch", message)
            if _has_no_repeats(values, count // size * size):
                message += " The short last batch of each pass over the data is missing."
                raise Wrong("dropped remainder", message)
        raise Wrong("not once in each epoch", message)


def fresh_noise(trial: Trial) -> None:
    for shape in ((12, 20, 3), (18, 10, 1)):
        # Mid-grey, so that an answer may clip its result or not.
        image = np.random.default_rng(0).uniform(0.4, 0.6, shape).astype(np.float32)
        results = list(map(array, trial.mapped([image], 100)))
        for found in results:
            if found.shape != shape:
                message = f"The image is {kind_of(image)}, and your result is {kind_of(found)}."
                raise Wrong("wrong shape", message)
        noise = np.stack(results) - image
        if not noise.any():
            raise Wrong("no noise", "The image comes back unchanged.")
        if not np.ptp(noise, axis=0).any():
            observed = "100 copies of one image all gave the same result."
            raise never_varies(trial, [image], observed)
        for axis, name in enumerate(("row", "column", "channel"), 1):
            if noise.shape[axis] > 1 and np.ptp(noise, axis=axis).max() < 1e-5:
                message = f"Every {name} of an image gets the same noise. Draw one for each value."
                raise Wrong("noise shared", message)
        # Each limit is more than nine standard errors from a right answer's figure.
        if not (abs(noise.mean()) < 0.007 and abs(noise.std() - 0.1) < 0.005):
            raise Wrong(
                "wrong amount",
                "Your result minus the image should have mean 0 and standard deviation 0.1. It "
                f"has mean {noise.mean():.3f} and standard deviation {noise.std():.3f}.",
            )
        if not 0.03 < (far := float(np.mean(np.abs(noise) > 0.2))) < 0.061:
            raise Wrong(
                "wrong distribution",
                "In a normal distribution, 4.6% of the values are more than two standard "
                f"deviations from the mean. In your noise, {far:.1%} are.",
            )
        if (common := float(noise.mean(axis=0).std())) > 0.02:
            message = f"Noise with a standard deviation of {common:.3f} is the same in every image."
            raise Wrong("partly frozen", message)
