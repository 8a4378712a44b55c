"""`convert`, and what it returns."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tfrkit import layouts
from tfrkit._util.progress import progress_bar
from tfrkit.conversion import class_lists, folder_layouts, folders, kind_checks, structure
from tfrkit.conversion.folder_layouts import UNLABELLED, Contents, Job
from tfrkit.conversion.folders import Groups
from tfrkit.conversion.photo_files import Photo, look_at
from tfrkit.errors import Error, counted, height_and_width, listing, one_of, printable, times, warn
from tfrkit.inference import key_names
from tfrkit.layouts import Image, Layout
from tfrkit.layouts.annotations import grey_level_fault
from tfrkit.records.paths import new_name
from tfrkit.writer import write_files

_MOST_FOR_A_REASON, _MOST_LINES = 5, 30


@dataclass(frozen=True, repr=False)
class Conversion:
    """`folders` has the classes in the order of their labels, or a pair's input and target.

    `splits` has the number of records in each, where the folder held several.
    """

    files: list[Path]
    layout: Layout
    records: int
    kind: str
    folders: list[str]
    changes: dict[str, int]
    left_out: list[tuple[Path, str]]
    splits: dict[str, int] = field(default_factory=dict)

    def __repr__(self) -> str:
        more = f" and {len(self.files) - 1} more" if len(self.files) > 1 else ""
        lines = [f"Wrote {counted(self.records, 'record')} to {self.files[0]}{more}."]
        if self.splits:
            sizes = ", ".join(f'"{name}" {count:,}' for name, count in self.splits.items())
            lines.append(f"Splits: {sizes}. Load one from {self.files[0].parent} with split=.")
        if self.kind == "classes" and not self.folders:
            lines.append("The labels are stored as they are, since some are fractions.")
        elif self.kind == "classes":
            lines.append(f"Labels from 0: {listing(self.folders)}.")
        elif self.kind == "pairs":
            parts = zip(self.layout.pictures, self.folders, strict=True)
            lines.append(f"""Pairs: {", ".join(f'{p.name} from "{name}"' for p, name in parts)}.""")
        else:
            lines.append("One unpaired domain.")
        image = next(picture for picture in self.layout.pictures if isinstance(picture, Image))
        low, high = (f"{end:g}".replace("-", "−") for end in image.value_range)
        resized = f", resized to {times(image.resize)}" if image.resize else ""
        lines.append(f"Images load with values from {low} to {high}{resized}.")
        lines += [f"{counted(count, 'image')} {what}." for what, count in self.changes.items()]
        return "\n".join(map(printable, [*lines, *self._left_out_lines()]))

    def _left_out_lines(self) -> Iterator[str]:
        by_reason = defaultdict(list)
        for path, why in self.left_out:
            by_reason[why].append(f"Left out {path}: {why}")
        shown = [line for lines in by_reason.values() for line in lines[:_MOST_FOR_A_REASON]]
        yield from shown[:_MOST_LINES]
        if rest := len(self.left_out) - len(shown[:_MOST_LINES]):
            yield f"And {rest:,} more; the result's left_out has them all."


def convert(
    folder: str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    kind: str | None = None,
    resize: tuple[int, int] | None = None,
    shards: int = 1,
    compression: str | None = None,
    progress: bool | None = None,
    classes: Sequence[str] | None = None,
    labels: Any = None,
    columns: tuple[str | int, str | int] | None = None,
) -> Conversion:
    """Write a folder of images to the new TFRecord file `path`, and list what was left out.

    Of a folder of splits, `path` becomes a folder with a file for each, for `load`'s `split`.

    Args:
        kind: "classes" (a sub-folder for each), "pairs" (two sub-folders whose files share their
            names) or "domain". By default, what the folder looks like; a table of labels among
            or beside the images is then an error, unless it is passed as `labels`.
        resize: (height, width) to store the images at. Of a pair, the larger one's.
        shards, compression, progress: as for `write`.
        classes: the classes' names in the order of their labels. By default, sorted.
        labels: a CSV file, a DataFrame, or a dict from file name to class. A name may have or lack
            a folder and an extension. A split that has no rows, such as test/, is labelled −1.
        columns: the table's columns of file names and of labels, by title or by number from 1.
            They are needed only if the table has others that could be meant.
    """
    top = Path(folder).expanduser() if isinstance(folder, str | os.PathLike) else None
    if top is None or not os.path.isdir(top):
        raise Error("no such folder.", cure="Name the folder that holds the images.", path=folder)
    if kind is not None:
        one_of("kind", kind, folders.KINDS)
    if (given := class_lists.checked_classes(classes)) and kind not in (None, "classes"):
        raise Error(f'classes is for kind="classes", not "{kind}".')
    table = None
    if labels is not None:
        if kind not in (None, "classes"):
            raise Error(f'labels is for kind="classes", not "{kind}".')
        # pandas takes a while to import, and only a table needs it.
        from tfrkit.conversion.table_cells import read_table
        from tfrkit.conversion.table_labels import contents_from_table

        kind, table = "classes", read_table(labels)
    elif columns is not None:
        raise Error("columns names the columns of a table.", cure="Pass that as labels (--labels).")
    is_folder = isinstance(path, str | os.PathLike) and (
        os.path.isdir(path) or os.fspath(path).endswith(os.sep)
    )
    name = os.path.expanduser(os.fspath(path)) if is_folder else new_name(path)
    job = Job(top, None if resize is None else height_and_width("resize", resize), [])
    photos = _readable_photos(job, progress)
    groups = _groups(job, list(photos), kind, has_table=table is not None)
    if len(groups) == 1:
        new_name(path)  # Only splits can go into a folder.
    is_told = bool(kind or given)
    kind = kind or ("classes" if given else _detect_kind(job, groups))
    if not is_told:
        kind_checks.refuse_to_lose_labels(job, kind, groups)
    if table:
        names, contents = contents_from_table(job, groups, photos, table, columns, given)
    else:
        names, contents = _contents(job, kind, groups, photos, given)

    split_names = structure.names_of_splits(list(groups))
    splits = {split_names[split]: contents.below(split) for split in groups}
    files = {
        os.path.join(name, f"{split}.tfrecords") if len(splits) > 1 else name: map(
            contents.example, members
        )
        for split, members in splits.items()
    }
    try:
        written = write_files(files, contents.layout, shards, compression, progress, replace=False)
    except BaseException:
        if len(splits) > 1 and not is_folder:
            with suppress(OSError):
                os.rmdir(name)
        raise
    if not is_told:
        kind_checks.warn_of_doubtful_kind(job, kind, groups)
    if fault := grey_level_fault("mask", job.mask_values):
        warn(f"{written[0]}: {fault.cause} {fault.cure}")
    # A domain's layout is as `load` infers it, without the note of the size.
    layout = layouts.domain(*job.resize) if kind == "domain" and job.resize else contents.layout
    sizes = {split: len(members) for split, members in splits.items()}
    result = Conversion(
        written, layout, sum(sizes.values()), kind, names, dict(job.changes), sorted(job.left_out)
    )
    return replace(result, splits=sizes) if len(splits) > 1 else result


def _readable_photos(job: Job, progress: bool | None) -> dict[Path, Photo]:
    photos, files = {}, list(folders.files_in(job.folder, job.left_out))
    with progress_bar(files, show=progress, label="Look", unit=" files", delay=0.5) as bar:
        for file in bar:
            try:
                photos[file] = look_at(file)
            except Error as error:
                job.left_out.append((file, error.message))
    if not photos:
        example = " {}: {}.".format(*job.left_out[0]) if job.left_out else ""
        cause = f"holds no image that can be read.{example}"
        raise Error(cause, cure="Check the folder.", path=job.folder)
    return photos


def _groups(job: Job, images: list[Path], kind: str | None, has_table: bool) -> Groups:
    top = (
        job.folder
        if kind == "domain"
        else structure.without_wrappers(job.folder, images, job.left_out)
    )
    images = [image for image in images if image.is_relative_to(top)]
    groups = folders.by_folder(top, images)
    if has_table:
        splits = structure.split_names_beside_a_table(top, images)
    else:
        splits = structure.split_names(top, images, kind)
    if not splits:
        return {top: groups}
    job.left_out += [(file, "not in a split") for file in groups.get("", [])]
    inner = {name: structure.inside_of_split(top / name, groups[name]) for name in splits}
    return {inner[name]: folders.by_folder(inner[name], groups[name]) for name in splits}


def _detect_kind(job: Job, groups: Groups) -> str:
    """That of the split with the most sub-folders: a test set often has no classes."""
    folder = max(groups, key=lambda folder: len(groups[folder]))
    names = [name for name in groups[folder] if name]
    annotated = structure.annotation_format(path for path, _ in job.left_out)
    are_images = any(
        key_names.like_a_picture(x) or key_names.like_a_mask(x) or structure.is_split_name(x)
        for x in names
    )
    if annotated and not folders.is_like_a_pair(names) and (len(names) < 2 or are_images):
        raise Error(
            f"this is a {annotated[0]} dataset (see {annotated[1].name}), and its annotations "
            "would be lost.",
            cure="Write it with tfrkit.write, as in docs/annotations.md. For the images alone, "
            'pass kind="domain" (--kind domain).',
            path=job.folder,
        )
    return folders.detect_kind(folder, groups[folder])


def _contents(
    job: Job, kind: str, groups: Groups, photos: dict[Path, Photo], given: list[str] | None
) -> tuple[list[str], Contents]:
    """The sub-folders that are used, and the examples of all splits in one layout."""
    if kind == "domain":
        files = sorted(
            file for split in groups.values() for group in split.values() for file in group
        )
        return [], folder_layouts.domain(job, [photos[file] for file in files])
    if kind == "classes":
        return _classes(job, groups, photos, given)
    pairs, names = [], list[str]()
    for folder, split in groups.items():
        job.left_out += [(file, "not in a sub-folder") for file in split.pop("", [])]
        names, found = folders.paired(folder, split, job.left_out)
        pairs += [(photos[first], photos[second]) for first, second in found]
    return names, folder_layouts.pairs(job, names, pairs)


def _classes(
    job: Job, groups: Groups, photos: dict[Path, Photo], given: list[str] | None
) -> tuple[list[str], Contents]:
    unlabelled = [
        x
        for x in groups
        if len(groups) > 1
        and all(not name or key_names.like_a_picture(name) or name == x.name for name in groups[x])
    ]
    labelled = {folder: split for folder, split in groups.items() if folder not in unlabelled}
    for folder, split in labelled.items():
        job.left_out += [(file, "not in a sub-folder") for file in split.pop("", [])]
        for entry in folder.iterdir():
            if entry.is_dir() and entry.name not in split and entry not in dict(job.left_out):
                job.left_out.append((entry, "no image in it, so no class"))
    if not any(labelled.values()):
        cause = "has no sub-folder of images to be a class."
        raise Error(cause, cure='Try kind="domain".', path=job.folder)
    classes, labels = class_lists.labels_for(
        {x: list(split) for x, split in labelled.items()}, given
    )
    if len(groups) == 1 and not given:
        class_lists.warn_of_other_splits(next(iter(groups)), classes)
    members: list[tuple[Photo, float]] = [
        (photos[file], labels[name] if folder in labelled else UNLABELLED)
        for folder, split in groups.items()
        for name, files in split.items()
        for file in files
    ]
    for folder in unlabelled:
        count = sum(map(len, groups[folder].values()))
        job.changes[f'of "{folder.name}" labelled −1, as it has no class folders'] = count
    return classes, folder_layouts.classes(job, members, classes)
