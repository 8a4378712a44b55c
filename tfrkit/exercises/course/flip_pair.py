"""Flip a pair."""

from typing import Any

import numpy as np

from tfrkit._util.errors import times
from tfrkit._util.tensorflow import tf
from tfrkit.exercises import draws, mistakes
from tfrkit.exercises.comparisons import pairs, take
from tfrkit.exercises.fixtures import float_photo
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial


def flip_pair(image: tf.Tensor, label: tf.Tensor) -> tuple:
    flip = tf.random.uniform([]) < 0.5
    return tf.where(flip, image[:, ::-1], image), tf.where(flip, label[:, ::-1], label)


_COIN = "tf.random.uniform([]) < 0.5"
_SEEDED_COIN = "tf.random.uniform([], seed=1) < 0.5"
MISTAKES = [
    mistakes.two_coins({"tf.where(flip, label": f"tf.where({_COIN}, label"}),
    mistakes.one_seed_twice({"tf.where(flip,": f"tf.where({_SEEDED_COIN},"}),
    mistakes.frozen_draw({_COIN: "np.random.rand() < 0.5"}),
    mistakes.fixed_seed({"uniform([])": "stateless_uniform([], (1, 2))"}),
    KnownMistake(
        "draw has no effect",
        "a number is drawn, but the result is the same for every value that it can have",
        {"< 0.5": "< 5"},
    ),
    KnownMistake(
        "wrong axis",
        "the rows are reversed, which flips an image upside down. The columns are axis 1",
        {"[:, ::-1]": "[::-1]"},
    ),
]
_COPIES = 200


def sample(trial: Trial) -> dict[str, Any]:
    image, label = float_photo(0, 24, 32), float_photo(0, 48, 64)
    return {"image": tf.constant(image), "label": tf.constant(label)}


def judge(trial: Trial) -> None:
    _judge(trial, float_photo(0, 24, 32), float_photo(0, 48, 64))
    _judge(trial, float_photo(3, 30, 20), float_photo(3, 30, 20)[..., :1])
    # Tiny images, since it takes many draws to know the odds.
    tiny = np.arange(12, dtype=np.float32).reshape(2, 2, 3)
    trial.case("10,000 copies of one pair, inside `map`.", "About 5,000 pairs are flipped.")
    ((images, _),) = take(trial.mapped_copies([tiny, tiny], 10_000).batch(10_000), 1)
    draws.require_even_odds((images != tiny).any(axis=(1, 2, 3)))


def _judge(trial: Trial, image: np.ndarray, label: np.ndarray) -> None:
    trial.case(
        f"{_COPIES} copies of one pair, inside `map`. The image is {times(image.shape)}, and the "
        f"label {times(label.shape)}.",
        "In about half of the pairs, both are flipped left to right. The others are unchanged.",
    )
    dataset = trial.mapped_copies([image, label], _COPIES)
    results = pairs(take(dataset, _COPIES), "image", "label")
    has_own_draws = draws.has_separate_draws(dataset, 0, 1)
    flips = draws.require_flipped_together(
        results, [(image, label)] * _COPIES, "label", "not a mirror image", has_own_draws
    )
    if flips.all() or not flips.any():
        found = f"{'All' if flips.all() else 'None'} of the {_COPIES} pairs were flipped."
        raise draws.no_variation(trial, dataset, [image, label], found)
    draws.require_one_draw(has_own_draws, "label")
