"""A third set of answers that a model wrote from the lessons alone."""

from functools import partial

from tfrkit import decode, read, tf

from .registry import right, wrong


def image_and_label(batch):
    return batch["image"], batch["label"]


@wrong("find_damage", "wrong record")
def zero_taken_for_no_damage(path):
    """It tests the index for truth, so damage in record 0 is reported as no damage."""
    good, damaged = 0, None
    try:
        for _ in tf.data.TFRecordDataset(path, compression_type="GZIP"):
            good += 1
    except tf.errors.DataLossError:
        damaged = good
    return damaged if damaged else -1


@wrong("pair_domains", "wrong elements")
def repeat_the_zip_of_unshuffled_a(a, b):
    """It repeats after zip, so the end of `a` is never used when `a` is the longer domain."""
    return tf.data.Dataset.zip((a, b.shuffle(100))).repeat()


@wrong("split_validation", "records in both parts")
def each_side_cached_after_a_reshuffle(records, count, held_out):
    """It relies on cache to fix the split, but each side caches its own order, so they overlap."""
    shuffled = records.shuffle(count, seed=0)
    return shuffled.skip(held_out).cache(), shuffled.take(held_out).cache()


@wrong("flip_pair", "uneven odds")
def coin_from_a_normal_distribution(image, label):
    """It compares a normal draw with 0.5, so 69% of the pairs are flipped, not half."""
    if tf.random.normal([]) < 0.5:
        image, label = tf.image.flip_left_right(image), tf.image.flip_left_right(label)
    return image, label


@right("interleave_shards")
def choose_the_files_in_turn(paths):
    shards = [tf.data.TFRecordDataset(path) for path in paths]
    turns = tf.data.Dataset.range(len(paths)).repeat()
    return tf.data.Dataset.choose_from_datasets(shards, turns, stop_on_empty_dataset=False)


@wrong("build_reader", "not fully shuffled")
def shuffle_added_after_the_reader(files, layout, batch_size, epochs):
    """It shuffles the reader's finished batches, and not the records."""
    many = partial(decode.decode_batch, layout)
    batches = read.batch_first(files, many, batch_size=batch_size, shuffle=0, epochs=1)
    return batches.shuffle(1000).repeat(epochs).map(image_and_label)
