"""Keeping decoded, unscaled examples in memory for `cache=True`, and drawing batches of them."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from tfrkit._tensorflow import HOST, Batch, tf
from tfrkit._util.memory import free_memory
from tfrkit._util.progress import progress_bar
from tfrkit._util.threads import parallel_map
from tfrkit.decode import map_examples, scale
from tfrkit.decode.resize_modes import fit_example, uncut_pixels
from tfrkit.errors import Error, located, times
from tfrkit.layouts.features import Feature
from tfrkit.layouts.images import Image, Picture
from tfrkit.layouts.layout import Layout
from tfrkit.readers import joining
from tfrkit.readers.hand_over import Buffers, as_tensors, hand_over, shared_array
from tfrkit.readers.index.converter import scale_into
from tfrkit.readers.plan import Pass, Plan
from tfrkit.readers.protocol import Reader
from tfrkit.readers.sampler import Seeds, in_order
from tfrkit.records.example import parse
from tfrkit.records.shards import Shard, count_records, located_payloads, missing_keys_counted

Columns = dict[str, np.ndarray]


def layout_to_cache(layout: Layout) -> Layout:
    """Return the layout that fills the cache. It does all that is not random, except scaling."""
    features = [x.unscaled() if isinstance(x, Image) else x for x in layout.features]
    if layout.resize_mode != "random_crop":
        return replace(layout, features=features)
    # A random crop needs the whole image.
    whole = [
        replace(x, resize=None, half_pixel=False) if isinstance(x, Picture) else x for x in features
    ]
    return Layout(whole, layout.name)


def layout_from_cache(layout: Layout) -> Layout:
    """Return the layout as if the files held what the cache does, which is resized images."""
    if layout.resize_mode == "random_crop":
        return layout
    features = []
    for feature in layout.features:
        if isinstance(feature, Picture) and feature.resize:
            shape = (*feature.resize, feature.shape[2])
            feature = replace(feature, shape=shape, resize=None, half_pixel=False)
        features.append(feature)
    return Layout(features, layout.name)


def plan_to_fill(plan: Plan, layout: Layout, reader_type: type[Reader]) -> Plan:
    """Return the plan that fills the cache: one pass in file order, with nothing random."""
    return Plan(
        reader=plan.reader,
        batch_size=1 if layout.of_any_size else plan.batch_size,
        threads=plan.threads if reader_type.keeps_order else 1,
    )


def require_room_to_cache(shards: Sequence[Shard], layout: Layout) -> None:
    """Refuse a cache that will not fit in memory."""
    count = count_records(shards)
    size = _bytes_of_any_size(shards, layout) if layout.of_any_size else 0
    for feature in layout.outputs:
        if feature not in layout.of_any_size:
            values = math.prod(side or 0 for side in feature.output_shape)
            size += count * values * _dtype(feature).itemsize
    free = free_memory()
    if size > free:
        raise Error(
            f"a cache of {count:,} decoded examples takes {size / 1e6:,.0f} MB, and "
            f"{free / 1e6:,.0f} MB is free.",
            cure='Leave out cache, or pass a smaller resize. "random_crop" caches whole images: '
            "convert them to a smaller size first.",
            path=shards[0].name,
        )


def _bytes_of_any_size(shards: Sequence[Shard], layout: Layout) -> int:
    """Add up the decoded bytes of the images whose size varies, from each one's header."""
    total = 0
    for where, payload in located_payloads(shards):
        with missing_keys_counted(shards), located(*where):
            record = parse(payload)
            layout.check(record)
        for picture in layout.of_any_size:
            values = math.prod(picture.size_in(record)) * picture.shape[2]
            total += values * _dtype(picture).itemsize
    return total


def _dtype(feature: Feature) -> np.dtype[Any]:
    """Return a feature's type in the cache. Pixels keep theirs, so resized ones are rounded."""
    dtype = feature.dtype if isinstance(feature, Picture) else feature.output_dtype
    return np.dtype(object if dtype == "string" else dtype)


class CachedReader(Reader):
    """Draws batches from memory, which it fills before the first. It shuffles all the examples.

    Args:
        fill: starts a pass over the files, whose batches have the layout `stored`.
    """

    joins_batches = True

    def __init__(
        self,
        fill: Callable[[], Pass],
        stored: Layout,
        shards: Sequence[Shard],
        layout: Layout,
        plan: Plan,
    ) -> None:
        super().__init__(shards, layout, plan)
        self._fill = fill
        self._stored = stored
        self._count = count_records(shards)
        self._buffers = Buffers()
        self._crop: Any = _cropper(layout) if layout.resize_mode == "random_crop" else None

    @cached_property
    def _columns(self) -> Columns:
        """An array of all the examples for each entry. If their sizes may differ, it has arrays."""
        features = self._stored.outputs
        columns = {}
        for feature in features:
            if None in feature.output_shape:
                columns[feature.name] = np.empty(self._count, object)
            else:
                shape: Any = (self._count, *feature.output_shape)
                columns[feature.name] = np.empty(shape, _dtype(feature))

        start = 0
        options: dict[str, Any] = {"unit": " examples", "total": self._count, "delay": 2}
        with (
            progress_bar(None, show=None, label="Cache", **options) as bar,
            closing(self._fill()) as batches,
        ):
            for batch in batches:
                for feature in features:
                    values = shared_array(batch[feature.name])
                    if values.dtype.kind == "f" and _dtype(feature).kind != "f":
                        values = np.rint(values)
                    if None in feature.output_shape:  # It came in a batch of its own.
                        columns[feature.name][start] = values[0].astype(_dtype(feature))
                    else:
                        columns[feature.name][start : start + len(values)] = values
                start += len(values)
                bar.update(len(values))
        return columns

    def read(self, plan: Plan, seeds: Seeds) -> Pass:
        columns = self._columns
        numbers = np.arange(self._count)
        workers = joining.workers_for(plan, "scale")
        if self._crop:
            runs = in_order(numbers, plan, seeds, plan.batch_size)
            tasks = zip(runs, seeds.stream("crop").batch(plan.batch_size), strict=False)
            yield from parallel_map(partial(self._cropped, columns), tasks, workers)
            return

        at_once = 1
        if not self.layout.of_any_size:
            values = joining.values_per_example(columns)
            at_once = joining.batches_at_once(plan, values, joining.VALUES_TO_SCALE)
        runs = in_order(numbers, plan, seeds, at_once * plan.batch_size)
        with closing(parallel_map(partial(self._taken, columns), zip(runs), workers)) as results:
            for joined in results:
                yield from joining.cut_apart(joined, plan.batch_size)

    def _taken(self, columns: Columns, numbers: np.ndarray) -> Columns:
        batch = {}
        for feature in self.layout.outputs:
            values = columns[feature.name].take(numbers, axis=0)
            if None in feature.output_shape:
                values = self._stacked(feature, values)
            if feature.output_dtype != "string":
                result = self._buffers.empty(values.shape, feature.output_dtype)
                values = scale_into(feature, values, result)
            batch[feature.name] = values
        return batch

    def _stacked(self, feature: Feature, images: np.ndarray) -> np.ndarray:
        sizes = {times(image.shape[:2]) for image in images}
        if len(sizes) > 1:
            found = " and ".join(sorted(sizes)[:2])
            cause = f'"{feature.key}" is {found}, and one batch cannot hold mixed sizes.'
            cure = "Pass resize=(height, width), or batch_size=1."
            raise Error(cause, cure=cure, path=self.shards[0].name, key=feature.key)
        return np.stack(list(images))

    def _cropped(self, columns: Columns, numbers: np.ndarray, seeds: tf.Tensor) -> Batch:
        names = [picture.name for picture in self.layout.pictures]
        images = {name: self._packed([columns[name][n] for n in numbers]) for name in names}
        others = {name: x.take(numbers, axis=0) for name, x in columns.items() if name not in names}
        with tf.device(HOST):
            return self._crop(images, as_tensors(others), seeds[: len(numbers)])

    def _packed(self, images: list[np.ndarray]) -> list[tf.Tensor]:
        """Return images of mixed sizes as one flat tensor, with the start and shape of each."""
        # TensorFlow slices without a copy at multiples of 64.
        starts = np.cumsum([0, *(math.ceil(image.size / 64) * 64 for image in images)])
        length = 2 ** int(starts[-1]).bit_length()  # With few lengths, buffers can be reused.
        flat = self._buffers.empty((length,), images[0].dtype)
        for start, image in zip(starts, images, strict=False):
            flat[start : start + image.size] = image.ravel()
        shapes = np.array([image.shape for image in images])
        return [hand_over(flat), hand_over(starts[:-1]), hand_over(shapes)]


def _cropper(layout: Layout) -> Any:
    """Return a traced function that cuts a random crop from each image of `_packed`."""

    @tf.function(autograph=False, reduce_retracing=True)
    def crop_batch(packed: dict[str, list[tf.Tensor]], others: Batch, seeds: tf.Tensor) -> Batch:
        def crop(index: tf.Tensor) -> Batch:
            images = {}
            for name, (flat, starts, shapes) in packed.items():
                start, shape = starts[index], shapes[index]
                pixels = flat[start : start + tf.reduce_prod(shape)]
                images[name] = uncut_pixels(tf.reshape(pixels, shape))
            own = {name: x[index] for name, x in others.items()}
            fitted = fit_example(layout, images, own, seeds[index])
            return {f.name: scale(f, fitted[f.name]) for f in layout.outputs}

        return map_examples(crop, tf.range(tf.shape(seeds)[0]), layout)

    return crop_batch
