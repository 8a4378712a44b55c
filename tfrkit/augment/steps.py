"""Chaining augmentations, and fusing their work on pixels with the cast and the scaling.

A built-in step draws its random numbers with ordinary ops, and then hands the work on pixels to
`map_images`. In a pipeline of `load`, XLA compiles that work into one pass over the batch.

`load` may also join several small batches into one, with a row of `seed` for each. `subseed` and
`uniform` then give every batch the numbers that it would have got alone.
"""

import inspect
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from tfrkit._util.errors import Error, listing
from tfrkit._util.tensorflow import Batch, tf

Augmentation = Callable[[Batch, tf.Tensor], Batch]
Step = TypeVar("Step", bound=Callable[..., Batch])

_FUSABLE_STEPS: weakref.WeakSet[Callable[..., Batch]] = weakref.WeakSet()
_PER_EXAMPLE_STEPS: weakref.WeakSet[Callable[..., Batch]] = weakref.WeakSet()
_COMPILED_FUNCTIONS: dict[tuple[bytes, str], Any] = {}


class FusedBatch(dict[str, tf.Tensor]):
    """A batch whose images XLA may transform. `scalings` are yet to be applied to them."""

    def __init__(self, batch: Batch, scalings: Mapping[str, Callable[..., tf.Tensor]]) -> None:
        super().__init__(batch)
        self.scalings = scalings


def fusable(step: Step) -> Step:
    """Mark a step that uses pixels only in `map_images`, and so can take them unscaled."""
    step = tf.autograph.experimental.do_not_convert(step)
    _FUSABLE_STEPS.add(step)
    return step


def per_example(step: Step) -> Step:
    """Mark a fusable step that treats each example by itself, and so can take joined batches."""
    step = fusable(step)
    _PER_EXAMPLE_STEPS.add(step)
    return step


def is_fusable(step: Augmentation) -> bool:
    function = _without_arguments(step)
    return inspect.isfunction(function) and function in _FUSABLE_STEPS


def is_per_example(step: Augmentation) -> bool:
    return is_fusable(step) and _without_arguments(step) in _PER_EXAMPLE_STEPS


def _without_arguments(step: Callable[..., Batch]) -> Callable[..., Batch]:
    while isinstance(step, partial):
        step = step.func
    return step


def chain(*steps: Augmentation) -> Augmentation:
    """Return one augmentation that applies `steps` in order, each with a seed of its own."""

    def chained(batch: Batch, seed: tf.Tensor) -> Batch:
        for index, step in enumerate(steps):
            batch = apply(step, batch, subseed(seed, index))
        return batch

    _FUSABLE_STEPS.add(chained)
    if all(is_per_example(step) for step in steps):
        _PER_EXAMPLE_STEPS.add(chained)
    return chained


def apply(step: Augmentation, batch: Batch, seed: tf.Tensor) -> Batch:
    """Apply one step. The user's own gets a plain dict of scaled images, and is not compiled."""
    if isinstance(batch, FusedBatch) and not is_fusable(step):
        batch = dict(scaled(batch))
    return step(batch, seed)


def subseed(seed: tf.Tensor, number: int) -> tf.Tensor:
    """Derive a separate seed for the purpose with this number."""
    if _is_joined(seed):
        return tf.stack([tf.random.fold_in(row, number) for row in tf.unstack(seed)])
    return tf.random.fold_in(seed, number)


def uniform(
    batch: Batch, seed: tf.Tensor, shape: Sequence[int], low: Any, high: Any, dtype: tf.DType
) -> tf.Tensor:
    """Draw uniform numbers of this shape for each example of the batch."""
    seeds = tf.unstack(seed) if _is_joined(seed) else [seed]
    shape = [batch_size_of(batch) // len(seeds), *shape]
    draws = [tf.random.stateless_uniform(shape, one, low, high, dtype) for one in seeds]
    return tf.concat(draws, axis=0)


def _is_joined(seed: tf.Tensor) -> bool:
    return tf.is_tensor(seed) and seed.shape.rank == 2


def map_images(batch: Batch, change: Callable[..., tf.Tensor], *draws: tf.Tensor) -> Batch:
    """Return the batch with each image and mask replaced by `change(name, images, *draws)`."""
    scalings = batch.scalings if isinstance(batch, FusedBatch) else {}

    def change_all(all_images: Batch, *draws: tf.Tensor) -> Batch:
        changed = {}
        for name, images in all_images.items():
            if name in scalings:
                images = scalings[name](images)
            changed[name] = change(name, images, *draws)
        return changed

    is_fused, before = isinstance(batch, FusedBatch), images_of(batch)
    after = _run_compiled(change_all, before, *draws) if is_fused else change_all(before, *draws)
    for name, images in before.items():  # `load` notes each image's range on its tensor.
        after[name].tfrkit_range = getattr(images, "tfrkit_range", None)
    return FusedBatch({**batch, **after}, {}) if is_fused else {**batch, **after}


def _run_compiled(function: Callable[..., Batch], *arguments: Any) -> Batch:
    """Run a function with XLA, which never frees a program. So an equal one is used again."""
    compiled = tf.function(function, jit_compile=True, autograph=False)
    traced = compiled.get_concrete_function(*arguments)
    if not traced.captured_inputs:  # Those would tie it to the graph that calls it.
        ops = traced.graph.as_graph_def().SerializeToString(deterministic=True)
        traced = _COMPILED_FUNCTIONS.setdefault((ops, str(traced.function_type)), traced)
    return traced(*arguments)


def scaled(batch: Batch) -> Batch:
    """Return the batch with any scaling that is still due applied."""
    if isinstance(batch, FusedBatch) and batch.scalings:
        return map_images(batch, lambda name, images: images)
    return batch


def images_of(batch: Batch) -> Batch:
    """Return the batch's images and masks, which are its entries with four axes."""
    images = {name: tf.convert_to_tensor(x) for name, x in batch.items() if len(x.shape) == 4}
    if not images:
        raise Error(
            f"None of {listing(batch)} is a batch of images (count, height, width, channels).",
            cure="Augment after batching.",
        )
    return images


def float_images(batch: Batch, step: str) -> Batch:
    """Return the batch's images without its masks, for a step that works on scaled values."""
    unscaled = batch.scalings if isinstance(batch, FusedBatch) else {}
    images = images_of(batch)
    floats = {name: x for name, x in images.items() if x.dtype.is_floating or name in unscaled}
    if not floats:
        cause = f"{step} needs float images, and takes the integers of {listing(images)} for masks."
        cure = (
            "Cast and scale the images first. With load, pass a range such as "
            'value_range=(0, 255), not "uint8".'
        )
        raise Error(cause, cure=cure)
    return floats


def shape_of(images: tf.Tensor) -> list[int | tf.Tensor]:
    """Return the shape, with plain numbers where they are known, so that results stay static."""
    return [
        tf.shape(images)[axis] if length is None else length
        for axis, length in enumerate(images.shape)
    ]


def batch_size_of(batch: Batch) -> int | tf.Tensor:
    first_images = next(iter(images_of(batch).values()))
    return shape_of(first_images)[0]
