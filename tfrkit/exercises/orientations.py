"""Which way up a known digit lies after an augmentation, however it was shifted or tilted."""

import numpy as np
from scipy import ndimage

UPRIGHT = "upright"
_TILTS = (-30, -15, 0, 15, 30)
"""In degrees. People write digits at such angles."""


def seven() -> np.ndarray:
    """Return a 7, as 28×28×1 `uint8` pixels."""
    image = np.zeros((28, 28, 1), np.uint8)
    image[6:9, 6:21] = 255
    for row in range(9, 23):
        left = 21 - row // 3
        image[row, left : left + 3] = 255
    return image


def orientations_of(images: np.ndarray) -> np.ndarray:
    """Return, for each changed copy of `seven()`, the words for how it lies."""
    digit = seven()[..., 0].astype(float)
    tilted = [ndimage.rotate(digit, angle, reshape=False, order=1) for angle in _TILTS]
    upright = np.max([_overlap(images, shape) for shape in tilted], axis=0)
    others = {
        "flipped left to right": digit[:, ::-1],
        "flipped upside down": digit[::-1],
        "transposed": digit.T,
        **{f"rotated by {90 * turns}°": np.rot90(digit, turns) for turns in (1, 2, 3)},
    }
    # Another way must fit clearly better than any upright one.
    overlaps = [1.15 * np.abs(upright), *(_overlap(images, x) for x in others.values())]
    return np.array([UPRIGHT, *others])[np.argmax(overlaps, axis=0)]


def _overlap(images: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Return each image's largest correlation with the shape, at any shift."""
    spectra = np.fft.rfft2(images[..., 0] - images.mean()) * np.fft.rfft2(shape).conj()
    return np.fft.irfft2(spectra).max(axis=(1, 2))
