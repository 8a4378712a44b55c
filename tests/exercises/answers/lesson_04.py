"""Order matters."""

import numpy as np

from tfrkit import tf

from .registry import right, wrong, wrong_change


@right("mix_digits")
def full_buffer(records, count, batch_size):
    return records.shuffle(count).batch(batch_size)


@right("mix_digits")
def seeded_and_prefetched(records, count, batch_size):
    return records.shuffle(2 * count, seed=0).batch(batch_size).prefetch(tf.data.AUTOTUNE)


@wrong("mix_digits", "buffer too small")
def buffer_of_100(records, count, batch_size):
    """The buffer holds only 100 records."""
    return records.shuffle(100).batch(batch_size)


@wrong("mix_digits", "buffer too small")
def half_a_buffer(records, count, batch_size):
    """The buffer holds only half of the records."""
    return records.shuffle(count // 2).batch(batch_size)


@wrong("mix_digits", "shuffled after batching")
def shuffles_batches(records, count, batch_size):
    """Shuffles after batching."""
    return records.batch(batch_size).shuffle(count)


@wrong("mix_digits", "dropped remainder")
def drops_the_remainder(records, count, batch_size):
    """Drops the short last batch."""
    return records.shuffle(count).batch(batch_size, drop_remainder=True)


@wrong("mix_digits", "wrong batching")
def never_batches(records, count, batch_size):
    """Does not batch."""
    return records.shuffle(count)


@right("clean_epochs")
def shuffle_then_repeat(records, count, epochs):
    return records.shuffle(count).repeat(epochs)


@right("clean_epochs")
def joins_shuffled_epochs(records, count, epochs):
    dataset = records.shuffle(count, seed=0)
    for epoch in range(1, epochs):
        dataset = dataset.concatenate(records.shuffle(count, seed=epoch))
    return dataset


@wrong("clean_epochs", "repeat before shuffle")
def repeat_then_shuffle(records, count, epochs):
    """Shuffles after repeat, which mixes the epochs."""
    return records.repeat(epochs).shuffle(count)


@wrong("clean_epochs", "frozen order")
def never_reshuffles(records, count, epochs):
    """Turns reshuffle_each_iteration off, so every epoch has the same order."""
    return records.shuffle(count, seed=0, reshuffle_each_iteration=False).repeat(epochs)


@wrong("clean_epochs", "frozen order")
def caches_the_order(records, count, epochs):
    """Caches after the shuffle, so every epoch has the same order."""
    return records.shuffle(count).cache().repeat(epochs)


@wrong("clean_epochs", "buffer too small")
def swaps_the_arguments(records, count, epochs):
    """Uses the number of epochs as the buffer size."""
    return records.shuffle(epochs).repeat(epochs)


@wrong("clean_epochs", "records lost")
def one_epoch_only(records, count, epochs):
    """Does not repeat."""
    return records.shuffle(count)


def fixed_order(records, size, seed=0):
    return records.shuffle(size, seed=seed, reshuffle_each_iteration=False)


@right("split_validation")
def fixed_shuffle(records, count, held_out):
    shuffled = fixed_order(records, count)
    return shuffled.skip(held_out).shuffle(count), shuffled.take(held_out)


@right("split_validation")
def splits_in_numpy(records, count, held_out):
    values = np.random.permutation(list(records.as_numpy_iterator()))
    slices = tf.data.Dataset.from_tensor_slices
    return slices(values[held_out:]), slices(values[:held_out])


@wrong("split_validation", "validation leaks")
def seed_alone(records, count, held_out):
    """Gives a seed, but lets shuffle make a new order on each read."""
    shuffled = records.shuffle(count, seed=0)
    return shuffled.skip(held_out), shuffled.take(held_out)


@wrong("split_validation", "not shuffled")
def splits_the_sorted_records(records, count, held_out):
    """Shuffles only after the split, so validation has the first classes."""
    return records.skip(held_out).shuffle(count), records.take(held_out).shuffle(held_out)


@wrong("split_validation", "parts swapped")
def validation_first(records, count, held_out):
    """Returns (validation, train)."""
    shuffled = fixed_order(records, count)
    return shuffled.take(held_out), shuffled.skip(held_out)


def hits(batches, model):
    """For each batch, which of its predictions are correct."""
    return [np.asarray(model(inputs)) == np.asarray(labels) for inputs, labels in batches]


@right("evaluate")
def joins_the_batches(examples, model, batch_size):
    return np.concatenate(hits(examples.batch(batch_size), model)).mean()


@right("evaluate")
def sums_in_tensorflow(examples, model, batch_size):
    correct = total = 0
    for inputs, labels in examples.batch(batch_size):
        correct += tf.reduce_sum(tf.cast(model(inputs) == labels, tf.float32))
        total += len(labels)
    return correct / total


@wrong("evaluate", "mean of means")
def mean_of_batch_means(examples, model, batch_size):
    """Averages the batches' accuracies, which overweights the short batch."""
    return np.mean([batch.mean() for batch in hits(examples.batch(batch_size), model)])


@wrong("evaluate", "dropped remainder")
def skips_the_short_batch(examples, model, batch_size):
    """Drops the short last batch."""
    return np.concatenate(hits(examples.batch(batch_size, drop_remainder=True), model)).mean()


@wrong("evaluate", "miscounts")
def counts_full_batches(examples, model, batch_size):
    """Counts batch_size examples for every batch, even the short one."""
    batches = hits(examples.batch(batch_size), model)
    return sum(batch.sum() for batch in batches) / (len(batches) * batch_size)


@wrong("evaluate", "wrong score")
def percentage(examples, model, batch_size):
    """Returns a percentage."""
    return 100 * joins_the_batches(examples, model, batch_size)


@wrong("evaluate", "first batch only")
def returns_inside_the_loop(examples, model, batch_size):
    """Returns after the first batch."""
    for inputs, labels in examples.batch(batch_size):
        return np.mean(model(inputs) == labels)


@right("place_cache")
def cache_shuffle_augment(records, count, decode, augment):
    return records.map(decode).cache().shuffle(count).map(augment)


@right("place_cache")
def cache_augment_shuffle(records, count, decode, augment):
    decoded = records.map(decode, tf.data.AUTOTUNE).cache()
    return decoded.map(augment, tf.data.AUTOTUNE).shuffle(count).prefetch(tf.data.AUTOTUNE)


@wrong("place_cache", "frozen augmentation")
def caches_the_augmentation(records, count, decode, augment):
    """Caches after augment."""
    return records.map(decode).map(augment).cache().shuffle(count)


@wrong("place_cache", "not shuffled")
def forgets_to_shuffle(records, count, decode, augment):
    """Does not shuffle."""
    return records.map(decode).cache().map(augment)


@wrong("place_cache", "wrong elements")
def forgets_to_augment(records, count, decode, augment):
    """Does not augment."""
    return records.map(decode).cache().shuffle(count)


@right("mix_digits")
def buffer_from_the_cardinality(records, count, batch_size):
    return records.shuffle(records.cardinality(), seed=3).batch(batch_size).prefetch(1)


@right("split_validation")
def filters_by_a_mask(records, count, held_out):
    chosen = tf.constant(np.random.permutation(count) < held_out)
    marked = records.enumerate()
    train = marked.filter(lambda i, _: ~chosen[i]).map(lambda _, x: x).shuffle(count)
    return train, marked.filter(lambda i, _: chosen[i]).map(lambda _, x: x)


@right("place_cache")
def shuffles_last(records, count, decode, augment):
    decoded = records.map(decode, tf.data.AUTOTUNE).cache()
    return decoded.map(augment).shuffle(count).prefetch(4)


@right("clean_epochs")
def a_seed_for_each_epoch(records, count, epochs):
    return tf.data.Dataset.range(epochs).flat_map(lambda n: records.shuffle(count, seed=n + 1))


@right("evaluate")
def scores_inside_map(examples, model, batch_size):
    hits = examples.batch(batch_size).map(lambda x, y: tf.equal(model(x), y)).unbatch()
    return np.mean(list(hits.as_numpy_iterator()))


wrong_change("place_cache", "buffer too small", {"shuffle(count)": "shuffle(2)"})
wrong_change("split_validation", "buffer too small", {"shuffle(count,": "shuffle(2,"})
wrong_change(
    "mix_digits",
    "buffer too small",
    {
        "shuffle(count).batch(batch_size)": (
            "shuffle(100, seed=1).batch(batch_size).shuffle(count, seed=1)"
        ),
    },
)
wrong_change("clean_epochs", "buffer too small", {"shuffle(count)": "shuffle(2)"})
wrong_change("clean_epochs", "too many records", {"repeat(epochs)": "repeat()"})
wrong_change("clean_epochs", "frozen order", {"shuffle(count)": "shuffle(count, 0, False)"})
