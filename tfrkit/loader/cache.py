"""`cache=True`: decoded, unscaled examples in memory, and a reader that draws batches from them."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from itertools import repeat
from typing import Any

import numpy as np
import psutil

from tfrkit._tensorflow import HOST, Batch, tf
from tfrkit._util.progress import progress_bar
from tfrkit._util.threads import CORES, parallel_map
from tfrkit.decode import map_examples, scale
from tfrkit.decode.resize_modes import fit_example, uncut_pixels
from tfrkit.errors import Error, located, times
from tfrkit.layouts.features import Feature
from tfrkit.layouts.images import Image, Picture
from tfrkit.layouts.layout import Layout
from tfrkit.readers.hand_over import Buffers, as_tensors, hand_over, shared_array
from tfrkit.readers.index.converter import scale_into
from tfrkit.readers.indexed import runs_of_numbers
from tfrkit.readers.plan import Pass, Plan
from tfrkit.readers.protocol import Reader
from tfrkit.records.example import parse
from tfrkit.records.shards import Shard, count_records, missing_keys_counted

Columns = dict[str, np.ndarray]


def layout_to_cache(layout: Layout) -> Layout:
    """All that is not random is done before the cache. A random crop needs the whole image."""
    features = [f.unscaled() if isinstance(f, Image) else f for f in layout.features]
    if layout.resize_mode != "random_crop":
        return replace(layout, features=features)
    whole = [
        replace(f, resize=None, half_pixel=False) if isinstance(f, Picture) else f for f in features
    ]
    return Layout(whole, layout.name)


def layout_from_cache(layout: Layout) -> Layout:
    """The layout as if the files held what the cache does: images that are resized already."""
    if layout.resize_mode == "random_crop":
        return layout
    features = list(layout.features)
    for index, f in enumerate(features):
        if isinstance(f, Picture) and f.resize:
            shape = (*f.resize, f.shape[2])
            features[index] = replace(f, shape=shape, resize=None, half_pixel=False)
    return Layout(features, layout.name)


def require_room_to_cache(shards: Sequence[Shard], layout: Layout, plan: Plan) -> None:
    count, free = count_records(shards, None, plan.shard), psutil.virtual_memory().available
    fixed = [f for f in layout.outputs if f not in layout.of_any_size]
    size = count * sum(
        math.prod(n or 0 for n in f.output_shape) * _dtype(f).itemsize for f in fixed
    )
    if layout.of_any_size:
        size += sum(_bytes_of_any_size(shard, layout, plan) for shard in shards)
    if size > free:
        raise Error(
            f"a cache of {count:,} decoded examples takes {size / 1e6:,.0f} MB, and "
            f"{free / 1e6:,.0f} MB is free.",
            cure='Leave out cache, or pass a smaller resize. "random_crop" caches whole images: '
            "convert them to a smaller size first.",
            path=shards[0].name,
        )


def _bytes_of_any_size(shard: Shard, layout: Layout, plan: Plan) -> int:
    """From each image's header."""
    index, count = plan.shard or (0, 1)
    total = 0
    for number, payload in enumerate(shard.payloads()):
        if shard.selection[number] if shard.selection else number % count == index:
            with missing_keys_counted([shard]), located(*shard.location(number)):
                layout.check(record := parse(payload))
            for picture in layout.of_any_size:
                values = math.prod(picture.size_in(record)) * picture.shape[2]
                total += values * _dtype(picture).itemsize
    return total


def _dtype(feature: Feature) -> np.dtype[Any]:
    """Pixels are kept in their stored type, so resized ones are rounded."""
    dtype = feature.dtype if isinstance(feature, Picture) else feature.output_dtype
    return np.dtype(object if dtype == "string" else dtype)


class CachedReader(Reader):
    """Fills the cache from `source` before its first batch. It shuffles all of the examples."""

    joins_batches = True

    def __init__(self, source: Any, shards: Sequence[Shard], layout: Layout, plan: Plan) -> None:
        super().__init__(shards, layout, plan)
        self._source, self._buffers = source, Buffers()
        self._count = count_records(shards, None, plan.shard)
        self._crop: Any = _cropper(layout) if layout.resize_mode == "random_crop" else None

    @cached_property
    def _columns(self) -> Columns:
        """For each entry an array of the examples; or, if their sizes may differ, of arrays."""
        stored, columns, start = self._source.layout, {}, 0
        for f in stored.outputs:
            shape, dtype = ((), object) if None in f.output_shape else (f.output_shape, _dtype(f))
            columns[f.name] = np.empty((self._count, *shape), dtype)
        options: dict[str, Any] = {"unit": " examples", "total": self._count, "delay": 2}
        with progress_bar(None, show=None, label="Cache", **options) as bar:
            for batch in self._source:
                for f in stored.outputs:
                    values = shared_array(batch[f.name])
                    if values.dtype.kind == "f" and _dtype(f).kind != "f":
                        values = np.rint(values)
                    if None in f.output_shape:  # In a batch of its own.
                        columns[f.name][start] = values[0].astype(_dtype(f))
                    else:
                        columns[f.name][start : start + len(values)] = values
                start += len(values)
                bar.update(len(values))
        return columns

    def read(self, plan: Plan) -> Pass:
        columns, size = self._columns, plan.batch_size
        runs = runs_of_numbers(np.arange(self._count), plan, size * self._at_once(plan))
        seeds = plan.seeds("crop").batch(size) if self._crop else repeat(None)
        work = partial(self._cropped if self._crop else self._taken, columns)
        workers = 0 if plan.threads == 1 else plan.threads or min(CORES, 8)
        with closing(parallel_map(work, zip(runs, seeds, strict=False), workers)) as results:
            for result in results:
                if self._crop:
                    yield result
                    continue
                for start in range(0, len(next(iter(result.values()))), size):
                    yield {name: x[start : start + size] for name, x in result.items()}

    def _taken(self, columns: Columns, numbers: np.ndarray, seeds: None) -> Columns:
        batch = {}
        for f in self.layout.outputs:
            values = columns[f.name].take(numbers, axis=0)
            if None in f.output_shape:
                values = self._stacked(f, values)
            if f.output_dtype != "string":
                values = scale_into(f, values, self._buffers.empty(values.shape, f.output_dtype))
            batch[f.name] = values
        return batch

    def _stacked(self, feature: Feature, images: np.ndarray) -> np.ndarray:
        if len(sizes := {times(image.shape[:2]) for image in images}) > 1:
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
        """Images of mixed sizes as one flat tensor, with the start and the shape of each."""
        # TensorFlow slices without a copy at multiples of 64. Few sizes let buffers be reused.
        starts = np.cumsum([0, *(math.ceil(image.size / 64) * 64 for image in images)])
        flat = self._buffers.empty((1 << int(starts[-1]).bit_length(),), images[0].dtype)
        for start, image in zip(starts, images, strict=False):
            flat[start : start + image.size] = image.ravel()
        return [hand_over(x) for x in (flat, starts[:-1], np.array([x.shape for x in images]))]

    def _at_once(self, plan: Plan) -> int:
        values = sum(math.prod(n or 2**21 for n in f.output_shape) for f in self.layout.outputs)
        at_once = 2**21 // (plan.batch_size * values)
        return 1 if self._crop or plan.threads == 1 else min(max(at_once, 1), 32)


def _cropper(layout: Layout) -> Any:
    @tf.function(autograph=False, reduce_retracing=True)
    def crop_batch(packed: dict[str, list[tf.Tensor]], others: Batch, seeds: tf.Tensor) -> Batch:
        def crop(index: tf.Tensor) -> Batch:
            images = {}
            for name, (flat, starts, shapes) in packed.items():
                start, shape = starts[index], shapes[index]
                images[name] = uncut_pixels(
                    tf.reshape(flat[start : start + tf.reduce_prod(shape)], shape)
                )
            own = {name: x[index] for name, x in others.items()}
            fitted = fit_example(layout, images, own, seeds[index])
            return {f.name: scale(f, fitted[f.name]) for f in layout.outputs}

        return map_examples(crop, tf.range(tf.shape(seeds)[0]), layout)

    return crop_batch
