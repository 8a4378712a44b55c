"""Keeping decoded, unscaled examples in memory for `cache=True`, and drawing batches of them."""

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from tfrkit._load.loader.batches import Pipeline
from tfrkit._load.readers import joining, reader_for
from tfrkit._load.readers.hand_over import Buffers, shared_array
from tfrkit._load.readers.index.offsets import Index
from tfrkit._load.readers.plan import Pass, Plan
from tfrkit._load.readers.protocol import Reader
from tfrkit._load.readers.sampler import Seeds, in_order
from tfrkit._load.readers.scaling import is_scaled, scale_into, values_in
from tfrkit._load.source import OpenSource
from tfrkit._records.example import parse
from tfrkit._records.shards import Shard, count_records, located_payloads, missing_keys_counted
from tfrkit._records.value_offsets import Columns
from tfrkit._util.errors import Error, about_key, located, times
from tfrkit._util.memory import free_memory
from tfrkit._util.progress import progress_bar
from tfrkit._util.threads import parallel_map
from tfrkit.layouts import Feature, Layout, Mask, Picture
from tfrkit.layouts.windows import MIXED_SIZES

_BYTES_TO_FILL_AT_ONCE, _WINDOWS_AT_ONCE = 2**21, 1024
Task = tuple[np.ndarray, Columns]


class Contents(NamedTuple):
    """What a cache will hold."""

    stored: Layout
    """The layout of the files, as `load` was asked to deliver them."""
    cached: Layout
    """The layout that fills the cache."""
    shapes: Columns
    """Every image's shape, for the entries whose sizes are mixed."""

    @property
    def delivered(self) -> Layout:
        """The layout as if the files held images of the size that a batch does."""
        sizes: dict[str, Any] = {x.name: x.output_shape for x in self.cached.pictures}
        sizes |= {x.name: x.output_shape for x in self.stored.pictures if x.resize}
        features = [
            replace(x.at_stored_size(), shape=sizes[x.name])
            if isinstance(x, Picture) and (x.resize or x.name not in self.shapes)
            else x
            for x in self.stored.features
        ]
        return Layout(features, self.stored.name)


def layout_to_keep(stored: Layout) -> Layout:
    """Return the layout that does all that is not random, except scaling."""
    unscaled = stored.unscaled()
    if not stored.crops_at_random:
        return unscaled
    whole = [x.at_stored_size() if isinstance(x, Picture) else x for x in unscaled.features]
    return Layout(whole, stored.name)


def contents_of(shards: Sequence[Shard], stored: Layout) -> Contents:
    """Find the size of every image. A cache that will not fit in memory is refused."""
    cached = layout_to_keep(stored)
    shapes, features = _shapes(shards, stored, cached.of_any_size), []
    for feature in cached.features:
        rows = shapes.get(feature.name)
        if isinstance(feature, Picture) and rows is not None and (rows == rows[0]).all():
            feature = replace(feature, shape=shapes.pop(feature.name)[0].tolist())
        features.append(feature)
    cached = replace(cached, features=features)

    count, size = count_records(shards), 0
    for feature in cached.outputs:
        if feature.name in shapes:
            values = int(shapes[feature.name].prod(axis=1).sum())
        else:
            values = count * math.prod(side or 0 for side in feature.output_shape)
        size += values * _dtype(feature).itemsize
    if size > (free := free_memory()):
        raise Error(
            f"a cache of {count:,} decoded examples takes {size / 1e6:,.0f} MB, and "
            f"{free / 1e6:,.0f} MB is free.",
            cure="Leave out cache, or pass a smaller resize. For random crops and windows, whole "
            "images are cached: convert them to a smaller size first.",
            path=shards[0].name,
        )
    return Contents(stored, cached, shapes)


def _shapes(shards: Sequence[Shard], layout: Layout, pictures: Sequence[Picture]) -> Columns:
    """Return a row for each image of these entries, or just one if an index shows them alike."""
    are_raw = all(picture.format == "raw" for picture in pictures)
    if pictures and are_raw and not any(shard.compression for shard in shards):
        alike = Index(shards, layout).shapes
        if all(picture.key in alike for picture in pictures):
            return {picture.name: np.array([alike[picture.key]]) for picture in pictures}
    shapes = defaultdict(list)
    for where, payload in located_payloads(shards) if pictures else ():
        with missing_keys_counted(shards), located(*where):
            record = parse(payload)
            if not layout.scales_cuts:  # Filling finds any other fault, but cuts no window.
                layout.check(record)
            for picture in pictures:
                picture.check_keys(record)
                with about_key(picture.key):
                    shapes[picture.name].append((*picture.size_in(record), picture.shape[2]))
    return {name: np.array(rows, np.int64) for name, rows in shapes.items()}


def _dtype(feature: Feature) -> np.dtype[Any]:
    """Return a feature's type in the cache. Pixels keep theirs, so resized ones are rounded."""
    dtype = feature.dtype if isinstance(feature, Picture) else feature.output_dtype
    return np.dtype(object if dtype == "string" else dtype)


class PackedImages:
    """Room for images of these shapes, one after another in one array."""

    def __init__(self, shapes: np.ndarray, dtype: np.dtype[Any]) -> None:
        self._shapes = shapes
        self._edges = np.cumsum([0, *shapes.prod(axis=1)])
        self._flat = np.empty(self._edges[-1], dtype)

    def each(self, numbers: np.ndarray) -> Iterator[np.ndarray]:
        places = self._edges[numbers], self._edges[numbers + 1], self._shapes[numbers]
        for start, stop, shape in zip(*(column.tolist() for column in places), strict=True):
            yield self._flat[start:stop].reshape(shape)


class CachedReader(Reader):
    """Draws batches from memory, which it fills before the first. It shuffles all the examples.

    Args:
        build: builds the pipeline that fills the cache, given its source and its plan.
    """

    joins_batches = True

    def __init__(
        self,
        shards: Sequence[Shard],
        layout: Layout,
        plan: Plan,
        contents: Contents,
        build: Callable[[OpenSource, Plan], Pipeline],
    ) -> None:
        super().__init__(shards, layout, plan)
        stored, self._cached, self._shapes = contents
        in_flight = shards[0].record_bytes + 4 * values_in(self._cached.outputs)
        once_in_order = Plan(
            reader=plan.reader,
            batch_size=1 if self._shapes else min(_BYTES_TO_FILL_AT_ONCE // in_flight + 1, 256),
            threads=plan.threads if reader_for(plan).keeps_order else 1,
        )
        self._fill = build(OpenSource(list(shards), self._cached, []), once_in_order).run
        self._count = count_records(shards)
        self._buffers = Buffers()
        self._cropper = None
        if stored.crops_at_random:
            from tfrkit._load.loader.cached_crops import Cropper  # Only this needs OpenCV.

            self._cropper = Cropper(stored)

    @cached_property
    def _filled(self) -> tuple[dict[str, PackedImages], Columns]:
        """The entries that have a shape for each example, and an array for each of the others."""
        packed, columns = {}, {}
        for feature in self._cached.outputs:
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
                for feature in self._cached.outputs:
                    values = shared_array(batch[feature.name])
                    if values.dtype.kind == "f" and _dtype(feature).kind != "f":
                        values = np.rint(values)
                    if (
                        isinstance(feature, Mask)
                        and feature.dtype == "uint8"
                        and values.max() > 255
                    ):
                        cause = f'"{feature.key}" has the class number {values.max()}, in 16 bits.'
                        cure = 'To cache it, give its Mask dtype="uint16".'
                        raise Error(cause, cure=cure, path=self.shards[0].name)
                    if feature.name in packed:
                        next(packed[feature.name].each(np.array([start])))[...] = values[0]
                    else:
                        columns[feature.name][start : start + len(values)] = values
                start += len(values)
                bar.update(len(values))
        return packed, columns

    def read(self, plan: Plan, seeds: Seeds) -> Pass:
        _ = self._filled  # Now, and not in each thread.
        length = plan.batch_size
        if not self.layout.of_any_size:
            values = values_in(self.layout.outputs)
            length *= joining.batches_at_once(plan, values, joining.VALUES_TO_SCALE)
        tasks = self._tasks(plan, seeds, length)
        workers = joining.workers_for(plan, "scale")
        with closing(tasks), closing(parallel_map(self._taken, tasks, workers)) as results:
            for joined in results:
                yield from joining.cut_apart(joined, plan.batch_size)

    def _tasks(self, plan: Plan, seeds: Seeds, length: int) -> Generator[Task, None, None]:
        """Yield `length` numbers of examples at a time, with what the cropper chose for them."""
        in_runs_of = partial(in_order, np.arange(self._count), plan, seeds)
        if not self._cropper:
            yield from zip(in_runs_of(length), repeat({}))
            return
        choose = partial(self._cropper.choose, self._shapes, self._filled[1])
        many = length * math.ceil(_WINDOWS_AT_ONCE / length)
        runs = seeds.with_crops(zip(in_runs_of(many)), many)
        with closing(parallel_map(choose, runs, workers=int(plan.threads != 1))) as results:
            for numbers, chosen in results:
                parts = np.split(numbers, range(length, len(numbers), length))
                yield from zip(parts, joining.cut_apart(chosen, length), strict=True)

    def _taken(self, numbers: np.ndarray, chosen: Columns) -> Columns:
        packed, columns = self._filled
        batch = {}
        for feature in self.layout.outputs:
            name = feature.name
            if self._cropper and isinstance(feature, Picture):
                values = self._room(feature, numbers)
                self._cropper.cut_into(feature, self._each(name, numbers), chosen[name], values)
            elif name in chosen:
                values = chosen[name].copy()
            elif name in packed:
                values = self._stacked(feature, list(self._each(name, numbers)))
            else:  # Without a mode, NumPy would fill a copy of `out` first.
                values = columns[name].take(numbers, 0, self._room(feature, numbers), "clip")
            if is_scaled(feature):
                result = self._buffers.empty(values.shape, feature.output_dtype)
                values = scale_into(feature, values, result)
            batch[name] = values
        return batch

    def _each(self, name: str, numbers: np.ndarray) -> Iterator[np.ndarray]:
        packed, columns = self._filled
        return packed[name].each(numbers) if name in packed else (columns[name][n] for n in numbers)

    def _room(self, feature: Feature, numbers: np.ndarray) -> np.ndarray:
        shape: Any = (len(numbers), *feature.output_shape)
        return self._buffers.empty(shape, _dtype(feature))

    def _stacked(self, feature: Feature, images: list[np.ndarray]) -> np.ndarray:
        sizes = {times(image.shape[:2]) for image in images}
        if len(sizes) > 1:
            found = " and ".join(sorted(sizes)[:2])
            cause = f'"{feature.key}" is {found}, and one batch cannot hold mixed sizes.'
            raise Error(cause, cure=MIXED_SIZES, path=self.shards[0].name, key=feature.key)
        return np.stack(images)
