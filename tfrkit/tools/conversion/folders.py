"""The images below a folder, and the refusal of a folder that does not say what they are."""

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tfrkit._records.framing import unreadable
from tfrkit._records.split_files import split_words
from tfrkit._util.errors import Error, counted
from tfrkit._util.markup import literal
from tfrkit.tools.conversion.photo_files import is_meant_as_an_image
from tfrkit.tools.conversion.table import ImageRow, LeftOut

_JUNK = {"__macosx", "@eadir", "@__thumb", "#recycle", "$recycle.bin", "system volume information"}
_JUNK |= {"lost+found"}


@dataclass(eq=False)
class Folder:
    path: Path
    images: list[Path] = field(default_factory=list)
    """All those below it, sorted."""
    folders: list["Folder"] = field(default_factory=list)
    """Its sub-folders that hold images."""

    @cached_property
    def name(self) -> str:
        return os.path.basename(os.path.abspath(self.path))

    def name_of(self, file: Path) -> str:
        return "/".join(file.parts[len(self.path.parts) :])

    def below(self) -> Iterator["Folder"]:
        for folder in self.folders:
            yield folder
            yield from folder.below()

    def unwrapped(self) -> "Folder":
        """An archive often unpacks into a folder that holds just one other."""
        inner = self
        while len(inner.folders) == 1:
            inner = inner.folders[0]
        return inner if inner.folders else self

    def splits(self) -> list["Folder"]:
        """Return its sub-folders, if half are named like splits. One "train" may be a class."""
        named = [own for folder in self.folders if (own := split_words(folder.name))]
        are_splits = 2 * len(named) >= len(self.folders) > 1 and named != [{"tra"}]
        return self.folders if are_splits else []


def read_folder(path: Path, ignored: LeftOut, above: tuple[str, ...] = ()) -> Folder:
    """Find the images, and add all else to `ignored`. Links are followed."""
    try:
        with os.scandir(path) as found:
            entries = sorted(found, key=lambda entry: entry.name)
    except OSError as error:
        raise unreadable(str(path), error) from None
    folder, above = Folder(path), (*above, os.path.realpath(path))
    for entry in entries:
        child = path / entry.name
        if entry.name.startswith(".") or entry.name.lower() in _JUNK:
            ignored.append((child, "hidden"))
        elif not os.path.isdir(entry):
            if is_meant_as_an_image(child):
                folder.images.append(child)
            else:
                ignored.append((child, "not an image"))
        elif os.path.realpath(child) in above:
            ignored.append((child, "a link to a folder that holds it"))
        elif (inner := read_folder(child, ignored, above)).images:
            folder.folders.append(inner)
            folder.images += inner.images
        else:
            ignored.append((child, "no image in it"))
    return folder


def rows_of_images(root: Folder) -> list[ImageRow]:
    """Return a row for each image, with no value, and with the split whose folder it lies in."""
    split_of = {image: split.name for split in root.unwrapped().splits() for image in split.images}
    return [ImageRow(x, root.name_of(x), split=split_of.get(x, "")) for x in root.images]


def refuse_inner_splits(root: Folder, folders: Iterable[Folder]) -> None:
    """Refuse a folder such as val/ within one of these, whose images are all written together."""
    for folder in folders:
        above = split_words(root.name_of(folder.path))
        for inner in folder.below():
            if split_words(inner.name) - above - {"tra"} and len(inner.images) < len(root.images):
                name = root.name_of(inner.path)
                raise refusal(root, f'"{name}" may be a split, and would not be kept apart.')


def refusal(root: Folder, cause: str, cure: str = "") -> Error:
    """Return the error for a folder, with what it holds and a template for its table."""
    seen = [f'"{x.name}" {len(x.images):,}' for x in root.unwrapped().folders]
    where = f": {', '.join(seen[:8])}{', …' if seen[8:] else ''}" if seen else ""
    parts = root.name_of(max(root.images, key=lambda image: len(image.parts))).split("/")
    numbered = [f"x.parts[{n - len(parts)}] is {literal(x)}" for n, x in enumerate(parts)]
    pattern = os.path.join(glob.escape(str(root.path)), "**")
    suffixes = tuple(sorted({image.suffix for image in root.images}))
    return Error(
        cause,
        f"It holds {counted(len(root.images), 'image')}{where}.",
        f"In one of its paths, {', '.join(numbered)}. Put your own numbers in place of the dots:",
        "    import glob, pathlib, pandas as pd, tfrkit",
        f"    paths = map(pathlib.Path, sorted(glob.glob({literal(pattern)}, recursive=True)))",
        f"    files = [x for x in paths if x.suffix in {literal(suffixes)} and x.is_file()]",
        '    table = pd.DataFrame({"image": files, "label": [x.parts[...] for x in files], '
        '"split": [x.parts[...] for x in files]})',
        '    tfrkit.convert(table, "records")',
        'Leave out "split" if there is none. For pairs, keep only the inputs in files, and give '
        'the paths of a "mask" or a "target" in place of "label".',
        cure=f"{cure} Otherwise, use a table:" if cure else "Say what its images are in a table:",
        path=root.path,
    )
