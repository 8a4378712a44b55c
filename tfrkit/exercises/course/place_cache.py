"""Place the cache."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tfrkit._util.tensorflow import tf
from tfrkit.exercises import mistakes, orders
from tfrkit.exercises.comparisons import matched, take
from tfrkit.exercises.fixtures import counter, counting, no_autograph
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import Wrong


def place_cache(
    records: tf.data.Dataset, count: int, decode: Callable, augment: Callable
) -> tf.data.Dataset:
    return records.map(decode).cache().shuffle(count).map(augment)


_STEPS = ".map(decode).cache().shuffle(count).map(augment)"
MISTAKES = [
    mistakes.cached_order({".cache().shuffle(count)": ".shuffle(count).cache()"}),
    mistakes.fixed_order({"shuffle(count)": "shuffle(count, reshuffle_each_iteration=False)"}),
    KnownMistake(
        "frozen augmentation",
        "`cache` comes after `augment`, and replays the first epoch's results",
        {_STEPS: ".map(decode).map(augment).cache().shuffle(count)"},
    ),
    KnownMistake(
        "decoded again",
        "no `cache` comes after `decode`, so it runs in every epoch",
        {".map(decode).cache()": ".cache().map(decode)"},
    ),
    mistakes.not_shuffled({".shuffle(count)": ""}),
    mistakes.small_buffer({"shuffle(count)": "shuffle(3)"}, {"shuffle(count)": "shuffle(1000)"}),
]
_RESULT = rb"augment\(decode\((\d+)\)\)#\d+"


def _steps() -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return `decode` and `augment`, whose results show what was run."""
    calls = counter()

    def text(value: tf.Tensor) -> tf.Tensor:
        return value if value.dtype == tf.string else tf.strings.as_string(value)

    @no_autograph
    def decode(value: tf.Tensor) -> tf.Tensor:
        """writes its name around a value"""
        return "decode(" + text(value) + ")"

    @no_autograph
    def augment(value: tf.Tensor) -> tf.Tensor:
        """writes its name around a value, and adds the number of its call"""
        return "augment(" + text(value) + ")#" + text(calls.assign_add(1))

    return decode, augment


def judge(trial: Trial) -> None:
    _judge(trial, 14)
    _judge(trial, 300)


def _judge(trial: Trial, count: int) -> None:
    trial.case(
        f"`records` holds the numbers 0 to {count - 1}. `decode` and `augment` write their names "
        "around a value, and `augment` adds the number of its call.",
        "Each record once, as in `augment(decode(7))#1`. Every epoch has a new order and new calls "
        f"of `augment`. Three epochs take {count} calls of `decode`.",
    )

    def read(dataset: tf.data.Dataset) -> list[np.ndarray]:
        return _numbers(take(dataset, 3 * count))

    def build(count: int) -> tf.data.Dataset:
        return trial.call(tf.data.Dataset.range(count), count, *_steps())

    decode, augment = _steps()
    decode, decoded = counting(decode)
    dataset = trial.call(trial.numbers(count), count, decode, augment)
    epochs = [take(dataset, 3 * count) for _ in range(3)]
    calls = int(decoded)
    for epoch in epochs:
        orders.require_each(_numbers(epoch), count)
    orders.require_full_shuffle(dataset, count, read, build)
    orders.require_new_order(dataset, *(orders.joined(_numbers(epoch)) for epoch in epochs[1:]))
    one, other = (sorted(x.item().decode() for x in epoch) for epoch in epochs[1:])
    if one == other:
        found = f"Sorted, every epoch begins {one[0]}, {one[1]}, …"
        raise Wrong("same augmentation in each epoch", found, measured=True)
    if calls > count:
        raise Wrong("too many calls of decode", f"Three epochs took {calls} calls of `decode`.")


def _numbers(elements: list[Any]) -> list[np.ndarray]:
    return [np.array(int(matched(element, _RESULT)[1])) for element in elements]
