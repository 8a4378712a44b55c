"""`convert`, and what it returns."""

import os
from dataclasses import dataclass
from pathlib import Path

from tfrkit import layouts
from tfrkit._util.progress import progress_bar
from tfrkit.conversion import folder_layouts, folders
from tfrkit.conversion.folder_layouts import Examples, Job
from tfrkit.conversion.photo_files import Photo, look_at
from tfrkit.errors import Error, counted, height_and_width, listing, one_of, printable
from tfrkit.layouts import Layout
from tfrkit.records.paths import new_name
from tfrkit.writer import write_examples


@dataclass(frozen=True, repr=False)
class Conversion:
    """`folders` has the classes in the order of their labels, or a pair's input and target."""

    files: list[Path]
    layout: Layout
    records: int
    kind: str
    folders: list[str]
    changes: dict[str, int]
    left_out: list[tuple[Path, str]]

    def __repr__(self) -> str:
        more = f" and {len(self.files) - 1} more" if len(self.files) > 1 else ""
        lines = [f"Wrote {counted(self.records, 'record')} to {self.files[0]}{more}."]
        if self.kind == "classes":
            lines.append(f"Labels from 0: {listing(self.folders)}.")
        elif self.kind == "pairs":
            parts = zip(self.layout.pictures, self.folders, strict=True)
            lines.append(f"""Pairs: {", ".join(f'{p.name} from "{name}"' for p, name in parts)}.""")
        else:
            lines.append("One unpaired domain.")
        lines += [f"{counted(count, 'picture')} {what}." for what, count in self.changes.items()]
        lines += [f"Left out {path}: {why}" for path, why in self.left_out]
        return "\n".join(map(printable, lines))


def convert(
    folder: str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    kind: str | None = None,
    resize: tuple[int, int] | None = None,
    shards: int = 1,
    compression: str | None = None,
    progress: bool | None = None,
) -> Conversion:
    """Write a folder of images to the new TFRecord file `path`, and list what was left out.

    Args:
        kind: "classes" (a sub-folder for each), "pairs" (two sub-folders whose files share their
            names) or "domain". By default, what the folder looks like.
        resize: (height, width) to store the images at. Of a pair, the larger one's.
        shards, compression, progress: as for `write`.
    """
    top = Path(folder).expanduser() if isinstance(folder, str | os.PathLike) else None
    if top is None or not os.path.isdir(top):
        raise Error("no such folder.", cure="Name the folder that holds the pictures.", path=folder)
    if kind is not None:
        one_of("kind", kind, folders.KINDS)
    name = new_name(path)
    job = Job(top, None if resize is None else height_and_width("resize", resize), [])
    photos = _readable_photos(job, progress)
    groups = folders.by_folder(top, list(photos))
    kind = kind or folders.detect_kind(top, groups)
    names, (layout, examples) = _examples(job, kind, groups, photos)
    count = len(photos.keys() - dict(job.left_out)) // len(layout.pictures)
    written = write_examples(name, layout, examples, shards, compression, progress, replace=False)
    if kind == "domain" and job.resize:
        layout = layouts.domain(*job.resize)  # As `load` infers it, without the note of the size.
    return Conversion(written, layout, count, kind, names, dict(job.changes), sorted(job.left_out))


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
        cause = f"holds no picture that can be read.{example}"
        raise Error(cause, cure="Check the folder.", path=job.folder)
    return photos


def _examples(
    job: Job, kind: str, groups: dict[str, list[Path]], photos: dict[Path, Photo]
) -> tuple[list[str], tuple[Layout, Examples]]:
    """The sub-folders that are used, the layout, and the examples."""
    if kind == "domain":
        return [], folder_layouts.domain(job, list(photos.values()))
    job.left_out += [(file, "not in a sub-folder") for file in groups.pop("", [])]
    if kind == "pairs":
        names, pairs = folders.paired(job.folder, groups, job.left_out)
        return names, folder_layouts.pairs(job, names, [(photos[a], photos[b]) for a, b in pairs])
    if not groups:
        cause = "has no sub-folder of pictures to be a class."
        raise Error(cause, cure='Try kind="domain".', path=job.folder)
    for entry in job.folder.iterdir():
        if entry.is_dir() and entry.name not in groups and entry not in dict(job.left_out):
            job.left_out.append((entry, "no picture in it, so no class"))
    classes = {name: [photos[file] for file in files] for name, files in groups.items()}
    return list(groups), folder_layouts.classes(job, classes)
