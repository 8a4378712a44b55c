"""Split a triplet."""

from typing import Any

import numpy as np

from tfrkit._util.tensorflow import tf
from tfrkit.exercises import mistakes
from tfrkit.exercises.comparisons import Case, require_results
from tfrkit.exercises.descriptions import describe
from tfrkit.exercises.fixtures import photo
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial


def split_triplet(triplet: tf.Tensor) -> tuple:
    anchor, match, other = tf.split(triplet, 3, axis=-1)
    return anchor, match, other


_SPLIT = "tf.split(triplet, 3, axis=-1)"
MISTAKES = [
    mistakes.channel_axis_lost({"tf.split": "tf.unstack"}),
    KnownMistake(
        "reshaped, not split",
        "the triplet is reshaped. That keeps the values in their stored order, so each result "
        "mixes all three patches",
        {_SPLIT: "tf.reshape(triplet, [3, *triplet.shape[:2], 1])"},
    ),
    KnownMistake(
        "wrong axis",
        "the rows or columns are split, and not the channels. `tf.split` uses axis 0 by default",
        {", axis=-1": ""},
        {"axis=-1": "axis=1"},
    ),
    KnownMistake(
        "wrong order",
        "the patches are not returned in the order of the channels",
        {"return anchor, match": "return match, anchor"},
        {"return anchor, match, other": "return other, match, anchor"},
    ),
]


def _triplet(height: int, width: int) -> np.ndarray:
    return np.stack([photo(number, height, width)[..., 1] for number in range(3)], axis=-1)


def sample(trial: Trial) -> dict[str, Any]:
    return {"triplet": tf.constant(_triplet(24, 32))}


def judge(trial: Trial) -> None:
    # The hundreds show a value's channel, and the units its pixel.
    small = (np.arange(8).reshape(2, 4, 1) + np.array([0, 100, 200])).astype(np.uint8)
    cases = [
        Case(describe(triplet), [tf.constant(triplet)], np.split(triplet, 3, axis=-1))
        for triplet in (small, _triplet(48, 48), _triplet(30, 42))
    ]
    require_results(trial, cases, "wrong pixels", read=_read)


def _read(result: Any) -> Any:
    """The three patches may be stacked in one tensor, which unpacks as a tuple does."""
    return tuple(result) if tuple(getattr(result, "shape", ()))[:1] == (3,) else result
