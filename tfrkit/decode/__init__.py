"""Turning serialized records into tensors. These are plain functions, for any `Dataset.map`:

records.map(partial(decode_example, layout)).batch(32)
records.batch(32).map(partial(decode_batch, layout))

A record is first parsed into its stored values. Each feature is then unpacked, which gives it its
shape and size, and scaled.
"""

import math
from functools import partial, singledispatch
from typing import Any

from tfrkit._util.tensorflow import Batch, tf
from tfrkit.decode.cutting import cut_out, resized
from tfrkit.decode.image_decoders import checked_file, stored_pixels, stored_side, unpacked_numbers
from tfrkit.decode.resize_modes import Cut, Window, choose_cuts
from tfrkit.layouts import Boxes, Feature, Image, Layout, Picture, Scalar, Values
from tfrkit.layouts.images import Uint8Image

__all__ = ["decode_batch", "decode_example", "feature_spec"]

# No Python control flow here depends on a tensor's value, so AutoGraph would only cost time.
# Compare with tf.equal: in the queue's graph, `==` asks whether two tensors are the same object.
_no_autograph = tf.autograph.experimental.do_not_convert


def feature_spec(layout: Layout) -> dict[str, Any]:
    """Return the keys, types and lengths that `tf.io.parse_example` is to look for."""
    spec = {key: tf.io.FixedLenFeature([], dtype) for key, dtype in layout.stored.items()}
    for key, length in layout.lengths.items():
        dtype = layout.stored[key]
        spec[key] = tf.io.FixedLenFeature([length], dtype) if length else tf.io.RaggedFeature(dtype)
    return spec


def batch_spec(layout: Layout, count: int | None) -> dict[str, tf.TensorSpec]:
    """Return the shapes and types of a batch of `count` examples."""
    return {
        feature.name: tf.TensorSpec([count, *feature.output_shape], feature.output_dtype)
        for feature in layout.outputs
    }


@_no_autograph
def decode_example(layout: Layout, record: tf.Tensor, seed: tf.Tensor | None = None) -> Batch:
    """Parse and decode one record. `seed` is for the random crops of `load`."""
    parsed = tf.io.parse_single_example(record, feature_spec(layout))
    return _unpack_and_scale(layout, parsed, seed)


@_no_autograph
def decode_batch(layout: Layout, records: tf.Tensor, seeds: tf.Tensor | None = None) -> Batch:
    """Parse a vector of records with one op, and decode them. `seeds` has a row for each."""

    def one_by_one() -> Batch:
        inputs = (records,) if seeds is None else (records, seeds)
        spec = {x.name: tf.TensorSpec(x.output_shape, x.output_dtype) for x in layout.outputs}
        decode = _no_autograph(lambda one: decode_example(layout, *one))
        return tf.map_fn(decode, inputs, fn_output_signature=spec)

    if layout.resize_mode != "stretch" and any(x.one_at_a_time for x in layout.pictures):
        return one_by_one()
    parsed = tf.io.parse_example(records, feature_spec(layout))
    together = partial(_unpack_and_scale, layout, parsed, seeds)
    # Raw images are resized together if they have one size.
    raw = [x for x in layout.pictures if x.resize and not x.one_at_a_time]
    sides = tf.nest.flatten([parsed[key] for x in raw for key in x.size_keys])
    if not sides:
        return together()
    has_one_size = tf.reduce_all([tf.equal(side, side[:1]) for side in sides])
    return tf.cond(has_one_size, together, one_by_one)


def _unpack_and_scale(layout: Layout, parsed: Batch, seed: tf.Tensor | None) -> Batch:
    if layout.resize_mode == "stretch":
        return {feature.name: decode_feature(feature, parsed) for feature in layout.outputs}

    # A crop cuts one window from all the images, and moves the boxes, so it needs them together.
    result = {x.name: decode_feature(x, parsed) for x in layout.outputs if x not in layout.pictures}
    stored, sizes = {}, {}
    for picture in layout.pictures:
        name = picture.name
        if picture.may_be_reduced:  # It is left encoded until its window is known.
            stored[name], sizes[name] = checked_file(parsed[picture.key], picture)
        else:
            stored[name] = unpack(picture.at_stored_size(), parsed)
            sizes[name] = tf.shape(stored[name])[-3:-1]
    cuts, moved = choose_cuts(layout, sizes, result, seed)
    for picture in layout.pictures:
        name = picture.name
        pixels = cut_out(picture, stored[name], sizes[name], cuts[name], layout.scales_cuts)
        result[name] = tf.cast(scale(picture, pixels), picture.output_dtype)
    return {feature.name: (result | moved)[feature.name] for feature in layout.outputs}


@_no_autograph
def decode_feature(feature: Feature, parsed: Batch) -> tf.Tensor:
    """Decode one entry of the result, from one parsed example or a batch of them."""
    is_packed = isinstance(feature, Scalar | Values) and feature.packed
    if is_packed or (isinstance(feature, Picture) and feature.one_at_a_time):
        data = parsed[feature.key]
        # One is a byte string, or a list. Packed numbers are parsed as a list of one string.
        rank_of_one = 0 if data.dtype == tf.string and not is_packed else 1
        if data.shape.rank > rank_of_one:
            return tf.map_fn(
                _no_autograph(partial(decode_feature, feature)),
                {key: parsed[key] for key in feature.stored},
                fn_output_signature=tf.TensorSpec(feature.output_shape, feature.output_dtype),
            )
    return scale(feature, unpack(feature, parsed))


@singledispatch
def unpack(feature: Any, parsed: Batch) -> tf.Tensor:
    """Return a feature's values, resized but not scaled. This is for images; others are below."""
    if feature.antialiases and feature.may_be_reduced:
        data, size = checked_file(parsed[feature.key], feature)
        return cut_out(feature, data, size, Cut(Window(tf.zeros_like(size), size)), scales=True)
    pixels = stored_pixels(feature, parsed)
    if feature.holds_classes:
        is_wide = pixels.dtype == tf.int64 or pixels.dtype.is_floating
        pixels = _exactly_as(tf.int32, pixels) if is_wide else tf.cast(pixels, tf.int32)
    if not feature.resize:
        return pixels
    if pixels.shape.rank == 4:
        return resize(feature, pixels)
    return tf.squeeze(resize(feature, tf.expand_dims(pixels, 0)), 0)


def scale(feature: Feature, values: tf.Tensor) -> tf.Tensor:
    """Turn an image's stored pixels into float32 in its range. Leave other features alone."""
    if not isinstance(feature, Image):
        return values
    if isinstance(feature, Uint8Image):  # Only resizing has made floats of it.
        return tf.cast(tf.round(values), tf.uint8) if values.dtype.is_floating else values
    zero, step = feature.scaling
    values = tf.cast(values, tf.float32)
    if zero:
        values -= zero
    return values * step


def resize(feature: Picture, pictures: tf.Tensor) -> tf.Tensor:
    """Resize a batch of images by bilinear sampling, or of masks by the nearest neighbour."""
    if feature.resize and feature.antialiases:
        return resized(feature, pictures, feature.resize)
    # These are the raw ops, because `tf.image.resize` has only the half-pixel convention, and its
    # v1 twin hands back uint8 when the size already fits.
    op = tf.raw_ops.ResizeBilinear
    if feature.is_never_blended:
        op = tf.raw_ops.ResizeNearestNeighbor
        pictures = tf.cast(pictures, feature.resized_dtype)
    return op(images=pictures, size=feature.resize, half_pixel_centers=feature.half_pixel)


@unpack.register
def _values(feature: Values, parsed: Batch) -> tf.Tensor:
    if feature.packed:
        return _packed(feature, parsed)
    values = parsed[feature.key]
    return values if feature.pad is None else _padded(values, feature.length, feature.pad)


@unpack.register
def _scalar(feature: Scalar, parsed: Batch) -> tf.Tensor:
    if feature.packed:
        return _packed(feature, parsed)
    stored = parsed[feature.key]
    value = _exactly_as(feature.dtype, stored) if feature.is_cast else stored
    if feature.default is None:
        return value
    return _padded(value, 1, feature.default)[..., 0]  # It was parsed as a list of one or none.


def _packed(feature: Scalar | Values, parsed: Batch) -> tf.Tensor:
    """Unpack one example's numbers, which are stored in one byte string."""
    vector = unpacked_numbers(parsed[feature.key][0], str(feature.packed))
    return tf.cast(tf.reshape(vector, feature.output_shape), feature.dtype)


def _exactly_as(dtype: Any, stored: tf.Tensor) -> tf.Tensor:
    """Cast the values, and fail if that changes any."""
    values = tf.cast(stored, dtype)
    exact = tf.reduce_all(tf.equal(tf.cast(values, stored.dtype), stored))
    with tf.control_dependencies([tf.Assert(exact, [f"Not exact as {values.dtype.name}"])]):
        return tf.identity(values)


def _padded(values: Any, length: int, fill: Any) -> tf.Tensor:
    """Fill a list, or a ragged batch of lists, up to `length`. A longer one makes this fail."""
    fill = tf.constant(fill, values.dtype)
    if isinstance(values, tf.RaggedTensor):
        values = values.to_tensor(fill)
    room = [[0, 0]] * (values.shape.rank - 1) + [[0, length - tf.shape(values)[-1]]]
    padded = tf.pad(values, room, constant_values=fill)
    return tf.ensure_shape(padded, [*values.shape[:-1], length])


@unpack.register
def _boxes(feature: Boxes, parsed: Batch) -> tf.Tensor:
    # The corners are in four lists, or all in one. No real corner is at minus infinity.
    length = 4 * feature.most // len(feature.corner_keys)
    lists = [
        _padded(tf.cast(parsed[key], tf.float32), length, -math.inf) for key in feature.corner_keys
    ]
    is_batch = lists[0].shape.rank > 1
    shape = [-1, feature.most, 4] if is_batch else [feature.most, 4]
    boxes = tf.reshape(tf.stack(lists, axis=-1), shape)

    is_padding = tf.equal(boxes, -math.inf)
    are_whole = tf.reduce_all(tf.equal(is_padding, is_padding[..., :1]))
    if feature.pixels_of is not None:
        size = _image_size(feature, parsed, is_batch)
        boxes /= tf.concat([size, size], axis=-1)[..., None, :]
    with tf.control_dependencies([tf.Assert(are_whole, ["The corners do not make whole boxes"])]):
        return tf.where(is_padding, -1.0, boxes)


def _image_size(feature: Boxes, parsed: Batch, is_batch: bool) -> tf.Tensor:
    """Return the height and width of the image that boxes in pixels belong to."""
    shared = {key: parsed[key] for key in feature.shared}
    if is_batch and shared:
        of_one = _no_autograph(partial(_image_size, feature, is_batch=False))
        return tf.map_fn(of_one, shared, fn_output_signature=tf.TensorSpec([2]))
    if isinstance(feature.pixels_of, str):
        _, size = checked_file(parsed[feature.pixels_of])
        return tf.cast(size, tf.float32)
    sides = [stored_side(x, parsed) if isinstance(x, str) else x for x in feature.pixels_of or ()]
    return tf.stack([tf.cast(side, tf.float32) for side in sides])
