"""What is wrong, gathered by kind so that a million bad records make one entry."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tfrkit._util.errors import Error, Location, listing

MOST_LISTED = 100
Kind = tuple[Any, ...]
"""A name, and then what tells problems of that name apart, such as a key."""


class Place(NamedTuple):
    file: str
    record: int | None = None
    offset: int | None = None
    """Where the record begins. In a compressed file, it counts expanded bytes."""


@dataclass
class Problem:
    """`severity` is "error" or "warning". `places` has the first of `count` records."""

    severity: str
    cause: str
    cure: str
    places: list[Place] = field(default_factory=list)
    count: int = 0

    @property
    def others(self) -> str:
        """The other records with this fault."""
        if self.count < 2:
            return ""
        near = [
            str(record)
            for file, record, _ in self.places[1:11]
            if file == self.places[0].file and record is not None
        ]
        listed = f": also {', '.join(near)}" if near else ""
        more = " and more" if near and len(near) + 1 < self.count else ""
        return f"{self.count:,} records in all{listed}{more}."

    def __str__(self) -> str:
        file, record, offset = self.places[0]
        where = str(Location(file, record)) + ("" if offset is None else f" (byte {offset:,})")
        return " ".join(filter(None, [f"{where}: {self.cause}", self.others, self.cure]))


class Problems(dict[Kind, Problem]):
    def add(self, kind: Kind, severity: str, place: Place, cause: str, cure: str) -> None:
        """The first record of a kind gives it its words."""
        problem = self.setdefault(kind, Problem(severity, cause, cure))
        problem.count += 1
        if len(problem.places) < MOST_LISTED:
            problem.places.append(place)

    def add_error(self, kind: Kind, place: Place, error: Error) -> None:
        self.add(kind, "error", place, error.cause, error.cure)

    def note(self, kind: Kind, severity: str, file: object, cause: str, cure: str) -> None:
        """Add a problem of a whole file. It counts once, however often it is noted."""
        self.setdefault(kind, Problem(severity, cause, cure, [Place(str(file))], 1))

    def of_kind(self, *names: str) -> list[Problem]:
        return [problem for kind, problem in self.items() if kind[0] in names]

    def all(self) -> list[Problem]:
        return sorted(self.values(), key=lambda problem: problem.severity)

    def remove(self, name: str, keys: Iterable[str]) -> None:
        for key in keys:
            self.pop((name, key), None)

    def join_alike(self, name: str) -> None:
        """Of the kind (name, key): those in the same records have one cause, and become one."""
        groups = defaultdict(list)
        for kind, problem in self.items():
            if kind[0] == name:
                groups[problem.severity, problem.count, tuple(problem.places)].append(kind[1])
        for first, *others in groups.values():
            if others:
                self[name, first].cause += f" The same goes for {listing(others, 8)}."
                self.remove(name, others)
