"""Changes to pixel values. Masks, depth maps and the like are left alone."""

import numbers
from typing import Any

import numpy as np

from tfrkit._util.errors import Error, counted, value_ends
from tfrkit._util.tensorflow import Batch, tf
from tfrkit.augment import entries
from tfrkit.augment.steps import fusable, map_images, per_example, scaled, uniform

_LUMA = (0.299, 0.587, 0.114)
"""The shares of red, green and blue in a pixel's grey level."""


@fusable  # Not per_example: in a longer batch, XLA would add up the means in another order.
def color_jitter(
    batch: Batch,
    seed: tf.Tensor,
    *,
    brightness: float = 0.2,
    contrast: float = 0.2,
    saturation: float = 0.2,
    value_range: tuple[float, float] | None = None,
) -> Batch:
    """Scale each example's brightness, contrast and saturation by random factors, and clip.

    A strength of 0.2 draws its factor from 0.8 to 1.2. `value_range` is that of the images. Inside
    `load` it is known, unless a step of your own has changed them. Otherwise it is 0 to 1.

    A fourth channel is alpha, and stays as it is. Channels that are separate images, as in a
    triplet, stay separate in `load`. Elsewhere nothing tells them from colours: split them first.
    """
    strengths = {"brightness": brightness, "contrast": contrast, "saturation": saturation}
    for name, strength in strengths.items():
        if not isinstance(strength, numbers.Real) or not 0 <= float(strength) <= 1:
            raise Error(f"{name} must be a number from 0 to 1, not {strength!r}.")
    batch = scaled(batch)
    photos = entries.photos_of(batch, "color_jitter")
    ranges = {name: value_ends(value_range or entries.range_of(x)) for name, x in photos.items()}
    with tf.control_dependencies([_range_check(x, photos[x], *ranges[x]) for x in photos]):
        draws = uniform(batch, seed, [3, 1, 1, 1], -1, 1, tf.float32)
    factors = 1 + draws * np.reshape([brightness, contrast, saturation], [3, 1, 1, 1])

    def jitter(name: str, images: tf.Tensor, factors: tf.Tensor) -> tf.Tensor:
        if name not in photos:
            return images
        brightness_factor, contrast_factor, saturation_factor = tf.unstack(factors, axis=1)
        low, high = ranges[name]
        has_planes = entries.has_planes(name, images)
        has_alpha = images.shape[3] == 4 and not has_planes
        colours = ((images[..., :3] if has_alpha else images) - low) * brightness_factor
        mean = tf.reduce_mean(colours, [1, 2] if has_planes else [1, 2, 3], keepdims=True)
        colours = mean + (colours - mean) * contrast_factor
        if colours.shape[3] == 3 and not has_planes:
            grey = tf.reduce_sum(colours * _LUMA, 3, keepdims=True)
            colours = grey + (colours - grey) * saturation_factor
        colours = tf.clip_by_value(colours + low, low, high)
        return tf.concat([colours, images[..., 3:]], 3) if has_alpha else colours

    return map_images(batch, jitter, factors)


def _range_check(name: str, images: tf.Tensor, low: float, high: float) -> tf.Operation:
    """Return an op that fails on images outside the range. Clipping would ruin those in silence."""
    slack = (high - low) / 100
    is_inside = (tf.reduce_min(images) >= low - slack) & (tf.reduce_max(images) <= high + slack)
    message = (
        f'color_jitter: "{name}" has values outside {low:g} to {high:g}. Pass the range of the '
        "images as value_range, and normalize afterwards."
    )
    return tf.Assert(is_inside, [message])


@per_example
def normalize(batch: Batch, seed: tf.Tensor | None = None, *, mean: Any, std: Any) -> Batch:
    """Compute `(photo - mean) / std`. Each is one number, or one for each channel."""
    try:
        means = np.array(mean, np.float32, ndmin=1)
        stds = np.array(std, np.float32, ndmin=1)
    except (TypeError, ValueError):
        raise Error(f"mean and std must be numbers, not {mean!r} and {std!r}.") from None
    if not (np.isfinite(means).all() and np.isfinite(stds).all() and (stds > 0).all()):
        raise Error(f"mean must be finite, and std above 0, not {mean!r} and {std!r}.")
    photos = entries.photos_of(batch, "normalize")
    for name, images in photos.items():
        channels = images.shape[3]
        fitting_shapes = [(1,), (channels,)]
        if channels and (means.shape not in fitting_shapes or stds.shape not in fitting_shapes):
            cause = f'"{name}" has {counted(channels, "channel")}, which mean and std do not fit.'
            raise Error(cause, cure="Pass one number each, or one for each channel.")

    def shift_and_scale(name: str, images: tf.Tensor) -> tf.Tensor:
        return (images - means) * (1 / stds) if name in photos else images

    result = map_images(batch, shift_and_scale)
    for name in photos:
        result[name].tfrkit_range = None
    return result
