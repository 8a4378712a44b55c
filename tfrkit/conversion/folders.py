"""Which files of a folder are examples, and of what: classes, pairs, or one domain."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tfrkit.errors import Error, listing
from tfrkit.inference import key_names
from tfrkit.records.framing import unreadable

KINDS = ("classes", "pairs", "domain")
LeftOut = list[tuple[Path, str]]
Groups = dict[Path, dict[str, list[Path]]]
"""For each split's folder, the images below each of its sub-folders."""

_FIRST = {"low", "lr", "lowres", "input", "inputs", "image", "images", "img", "imgs", "source"}
_FIRST |= {"composite", "composites", "cp", "noisy", "blur", "blurry", "jpegimages", "a"}
_SECOND = {"high", "hr", "highres", "target", "targets", "label", "labels", "gt", "truth", "b"}
_SECOND |= {"background", "backgrounds", "bg", "clean", "sharp", "output", "outputs"}
_JUNK = {"__macosx", "@eadir", "@__thumb", "#recycle", "$recycle.bin", "system volume information"}
_TAIL = re.compile(r"(x\d|[_\-. ](mask|seg|label|gt|lr|hr|low|high|bg|cp))$")


def files_in(folder: Path, left_out: LeftOut, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Every file below `folder` that is not hidden, in a stable order. Links are followed."""
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        if not above:
            raise unreadable(str(folder), error) from None
        left_out.append((folder, f"cannot be read ({error.strerror})"))
        return
    above = (*above, folder.resolve())
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _JUNK:
            left_out.append((entry, "hidden"))
        elif os.path.isfile(entry):
            yield entry
        elif not os.path.isdir(entry):
            left_out.append((entry, "not a regular file"))
        elif entry.resolve() in above:
            left_out.append((entry, "a link to a folder that holds it"))
        else:
            yield from files_in(entry, left_out, above)


def by_folder(folder: Path, pictures: list[Path]) -> dict[str, list[Path]]:
    """The images below each sub-folder. Those that lie in `folder` itself are under ""."""
    groups = defaultdict(list)
    for path in pictures:
        parts = path.relative_to(folder).parts
        groups[parts[0] if len(parts) > 1 else ""].append(path)
    return dict(groups)


def detect_kind(folder: Path, groups: dict[str, list[Path]]) -> str:
    folders = [name for name in groups if name]
    if len(folders) < 2:
        return "domain"
    if len(folders) > 2:
        return "classes"
    first, second = ({_stem(folder / name, path) for path in groups[name]} for name in folders)
    if 2 * len(first & second) <= min(len(first), len(second)):
        return "classes"
    if is_like_a_pair(folders):
        return "pairs"
    raise Error(
        f"the files of {listing(folders)} have the same names, so they could be pairs or two "
        "classes.",
        cure='Say which, with kind="pairs" or "classes" (--kind).',
        path=folder,
    )


def is_mask_folder(name: str) -> bool:
    words = set(key_names.words(name))
    return key_names.like_a_mask(name) or bool(words & {"annotations", "trimaps"})


def is_second_of_pair(name: str) -> bool:
    return is_mask_folder(name) or bool(set(key_names.words(name)) & _SECOND)


def is_like_a_pair(folders: list[str]) -> bool:
    if len(folders) != 2 or {name.lower() for name in folders} == {"a", "b"}:
        return False
    first, second = sorted(folders, key=is_second_of_pair)
    first_words = set(key_names.words(first))
    is_named_after_first = first_words < set(key_names.words(second))  # As "train_masks" is.
    return is_second_of_pair(second) and (is_named_after_first or bool(first_words & _FIRST))


def _stem(folder: Path, path: Path) -> str:
    """What two files of a pair have in common: 0001x4.png goes with 0001.PNG."""
    return _TAIL.sub("", str(path.relative_to(folder).with_suffix("")).lower())


def paired(
    folder: Path, groups: dict[str, list[Path]], left_out: LeftOut
) -> tuple[list[str], list[tuple[Path, Path]]]:
    """The two folders' names, input before target, and their files matched by name."""
    folders = sorted(filter(None, groups), key=is_second_of_pair)
    if len(folders) != 2:
        cause = f"pairs need exactly two sub-folders of images, not {listing(folders)}."
        raise Error(cause, cure="Name the folder that holds the two.", path=folder)
    stems: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for side, name in enumerate(folders):
        for path in groups[name]:
            stems[_stem(folder / name, path)][side].append(path)
    pairs = []
    for first, second in stems.values():
        if len(first) == len(second) == 1:
            pairs.append((first[0], second[0]))
        else:
            why = "several files have its name" if first and second else "it has no partner"
            left_out += [(path, why) for path in first + second]
    if not pairs:
        cause = f"no file of {listing(folders)} has a namesake in the other."
        raise Error(cause, cure="Rename them.", path=folder)
    return folders, pairs
