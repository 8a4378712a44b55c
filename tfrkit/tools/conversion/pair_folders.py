"""Two folders whose files have matching names: images with masks, or with target images."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

import numpy as np

from tfrkit._records.split_files import split_words
from tfrkit._util.errors import Error, listing
from tfrkit.tools.conversion.folders import Folder, refusal, refuse_inner_splits
from tfrkit.tools.conversion.names import is_target, letter_words, may_hold_masks, plain, role_of
from tfrkit.tools.conversion.photo_files import MASK_RULE, has_class_numbers, opened
from tfrkit.tools.conversion.table import ImageRow, Table

ROLE_AT_THE_END = re.compile(r"[_\-. ](mask|seg|label|gt|lr|hr)$", re.IGNORECASE)
_TAIL = re.compile(rf"{ROLE_AT_THE_END.pattern}|[_\-. ](low|high|bg|cp)$|[_\-. ]?x\d$")
_LOOKED_AT, _FEW_COLOURS, _FEWEST_COLOURS = 12, 32, 8


class _Look(NamedTuple):
    """What tells a folder of masks from one of photos, in a sample of its files."""

    is_drawn: bool
    has_numbers: bool
    colours: int
    area: int


def in_order(folders: Sequence[Folder]) -> list[Folder]:
    """Return the inputs before the targets, as far as their names tell."""
    return sorted(folders, key=lambda x: (is_target(x.name), role_of(x.name) != "input"))


def _by_scene(folder: Folder) -> dict[str, list[Path]]:
    """Group the files by what a pair has in common: 0001x4.png goes with 0001.PNG."""
    stems = [plain(os.path.splitext(folder.name_of(image))[0]) for image in folder.images]
    scenes = [_TAIL.sub("", stem) for stem in stems]
    if len(set(scenes)) < len(set(stems)):  # As with box1.png and box2.png.
        scenes = stems
    groups = defaultdict(list)
    for scene, image in zip(scenes, folder.images, strict=True):
        groups[scene].append(image)
    return groups


def with_matching_names(folders: Sequence[Folder]) -> list[Folder]:
    """Return the folders most of whose files have a namesake in another."""
    scenes = {folder: _by_scene(folder) for folder in folders}
    counts = Counter(scene for own in scenes.values() for scene in own)
    shared = {x: {scene for scene in scenes[x] if counts[scene] > 1} for x in folders}
    matching = set().union(*(shared[x] for x in folders if 2 * len(shared[x]) > len(scenes[x])))
    return [folder for folder in folders if shared[folder] & matching]


def are_named_as_a_pair(folder: Folder) -> bool:
    if len(folder.folders) != 2:
        return False
    first, second = (inner.name for inner in in_order(folder.folders))
    is_named_after_first = letter_words(first) < letter_words(second)  # As "train_masks" is.
    is_input = role_of(first) == "input" or is_named_after_first
    are_a_and_b = split_words(first) and first.lower() == f"{second[:-1].lower()}a"
    are_named = (is_input and is_target(second)) or are_a_and_b
    return bool(are_named and with_matching_names(folder.folders))


def table_of_pairs(root: Folder, splits: Mapping[str, Folder]) -> Table:
    table, columns = Table(str(root.path), "", []), set()
    for split, folder in splits.items():
        refuse_inner_splits(root, folder.folders)
        names = [inner.name for inner in folder.folders]
        if len(names) == 2:
            columns.add(_add_pairs(table, root, split, *in_order(folder.folders)))
        elif split and len(names) < 2 and not any(map(is_target, names)):
            table.rows += [
                ImageRow(image, root.name_of(image), "", split) for image in folder.images
            ]
        else:
            cause = f"pairs need exactly two sub-folders of images, not {listing(names)}."
            raise refusal(root, cause)
    if len(columns) != 1:
        raise refusal(root, "its splits do not hold one kind of pair.")
    table.column = columns.pop()
    return table


def _add_pairs(table: Table, root: Folder, split: str, first: Folder, second: Folder) -> str:
    """Add the rows of one split, and return the column that their partners belong in."""
    ones, others = _by_scene(first), _by_scene(second)
    pairs = []
    for scene in {**ones, **others}:
        one, other = ones.get(scene, []), others.get(scene, [])
        if len(one) == len(other) == 1:
            pairs.append((one[0], other[0]))
        else:
            why = "several files have its name" if one and other else "it has no partner"
            table.unusable += [(path, why) for path in one + other]
    if not pairs:
        raise refusal(root, f'no file of "{first.name}" has a namesake in "{second.name}".')

    inputs, targets = (_look_of(files) for files in zip(*pairs, strict=True))
    column = _column_for(role_of(second.name), inputs, targets)
    if not column:
        cause = f'the pixels of "{second.name}" do not show whether it holds masks. {MASK_RULE}'
        raise refusal(root, cause)
    if column == "target" and inputs.area > 2 * targets.area:  # The smaller image is the input.
        first, second, pairs = second, first, [(other, one) for one, other in pairs]
    table.folders = table.folders or [first.name, second.name]
    table.rows += [ImageRow(one, root.name_of(one), str(other), split) for one, other in pairs]
    return column


def _look_of(files: Sequence[Path], most: int = _LOOKED_AT) -> _Look:
    looks = []
    for file in files[:: len(files) // most + 1]:
        with suppress(Error), opened(file) as picture:  # A bad file is reported later.
            step = max(picture.size) // 512 + 1
            pixels = np.atleast_3d(np.asarray(picture))[::step, ::step].astype(np.int64)
            codes = pixels @ 256 ** np.arange(pixels.shape[2])
            counts = np.sort(np.unique(codes, return_counts=True)[1])
            has_few_colours = counts[-_FEW_COLOURS:].sum() >= 0.95 * codes.size
            is_drawn = has_few_colours or (codes[:, 1:] == codes[:, :-1]).sum() >= 0.8 * codes.size
            area = picture.width * picture.height
            looks.append((is_drawn, has_class_numbers(picture), len(counts), area))
    drawn, numbers, colours, areas = zip(*looks or [(False, False, 0, 0)], strict=True)
    return _Look(median_high(drawn), median_high(numbers), max(colours), median_high(areas))


def holds_masks(folder: Folder) -> bool:
    look = _look_of(folder.images, 3)
    is_named = may_hold_masks(folder.name)
    is_exact = look.has_numbers and look.colours <= _FEWEST_COLOURS
    return look.is_drawn and look.colours > 1 and (is_named or is_exact)


def show_the_same(one: Folder, other: Folder) -> bool:
    """Whether files of one name resemble each other, as noisy copies do, and others do not."""
    ones, others, thumbnails = _by_scene(one), _by_scene(other), []
    for scene in sorted(ones.keys() & others.keys())[:_LOOKED_AT]:
        with suppress(Error), opened(ones[scene][0]) as first, opened(others[scene][0]) as second:
            small = [picture.convert("F").resize((8, 8)) for picture in (first, second)]
            thumbnails.append(np.array(small).reshape(2, -1))
    if len(thumbnails) < 5:
        return False
    firsts, seconds = np.swapaxes(thumbnails - np.mean(thumbnails, axis=2, keepdims=True), 0, 1)
    return bool(0 < np.std(firsts - seconds) < np.std(firsts - np.roll(seconds, 1, axis=0)) / 3)


def _column_for(role: str, inputs: _Look, targets: _Look) -> str:
    """Return "mask" or "target", or "" in doubt. `role` is what the targets' folder is called."""
    if role == "mask":
        could_be_classes = targets.is_drawn or targets.colours <= 2 * _FEW_COLOURS
        return "mask" if could_be_classes and targets.has_numbers else ""
    if role == "photo" or not targets.is_drawn or (inputs.is_drawn and role != "label"):
        return "target"
    if targets.has_numbers and targets.colours <= (
        _FEWEST_COLOURS if inputs.is_drawn else _FEW_COLOURS
    ):
        return "mask"
    return "" if targets.colours > 1 else "target"
