"""Paired augmentation: functions `(batch, seed) -> batch`, for `load` or any `Dataset.map`.

Each example gets its own draw, and every rank-4 entry of the batch moves alike. Pixels are moved,
never interpolated, and "boxes" move with them. `seed` is a stateless seed: two integers.
"""

from collections.abc import Callable

from tfrkit._tensorflow import Batch, tf
from tfrkit.augment import boxes
from tfrkit.errors import Error, height_and_width, listing, times

__all__ = ["chain", "crop", "flip_rotate"]

Augmentation = Callable[[Batch, tf.Tensor], Batch]


@tf.autograph.experimental.do_not_convert
def flip_rotate(batch: Batch, seed: tf.Tensor, *, flip: bool = True, rotate: bool = True) -> Batch:
    """Mirror each example left to right or not, then give it 0 to 3 quarter rotations.

    Images that are not square get 0 or 2, which keep their shape.
    """
    pictures = _pictures(batch)
    shapes = [_shape(picture) for picture in pictures.values()]
    draws = tf.random.stateless_uniform([shapes[0][0]], tf.random.fold_in(seed, 0), 0, 8, tf.int32)
    square = tf.reduce_all([tf.equal(height, width) for _, height, width, _ in shapes])
    flips = draws // 4 if flip else tf.zeros_like(draws)
    turns = tf.where(square, draws % 4, draws % 2 * 2) if rotate else tf.zeros_like(draws)
    moved = {name: _orient(x, 4 * flips + turns) for name, x in pictures.items()}
    return {**batch, **moved, **boxes.oriented(batch, flips, turns)}


def _orient(pictures: tf.Tensor, choices: tf.Tensor) -> tf.Tensor:
    # Flip and turn a grid of pixel numbers in all eight ways, then fetch each image's pixels in
    # the chosen order: one pass over the batch, where choosing with tf.where takes eight.
    count, height, width, channels = _shape(pictures)
    rows, columns = tf.range(height) * width, tf.range(width)
    orders = []
    for down, across in ((rows, columns), (rows, tf.reverse(columns, [0]))):
        for _ in range(4):
            orders.append(tf.reshape(down[:, None] + across[None, :], [-1]))
            # A quarter turn to the left. With oneDNN on, tf.transpose of integers logs an error.
            down, across = tf.reverse(across, [0]), down
    first_pixels = tf.range(count)[:, None] * (height * width)
    wanted = tf.gather(tf.stack(orders), choices) + first_pixels
    pixels = tf.gather(tf.reshape(pictures, [-1, channels]), wanted)
    return tf.reshape(pixels, [count, height, width, channels])


@tf.autograph.experimental.do_not_convert
def crop(batch: Batch, seed: tf.Tensor, *, size: tuple[int, int]) -> Batch:
    """Cut the same part of the scene from every image of an example.

    `size` is the (height, width) cut from the largest image; smaller ones are cut in proportion.
    For `load`, bind it first: `functools.partial(crop, size=(48, 48))`.
    """
    size = height_and_width("size", size)
    for axis, length in enumerate(size, start=1):
        batch = {**batch, **_crop_axis(batch, axis, length, tf.random.fold_in(seed, axis))}
    return batch


def _crop_axis(batch: Batch, axis: int, length: int, seed: tf.Tensor) -> Batch:
    pictures = _pictures(batch)
    sides = {name: _shape(picture)[axis] for name, picture in pictures.items()}
    known = all(isinstance(side, int) for side in sides.values())
    smallest, largest = (min, max) if known else (tf.reduce_min, tf.reduce_max)
    # Count in pixels of the smallest image, so that a window's edge is a pixel's edge in all.
    coarse, fine = smallest(list(sides.values())), largest(list(sides.values()))
    window = length * coarse // fine
    rules = [length <= fine, length * coarse % fine == 0]
    rules += [side % coarse == 0 for side in sides.values()]
    found = ", ".join(f'"{name}" is {times(x.shape[1:3])}' for name, x in pictures.items())
    problem = Error(
        f"Cannot crop the {'height' if axis == 1 else 'width'} to {length}: {found}.",
        cure="The crop must fit, the scale between pictures must be a whole number, and the size "
        "a multiple of it.",
    )
    if known and not all(rules):
        raise problem
    checks = [] if known else [tf.Assert(tf.reduce_all(rules), [str(problem)])]
    with tf.control_dependencies(checks):
        count = _shape(next(iter(pictures.values())))[0]
        starts = tf.random.stateless_uniform([count, 1], seed, 0, coarse - window + 1, tf.int32)
    cropped = boxes.cropped(batch, axis, starts, window, coarse)
    for name, picture in pictures.items():
        factor = sides[name] // coarse
        kept = starts * factor + tf.range(window * factor)
        cropped[name] = tf.gather(picture, kept, axis=axis, batch_dims=1)
    return cropped


def chain(*steps: Augmentation) -> Augmentation:
    """One augmentation that applies `steps` in order, each with a seed of its own."""

    def chained(batch: Batch, seed: tf.Tensor) -> Batch:
        for index, step in enumerate(steps):
            batch = step(batch, tf.random.fold_in(seed, index))
        return batch

    return chained


def _pictures(batch: Batch) -> Batch:
    pictures = {name: tf.convert_to_tensor(x) for name, x in batch.items() if len(x.shape) == 4}
    if not pictures:
        cause = f"None of {listing(batch)} is a batch of pictures (count, height, width, channels)."
        raise Error(cause, cure="Augment after batching.")
    return pictures


def _shape(pictures: tf.Tensor) -> list[int | tf.Tensor]:
    """Numbers where the graph knows them, so that results keep their static shapes."""
    return [tf.shape(pictures)[i] if n is None else n for i, n in enumerate(pictures.shape)]
