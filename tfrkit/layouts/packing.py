"""A few numbers that are stored in one byte string.

A packing is a dtype, for what NumPy's `tobytes` makes, or "tensor:" and a dtype, for what
`tf.io.serialize_tensor` makes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfrkit._records.tensor_proto import parse_tensor, serialize_tensor
from tfrkit._util.errors import Error

RAW_DTYPES = ("uint8", "uint16", "int16", "int32", "int64", "float16", "float32", "float64")
_TENSOR = "tensor:"
PACKINGS = (*RAW_DTYPES, *(_TENSOR + dtype for dtype in RAW_DTYPES))


def parts_of(packing: str) -> tuple[bool, str]:
    """Return whether the packing is a serialized tensor, and its dtype."""
    return packing.startswith(_TENSOR), packing.removeprefix(_TENSOR)


def packing_of_tensor(data: bytes) -> str | None:
    """Return the packing of these bytes, if they are a serialized number or vector."""
    tensor = parse_tensor(data)
    if tensor is None or tensor.ndim > 1 or tensor.dtype.name not in RAW_DTYPES:
        return None
    return _TENSOR + tensor.dtype.name


def unpacked(data: bytes, packing: str) -> np.ndarray:
    is_tensor, dtype = parts_of(packing)
    if is_tensor and (tensor := parse_tensor(data)) is not None and tensor.dtype == dtype:
        return tensor.ravel()
    if not is_tensor and not len(data) % np.dtype(dtype).itemsize:
        return np.frombuffer(data, dtype)
    wanted = f"a serialized {dtype} tensor" if is_tensor else f"a row of {dtype} numbers"
    raise Error(f"its {len(data):,} bytes are not {wanted}.", cure="Write the record again.")


def packed(numbers: Sequence[Any], packing: str) -> bytes:
    is_tensor, dtype = parts_of(packing)
    array = np.asarray(numbers).astype(dtype)
    if array.dtype.kind != "f" and not np.array_equal(array, numbers):
        raise Error(f"{numbers!r:.60} cannot be stored as {dtype}.", cure="Change packed=.")
    return serialize_tensor(array) if is_tensor else array.tobytes()
