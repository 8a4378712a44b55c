"""Steps that change labels."""

import copy
import math
import numbers

from tfrkit._util.errors import Error, one_of, whole_number
from tfrkit._util.tensorflow import Batch, tf
from tfrkit.augment import entries
from tfrkit.augment.steps import (
    batch_size_of,
    float_images,
    fusable,
    map_images,
    per_example,
    subseed,
    uniform,
)


@per_example
def one_hot(
    batch: Batch, seed: tf.Tensor | None = None, *, classes: int, name: str = "label"
) -> Batch:
    """Replace each class number in `name` with a row of `classes` floats: a 1 among 0s."""
    labels = tf.convert_to_tensor(batch[one_of("name", name, batch)])
    if labels.shape.rank != 1 or labels.dtype == tf.string:
        raise Error(f'one_hot needs one class number for each example, which "{name}" is not.')
    class_numbers = tf.cast(tf.range(whole_number("classes", classes)), labels.dtype)
    rows = tf.cast(tf.equal(labels[:, None], class_numbers), tf.float32)
    # tf.one_hot would give a row of zeros, which trains on nothing.
    message = f'one_hot: "{name}" must be whole numbers from 0 to {classes - 1}, but holds'
    is_known = tf.reduce_sum(rows, axis=1) > 0
    check = tf.Assert(tf.reduce_all(is_known), [message, tf.boolean_mask(labels, ~is_known)])
    with tf.control_dependencies([check]):
        result = copy.copy(batch)
        result[name] = tf.identity(rows)
    return result


@fusable
def mixup(batch: Batch, seed: tf.Tensor, *, alpha: float = 0.2, name: str = "label") -> Batch:
    """Blend each example's images and label with those of another example of the batch.

    Its own weight is drawn from Beta(alpha, alpha), and is the larger of the two, so other
    entries, such as a file name, belong to the image that dominates. Masks and boxes are refused.
    """
    if not isinstance(alpha, numbers.Real) or not 0 < float(alpha) < math.inf:
        raise Error(f"alpha must be a number above 0, not {alpha!r}.")
    float_images(batch, "mixup")  # This refuses a batch that has none.
    labels = tf.convert_to_tensor(batch[one_of("name", name, batch)])
    if labels.shape.rank < 2 or not labels.dtype.is_floating:
        cause = f'mixup cannot blend "{name}": between two class numbers lies another class.'
        raise Error(cause, cure="Apply one_hot first.")
    entries.check_blending(batch, name)

    count = batch_size_of(batch)
    weights = _larger_beta_draws(count, alpha, seed)
    offsets = uniform(batch, subseed(seed, 2), [], 1, tf.maximum(count, 2), tf.int32)
    partners = (tf.range(count) + offsets) % count

    result = map_images(batch, _blend, weights, partners)
    if labels.shape.rank != 4:  # A label for each pixel has been blended as an image.
        result[name] = _blend(name, labels, weights, partners)
    return result


def _larger_beta_draws(count: int | tf.Tensor, alpha: float, seed: tf.Tensor) -> tf.Tensor:
    """Draw numbers x from Beta(alpha, alpha), and return the larger of x and 1 − x."""
    # Of two Gamma draws, each one's share of their sum is a Beta draw. A small alpha would
    # underflow, so this takes logarithms, and Gamma(a) as Gamma(a + 1) × Uniform ** (1 / a).
    # It uses float64, so that how a pipeline's graph was optimised does not show in the float32.
    gammas = tf.random.stateless_gamma([2, count], subseed(seed, 0), alpha + 1, dtype=tf.float64)
    uniforms = 1 - tf.random.stateless_uniform([2, count], subseed(seed, 1), dtype=tf.float64)
    logs = tf.math.log(gammas) + tf.math.log(uniforms) / alpha
    return tf.cast(tf.sigmoid(tf.abs(logs[0] - logs[1])), tf.float32)


def _blend(name: str, values: tf.Tensor, weights: tf.Tensor, partners: tf.Tensor) -> tf.Tensor:
    if not values.dtype.is_floating:
        return values
    weights = tf.reshape(weights, [-1] + [1] * (values.shape.rank - 1))
    others = tf.gather(values, partners)
    return others + weights * (values - others)
