"""Finding the images that a cell of a table names, with or without folders and an extension."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import Image

from tfrkit.conversion.class_lists import plain
from tfrkit.conversion.structure import split_words


class ImageNames:
    def __init__(self, folder: Path, images: Iterable[Path]) -> None:
        self._own_name = Path(os.path.abspath(folder)).name
        self._folder = folder
        self._extensions = set(Image.registered_extensions())
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_number: dict[str, list[Path]] = defaultdict(list)
        for image in images:
            self._by_name[plain(image.name)].append(image)
            self._by_stem[plain(image.stem)].append(image)
            if image.stem.isdecimal():  # Spreadsheets and pandas drop leading zeros.
                self._by_number[image.stem.lstrip("0")].append(image)

    def has_extension(self, cell: str) -> bool:
        return os.path.splitext(cell)[1].lower() in self._extensions

    def with_file_name(self, cell: str) -> list[Path]:
        """Return the images of this name in any folder. The closest spelling wins."""
        written = cell.replace("\\", "/").rpartition("/")[2]
        name = plain(written)
        stem = os.path.splitext(name)[0] if self.has_extension(name) else name
        found = self._by_name.get(name) or self._by_stem.get(stem) or []
        if not found and stem.isdecimal():
            found = self._by_number.get(stem.lstrip("0"), [])
        return found

    def of_column(self, cells: Sequence[str]) -> list[list[Path]]:
        """Return the images that each cell may mean.

        A table's paths often start in folders that exist only where it was made. As few of those
        are ignored as will do.
        """
        deepest = max(len(_folders_in(cell)) for cell in cells)
        attempts = [[self._find(cell, ignored) for cell in cells] for ignored in range(deepest + 1)]
        counts = [sum(map(bool, attempt)) for attempt in attempts]
        return next(
            x for x, count in zip(attempts, counts, strict=True) if 2 * count >= max(counts)
        )

    def _find(self, cell: str, ignored: int) -> list[Path]:
        folders = _folders_in(cell)
        found = [x for x in self.with_file_name(cell) if self._lies_in(x, folders, ignored)]
        written = cell.replace("\\", "/").rpartition("/")[2]
        # Where "a.png" and "A.png" lie side by side, the letter case counts.
        exact_folders = {x.parent for x in found if written in (x.name, x.stem)}
        return [x for x in found if x.parent not in exact_folders or written in (x.name, x.stem)]

    def _lies_in(self, image: Path, folders: list[str], ignored: int) -> bool:
        if not folders:
            return True
        wanted = folders[ignored:]
        own = [plain(part) for part in Path(os.path.abspath(image)).parent.parts]
        if wanted and own[-len(wanted) :] != wanted:
            return False
        # "test/1.jpg" never means "train/1.jpg".
        its_splits = split_words(f"{self._own_name}/{image.parent.relative_to(self._folder)}")
        named_splits = split_words("/".join(folders))
        return not its_splits or not named_splits or bool(its_splits & named_splits)


def _folders_in(cell: str) -> list[str]:
    return [
        plain(part) for part in cell.replace("\\", "/").split("/")[:-1] if part not in ("", ".")
    ]
