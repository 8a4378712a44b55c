"""`convert`, and what it returns."""

import os
from dataclasses import dataclass
from pathlib import Path

from tfrkit import layouts
from tfrkit._util.progress import progress_bar
from tfrkit.conversion import folders, kinds, photos
from tfrkit.errors import Error, counted, height_and_width, listing, one_of, printable
from tfrkit.layouts.layout import Layout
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
        more = f" and {len(self.files) - 1} more" * (len(self.files) > 1)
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
    """Write a folder of pictures to the new TFRecord file `path`, and list what was left out.

    Args:
        kind: "classes" (a sub-folder for each), "pairs" (two sub-folders whose files share their
            names) or "domain". By default, what the folder looks like.
        resize: (height, width) to store the pictures at. Of a pair, the larger one's.
        shards, compression, progress: as for `write`.
    """
    if not isinstance(folder, str | os.PathLike) or not os.path.isdir(
        top := Path(folder).expanduser()
    ):
        raise Error("no such folder.", cure="Name the folder that holds the pictures.", path=folder)
    if kind is not None:
        one_of("kind", kind, folders.KINDS)
    name = new_name(path)
    job = kinds.Job(top, None if resize is None else height_and_width("resize", resize), [])
    seen = {}
    files = list(folders.files_in(top, job.left_out))
    with progress_bar(files, show=progress, label="Look", unit=" files", delay=0.5) as bar:
        for file in bar:
            try:
                seen[file] = photos.look_at(file)
            except Error as error:
                job.left_out.append((file, error.message))
    if not seen:
        example = f" {job.left_out[0][0]}: {job.left_out[0][1]}." if job.left_out else ""
        raise Error(
            f"holds no picture that can be read.{example}", cure="Check the folder.", path=top
        )
    groups = folders.by_folder(top, list(seen))
    kind = kind or folders.kind_of(top, groups)
    if kind != "domain":
        job.left_out += [(file, "not in a sub-folder") for file in groups.pop("", [])]
    if kind == "pairs":
        names, matched = folders.paired(top, groups, job.left_out)
        layout, examples = kinds.pairs(job, names, [(seen[a], seen[b]) for a, b in matched])
    elif kind == "classes":
        if not (names := list(groups)):
            raise Error(
                "has no sub-folder of pictures to be a class.", cure='Try kind="domain".', path=top
            )
        layout, examples = kinds.classes(job, {n: [seen[f] for f in groups[n]] for n in names})
        empty = [x for x in top.iterdir() if x.is_dir() and x.name not in groups]
        job.left_out += [
            (x, "no picture in it, so no class") for x in empty if x not in dict(job.left_out)
        ]
    else:
        names, (layout, examples) = [], kinds.domain(job, list(seen.values()))
    count = (len(seen) - len(seen.keys() & dict(job.left_out))) // len(layout.pictures)
    written = write_examples(name, layout, examples, shards, compression, progress, replace=False)
    if kind == "domain" and job.resize:
        layout = layouts.domain(*job.resize)  # As `load` infers it, without the note of the size.
    return Conversion(written, layout, count, kind, names, dict(job.changes), sorted(job.left_out))
