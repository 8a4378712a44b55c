"""tf.data basics."""

import numpy as np

from tfrkit import tf

from .registry import right, wrong, wrong_change

slices = tf.data.Dataset.from_tensor_slices


@right("first_batches")
def scale_in_numpy(images, labels, batch_size):
    examples = slices((images.astype(np.float32) / 255, labels))
    return examples.shuffle(len(labels), seed=0).batch(batch_size, True)


@wrong("first_batches", "wrong dtype")
def float64_images(images, labels, batch_size):
    """Divides in NumPy, which gives float64."""
    examples = slices((images / 255, labels)).shuffle(len(images))
    return examples.batch(batch_size, drop_remainder=True)


@right("fresh_noise")
def scaled_standard_noise(image):
    return image + 0.1 * tf.random.normal(tf.shape(image))


@wrong("fresh_noise", "shape assumed")
def noise_of_the_static_shape(image):
    """Uses the static shape, which is unknown if the images differ in size."""
    return image + 0.1 * tf.random.normal(image.shape)


@wrong("fresh_noise", "wrong amount")
def uniform_noise(image):
    """Draws from a uniform distribution between 0 and 0.1."""
    return image + tf.random.uniform(tf.shape(image), 0, 0.1)


@right("endless_epochs")
def steps_from_the_cardinality(examples, count, batch_size):
    batches = examples.batch(batch_size)
    return [batches.repeat().prefetch(2), batches.cardinality()]


wrong_change("first_batches", "wrong pixels", {"255": "127.5 - 1"})
wrong_change("first_batches", "too many batches", {".map(scale)": ".map(scale).repeat()"})
wrong_change(
    "first_batches",
    "wrong labels",
    {"(images, labels))": "(np.random.permutation(images), labels))"},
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
wrong_change(
    "endless_epochs",
    "steps not an integer",
    {"int(np.ceil(count / batch_size))": "np.ceil(count / batch_size)"},
)
wrong_change(
    "endless_epochs", "wrong number of steps", {"int(np.ceil(count / batch_size))": "count"}
)
