"""`write`: examples to TFRecord files, all or nothing. No TensorFlow."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from tfrkit._records.compression import WINDOW_BITS, compressed
from tfrkit._records.example import serialize
from tfrkit._records.framing import frame, read_frames
from tfrkit._records.paths import shard_name, shards_of
from tfrkit._records.problems import Place
from tfrkit._util.atomic_save import Drafts, drafts, file_name
from tfrkit._util.errors import Error, located, one_of, printable, warn, whole_number
from tfrkit._util.progress import progress_bar
from tfrkit.layouts import Layout
from tfrkit.layouts.annotations import AnnotationCheck
from tfrkit.layouts.layout import require_layout


def write(
    path: str | os.PathLike[str],
    layout: Layout,
    examples: Iterable[Mapping[str, Any]],
    *,
    shards: int = 1,
    compression: str | None = None,
    progress: bool | None = None,
) -> list[Path]:
    """Write `examples` to `path`, and return the files written.

    Each example is a dict named as in a batch, with arrays as they are stored: uint8, before any
    resizing or scaling. An image may be the `Path` of a file, and a label the name of one of its
    feature's `classes`.

    What was at `path`, as one file or as shards, is replaced, but only once
    every example has been checked and written. Boxes and masks that look wrong give a warning.

    Args:
        shards: more than 1 writes `PATH-00000-of-0000N` and so on, keeping the examples' order.
            `load(path, layout)` finds them.
        compression: None, "GZIP" or "ZLIB".
        progress: whether to show a bar. None shows one in notebooks and terminals.
    """
    name = file_name(path)
    with located(name):
        annotations = AnnotationCheck(require_layout(layout))
        compression = checked_options(shards, compression)
        if isinstance(examples, Mapping | str | bytes) or not isinstance(examples, Iterable):
            raise Error("examples must be a list or generator of dicts, one dict for each example.")

    def payloads(examples: Iterable[Mapping[str, Any]]) -> Iterator[bytes]:
        for number, example in enumerate(examples):
            with located(name, number, where=f"{name}, example {number}"):
                record = layout.as_record(example)
                annotations.add(Place(name, number), record)
            yield serialize(record)

    label = printable(os.path.basename(name))
    with drafts() as save:
        with progress_bar(examples, show=progress, label=label, unit=" examples") as bar:
            written = draft_records(save, name, payloads(bar), shards, compression)
        for problem in annotations.problems.all():
            warn(str(problem))
        save.publish(written, [old for old in (name, *shards_of(name)) if old not in written])
    return list(map(Path, written))


def checked_options(shards: int, compression: str | None) -> str | None:
    """Check both, and return the compression in capitals."""
    whole_number("shards", shards)
    if compression is None:
        return None
    return one_of("compression", str(compression).upper(), WINDOW_BITS)


def draft_records(
    save: Drafts, name: str, payloads: Iterable[bytes], shards: int, compression: str | None
) -> dict[str, str]:
    """Write the records as drafts, and return the draft for each of the final names."""
    count = 0

    def frames() -> Iterator[bytes]:
        nonlocal count
        for payload in payloads:
            yield frame(payload)
            count += 1
        if count < shards:
            cure = "Ask for fewer shards" if count else "Was the generator already used up?"
            raise Error(f"{count} examples would leave an empty file.", cure=cure, path=name)

    if shards == 1:
        return {name: save.write(name, compressed(frames(), compression))}
    # Cutting the examples into runs needs their number, which a generator does not tell.
    written = {}
    with closing(read_frames(save.write(name, frames()), None)) as spool:
        for index in range(shards):
            run = islice(spool, len(range(index, count, shards)))
            chunks = compressed((frame(payload) for _, payload in run), compression)
            written[shard_name(name, index, shards)] = save.write(name, chunks)
    return written
