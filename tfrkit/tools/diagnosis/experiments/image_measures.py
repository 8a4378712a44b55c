"""Finding images among arrays, and measuring them."""

import functools
import hashlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

_MOST_CLASSES, _LEVELS, _FINEST_GRID = 32, 8, 64
_SLIVERS = 0.1
_FLATTENED = {784: (28, 28, 1), 3072: (32, 32, 3)}
"""MNIST and CIFAR, as they are given to a dense layer."""


def as_images(values: np.ndarray, is_batched: bool) -> np.ndarray | None:
    """Return a view of shape (count, height, width, channels), or None if these are no images."""
    if values.dtype.kind not in "biuf" or not values.size:
        return None
    if values.ndim == 1 + is_batched and values.shape[-1] in _FLATTENED:
        return values.reshape(-1, *_FLATTENED[values.shape[-1]])
    if values.ndim == (3 if is_batched else 2):
        images = values.reshape(-1, *values.shape[-2:], 1)
        return images if min(images.shape[1:3]) >= 8 else None
    if values.ndim not in (3, 4):
        return None
    images = values if values.ndim == 4 else values[None]
    if images.shape[1] <= 3 < min(images.shape[2:]):
        images = np.moveaxis(images, 1, -1)  # Channels first.
    return images if min(images.shape[1:3]) >= 4 else None


def images_in(element: Mapping[str, np.ndarray], is_batched: bool) -> dict[str, np.ndarray]:
    found = {name: as_images(values, is_batched) for name, values in element.items()}
    return {name: images for name, images in found.items() if images is not None}


def first_images(element: Mapping[str, np.ndarray], is_batched: bool) -> list[np.ndarray]:
    """Return the images of the first entry that has any."""
    return list(next(iter(images_in(element, is_batched).values()), []))


def digest(arrays: Iterable[np.ndarray]) -> bytes:
    total = hashlib.sha1(usedforsecurity=False)
    for values in arrays:
        is_text = values.dtype == object
        total.update(b"\0".join(values.flat) if is_text else values.tobytes())
    return total.digest()


def sampled(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return the pixels that are nearest to the centres of a grid."""
    rows = ((np.arange(height) + 0.5) * image.shape[0] / height).astype(int)
    columns = ((np.arange(width) + 0.5) * image.shape[1] / width).astype(int)
    return image[rows][:, columns]


def thumbnail(image: np.ndarray, longest: int = 128) -> np.ndarray:
    step = -(-max(image.shape[:2]) // longest)
    return image[::step, ::step].copy()


def range_of(images: Sequence[np.ndarray]) -> tuple[float, float]:
    return min(float(x.min()) for x in images), max(float(x.max()) for x in images)


def span(image: np.ndarray) -> float:
    """Return the largest difference between two pixels, in any one channel."""
    return float(np.ptp(image.astype(np.float64), axis=(0, 1)).max())


def are_masks(images: Sequence[np.ndarray]) -> bool:
    """Whether they hold a few classes: in one channel, or one-hot."""
    if images[0].shape[-1] > 1:
        is_binary = all(np.isin(image, (0, 1)).all() for image in images)
        return is_binary and all((image.sum(axis=-1) <= 1).all() for image in images)
    values = np.unique(np.concatenate([thumbnail(image).ravel() for image in images]))
    return 2 <= len(values) <= min(_MOST_CLASSES, images[0].size / 4)


@functools.lru_cache(16)
def pattern(height: int, width: int, waves: float) -> np.ndarray:
    """Return blobs that no flip, turn or shift maps onto themselves. Every size has the same."""
    y, x = np.meshgrid(
        (np.arange(height) + 0.5) / height, (np.arange(width) + 0.5) / width, indexing="ij"
    )
    if width == 2 * height:  # It may be an image and its target, side by side.
        x = 2 * x % 1
    angles, lengths, phases = (0.3, 1.25, 1.9, 2.75), (1, 0.8, 1.15, 0.65), (0.1, 0.55, 0.3, 0.85)
    total = np.zeros((height, width))
    for angle, length, phase in zip(angles, lengths, phases, strict=True):
        along = x * np.cos(angle) + y * np.sin(angle)
        total += np.sin(2 * np.pi * (waves * length * along + phase))
    return total > 0


def fit(one: np.ndarray, other: np.ndarray) -> float:
    """Return how much of one image's variance the other explains, from 0 to 1.

    Colours, scale and size do not matter, only where things are. It is NaN if one is nearly blank.
    """
    height = min(one.shape[0], other.shape[0], _FINEST_GRID)
    width = min(one.shape[1], other.shape[1], _FINEST_GRID)
    a, b = (_strongest_channel(sampled(image, height, width)) for image in (one, other))
    levels_of_a, levels_of_b = _levels(a), _levels(b)
    if max(np.bincount(levels).max() for levels in (levels_of_a, levels_of_b)) > 0.92 * a.size:
        return np.nan
    return max(_explained(a, levels_of_b), _explained(b, levels_of_a))


def _strongest_channel(image: np.ndarray) -> np.ndarray:
    pixels = np.nan_to_num(
        image.astype(np.float64).reshape(-1, image.shape[-1]), posinf=0, neginf=0
    )
    return pixels[:, pixels.std(axis=0).argmax()]


def _levels(values: np.ndarray) -> np.ndarray:
    """Number the values if they are few, and otherwise sort them into equal ranges."""
    unique, numbers = np.unique(values, return_inverse=True)
    levels = min(_LEVELS, values.size // 8)
    if len(unique) <= levels:
        return numbers
    return np.digitize(values, np.linspace(unique[0], unique[-1], levels + 1)[1:-1])


def _explained(values: np.ndarray, levels: np.ndarray) -> float:
    means = np.bincount(levels, values) / np.maximum(np.bincount(levels), 1)
    return float(means[levels].var() / values.var())


def blended_pixels(mask: np.ndarray) -> np.ndarray:
    """Mark each pixel whose value lies strictly between those of its two neighbours.

    A true class can lie so too, in a sliver beside padding, but most of its pixels do not.
    """
    values = mask.astype(np.float64)
    steps = np.sign(np.diff(values, axis=1))
    is_between = steps[:, 1:] * steps[:, :-1] > 0
    _, numbers = np.unique(values[:, 1:-1].ravel(), return_inverse=True)
    share_between = np.bincount(numbers, is_between.ravel()) / np.bincount(numbers)
    is_no_class = share_between[numbers].reshape(is_between.shape) > _SLIVERS
    return np.any(is_between & is_no_class, axis=-1, keepdims=True)
