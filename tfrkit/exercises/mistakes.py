"""Known wrong answers. A cause is named only if one of them gives the learner's result."""

import linecache
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from tfrkit._util.tensorflow import tf
from tfrkit.exercises.catalogue import named
from tfrkit.exercises.course import code_of

Changes = Mapping[str, str]


class KnownMistake:
    """One mistake, and ways to make it: each is texts of the solution, with what replaces them.

    `name` is stored in progress. `cause` ends the sentence "This is what happens when", and should
    be true of any code that gives this result.
    """

    def __init__(self, name: str, cause: str, *ways: Changes) -> None:
        self.name = name
        self.cause = cause
        self.ways = ways


def changed_solution(exercise: str, changes: Changes) -> Callable[..., Any]:
    """Return an exercise's solution, with each text replaced."""
    source = named(exercise).solution
    for old, new in changes.items():
        if old not in source:
            raise ValueError(f"The solution of {exercise} does not contain {old!r}.")
        source = source.replace(old, new)
    # AutoGraph reads a function's source, as it would find it for a notebook's cell.
    file = f"<{exercise} {hash(source)}>"
    linecache.cache[file] = (len(source), None, f"{source}\n".splitlines(keepends=True), file)
    names = {"np": np, "tf": tf, **vars(code_of(exercise))}
    exec(compile(source, file, "exec"), names)
    return names[exercise]


# Mistakes that several exercises share. Each exercise adds the ways to make them.

not_shuffled = partial(
    KnownMistake,
    "not shuffled",
    "the dataset that you return has no `shuffle`. Every method returns a new dataset, and leaves "
    "the old one as it is",
)
small_buffer = partial(
    KnownMistake, "buffer too small", "the shuffle buffer is smaller than the data"
)
shuffled_after_batching = partial(
    KnownMistake,
    "shuffled after batching",
    "`shuffle` comes after `batch`. It then moves whole batches, and each keeps what it holds",
)
repeat_before_shuffle = partial(
    KnownMistake,
    "repeat before shuffle",
    "a `shuffle` comes after `repeat`. The next epoch enters the buffer before this one has left",
)
cached_order = partial(
    KnownMistake,
    "frozen order",
    "`cache` comes after `shuffle`, and replays the first epoch's order",
)
fixed_order = partial(
    KnownMistake, "frozen order", "`shuffle` has `reshuffle_each_iteration=False`"
)
dropped_remainder = partial(
    KnownMistake,
    "dropped remainder",
    "the short last batch is left out, as `drop_remainder=True` does",
)
not_batched = partial(KnownMistake, "wrong batching", "the dataset that you return has no `batch`")
scaled_twice = partial(
    KnownMistake,
    "scaled twice",
    "the pixels are scaled down twice, as by dividing the result of `convert_image_dtype`, which "
    "is already from 0 to 1",
)
not_scaled = partial(
    KnownMistake,
    "not scaled",
    "the pixels are not divided by 255. `tf.cast` keeps values as they are",
)
sides_swapped = partial(
    KnownMistake,
    "sides swapped",
    "the width comes before the height in `tf.reshape`. Pixels are stored row by row",
)
unparsable_type = partial(
    KnownMistake,
    "wrong type",
    "a feature spec asks for a type that no record can hold. Parse as `tf.string`, `tf.int64` or "
    "`tf.float32`, and cast afterwards",
)
frozen_draw = partial(
    KnownMistake,
    "frozen draw",
    "the draw comes from NumPy or Python. Inside `map` they run only once, during tracing",
)
fixed_seed = partial(
    KnownMistake, "fixed seed", "a stateless random op gets the same seed for every element"
)
two_coins = partial(
    KnownMistake,
    "two coins",
    "each image of a pair gets a random draw of its own. Draw once, and use that value for both",
)
one_seed_twice = partial(
    KnownMistake,
    "one seed for two draws",
    "two random ops are given the same `seed`. Draw once, and use that value for both images",
)
mean_of_means = partial(
    KnownMistake,
    "mean of means",
    "the means of the batches are averaged, so the short last batch counts as much as a full one",
)
first_batch_only = partial(
    KnownMistake,
    "first batch only",
    "only the first batch counts, as with a `return` inside the loop",
)
last_batch_only = partial(
    KnownMistake, "last batch only", "only the last batch counts, as with `=` in place of `+=`"
)
channel_axis_lost = partial(
    KnownMistake,
    "channel axis lost",
    "a channel is taken with an index or with `tf.unstack`, which drop the axis. A slice such as "
    "`0:1` keeps it",
)
parsed_one_by_one = partial(
    KnownMistake, "parsed one by one", "the records are parsed before they are batched"
)
