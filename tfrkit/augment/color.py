"""Changes to pixel values. Masks, which hold integers, are left alone."""

import numbers
from typing import Any

import numpy as np

from tfrkit._tensorflow import Batch, tf
from tfrkit.augment import entries
from tfrkit.augment.steps import (
    float_images,
    fusable,
    map_images,
    per_example,
    scaled,
    uniform,
)
from tfrkit.errors import Error, counted, value_ends

_LUMA = (0.299, 0.587, 0.114)
"""The shares of red, green and blue in a pixel's grey level."""


class _DefaultRange(tuple[float, float]):
    """A range that the caller did not pass."""


_ZERO_TO_ONE = _DefaultRange((0, 1))


@fusable  # Not per_example: in a longer batch, XLA would add up the means in another order.
def color_jitter(
    batch: Batch,
    seed: tf.Tensor,
    *,
    brightness: float = 0.2,
    contrast: float = 0.2,
    saturation: float = 0.2,
    value_range: tuple[float, float] = _ZERO_TO_ONE,
) -> Batch:
    """Scale each example's brightness, contrast and saturation by random factors, and clip.

    A strength of 0.2 draws its factor from 0.8 to 1.2. `value_range` is that of the images. If
    you leave it out, it is the one that was passed to `load`, or else 0 to 1.

    Saturation applies only to colour images. Channels that are separate images, as in a triplet,
    stay separate in `load`. Elsewhere nothing tells them from colours: split them first.
    """
    if isinstance(value_range, _DefaultRange):
        value_range = entries.loaded_range() or value_range
    low, high = value_ends(value_range)
    strengths = {"brightness": brightness, "contrast": contrast, "saturation": saturation}
    for name, strength in strengths.items():
        if not isinstance(strength, numbers.Real) or not 0 <= float(strength) <= 1:
            raise Error(f"{name} must be a number from 0 to 1, not {strength!r}.")
    entries.check_recolouring(batch, "color_jitter")
    batch = scaled(batch)
    with tf.control_dependencies(_range_checks(batch, low, high)):
        draws = uniform(batch, seed, [3, 1, 1, 1], -1, 1, tf.float32)
    factors = (
        1 + brightness * draws[:, 0],
        1 + contrast * draws[:, 1],
        1 + saturation * draws[:, 2],
    )

    def jitter(
        name: str,
        images: tf.Tensor,
        brightness_factor: tf.Tensor,
        contrast_factor: tf.Tensor,
        saturation_factor: tf.Tensor,
    ) -> tf.Tensor:
        if not images.dtype.is_floating:
            return images
        images = (images - low) * brightness_factor
        has_planes = entries.has_planes(name, images)
        mean = tf.reduce_mean(images, [1, 2] if has_planes else [1, 2, 3], keepdims=True)
        images = mean + (images - mean) * contrast_factor
        if images.shape[3] == 3 and not has_planes:
            grey = tf.reduce_sum(images * _LUMA, 3, keepdims=True)
            images = grey + (images - grey) * saturation_factor
        return tf.clip_by_value(images + low, low, high)

    return map_images(batch, jitter, *factors)


def _range_checks(batch: Batch, low: float, high: float) -> list[tf.Operation]:
    """Return ops that fail on images outside the range. Clipping would ruin those in silence."""
    slack = (high - low) / 100
    checks = []
    for name, images in float_images(batch, "color_jitter").items():
        is_inside = (tf.reduce_min(images) >= low - slack) & (tf.reduce_max(images) <= high + slack)
        message = (
            f'color_jitter: "{name}" has values outside {low:g} to {high:g}. Pass the range of '
            "the images as value_range, and normalize afterwards."
        )
        checks.append(tf.Assert(is_inside, [message]))
    return checks


@per_example
def normalize(batch: Batch, seed: tf.Tensor | None = None, *, mean: Any, std: Any) -> Batch:
    """Compute `(image - mean) / std`. Each is one number, or one for each channel."""
    try:
        means = np.array(mean, np.float32, ndmin=1)
        stds = np.array(std, np.float32, ndmin=1)
    except (TypeError, ValueError):
        raise Error(f"mean and std must be numbers, not {mean!r} and {std!r}.") from None
    if not (np.isfinite(means).all() and np.isfinite(stds).all() and (stds > 0).all()):
        raise Error(f"mean must be finite, and std above 0, not {mean!r} and {std!r}.")
    for name, images in float_images(batch, "normalize").items():
        channels = images.shape[3]
        fitting_shapes = [(1,), (channels,)]
        if channels and (means.shape not in fitting_shapes or stds.shape not in fitting_shapes):
            cause = f'"{name}" has {counted(channels, "channel")}, which mean and std do not fit.'
            raise Error(cause, cure="Pass one number each, or one for each channel.")
    entries.check_recolouring(batch, "normalize")

    def shift_and_scale(name: str, images: tf.Tensor) -> tf.Tensor:
        return (images - means) * (1 / stds) if images.dtype.is_floating else images

    return map_images(batch, shift_and_scale)
