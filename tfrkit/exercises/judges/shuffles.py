"""Lesson 04. A record is its own number here, so that it can be followed."""

from collections.abc import Callable

import numpy as np

from tfrkit._tensorflow import HOST, tf
from tfrkit.exercises.answers import (
    follows_the_file,
    joined,
    number,
    parts,
    require_batch_size,
    require_each,
    take,
)
from tfrkit.exercises.trials import Trial, Wrong, counting, no_autograph


def _strips(order: np.ndarray) -> dict[str, list[np.ndarray]]:
    """The records as they arrive, row by row: the file's first is black, and its last white."""
    shown = order[: len(order) // 50 * 50] / order.max()
    fair = np.random.default_rng(0).permutation(shown)
    return {"yours": [shown.reshape(-1, 50)], "target": [fair.reshape(-1, 50)]}


def mix_digits(trial: Trial) -> None:
    for count, size in ((2000, 50), (5000, 32)):
        batches = take(trial.call(trial.numbers(count), count, size), count)
        require_each(joined(batches, 1), count)
        require_shuffled_batches(batches, size)


def require_shuffled_batches(batches: list[np.ndarray], size: int) -> None:
    """`batches` hold each record's index in the sorted data."""
    order = np.concatenate(batches)
    spread = np.mean([np.ptp(batch) for batch in batches]) / order.max()
    if (np.diff(order) > 0).all():
        mistake, message = "not shuffled", "The records come in their original order."
    elif all(np.ptp(batch) < size for batch in batches):
        mistake = "shuffled after batching"
        message = "The batches were shuffled, but each still holds consecutive records."
    else:
        require_batch_size(batches, size)
        if follows_the_file(order):
            mistake = "buffer too small"
            message = (
                "The records still arrive roughly in their original order. The shuffle buffer "
                "must hold all of them."
            )
        elif spread < 0.7:
            mistake = "poorly mixed"
            message = f"On average, a batch draws from only {spread:.0%} of the sorted data."
        else:
            return
    legend = "The image shows records as they arrive, row by row. Later records are lighter."
    raise Wrong(mistake, f"{message} {legend}", _strips(order))


def require_clean(order: np.ndarray, count: int) -> None:
    if (twice := count - len(set(order[:count].tolist()))) > 0:
        raise Wrong(
            "repeat before shuffle",
            f"The first {count} records should be one epoch, but {twice} of them repeat an "
            "earlier one. The epochs are being mixed in the shuffle buffer.",
        )


def _require_mixed(order: np.ndarray) -> None:
    if follows_the_file(order):
        message = "The records stay close to file order. The buffer must hold all `count` of them."
        raise Wrong("buffer too small", message)


def clean_epochs(trial: Trial) -> None:
    for count, epochs in ((200, 3), (90, 2)):
        order = joined(take(trial.call(trial.numbers(count), count, epochs), count * epochs), 0)
        require_each(order, count, epochs)
        require_clean(order, count)
        each = order.reshape(epochs, count)
        if any(np.array_equal(epoch, range(count)) for epoch in each):
            raise Wrong("not shuffled", "An epoch comes in file order.")
        _require_mixed(each[0])
        if np.array_equal(each[0], each[1]):
            message = "Each epoch has every record once, but all epochs have the same order."
            raise Wrong("frozen order", message)


def split_validation(trial: Trial) -> None:
    for count, held_out in ((300, 60), (120, 40)):
        sets = parts(trial.call(trial.numbers(count), count, held_out), ["train", "validation"])
        epochs = [[joined(take(x, count), 0) for x in sets] for _ in range(3)]
        for train, validation in epochs:
            if (len(train), len(validation)) != (count - held_out, held_out):
                raise Wrong(
                    "wrong sizes",
                    f"Of {count} records, `(train, validation)` should have {count - held_out} "
                    f"and {held_out}. Yours have {len(train)} and {len(validation)}.",
                )
        trained, tested = (set(np.concatenate(side).tolist()) for side in zip(*epochs, strict=True))
        is_stable = (
            all(set(x[1].tolist()) == tested for x in epochs) and len(trained) == count - held_out
        )
        if (leaked := trained & tested) and is_stable:
            message = (
                f"{len(leaked)} records are in both datasets. One must skip what the other takes."
            )
            raise Wrong("parts overlap", message)
        if leaked:
            raise Wrong(
                "validation leaks",
                f"Over three epochs, {len(leaked)} of the {len(tested)} records in validation "
                "also appeared in training. The split changes each time the datasets are read.",
            )
        require_each(np.concatenate(epochs[0]), count)
        if np.ptp(list(tested)) < count / 2:
            raise Wrong(
                "not random",
                f"Validation has only records {min(tested)} to {max(tested)}, and so only some of "
                "the classes. Shuffle all the records before you split.",
            )


def evaluate(trial: Trial) -> None:
    for count, size in ((50, 16), (23, 10)):
        _evaluate(trial, count, size)


def _evaluate(trial: Trial, count: int, size: int) -> None:
    # Right on every third record, and on all of the short last batch.
    right = (np.arange(count) % 3 == 0) | (np.arange(count) >= count - count % size)
    with tf.device(HOST):
        seen, largest = tf.Variable(np.zeros(count, np.int64)), tf.Variable(0, dtype=tf.int64)

    @no_autograph
    def model(inputs: tf.Tensor) -> tf.Tensor:
        flat = tf.reshape(inputs, [-1, 1])
        seen.scatter_nd_add(flat, tf.ones_like(flat[:, 0]))
        largest.assign(tf.maximum(largest, tf.size(flat, tf.int64)))
        tf.debugging.assert_less(tf.reduce_max(seen), tf.constant(20, tf.int64))
        return (inputs + tf.gather(1 - right.astype(np.int64), inputs)) % 10

    try:
        found = number(
            trial.call(trial.numbers(count).map(no_autograph(lambda n: (n, n % 10))), model, size)
        )
    except tf.errors.InvalidArgumentError:
        if seen.numpy().max() < 20:
            raise
        raise Wrong(
            "endless",
            "The model was shown the same record 20 times, and was stopped. An evaluation must "
            "not `repeat()`.",
        ) from None
    times = seen.numpy()
    if not times.any():
        raise Wrong("model not used", "The model was never called.")
    if not times.all():
        mistake = "dropped remainder" if (times == 0).sum() == count % size else "records lost"
        raise Wrong(
            mistake,
            f"With {count} records in batches of {size}, the model saw only {(times > 0).sum()}.",
        )
    if times.max() > 1:
        message = f"{(times > 1).sum()} of the {count} records were evaluated more than once."
        raise Wrong("records seen twice", message)
    if int(largest) != size:
        message = f"With `batch_size={size}`, the model's largest batch was {int(largest)}."
        raise Wrong("wrong batching", message)
    if abs(found - right.mean()) > 1e-4:
        message = (
            f"The model gets {right.sum()} of {count} right, which is {right.mean():.3f}. Yours "
            f"is {found:.3f}."
        )
        if abs(found - np.mean([right[i : i + size].mean() for i in range(0, count, size)])) < 1e-4:
            message += " The short last batch counted as much as a full one."
            raise Wrong("mean of means", message)
        raise Wrong("wrong score", message)


def _augmentation() -> Callable[[tf.Tensor], tf.Tensor]:
    """Each call adds another multiple of 10,000."""
    with tf.device(HOST):
        calls = tf.Variable(0, dtype=tf.int64)
    return no_autograph(lambda n: n + 10_000 * calls.assign_add(1))


def place_cache(trial: Trial) -> None:
    for count in (120, 35):
        decode, decoded = counting(lambda n: n + 1000)
        augment = _augmentation()
        dataset = trial.call(trial.numbers(count), count, decode, augment)
        epochs = [joined(take(dataset, count), 0) for _ in range(3)]
        for values in epochs:
            require_each(values % 1000, count)
            if (values % 10_000 // 1000 != 1).any() or (values < 10_000).any():
                message = "Each record should go through `decode` once, and then `augment`."
                raise Wrong("a step is missing", message)
        first, second = (values % 1000 for values in epochs[1:])
        if np.array_equal(first, range(count)):
            raise Wrong("not shuffled", "The records come in file order.")
        _require_mixed(first)
        if np.array_equal(first, second):
            raise Wrong(
                "frozen order",
                "Every epoch has the same order. Look for a `cache` after `shuffle`, or for "
                "`reshuffle_each_iteration=False`.",
            )
        if set(epochs[1]) == set(epochs[2]):
            raise Wrong(
                "frozen augmentation",
                "Every epoch has the same augmented records. A `cache` after `augment` replays the "
                "first epoch's results.",
            )
        if int(decoded) > count:
            raise Wrong(
                "decoded again",
                f"Three epochs of {count} records took {int(decoded)} calls of `decode`. Put "
                "a `cache` after it.",
            )
