"""Joining augmentations, and fusing their work on pixels with the cast and the scaling.

A built-in step draws its random numbers with ordinary ops, and then hands the work on pixels to
`map_images`. In a pipeline of `load`, XLA compiles that work into one pass over the batch.
"""

import inspect
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from tfrkit._tensorflow import Batch, tf
from tfrkit.errors import Error, listing

Augmentation = Callable[[Batch, tf.Tensor], Batch]
ImageFunction = Callable[[tf.Tensor], tf.Tensor]
Step = TypeVar("Step", bound=Callable[..., Batch])
_FUSABLE: weakref.WeakKeyDictionary[Callable[..., Batch], bool] = weakref.WeakKeyDictionary()
"""The built-in steps, each with whether it treats every example by itself."""


class FusedBatch(dict[str, tf.Tensor]):
    """A batch whose images XLA may transform. `scalings` are yet to be applied to them."""

    def __init__(self, batch: Batch, scalings: Mapping[str, ImageFunction]) -> None:
        super().__init__(batch)
        self.scalings = scalings


def fusable(step: Step) -> Step:
    """Marks a step that uses pixels only in `map_images`, and so can take them unscaled."""
    step = tf.autograph.experimental.do_not_convert(step)
    _FUSABLE[step] = False
    return step


def per_example(step: Step) -> Step:
    """Marks a fusable step that can take several batches joined, with a seed for each."""
    step = fusable(step)
    _FUSABLE[step] = True
    return step


def _unbound(step: Callable[..., Batch]) -> Callable[..., Batch]:
    return _unbound(step.func) if isinstance(step, partial) else step


def is_fusable(step: Augmentation) -> bool:
    function = _unbound(step)
    return inspect.isfunction(function) and function in _FUSABLE


def is_per_example(step: Augmentation) -> bool:
    return is_fusable(step) and _FUSABLE[_unbound(step)]


def subseed(seed: tf.Tensor, number: int) -> tf.Tensor:
    """Another seed for each purpose. Of joined batches, one for each."""
    if not _is_joined(seed):
        return tf.random.fold_in(seed, number)
    return tf.stack([tf.random.fold_in(row, number) for row in tf.unstack(seed)])


def uniform(
    batch: Batch, seed: tf.Tensor, shape: Sequence[int], low: Any, high: Any, dtype: tf.DType
) -> tf.Tensor:
    """Draws of this shape for each example. Joined batches get those that they would get apart."""
    seeds = [seed] if not _is_joined(seed) else tf.unstack(seed)
    shape = [batch_size_of(batch) // len(seeds), *shape]
    return tf.concat([tf.random.stateless_uniform(shape, x, low, high, dtype) for x in seeds], 0)


def _is_joined(seed: tf.Tensor) -> bool:
    return tf.is_tensor(seed) and seed.shape.rank == 2


def map_images(batch: Batch, function: ImageFunction, others: Batch | None = None) -> Batch:
    """The batch with `function` applied to each image and mask, updated with `others`."""
    return map_named_images(batch, lambda name, images: function(images), others)


def map_named_images(
    batch: Batch, function: Callable[[str, tf.Tensor], tf.Tensor], others: Batch | None = None
) -> Batch:
    """As `map_images`, for a function that also takes the entry's name."""
    images, others = images_of(batch), others or {}
    if not isinstance(batch, FusedBatch):
        return {**batch, **{name: function(name, x) for name, x in images.items()}, **others}
    scalings = batch.scalings

    @tf.function(jit_compile=True, autograph=False)
    def compiled(images: Batch) -> Batch:
        floats = {name: scalings.get(name, tf.identity)(x) for name, x in images.items()}
        return {name: function(name, x) for name, x in floats.items()}

    return FusedBatch({**batch, **compiled(images), **others}, {})


def scaled(batch: Batch) -> Batch:
    """With any scaling that is left done."""
    has_scalings = isinstance(batch, FusedBatch) and batch.scalings
    return map_images(batch, tf.identity) if has_scalings else batch


def apply(step: Augmentation, batch: Batch, seed: tf.Tensor) -> Batch:
    """A step of the user's own gets a plain dict of scaled images, and is not compiled."""
    if is_fusable(step) or not isinstance(batch, FusedBatch):
        return step(batch, seed)
    return step(dict(scaled(batch)), seed)


def chain(*steps: Augmentation) -> Augmentation:
    """One augmentation that applies `steps` in order, each with a seed of its own."""

    def chained(batch: Batch, seed: tf.Tensor) -> Batch:
        for index, step in enumerate(steps):
            batch = apply(step, batch, subseed(seed, index))
        return batch

    _FUSABLE[chained] = all(map(is_per_example, steps))
    return chained


def images_of(batch: Batch) -> Batch:
    """Its images and masks."""
    images = {name: tf.convert_to_tensor(x) for name, x in batch.items() if len(x.shape) == 4}
    if not images:
        raise Error(
            f"None of {listing(batch)} is a batch of images (count, height, width, channels).",
            cure="Augment after batching.",
        )
    return images


def shape_of(images: tf.Tensor) -> list[int | tf.Tensor]:
    """Numbers where the graph knows them, so that results keep their static shapes."""
    return [tf.shape(images)[i] if n is None else n for i, n in enumerate(images.shape)]


def batch_size_of(batch: Batch) -> int | tf.Tensor:
    return shape_of(next(iter(images_of(batch).values())))[0]


def float_images(batch: Batch, step: str) -> Batch:
    """Its images without the masks, for a step that works on scaled values."""
    unscaled = batch.scalings if isinstance(batch, FusedBatch) else {}
    images = images_of(batch)
    if found := {name: x for name, x in images.items() if x.dtype.is_floating or name in unscaled}:
        return found
    cause = f"{step} needs float images, and takes the integers of {listing(images)} for masks."
    raise Error(cause, cure="Cast and scale the images first.")
