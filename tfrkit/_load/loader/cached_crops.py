"""Whole images in the cache, from which each epoch cuts new random crops."""

import math
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from itertools import islice, repeat, takewhile
from typing import Any

import numpy as np

from tfrkit._load.readers import joining
from tfrkit._load.readers.hand_over import ALIGNMENT, Buffers, aligned_bytes, as_tensors, hand_over
from tfrkit._load.readers.plan import Pass, Plan
from tfrkit._load.readers.sampler import Seeds, in_order
from tfrkit._load.readers.scaling import examples_in_a_part, joined_and_scaled
from tfrkit._records.value_offsets import Columns
from tfrkit._util.memory import keep_freed_memory
from tfrkit._util.tensorflow import HOST, Batch, tf
from tfrkit._util.threads import parallel_map
from tfrkit.decode import map_examples, scale
from tfrkit.decode.resize_modes import fit_example, uncut_pixels
from tfrkit.layouts.layout import Layout

_EXAMPLES_IN_A_RUN = 2**15
"""NumPy chooses the order, and a dataset is started for each run of this many numbers."""


class PackedImages:
    """Room for images of these shapes, one after another in one array.

    TensorFlow shares that array, so a crop copies only its own pixels.
    """

    def __init__(self, shapes: np.ndarray, dtype: np.dtype[Any]) -> None:
        # TensorFlow slices without a copy only at such multiples.
        lengths = np.ceil(shapes.prod(axis=1) / ALIGNMENT).astype(np.int64) * ALIGNMENT
        self.shapes = shapes
        self.starts = np.cumsum(lengths) - lengths
        self.flat = aligned_bytes(int(lengths.sum()) * dtype.itemsize).view(dtype)

    def __getitem__(self, number: int) -> np.ndarray:
        start, shape = self.starts[number], self.shapes[number]
        return self.flat[start : start + shape.prod()].reshape(shape)


class Cropper:
    """Cuts the crops in a parallel map of `tf.data`, which needs no Python for each example."""

    def __init__(
        self, layout: Layout, plan: Plan, images: Mapping[str, PackedImages], others: Columns
    ) -> None:
        self._layout = layout
        self._plan = plan
        self._buffers = Buffers()
        keep_freed_memory()
        most = examples_in_a_part(layout.outputs, plan.batch_size)
        part_size = max(size for size in range(1, most + 1) if plan.batch_size % size == 0)
        self._parts_in_a_batch = plan.batch_size // part_size

        tensors = {
            name: (hand_over(packed.flat), hand_over(packed.starts), hand_over(packed.shapes))
            for name, packed in images.items()
        }
        self._contents = tensors, as_tensors(others)
        crops = tf.function(partial(_crops, layout.unscaled(), plan, part_size), autograph=False)
        self._crops = crops.get_concrete_function(
            tf.nest.map_structure(tf.TensorSpec.from_tensor, self._contents),
            tf.TensorSpec([None], tf.int64),
            tf.TensorSpec([None, 2], tf.int64),
        )

    def read(self, numbers: np.ndarray, seeds: Seeds) -> Pass:
        workers = joining.workers_for(self._plan, "scale")
        # One thread waits for the parts, so that the caller's never does, and others join them.
        parts = self._parts(numbers, seeds)
        fetched = parallel_map(next, repeat((parts, None)), min(workers, 1))
        with closing(fetched):
            yield from parallel_map(self._joined, zip(takewhile(bool, fetched)), workers)

    def _parts(self, numbers: np.ndarray, seeds: Seeds) -> Iterator[list[Batch]]:
        """Yield the unscaled parts of each batch."""
        plan = self._plan
        length = min(_EXAMPLES_IN_A_RUN, len(numbers) * (plan.epochs or _EXAMPLES_IN_A_RUN))
        length = math.ceil(length / plan.batch_size) * plan.batch_size
        runs = in_order(numbers, plan, seeds, length)
        for run, its_seeds in zip(runs, seeds.stream("crop").batch(length), strict=False):
            with tf.device(HOST):
                dataset = self._crops(self._contents, hand_over(run), its_seeds[: len(run)])
                parts = iter(dataset.with_options(_options()))
            while batch := list(islice(parts, self._parts_in_a_batch)):
                yield batch

    def _joined(self, parts: list[Batch]) -> Columns:
        count = sum(map(joining.length_of, parts))
        return joined_and_scaled(self._layout.outputs, count, parts, self._buffers)


def _options() -> tf.data.Options:
    options = tf.data.Options()
    options.autotune.enabled = False
    options.threading.max_intra_op_parallelism = 1  # The map is parallel already.
    # To optimize a dataset, each iterator would copy every tensor in it, and so the whole cache.
    options.experimental_optimization.apply_default_optimizations = False
    return options


def _crops(
    layout: Layout, plan: Plan, part_size: int, contents: Any, numbers: tf.Tensor, seeds: tf.Tensor
) -> tf.data.Dataset:
    """Return a dataset of the cropped examples with these numbers, `part_size` at a time."""

    @tf.autograph.experimental.do_not_convert
    def crop_part(*part: tf.Tensor) -> Batch:
        return map_examples(lambda one: _crop(layout, *contents, *one), part, layout)

    parts = tf.data.Dataset.from_tensor_slices((numbers, seeds)).batch(part_size)
    crops = parts.map(crop_part, plan.parallel_calls)
    return crops if plan.threads == 1 else crops.prefetch(plan.batch_size // part_size)


def _crop(
    layout: Layout, images: dict[str, Any], others: Batch, number: tf.Tensor, seed: tf.Tensor
) -> Batch:
    uncut = {}
    for name, (flat, starts, shapes) in images.items():
        start, shape = starts[number], shapes[number]
        values = flat[start : start + tf.reduce_prod(shape)]
        uncut[name] = uncut_pixels(tf.reshape(values, shape))
    own = {name: column[number] for name, column in others.items()}
    fitted = fit_example(layout, uncut, own, seed)
    return {feature.name: scale(feature, fitted[feature.name]) for feature in layout.outputs}
