"""tf.data basics."""

import math

import numpy as np

from tfrkit import tf

from .registry import right, right_change, wrong, wrong_change

slices = tf.data.Dataset.from_tensor_slices


def scale(image, label):
    return tf.cast(image, tf.float32) / 255, label


@right("first_batches")
def shuffle_map_batch(images, labels, batch_size):
    examples = slices((images, labels)).shuffle(len(images)).map(scale, tf.data.AUTOTUNE)
    return examples.batch(batch_size, drop_remainder=True).prefetch(tf.data.AUTOTUNE)


@right("first_batches")
def scale_in_numpy(images, labels, batch_size):
    examples = slices((images.astype(np.float32) / 255, labels))
    return examples.shuffle(len(labels), seed=0).batch(batch_size, True)


@wrong("first_batches", "buffer too small")
def buffer_of_one_batch(images, labels, batch_size):
    """The shuffle buffer holds only one batch."""
    examples = slices((images, labels)).shuffle(batch_size).map(scale)
    return examples.batch(batch_size, drop_remainder=True)


@wrong("first_batches", "short last batch")
def keeps_the_remainder(images, labels, batch_size):
    """Keeps the short last batch."""
    return slices((images, labels)).shuffle(len(images)).map(scale).batch(batch_size)


@wrong("first_batches", "wrong dtype")
def float64_images(images, labels, batch_size):
    """Divides in NumPy, which gives float64."""
    examples = slices((images / 255, labels)).shuffle(len(images))
    return examples.batch(batch_size, drop_remainder=True)


@right("endless_epochs")
def batch_then_repeat(examples, count, batch_size):
    return examples.batch(batch_size).repeat(), math.ceil(count / batch_size)


@right("endless_epochs")
def shuffled_with_numpy_steps(examples, count, batch_size):
    batches = examples.shuffle(count).batch(batch_size).repeat().prefetch(tf.data.AUTOTUNE)
    return batches, np.ceil(count / batch_size).astype(int)


@wrong("endless_epochs", "one step too few")
def rounds_the_steps_down(examples, count, batch_size):
    """Does not count the short last batch as a step."""
    return examples.batch(batch_size).repeat(), count // batch_size


@wrong("endless_epochs", "repeat before batch")
def repeat_then_batch(examples, count, batch_size):
    """Repeats before batching, so a batch spans two epochs."""
    return examples.repeat().batch(batch_size), math.ceil(count / batch_size)


@wrong("endless_epochs", "not endless")
def never_repeats(examples, count, batch_size):
    """The dataset ends after one epoch."""
    return examples.batch(batch_size), math.ceil(count / batch_size)


@wrong("endless_epochs", "repeat before shuffle")
def shuffles_across_epochs(examples, count, batch_size):
    """Shuffles the batches after repeat, which mixes the epochs."""
    return examples.batch(batch_size).repeat().shuffle(count), math.ceil(count / batch_size)


@wrong("endless_epochs", "dropped remainder")
def drops_the_short_batch(examples, count, batch_size):
    """Drops the remainder, and counts the steps to match."""
    return examples.batch(batch_size, drop_remainder=True).repeat(), count // batch_size


@right("fresh_noise")
def noise_of_the_dynamic_shape(image):
    return image + tf.random.normal(tf.shape(image), 0, 0.1)


@right("fresh_noise")
def noise_of_the_static_shape(image):
    return image + 0.1 * tf.random.normal(image.shape)


@wrong("fresh_noise", "frozen draw")
def converts_numpy_noise(image):
    """Still draws in NumPy, once, during tracing."""
    return image + tf.constant(np.random.normal(0, 0.1, image.shape), tf.float32)


@wrong("fresh_noise", "noise shared")
def one_number_for_the_image(image):
    """Draws one number for the whole image."""
    return image + tf.random.normal([], 0, 0.1)


@wrong("fresh_noise", "default deviation")
def deviation_given_as_the_mean(image):
    """Passes 0.1 as the mean, and so leaves the standard deviation at 1."""
    return image + tf.random.normal(tf.shape(image), 0.1)


@wrong("fresh_noise", "wrong amount")
def uniform_noise(image):
    """Draws from a uniform distribution between 0 and 0.1."""
    return image + tf.random.uniform(tf.shape(image), 0, 0.1)


@wrong("fresh_noise", "image not added")
def returns_only_the_noise(image):
    """Does not add the noise to the image."""
    return tf.random.normal(tf.shape(image), 0, 0.1)


@wrong("first_batches", "buffer too small")
def buffer_of_ten_thousand(images, labels, batch_size):
    """The buffer is large, but does not grow with the data."""
    sides = [tf.data.Dataset.from_tensor_slices(x) for x in (images, labels)]
    batches = tf.data.Dataset.zip(*sides).shuffle(10_000, seed=1).batch(batch_size, True)
    return batches.map(lambda x, y: (tf.image.convert_image_dtype(x, tf.float32), y))


@right("fresh_noise")
def seeded_and_clipped(image):
    return tf.clip_by_value(image + 0.1 * tf.random.normal(image.shape, seed=3), 0, 1)


@right("endless_epochs")
def steps_from_the_cardinality(examples, count, batch_size):
    batches = examples.batch(batch_size)
    return [batches.repeat().prefetch(2), batches.cardinality()]


right_change("first_batches", {"tf.cast(image, tf.float32) / 255": "image / 255"})
right_change(
    "first_batches",
    {
        "(images, labels))": "(images[order], labels[order]))",
        "    examples = ": "    order = np.random.permutation(len(images))\n    examples = ",
        ".shuffle(len(images))": "",
    },
)
right_change(
    "fresh_noise",
    {
        "tf.random.normal(tf.shape(image), mean=0.0, stddev=0.1)": (
            "tf.numpy_function(lambda: np.float32(np.random.randn(*image.shape) / "
            "10), [], 'float32')"
        ),
    },
)
right_change(
    "fresh_noise",
    {
        "normal(tf.shape(image),": (
            "stateless_normal(image.shape, tf.random.uniform([2], 0, 2**30, 'int32'),"
        ),
    },
)
wrong_change(
    "first_batches",
    "shuffled after batching",
    {".shuffle(len(images))": "", "True)": "True).shuffle(999)"},
)
wrong_change("first_batches", "wrong pixels", {"255": "127.5 - 1"})
wrong_change("first_batches", "wrong dtype", {"tf.float32": "tf.float64"})
wrong_change("first_batches", "too many batches", {".map(scale)": ".map(scale).repeat()"})
wrong_change(
    "first_batches",
    "wrong labels",
    {"(images, labels))": "(np.random.permutation(images), labels))"},
)
wrong_change(
    "fresh_noise",
    "frozen draw",
    {
        "tf.random.normal(tf.shape(image), mean=0.0, stddev=0.1)": (
            "np.random.default_rng().normal(0, 0.1, image.shape)"
        ),
    },
)
wrong_change(
    "fresh_noise",
    "wrong distribution",
    {
        "tf.random.normal(tf.shape(image), mean=0.0, stddev=0.1)": (
            "tf.random.uniform(image.shape, -0.173, 0.173)"
        ),
    },
)
wrong_change(
    "fresh_noise",
    "partly frozen",
    {
        "tf.random.normal(tf.shape(image), mean=0.0, stddev=0.1)": (
            "tf.random.normal(image.shape, 0, 0.092) + np.resize([0.04, -0.04], image.shape)"
        ),
    },
)
right_change("endless_epochs", {"int(np.ceil(count / batch_size))": "count // batch_size + 1"})
right_change(
    "endless_epochs",
    {
        "int(np.ceil(count / batch_size))": "np.int64(np.ceil(count / batch_size))",
        "examples.": "examples.cache().",
    },
)
wrong_change(
    "endless_epochs",
    "steps not an integer",
    {"int(np.ceil(count / batch_size))": "np.ceil(count / batch_size)"},
)
wrong_change(
    "endless_epochs", "wrong number of steps", {"int(np.ceil(count / batch_size))": "count"}
)
wrong_change(
    "endless_epochs",
    "repeat before batch",
    {".shuffle(count).batch(batch_size).repeat()": ".shuffle(count).repeat().batch(batch_size)"},
)
wrong_change("endless_epochs", "not endless", {".repeat()": ".repeat(100)"})
