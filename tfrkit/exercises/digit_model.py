"""The small neural network that the capstone's check trains. It touches no global seed."""

from collections.abc import Sequence

import numpy as np

from tfrkit._util.tensorflow import HOST, tf
from tfrkit.exercises.fixtures import digits

Batch = tuple[np.ndarray, np.ndarray]
_HIDDEN, _LEARNING_RATE = 128, 0.5


def _logits(weights: Sequence[tf.Tensor], images: tf.Tensor) -> tf.Tensor:
    hidden = tf.nn.relu(tf.reshape(images, [-1, 784]) @ weights[0] + weights[1])
    return hidden @ weights[2] + weights[3]


@tf.function(autograph=False, reduce_retracing=True)
def _step(
    weights: list[tf.Tensor], images: tf.Tensor, labels: tf.Tensor, rate: tf.Tensor
) -> list[tf.Tensor]:
    with tf.GradientTape() as tape:
        tape.watch(weights)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, _logits(weights, images))
        loss = tf.reduce_mean(losses)
    gradients = tape.gradient(loss, weights)
    return [weight - rate * gradient for weight, gradient in zip(weights, gradients, strict=True)]


def accuracy_after(batches: Sequence[Batch]) -> float:
    """Train a model with one hidden layer on these batches, and score it on held-out digits.

    It uses gradient descent, with a learning rate that falls to zero.
    """
    random = np.random.default_rng(0)
    initial = [
        random.normal(0, (2 / 784) ** 0.5, (784, _HIDDEN)),
        np.zeros(_HIDDEN),
        random.normal(0, _HIDDEN**-0.5, (_HIDDEN, 10)),
        np.zeros(10),
    ]
    rates = np.linspace(_LEARNING_RATE, 0, len(batches), dtype=np.float32)
    test_images, test_labels = digits("test")
    with tf.device(HOST):
        weights = [tf.constant(x, tf.float32) for x in initial]
        for (images, labels), rate in zip(batches, rates, strict=True):
            weights = _step(weights, *map(tf.constant, (images, labels, rate)))
        logits = _logits(weights, tf.constant(test_images / np.float32(255))).numpy()
    return float(np.mean(logits.argmax(axis=1) == test_labels))
