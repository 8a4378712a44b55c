"""A second set of answers that a model wrote from the lessons alone."""

import numpy as np

from tfrkit import tf

from .registry import right, wrong

AUTOTUNE = tf.data.AUTOTUNE
BYTES = tf.io.FixedLenFeature([], tf.string)
INTEGER = tf.io.FixedLenFeature([], tf.int64)


def image_mask_and_number(record):
    parsed = tf.io.parse_single_example(record, {"image": BYTES, "mask": BYTES, "number": INTEGER})
    image = tf.reshape(tf.io.decode_raw(parsed["image"], tf.uint8), [24, 32, 3])
    mask = tf.reshape(tf.io.decode_raw(parsed["mask"], tf.uint8), [24, 32, 1])
    return tf.cast(image, tf.float32) / 127.5 - 1, mask, parsed["number"]


@right("endless_epochs")
def an_epoch_for_each_tick_of_a_counter(examples, count, batch_size):
    batches = tf.data.Dataset.counter().flat_map(lambda _: examples.batch(batch_size))
    return batches, len(range(0, count, batch_size))


@wrong("fresh_noise", "no variation")
def stateless_noise_seeded_by_numpy(image):
    """The stateless seed is drawn by NumPy during tracing, so all images get the same noise."""
    seed = np.random.randint(0, 10_000, size=2)
    return image + tf.random.stateless_normal(tf.shape(image), seed, stddev=0.1)


@wrong("parse_record", "wrong kind of result")
def centre_as_a_sparse_feature(record):
    """The centre is parsed with VarLenFeature, and returned as a sparse tensor."""
    features = {
        "image/encoded": BYTES,
        "image/class/label": INTEGER,
        "image/centre": tf.io.VarLenFeature(tf.float32),
    }
    return tf.io.parse_single_example(record, features)


@wrong("parse_pair", "wrong pixels")
def small_image_made_from_the_label(record, height, width, scale):
    """The small image is made by resizing the label instead of being read from the record."""
    raw = tf.io.parse_single_example(record, {"label": BYTES})["label"]
    label = tf.cast(tf.reshape(tf.io.decode_raw(raw, tf.uint8), [height, width, 3]), tf.float32)
    label = label / 255
    return tf.image.resize(label, [height // scale, width // scale]), label


@right("mix_digits")
def one_big_batch_permuted(records, count, batch_size):
    everything = records.enumerate().batch(count)

    def permute(positions, elements):
        order = tf.random.shuffle(positions)
        return tf.nest.map_structure(lambda values: tf.gather(values, order), elements)

    return everything.map(permute).unbatch().batch(batch_size)


@wrong("clean_epochs", "same order in each epoch")
def same_seed_for_each_joined_epoch(records, count, epochs):
    """Each epoch is a new shuffle with the same seed, so all epochs have the same order."""
    result = records.shuffle(count, seed=42)
    for _ in range(1, epochs):
        result = result.concatenate(records.shuffle(count, seed=42))
    return result


@wrong("parse_in_batches", "wrong number of calls")
def parse_again_for_the_pixels(records, parse, batch_size):
    """It calls parse twice for each batch, once for the sizes and once for the pixels."""

    def size_of(batch):
        parsed = parse(batch)
        for key in ("height", "width"):
            tf.debugging.assert_equal(parsed[key], parsed[key][0])
        return parsed["height"][0], parsed["width"][0]

    def to_images(batch):
        height, width = size_of(batch)
        pixels = tf.io.decode_raw(parse(batch)["image"], tf.uint8)
        return tf.reshape(pixels, [-1, height, width, 3])

    return records.batch(batch_size).map(to_images)


@wrong("five_bugs", "flips not independent")
def one_coin_for_a_whole_batch(path, count, epochs):
    """The coin is tossed after batching, so a batch's images are all flipped or all left."""

    def flip(image, mask, number):
        if tf.random.uniform([]) < 0.5:
            image = tf.image.flip_left_right(image)
            mask = tf.image.flip_left_right(mask)
        return {"image": image, "mask": mask, "number": number}

    records = tf.data.TFRecordDataset(path).shuffle(count).repeat(epochs)
    return records.map(image_mask_and_number).batch(32).map(flip).prefetch(AUTOTUNE)


@wrong("five_bugs", "same flips in each epoch")
def flip_the_even_numbered_records(path, count, epochs):
    """The records with even numbers are always the flipped ones, instead of a random half."""

    def load(record):
        image, mask, number = image_mask_and_number(record)
        if number % 2 == 0:
            image, mask = tf.image.flip_left_right(image), tf.image.flip_left_right(mask)
        return {"image": image, "mask": mask, "number": number}

    records = tf.data.TFRecordDataset(path).shuffle(count).repeat(epochs)
    return records.map(load, AUTOTUNE).batch(32).prefetch(AUTOTUNE)


@wrong("five_bugs", "wrong pixels")
def mask_scaled_along_with_the_image(path, count, epochs):
    """The mask is scaled like the image, so it no longer holds class numbers."""

    def load(record):
        image, mask, number = image_mask_and_number(record)
        mask = tf.cast(mask, tf.float32) / 127.5 - 1
        both = tf.image.random_flip_left_right(tf.concat([image, mask], axis=-1))
        return {"image": both[..., :3], "mask": both[..., 3:], "number": number}

    records = tf.data.TFRecordDataset(path).shuffle(count).repeat(epochs)
    return records.map(load, AUTOTUNE).batch(32).prefetch(AUTOTUNE)
