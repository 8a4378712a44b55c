"""Serialized records to tensors. Plain functions, for any `Dataset.map`:

records.map(partial(decode_example, layout)).batch(32)
records.batch(32).map(partial(decode_batch, layout))
"""

from functools import partial

from tfrkit import picture_files
from tfrkit._tensorflow import Batch, tf
from tfrkit.features import Image, Layout, Mask, Picture, Scalar

__all__ = ["decode_batch", "decode_example", "feature_spec"]

# No Python control flow here depends on a tensor's value, so AutoGraph would only cost time.
# Compare with tf.equal: in the queue's graph, `==` asks whether two tensors are the same object.
_as_written = tf.autograph.experimental.do_not_convert


def feature_spec(layout: Layout) -> dict[str, tf.io.FixedLenFeature]:
    """What `tf.io.parse_example` is to look for."""
    return {key: tf.io.FixedLenFeature([], dtype) for key, dtype in layout.stored.items()}


def output_dtype(feature: Picture | Scalar) -> tf.DType:
    if isinstance(feature, Image):
        return tf.float32
    return tf.int32 if isinstance(feature, Mask) else tf.as_dtype(feature.dtype)


def batch_spec(layout: Layout, count: int | None) -> dict[str, tf.TensorSpec]:
    shapes = {picture.name: picture.output_shape for picture in layout.pictures}
    return {
        f.name: tf.TensorSpec([count, *shapes.get(f.name, ())], output_dtype(f))
        for f in layout.outputs
    }


@_as_written
def decode_example(layout: Layout, record: tf.Tensor) -> Batch:
    """Parse and decode one record."""
    parsed = tf.io.parse_single_example(record, feature_spec(layout))
    return {feature.name: decode_feature(feature, parsed) for feature in layout.outputs}


@_as_written
def decode_batch(layout: Layout, records: tf.Tensor) -> Batch:
    """Parse a vector of records with one op, and decode them."""
    parsed = tf.io.parse_example(records, feature_spec(layout))
    return {feature.name: decode_feature(feature, parsed) for feature in layout.outputs}


@_as_written
def decode_feature(feature: Picture | Scalar, parsed: Batch) -> tf.Tensor:
    """One entry of the result, from one parsed example or a batch of them."""
    if (
        isinstance(feature, Picture)
        and parsed[feature.key].shape.rank == 1
        and (feature.format != "raw" or (feature.resize and feature.size_keys))
    ):
        # Picture files, and pictures of unequal size, can only be taken one at a time.
        return tf.map_fn(
            _as_written(partial(decode_feature, feature)),
            {key: parsed[key] for key in feature.stored},
            fn_output_signature=tf.TensorSpec(feature.output_shape, output_dtype(feature)),
        )
    return scale(feature, unpack(feature, parsed))


def unpack(feature: Picture | Scalar, parsed: Batch) -> tf.Tensor:
    """A feature's values, resized but not yet scaled."""
    if isinstance(feature, Scalar):
        return _scalar(feature, parsed[feature.key])
    pixels = _raw(feature, parsed) if feature.format == "raw" else _encoded(feature, parsed)
    if isinstance(feature, Mask):
        pixels = tf.cast(pixels, tf.int32)
    if not feature.resize:
        return pixels
    if pixels.shape.rank == 4:
        return resize(feature, pixels)
    return tf.squeeze(resize(feature, tf.expand_dims(pixels, 0)), 0)


def scale(feature: Picture | Scalar, values: tf.Tensor) -> tf.Tensor:
    """Stored pixels to float32 in the feature's range. Masks and scalars pass through."""
    if not isinstance(feature, Image):
        return values
    low, high = feature.value_range
    values = tf.cast(values, tf.float32) * ((high - low) / feature.white)
    return values + low if low else values


def _raw(feature: Picture, parsed: Batch) -> tf.Tensor:
    data = parsed[feature.key]
    sides = [_side(parsed[side]) if isinstance(side, str) else side for side in feature.shape]
    # Never -1 for the batch: records of twice the size would pass as twice as many examples.
    count = [tf.size(data, tf.int64)] if data.shape.rank else []
    return tf.reshape(tf.io.decode_raw(data, feature.dtype), count + sides)


def _side(stored: tf.Tensor) -> tf.Tensor:
    """A height or width from the record. One that cannot be right makes `tf.reshape` fail."""
    if stored.shape.rank:  # Trusting the first record's size would scramble the rest of a batch.
        smallest = tf.reduce_min(stored)
        stored = tf.where(tf.equal(smallest, tf.reduce_max(stored)), smallest, 0)
    return tf.where(stored > 0, stored, -2)  # Reshape would take -1 as "whatever fits".


def _encoded(feature: Picture, parsed: Batch) -> tf.Tensor:
    data = parsed[feature.key]
    if isinstance(feature, Mask):
        is_plain_grey = tf.equal(tf.strings.substr(data, 24, 2), b"\x08\x00")  # Depth, colour type.
        pixels = tf.cond(
            is_plain_grey,
            lambda: tf.cast(tf.io.decode_png(data, channels=1), tf.int32),
            lambda: tf.numpy_function(picture_files.class_numbers, [data], tf.int32),
        )
    else:
        pixels = tf.io.decode_image(data, feature.shape[2], feature.dtype, expand_animations=False)
    return tf.ensure_shape(pixels, [n if isinstance(n, int) else None for n in feature.shape])


def resize(feature: Picture, pictures: tf.Tensor) -> tf.Tensor:
    # The ops themselves: `tf.image.resize` has only the half-pixel convention, and its v1 twin
    # hands back uint8 when the size already fits.
    op = (
        tf.raw_ops.ResizeNearestNeighbor if isinstance(feature, Mask) else tf.raw_ops.ResizeBilinear
    )
    return op(images=pictures, size=feature.resize, half_pixel_centers=feature.half_pixel)


def _scalar(feature: Scalar, stored: tf.Tensor) -> tf.Tensor:
    if stored.dtype == feature.dtype:
        return stored
    value = tf.cast(stored, feature.dtype)
    exact = tf.reduce_all(tf.equal(tf.cast(value, stored.dtype), stored))
    with tf.control_dependencies([tf.Assert(exact, [f"Not exact as {feature.dtype}:", stored])]):
        return tf.identity(value)
