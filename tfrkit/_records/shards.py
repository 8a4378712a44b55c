"""A record file that has been looked at: how it is compressed, and that it is whole."""

import math
import os
from bisect import bisect_right
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, compress, islice
from typing import TypeVar

from tfrkit._records import example, framing
from tfrkit._records.example import MissingKey, Record, parse_any
from tfrkit._records.paths import Source, find_files
from tfrkit._records.problems import Place
from tfrkit._util.errors import Error, Location, located

Item = TypeVar("Item")
_FIRST_RECORDS, _FIRST_BYTES, _FIRST_SHARDS = 2000, 2**26, 32


def empty_file(path: str) -> Error:
    cure = "Write it again (was its writer closed?), or pass a list of files that leaves it out."
    return Error("the file is empty: it holds no records.", cure=cure, path=path)


@dataclass(frozen=True, eq=False)
class Origin:
    """The damaged file behind a repaired copy. Messages use its name and its record numbers."""

    file: "Shard"
    lost: Sequence[int]
    """The numbers of the records that the copy lacks, in ascending order."""


@dataclass(frozen=True)
class Shard:
    path: str
    compression: str | None
    record_bytes: int
    """The length of the first record."""
    stamp: tuple[int, ...] | None
    origin: Origin | None = None
    selection: bytes = field(default=b"", compare=False, repr=False)
    """If not empty, a byte for each record, which is 1 if the record is chosen."""
    start: int = field(default=0, compare=False)
    step: int = field(default=1, compare=False)
    """Without a selection, the chosen records are every `step`-th one from `start`."""

    def __fspath__(self) -> str:
        return self.path

    @property
    def name(self) -> str:
        """For messages: the file that the user gave, where `path` is a repaired copy of it."""
        return self.origin.file.path if self.origin else self.path

    @property
    def lost(self) -> list[int]:
        """The numbers of the original file's records that this repaired copy lacks."""
        return list(self.origin.lost) if self.origin else []

    def location(self, number: int) -> Location:
        if self.origin:  # The copy keeps `lost[i] - i` records before loss i.
            lost = self.origin.lost
            number += bisect_right(range(len(lost)), number, key=lambda i: lost[i] - i)
        return Location(self.name, number)

    def payloads(self) -> Generator[bytes, None, None]:
        return (payload for _, payload in framing.read_frames(self.path, self.compression))

    def chosen(self, items: Iterable[Item]) -> Iterator[Item]:
        """Given an item for each record of the file, yield those of the chosen records."""
        if self.selection:
            return compress(items, self.selection)
        return islice(items, self.start, None, self.step)

    @property
    def spacing(self) -> int:
        """How many records there are for each that is chosen, rounded up."""
        if self.selection:
            return math.ceil(len(self.selection) / self.selection.count(1))
        return self.step

    @property
    def first_location(self) -> Location:
        return self.location(self.selection.index(1) if self.selection else self.start)

    def first_record(self) -> dict[str, example.Stored]:
        """Return the first record that is chosen."""
        with closing(self.payloads()) as payloads:
            payload = next(self.chosen(payloads))
        with located(*self.first_location):
            return example.parse(payload)

    def lengths(self) -> Iterator[int]:
        frames = framing.read_frames(self.path, self.compression, payloads=False)
        return (length for length, _ in frames)

    def count(self) -> int:
        """All its records. The file is read through, once for as long as it is unchanged."""
        return _count(self.path, self.compression, self.stamp)

    @property
    def size(self) -> int:
        return self.stamp[0] if self.stamp else 0

    def changed(self, strictly: bool = False) -> bool:
        """`strictly` also sees a rewrite that put the old date back, and so any change of mode."""
        now, fields = stamp_of(self.path), 4 if strictly else 3
        return now is None or self.stamp is None or now[:fields] != self.stamp[:fields]


def open_shards(source: Source) -> list[Shard]:
    """Find the files and check both ends of each. The time taken does not grow with their size."""
    given = source if isinstance(source, list) else []
    origins = {shard.path: shard.origin for shard in given if isinstance(shard, Shard)}
    return [open_shard(os.path.abspath(path), origins.get(path)) for path in find_files(source)]


def open_shard(path: str, origin: Origin | None = None) -> Shard:
    stamp = stamp_of(path)
    compression = framing.compression_of(path)
    with closing(framing.read_frames(path, compression)) as frames:
        first = next(frames, None)
    if first is None:
        raise empty_file(path)
    shard = Shard(path, compression, first[0], stamp, origin)
    if compression is None and not framing.ends_on_a_record(path):
        framing.raise_at_damage(path, payloads=False)
    return shard


@lru_cache(2**16)
def _count(path: str, compression: str | None, stamp: object) -> int:
    return sum(1 for _ in framing.read_frames(path, compression, payloads=False))


def stamp_of(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns


def located_payloads(
    shards: Sequence[Shard], most_of_each: int | None = None
) -> Iterator[tuple[Location, bytes]]:
    """Yield the location and the payload of each chosen record."""
    for shard in shards:
        for index, payload in islice(shard.chosen(enumerate(shard.payloads())), most_of_each):
            yield shard.location(index), payload


def first_records(shards: Sequence[Shard]) -> Iterator[tuple[Place, Record]]:
    """Yield the first records of some of the files. Damage is left for the reader to report."""
    sample = shards[:: math.ceil(len(shards) / _FIRST_SHARDS)]
    for shard in sample:
        most = min(_FIRST_RECORDS, _FIRST_BYTES // (shard.record_bytes + 1))
        with suppress(Error):
            for where, payload in located_payloads([shard], most // len(sample) + 1):
                with suppress(Error):
                    yield Place(*where), example.parse(payload)


def require_unchanged(shards: Sequence[Shard], strictly: bool = False) -> None:
    for shard in shards:
        if shard.changed(strictly):
            cause = "the file was changed or removed while it was being read."
            cure = "Wait until its writer has finished, then iterate again."
            raise Error(cause, cure=cure, path=shard.name)


def count_records(shards: Sequence[Shard], most: int | None = None) -> int:
    """Count the chosen records. With `most`, the files are read only that far."""
    if shards[0].selection:
        return sum(shard.selection.count(1) for shard in shards)
    if most is None:
        return sum(len(range(shard.start, shard.count(), shard.step)) for shard in shards)
    records = chain.from_iterable(shard.chosen(shard.lengths()) for shard in shards)
    return sum(1 for _ in islice(records, most))


@contextmanager
def missing_keys_counted(shards: Sequence[Shard]) -> Iterator[None]:
    """Add how many records lack a key to the error that says that one does."""
    try:
        yield
    except MissingKey as error:
        lacking = seen = size = 0
        among = "the first "
        with suppress(Error):
            for _, payload in located_payloads(shards):
                if seen >= 100_000 or size >= 2**28:
                    break
                if error.key not in parse_any(payload)[0]:
                    lacking += 1
                seen, size = seen + 1, size + len(payload)
            else:
                among = ""
        cause = f"{error.cause} It is missing from {lacking:,} of {among}{seen:,} records."
        raise error.updated(cause=cause) from None
