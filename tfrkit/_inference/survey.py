"""One pass over the files, which counts everything and notes what is wrong."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from tfrkit._inference.conclusions import draw_conclusions
from tfrkit._inference.contents import Contents
from tfrkit._inference.sidecars import read_sidecars
from tfrkit._records import framing
from tfrkit._records.compression import REWRITE_MEMBERS, Members
from tfrkit._records.example import Record, describe, parse_any
from tfrkit._records.limits import PastLimit
from tfrkit._records.problems import MOST_LISTED, Place, Problems
from tfrkit._records.salvage import Damage, walk
from tfrkit._records.shards import Origin, Shard, empty_file, stamp_of
from tfrkit._util.errors import Error, counted


@dataclass
class File:
    path: str
    compression: str | None = None
    records: int = 0
    """The sound ones."""
    bytes: int = 0


class Survey:
    """`most` is a number of records and of bytes, after which each file is left."""

    def __init__(
        self,
        paths: Sequence[str | Shard],
        contents: Contents,
        *,
        most: tuple[int, int] | None = None,
        advance: Callable[[int], object] = lambda _: None,
    ) -> None:
        self.files = [File(os.fspath(path)) for path in paths]
        self.contents, self.problems = contents, contents.problems
        self._most, self._advance = most, advance
        self._kinds: Counter[str] = Counter()
        self._others = Problems()
        self.description = ""
        """What the first payload is that has no features."""
        names = [path.name if isinstance(path, Shard) else path for path in paths]
        contents.sidecars = read_sidecars(names, self.problems)
        for file, path in zip(self.files, paths, strict=True):
            self._read(file, path.origin if isinstance(path, Shard) else None)
        contents.flush()
        self._add_strays()
        if most is None:
            self._check_lengths()
        draw_conclusions(contents)

    @property
    def records(self) -> int:
        return sum(file.records for file in self.files)

    @property
    def mixed_sizes(self) -> list[str]:
        """The keys whose images differ in size."""
        return [key for key, tally in self.contents.pictures.items() if tally.mixed_sizes]

    @property
    def payload(self) -> str:
        kinds = self._kinds
        if not kinds:
            return "empty"
        if kinds["other"] > kinds["Example"] + kinds["SequenceExample"]:
            return "other"
        return "SequenceExample" if kinds["SequenceExample"] else "Example"

    def again(self) -> Iterator[tuple[Place, Record]]:
        """The same records once more. Damage has been reported, and is not again."""
        reported, self.problems = self.problems, Problems()
        try:
            for file in self.files:
                for place, payload in self._sound_records(file):
                    if features := parse_any(payload)[0]:
                        yield place, features
        finally:
            self.problems = reported

    def _check_lengths(self) -> None:
        """A shard that was cut between two records has no other sign of it."""
        damaged = {problem.places[0].file for problem in self.problems.of_kind("damage")}
        for file in self.files:
            wanted = self.contents.sidecars.shard_lengths.get(os.path.basename(file.path))
            if wanted not in (None, file.records) and file.path not in damaged:
                cause = f"holds {file.records:,} of the {wanted:,} records in dataset_info.json."
                self.problems.add(
                    ("length", file.path), "error", Place(file.path), cause, "Copy it again."
                )

    def _read(self, file: File, origin: Origin | None) -> None:
        stamp = stamp_of(file.path)
        file.bytes = stamp[0] if stamp else 0
        for place, payload in self._sound_records(file):
            if origin:
                place = Place(*origin.location(file.records))
            file.records += 1
            features, lists = parse_any(payload)
            if features or lists:
                self._kinds["SequenceExample" if lists else "Example"] += 1
                self.contents.add(place, features, lists, len(payload))
            else:
                self._kinds["other"] += 1
                self.description = self.description or describe(payload)
                cause = f"the record is not a tf.train.Example but {self.description}."
                self._others.add("other", "error", place, cause, "Write the file again without it.")
        if stamp_of(file.path) != stamp:
            cause, cure = "the file changed while it was read.", "Wait for its writer to finish."
            self.problems.add(("changed", file.path), "error", Place(file.path), cause, cure)

    def _sound_records(self, file: File) -> Iterator[tuple[Place, bytes]]:
        path, index, offset, reported = file.path, 0, 0, 0
        most_records, most_bytes = self._most or (2**63, 2**63)
        members = Members()
        try:
            file.compression = framing.compression_of(path)
            with closing(walk(path, file.compression, self._advance, members)) as items:
                for item in items:
                    if index >= most_records or offset >= most_bytes:
                        return
                    if isinstance(item, Damage):
                        reported += 1
                        self._add_damage(file, item, reported)
                        offset += item.bytes
                    else:
                        yield Place(path, index, offset), item
                        offset += framing.OVERHEAD + len(item)
                    index += 1
        except Error as error:
            place = Place(path, index, offset) if isinstance(error, PastLimit) else Place(path)
            self.problems.add_error(("unreadable", path), place, error)
            return
        if members.content_after_empty:
            cause = (
                "this is several GZIP files joined together, and one is empty. TensorFlow can take "
                "that one for the end, and lose the records after it without an error."
            )
            self.problems.add(("members", path), "warning", Place(path), cause, REWRITE_MEMBERS)
        if not index:
            empty = empty_file(path)
            self.problems.add(("empty", path), "warning", Place(path), empty.cause, empty.cure)

    def _add_damage(self, file: File, damage: Damage, number: int) -> None:
        lost = f"; {counted(damage.bytes, 'byte')} cannot be read"
        cause = f"{damage.cause}{lost if damage.bytes and not damage.records else ''}."
        kind = "damage", file.path, min(number, MOST_LISTED)
        place = Place(file.path, damage.record, damage.offset)
        self.problems.add(kind, "error", place, cause, framing.CURE)

    def _add_strays(self) -> None:
        """A record without features is a fault only among records that have them."""
        if 0 < self._kinds["other"] < self.records:
            self.problems.put("stray", self._others.all()[0])
