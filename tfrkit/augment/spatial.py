"""Flips, rotations and crops. Pixels are moved, never interpolated, and boxes move with them."""

from typing import Any, NamedTuple

from tfrkit._util.errors import Error, height_and_width, times
from tfrkit._util.tensorflow import Batch, tf
from tfrkit.augment import boxes, entries
from tfrkit.augment.steps import (
    FusedBatch,
    images_of,
    map_images,
    per_example,
    shape_of,
    subseed,
    uniform,
)


@per_example
def flip_rotate(batch: Batch, seed: tf.Tensor, *, flip: bool = True, rotate: bool = True) -> Batch:
    """Mirror each example left to right or not, then rotate it by 0, 90, 180 or 270 degrees.

    Images that are not square get 0 or 180, which keep their shape.
    """
    if flip or rotate:
        entries.check_moving(batch, "flip_rotate", turns=True)
    shapes = [shape_of(images) for images in images_of(batch).values()]
    is_square = tf.reduce_all([tf.equal(height, width) for _, height, width, _ in shapes])

    # Each example draws one of the eight ways, which all of its images then share.
    ways = uniform(batch, subseed(seed, 0), [], 0, 8, tf.int32)
    flips = ways // 4 if flip else tf.zeros_like(ways)
    turns = tf.where(is_square, ways % 4, 2 * (ways % 2)) if rotate else tf.zeros_like(ways)

    orient = _orient_by_selecting if isinstance(batch, FusedBatch) else _orient_by_gathering
    result = map_images(batch, orient, flips, turns)
    result.update(boxes.oriented(batch, flips, turns))
    return result


def _orient_by_selecting(
    name: str, images: tf.Tensor, flips: tf.Tensor, turns: tf.Tensor
) -> tf.Tensor:
    """Choose between mirrored copies. XLA makes one pass of this, but uncompiled it takes six."""
    flips = flips[:, None, None, None]
    turns = turns[:, None, None, None]
    # A left rotation is a mirror and a transpose. Two rotations are both mirrors.
    is_mirrored = tf.not_equal(flips > 0, (turns > 0) & (turns < 3))
    images = tf.where(turns > 1, tf.reverse(images, [1]), images)
    images = tf.where(is_mirrored, tf.reverse(images, [2]), images)
    if images.shape[1] != images.shape[2]:
        return images
    return tf.where(turns % 2 > 0, tf.transpose(images, [0, 2, 1, 3]), images)


def _orient_by_gathering(
    name: str, images: tf.Tensor, flips: tf.Tensor, turns: tf.Tensor
) -> tf.Tensor:
    """Orient a grid of pixel numbers in all eight ways, and fetch each image's pixels by one."""
    count, height, width, channels = shape_of(images)
    rows = tf.range(height) * width
    columns = tf.range(width)
    orders = []
    for down, across in ((rows, columns), (rows, tf.reverse(columns, [0]))):
        for _ in range(4):
            orders.append(tf.reshape(down[:, None] + across[None, :], [-1]))
            # This is a left rotation. With oneDNN on, tf.transpose of integers logs an error.
            down, across = tf.reverse(across, [0]), down
    first_pixels = tf.range(count)[:, None] * (height * width)
    wanted = tf.gather(tf.stack(orders), 4 * flips + turns) + first_pixels
    pixels = tf.gather(tf.reshape(images, [-1, channels]), wanted)
    return tf.reshape(pixels, [count, height, width, channels])


class _Window(NamedTuple):
    """A crop along one axis, in pixels of the smallest image. So it cuts no pixel of any image."""

    starts: tf.Tensor
    length: Any
    whole_side: Any


@per_example
def crop(batch: Batch, seed: tf.Tensor, *, size: tuple[int, int]) -> Batch:
    """Cut the same part of the scene from every image of an example.

    `size` is the (height, width) cut from the largest image; smaller ones are cut in proportion.
    A box that is left outside becomes a row of −1, and its label becomes padding.
    """
    entries.check_moving(batch, "crop", turns=False)
    height, width = height_and_width("size", size)
    rows = _draw_window(batch, 1, height, subseed(seed, 1))
    columns = _draw_window(batch, 2, width, subseed(seed, 2))

    def cut(name: str, images: tf.Tensor, tops: tf.Tensor, lefts: tf.Tensor) -> tf.Tensor:
        for axis, window, starts in ((1, rows, tops), (2, columns, lefts)):
            scale = shape_of(images)[axis] // window.whole_side
            kept = starts * scale + tf.range(window.length * scale)
            images = tf.gather(images, kept, axis=axis, batch_dims=1)
        return images

    result = map_images(batch, cut, rows.starts, columns.starts)
    result.update(boxes.cropped(result, 1, *rows))
    result.update(boxes.cropped(result, 2, *columns))
    for name, before in boxes.boxes_of(batch).items():
        is_lost = tf.equal(result[name][..., 2], -1) & tf.not_equal(before[..., 2], -1)
        for list_name, filler in entries.labels_of(batch, name).items():
            labels = tf.convert_to_tensor(batch[list_name])
            length = tf.shape(labels)[1]
            is_its_lost = tf.pad(is_lost, [[0, 0], [0, length]])[:, :length]
            kept = tf.where(is_its_lost, tf.constant(filler, labels.dtype), labels)
            result[list_name] = tf.ensure_shape(kept, labels.shape)
    return result


def _draw_window(batch: Batch, axis: int, length: int, seed: tf.Tensor) -> _Window:
    """Draw where each example's crop starts. `length` is in pixels of the largest image."""
    images = images_of(batch)
    sides = [shape_of(x)[axis] for x in images.values()]
    is_static = all(isinstance(side, int) for side in sides)
    smallest = min(sides) if is_static else tf.reduce_min(sides)
    largest = max(sides) if is_static else tf.reduce_max(sides)

    conditions = [length <= largest, length * smallest % largest == 0]
    conditions += [side % smallest == 0 for side in sides]
    found = ", ".join(f'"{name}" is {times(x.shape[1:3])}' for name, x in images.items())
    error = Error(
        f"Cannot crop the {'height' if axis == 1 else 'width'} to {length}: {found}.",
        cure="The crop must fit, the scale between images must be a whole number, and the size "
        "a multiple of it.",
    )
    if is_static and not all(conditions):
        raise error
    checks = [] if is_static else [tf.Assert(tf.reduce_all(conditions), [str(error)])]

    smallest_length = length * smallest // largest
    with tf.control_dependencies(checks):
        starts = uniform(batch, seed, [1], 0, smallest - smallest_length + 1, tf.int32)
    return _Window(starts, smallest_length, smallest)
