"""Patches and pairs."""

import numpy as np

from tfrkit import tf

from .registry import right, wrong, wrong_change

BYTES = tf.io.FixedLenFeature([], tf.string)
INTEGER = tf.io.FixedLenFeature([], tf.int64)


def parse_sized(record):
    parsed = tf.io.parse_single_example(
        record, {"image": BYTES, "height": INTEGER, "width": INTEGER}
    )
    return tf.io.decode_raw(parsed["image"], tf.uint8), parsed["height"], parsed["width"]


def height_then_width(record):
    pixels, height, width = parse_sized(record)
    return tf.reshape(pixels, [height, width, 3])


@wrong("decode_picture", "an exception")
def size_from_the_lesson(record):
    """Uses a fixed size of 48×64."""
    return tf.reshape(parse_sized(record)[0], [48, 64, 3])


@wrong("decode_picture", "wrong dtype")
def scales_the_image(record):
    """Returns floats from 0 to 1."""
    return tf.cast(height_then_width(record), tf.float32) / 255


@wrong("normalise", "wrong values")
def subtracts_before_casting(pixels):
    """Subtracts in uint8, which wraps around."""
    return (tf.cast(pixels - 127, tf.float32) - 0.5) / 127.5


@wrong("split_triplet", "wrong pixels")
def repeats_a_channel(triplet):
    """Returns the second channel twice."""
    return triplet[..., 0:1], triplet[..., 1:2], triplet[..., 1:2]


def decode_pair(record, image_size, label_size):
    parsed = tf.io.parse_single_example(record, {"image": BYTES, "label": BYTES})
    image = tf.reshape(tf.io.decode_raw(parsed["image"], tf.uint8), [*image_size, 3])
    label = tf.reshape(tf.io.decode_raw(parsed["label"], tf.uint8), [*label_size, 3])
    return image, label


def to_floats(image):
    return tf.cast(image, tf.float32) / 255


def casts_both(record, height, width, scale):
    image, label = decode_pair(record, (height // scale, width // scale), (height, width))
    return to_floats(image), to_floats(label)


@right("parse_pair")
def converts_both(record, height, width, scale):
    pair = decode_pair(record, (-1, int(width / scale)), (-1, width))
    return tuple(tf.image.convert_image_dtype(x, tf.float32) for x in pair)


@wrong("parse_pair", "sizes mixed up")
def takes_the_size_for_the_image(record, height, width, scale):
    """Takes height and width for the size of the small image."""
    return casts_both(record, height * scale, width * scale, scale)


@wrong("parse_pair", "an exception")
def float_sizes(record, height, width, scale):
    """Divides the sizes with /, which gives floats."""
    image, label = decode_pair(record, (height / scale, width / scale), (height, width))
    return to_floats(image), to_floats(label)


@right("normalise")
def doubles_first(pixels):
    return 2 * tf.image.convert_image_dtype(pixels, tf.float32) - 1


@right("decode_picture")
def decodes_in_numpy(record):
    stored = tf.train.Example.FromString(record.numpy()).features.feature
    pixels = np.frombuffer(stored["image"].bytes_list.value[0], np.uint8)
    return pixels.reshape(stored["height"].int64_list.value[0], -1, 3)


@right("split_triplet")
def list_of_slices(triplet):
    return [triplet[..., n : n + 1] for n in range(3)]


@right("pair_domains")
def repeats_and_then_shuffles(a, b):
    return tf.data.Dataset.zip(tuple(side.repeat().shuffle(50) for side in (a, b)))


wrong_change(
    "pair_domains",
    "fixed partners",
    {
        "a.shuffle(100, seed=1).repeat(), b.shuffle(100, seed=2).repeat())": (
            "a.repeat(), b.shuffle(99, 1, False).repeat())"
        ),
    },
)
