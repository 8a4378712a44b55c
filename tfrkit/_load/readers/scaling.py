"""Scaling pixels in NumPy, into memory that is used again."""

import math
from collections.abc import Sequence

import numpy as np

from tfrkit.layouts import Feature, Image, Picture
from tfrkit.layouts.images import Uint8Image, Unscaled

_VALUES_IN_A_LARGE_IMAGE = 2**17


def values_in(features: Sequence[Feature]) -> int:
    return sum(math.prod(side or 1 for side in x.output_shape) for x in features)


def is_scaled(feature: Feature) -> bool:
    """Whether a batch holds other values than the stored pixels, or another type."""
    return isinstance(feature, Picture) and not isinstance(feature, Unscaled | Uint8Image)


def scale_into(feature: Feature, values: np.ndarray, result: np.ndarray) -> np.ndarray:
    """Do what `decode.scale` does, in NumPy, and write it to `result`."""
    if isinstance(feature, Uint8Image) and values.dtype.kind == "f":
        return np.rint(values, out=result, casting="unsafe")
    if isinstance(feature, Uint8Image) or not isinstance(feature, Image):
        result[:] = values
        return result
    zero, step = feature.scaling
    if not zero:
        return np.multiply(values, step, out=result, dtype=np.float32)
    # This takes two passes, so large images go one by one, and stay in the processor's cache.
    count = 1 if values[0].size >= _VALUES_IN_A_LARGE_IMAGE else len(values)
    for start in range(0, len(values), count):
        part = result[start : start + count]
        np.subtract(values[start : start + count], zero, out=part, dtype=np.float32)
        part *= step
    return result
