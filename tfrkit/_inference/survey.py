"""One pass over the files, which counts everything and notes what is wrong."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tfrkit._inference.conclusions import draw_conclusions
from tfrkit._inference.contents import Contents, Parsed
from tfrkit._inference.sidecars import read_sidecars
from tfrkit._records import framing
from tfrkit._records.compression import REWRITE_MEMBERS
from tfrkit._records.example import Record, describe, parse_any
from tfrkit._records.limits import PastLimit
from tfrkit._records.problems import MOST_LISTED, Place, Problems
from tfrkit._records.salvage import Damage, Walk
from tfrkit._records.shards import Shard, empty_file, stamp_of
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
        self._paths, self._most, self._advance = paths, most or (math.inf, math.inf), advance
        self._kinds: Counter[str] = Counter()
        self._strays = Problems()
        self.description = ""
        """What the first payload is that has no features."""
        first = paths[0].name if isinstance(paths[0], Shard) else paths[0]
        contents.sidecars = read_sidecars(first, self.problems)
        contents.read(self._examples())
        if self._kinds["other"] < self.records:  # They are a fault only among Examples.
            self.problems.update(self._strays)
        if most is None:
            self._check_lengths()
        draw_conclusions(contents)

    @property
    def records(self) -> int:
        return sum(file.records for file in self.files)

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
        for file, path in zip(self.files, self._paths, strict=True):
            for place, payload in self._sound_records(file, path, Problems()):
                if features := parse_any(payload)[0]:
                    yield place, features

    def _check_lengths(self) -> None:
        """A shard that was cut between two records has no other sign of it."""
        damaged = {problem.places[0].file for problem in self.problems.of_kind("damage")}
        for file in self.files:
            wanted = self.contents.sidecars.shard_lengths.get(os.path.basename(file.path))
            if wanted not in (None, file.records) and file.path not in damaged:
                cause = f"holds {file.records:,} of the {wanted:,} records in dataset_info.json."
                self.problems.note(("cut", file.path), "error", file.path, cause, "Copy it again.")

    def _examples(self) -> Iterator[Parsed]:
        for file, path in zip(self.files, self._paths, strict=True):
            stamp = stamp_of(file.path)
            file.bytes = stamp[0] if stamp else 0
            for place, payload in self._sound_records(file, path, self.problems):
                file.records += 1
                features, lists = parse_any(payload)
                if features or lists:
                    self._kinds["SequenceExample" if lists else "Example"] += 1
                    yield place, features, lists, len(payload)
                else:
                    self._kinds["other"] += 1
                    self.description = self.description or describe(payload)
                    cause = f"the record is not a tf.train.Example but {self.description}."
                    cure = "Write the file again without it."
                    self._strays.add(("stray",), "error", place, cause, cure)
            if stamp_of(file.path) != stamp:
                cause = "the file changed while it was read."
                cure = "Wait for its writer to finish."
                self.problems.note(("changed", file.path), "error", file.path, cause, cure)

    def _sound_records(
        self, file: File, source: str | Shard, problems: Problems
    ) -> Iterator[tuple[Place, bytes]]:
        path, damaged = file.path, 0
        most_records, most_bytes = self._most
        try:
            walk = Walk(path, self._advance)
            file.compression = walk.compression
            for item in walk:
                if walk.index >= most_records or walk.at >= most_bytes:
                    return
                if isinstance(item, Damage):
                    damaged += 1
                    _add_damage(problems, item, damaged)
                elif isinstance(source, Shard) and source.origin:
                    yield Place(*source.location(walk.index)), item
                else:
                    yield Place(path, walk.index, walk.at), item
        except Error as error:
            has_record = isinstance(error, PastLimit)
            place = Place(path, walk.index, walk.at) if has_record else Place(path)
            problems.add_error(("unreadable", path), place, error)
            return
        if walk.members.content_after_empty:
            cause = (
                "this is several GZIP files joined together, and one is empty. TensorFlow can take "
                "that one for the end, and lose the records after it without an error."
            )
            problems.note(("members", path), "warning", path, cause, REWRITE_MEMBERS)
        if not walk.index and not damaged:
            empty = empty_file(path)
            problems.note(("empty", path), "warning", path, empty.cause, empty.cure)


def _add_damage(problems: Problems, damage: Damage, number: int) -> None:
    lost = f"; {counted(damage.bytes, 'byte')} cannot be read"
    cause = f"{damage.cause}{lost if damage.bytes and not damage.records else ''}."
    kind = "damage", damage.file, min(number, MOST_LISTED)
    problems.add(kind, "error", Place(*damage[:3]), cause, framing.CURE)
