"""One list of classes for every split."""

import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

from tfrkit.conversion.structure import is_split_name
from tfrkit.errors import Error, listing, suggestion, warn


def checked_classes(classes: object) -> list[str] | None:
    if classes is None:
        return None
    if (
        not isinstance(classes, list | tuple)
        or not classes
        or not all(isinstance(x, str) for x in classes)
    ):
        raise Error(
            f'classes must be a list of names, such as ["cat", "dog"], not {classes!r:.80}.'
        )
    if len(set(classes)) < len(classes):
        raise Error(f"classes holds a name twice: {listing(classes)}.")
    return list(classes)


def plain(name: str) -> str:
    """Return the form in which two spellings of a name are equal."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def labels_for(
    folders: Mapping[Path, Sequence[str]], given: list[str] | None
) -> tuple[list[str], dict[str, int]]:
    """The classes in order, and the label for each spelling of a folder's name.

    `folders` has each split's class folders. "Cat" is "cat", unless one split has both.
    """
    lists = [*folders.values(), given or []]
    is_loose = all(len(set(map(plain, names))) == len(names) for names in lists)
    key = plain if is_loose else str
    spellings: dict[str, str] = {}
    for folder in sorted(folders, key=lambda folder: "train" not in folder.name.lower()):
        for name in folders[folder]:
            spellings.setdefault(key(name), name)
    classes = given or sorted(spellings.values(), key=Path)
    numbers = {key(name): label for label, name in enumerate(classes)}
    for folder, names in folders.items():
        if unknown := [name for name in names if key(name) not in numbers]:
            cause = f"classes lacks {listing(unknown)}, whose images would be lost."
            cure = suggestion(unknown[0], classes) or "Add each folder's name."
            raise Error(cause, cure=cure, path=folder)
    return classes, {name: numbers[key(name)] for names in folders.values() for name in names}


def warn_of_other_splits(folder: Path, classes: list[str]) -> None:
    """For one split that is converted by itself."""
    if not is_split_name((folder := folder.resolve()).name):
        return
    for other in sorted(folder.parent.glob("*/")):
        if other != folder and is_split_name(other.name):
            names = sorted(x.name for x in other.glob("[!.@]*/") if any(x.glob("[!.]*")))
            if missing := [name for name in names if name not in classes]:
                warn(
                    f"{folder} lacks {listing(missing, 5)} of {other}, so their labels may differ. "
                    f"Convert {folder.parent} in one call, or pass classes= (--classes)."
                )
                return
