"""Flips, rotations and crops. Pixels are moved, never interpolated, and boxes move with them."""

from functools import partial
from typing import Any

from tfrkit._tensorflow import Batch, tf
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
from tfrkit.errors import Error, height_and_width, times


@per_example
def flip_rotate(batch: Batch, seed: tf.Tensor, *, flip: bool = True, rotate: bool = True) -> Batch:
    """Mirror each example left to right or not, then rotate it by 0, 90, 180 or 270 degrees.

    Images that are not square get 0 or 180, which keep their shape.
    """
    if flip or rotate:
        entries.check_moving(batch, "flip_rotate")
    shapes = [shape_of(images) for images in images_of(batch).values()]
    draws = uniform(batch, subseed(seed, 0), [], 0, 8, tf.int32)
    square = tf.reduce_all([tf.equal(height, width) for _, height, width, _ in shapes])
    flips = draws // 4 if flip else tf.zeros_like(draws)
    turns = tf.where(square, draws % 4, draws % 2 * 2) if rotate else tf.zeros_like(draws)
    orient = _orient_by_selecting if isinstance(batch, FusedBatch) else _orient_by_gathering
    return map_images(batch, partial(orient, flips, turns), boxes.oriented(batch, flips, turns))


def _orient_by_selecting(flips: tf.Tensor, turns: tf.Tensor, images: tf.Tensor) -> tf.Tensor:
    """The fastest form under XLA, which makes one pass of it. Uncompiled, it takes six."""
    flips, turns = flips[:, None, None, None], turns[:, None, None, None]
    # A left rotation is a mirror and a transpose; two are both mirrors.
    mirrored = tf.not_equal(flips > 0, (turns > 0) & (turns < 3))
    images = tf.where(turns > 1, tf.reverse(images, [1]), images)
    images = tf.where(mirrored, tf.reverse(images, [2]), images)
    if images.shape[1] != images.shape[2]:
        return images
    return tf.where(turns % 2 > 0, tf.transpose(images, [0, 2, 1, 3]), images)


def _orient_by_gathering(flips: tf.Tensor, turns: tf.Tensor, images: tf.Tensor) -> tf.Tensor:
    """Orient a grid of pixel numbers in all eight ways, and fetch each image's pixels by one."""
    count, height, width, channels = shape_of(images)
    rows, columns = tf.range(height) * width, tf.range(width)
    orders = []
    for down, across in ((rows, columns), (rows, tf.reverse(columns, [0]))):
        for _ in range(4):
            orders.append(tf.reshape(down[:, None] + across[None, :], [-1]))
            # A left rotation. With oneDNN on, tf.transpose of integers logs an error.
            down, across = tf.reverse(across, [0]), down
    first_pixels = tf.range(count)[:, None] * (height * width)
    wanted = tf.gather(tf.stack(orders), 4 * flips + turns) + first_pixels
    pixels = tf.gather(tf.reshape(images, [-1, channels]), wanted)
    return tf.reshape(pixels, [count, height, width, channels])


@per_example
def crop(batch: Batch, seed: tf.Tensor, *, size: tuple[int, int]) -> Batch:
    """Cut the same part of the scene from every image of an example.

    `size` is the (height, width) cut from the largest image; smaller ones are cut in proportion.
    """
    entries.check_moving(batch, "crop")
    windows, moved = {}, Batch()
    for axis, length in enumerate(height_and_width("size", size), start=1):
        windows[axis] = _draw_window(batch, axis, length, subseed(seed, axis))
        moved = boxes.cropped({**batch, **moved}, axis, *windows[axis])

    def cut(images: tf.Tensor) -> tf.Tensor:
        for axis, (starts, length, side) in windows.items():
            factor = shape_of(images)[axis] // side
            kept = starts * factor + tf.range(length * factor)
            images = tf.gather(images, kept, axis=axis, batch_dims=1)
        return images

    return map_images(batch, cut, moved)


def _draw_window(batch: Batch, axis: int, length: int, seed: tf.Tensor) -> tuple[Any, Any, Any]:
    """Each example's start, the length, and the whole side, in pixels of the smallest image.

    So a window's edge is a pixel's edge in every image.
    """
    images = images_of(batch)
    sides = [shape_of(x)[axis] for x in images.values()]
    known = all(isinstance(side, int) for side in sides)
    smallest, largest = (min, max) if known else (tf.reduce_min, tf.reduce_max)
    coarse, fine = smallest(sides), largest(sides)
    rules = [length <= fine, length * coarse % fine == 0, *(side % coarse == 0 for side in sides)]
    found = ", ".join(f'"{name}" is {times(x.shape[1:3])}' for name, x in images.items())
    problem = Error(
        f"Cannot crop the {'height' if axis == 1 else 'width'} to {length}: {found}.",
        cure="The crop must fit, the scale between images must be a whole number, and the size "
        "a multiple of it.",
    )
    if known and not all(rules):
        raise problem
    window = length * coarse // fine
    with tf.control_dependencies(
        [] if known else [tf.Assert(tf.reduce_all(rules), [str(problem)])]
    ):
        starts = uniform(batch, seed, [1], 0, coarse - window + 1, tf.int32)
    return starts, window, coarse
