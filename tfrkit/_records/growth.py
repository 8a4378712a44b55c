"""Large files from small ones, so that a benchmark does not just measure a cache."""

import math
import numbers
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from tfrkit._records.paths import Source
from tfrkit._records.shards import open_shards
from tfrkit._util.atomic_save import save_bytes
from tfrkit._util.errors import Error


def grow(source: Source, path: str | os.PathLike[str], megabytes: float) -> Path:
    """Repeat whole files until there are `megabytes`: TFRecord and GZIP files can be joined."""
    shards, target = open_shards(source), Path(path).expanduser()
    if not isinstance(megabytes, numbers.Real) or not 0 < megabytes < math.inf:
        raise Error(f"megabytes must be a number above 0, not {megabytes!r}.")
    if {shard.compression for shard in shards} not in ({None}, {"GZIP"}):
        raise Error("only plain files, or only GZIP files, can be grown.", path=shards[0].name)
    copies = math.ceil(megabytes * 1e6 / sum(shard.size for shard in shards))
    folder = next(folder for folder in target.resolve().parents if folder.is_dir())
    if megabytes * 1e6 > (free := shutil.disk_usage(folder).free):
        cause = f"{megabytes:,.0f} MB will not fit in the {free / 1e6:,.0f} MB free."
        cure = "Ask for less, or use another disk (TMPDIR moves temporary files)."
        raise Error(cause, cure=cure, path=target)

    def chunks() -> Iterator[bytes]:
        for _ in range(copies):
            for shard in shards:
                with open(shard.path, "rb") as file:
                    while chunk := file.read(2**22):
                        yield chunk

    save_bytes(target, chunks())
    return target
