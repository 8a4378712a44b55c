"""Scaling pixels in NumPy, into memory that is used again.

TensorFlow takes fresh memory for every tensor of 32 MB or more, such as a batch of photos. Its page
faults cost more than resizing does. So such a batch is decoded in parts, and scaled into a buffer.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tfrkit._load.readers.hand_over import Buffers, shared_array
from tfrkit._records.value_offsets import Columns
from tfrkit._util.tensorflow import HOST, Batch, tf
from tfrkit.layouts import Feature, Image, Picture
from tfrkit.layouts.images import Uint8Image, Unscaled

_VALUES_IN_A_PART = 2**21
_VALUES_IN_A_LARGE_IMAGE = 2**17


def values_in(features: Sequence[Feature]) -> int:
    return sum(math.prod(side or 1 for side in x.output_shape) for x in features)


def examples_in_a_part(features: Sequence[Feature], batch_size: int) -> int:
    """Return how many examples of a batch to decode at once."""
    if any(None in feature.output_shape for feature in features):
        return batch_size  # They go together, so that a mix of sizes is an error.
    return min(max(_VALUES_IN_A_PART // values_in(features), 1), batch_size)


def decoded_in_parts(
    features: Sequence[Feature], count: int, decode: Callable[[slice], Batch], buffers: Buffers
) -> Columns:
    """Return a batch of `count` examples. `decode` gives a slice of them, unscaled."""
    batch, step = {}, examples_in_a_part(features, count)
    for start in range(0, count, step):
        with tf.device(HOST):
            part = decode(slice(start, start + step))
        for feature in features:
            unscaled = shared_array(part[feature.name])
            if start == 0:
                shape = (count, *unscaled.shape[1:])
                batch[feature.name] = buffers.empty(shape, feature.output_dtype)
            scale_into(feature, unscaled, batch[feature.name][start : start + step])
    return batch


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
