"""Choosing what a centre crop, padding, a random crop or a window keeps of an example.

One window of the scene is cut from all of its images and masks, and boxes follow it. Every reader
and the cache choose here, for one example or for a batch, whose tensors have one more axis.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

from tfrkit._util.tensorflow import Batch, tf
from tfrkit.layouts.bounding_boxes import Boxes
from tfrkit.layouts.layout import Layout
from tfrkit.layouts.windows import window_scales

_DRAWS_AT_ONCE = 16
"""A turn of a loop in a graph costs several times as much as a draw."""


class Window(NamedTuple):
    """A part of an image, in pixels. `start` and `size` are each (vertical, horizontal)."""

    start: tf.Tensor
    size: tf.Tensor


class Cut(NamedTuple):
    """The part of an image to keep. With padding, `place` is where it lies in the result."""

    window: Window
    place: Window | None = None


def choose_cuts(
    layout: Layout, sizes: Batch, others: Batch, seed: tf.Tensor | None
) -> tuple[dict[str, Cut], Batch]:
    """Return the cuts of images of these sizes, and those `others` that move with them.

    With no seed, a random crop is central.
    """
    target = tf.constant(min(picture.resize or () for picture in layout.pictures))
    choose = _cuts_at_stored_scale if layout.resize_mode == "random_window" else _cuts_to_resize
    cuts, in_fractions = choose(layout, sizes, target, seed)
    moved: Batch = {}
    for boxes in layout.boxes:
        moved |= _moved_boxes(layout, boxes, others, in_fractions)
    return cuts, moved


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
        shape = tf.concat([grid, tf.ones_like(grid[..., :1])], -1)
        window = Window(*tf.unstack(_for_each_seed(_random_window, shape, seed)[..., :2], axis=-2))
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
    start = room // 2 if seed is None else _for_each_seed(_random_start, room, seed)
    size = tf.zeros_like(start) + target

    cuts = {name: Cut(Window(start * scale, size * scale)) for name, scale in scales.items()}
    largest = max(scales, key=lambda name: scales[name])
    return cuts, Cut(_in_fractions(cuts[largest].window, sizes[largest]))


def _for_each_seed(draw: Callable[..., Any], sides: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Draw for one example, or for each of a batch. No op of TensorFlow takes several seeds."""
    if tf.convert_to_tensor(seed).shape.rank == 1:
        return tf.convert_to_tensor(draw(sides, seed))

    @tf.autograph.experimental.do_not_convert
    def draw_group(group: list[tf.Tensor]) -> tf.Tensor:
        return tf.stack(list(map(draw, *map(tf.unstack, group))))

    count = tf.shape(seed)[0]
    places = tf.reshape(tf.range(count + -count % _DRAWS_AT_ONCE), [-1, _DRAWS_AT_ONCE]) % count
    rows = tf.broadcast_to(sides, [count, sides.shape[-1]]), seed
    drawn = tf.map_fn(
        draw_group, [tf.gather(x, places) for x in rows], fn_output_signature=tf.int32
    )
    return tf.reshape(drawn, [-1, *drawn.shape[2:]])[:count]


def _random_start(room: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    return tf.random.stateless_uniform([2], seed, 0, 2**31 - 1, tf.int32) % (room + 1)


def _random_window(shape: tf.Tensor, seed: tf.Tensor) -> list[tf.Tensor]:
    """Draw the usual random-resized crop. If ten draws do not fit, take the whole image."""
    start, size, _ = tf.image.stateless_sample_distorted_bounding_box(
        shape,
        tf.zeros([1, 0, 4]),
        seed,
        min_object_covered=0,
        aspect_ratio_range=(3 / 4, 4 / 3),
        area_range=(0.08, 1),
        max_attempts=10,
        use_image_if_no_bounding_boxes=True,
    )
    return [start, size]


def _centred(proportions: tf.Tensor, grid: tf.Tensor) -> Window:
    """Return the largest central window of the grid that has these proportions."""
    size = tf.cast(proportions, tf.float64) * tf.reduce_min(grid / proportions)
    size = tf.maximum(_rounded(size), 1)
    return Window((grid - size) // 2, size)


def _rescaled(window: Window, grid: tf.Tensor, other_grid: tf.Tensor) -> Window:
    """Return the same window in the pixels of an image of another size."""
    factor = other_grid / grid
    start = _rounded(tf.cast(window.start, tf.float64) * factor)
    size = tf.maximum(_rounded(tf.cast(window.size, tf.float64) * factor), 1)
    return Window(tf.minimum(start, other_grid - size), size)


def _rounded(pixels: tf.Tensor) -> tf.Tensor:
    return tf.cast(pixels + 0.5, tf.int32)


def _in_fractions(window: Window, grid: tf.Tensor) -> Window:
    """Return the window in fractions of the sides, with axes for the boxes and their corners."""
    return Window(*(tf.cast(pixels / grid, tf.float32)[..., None, None, :] for pixels in window))


def _moved_boxes(layout: Layout, boxes: Boxes, example: Batch, cut: Cut) -> Batch:
    """Move the boxes into the window. One that keeps under half of its area is removed.

    Its entries in other lists, such as its label, are removed with it.
    """
    window, place = cut
    rows = example[boxes.name]
    corners = (tf.stack(tf.split(rows, 2, axis=-1), axis=-2) - window.start) / window.size
    inside = tf.clip_by_value(corners, 0, 1)
    is_kept = tf.not_equal(rows[..., 2], -1)
    if place:  # Padding crops nothing away.
        inside = place.start + inside * place.size
    else:
        (first, last), (first_inside, last_inside) = (
            tf.unstack(x, axis=-2) for x in (corners, inside)
        )
        area = tf.reduce_prod(last - first, axis=-1)
        area_inside = tf.reduce_prod(last_inside - first_inside, axis=-1)
        is_kept &= tf.reduce_all((last >= 0) & (first <= 1), axis=-1) & (area_inside >= area / 2)

    moved = {boxes.name: _kept_first(tf.concat(tf.unstack(inside, axis=-2), -1), is_kept, -1)}
    for values in layout.lists_of(boxes):
        room = [[0, 0]] * (is_kept.shape.rank - 1) + [[0, values.length]]
        has_box = tf.pad(is_kept, room)[..., : values.length]
        moved[values.name] = _kept_first(example[values.name], has_box, values.filler)
    return moved


def _kept_first(rows: tf.Tensor, kept: tf.Tensor, fill: Any) -> tf.Tensor:
    """Move the kept rows to the front, and fill the rest, so that the shape stays."""
    axis, count = kept.shape.rank - 1, kept.shape[-1]
    filler = tf.fill(tf.shape(rows), tf.constant(fill, rows.dtype))
    order = tf.sort(tf.range(count) + tf.where(kept, 0, count))
    both = tf.concat([rows, filler], axis)
    return tf.ensure_shape(tf.gather(both, order, batch_dims=axis), rows.shape)
