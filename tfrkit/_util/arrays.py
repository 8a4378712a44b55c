"""Comparing, turning and sizing arrays of numbers or of text."""

import numpy as np


def equal_values(one: np.ndarray, other: np.ndarray, tolerance: float = 0) -> np.ndarray:
    """Return where two arrays of one shape are equal. NaN equals NaN, and nothing else.

    With a tolerance, they may differ by that much, and by the rounding of floats besides.
    """
    kinds = {one.dtype.kind, other.dtype.kind}
    if not kinds <= set("biufc"):
        return np.asarray(one.astype(object) == other.astype(object), bool)
    if tolerance >= 1 or (tolerance and kinds & set("fc")):
        return np.isclose(one, other, rtol=1e-6, atol=tolerance, equal_nan=True)
    return (one == other) | ((one != one) & (other != other))


def turned(image: np.ndarray) -> list[np.ndarray]:
    """Return its eight orientations: as it is and then mirrored, each at 0°, 90°, 180° and 270°."""
    return [np.rot90(side, turns) for side in (image, image[:, ::-1]) for turns in range(4)]


def size_in_bytes(array: np.ndarray) -> int:
    return sum(map(len, array.flat)) if array.dtype == object else array.nbytes
