"""The ways of storing an image's pixels. Each is a class, and a row of `FORMATS`.

A format also needs a TensorFlow decoder, in `tfrkit.decode.image_decoders`, and the same as text,
in `tfrkit.tools.inspection.feature_code`.
"""

import base64
import binascii
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from tfrkit._records.example import Record, Stored
from tfrkit._records.tensor_proto import parse_tensor, serialize_tensor
from tfrkit._util.errors import Error, counted, listing, times
from tfrkit.layouts import image_files, sides
from tfrkit.layouts.features import Feature
from tfrkit.layouts.packing import RAW_DTYPES


@dataclass(frozen=True)
class StoredImage(Feature):
    """What a format knows of an image. `shape` is the stored (height, width, channels)."""

    shape: tuple[sides.Side, sides.Side, int]
    _: KW_ONLY
    format: str = "raw"
    dtype: str = "uint8"
    channels_first: bool = False
    """Whether it is stored one channel after another. `shape` and batches have channels last."""

    holds_classes: ClassVar[bool] = False

    @property
    def size_keys(self) -> list[str]:
        return [source.key for source in sides.sources(self.shape).values()]

    def shape_in(self, record: Record) -> list[int]:
        """Return `shape`, with the record's own numbers for its keys."""
        shape = [sides.value_in(side or 0, record) for side in self.shape]
        if min(shape) < 1:
            stated = f"{times(shape)} under {listing(self.size_keys)}"
            cause = f"its size is stored as {stated}, which no image has."
            raise Error(cause, cure="Write the record again.")
        return shape


class RawBytes:
    """Little-endian bytes, row by row. The other formats override what differs from this."""

    dtypes: tuple[str, ...] = RAW_DTYPES
    states_its_size = False
    """If not, the layout or other keys give the size, and a batch is decoded without a loop."""
    is_file = False
    is_list = False
    holds_masks = True

    def size(self, picture: StoredImage, record: Record) -> tuple[int, int]:
        """Return the stored height and width. Raise `Error` if the data does not fit."""
        shape, data = picture.shape_in(record), record[picture.key].values[0]
        count = math.prod(shape)
        expected = count * np.dtype(picture.dtype).itemsize
        if len(data) == expected:
            return shape[0], shape[1]
        cure = _CHECK_SHAPE
        if image_files.encoding_of(data) in ("jpeg", "png"):
            cure = "The bytes are an image file, not raw pixels: describe them with Encoded."
        elif parse_tensor(data) is not None:
            cure = 'The bytes are a serialized tensor: describe them with format="tensor".'
        elif fits := [name for name in RAW_DTYPES if count * np.dtype(name).itemsize == len(data)]:
            cure += f" They would also fit a dtype of {listing(fits)}."
        elif not (len(data) * shape[2]) % expected:
            cure += f" They would fit {counted(len(data) * shape[2] // expected, 'channel')}."
        raise _wrong_size(f"{len(data):,} bytes", shape, picture.dtype, expected, cure)

    def array(self, picture: StoredImage, record: Record) -> np.ndarray:
        """Return the pixels of a checked record, as (height, width, channels) and unscaled."""
        values = np.frombuffer(record[picture.key].values[0], picture.dtype)
        return _channels_last(picture, values, *self.size(picture, record))

    def encode(self, picture: StoredImage, pixels: np.ndarray) -> list[Any]:
        return [_in_stored_order(picture, pixels).tobytes()]


class Base64(RawBytes):
    """Raw bytes as text, in the usual alphabet or the one for URLs."""

    def size(self, picture: StoredImage, record: Record) -> tuple[int, int]:
        return FORMATS["raw"].size(picture, decoded_base64(picture.key, record))

    def array(self, picture: StoredImage, record: Record) -> np.ndarray:
        return FORMATS["raw"].array(picture, decoded_base64(picture.key, record))

    def encode(self, picture: StoredImage, pixels: np.ndarray) -> list[Any]:
        return list(map(base64.b64encode, super().encode(picture, pixels)))


def decoded_base64(key: str, record: Record) -> Record:
    text = b"".join(record[key].values[0].split()).rstrip(b"=")
    try:
        data = base64.b64decode(text + b"=" * (-len(text) % 4), altchars=b"-_", validate=True)
    except binascii.Error:
        raise Error("it is not base64 text.", cure="Write the record again.") from None
    return {**record, key: Stored("string", [data])}


class NumberList(RawBytes):
    """A list of floats or int64s."""

    dtypes = ("float32", "int64")
    is_list = True

    def size(self, picture: StoredImage, record: Record) -> tuple[int, int]:
        shape, count = picture.shape_in(record), len(record[picture.key].values)
        if count != (expected := math.prod(shape)):
            raise _wrong_size(f"{count:,} values", shape, picture.dtype, expected, _CHECK_SHAPE)
        return shape[0], shape[1]

    def array(self, picture: StoredImage, record: Record) -> np.ndarray:
        values = np.array(list(record[picture.key].values), picture.dtype)
        return _channels_last(picture, values, *self.size(picture, record))

    def encode(self, picture: StoredImage, pixels: np.ndarray) -> list[Any]:
        return _in_stored_order(picture, pixels).ravel().tolist()


class SerializedTensor(RawBytes):
    """The bytes that `tf.io.serialize_tensor` makes."""

    dtypes = (*RAW_DTYPES, "int8", "bool")
    states_its_size = True

    def size(self, picture: StoredImage, record: Record) -> tuple[int, int]:
        return self.array(picture, record).shape[:2]

    def array(self, picture: StoredImage, record: Record) -> np.ndarray:
        data = record[picture.key].values[0]
        tensor = parse_tensor(data)
        if tensor is None:
            cause = f"its {len(data):,} bytes are not a whole serialized tensor."
            raise Error(cause, cure="Write it again.")
        pixels = tensor[..., None] if tensor.ndim == 2 else tensor
        if tensor.ndim == 3 and picture.channels_first:
            pixels = tensor.transpose(1, 2, 0)
        if pixels.ndim != 3 or (pixels.shape[2], pixels.dtype) != (picture.shape[2], picture.dtype):
            raise Error(
                f"the tensor is {times(tensor.shape)} {tensor.dtype}, but the layout expects "
                f"{times(picture.shape)} {picture.dtype}.",
                cure="Change the layout, or write the record again.",
            )
        return pixels

    def encode(self, picture: StoredImage, pixels: np.ndarray) -> list[Any]:
        return [serialize_tensor(_in_stored_order(picture, pixels))]


class Png(RawBytes):
    """An image file. Whatever `write` would make, any kind that TensorFlow decodes is read."""

    dtypes: tuple[str, ...] = ("uint8", "uint16")
    states_its_size = True
    is_file = True

    def size(self, picture: StoredImage, record: Record) -> tuple[int, int]:
        data = record[picture.key].values[0]
        if picture.holds_classes:
            image_files.class_numbers(data)
        return image_files.size_of(data)

    def array(self, picture: StoredImage, record: Record) -> np.ndarray:
        data = record[picture.key].values[0]
        return image_files.class_numbers(data) if picture.holds_classes else image_files.rgb(data)

    def encode(self, picture: StoredImage, pixels: np.ndarray) -> list[Any]:
        return [image_files.encode(pixels, picture.format)]


class Jpeg(Png):
    dtypes = ("uint8",)
    holds_masks = False


class FloatPng(Png):
    """A float32 image as TFDS stores it: each pixel's four bytes are its four PNG channels."""

    dtypes = ("float32",)
    holds_masks = False

    def array(self, picture: StoredImage, record: Record) -> np.ndarray:
        return image_files.as_floats(record[picture.key].values[0])

    def encode(self, picture: StoredImage, pixels: np.ndarray) -> list[Any]:
        return [image_files.encode(np.ascontiguousarray(pixels).view(np.uint8), "png")]


FORMATS = {
    "raw": RawBytes(),
    "jpeg": Jpeg(),
    "png": Png(),
    "float_png": FloatPng(),
    "base64": Base64(),
    "tensor": SerializedTensor(),
    "list": NumberList(),
}
_CHECK_SHAPE = "Check the layout's height, width and channels against the writer's."


def _wrong_size(found: str, shape: Sequence[int], dtype: str, expected: int, cure: str) -> Error:
    wanted = f"{times(shape)} {dtype} ({expected:,})"
    cause = f"the size is wrong: it holds {found}, but the layout expects {wanted}."
    return Error(cause, cure=cure)


def _channels_last(picture: StoredImage, values: np.ndarray, height: int, width: int) -> np.ndarray:
    if picture.channels_first:
        return values.reshape(-1, height, width).transpose(1, 2, 0)
    return values.reshape(height, width, -1)


def _in_stored_order(picture: StoredImage, pixels: np.ndarray) -> np.ndarray:
    pixels = pixels.astype(pixels.dtype.newbyteorder("<"), copy=False)
    return pixels.transpose(2, 0, 1) if picture.channels_first else pixels
