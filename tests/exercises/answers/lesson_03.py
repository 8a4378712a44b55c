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


@right("decode_picture")
def height_then_width(record):
    pixels, height, width = parse_sized(record)
    return tf.reshape(pixels, [height, width, 3])


@right("decode_picture")
def infers_the_height(record):
    pixels, _, width = parse_sized(record)
    return tf.reshape(pixels, (-1, tf.cast(width, tf.int32), 3))


@wrong("decode_picture", "sides swapped")
def width_then_height(record):
    """Puts the width before the height."""
    pixels, height, width = parse_sized(record)
    return tf.reshape(pixels, [width, height, 3])


@wrong("decode_picture", "an exception")
def size_from_the_lesson(record):
    """Uses a fixed size of 48×64."""
    return tf.reshape(parse_sized(record)[0], [48, 64, 3])


@wrong("decode_picture", "channels left out")
def no_channel_axis(record):
    """Leaves the channels out of the shape."""
    pixels, height, width = parse_sized(record)
    return tf.reshape(pixels, [height, width])


@wrong("decode_picture", "wrong dtype")
def scales_the_image(record):
    """Returns floats from 0 to 1."""
    return tf.cast(height_then_width(record), tf.float32) / 255


@wrong("decode_picture", "not raw bytes")
def decodes_as_jpeg(record):
    """Takes the raw bytes for a JPEG."""
    parsed = tf.io.parse_single_example(record, {"image": BYTES})
    return tf.io.decode_jpeg(parsed["image"], channels=3)


@right("normalise")
def casts_and_divides(pixels):
    return tf.cast(pixels, tf.float32) / 127.5 - 1


@right("normalise")
def converts_and_doubles(pixels):
    return tf.image.convert_image_dtype(pixels, tf.float32) * 2 - 1


@wrong("normalise", "scaled twice")
def scales_twice(pixels):
    """Divides after convert_image_dtype, which has already scaled."""
    return tf.image.convert_image_dtype(pixels, tf.float32) / 127.5 - 1


@wrong("normalise", "wrong range")
def zero_to_one(pixels):
    """Scales to the range 0 to 1."""
    return tf.cast(pixels, tf.float32) / 255


@wrong("normalise", "wrong values")
def divides_by_128(pixels):
    """Divides by 128, so 255 does not reach 1."""
    return tf.cast(pixels, tf.float32) / 128 - 1


@wrong("normalise", "wrong values")
def subtracts_before_casting(pixels):
    """Subtracts in uint8, which wraps around."""
    return (tf.cast(pixels - 127, tf.float32) - 0.5) / 127.5


@wrong("normalise", "wrong range")
def divides_by_255(pixels):
    """Divides by 255 rather than 127.5, which gives −1 to 0."""
    return tf.cast(pixels, tf.float32) / 255 - 1


@right("split_triplet")
def slices_with_ranges(triplet):
    return triplet[..., 0:1], triplet[..., 1:2], triplet[..., 2:3]


@right("split_triplet")
def splits_the_last_axis(triplet):
    return tf.split(triplet, 3, axis=-1)


@wrong("split_triplet", "channel axis lost")
def single_indices(triplet):
    """Indexes with single numbers, which removes the channel axis."""
    return triplet[..., 0], triplet[..., 1], triplet[..., 2]


@wrong("split_triplet", "reshaped, not split")
def reshapes_into_three(triplet):
    """Reshapes rather than slices."""
    height, width, _ = triplet.shape
    return tuple(tf.unstack(tf.reshape(triplet, [3, height, width, 1])))


@wrong("split_triplet", "wrong axis")
def splits_the_rows(triplet):
    """Leaves out the axis, so tf.split divides the rows."""
    return tuple(tf.split(triplet, 3))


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


@right("parse_pair")
def casts_both(record, height, width, scale):
    image, label = decode_pair(record, (height // scale, width // scale), (height, width))
    return to_floats(image), to_floats(label)


@right("parse_pair")
def converts_both(record, height, width, scale):
    pair = decode_pair(record, (-1, int(width / scale)), (-1, width))
    return tuple(tf.image.convert_image_dtype(x, tf.float32) for x in pair)


@wrong("parse_pair", "not scaled")
def leaves_the_label_unscaled(record, height, width, scale):
    """Scales only the image."""
    image, label = decode_pair(record, (height // scale, width // scale), (height, width))
    return to_floats(image), tf.cast(label, tf.float32)


@wrong("parse_pair", "sides swapped")
def swaps_height_and_width(record, height, width, scale):
    """Puts the width before the height."""
    return casts_both(record, width, height, scale)


@wrong("parse_pair", "sizes mixed up")
def takes_the_size_for_the_image(record, height, width, scale):
    """Takes height and width for the size of the small image."""
    return casts_both(record, height * scale, width * scale, scale)


@wrong("parse_pair", "image and label swapped")
def label_first(record, height, width, scale):
    """Returns (label, image)."""
    return casts_both(record, height, width, scale)[::-1]


@wrong("parse_pair", "an exception")
def float_sizes(record, height, width, scale):
    """Divides the sizes with /, which gives floats."""
    image, label = decode_pair(record, (height / scale, width / scale), (height, width))
    return to_floats(image), to_floats(label)


@right("pair_domains")
def no_seeds(a, b):
    return tf.data.Dataset.zip(a.shuffle(100).repeat(), b.shuffle(100).repeat())


@right("pair_domains")
def shuffles_one_side(a, b):
    return tf.data.Dataset.zip((a.repeat(), b.shuffle(100, seed=1).repeat()))


@wrong("pair_domains", "shuffled after zip")
def shuffles_the_pairs(a, b):
    """Shuffles after zip, when the partners are already fixed."""
    return tf.data.Dataset.zip(a.repeat(), b.repeat()).shuffle(100)


@wrong("pair_domains", "cut to the shorter")
def repeats_neither(a, b):
    """Does not repeat, so the dataset ends with the shorter side."""
    return tf.data.Dataset.zip(a.shuffle(100), b.shuffle(100))


@wrong("pair_domains", "cut to the shorter")
def repeats_one_side(a, b):
    """Repeats only a, so the dataset ends with b."""
    return tf.data.Dataset.zip(a.shuffle(100).repeat(), b.shuffle(100))


@right("normalise")
def doubles_first(pixels):
    return 2 * tf.image.convert_image_dtype(pixels, tf.float32) - 1


@right("parse_pair")
def infers_the_widths(record, height, width, scale):
    def read(key, rows):
        data = tf.io.parse_example(record, {key: tf.io.FixedLenFeature([], tf.string)})[key]
        return tf.reshape(tf.io.decode_raw(data, tf.uint8), [rows, -1, 3]) / 255

    return [read("image", height // scale), read("label", height)]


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
    "normalise",
    "stretched",
    {
        "tf.cast(pixels, tf.float32) / 127.5 - 1": (
            "(2 * (pixels - np.min(pixels)).numpy().astype('f') / np.ptp(pixels) - 1)"
        ),
    },
)
wrong_change("parse_pair", "sizes mixed up", {'parsed["image"]': 'parsed["label"]'})
wrong_change("parse_pair", "an exception", {"[height, width, 3]": "[height, width]"})
wrong_change(
    "pair_domains",
    "fixed partners",
    {
        "a.shuffle(100, seed=1).repeat(), b.shuffle(100, seed=2).repeat())": (
            "a.repeat(), b.shuffle(99, 1, False).repeat())"
        ),
    },
)
wrong_change("decode_picture", "wrong dtype", {"tf.reshape(values,": "tf.reshape(values / 255,"})
