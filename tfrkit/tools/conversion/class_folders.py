"""A folder for each class, and the signs that folders are something else."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from tfrkit._records.split_files import is_training, split_words
from tfrkit._util.errors import Error, listing
from tfrkit.tools.conversion import pair_folders
from tfrkit.tools.conversion.folders import Folder, refusal, refuse_inner_splits
from tfrkit.tools.conversion.names import (
    is_container,
    letter_words,
    may_hold_masks,
    names_a_mask_class,
    plain,
    role_of,
)
from tfrkit.tools.conversion.table import ImageRow, Table

SAY_CLASSES = 'If the folders are classes, pass kind="classes" (--kind classes).'


def table_of_classes(
    root: Folder, splits: Mapping[str, Folder], given: list[str], is_told: bool
) -> Table:
    """`splits` starts with the training split. `is_told`: the user says that these are classes."""
    names = {split: [x.name for x in folder.folders] for split, folder in splits.items()}
    if max(map(len, names.values())) < (1 if is_told else 2):
        cause = "it has no sub-folders for classes or pairs, so its images have no labels."
        cure = 'Pass them as labels= (--labels). If there are none, pass kind="domain" (--kind).'
        raise refusal(root, cause, cure)
    for split, folder in splits.items():
        if given or not is_told:
            refuse_inner_splits(root, folder.folders)
        if not is_told and (doubt := next(_doubts(root, split, folder, names), "")):
            raise refusal(root, doubt, SAY_CLASSES)

    classes = given or _classes_in_order(list(names.values()))
    if "" in splits and not given:
        _require_numbers_of_other_splits(root.path, classes)
    spellings = {plain(name): name for name in classes} | {name: name for name in classes}
    rows = []
    for split, folder in splits.items():
        for inner in folder.folders:
            label = spellings.get(inner.name) or spellings.get(plain(inner.name), inner.name)
            rows += [ImageRow(image, root.name_of(image), label, split) for image in inner.images]
        if not folder.folders:
            rows += [ImageRow(image, root.name_of(image), "", split) for image in folder.images]
    return Table(str(root.path), "label", rows, classes)


def _classes_in_order(names_in_splits: Sequence[Sequence[str]]) -> list[str]:
    """Take "Cat" for "cat", as the first split spells it, unless one split has both."""
    is_loose = all(len(set(map(plain, names))) == len(names) for names in names_in_splits)
    spellings: dict[str, str] = {}
    for names in names_in_splits:
        for name in names:
            spellings.setdefault(plain(name) if is_loose else name, name)
    return sorted(spellings.values())


def _doubts(root: Folder, split: str, folder: Folder, names: dict[str, list[str]]) -> Iterator[str]:
    """Yield each reason why the sub-folders of one split may not be its classes."""
    own, first = names[split], next(split for split in names if names[split])
    known = set(map(plain, names[first]))
    if (own and known.isdisjoint(map(plain, own))) or (not own and plain(split) in known):
        yield f'"{split}" does not hold the classes of "{first}", but {listing(own, 5)}.'
    is_in_a_split = is_training(first)  # Not if those above are positive_test and the like.
    named_splits = list(filter(None, map(split_words, own)))
    for inner in folder.folders:
        is_a_vehicle = "train" in letter_words(inner.name) and named_splits == [{"tra"}]
        if split_words(inner.name) and not is_in_a_split and (inner.folders or not is_a_vehicle):
            yield f'"{inner.name}" may be a split, and not a class.'
        if may_hold_masks(inner.name) and pair_folders.holds_masks(inner):
            yield f'"{inner.name}" may hold masks, and not a class.'
        if is_container(inner.name):
            yield f'"{inner.name}" may be a part of the data, and not a class.'
        stems = [os.path.splitext(image)[0] for image in inner.images]
        scenes = {pair_folders.ROLE_AT_THE_END.sub("", stem) for stem in stems}
        masks = [x.path for x in inner.below() if may_hold_masks(x.name)]
        if 3 * len(scenes) <= 2 * len(inner.images):  # As with 1.jpg and 1.png, or 1_mask.png.
            masks += inner.images[-1:]
        if masks:
            yield f'"{root.name_of(masks[0])}" may belong to a pair, and not to a class.'
    below = Counter(plain(x.name) for inner in folder.folders for x in inner.folders)
    if len(shared := [name for name, count in below.items() if count > 1]) > 1:
        yield f"two levels may be the classes: {listing(own, 5)}, or {listing(shared, 5)}."

    if any(map(names_a_mask_class, own)):
        return
    # Classes that each number their files from 0 have matching names too.
    matching = pair_folders.in_order(pair_folders.with_matching_names(folder.folders))
    alike = f"the files of {listing((inner.name for inner in matching), 5)} have the same names"
    roles = {role_of(inner.name) for inner in matching} - {""}
    if len(own) == len(matching) == 2:
        yield (
            f"{alike}, so they could be pairs or two classes. If the first holds inputs and the "
            'second their targets, pass kind="pairs" (--kind pairs).'
        )
    are_named = roles > {"input"} or (not split and roles - {"input", "photo"})
    if are_named or len(set(map(pair_folders.holds_masks, matching))) > 1:
        yield f"{alike}, so some may be the masks or targets of others."
    if any(pair_folders.show_the_same(*pair) for pair in pairwise(matching[:10])):
        yield f"{alike}, and show the same scenes."


def _require_numbers_of_other_splits(path: Path, classes: list[str]) -> None:
    """A split that is converted by itself must number its classes as the others would."""
    path = path.resolve()
    if path.parent.name == path.name:  # As in train/train.
        path = path.parent
    if not split_words(path.name):
        return
    splits = [x for x in path.parent.glob("*/") if split_words(x.name)]
    lists = []
    for split in sorted(splits, key=lambda x: (not is_training(x.name), x)):
        inside = split / split.name if os.path.isdir(split / split.name) else split
        names = [x.name for x in inside.glob("[!.@]*/") if any(x.glob("[!.]*"))]
        if not set(map(plain, classes)).isdisjoint(map(plain, names)):
            lists.append(names)
    together = _classes_in_order([*lists, classes])
    if list(map(plain, together[: len(classes)])) != list(map(plain, classes)):
        cause = f"by itself, it would number its classes otherwise than the rest of {path.parent}."
        cure = f"Convert that folder, or pass classes={together} (--classes) for each split."
        raise Error(cause, cure=cure, path=path)
