"""`write`: examples to TFRecord files, all or nothing. No TensorFlow."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Any

from tfrkit._util.atomic_save import Drafts, drafts, file_name
from tfrkit._util.progress import progress_bar
from tfrkit.errors import Error, located, one_of, printable, warn, whole_number
from tfrkit.layouts import Layout
from tfrkit.layouts.annotations import AnnotationCheck
from tfrkit.layouts.layout import require_layout
from tfrkit.records.compression import WINDOW_BITS, compressed
from tfrkit.records.example import serialize
from tfrkit.records.framing import frame, read_frames
from tfrkit.records.paths import shard_name, shards_of
from tfrkit.records.problems import Place

Examples = Iterable[Mapping[str, Any]]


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
    return write_files({name: examples}, layout, shards, compression, progress, replace=True)


def write_files(
    files: Mapping[str, Examples],
    layout: Layout,
    shards: int,
    compression: str | None,
    progress: bool | None,
    *,
    replace: bool,
) -> list[Path]:
    """Each name's examples: all of the files, or none."""
    with located(next(iter(files))):
        annotations = AnnotationCheck(require_layout(layout))
    with drafts() as save:
        written: dict[str, str] = {}
        for name, examples in files.items():
            settings = shards, compression, progress
            written |= _draft(save, name, layout, examples, annotations, *settings)
        earlier = [old for name in files for old in (name, *shards_of(name))]
        for problem in annotations.problems.all():
            warn(str(problem))
        save.publish(written, [old for old in earlier if old not in written], replace=replace)
    return list(map(Path, written))


def _draft(
    save: Drafts,
    name: str,
    layout: Layout,
    examples: Examples,
    annotations: AnnotationCheck,
    shards: int,
    compression: str | None,
    progress: bool | None,
) -> dict[str, str]:
    """The draft for each of the final names."""
    with located(name):
        whole_number("shards", shards)
        if compression is not None:
            compression = one_of("compression", str(compression).upper(), WINDOW_BITS)
        if isinstance(examples, Mapping | str | bytes) or not isinstance(examples, Iterable):
            raise Error("examples must be a list or generator of dicts, one dict for each example.")

    count = 0

    def frames(examples: Iterable[Mapping[str, Any]]) -> Iterator[bytes]:
        nonlocal count
        for example in examples:
            with located(name, count, where=f"{name}, example {count}"):
                record = layout.as_record(example)
                if annotations.is_needed:
                    annotations.add(Place(name, count), record)
            yield frame(serialize(record))
            count += 1
        if count < shards:
            cure = "Ask for fewer shards" if count else "Was the generator already used up?"
            raise Error(f"{count} examples would leave an empty file.", cure=cure, path=name)

    finals = [name] if shards == 1 else [shard_name(name, i, shards) for i in range(shards)]
    with ExitStack() as cleanup:
        label = printable(os.path.basename(name))
        bar = progress_bar(examples, show=progress, label=label, unit=" examples")
        records = frames(cleanup.enter_context(bar))
        if shards == 1:
            written = {name: save.write(name, compressed(records, compression))}
        else:
            # Cutting the examples into runs needs their number, which a generator does not tell.
            spool = cleanup.enter_context(closing(read_frames(save.write(name, records), None)))
            written = {}
            for index, final in enumerate(finals):
                run = islice(spool, len(range(index, count, shards)))
                chunks = compressed((frame(payload) for _, payload in run), compression)
                written[final] = save.write(name, chunks)
    return written
