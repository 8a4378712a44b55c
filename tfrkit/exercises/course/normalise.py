"""Normalise pixels."""

import numpy as np

from tfrkit._util.tensorflow import tf
from tfrkit.exercises import mistakes
from tfrkit.exercises.comparisons import Case, require_results
from tfrkit.exercises.descriptions import describe
from tfrkit.exercises.fixtures import photo
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial


def normalise(pixels: tf.Tensor) -> tf.Tensor:
    return tf.cast(pixels, tf.float32) / 127.5 - 1


MISTAKES = [
    mistakes.scaled_twice({"tf.cast": "tf.image.convert_image_dtype"}),
    KnownMistake(
        "wrong range",
        "the values are divided by 255. That gives a range of 1, and −1 to 1 is a range of 2",
        {"127.5 - 1": "255"},
        {"127.5": "255"},
        {"127.5 - 1": "255 - 0.5"},
    ),
    KnownMistake(
        "stretched",
        "the scale depends on the image's own smallest and largest values",
        {", tf.float32) / 127.5": " - np.min(pixels), tf.float32) * 2 / np.ptp(pixels)"},
    ),
]


def judge(trial: Trial) -> None:
    small = np.array([[0, 51, 102], [153, 204, 255]], np.uint8)
    every_value = np.arange(256, dtype=np.uint8)
    cases = [
        Case(describe(pixels), [tf.constant(pixels)], pixels / np.float32(127.5) - 1)
        for pixels in (small, photo(3, 40, 30) // 3 + 60, every_value)
    ]
    require_results(trial, cases, "wrong values", check_types=True)
