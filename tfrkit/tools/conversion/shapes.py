"""The shapes of folder that make a table by themselves. Any other is refused.

They are class folders, two folders with matching names, and a domain, each with or without a level
of splits above.
"""

import re
from contextlib import suppress
from pathlib import Path

from tfrkit._inference.key_names import like_a_picture
from tfrkit._records.split_files import is_training, split_words
from tfrkit._util.errors import Error, counted, listing
from tfrkit.tools.conversion.class_folders import SAY_CLASSES, table_of_classes
from tfrkit.tools.conversion.folders import Folder, refusal, refuse_inner_splits, rows_of_images
from tfrkit.tools.conversion.names import is_container, is_target, plain
from tfrkit.tools.conversion.pair_folders import are_named_as_a_pair, table_of_pairs
from tfrkit.tools.conversion.table import SKIP, Table

_CYCLE_GAN = re.compile(r"(train|val|test)_?[ab]", re.IGNORECASE)
_ANNOTATIONS = {
    ".json": ("COCO", re.compile(rb'"(bbox|segmentation|iscrowd)"\s*:')),
    ".xml": ("Pascal VOC", re.compile(rb"<bndbox>")),
    ".txt": ("YOLO", re.compile(rb"\A\s*\d+(\s+[01]\.\d+){4}")),
}
_FILES_TRIED = 20
_MAY_HOLD_LABELS = re.compile(r"(?!\.|.*(credit|licen[cs]e|submission)).*\.[ct]sv", re.IGNORECASE)


def table_of_folder(
    root: Folder, others: list[Path], kind: str | None, classes: list[str], skip_unusable: bool
) -> Table:
    """`others` are the files below the folder that are not images."""
    top = root.unwrapped()
    if kind is None and are_named_as_a_pair(top):
        kind = "pairs"
    elif kind is None and top.folders and all(_CYCLE_GAN.fullmatch(x.name) for x in top.folders):
        kind = "domain"
    if kind == "domain":
        refuse_inner_splits(root, top.splits() or [top])
        return Table(str(root.path), "", rows_of_images(root))

    splits = sorted(top.splits(), key=lambda split: not is_training(split.name))
    are_roles = len({is_target(split.name) for split in splits}) > 1  # As train_masks/ is.
    are_classes = {plain(split.name) for split in splits} <= set(map(plain, classes))
    if are_roles or are_classes or (kind and not any(split.folders for split in splits)):
        splits = []
    insides = {split.name: _inside_of(split) for split in splits} or {"": top}
    fullest = max(insides.values(), key=lambda folder: len(folder.folders))
    if kind == "pairs" or (kind is None and are_named_as_a_pair(fullest)):
        table = table_of_pairs(root, insides)
    elif kind:
        table = table_of_classes(root, insides, classes, is_told=True)
    else:
        _refuse_annotations(root, fullest, others)
        table = table_of_classes(root, insides, classes, is_told=False)
        beside = {*top.path.parents, top.path, *(folder.path for folder in insides.values())}
        _refuse_other_labels(root, table, [file for file in others if file.parent in beside])

    placed = {row.image for row in table.rows} | {path for path, _ in table.unusable}
    placed |= {Path(row.value) for row in table.rows if table.has_pairs}
    strays = [image for image in root.images if image not in placed]
    if strays and not skip_unusable:
        names = listing(map(root.name_of, strays), 5)
        cause = f"no class or pair has {counted(len(strays), 'image')}: {names}."
        raise refusal(root, cause, f"Move them, or {SKIP}.")
    table.unusable += [(image, "it lies in no folder of a class or a pair") for image in strays]
    return table


def _inside_of(split: Folder) -> Folder:
    """An archive of one split often unpacks as train/train, or test/images."""
    if len(split.folders) != 1 or split.folders[0].images != split.images:
        return split
    (inner,) = split.folders
    same_split = {"unl", *split_words(split.name)}  # As in test/unlabelled.
    is_plain = is_container(inner.name) or split_words(inner.name) & same_split
    is_wrapper = inner.name == split.name or (is_plain and not is_target(inner.name))
    return _inside_of(inner) if is_wrapper else split


def _refuse_other_labels(root: Folder, table: Table, files: list[Path]) -> None:
    for file in files:
        if _MAY_HOLD_LABELS.fullmatch(file.name):
            from tfrkit.tools.conversion.given_tables import contradicts  # It imports pandas.

            if contradicts(file, root, table.rows):
                cause = f"{file} may hold labels or splits that the folders do not give."
                cure = f"To use them, pass that file as labels= (--labels). {SAY_CLASSES}"
                raise Error(cause, cure=cure, path=root.path)


def _refuse_annotations(root: Folder, folder: Folder, others: list[Path]) -> None:
    names = [inner.name for inner in folder.folders]
    if len(names) > 1 and not any(like_a_picture(name) or split_words(name) for name in names):
        return  # These are class folders, as in Stanford Dogs.
    for suffix, (format, sign) in _ANNOTATIONS.items():
        for file in [x for x in others if x.suffix.lower() == suffix][:_FILES_TRIED]:
            with suppress(OSError):
                if file.is_file() and sign.search(file.read_bytes()):
                    raise Error(
                        f"this is a {format} dataset (see {file.name}), and its annotations would "
                        "be lost.",
                        cure="Write it with tfrkit.write, as in docs/annotations.md. For the "
                        'images alone, pass kind="domain" (--kind domain).',
                        path=root.path,
                    )
