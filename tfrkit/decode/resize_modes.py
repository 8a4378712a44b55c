"""Resizing one example without distortion: by a centre crop, by padding, or by a random crop.

One window of the scene is cut from all of its images and masks, and boxes follow it. This runs for
every example, where a hundred small ops cost a third of what decoding a photo does.
"""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any, NamedTuple

from tfrkit._tensorflow import Batch, tf
from tfrkit.decode.image_decoders import checked_file, decode_file
from tfrkit.layouts.bounding_boxes import Boxes
from tfrkit.layouts.images import Picture
from tfrkit.layouts.layout import Layout

_MOST_SHRINKING = 2
"""Beyond this factor, bilinear sampling skips pixels, and so aliases."""


class Window(NamedTuple):
    """In pixels. Each is (vertical, horizontal)."""

    start: tf.Tensor
    size: tf.Tensor


class Uncut(NamedTuple):
    """An image of a known size, which may be decoded only when the window is known."""

    size: tf.Tensor
    cut: Callable[[Window], tf.Tensor]


def uncut_pixels(pixels: tf.Tensor) -> Uncut:
    return Uncut(tf.shape(pixels)[:2], partial(_slice, pixels))


def uncut_file(feature: Picture, data: tf.Tensor) -> Uncut:
    """Of a JPEG, only the window is decoded, and at no more than the resolution that is needed."""
    data, size = checked_file(data)
    channels = feature.shape[2]

    def decode_jpeg(window: Window, ratio: int) -> tf.Tensor:
        # To the nearest reduced pixel, which is at most half a pixel of the result away.
        start = (window.start + ratio // 2) // ratio
        stop = (window.start + window.size + ratio // 2) // ratio
        crop = tf.concat([start, stop - start], 0)
        return tf.io.decode_and_crop_jpeg(data, crop, channels, ratio=ratio)

    def cut(window: Window) -> tf.Tensor:
        shrinking = tf.reduce_min(window.size // feature.resize)
        halvings = tf.reduce_sum(tf.cast(shrinking >= [2, 4, 8], tf.int32))
        is_jpeg = tf.equal(tf.strings.substr(data, 0, 1), b"\xff")
        ways = [partial(decode_jpeg, window, ratio) for ratio in (1, 2, 4, 8)]
        ways.append(lambda: _slice(decode_file(feature, data), window))  # type: ignore[arg-type]
        pixels = tf.switch_case(tf.where(is_jpeg, halvings, 4), ways)
        return tf.ensure_shape(pixels, [None, None, channels])

    return Uncut(size, cut)


def fit_example(
    layout: Layout, images: Mapping[str, Uncut], others: Batch, seed: tf.Tensor | None
) -> Batch:
    """The example at the layout's sizes, unscaled. Without a seed, a random crop is central."""
    # The window lies on the grid of the smallest image, so that its edges are pixels' edges in all.
    grid = reduce(tf.minimum, [image.size for image in images.values()])
    target = tf.constant(min(picture.resize or () for picture in layout.pictures))
    place = _centred(grid, target) if layout.resize_mode == "pad" else None
    if place:
        window = Window(tf.zeros_like(grid), grid)
    elif layout.resize_mode == "random_crop" and seed is not None:
        window = _random_window(grid, seed)
    else:
        window = _centred(target, grid)

    example = dict(others)
    for picture in layout.pictures:
        image = images[picture.name]
        pixels = image.cut(window if len(images) == 1 else _rescaled(window, grid, image.size))
        its_place = place and _rescaled(place, target, tf.constant(picture.resize))
        example[picture.name] = _resized(picture, pixels, its_place)
    for boxes in layout.features:
        if isinstance(boxes, Boxes):
            padded = place and _in_fractions(place, target)
            example |= _moved_boxes(layout, boxes, others, _in_fractions(window, grid), padded)
    return example


def _centred(proportions: tf.Tensor, grid: tf.Tensor) -> Window:
    """The largest central window of the grid that has these proportions."""
    size = tf.cast(proportions, tf.float64) * tf.reduce_min(grid / proportions)
    size = tf.maximum(tf.cast(size + 0.5, tf.int32), 1)
    return Window((grid - size) // 2, size)


def _random_window(grid: tf.Tensor, seed: tf.Tensor) -> Window:
    """The usual random-resized crop. If ten draws do not fit, the whole image."""
    start, size, _ = tf.image.stateless_sample_distorted_bounding_box(
        tf.concat([grid, [1]], 0),
        tf.zeros([1, 0, 4]),
        seed,
        min_object_covered=0,
        aspect_ratio_range=(3 / 4, 4 / 3),
        area_range=(0.08, 1),
        max_attempts=10,
        use_image_if_no_bounding_boxes=True,
    )
    return Window(start[:2], size[:2])


def _rescaled(window: Window, grid: tf.Tensor, other_grid: tf.Tensor) -> Window:
    factor = other_grid / grid
    start, size = (tf.cast(tf.cast(x, tf.float64) * factor + 0.5, tf.int32) for x in window)
    size = tf.maximum(size, 1)
    return Window(tf.minimum(start, other_grid - size), size)


def _in_fractions(window: Window, grid: tf.Tensor) -> Window:
    return Window(*(tf.cast(x / grid, tf.float32) for x in window))


def _slice(pixels: tf.Tensor, window: Window) -> tf.Tensor:
    return tf.slice(pixels, tf.concat([window.start, [0]], 0), tf.concat([window.size, [-1]], 0))


def _resized(picture: Picture, pixels: tf.Tensor, place: Window | None) -> tf.Tensor:
    """Filling the result, or just `place` in it, with zeros around."""
    target = tf.constant(picture.resize)
    start, size = place or (None, target)
    pixels = tf.ensure_shape(pixels, [None, None, picture.shape[2]])

    def antialiased() -> tf.Tensor:
        smooth = tf.image.resize(pixels, size, antialias=True)
        least, most = (tf.cast(end(pixels), tf.float32) for end in (tf.reduce_min, tf.reduce_max))
        return tf.clip_by_value(smooth, least, most)  # Rounding can overshoot white.

    if picture.holds_classes:
        result = tf.image.resize(tf.cast(pixels, tf.int32), size, "nearest")
    else:
        shrinks_much = tf.reduce_any(tf.shape(pixels)[:2] > _MOST_SHRINKING * size)
        result = tf.cond(shrinks_much, antialiased, lambda: tf.image.resize(pixels, size))
    if start is not None:
        result = tf.pad(
            result, tf.concat([tf.stack([start, target - size - start], 1), [[0, 0]]], 0)
        )
    return tf.ensure_shape(result, picture.output_shape)


def _moved_boxes(
    layout: Layout, boxes: Boxes, example: Batch, window: Window, place: Window | None
) -> Batch:
    """A box that keeps less than half of its area goes, with its entries in other lists."""
    rows = example[boxes.name]
    corners = (tf.reshape(rows, [-1, 2, 2]) - window.start) / window.size
    inside = tf.clip_by_value(corners, 0, 1)
    sides, sides_inside = (x[:, 1] - x[:, 0] for x in (corners, inside))
    touches = tf.reduce_all((corners[:, 1] >= 0) & (corners[:, 0] <= 1), 1)
    kept = tf.reduce_prod(sides_inside, 1) >= tf.reduce_prod(sides, 1) / 2
    kept &= touches & tf.not_equal(rows[:, 2], -1)
    if place:  # Padding crops nothing away.
        kept, inside = tf.not_equal(rows[:, 2], -1), place.start + inside * place.size
    rows = tf.reshape(inside, [-1, 4])
    moved = {boxes.name: _kept_first(rows, kept, -1)}
    for values in layout.lists_of(boxes):
        fill = values.pad if values.pad is not None else "" if values.dtype == "string" else -1
        has_box = tf.pad(kept, [[0, max(values.length - boxes.most, 0)]])[: values.length]
        moved[values.name] = _kept_first(example[values.name], has_box, fill)
    return moved


def _kept_first(rows: tf.Tensor, kept: tf.Tensor, fill: Any) -> tf.Tensor:
    filler = tf.fill(tf.shape(rows), tf.constant(fill, rows.dtype))
    both = tf.concat([tf.boolean_mask(rows, kept), filler], 0)
    return tf.ensure_shape(both[: rows.shape[0]], rows.shape)
