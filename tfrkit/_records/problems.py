"""What is wrong, gathered by kind so that a million bad records make one entry."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tfrkit._util.errors import Error, Location, listing

MOST_LISTED = 100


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
    def where(self) -> str:
        file, record, offset = self.places[0]
        where = str(Location(file, record))
        return where if offset is None else f"{where} (byte {offset:,})"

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
        return " ".join(filter(None, [f"{self.where}: {self.cause}", self.others, self.cure]))


class Problems:
    def __init__(self) -> None:
        self._by_kind: dict[Hashable, Problem] = {}

    def add(self, kind: Hashable, severity: str, place: Place, cause: str, cure: str) -> Problem:
        """The first record of a kind gives it its words."""
        problem = self._by_kind.setdefault(kind, Problem(severity, cause, cure))
        problem.count += 1
        if len(problem.places) < MOST_LISTED:
            problem.places.append(place)
        return problem

    def put(self, kind: Hashable, problem: Problem) -> None:
        self._by_kind[kind] = problem

    def add_error(self, kind: Hashable, place: Place, error: Error) -> None:
        self.add(kind, "error", place, error.cause, error.cure)

    def of_kind(self, *names: str) -> list[Problem]:
        """Kinds are tuples that start with a name."""
        kinds = self._by_kind.items()
        return [found for kind, found in kinds if isinstance(kind, tuple) and kind[0] in names]

    def all(self) -> list[Problem]:
        return sorted(self._by_kind.values(), key=lambda problem: problem.severity)

    def update(self, other: "Problems") -> None:
        self._by_kind |= other._by_kind

    def remove(self, *kinds: Hashable) -> None:
        for kind in kinds:
            self._by_kind.pop(kind, None)

    def get(self, kind: Hashable) -> Problem | None:
        return self._by_kind.get(kind)

    def join_alike(self, name: str) -> None:
        """Of the kind (name, key): those in the same records have one cause, and become one."""
        groups: dict[Hashable, list[tuple[Any, ...]]] = defaultdict(list)
        for kind, problem in self._by_kind.items():
            if isinstance(kind, tuple) and kind[0] == name:
                groups[problem.severity, problem.count, tuple(problem.places)].append(kind)
        for first, *others in groups.values():
            if others:
                keys = listing((kind[1] for kind in others), 8)
                self._by_kind[first].cause += f" The same goes for {keys}."
                self.remove(*others)
