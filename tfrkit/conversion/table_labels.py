"""Giving each image the label in its row of a table, and accounting for those that get none."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from pathlib import Path

from tfrkit.conversion import class_lists, folder_layouts
from tfrkit.conversion.folder_layouts import UNLABELLED, Contents, Job
from tfrkit.conversion.folders import Groups
from tfrkit.conversion.image_names import ImageNames
from tfrkit.conversion.photo_files import Photo
from tfrkit.conversion.structure import names_of_splits, split_words
from tfrkit.conversion.table_cells import SEVERAL_VALUES, Table
from tfrkit.conversion.table_columns import Entry, entries_of
from tfrkit.errors import Error, counted, listing, located, suggestion, warn

_NUMBER = re.compile(r"[-+]?(\d{1,18}\.?\d*|\.\d+)(e[-+]?[01]?\d)?", re.IGNORECASE | re.ASCII)
_WITH_COMMA = re.compile(r"[-+]?\d[\d.\s]*(,[\d.]+)+")
_NO_NUMBER = {"na", "n/a", "#n/a", "nan", "null", "none", "?", "-"}
_MOST_CLASS_NUMBERS = 1000


def contents_from_table(
    job: Job,
    groups: Groups,
    photos: Mapping[Path, Photo],
    table: Table,
    columns: object,
    given: list[str] | None,
) -> tuple[list[str], Contents]:
    """Return the classes, and the examples of all splits. A split with no label is a test set."""
    split_names = names_of_splits(list(groups))
    split_of = {
        file: split_names[folder]
        for folder, split in groups.items()
        for files in split.values()
        for file in files
    }
    names = ImageNames(job.folder, split_of)
    with located(table.name):
        entries, title = entries_of(table, names, columns)
        entries = _without_missing_numbers(entries)
        rows_of, strays = _rows_of_images(entries, names, split_of, table.name)
        labelled = [entry for rows in rows_of.values() for entry in rows if entry.label]
        splits = {split_of[file] for file, rows in rows_of.items() if any(x.label for x in rows)}
        _require_training_labels(splits, set(split_of.values()))
        classes, values = _classes_and_values(labelled, given, job)

        members: list[tuple[Photo, float]] = []
        lacking, conflicts = [], {}
        for file, split in split_of.items():
            rows = [entry for entry in rows_of.get(file, []) if entry.label]
            if split not in splits:
                members.append((photos[file], UNLABELLED))
                job.changes[f'of "{split}" labelled −1, as the table gives it no labels'] += 1
            elif not rows:
                lacking.append(file)
            elif len({values[entry.label] for entry in rows}) > 1:
                conflicts[file] = " and ".join(f'"{x.label}" in row {x.row:,}' for x in rows[:4])
            else:
                members.append((photos[file], values[rows[0].label]))
        _require_one_label_each(conflicts, len(rows_of))

    if title:
        count = sum(split_of[photo.path] in splits for photo, _ in members)
        job.changes[f'labelled from the column "{title}"'] = count
    _account_for(job, table.name, strays, lacking, conflicts)
    return classes, folder_layouts.classes(job, members, classes)


def _without_missing_numbers(entries: list[Entry]) -> list[Entry]:
    """Among numbers, "NA" is no label. Among names it may be a class."""
    others = {x.label.lower() for x in entries if x.label and not _NUMBER.fullmatch(x.label)}
    if not others <= _NO_NUMBER:
        return entries
    return [x._replace(label="") if x.label.lower() in others else x for x in entries]


def _rows_of_images(
    entries: list[Entry], names: ImageNames, split_of: Mapping[Path, str], table: str
) -> tuple[dict[Path, list[Entry]], list[Entry]]:
    """Return the rows of each image that has any, and the rows that have no image."""
    found = names.of_column([entry.name for entry in entries])
    # If the splits each number their files from 0, a bare name can only be meant for one split.
    if any(len({split_of[file] for file in files}) > 1 for files in found):
        meant = _splits_meant(table, set(split_of.values()))
        found = [
            [file for file in files if split_of[file] in meant or _names_a_folder(entry)]
            for entry, files in zip(entries, found, strict=True)
        ]
    rows_of, strays = defaultdict(list), []
    for entry, files in zip(entries, found, strict=True):
        if len(files) > 1:
            raise Error(
                f'"{entry.name}" in row {entry.row:,} could be {listing(files, 3)}.',
                cure="Give the names in the table their folders and extensions.",
            )
        if files:
            rows_of[files[0]].append(entry)
        else:
            strays.append(entry)
    if not rows_of:
        raise Error(
            f"the images have the names in the table, but not its folders: row {entries[0].row:,} "
            f'has "{entries[0].name}", and the first image is {next(iter(split_of))}.',
            cure="Check that the table is for this folder.",
        )
    return rows_of, strays


def _names_a_folder(entry: Entry) -> bool:
    return "/" in entry.name.replace("\\", "/").removeprefix("./")


def _splits_meant(table: str, splits: Collection[str]) -> list[str]:
    """Return the splits that the table is named for, or else all but the test set."""
    named = [split for split in splits if split_words(split) & split_words(Path(table).stem)]
    return named or [split for split in splits if split_words(split) != split_words("test")]


def _require_training_labels(labelled: Collection[str], splits: Collection[str]) -> None:
    training = [split for split in splits if split_words(split) == split_words("train")]
    if not labelled:
        raise Error("every row that names an image has an empty label.", cure="Fill them in.")
    if training and not set(training) & set(labelled):
        raise Error(
            f"the table has labels for {listing(sorted(labelled))}, but none for "
            f"{listing(sorted(training))}.",
            cure="Pass the table of the training images. Join several tables with pandas.concat.",
        )


def _classes_and_values(
    entries: Sequence[Entry], given: list[str] | None, job: Job
) -> tuple[list[str], dict[str, float]]:
    """Return the classes in order, and the number to store for each label as it is written."""
    labels = Counter(entry.label for entry in entries)
    if SEVERAL_VALUES in labels:
        cure = "Write them with tfrkit.write, and a Values feature."
        raise Error("an image has a list of labels, and convert stores only one.", cure=cure)
    not_numbers = [label for label in labels if not _NUMBER.fullmatch(label)]
    if not given and not not_numbers:
        return _numbered(labels)
    are_mostly_numbers = 2 * len(not_numbers) < len(labels)
    if not given and (are_mostly_numbers or all(map(_WITH_COMMA.fullmatch, not_numbers))):
        row = next(entry.row for entry in entries if entry.label == not_numbers[0])
        raise Error(
            f'the labels look like numbers, but "{not_numbers[0]}" in row {row:,} is not one.',
            cure="Write numbers like -1234.5, and leave a missing label empty. If the labels are "
            "the names of classes, list them in classes= (--classes).",
        )

    # "Cat" is "cat", in the commoner spelling. But "A" and "a" are usually two classes.
    spellings = given or [label for label, _ in labels.most_common()]
    by_key: dict[str, str] = {}
    for spelling in spellings:
        by_key.setdefault(_key(spelling), spelling)
    classes = given or sorted(by_key.values(), key=Path)
    if not given:
        _warn_of_near_spellings(classes)
    numbers = {name: number for number, name in enumerate(classes)}
    values: dict[str, float] = {}
    for label, count in labels.items():
        name = label if label in numbers else by_key.get(_key(label))
        if name is None:
            cure = suggestion(label, classes) or "Add every label of the table."
            raise Error(f'classes lacks "{label}", whose images would be lost.', cure=cure)
        if name != label:
            job.changes[f'labelled "{label}", which is taken as "{name}"'] = count
        values[label] = numbers[name]
    return classes, values


def _warn_of_near_spellings(classes: Sequence[str]) -> None:
    alike = defaultdict(list)
    for name in classes:
        letters = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())
        alike[letters if len(letters) > 2 else name].append(name)
    for names in alike.values():
        if len(names) > 1:
            warn(
                f"The labels {listing(names)} are taken for different classes. If they are one, "
                "spell them alike in the table."
            )


def _key(label: str) -> str:
    return label if len(label) == 1 else class_lists.plain(label)


def _numbered(labels: Collection[str]) -> tuple[list[str], dict[str, float]]:
    """Keep class numbers and fractions. Codes such as −1 or 4711 are numbered again, from 0."""
    numbers = {label: Decimal(label) for label in labels}
    distinct = sorted(set(numbers.values()))
    if any(number != int(number) for number in distinct):
        return [], {label: float(number) for label, number in numbers.items()}
    codes = [int(number) for number in distinct]
    if codes[0] >= 0 and codes[-1] < max(_MOST_CLASS_NUMBERS, 2 * len(codes)):
        codes = list(range(codes[-1] + 1))
    places = {code: place for place, code in enumerate(codes)}
    return list(map(str, codes)), {label: places[int(x)] for label, x in numbers.items()}


def _require_one_label_each(conflicts: Mapping[Path, str], images: int) -> None:
    if 2 * len(conflicts) > images:
        file, labels = next(iter(conflicts.items()))
        raise Error(
            f"{len(conflicts):,} of {counted(images, 'image')} have rows with different labels: "
            f"{file} is {labels}.",
            cure="Keep one row for each image. For several labels or boxes, use tfrkit.write.",
        )


def _account_for(
    job: Job, table: str, strays: list[Entry], lacking: list[Path], conflicts: Mapping[Path, str]
) -> None:
    """Count and name what was left out: in the result, and in a warning that a script shows."""
    if Path(table).is_file():  # It may lie among the images, and was not left out.
        job.left_out[:] = [x for x in job.left_out if x[0].resolve() != Path(table).resolve()]
    missing = [entry.name or f"(row {entry.row})" for entry in strays]
    job.left_out += [(Path(name), "a row names it, but there is no such image") for name in missing]
    job.left_out += [(file, "the table has no label for it") for file in lacking]
    job.left_out += [(file, f"it is {labels}") for file, labels in conflicts.items()]
    kinds = {
        "named in the table, but not found": missing,
        "left out, with no label in the table": [job.name(file) for file in lacking],
        "left out, with conflicting rows": [job.name(file) for file in conflicts],
    }
    said = []
    for what, names in kinds.items():
        if names:
            job.changes[what] = len(names)
            said.append(f"{counted(len(names), 'image')} {what}: {listing(names, 3)}.")
    if said:
        warn(f"{table}: {' '.join(said)} The result's left_out has them all.")
