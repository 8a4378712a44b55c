"""CPU and GPU."""

from tfrkit import tf

from .registry import right, wrong


@right("keep_ahead")
def prefetches_one_batch(records, prepare, batch_size):
    return records.map(prepare).batch(batch_size).prefetch(1)


@right("keep_ahead")
def tunes_itself(records, prepare, batch_size):
    return records.map(prepare, tf.data.AUTOTUNE).batch(batch_size).prefetch(tf.data.AUTOTUNE)


@wrong("keep_ahead", "no prefetch")
def never_prefetches(records, prepare, batch_size):
    """Does not prefetch."""
    return records.map(prepare).batch(batch_size)


@wrong("keep_ahead", "records lost")
def drops_the_short_batch(records, prepare, batch_size):
    """Drops the short last batch."""
    return records.map(prepare).batch(batch_size, drop_remainder=True).prefetch(1)


@wrong("keep_ahead", "a step is missing")
def never_prepares(records, prepare, batch_size):
    """Discards the result of map, so nothing is prepared."""
    records.map(prepare)
    return records.batch(batch_size).prefetch(1)
