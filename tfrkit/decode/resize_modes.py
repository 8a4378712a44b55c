"""Resizing one example without distortion: by a centre crop, padding, a random crop or a window.

One window of the scene is cut from all of its images and masks, and boxes follow it. This runs for
every example, where a hundred small ops cost a third of what decoding a photo does.
"""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any, NamedTuple

from tfrkit._util.tensorflow import Batch, tf
from tfrkit.decode.image_decoders import checked_file, decode_file
from tfrkit.layouts.bounding_boxes import Boxes
from tfrkit.layouts.images import Picture
from tfrkit.layouts.layout import Layout
from tfrkit.layouts.windows import window_scales

_MOST_SHRINKING = 2
"""Beyond this factor, bilinear sampling skips pixels, and so aliases."""


class Window(NamedTuple):
    """A part of an image, in pixels. `start` and `size` are each (vertical, horizontal)."""

    start: tf.Tensor
    size: tf.Tensor


class Cut(NamedTuple):
    """The part of an image to keep. With padding, `place` is where it lies in the result."""

    window: Window
    place: Window | None = None


class Uncut(NamedTuple):
    """An image of a known size, which may be decoded only when the window is known."""

    size: tf.Tensor
    cut: Callable[[Window], tf.Tensor]


def uncut_pixels(pixels: tf.Tensor) -> Uncut:
    return Uncut(tf.shape(pixels)[:2], partial(_slice, pixels))


def uncut_file(feature: Picture, data: tf.Tensor, at_stored_scale: bool) -> Uncut:
    """Prepare an image file. A JPEG decodes only its window, at the resolution that is needed."""
    data, size = checked_file(data, feature)
    channels = feature.shape[2]
    is_jpeg = tf.equal(tf.strings.substr(data, 0, 1), b"\xff")

    def decode_jpeg(window: Window, ratio: int) -> tf.Tensor:
        # Round to the nearest reduced pixel, which is at most half a pixel of the result away.
        start = (window.start + ratio // 2) // ratio
        stop = (window.start + window.size + ratio // 2) // ratio
        crop = tf.concat([start, stop - start], 0)
        return tf.io.decode_and_crop_jpeg(data, crop, channels, ratio=ratio)

    def decode_jpeg_exactly(window: Window) -> tf.Tensor:
        # Without their neighbours, the pixels at the edge would get slightly other colours.
        start = tf.maximum(window.start - 1, 0)
        stop = tf.minimum(window.start + window.size + 1, size)
        pixels = decode_jpeg(Window(start, stop - start), ratio=1)
        return _slice(pixels, Window(window.start - start, window.size))

    def cut_at_stored_scale(window: Window) -> tf.Tensor:
        return tf.cond(
            is_jpeg,
            lambda: decode_jpeg_exactly(window),
            lambda: _slice(decode_file(feature, data), window),
        )

    def cut(window: Window) -> tf.Tensor:
        shrinking = tf.reduce_min(window.size // feature.resize)
        halvings = tf.reduce_sum(tf.cast(shrinking >= [2, 4, 8], tf.int32))
        ways = [partial(decode_jpeg, window, ratio) for ratio in (1, 2, 4, 8)]
        ways.append(lambda: _slice(decode_file(feature, data), window))  # type: ignore[arg-type]
        pixels = tf.switch_case(tf.where(is_jpeg, halvings, 4), ways)
        return tf.ensure_shape(pixels, [None, None, channels])

    return Uncut(size, cut_at_stored_scale if at_stored_scale else cut)


def fit_example(
    layout: Layout, images: Mapping[str, Uncut], others: Batch, seed: tf.Tensor | None
) -> Batch:
    """Bring an example to the layout's sizes, unscaled. With no seed, a random crop is central."""
    sizes = {name: image.size for name, image in images.items()}
    target = tf.constant(min(picture.resize or () for picture in layout.pictures))
    choose = _cuts_at_stored_scale if layout.resize_mode == "random_window" else _cuts_to_resize
    cuts, in_fractions = choose(layout, sizes, target, seed)
    example = dict(others)
    for boxes in layout.boxes:
        example |= _moved_boxes(layout, boxes, others, in_fractions)
    for picture in layout.pictures:
        window, place = cuts[picture.name]
        example[picture.name] = _resized(picture, images[picture.name].cut(window), place)
    return example


def _cuts_to_resize(
    layout: Layout, sizes: Batch, target: tf.Tensor, seed: tf.Tensor | None
) -> tuple[dict[str, Cut], Cut]:
    """Return how to cut images of these sizes, and the same cut in fractions of their sides."""
    # The window lies on the grid of the smallest image, so that its edges are pixels' edges in all.
    grid = reduce(tf.minimum, sizes.values())
    place = None
    if layout.resize_mode == "pad":
        place = _centred(grid, target)
        window = Window(tf.zeros_like(grid), grid)
    elif layout.resize_mode == "random_crop" and seed is not None:
        window = _random_window(grid, seed)
    else:
        window = _centred(target, grid)

    cuts = {}
    for picture in layout.pictures:
        its_window = window if len(sizes) == 1 else _rescaled(window, grid, sizes[picture.name])
        its_place = _rescaled(place, target, tf.constant(picture.resize)) if place else None
        cuts[picture.name] = Cut(its_window, its_place)
    return cuts, Cut(_in_fractions(window, grid), _in_fractions(place, target) if place else None)


def _cuts_at_stored_scale(
    layout: Layout, sizes: Batch, target: tf.Tensor, seed: tf.Tensor | None
) -> tuple[dict[str, Cut], Cut]:
    """Draw where a window of the smallest image starts, and enlarge it for the other images."""
    scales = window_scales(layout.pictures)
    grids = [sizes[name] // scale for name, scale in scales.items()]
    room = grids[0] - target
    fits = tf.reduce_all(tf.equal(grids, grids[0]) & (room >= 0))
    message = (
        "random_window: an image is smaller than the window, or out of scale with its pair. "
        "Iterate the batches of tfrkit.load, without as_dataset, to get its name. The sizes are"
    )
    check = tf.raw_ops.Assert(condition=fits, data=[message, *sizes.values()])
    with tf.control_dependencies([check]):
        room = tf.identity(room)
    if seed is None:
        start = room // 2
    else:
        start = tf.random.stateless_uniform([2], seed, 0, 2**31 - 1, tf.int32) % (room + 1)

    cuts = {name: Cut(Window(start * scale, target * scale)) for name, scale in scales.items()}
    largest = max(scales, key=lambda name: scales[name])
    return cuts, Cut(_in_fractions(cuts[largest].window, sizes[largest]))


def _centred(proportions: tf.Tensor, grid: tf.Tensor) -> Window:
    """Return the largest central window of the grid that has these proportions."""
    size = tf.cast(proportions, tf.float64) * tf.reduce_min(grid / proportions)
    size = tf.maximum(_rounded(size), 1)
    return Window((grid - size) // 2, size)


def _random_window(grid: tf.Tensor, seed: tf.Tensor) -> Window:
    """Draw the usual random-resized crop. If ten draws do not fit, take the whole image."""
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
    """Return the same window in the pixels of an image of another size."""
    factor = other_grid / grid
    start = _rounded(tf.cast(window.start, tf.float64) * factor)
    size = tf.maximum(_rounded(tf.cast(window.size, tf.float64) * factor), 1)
    return Window(tf.minimum(start, other_grid - size), size)


def _rounded(pixels: tf.Tensor) -> tf.Tensor:
    return tf.cast(pixels + 0.5, tf.int32)


def _in_fractions(window: Window, grid: tf.Tensor) -> Window:
    return Window(tf.cast(window.start / grid, tf.float32), tf.cast(window.size / grid, tf.float32))


def _slice(pixels: tf.Tensor, window: Window) -> tf.Tensor:
    return tf.slice(pixels, tf.concat([window.start, [0]], 0), tf.concat([window.size, [-1]], 0))


def _resized(picture: Picture, pixels: tf.Tensor, place: Window | None) -> tf.Tensor:
    """Resize the pixels to fill the result, or to fill `place` in it, with zeros around."""
    target = tf.constant(picture.resize)
    size = place.size if place else target
    pixels = tf.ensure_shape(pixels, [None, None, picture.shape[2]])

    def bilinear() -> tf.Tensor:
        # TensorFlow resizes floats twice as fast as bytes, which more than pays for the cast.
        return tf.image.resize(tf.cast(pixels, tf.float32), size)

    def antialiased() -> tf.Tensor:
        smooth = tf.image.resize(pixels, size, antialias=True)
        least = tf.cast(tf.reduce_min(pixels), tf.float32)
        most = tf.cast(tf.reduce_max(pixels), tf.float32)
        return tf.clip_by_value(smooth, least, most)  # Rounding can overshoot white.

    if picture.is_never_blended:
        result = tf.image.resize(tf.cast(pixels, picture.resized_dtype), size, "nearest")
    else:
        shrinks_much = tf.reduce_any(tf.shape(pixels)[:2] > _MOST_SHRINKING * size)
        result = tf.cond(shrinks_much, antialiased, bilinear)
    if place:
        margins = tf.stack([place.start, target - size - place.start], axis=1)
        result = tf.pad(result, tf.concat([margins, [[0, 0]]], axis=0))
    return tf.ensure_shape(result, picture.output_shape)


def _moved_boxes(layout: Layout, boxes: Boxes, example: Batch, cut: Cut) -> Batch:
    """Move the boxes into the window. One that keeps under half of its area is removed.

    Its entries in other lists, such as its label, are removed with it.
    """
    window, place = cut
    rows = example[boxes.name]
    corners = (tf.reshape(rows, [-1, 2, 2]) - window.start) / window.size
    inside = tf.clip_by_value(corners, 0, 1)
    is_kept = tf.not_equal(rows[:, 2], -1)
    if place:  # Padding crops nothing away.
        inside = place.start + inside * place.size
    else:
        area = tf.reduce_prod(corners[:, 1] - corners[:, 0], axis=1)
        area_inside = tf.reduce_prod(inside[:, 1] - inside[:, 0], axis=1)
        touches = tf.reduce_all((corners[:, 1] >= 0) & (corners[:, 0] <= 1), axis=1)
        is_kept &= touches & (area_inside >= area / 2)

    moved = {boxes.name: _kept_first(tf.reshape(inside, [-1, 4]), is_kept, -1)}
    for values in layout.lists_of(boxes):
        has_box = tf.pad(is_kept, [[0, max(values.length - boxes.most, 0)]])[: values.length]
        moved[values.name] = _kept_first(example[values.name], has_box, values.filler)
    return moved


def _kept_first(rows: tf.Tensor, kept: tf.Tensor, fill: Any) -> tf.Tensor:
    """Move the kept rows to the front, and fill the rest, so that the shape stays."""
    filler = tf.fill(tf.shape(rows), tf.constant(fill, rows.dtype))
    both = tf.concat([tf.boolean_mask(rows, kept), filler], 0)
    return tf.ensure_shape(both[: rows.shape[0]], rows.shape)
