"""Order matters."""

import numpy as np

from tfrkit import tf

from .registry import right, wrong, wrong_change


@wrong("mix_digits", "dropped remainder")
def drops_the_remainder(records, count, batch_size):
    """Drops the short last batch."""
    return records.shuffle(count).batch(batch_size, drop_remainder=True)


@wrong("clean_epochs", "records lost")
def one_epoch_only(records, count, epochs):
    """Does not repeat."""
    return records.shuffle(count)


def fixed_order(records, size, seed=0):
    return records.shuffle(size, seed=seed, reshuffle_each_iteration=False)


@right("split_validation")
def splits_in_numpy(records, count, held_out):
    values = np.random.permutation(list(records.as_numpy_iterator()))
    slices = tf.data.Dataset.from_tensor_slices
    return slices(values[held_out:]), slices(values[:held_out])


@wrong("split_validation", "parts swapped")
def validation_first(records, count, held_out):
    """Returns (validation, train)."""
    shuffled = fixed_order(records, count)
    return shuffled.take(held_out), shuffled.skip(held_out)


def hits(batches, model):
    """For each batch, which of its predictions are correct."""
    return [np.asarray(model(inputs)) == np.asarray(labels) for inputs, labels in batches]


def joins_the_batches(examples, model, batch_size):
    return np.concatenate(hits(examples.batch(batch_size), model)).mean()


@right("evaluate")
def sums_in_tensorflow(examples, model, batch_size):
    correct = total = 0
    for inputs, labels in examples.batch(batch_size):
        correct += tf.reduce_sum(tf.cast(model(inputs) == labels, tf.float32))
        total += len(labels)
    return correct / total


@wrong("evaluate", "wrong score")
def percentage(examples, model, batch_size):
    """Returns a percentage."""
    return 100 * joins_the_batches(examples, model, batch_size)


@wrong("place_cache", "wrong elements")
def forgets_to_augment(records, count, decode, augment):
    """Does not augment."""
    return records.map(decode).cache().shuffle(count)


@right("place_cache")
def shuffles_last(records, count, decode, augment):
    decoded = records.map(decode, tf.data.AUTOTUNE).cache()
    return decoded.map(augment).shuffle(count).prefetch(4)


@right("clean_epochs")
def a_seed_for_each_epoch(records, count, epochs):
    return tf.data.Dataset.range(epochs).flat_map(lambda n: records.shuffle(count, seed=n + 1))


wrong_change("place_cache", "buffer too small", {"shuffle(count)": "shuffle(2)"})
wrong_change("clean_epochs", "buffer too small", {"shuffle(count)": "shuffle(2)"})
wrong_change("clean_epochs", "too many records", {"repeat(epochs)": "repeat()"})
