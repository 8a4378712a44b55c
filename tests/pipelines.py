"""Pipelines as users write them: sound ones, and ones with a planted mistake."""

import numpy as np
from helpers import noise

from tfrkit import samples, tf

Dataset, AUTOTUNE = tf.data.Dataset, tf.data.AUTOTUNE
IMAGES = noise(600, 4, 4, 3).astype(np.float32)
SORTED = np.arange(600) // 60
MIXED = np.random.default_rng(0).permutation(SORTED)
DIGITS = str(samples.path("mnist"))
SPEC = {
    "image": tf.io.FixedLenFeature([], tf.string),
    "label": tf.io.FixedLenFeature([], tf.float32),
}


def pairs(labels=MIXED):
    return Dataset.from_tensor_slices((IMAGES, labels))


def dicts(labels=MIXED):
    return Dataset.from_tensor_slices({"image": IMAGES, "label": labels})


def records(copies=1):
    return tf.data.TFRecordDataset([DIGITS] * copies)


def files():
    return Dataset.from_tensor_slices([DIGITS] * 3)


def generated(labels=MIXED):
    def examples():
        yield from zip(IMAGES, labels, strict=True)

    return Dataset.from_generator(examples, output_signature=pairs().element_spec)


def freshly_shuffled():
    def examples():
        for index in np.random.default_rng().permutation(600):
            yield IMAGES[index], MIXED[index]

    return Dataset.from_generator(examples, output_signature=pairs().element_spec)


def parse(record):
    example = tf.io.parse_single_example(record, SPEC)
    pixels = tf.reshape(tf.io.decode_raw(example["image"], tf.uint8), [28, 28, 1])
    return tf.cast(pixels, tf.float32) / 255, example["label"]


def halve(image, label):
    return image / 2, label


def flip(image, label):
    return tf.image.random_flip_left_right(image), label


def in_numpy(function):
    def call(image, label):
        return tf.ensure_shape(tf.numpy_function(function, [image], tf.float32), image.shape), label

    return call


def in_python(image, label):
    return tf.py_function(tf.sqrt, [image], tf.float32), label


def add_noise(image):
    return image + np.float32(np.random.default_rng().random())


def with_keras_flip(dataset):
    layer = tf.keras.layers.RandomFlip()
    return dataset.map(lambda image, label: (layer(image, training=True), label))


def with_seeds(dataset):
    seeds = Dataset.random(0, rerandomize_each_iteration=True).batch(2)
    jitter = tf.image.stateless_random_brightness
    return Dataset.zip(dataset, seeds).map(lambda x, seed: (jitter(x[0], 1, seed), x[1]))


def large(count):
    return Dataset.range(count).map(lambda n: (tf.zeros([512, 512, 3]), n % 10))


# The rule, the op at which it is reported, and the pipeline.
MISTAKES = [
    ("repeat_before_shuffle", "shuffle", lambda: pairs().repeat().shuffle(600).batch(8)),
    ("repeat_before_shuffle", "shuffle", lambda: records().repeat(3).map(parse).shuffle(900)),
    (
        "repeat_before_shuffle",
        "shuffle",
        lambda: files().repeat().flat_map(tf.data.TFRecordDataset).shuffle(99),
    ),
    ("shuffle_after_batch", "shuffle", lambda: pairs().batch(8).shuffle(100)),
    (
        "shuffle_after_batch",
        "shuffle",
        lambda: records().map(parse).batch(8).map(flip).shuffle(9).repeat(),
    ),
    ("shuffle_after_batch", "shuffle", lambda: generated().padded_batch(4).prefetch(1).shuffle(50)),
    ("cache_after_random", "cache", lambda: pairs().map(flip).cache().shuffle(600).batch(8)),
    ("cache_after_random", "cache", lambda: dicts().shuffle(600).batch(8).cache()),
    ("cache_after_random", "cache", lambda: pairs().map(in_numpy(add_noise), AUTOTUNE).cache()),
    ("cache_after_random", "cache", lambda: with_keras_flip(pairs().batch(8)).cache()),
    ("cache_after_random", "cache", lambda: with_seeds(pairs()).cache()),
    ("split_after_reshuffle", "skip", lambda: pairs().shuffle(600, seed=1).skip(100).batch(8)),
    ("split_after_reshuffle", "skip", lambda: records().shuffle(9999).map(parse).batch(8).skip(5)),
    ("split_after_reshuffle", "shard", lambda: dicts().shuffle(600).shard(4, 1)),
    ("small_shuffle_buffer", "shuffle", lambda: pairs(SORTED).shuffle(20).batch(16).repeat()),
    ("small_shuffle_buffer", "shuffle", lambda: dicts(np.eye(10)[SORTED]).cache().shuffle(16)),
    (
        "small_shuffle_buffer",
        "shuffle",
        lambda: generated(SORTED // 5).map(halve).shuffle(30).batch(32),
    ),
    ("small_shuffle_buffer", "shuffle", lambda: dicts(SORTED.astype(str)).shuffle(8).batch(16)),
    ("cache_after_repeat", "cache", lambda: pairs().repeat().cache().batch(8)),
    ("cache_after_repeat", "cache", lambda: records().repeat().map(parse).batch(8).cache()),
    ("cache_after_repeat", "cache", lambda: dicts().repeat(5).cache()),
    ("large_shuffle_buffer", "shuffle", lambda: large(10**7).shuffle(10**7).batch(2)),
    ("large_shuffle_buffer", "shuffle", lambda: large(10**8).prefetch(1).shuffle(10**7)),
    ("large_shuffle_buffer", "shuffle", lambda: large(10**7).shuffle(tf.data.UNKNOWN_CARDINALITY)),
]

SOUND = {
    "textbook": lambda: records().shuffle(9999).repeat().map(parse, AUTOTUNE).batch(8).prefetch(1),
    "validation": lambda: pairs(SORTED).map(halve).batch(8).cache(),
    "cache, then augment": lambda: pairs().map(halve).cache().shuffle(600).map(flip).batch(8),
    "small buffer, mixed data": lambda: pairs().shuffle(8).batch(16),
    "whole buffer, sorted data": lambda: pairs(SORTED).shuffle(600).batch(16),
    "one rare class": lambda: pairs(np.int64(MIXED * SORTED == 81)).shuffle(8).batch(16),
    "regression": lambda: pairs(SORTED / 7).shuffle(8).batch(16),
    "fixed split": lambda: pairs().shuffle(600, reshuffle_each_iteration=False).skip(99).cache(),
    "split, then shuffle": lambda: dicts().take(500).shard(2, 0).shuffle(250).batch(8),
    "steps": lambda: pairs().shuffle(600).repeat().batch(8).skip(3).take(100),
    "shuffled twice": lambda: pairs().shuffle(600).batch(8).shuffle(10),
    "shuffled around a cache": lambda: pairs().shuffle(600).cache().shuffle(600).batch(8),
    "sequences": lambda: Dataset.range(900).batch(9).shuffle(100).batch(4),
    "blocks": lambda: pairs().batch(4).shuffle(150).unbatch().shuffle(99).batch(8),
    "a generator that shuffles": lambda: freshly_shuffled().batch(8).shuffle(10),
    "Python without randomness": lambda: pairs().map(in_numpy(np.sqrt)).cache(),
    "listed files": lambda: Dataset.list_files([DIGITS, __file__]).map(tf.io.read_file).cache(),
    "shards": lambda: (
        files().shuffle(3).interleave(tf.data.TFRecordDataset, 2).shuffle(999).batch(8)
    ),
    "a constant": lambda: Dataset.zip(dicts(), Dataset.from_tensors(1.0).repeat()).shuffle(600),
    "balanced": lambda: Dataset.sample_from_datasets([pairs().repeat(), pairs().repeat()]).shuffle(
        99
    ),
    "a long buffer for little data": lambda: large(4).shuffle(10**7),
    "a take of endless data": lambda: pairs().repeat().take(900).cache(),
}

CURES = [
    ("serial_map", lambda: records().take(64).map(parse)),
    ("serial_map", lambda: Dataset.zip(pairs().take(40).map(halve), Dataset.range(50))),
    ("map_before_batch", lambda: records().take(300).map(parse).batch(32)),
    (
        "map_before_batch",
        lambda: records().take(300).map(parse).shuffle(50, seed=2).map(halve).repeat(2).batch(7),
    ),
    ("map_before_batch", lambda: records().take(300).map(parse, AUTOTUNE).cache().batch(8)),
    (
        "map_before_batch",
        lambda: records().take(300).map(parse).filter(lambda _, y: y > 3).batch(8, True),
    ),
    (
        "serial_shards",
        lambda: files().interleave(lambda x: tf.data.TFRecordDataset(x).take(50).map(parse), 2),
    ),
    ("no_prefetch", lambda: pairs().batch(100)),
    ("no_prefetch", lambda: records().take(40).prefetch(1).map(parse)),
    ("no_cache", lambda: records().take(99).map(parse).batch(8).prefetch(1)),
    ("no_cache", lambda: records().take(99).shuffle(99, seed=3).repeat(2).map(parse).batch(8)),
]

# Cures that the graph does not show to be safe.
ADVICE = [
    ("serial_map", lambda: records().map(parse).take(64)),
    ("serial_map", lambda: pairs().map(in_numpy(np.sqrt)).shuffle(600, seed=1).batch(7)),
    ("serial_map", lambda: Dataset.zip(pairs().take(40).map(in_python), Dataset.range(50))),
    (
        "serial_shards",
        lambda: (
            files().flat_map(lambda x: tf.data.TFRecordDataset(x).take(50).map(parse)).shuffle(9)
        ),
    ),
    ("serial_shards", lambda: records(2).shuffle(10)),
    ("no_prefetch", lambda: generated().batch(50)),
    ("no_cache", lambda: generated().shuffle(600, seed=4).batch(50)),
]
