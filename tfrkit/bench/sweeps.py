"""The same benchmark at several values of one setting."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL.Image import Resampling

from tfrkit import samples
from tfrkit._load.loader.record_store import RecordStore
from tfrkit._load.source import open_source
from tfrkit._records.growth import grow
from tfrkit._records.paths import Source
from tfrkit._records.shards import Shard, open_shards
from tfrkit._util.errors import Error, one_of, whole_number
from tfrkit.bench.entrants import Entrant, able_to_read
from tfrkit.bench.options import Options
from tfrkit.bench.runs import Rows, check_duration, collect, distinct, workload_columns
from tfrkit.bench.throughput import entrants_for, is_own, take_turns
from tfrkit.layouts import Encoded, Image, Layout, Raw
from tfrkit.layouts.text_form import layout_or_hint
from tfrkit.layouts.writer import write
from tfrkit.views import pixels

VALUES: dict[str, tuple[Any, ...]] = {
    "batch_size": (1, 8, 64, 512),
    "threads": (1, 2, 4, 8),
    "picture_size": (16, 32, 64, 128),
    "encoding": ("raw", "gzip", "jpeg", "png"),
}
_PICTURES, _SIDE = 64, 64


def sweep(
    over: str,
    values: Sequence[Any] | None = None,
    source: Source | None = None,
    layout: Layout | str | None = None,
    *,
    megabytes: float | None = None,
    repeats: int = 5,
    seconds: float = 0.5,
    progress: bool | None = None,
    **options: Any,
) -> pd.DataFrame:
    """`benchmark` at each of `values` of "batch_size", "threads", "picture_size" or "encoding".

    For the last two, the source's first images are written again: square at each size, or 64×64
    in each of "raw", "gzip", "jpeg" and "png". Without a source, a sample is used. `megabytes`
    grows the files first. Every value runs in every round, so that they can be compared.
    """
    rewritten = one_of("over", over, VALUES) in ("picture_size", "encoding")
    values = distinct("values", VALUES[over] if values is None else values, list(VALUES[over]))
    if not values or over in options:
        raise Error(f"Give {over} one or more values, in values and not as an option.")
    check_duration(repeats, seconds)
    if is_own(source):
        raise Error(
            "sweep changes a setting of the readers, so it needs files, but this is a dataset.",
            cure='Build yours with each value, and race them: benchmark({"32": a, "64": b}).',
        )
    if source is None:
        name = _sample_for(layout, "domain_a" if rewritten else "mnist")
        source, layout = samples.path(name), layout or samples.layout(name)
        options.setdefault("workload", "photos" if name == "domain_a" else name)
    resize = options.pop("resize", None)
    shards, layout, _ = open_source(source, layout, resize, one_size=not rewritten)
    name = workload_columns(shards, options.get("workload"))["workload"]
    copies = {"picture_size": "raw square copies of ", "encoding": f"{_SIDE}×{_SIDE} copies of "}
    options["workload"] = copies.get(over, "") + name
    given = Options().updated(options)

    def entrants_at(value: Any, folder: Path) -> list[Entrant]:
        if not rewritten:
            files = shards if megabytes is None else folder / "grown"
            return entrants_for(files, layout, given.updated({over: value}))
        side, encoding = (value, "raw") if over == "picture_size" else (_SIDE, value)
        path = folder / f"{values.index(value)}"
        its_layout = _rewrite(shards, layout, path, whole_number("A size", side), encoding)
        if megabytes is not None:
            grow([path], path, megabytes)
        readers = given.readers
        if encoding == "gzip" and isinstance(readers, list | tuple):
            readers = able_to_read(readers, open_shards(path))
            if not readers and not given.pipelines:
                return []
        entrants = entrants_for(path, its_layout, given._replace(readers=readers))
        return [entrant.with_settings(**{over: value}) for entrant in entrants]

    def rows() -> Rows:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            if megabytes is not None and not rewritten:
                grow(shards, Path(folder, "grown"), megabytes)
            entrants = [x for value in values for x in entrants_at(value, Path(folder))]
            if not entrants:
                raise Error('"indexed" cannot read "gzip".', cure="Add another reader or encoding.")
            for row in take_turns(entrants, repeats, seconds, progress):
                yield row | {"sweep": over}

    return collect(rows())


def _sample_for(layout: Layout | str | None, usual: str) -> str:
    """The first sample that fits the layout."""
    given, _ = layout_or_hint(layout)
    if given is None:
        return usual
    for name in (usual, *samples.NAMES):
        with suppress(Error):
            given.check(open_shards(samples.path(name))[0].first_record())
            return name
    raise Error(f"No sample fits the layout {given.name!r}.", cure="Pass a source too.")


def _rewrite(shards: list[Shard], layout: Layout, path: Path, side: int, encoding: str) -> Layout:
    one_of("An encoding", encoding, VALUES["encoding"])
    image = next((p for p in layout.pictures if isinstance(p, Image)), None)
    if image is None or (encoding in ("jpeg", "png") and image.shape[2] not in (1, 3)):
        raise Error("This sweep needs an image; for JPEG and PNG, one with 1 or 3 channels.")
    records = RecordStore(shards, Layout([image]), _PICTURES)
    pictures = [
        pixels.resized(pixels.in_range(x, image.value_range), (side, side), Resampling.BICUBIC)
        for x in records.fetch()[image.name]
    ]
    shape = side, side, image.shape[2]
    raw = encoding in ("raw", "gzip")
    written = Layout([Raw("image", shape) if raw else Encoded("image", shape, format=encoding)])
    # Repeated, because starting a file again costs more than reading a small record.
    examples = [{"image": np.rint(255 * picture).astype(np.uint8)} for picture in pictures]
    examples *= max(min(1000, 2**24 // pictures[0].size) // len(examples), 1)
    compression = "GZIP" if encoding == "gzip" else None
    write(path, written, examples, compression=compression, progress=False)
    return written
