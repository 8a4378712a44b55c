"""Score a model with PSNR."""

from collections.abc import Callable

import numpy as np

from tfrkit._util.tensorflow import tf
from tfrkit.exercises import mistakes
from tfrkit.exercises.comparisons import Case, number, require_results
from tfrkit.exercises.descriptions import in_sequence
from tfrkit.exercises.fixtures import float_photos, in_batches, no_autograph
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial


def mean_psnr(batches: tf.data.Dataset, model: Callable) -> float:
    scores = [tf.image.psnr(model(inputs), targets, max_val=1.0) for inputs, targets in batches]
    return float(np.mean(np.concatenate(scores)))


_MEAN = "np.mean(np.concatenate(scores))"
MISTAKES = [
    mistakes.mean_of_means({_MEAN: "np.mean([np.mean(x) for x in scores])"}),
    mistakes.dropped_remainder({_MEAN: "np.mean(scores[:-1])"}),
    mistakes.first_batch_only({_MEAN: "np.mean(scores[0])"}),
    mistakes.last_batch_only({_MEAN: "np.mean(scores[-1])"}),
    KnownMistake(
        "wrong max_val",
        "`max_val` is not 1, the largest value that these pixels can have",
        {"1.0": "255"},
        {"1.0": "2"},
    ),
    KnownMistake(
        "model not used",
        "the inputs are scored, and not the predictions",
        {"model(inputs)": "inputs"},
    ),
    KnownMistake(
        "PSNR of the mean error",
        "the errors of all the images are averaged before the logarithm is taken",
        {_MEAN: "-10 * np.log10(np.mean(10 ** (np.concatenate(scores) / -10)))"},
    ),
]


@no_autograph
def _invert(inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
    """inverts images"""
    return 1 - tf.convert_to_tensor(inputs)


def judge(trial: Trial) -> None:
    cases = []
    for count, size, height, width in ((7, 3, 20, 14), (10, 4, 24, 32)):
        targets = float_photos(count, height, width)
        # The error falls from each image to the next, so each way of averaging has its own score.
        noise = np.random.default_rng(0).normal(size=targets.shape)
        noise *= np.geomspace(0.2, 0.01, count)[:, None, None, None]
        predictions = np.clip(targets + noise, 0, 1).astype(np.float32)
        scores = -10 * np.log10(np.square(predictions - targets).mean(axis=(1, 2, 3)))
        shown = in_sequence(in_batches(scores.round(1), size))
        given = f"{count} images, whose predictions score, by batch: {shown} dB"
        batches = trial.batches((1 - predictions, targets), size)
        cases.append(Case(given, [batches, _invert], scores.mean()))
    require_results(trial, cases, "wrong score", read=number, tolerance=0.01)
