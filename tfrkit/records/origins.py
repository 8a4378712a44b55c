"""How messages name files and records. A temporary copy goes by its original's name and numbers."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from tfrkit.errors import Location


class Origin(NamedTuple):
    path: str
    lost: Sequence[int]
    """The numbers of the original's records that the copy lacks, in ascending order."""


COPIES: dict[str, Origin] = {}
"""The origin of each repaired copy that `skip_damaged` is reading, by the copy's path."""


def original_path(path: str) -> str:
    return COPIES[path].path if path in COPIES else path


def original_location(path: str, record: int) -> Location:
    return Location(original_path(path), original_number(path, record))


def original_number(path: str, record: int) -> int:
    lost = COPIES[path].lost if path in COPIES else ()
    # The copy keeps `lost[i] - i` records before loss i. Count the losses that precede `record`.
    return record + bisect_right(range(len(lost)), record, key=lambda i: lost[i] - i)
