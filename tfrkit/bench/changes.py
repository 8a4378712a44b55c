"""The ways of storing and loading a source that `capacity` tries, built on a sample of it."""

import math
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import numpy as np

from tfrkit._load.loader import load
from tfrkit._load.loader.batches import Batches
from tfrkit._load.loader.checks import fit_layout
from tfrkit._load.loader.copies import write_copy
from tfrkit._load.readers.plan import Plan
from tfrkit._load.readers.sampler import choose_records
from tfrkit._load.source import OpenSource
from tfrkit._records.compression import compressed
from tfrkit._records.example import parse
from tfrkit._records.framing import frame
from tfrkit._records.sampling import estimated_count, sample_of
from tfrkit._records.shards import open_shards
from tfrkit._results.summary import AS_STORED
from tfrkit._util.atomic_save import save_bytes
from tfrkit._util.errors import Error
from tfrkit._util.markup import literal
from tfrkit._util.memory import free_memory
from tfrkit.augment import flip_rotate
from tfrkit.bench.entrants import Entrant
from tfrkit.bench.options import FOR_SOURCE
from tfrkit.layouts import Layout

_INDEX, _UINT8, _CACHE = {"reader": "indexed"}, {"value_range": "uint8"}, {"cache": True}
# Each change's name, copy of the files and keywords, from the least trouble to the most.
_CHANGES: tuple[tuple[str, str | None, dict[str, Any]], ...] = (
    ("index", None, _INDEX),
    ("uint8", None, _UINT8),
    ("cache", None, _CACHE),
    ("cache, uint8", None, _CACHE | _UINT8),
    ("smaller", "smaller", {}),
    ("smaller, uint8", "smaller", _UINT8),
    ("raw", "raw", {}),
    ("raw, index, uint8", "raw", _INDEX | _UINT8),
)
_SAMPLE_PIXEL_BYTES, _BATCH_PIXEL_BYTES, _FILE_BYTES = 2**28, 40_000_000, 2**25
_SHARE_OF_FREE_ROOM = 0.8


class Stored(NamedTuple):
    """The sample in one storage, with the `keywords` that load it as the user asked."""

    path: Path
    layout: Layout
    keywords: dict[str, Any]
    disk: float
    """The bytes of the whole source, if it is stored like this."""
    pixel_bytes: float
    """Of one example, at its stored size."""
    arguments: str = "copy.files, copy.layout"
    convert_line: str = ""
    pixels: str = "same"


def pixel_bytes(layout: Layout, payload: bytes, as_cached: bool = False) -> int:
    """Return the size of a record's decoded images: as stored, or as a cache keeps them."""
    record, total = parse(payload), 0
    for picture in layout.pictures:
        picture.check_keys(record)
        resize = picture.resize if as_cached and not layout.crops_at_random else None
        size = resize or picture.size_in(record)
        total += math.prod(size) * picture.shape[2] * np.dtype(picture.dtype).itemsize
    return total


def workable_batch_size(asked: int, pixel_bytes: float) -> int:
    """A few batches of very large photos would take minutes, and their overhead is negligible."""
    return min(asked, int(_BATCH_PIXEL_BYTES // max(pixel_bytes, 1)) or 1)


class Changes:
    """Writes a sample and copies of it to `folder`. `arguments` is `load`'s first two, as code."""

    def __init__(
        self, source: OpenSource, plan: Plan, keywords: dict[str, Any], arguments: str, folder: Path
    ) -> None:
        shards = choose_records(source.shards, plan)
        sample, layout = sample_of(shards), fit_layout(shards, source.layout)
        self.records = estimated_count(shards, sample)
        self.not_tried: list[str] = []
        self._parts = plan.shard[1] if plan.shard else 1
        self._cached_bytes = mean(pixel_bytes(layout, x, as_cached=True) for x in sample)
        sizes = [pixel_bytes(layout, payload) for payload in sample]
        sample = sample[:: math.ceil(sum(sizes) / _SAMPLE_PIXEL_BYTES) or 1]
        frames = compressed(map(frame, sample), shards[0].compression)
        save_bytes(path := folder / "sample", frames)
        self._count = len(sample)
        disk = sum(shard.size for shard in source.shards)
        self._given = Stored(path, layout, keywords, disk, mean(sizes), arguments)

    def entrants(self, readers: Sequence[str], baseline: str) -> Iterator[Entrant]:
        for reader in readers:
            yield self._entrant(AS_STORED, self._given, {"reader": reader})
        copies: dict[str | None, Stored] = {None: self._given}
        with self._if_possible("other storage"):
            copies |= self._copies()
        given = self._given.keywords | {"reader": baseline}
        # Other steps may count on floats, and could go wrong without an error.
        needs_floats = given.get("augment") not in (None, flip_rotate)
        if needs_floats and given.get("value_range") != "uint8":
            self.not_tried.append("uint8: augment may need floats.")
        for name, storage, keywords in _CHANGES:
            if needs_floats and "value_range" in keywords:
                continue
            if name == "raw, index, uint8" and self._given.layout.crops_at_random:
                name, keywords = "raw, uint8", _UINT8  # An index gains only on images of one size.
            if storage in copies and not any(given.get(x) == keywords[x] for x in keywords):
                with self._if_possible(name):
                    yield self._entrant(name, copies[storage], {"reader": baseline} | keywords)

    @contextmanager
    def _if_possible(self, name: str) -> Iterator[None]:
        try:
            yield
        except Error as error:
            self.not_tried.append(f"{name}: {error.cause}")

    def _copies(self) -> Iterator[tuple[str, Stored]]:
        stored, layout = self._given, self._given.layout
        sizes = [(*x.resize, x.shape[2]) for x in layout.pictures if x.resize]
        are_files = any(x.storage.is_file for x in layout.pictures)
        at_random = layout.crops_at_random
        margin = 256 / 224 if at_random else 1  # The usual room for a random crop.
        is_larger = sizes and stored.pixel_bytes > 1.5 * sum(map(math.prod, sizes)) * margin**2
        if is_larger and layout.scales_cuts and (are_files or at_random):
            smaller = self._copy("smaller", stored, round(max(max(sizes)[:2]) * margin))
            yield "smaller", smaller
            stored = smaller if at_random else stored
        if are_files or open_shards(stored.path)[0].compression or (sizes and not at_random):
            yield "raw", self._copy("raw", stored, None)

    def _copy(self, name: str, stored: Stored, short_side: int | None) -> Stored:
        """Make the same call on the sample as the line that it returns."""
        layout, path = stored.layout, stored.path.with_name(name)
        keywords = {x: value for x, value in stored.keywords.items() if x not in FOR_SOURCE}
        reading = {x: value for x, value in stored.keywords.items() if x in FOR_SOURCE}
        copy = write_copy(_load(stored.path, layout, reading), path, short_side, progress=False)
        shrink = f", short_side={short_side}" if short_side else ""
        call = f'tfrkit.convert({_call(stored.arguments, reading)}, "{name}.tfrecords"{shrink})'
        sizes = [x.resize for x in self._given.layout.pictures if x.resize]
        mode, at_random = self._given.layout.resize_mode, self._given.layout.crops_at_random
        if at_random:
            keywords |= {"resize": max(sizes), "resize_mode": mode}
        is_shrunk = short_side or stored.pixels == "changed"
        return Stored(
            path,
            copy.layout,
            keywords,
            disk=path.stat().st_size / self._count * self.records * self._parts,
            pixel_bytes=mean(pixel_bytes(copy.layout, x) for x in open_shards(path)[0].payloads()),
            convert_line="; ".join(filter(None, [stored.convert_line, f"copy = {call}"])),
            pixels="changed" if is_shrunk else "rounded" if sizes and not at_random else "same",
        )

    def _entrant(self, name: str, stored: Stored, change: dict[str, Any]) -> Entrant:
        keywords = stored.keywords | change
        is_cached, layout = keywords.get("cache"), self._given.layout
        size = self._cached_bytes if is_cached and stored is self._given else stored.pixel_bytes
        batch_size = workable_batch_size(keywords["batch_size"], size)
        shuffle = workable_batch_size(keywords["shuffle"], size)
        timed = keywords | {"batch_size": batch_size, "shuffle": shuffle, "epochs": None}
        batches = _load(self._repeated(stored), stored.layout, timed)
        if is_cached:
            with closing(iter(batches)) as stream:
                next(stream)  # This fills it.

        # An index jumps around in the files, so it is only this fast while they are in memory.
        memory = size * self.records if is_cached else 0
        if keywords["reader"] == "indexed" and not is_cached:
            memory = stored.disk
        has_room = memory <= _SHARE_OF_FREE_ROOM * free_memory()
        if stored is not self._given:
            has_room &= stored.disk <= _SHARE_OF_FREE_ROOM * shutil.disk_usage(".").free
        rounds = ("cache" in change or "value_range" in change) and layout.scales_cuts
        rounds = rounds and any(x.resize for x in layout.pictures) and stored.pixels == "same"
        settings = {
            "change": name,
            "disk_mb": stored.disk / 1e6,
            "memory_mb": memory / 1e6,
            "has_room": has_room,
            "pixels": "rounded" if rounds else stored.pixels,
            "batch_size": batch_size,
            "convert_line": stored.convert_line,
            "load_line": f"batches = {_call(stored.arguments, keywords)}",
        }
        reader, device = keywords["reader"], keywords.get("device", "CPU")
        return Entrant(reader, device, settings, batches, lambda _: batch_size, batches._burst())

    def _repeated(self, stored: Stored) -> Path:
        """Opening a file costs more than a small record, so repeat it towards the source's size."""
        path, (shard,) = stored.path.with_suffix(".repeated"), open_shards(stored.path)
        if not path.exists():
            most = min(self.records, _SAMPLE_PIXEL_BYTES / max(stored.pixel_bytes, 1))
            copies = max(int(min(most / self._count, _FILE_BYTES / shard.size)), 1)
            frames = (frame(payload) for _ in range(copies) for payload in shard.payloads())
            save_bytes(path, compressed(frames, shard.compression))
        return path


def _load(path: Path, layout: Layout, keywords: dict[str, Any]) -> Batches:
    """The sample stands for the records that were chosen, so none of it is left out."""
    all_of_it: dict[str, Any] = {"split": None, "shard": None, "skip_damaged": False}
    return load(path, layout, **(keywords | all_of_it))


def _call(arguments: str, keywords: dict[str, Any]) -> str:
    values = {name: "augment" if name == "augment" else literal(x) for name, x in keywords.items()}
    return f"tfrkit.load({', '.join([arguments, *(f'{x}={values[x]}' for x in values)])})"
