"""What `tf.io.serialize_tensor` makes, without TensorFlow."""

import math

import numpy as np
from google.protobuf import message

from tfrkit._records.example import Field, message_class

_DTYPES = {
    1: "float32",
    2: "float64",
    3: "int32",
    4: "uint8",
    5: "int16",
    6: "int8",
    9: "int64",
    10: "bool",
    17: "uint16",
    19: "float16",
}
_Tensor = message_class(
    "Tensor",
    {
        "Side": {"size": (1, Field.TYPE_INT64)},
        "Shape": {"dim": (2, ["Side"])},
        "Tensor": {
            "dtype": (1, Field.TYPE_INT32),
            "shape": (2, "Shape"),
            "content": (4, Field.TYPE_BYTES),
        },
    },
)


def parse_tensor(data: bytes) -> np.ndarray | None:
    """None unless these bytes are a tensor of numbers that holds every one of its values."""
    try:
        tensor = _Tensor.FromString(data) if data.startswith(b"\x08") else None
    except message.DecodeError:
        return None
    if tensor is None or tensor.dtype not in _DTYPES:
        return None
    dtype, shape = np.dtype(_DTYPES[tensor.dtype]), [side.size for side in tensor.shape.dim]
    content = tensor.content
    if len(shape) > 8 or min(shape, default=1) < 1:
        return None
    if math.prod(shape) * dtype.itemsize != len(content):
        return None
    return np.frombuffer(content, dtype).reshape(shape)


def serialize_tensor(array: np.ndarray) -> bytes:
    number = next(number for number, name in _DTYPES.items() if name == array.dtype.name)
    shape = {"dim": [{"size": side} for side in array.shape]}
    return _Tensor(dtype=number, shape=shape, content=array.tobytes()).SerializeToString()
