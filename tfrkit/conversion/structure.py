"""The top of a folder of images: wrappers, splits, and kinds that cannot be converted."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from tfrkit.conversion.folders import LeftOut, by_folder, is_like_a_pair, is_second_of_pair
from tfrkit.errors import Error, listing
from tfrkit.inference import key_names
from tfrkit.records.split_files import SPLIT_WORDS

_ANNOTATIONS = {
    ".json": ("COCO", re.compile(rb'"(bbox|segmentation|iscrowd)"\s*:')),
    ".xml": ("Pascal VOC", re.compile(rb"<bndbox>")),
    ".txt": ("YOLO", re.compile(rb"\A\s*\d+(\s+[01]\.\d+){4}")),
}
_FILES_TRIED = 20


def split_words(name: str) -> set[str]:
    """Return the words such as "train" in a name, cut so that "val" equals "validation"."""
    own = re.findall("[a-z]+", " ".join(key_names.words(name)))
    return {word[:3] for word in SPLIT_WORDS.intersection(own)}


def is_split_name(name: str) -> bool:
    return bool(split_words(name))


def without_wrappers(folder: Path, images: Sequence[Path], left_out: LeftOut) -> Path:
    """An archive often unpacks into a folder that holds just one other."""
    groups = by_folder(folder, [x for x in images if x.is_relative_to(folder)])
    strays = groups.pop("", [])
    if len(groups) != 1:
        return folder
    ((name, inside),) = groups.items()
    inner_left_out: LeftOut = []
    inner = without_wrappers(folder / name, inside, inner_left_out)
    if not _has_structure(inner, inside) or 10 * len(strays) > max(len(inside), 10):
        return folder
    left_out += [*inner_left_out, *((file, "not in a sub-folder") for file in strays)]
    return inner


def _has_structure(folder: Path, images: Sequence[Path]) -> bool:
    """Whether the images below it lie in several of its sub-folders."""
    groups = by_folder(folder, [x for x in images if x.is_relative_to(folder)])
    return len(set(groups) - {""}) > 1


def split_names(folder: Path, images: Sequence[Path], kind: str | None) -> list[str]:
    """The sub-folders, if they are splits."""
    groups = by_folder(folder, list(images))
    groups.pop("", None)
    names = list(groups)
    if len(names) < 2 or kind == "domain" or is_like_a_pair(names):
        return []
    inner = {
        name: {x.casefold() for x in by_folder(folder / name, groups[name]) if x} for name in names
    }
    shared = {
        x for x in set().union(*inner.values()) if sum(x in own for own in inner.values()) > 1
    }
    named = list(filter(is_split_name, names))
    if len(named) == len(names) and (kind is None or any(inner.values())):
        if any(map(is_second_of_pair, (re.sub("[AB]$", "", name) for name in names))):
            cause = f"{listing(names)} look like the pairs of several splits."
            cure = (
                "Move each split's two folders into one of its own, as in train/images. Convert a "
                "split that has no targets by itself."
            )
            raise Error(cause, cure=cure, path=folder)
        return names
    classes = {name for name in shared if not is_split_name(name)}
    if len(classes) < 2:
        return []
    if named:
        return names
    if kind is None:
        raise Error(
            f"{listing(names, 5)} each hold folders such as {listing(sorted(classes), 5)}. Which "
            "of the two levels are the classes?",
            cure='For the outer, pass kind="classes" (--kind). For the inner, name one of the '
            'outer folders "train", which makes them splits.',
            path=folder,
        )
    return []


def split_names_beside_a_table(folder: Path, images: Sequence[Path]) -> list[str]:
    """The sub-folders, if they are splits. With a table of labels, they cannot be the classes."""
    names = [name for name in by_folder(folder, list(images)) if name]
    return names if len(names) > 1 and 2 * sum(map(is_split_name, names)) >= len(names) else []


def inside_of_split(folder: Path, images: Sequence[Path]) -> Path:
    """An archive of one split often unpacks as train/train, or train/images."""
    groups = by_folder(folder, list(images))
    if len(groups) > 1 or "" in groups:
        return folder
    (name,) = groups
    is_wrapper = name == folder.name or key_names.like_a_picture(name)
    return folder / name if is_wrapper and _has_structure(folder / name, images) else folder


def names_of_splits(folders: Sequence[Path]) -> dict[Path, str]:
    """Name each after the first of its folders that it does not share with the others."""
    shared = len(Path(os.path.commonpath(folders)).parts)
    return {folder: "".join(folder.parts[shared : shared + 1]) for folder in folders}


def annotation_format(others: Iterable[Path]) -> tuple[str, Path] | None:
    """The format and an example, if any of these files holds boxes."""
    files = sorted(others)
    for suffix, (name, sign) in _ANNOTATIONS.items():
        for file in [x for x in files if x.suffix.lower() == suffix][:_FILES_TRIED]:
            with suppress(OSError):
                if file.is_file() and sign.search(file.read_bytes()):
                    return name, file
    return None
