"""Keeping decoded, unscaled examples in memory for `cache=True`, and drawing batches of them."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tfrkit._load.loader.batches import Pipeline
from tfrkit._load.loader.cached_crops import Cropper, PackedImages
from tfrkit._load.readers import joining, reader_for
from tfrkit._load.readers.hand_over import Buffers, shared_array
from tfrkit._load.readers.plan import Pass, Plan
from tfrkit._load.readers.protocol import Reader
from tfrkit._load.readers.sampler import Seeds, in_order
from tfrkit._load.readers.scaling import scale_into
from tfrkit._load.source import OpenSource
from tfrkit._records.example import parse
from tfrkit._records.shards import Shard, count_records, located_payloads, missing_keys_counted
from tfrkit._records.value_offsets import Columns
from tfrkit._util.errors import Error, located, times
from tfrkit._util.memory import free_memory
from tfrkit._util.progress import progress_bar
from tfrkit._util.threads import parallel_map
from tfrkit.layouts.features import Feature
from tfrkit.layouts.images import Picture
from tfrkit.layouts.layout import Layout
from tfrkit.layouts.windows import MIXED_SIZES


def layout_to_cache(layout: Layout) -> Layout:
    """Return the layout that fills the cache. It does all that is not random, except scaling."""
    layout = layout.unscaled()
    if not layout.crops_at_random:
        return layout
    # A random crop needs the whole image.
    whole = [
        replace(x, resize=None, half_pixel=False) if isinstance(x, Picture) else x
        for x in layout.features
    ]
    return Layout(whole, layout.name)


def layout_from_cache(layout: Layout) -> Layout:
    """Return the layout as if the files held what the cache does, which is resized images."""
    if layout.crops_at_random:
        return layout
    features = []
    for feature in layout.features:
        if isinstance(feature, Picture) and feature.resize:
            shape = (*feature.resize, feature.shape[2])
            feature = replace(feature, shape=shape, resize=None, half_pixel=False)
        features.append(feature)
    return Layout(features, layout.name)


def shapes_to_cache(shards: Sequence[Shard], layout: Layout) -> Columns:
    """Return every image's shape, for the entries that are cached whole or vary in size.

    A cache that will not fit in memory is refused.
    """
    count = count_records(shards)
    cached = layout_to_cache(layout)
    shapes = _shapes_from_headers(shards, layout, cached.of_any_size)
    size = 0
    for feature in cached.outputs:
        if feature.name in shapes:
            values = int(shapes[feature.name].prod(axis=1).sum())
        else:
            values = count * math.prod(side or 0 for side in feature.output_shape)
            if isinstance(feature, Picture) and layout.crops_at_random:
                shapes[feature.name] = np.array([feature.output_shape] * count, np.int64)
        size += values * _dtype(feature).itemsize
    free = free_memory()
    if size > free:
        raise Error(
            f"a cache of {count:,} decoded examples takes {size / 1e6:,.0f} MB, and "
            f"{free / 1e6:,.0f} MB is free.",
            cure="Leave out cache, or pass a smaller resize. For random crops and windows, whole "
            "images are cached: convert them to a smaller size first.",
            path=shards[0].name,
        )
    return shapes


def _shapes_from_headers(
    shards: Sequence[Shard], layout: Layout, pictures: Sequence[Picture]
) -> Columns:
    shapes = defaultdict(list)
    for where, payload in located_payloads(shards) if pictures else ():
        with missing_keys_counted(shards), located(*where):
            record = parse(payload)
            layout.check(record)
        for picture in pictures:
            shapes[picture.name].append((*picture.size_in(record), picture.shape[2]))
    return {name: np.array(rows, np.int64) for name, rows in shapes.items()}


def _dtype(feature: Feature) -> np.dtype[Any]:
    """Return a feature's type in the cache. Pixels keep theirs, so resized ones are rounded."""
    dtype = feature.dtype if isinstance(feature, Picture) else feature.output_dtype
    return np.dtype(object if dtype == "string" else dtype)


class CachedReader(Reader):
    """Draws batches from memory, which it fills before the first. It shuffles all the examples.

    Args:
        stored: the layout of the files.
        build: builds the pipeline that fills the cache, given its source and its plan.
    """

    joins_batches = True

    def __init__(
        self,
        shards: Sequence[Shard],
        layout: Layout,
        plan: Plan,
        stored: Layout,
        build: Callable[[OpenSource, Plan], Pipeline],
    ) -> None:
        super().__init__(shards, layout, plan)
        self._stored = layout_to_cache(stored)
        self._shapes = shapes_to_cache(shards, stored)
        once_in_order = Plan(
            reader=plan.reader,
            batch_size=1 if self._stored.of_any_size else plan.batch_size,
            threads=plan.threads if reader_for(plan).keeps_order else 1,
        )
        self._fill = build(OpenSource(list(shards), self._stored, []), once_in_order).run
        self._count = count_records(shards)
        self._buffers = Buffers()

    @cached_property
    def _contents(self) -> tuple[dict[str, PackedImages], Columns]:
        """The entries that have a shape for each example, and an array for each of the others."""
        packed, columns = {}, {}
        for feature in self._stored.outputs:
            if feature.name in self._shapes:
                packed[feature.name] = PackedImages(self._shapes[feature.name], _dtype(feature))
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
                for feature in self._stored.outputs:
                    values = shared_array(batch[feature.name])
                    if values.dtype.kind == "f" and _dtype(feature).kind != "f":
                        values = np.rint(values)
                    if feature.name in packed:
                        for number, image in enumerate(values, start):
                            packed[feature.name][number][...] = image
                    else:
                        columns[feature.name][start : start + len(values)] = values
                start += len(values)
                bar.update(len(values))
        return packed, columns

    @cached_property
    def _cropper(self) -> Cropper:
        return Cropper(self.layout, self.plan, *self._contents)

    def read(self, plan: Plan, seeds: Seeds) -> Pass:
        _, columns = self._contents
        numbers = np.arange(self._count)
        if self.layout.crops_at_random:
            yield from self._cropper.read(numbers, seeds)
            return

        at_once = 1
        if not self.layout.of_any_size:
            values = joining.values_per_example(columns)
            at_once = joining.batches_at_once(plan, values, joining.VALUES_TO_SCALE)
        runs = in_order(numbers, plan, seeds, at_once * plan.batch_size)
        workers = joining.workers_for(plan, "scale")
        with closing(parallel_map(self._taken, zip(runs), workers)) as results:
            for joined in results:
                yield from joining.cut_apart(joined, plan.batch_size)

    def _taken(self, numbers: np.ndarray) -> Columns:
        packed, columns = self._contents
        batch = {}
        for feature in self.layout.outputs:
            if feature.name in packed:
                values = self._stacked(feature, [packed[feature.name][n] for n in numbers])
            else:
                values = columns[feature.name].take(numbers, axis=0)
            result = self._buffers.empty(values.shape, feature.output_dtype)
            batch[feature.name] = scale_into(feature, values, result)
        return batch

    def _stacked(self, feature: Feature, images: list[np.ndarray]) -> np.ndarray:
        sizes = {times(image.shape[:2]) for image in images}
        if len(sizes) > 1:
            found = " and ".join(sorted(sizes)[:2])
            cause = f'"{feature.key}" is {found}, and one batch cannot hold mixed sizes.'
            raise Error(cause, cure=MIXED_SIZES, path=self.shards[0].name, key=feature.key)
        return np.stack(images)
