"""Lesson 09: what goes into a model, and how what comes out is scored."""

from typing import Any

import numpy as np

from tfrkit._tensorflow import tf
from tfrkit.errors import times
from tfrkit.exercises.answers import array, number, parts, same, take
from tfrkit.exercises.trials import Trial, Wrong, no_autograph, photo


def _batches(trial: Trial, arrays: Any, size: int) -> tf.data.Dataset:
    """Batches of the arrays' rows. They depend on a file, so that an endless loop can be ended."""

    @no_autograph
    def rows(indices: tf.Tensor) -> Any:
        return tf.nest.map_structure(lambda x: tf.gather(x, indices), arrays)

    return trial.numbers(len(tf.nest.flatten(arrays)[0])).batch(size).map(rows)


def keras_inputs(trial: Trial) -> None:
    for count, size, height, width in ((7, 4, 24, 32), (8, 5, 20, 14)):
        patches = np.stack([photo(n, height, width)[..., 1] for n in range(count)])
        pairs = (np.stack([patches, np.roll(patches, 1, axis=0)], -1) / 255).astype(np.float32)
        labels = (np.arange(count) % 3 == 0).astype(np.int64)
        found = take(trial.call(_batches(trial, {"image": pairs, "label": labels}, size)), 2)
        if len(found) != 2:
            given = "more" if len(found) > 2 else len(found)
            message = f"`batches` has 2 elements, and so should your dataset. It has {given}."
            raise Wrong("wrong batching", message)
        for element, rows in zip(found, (slice(size), slice(size, None)), strict=True):
            _judge_element(element, pairs[rows], labels[rows])


def _judge_element(element: Any, pairs: np.ndarray, labels: np.ndarray) -> None:
    expected = [pairs[..., :1], pairs[..., 1:]]
    if isinstance(element, tuple) and len(element) == 3:
        raise Wrong(
            "flat tuple",
            "Keras would read a tuple of three as inputs, targets and sample weights. Put `left` "
            "and `right` in a tuple of their own.",
        )
    inputs, label = parts(element, ["(left, right)", "label"])
    if isinstance(inputs, np.ndarray) and same(inputs, np.stack(expected)):
        raise Wrong(
            "inputs stacked",
            f"`left` and `right` arrived as one tensor of {times(inputs.shape)}. tf.data stacks a "
            "list into one tensor, so return them as a tuple.",
        )
    sides = list(map(array, parts(inputs, ["left", "right"])))
    if any(side.shape != expected[0].shape for side in sides):
        message = (
            f"Each side should be {times(expected[0].shape)}. Yours are {times(sides[0].shape)} "
            f"and {times(sides[1].shape)}."
        )
        axis_lost = all(side.shape == pairs.shape[:-1] for side in sides)
        raise Wrong("channel axis lost" if axis_lost else "wrong shape", message)
    if all(map(same, sides[::-1], expected)):
        raise Wrong("wrong order", "`left` and `right` are swapped. `left` is channel 0.")
    if not all(map(same, sides, expected)):
        message = "`left` and `right` should be channels 0 and 1 of the same batch, unchanged."
        rows = {"yours": [x[0] for x in sides], "target": [x[0] for x in expected]}
        raise Wrong("wrong pixels", message, rows)
    if not same(found := array(label), labels):
        message = f"The labels should be {labels.tolist()}. Yours are {found.tolist()}."
        raise Wrong("wrong labels", message if found.size < 20 else "The labels were changed.")


@no_autograph
def _invert(inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
    return 1 - tf.convert_to_tensor(inputs)


def _psnr(errors: np.ndarray) -> np.ndarray:
    return -10 * np.log10(errors)


def mean_psnr(trial: Trial) -> None:
    for count, size, height, width in ((10, 4, 24, 32), (7, 3, 20, 14)):
        targets = np.stack([photo(n, height, width) / np.float32(255) for n in range(count)])
        # The error falls from each image to the next, so each way of averaging gives its own score.
        noise = np.random.default_rng(0).normal(size=targets.shape)
        noise *= np.geomspace(0.2, 0.01, count)[:, None, None, None]
        predictions = np.clip(targets + noise, 0, 1).astype(np.float32)
        found = number(trial.call(_batches(trial, (1 - predictions, targets), size), _invert))
        errors = np.square(predictions - targets).mean(axis=(1, 2, 3))
        if abs(found - (expected := _psnr(errors).mean())) < 0.01:
            continue
        message = (
            f"The mean PSNR of these {count} images is {expected:.2f} dB. Yours is {found:.2f}."
        )
        raw_errors = np.square(1 - predictions - targets).mean(axis=(1, 2, 3))
        for mistake, (score, cause) in _wrong_scores(errors, raw_errors, size).items():
            if abs(found - score) < 0.01:
                raise Wrong(mistake, f"{message} {cause}")
        raise Wrong("wrong score", message)


def _wrong_scores(
    errors: np.ndarray, raw_errors: np.ndarray, size: int
) -> dict[str, tuple[float, str]]:
    """What each known mistake would give. `raw_errors` are those of the inputs themselves."""
    scores = _psnr(errors)
    batches = [scores[start : start + size] for start in range(0, len(scores), size)]
    return {
        "mean of means": (
            float(np.mean([batch.mean() for batch in batches])),
            "That is the mean of the batches' means, in which the short batch counts too much.",
        ),
        "dropped remainder": (
            np.concatenate(batches[:-1]).mean(),
            "That is the mean without the short last batch.",
        ),
        "first batch only": (batches[0].mean(), "That is the mean of the first batch alone."),
        "last batch only": (batches[-1].mean(), "That is the mean of the last batch alone."),
        "wrong max_val": (
            scores.mean() + 20 * np.log10(255),
            "That is the result for `max_val=255`, but these values run from 0 to 1.",
        ),
        "PSNR of the mean error": (
            float(_psnr(errors.mean())),
            "That is the PSNR of the mean error. Compute the PSNR of each image first.",
        ),
        "model not used": (
            _psnr(raw_errors).mean(),
            "That is the PSNR of the inputs. Score `model(inputs)`.",
        ),
    }
