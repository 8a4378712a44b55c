"""The TensorFlow decoder for each format of `tfrkit.layouts.formats`."""

from functools import partial
from typing import Any

import numpy as np

from tfrkit._records.limits import PIXELS
from tfrkit._util.errors import Error
from tfrkit._util.tensorflow import Batch, hide_first_notices, tf
from tfrkit.layouts import Picture
from tfrkit.layouts.image_files import class_numbers, size_of
from tfrkit.layouts.packing import parts_of
from tfrkit.layouts.sides import source_of


def stored_pixels(feature: Picture, parsed: Batch) -> tf.Tensor:
    """Decode an image as it is stored. Only raw bytes and lists can come as a whole batch."""
    hide_first_notices()
    pixels = DECODERS[feature.format](feature, parsed)
    if feature.storage.states_its_size:
        return tf.ensure_shape(pixels, feature.known_shape)
    return pixels


def _list(value: tf.Tensor, dtype: str) -> tf.Tensor:
    """Return a list of numbers. One of any length comes out of a queue serialized."""
    if value.dtype != tf.string:
        return value
    return tf.ensure_shape(tf.io.parse_tensor(value, dtype), [None])


def _raw(feature: Picture, parsed: Batch) -> tf.Tensor:
    data = parsed[feature.key]
    sides = [stored_side(side, parsed) if isinstance(side, str) else side for side in feature.shape]
    if feature.storage.is_list:
        values = _list(data, feature.dtype)
    else:
        values = tf.io.decode_raw(data, feature.dtype)
    # With -1 for the batch, records of twice the size would pass as twice as many examples.
    count = [tf.shape(values, tf.int64)[0]] if values.shape.rank > 1 else []
    return _arranged(feature, values, count, sides)


def _arranged(feature: Picture, values: tf.Tensor, count: list[Any], sides: list[Any]) -> tf.Tensor:
    """Reshape flat values to images with channels last. `count` is empty for a single image."""
    if not feature.channels_first:
        return tf.reshape(values, count + sides)
    planes = tf.reshape(values, [*count, sides[2], *sides[:2]])
    return tf.transpose(planes, [0, 2, 3, 1] if count else [1, 2, 0])


def stored_side(side: str, parsed: Batch) -> tf.Tensor:
    """Read a height or width from the record. One that cannot be right makes `tf.reshape` fail."""
    key, place, packing = source_of(side)
    if packing:
        stored = tf.cast(unpacked_numbers(parsed[key][0], packing)[place], tf.int64)
    elif place is None:
        stored = parsed[key]
    else:
        stored = _list(parsed[key], "int64")[place]
    if stored.shape.rank:  # Trusting the first record's size would scramble the rest of a batch.
        smallest = tf.reduce_min(stored)
        stored = tf.where(tf.equal(smallest, tf.reduce_max(stored)), smallest, 0)
    return tf.where(stored > 0, stored, -2)  # Reshape would take -1 as "whatever fits".


def unpacked_numbers(data: tf.Tensor, packing: str) -> tf.Tensor:
    """Return the numbers in a byte string, as a vector."""
    is_tensor, dtype = parts_of(packing)
    numbers = _parsed_tensor(data, dtype) if is_tensor else tf.io.decode_raw(data, dtype)
    return tf.reshape(numbers, [-1])


def _base64(feature: Picture, parsed: Batch) -> tf.Tensor:
    text = parsed[feature.key]
    # TensorFlow knows only the alphabet for URLs.
    for old, new in (("[+]", "-"), ("/", "_"), (r"[=\s]", "")):
        text = tf.strings.regex_replace(text, old, new)
    return _raw(feature, {**parsed, feature.key: tf.io.decode_base64(text)})


def _parsed_tensor(data: tf.Tensor, dtype: str) -> tf.Tensor:
    """Parse a serialized tensor, and fail if it holds fewer values than its shape claims.

    A few bytes can claim any shape, and `parse_tensor` would fill it with copies of one value.
    """
    _, (shape,) = tf.io.decode_proto(data, "tensorflow.TensorProto", ["tensor_shape"], [tf.string])
    ranks, (axes,) = tf.io.decode_proto(shape, "tensorflow.TensorShapeProto", ["dim"], [tf.string])
    _, (sides,) = tf.io.decode_proto(axes, "tensorflow.TensorShapeProto.Dim", ["size"], [tf.int64])
    is_one_number = tf.equal(tf.reduce_sum(ranks), 0)
    sides = tf.where(is_one_number, tf.constant(1.0, tf.float64), tf.cast(sides, tf.float64))
    count = tf.reduce_prod(sides)
    is_whole = (count > 0) & (count < tf.cast(tf.strings.length(data), tf.float64))
    with tf.control_dependencies([tf.Assert(is_whole, ["The tensor lacks values"])]):
        return tf.io.parse_tensor(data, dtype)


def _tensor(feature: Picture, parsed: Batch) -> tf.Tensor:
    tensor = _parsed_tensor(parsed[feature.key], feature.dtype)
    shape = tf.shape(tensor)
    size = [shape[-2], shape[-1]] if feature.channels_first else [shape[0], shape[1]]
    return _arranged(feature, tensor, [], [*size, feature.shape[2]])


def _file(feature: Picture, parsed: Batch) -> tf.Tensor:
    data, _ = checked_file(parsed[feature.key], feature)
    return decode_file(feature, data)


def _float_png(feature: Picture, parsed: Batch) -> tf.Tensor:
    data, _ = checked_file(parsed[feature.key])
    return tf.bitcast(tf.io.decode_png(data, 4), tf.float32)[..., None]


def decode_file(feature: Picture, data: tf.Tensor) -> tf.Tensor:
    """Decode an image file. A mask gives its stored numbers, never a palette's colours."""
    if not feature.holds_classes:
        return tf.io.decode_image(data, feature.shape[2], feature.dtype, expand_animations=False)
    # Bytes 24 and 25 of a PNG are its bit depth and its colour type.
    is_plain_grey = tf.equal(tf.strings.substr(data, 24, 2), b"\x08\x00")
    return tf.cond(
        is_plain_grey,
        lambda: tf.cast(tf.io.decode_png(data, channels=1), tf.int32),
        lambda: tf.numpy_function(lambda x: class_numbers(_as_bytes(x)), [data], tf.int32),
    )


def checked_file(data: tf.Tensor, feature: Picture | None = None) -> tuple[tf.Tensor, tf.Tensor]:
    """Return an image file, and the height and width in its header.

    This fails past the limit on pixels, because a few kilobytes can decode to gigabytes. It
    also fails if `feature` would lose the image's transparency or its 16 bits.
    """

    def of_jpeg() -> tf.Tensor:
        return tf.io.extract_jpeg_shape(data, tf.int64)[:2]

    def of_png() -> tf.Tensor:
        sides = tf.io.decode_raw(tf.strings.substr(data, 16, 8), tf.int32, little_endian=False)
        return tf.cast(tf.reverse(sides, [0]), tf.int64)

    def of_others() -> tf.Tensor:
        size = partial(_size_or_too_large, feature)
        return tf.numpy_function(size, [data], tf.int64, stateful=False)

    def of_any_but_jpeg() -> tf.Tensor:
        # \C is any byte. A PNG's bytes 24 and 25 are its bit depth and its colour type.
        starts = ["GIF", "BM", "RIFF"]
        if feature and feature.drops_bits:
            starts.append(r"\C{24}\x10")
        if feature and feature.drops_alpha:
            starts.append(r"\C{25}([\x04\x06]|\x03\C*tRNS)")
        needs_pillow = tf.strings.regex_full_match(data, rf"({'|'.join(starts)})\C*")
        return tf.cond(needs_pillow, of_others, of_png)

    sides = tf.cond(tf.equal(tf.strings.substr(data, 0, 1), b"\xff"), of_jpeg, of_any_but_jpeg)
    is_within_limit = tf.reduce_prod(sides) <= PIXELS.value
    message = "Too many pixels, or lost bits or transparency. tfrkit inspect names the image."
    check = tf.raw_ops.Assert(condition=is_within_limit, data=[message])
    with tf.control_dependencies([check]):
        return tf.identity(data), tf.ensure_shape(tf.cast(sides, tf.int32), [2])


def _as_bytes(data: Any) -> bytes:
    """Return the bytes that `numpy_function` passed. In eager code they come as an array."""
    return data if isinstance(data, bytes) else data.item()


def _size_or_too_large(feature: Picture | None, data: Any) -> np.ndarray:
    try:
        if feature:
            feature.require_no_loss(_as_bytes(data))
        return np.array(size_of(_as_bytes(data)), np.int64)
    except Error:  # TensorFlow would print a traceback. The diagnosis finds this again.
        return np.array([2**31, 2**31], np.int64)


DECODERS = {
    "raw": _raw,
    "list": _raw,
    "tensor": _tensor,
    "jpeg": _file,
    "png": _file,
    "base64": _base64,
    "float_png": _float_png,
}
