"""Answers that a model wrote from the lessons alone, to test the finished checks."""

import numpy as np

from tfrkit import decode, read, tf

from .registry import right, wrong

BYTES = tf.io.FixedLenFeature([], tf.string)
INTEGER = tf.io.FixedLenFeature([], tf.int64)
PICTURE = {"image": BYTES, "height": INTEGER, "width": INTEGER}


def unpack(data, shape):
    return tf.reshape(tf.io.decode_raw(data, tf.uint8), shape)


@wrong("first_batches", "not fully shuffled")
def trim_before_shuffling(images, labels, batch_size):
    """Cuts the remainder off the sorted arrays, so the last examples can never come at all."""
    n = len(images) // batch_size * batch_size
    x = images[:n].astype(np.float32) / 255
    y = labels[:n]
    return tf.data.Dataset.from_tensor_slices((x, y)).shuffle(n).batch(batch_size)


@wrong("decode_picture", "wrong pixels")
def width_first_then_transpose(record):
    """Takes the pixels as stored column by column, which gives the right shape but scrambles it."""
    p = tf.io.parse_single_example(record, PICTURE)
    picture = unpack(p["image"], [p["width"], p["height"], 3])
    return tf.transpose(picture, [1, 0, 2])


@wrong("split_triplet", "wrong shape")
def transpose_to_get_the_channels_first(triplet):
    """Transposes all the axes to bring the channels first, which also swaps height and width."""
    a, b, c = tf.unstack(tf.transpose(triplet))
    return a[..., None], b[..., None], c[..., None]


@wrong("split_validation", "wrong sizes")
def choose_with_replacement(records, count, held_out):
    """Draws the held-out positions with replacement, so validation can have too few records."""
    chosen = tf.constant(np.random.choice(count, held_out), tf.int64)
    numbered = records.enumerate()
    validation = numbered.filter(lambda i, x: tf.reduce_any(chosen == i))
    train = numbered.filter(lambda i, x: tf.reduce_all(chosen != i))
    return train.map(lambda i, x: x), validation.map(lambda i, x: x)


@wrong("flip_pair", "not a mirror image")
def reverse_the_last_axis(image, label):
    """Reverses the last axis, which holds the channels and not the columns."""
    coin = tf.random.uniform([], 0, 2, tf.int32)
    return tf.cond(coin == 1, lambda: (image[..., ::-1], label[..., ::-1]), lambda: (image, label))


@wrong("build_reader", "poorly mixed")
def one_reader_for_each_file(files, layout, batch_size, epochs):
    """Reads each file with a reader of its own, so the records of different files never mix."""

    def parse(records):
        batch = decode.decode_batch(layout, records)
        return batch["image"], batch["label"]

    dataset = None
    for file in files:
        part = read.batch_first(file, parse, batch_size=batch_size, shuffle=1000)
        dataset = part if dataset is None else dataset.concatenate(part)
    return dataset.repeat(epochs)


@wrong("keep_ahead", "wrong batching")
def prefetch_in_place_of_batch(records, prepare, batch_size):
    """Takes prefetch(batch_size) to make the batches too, so it returns single records."""
    prepared = records.map(prepare, num_parallel_calls=tf.data.AUTOTUNE)
    return prepared.prefetch(batch_size)


@right("capstone")
def parse_the_whole_file_at_once(path, count, parse, batch_size):
    parsed = parse(next(iter(tf.data.TFRecordDataset(path).batch(count))))
    images = tf.cast(unpack(parsed["image"], [count, 28, 28, 1]), tf.float32) / 255
    examples = tf.data.Dataset.from_tensor_slices((images, parsed["label"]))
    return examples.shuffle(count).batch(batch_size, drop_remainder=True)
