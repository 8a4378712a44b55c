"""Copying the sound records of damaged files: `repair`, and `skip_damaged`."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfrkit._records import framing
from tfrkit._records.compression import compressed
from tfrkit._records.paths import Source, find_files, new_name
from tfrkit._records.salvage import Damage, StreamDamage, Walk
from tfrkit._records.shards import Origin, Shard, open_shard, require_unchanged, stamp_of
from tfrkit._records.split_files import files_of_split
from tfrkit._util.atomic_save import save_bytes
from tfrkit._util.errors import Error, Location, counted, printable, warn
from tfrkit._util.progress import progress_bar


@dataclass(frozen=True, repr=False)
class Repair:
    path: Path
    kept: int
    lost: list[Damage]

    def __repr__(self) -> str:
        lines = [f"Kept {counted(self.kept, 'record')} in {self.path}. {_summary(self.lost)}"]
        for damage in self.lost:
            file, record, offset, length, records, cause = damage
            what = "1 record" if records else "an unknown number of records"
            where = f"bytes {offset:,} to {offset + length - 1:,}"
            if isinstance(damage, StreamDamage):
                where = f"all from expanded byte {offset:,}"
            lines.append(f"  {file}, record {record} ({where}): {cause}. Lost: {what}.")
        if self.lost:
            lines.append(
                'The copy splits differently: a range such as split="[80%:]" holds other records '
                "than in the original. Do not score a model on one if it was trained on the other."
            )
        return "\n".join(map(printable, lines))


def _summary(lost: Sequence[Damage]) -> str:
    parts = []
    if records := sum(damage.records or 0 for damage in lost):
        parts.append(counted(records, "record"))
    if unknown := [damage for damage in lost if damage.records is None]:
        parts.append(f"what lay in {counted(len(unknown), 'damaged part')}")
    return f"Lost {', and '.join(parts)}." if lost else "Nothing was lost."


def repair(source: Source, path: str | os.PathLike[str], *, progress: bool | None = None) -> Repair:
    """Copy every sound record of `source` to the new file `path`, and say what was lost.

    After damage it finds the next record by its checksums. The copy is compressed as the first
    file is. The source is only read, and a file that exists is never replaced.
    """
    paths, name = files_of_split(source, ""), new_name(path)
    stamps = [Shard(file, None, 0, stamp_of(file)) for file in paths]
    kept, lost = 0, list[Damage]()

    def frames() -> Iterator[bytes]:
        nonlocal kept
        for file in paths:
            for item in Walk(file, bar.update):
                if isinstance(item, Damage):
                    lost.append(item)
                else:
                    kept += 1
                    yield framing.frame(item)
        require_unchanged(stamps)
        if not kept:
            cause = "no sound record was found, so nothing was written."
            cure = "Check that this is a TFRecord file, and fetch it again."
            raise Error(cause, cure=cure, path=paths[0])

    options = {"unit_scale": True, "total": sum(file.size for file in stamps), "delay": 0.5}
    with progress_bar(None, show=progress, label="Repair", unit="B", **options) as bar:
        save_bytes(name, compressed(frames(), framing.compression_of(paths[0])), replace=False)
    return Repair(Path(name), kept, lost)


def open_without_damage(source: Source) -> tuple[list[Shard], list[Damage]]:
    """The files, with a temporary repaired copy in place of each damaged one, and what is lost."""
    files = find_files(source)
    shards, skipped = list[Shard](), list[Damage]()
    for file in files:
        lost, has_sound_records = [], False
        for item in Walk(file):
            if isinstance(item, Damage):
                lost.append(item)
            else:
                has_sound_records = True
        skipped += lost
        if not lost:
            shards.append(open_shard(os.path.abspath(file)))
        elif has_sound_records or (file == files[-1] and not shards):  # The latter raises.
            shards.append(_repaired_copy(os.path.abspath(file), lost))
    if skipped:
        first = skipped[0]
        where = Location(first.file, first.record)
        warn(f"{where}: {first.cause}. Damage is skipped. {_summary(skipped)}")
    return shards, skipped


def _repaired_copy(file: str, lost: Sequence[Damage]) -> Shard:
    """The copy is removed when no shard refers to it any more."""
    origin = Origin(Shard(file, None, 0, stamp_of(file)), [damage.record for damage in lost])
    folder = tempfile.mkdtemp(prefix="tfrkit-repaired-")
    weakref.finalize(origin, shutil.rmtree, folder, ignore_errors=True)
    return open_shard(str(repair(file, Path(folder, os.path.basename(file))).path), origin)
