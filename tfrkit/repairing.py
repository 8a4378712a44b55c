"""`repair`: the sound records of damaged files, in a new one. No TensorFlow."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfrkit._util.atomic_save import save_bytes
from tfrkit._util.progress import progress_bar
from tfrkit.errors import Error, counted, printable, warn
from tfrkit.records import framing, origins
from tfrkit.records.compression import compressed
from tfrkit.records.finding import Source, find_files
from tfrkit.records.salvage import Damage, StreamDamage, walk
from tfrkit.records.shards import Shard, require_unchanged, stamp_of
from tfrkit.writer import new_name


@dataclass(frozen=True, repr=False)
class Repair:
    path: Path
    kept: int
    lost: list[Damage]

    def __repr__(self) -> str:
        lines = [f"Kept {counted(self.kept, 'record')} in {self.path}. {summary(self.lost)}"]
        for damage in self.lost:
            file, record, offset, length, records, cause = damage
            what = "1 record" if records else "an unknown number of records"
            where = f"bytes {offset:,} to {offset + length - 1:,}"
            if isinstance(damage, StreamDamage):
                where = f"all from expanded byte {offset:,}"
            lines.append(f"  {file}, record {record} ({where}): {cause}. Lost: {what}.")
        return "\n".join(map(printable, lines))


def summary(lost: Sequence[Damage]) -> str:
    whole = sum(loss.records or 0 for loss in lost)
    unknown = [loss for loss in lost if loss.records is None]
    parts = [counted(whole, "record")] * bool(whole)
    parts += [f"what lay in {counted(len(unknown), 'damaged part')}"] * bool(unknown)
    return f"Lost {', and '.join(parts)}." if lost else "Nothing was lost."


def repair(source: Source, path: str | os.PathLike[str], *, progress: bool | None = None) -> Repair:
    """Copy every sound record of `source` to the new file `path`, and say what was lost.

    After damage it finds the next record by its checksums. The copy is compressed as the first
    file is. The source is only read, and a file that exists is never replaced.
    """
    paths, name = find_files(source), new_name(path)
    stamps = [Shard(file, None, 0, stamp_of(file)) for file in paths]
    kept, lost = 0, list[Damage]()

    def frames() -> Iterator[bytes]:
        nonlocal kept
        for file in paths:
            for item in walk(file, framing.compression_of(file), bar.update):
                if isinstance(item, Damage):
                    lost.append(item)
                else:
                    kept += 1
                    yield framing.frame(item)
        require_unchanged(stamps)
        if not kept:
            raise Error(
                "no sound record was found, so nothing was written.",
                cure="Check that this is a TFRecord file, and fetch it again.",
                path=paths[0],
            )

    options = {"unit_scale": True, "total": sum(file.size for file in stamps), "delay": 0.5}
    with progress_bar(None, show=progress, label="Repair", unit="B", **options) as bar:
        save_bytes(name, compressed(frames(), framing.compression_of(paths[0])), replace=False)
    return Repair(Path(name), kept, lost)


class Mended:
    """For `skip_damaged`: `paths` are the files, with a repaired copy for each damaged one.

    The copies are temporary, and last as long as this does.
    """

    def __init__(self, source: Source) -> None:
        files = find_files(source)
        self.originals = [Shard(file, None, 0, stamp_of(file)) for file in files]
        self.paths: list[str] = []
        self.lost: list[Damage] = []
        self._folder: str | None = None
        for number, file in enumerate(files):
            sound, lost = 0, []
            for item in walk(file, framing.compression_of(file)):
                if isinstance(item, Damage):
                    lost.append(item)
                else:
                    sound += 1
            self.lost += lost
            if lost and (sound or (not self.paths and number == len(files) - 1)):
                self.paths.append(self._repaired_copy(file, number))
            elif not lost:
                self.paths.append(file)
        if self.lost:
            first = self.lost[0]
            warn(
                f"{first.file}, record {first.record}: {first.cause}. Damage is skipped. "
                f"{summary(self.lost)}"
            )

    def _repaired_copy(self, file: str, number: int) -> str:
        if self._folder is None:
            self._folder = tempfile.mkdtemp(prefix="tfrkit-repaired-")
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        copy = os.path.abspath(Path(self._folder, str(number), os.path.basename(file)))
        lost = [damage.record for damage in repair(file, copy).lost]
        origins.COPIES[copy] = origins.Origin(os.path.abspath(file), lost)
        weakref.finalize(self, origins.COPIES.pop, copy)
        return copy
