"""Finding the images that a cell of a table names, with or without folders and an extension."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from tfrkit._records.split_files import split_words
from tfrkit._util.errors import Error, listing
from tfrkit.tools.conversion.folders import Folder
from tfrkit.tools.conversion.names import plain
from tfrkit.tools.conversion.photo_files import SUFFIXES
from tfrkit.tools.conversion.table import ImageRow

_FROM_ELSEWHERE = re.compile(r"[/\\~]|\.\.|[A-Za-z]:")
_Index = dict[tuple[object, ...], list[ImageRow]]


def has_extension(cell: str) -> bool:
    return os.path.splitext(cell)[1].lower() in SUFFIXES


def _spellings(name: str, stem: str) -> list[tuple[int, str]]:
    """Return the ways in which two file names can agree, the closest first."""
    spellings = [name, stem, plain(name), plain(stem)]
    if stem.removesuffix(".0").isdecimal():  # Spreadsheets and pandas drop leading zeros.
        spellings.append(stem.removesuffix(".0").lstrip("0"))
    return list(enumerate(spellings))


class ImageNames:
    def __init__(self, root: Folder, images: Sequence[ImageRow]) -> None:
        self._root, self._images = root, images
        self._splits = list(dict.fromkeys(row.split for row in images))
        self._indexes: dict[int, _Index] = {}

    def _index(self, depth: int) -> _Index:
        """Return the images by their split, their last `depth` folders, and each spelling."""
        if depth not in self._indexes:
            index = self._indexes[depth] = defaultdict(list)
            above = Path(os.path.abspath(self._root.path)).parts
            for row in self._images:
                *folders, name = *above, *row.name.split("/")
                last = tuple(map(plain, folders[-depth:])) if depth else ()
                for spelling in _spellings(name, os.path.splitext(name)[0]):
                    index[row.split, last, spelling].append(row)
        return self._indexes[depth]

    def _closest(self, parts: Sequence[str], split: str) -> list[ImageRow]:
        *folders, name = parts
        index, last = self._index(len(folders)), tuple(map(plain, folders))
        stem = os.path.splitext(name)[0] if has_extension(name) else name
        found = (index.get((split, last, spelling)) for spelling in _spellings(name, stem))
        return next(filter(None, found), [])

    def is_a_file_name(self, cell: str) -> bool:
        """Whether an image in any folder has this name."""
        return any(self._closest(_parts(cell)[-1:], split) for split in self._splits)

    def find(
        self, cells: Sequence[str], splits: Sequence[str], table: str
    ) -> list[ImageRow | None]:
        """Return the image that each cell names. `splits` has each cell's split, or ""."""
        paths = [_parts(cell) for cell in cells]
        found = [self._in_each_split(path) for path in paths]
        if not any(found):
            paths = [self._from_here(x) if _FROM_ELSEWHERE.match(x) else _parts(x) for x in cells]
            found = [self._in_each_split(path) for path in paths]

        # If the splits each number their files from 0, a bare name can only mean some of them.
        names_recur = any(len(own) > 1 for own in found)
        meant = [x for x in self._splits if split_words(x) & split_words(Path(table).stem)]
        meant = meant or [x for x in self._splits if "tes" not in split_words(x)]
        images: list[ImageRow | None] = []
        for cell, path, split, own in zip(cells, paths, splits, found, strict=True):
            chosen = list(own)
            if names_recur and set(map(plain, own)).isdisjoint(map(plain, path[:-1])):
                chosen = [x for x in self._splits if split and _are_one_split(x, split)] or meant
            rows = [row for name in chosen for row in own.get(name, [])]
            rows = [row for row in rows if row.name.count("/") == len(path) - 1] or rows
            if len(rows) > 1:
                raise Error(
                    f'"{cell}" could be {listing((row.name for row in rows), 3)}.',
                    cure="Give the names in the table their folders and extensions.",
                )
            images.append(rows[0] if rows else None)
        return images

    def _in_each_split(self, path: Sequence[str]) -> dict[str, list[ImageRow]]:
        return {split: rows for split in self._splits if (rows := self._closest(path, split))}

    def _from_here(self, cell: str) -> list[str]:
        """Cut another machine's path where it reaches this folder, or one of its splits."""
        parts, known = _parts(cell), {plain(x) for x in [self._root.name, *self._splits]}
        starts = [place for place, part in enumerate(parts[:-1]) if plain(part) in known]
        return parts[min(starts, default=0) :]


def _are_one_split(one: str, other: str) -> bool:
    return plain(one) == plain(other) or bool(split_words(one) & split_words(other))


def _parts(cell: str) -> list[str]:
    return [part for part in cell.replace("\\", "/").split("/") if part not in ("", ".")] or [""]
