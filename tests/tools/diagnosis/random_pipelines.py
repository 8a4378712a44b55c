"""Random pipelines of (number, image, mask), built from the parts that make a rewrite unsafe.

An image is a ramp that gives away its example's number. Its mask must always equal it.
"""

import random
from dataclasses import dataclass, field

import numpy as np

from tfrkit import tf

Dataset = tf.data.Dataset
COUNT = 48
RAMP = np.arange(16, dtype="float32").reshape(4, 4, 1)
STEP = 1000
"""What the variable and the Python code add to the pixels, in each epoch."""


@dataclass
class Pipeline:
    seed: int
    dataset: Dataset = None
    other_part: Dataset = None
    """The other side of a split, which the user keeps as it is."""
    steps: list = field(default_factory=list)
    """The names of its parts."""
    epoch: int = 0

    def __post_init__(self):
        self.choose = random.Random(self.seed)
        self.variable = tf.Variable(0.0)

    def start_epoch(self, epoch):
        self.epoch = epoch
        self.variable.assign(STEP * epoch)

    def add(self, *parts):
        part = self.choose.choice(parts)
        self.steps.append(part.__name__)
        self.dataset = part(self, self.dataset)


def numbers(pipeline, _):
    return Dataset.range(COUNT)


def interleaved(pipeline, _):
    ends = tf.constant([0, 5, 17, 18, 30, 41, COUNT], tf.int64)
    options = pipeline.choose.choice([{}, {}, {"cycle_length": 3}, {"block_length": 2}])
    return Dataset.range(6).interleave(lambda i: Dataset.range(ends[i], ends[i + 1]), **options)


def generator_that_reshuffles(pipeline, _):
    def order():  # As a Keras Sequence does: the same until an epoch has ended.
        yield from np.random.default_rng(pipeline.epoch).permutation(COUNT)

    return Dataset.from_generator(order, output_signature=tf.TensorSpec([], tf.int64))


def decode(pipeline, dataset):
    def pair(number):
        image = RAMP + 16 * tf.cast(number, tf.float32)
        return number, image, image

    return dataset.map(pair)


def nothing(pipeline, dataset):
    return dataset


def shuffle(pipeline, dataset):
    return dataset.shuffle(COUNT)


def seeded_shuffle(pipeline, dataset):
    return dataset.shuffle(COUNT, seed=3)


def fixed_shuffle(pipeline, dataset):
    return dataset.shuffle(COUNT, reshuffle_each_iteration=False)


def fixed_seeded_shuffle(pipeline, dataset):
    return dataset.shuffle(COUNT, seed=4, reshuffle_each_iteration=False)


def cached_shuffle(pipeline, dataset):
    dataset = dataset.shuffle(COUNT).cache()
    list(dataset)
    return dataset


def cache(pipeline, dataset):
    return dataset.cache()


def take(pipeline, dataset):
    pipeline.other_part = dataset.skip(32)
    return dataset.take(32)


def skip(pipeline, dataset):
    pipeline.other_part = dataset.take(16)
    return dataset.skip(16)


def shard(pipeline, dataset):
    pipeline.other_part = dataset.shard(2, 1)
    return dataset.shard(2, 0)


def split_by_position(pipeline, dataset):
    def part(is_held_out):
        numbered = dataset.enumerate().filter(lambda i, _: tf.equal(i % 3 == 0, is_held_out))
        return numbered.map(lambda _, element: element)

    pipeline.other_part = part(True)
    return part(False)


def double(pipeline, dataset):
    return dataset.map(lambda number, image, mask: (number, 2 * image, 2 * mask))


def one_draw(pipeline, dataset):
    def add_noise(number, image, mask):
        noise = tf.random.uniform([])
        return number, image + noise, mask + noise

    return dataset.map(add_noise)


def shared_seed(pipeline, dataset):
    def flip(number, image, mask):
        image = tf.image.random_flip_left_right(image, seed=1)
        mask = tf.image.random_flip_left_right(mask + 0 * _slowly(number), seed=1)
        return number, image, mask

    return dataset.map(flip)


def _slowly(number):
    """Takes longer for some numbers, so that parallel calls overtake each other."""
    return tf.reduce_sum(tf.sin(tf.cast(tf.range(number % 3 * 30_000), tf.float32)))


def keras_layers(pipeline, dataset):
    for_images, for_masks = (tf.keras.layers.RandomFlip("vertical", seed=7) for _ in range(2))
    return dataset.map(lambda number, image, mask: (number, for_images(image), for_masks(mask)))


def variable(pipeline, dataset):
    return dataset.map(lambda n, x, y: (n, x + pipeline.variable, y + pipeline.variable))


def python(pipeline, dataset):
    def add(number, image, mask):
        offset = tf.numpy_function(lambda: np.float32(STEP * pipeline.epoch), [], tf.float32)
        offset = tf.ensure_shape(offset, [])
        return number, image + offset, mask + offset

    return dataset.map(add)


def zipped_halves(pipeline, dataset):
    images = dataset.map(lambda number, image, mask: (number, image))
    masks = dataset.map(lambda number, image, mask: mask)
    return Dataset.zip(images, masks).map(lambda first, mask: (*first, mask))


def zipped_with_one_seed(pipeline, dataset):
    images = dataset.map(lambda number, image, mask: (number, image)).shuffle(COUNT, seed=5)
    masks = dataset.map(lambda number, image, mask: mask).shuffle(COUNT, seed=5)
    return Dataset.zip(images, masks).map(lambda first, mask: (*first, mask))


def batch(pipeline, dataset):
    return dataset.batch(4)


def random_pipeline(seed):
    """A sound one: any split is cut from a fixed order, and pairs are aligned."""
    pipeline = Pipeline(seed)
    pipeline.add(numbers, interleaved, interleaved, generator_that_reshuffles)
    is_fixed = pipeline.steps != ["generator_that_reshuffles"]
    decodes_first = pipeline.choose.random() < 0.5
    pipeline.add(decode if decodes_first else nothing)
    if is_fixed:
        pipeline.add(nothing, fixed_shuffle, fixed_shuffle, fixed_seeded_shuffle, cached_shuffle)
        pipeline.add(nothing, nothing, take, skip, shard, split_by_position)
    pipeline.add(nothing if decodes_first else decode)
    if is_fixed:
        pipeline.add(nothing, nothing, cache, zipped_halves, zipped_with_one_seed)
    for _ in range(2):
        pipeline.add(nothing, nothing, shuffle, seeded_shuffle)
        pipeline.add(double, double, one_draw, shared_seed, keras_layers, variable, python)
    pipeline.add(batch)
    return pipeline
