"""`write`: examples to TFRecord files, all or nothing. No TensorFlow."""

import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from tfrkit.encoding import encode_example
from tfrkit.errors import Error, located, one_of, printable, whole_number
from tfrkit.features import Layout, require_layout
from tfrkit.progress import progress_bar
from tfrkit.records.compression import WINDOW_BITS, compressed
from tfrkit.records.finding import shard_name, shards_of
from tfrkit.records.framing import frame, read_frames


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
    resizing or scaling. What was at `path`, as one file or as shards, is replaced, but only once
    every example has been checked and written.

    Args:
        shards: more than 1 writes `PATH-00000-of-0000N` and so on, keeping the examples' order.
            `load(path, layout)` finds them.
        compression: None, "GZIP" or "ZLIB".
        progress: whether to show a bar. None shows one in notebooks and terminals.
    """
    name = _name_of(path)
    with located(name):
        require_layout(layout)
        whole_number("shards", shards)
        if compression is not None:
            compression = one_of("compression", str(compression).upper(), WINDOW_BITS)
        if isinstance(examples, Mapping | str | bytes) or not isinstance(examples, Iterable):
            raise Error("examples must be a list or generator of dicts, one dict for each example.")

    count = 0

    def frames(examples: Iterable[Mapping[str, Any]]) -> Iterator[bytes]:
        nonlocal count
        for example in examples:
            with located(f"{name}, example {count}"):
                payload = encode_example(layout, example)
            yield frame(payload)
            count += 1
        if count < shards:
            cure = "Ask for fewer shards" if count else "Was the generator already used up?"
            raise Error(f"{name}: {count} examples would leave an empty file. {cure}")

    finals = [name] if shards == 1 else [shard_name(name, i, shards) for i in range(shards)]
    with ExitStack() as cleanup:
        label = printable(os.path.basename(name))
        bar = progress_bar(examples, show=progress, label=label, unit=" examples")
        records = frames(cleanup.enter_context(bar))
        if shards == 1:
            drafts = [_draft(name, compressed(records, compression), cleanup)]
        else:
            # Cutting the examples into runs needs their number, which a generator does not tell.
            spool = cleanup.enter_context(
                closing(read_frames(_draft(name, records, cleanup), None))
            )
            drafts = []
            for index in range(shards):
                run = islice(spool, count // shards + (index < count % shards))
                chunks = compressed((frame(payload) for _, payload in run), compression)
                drafts.append(_draft(name, chunks, cleanup))
        _publish(name, dict(zip(drafts, finals, strict=True)))
    return [Path(final) for final in finals]


def _name_of(path: object) -> str:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise Error(f"path must name the file to write, not {path!r}.")
    name = os.path.expanduser(os.fsdecode(path))
    special = os.path.exists(name) and not os.path.isfile(name)
    if "://" in name or name.endswith(("/", os.sep)) or special:
        raise Error(
            f"{name}: this is not the name of a local file. Pass one, such as train.tfrecords."
        )
    return name


def new_name(path: object) -> str:
    """For commands that must not replace anything: `path`, if nothing is stored under it."""
    name = _name_of(path)
    for taken in filter(os.path.lexists, (name, *shards_of(name))):
        raise Error(f"{taken}: this file exists, and is left as it is. Choose a new name.")
    return name


def write_bytes(name: str, chunks: Iterable[bytes]) -> None:
    """A file that is already framed, whole or not at all."""
    name = _name_of(name)
    with ExitStack() as cleanup:
        _publish(name, {_draft(name, chunks, cleanup): name})


def _unwritable(name: str, error: OSError) -> Error:
    return Error(
        f"{name}: cannot be written ({error.strerror}). Check the folder, its permissions and "
        "the free space."
    )


def _draft(name: str, chunks: Iterable[bytes], cleanup: ExitStack) -> str:
    """Write a hidden file beside `name`. `cleanup` removes it unless it has been published."""
    draft = Path(name).with_name(f".tfrkit-{uuid.uuid4().hex}.part")
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        cleanup.callback(draft.unlink, missing_ok=True)
        with draft.open("wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        if error.__traceback__ and error.__traceback__.tb_next and draft.is_file():
            raise  # From the caller's own generator, not from this file.
        raise _unwritable(name, error) from None
    return str(draft)


def _publish(name: str, moves: dict[str, str]) -> None:
    """Give the drafts their names, and remove what an earlier write to `name` left over."""
    stale = [old for old in (name, *shards_of(name)) if old not in moves.values()]

    def finish() -> None:
        for draft, final in moves.items():
            if os.path.exists(draft):
                os.replace(draft, final)
        for old in stale:
            with suppress(FileNotFoundError):
                os.remove(old)

    try:
        finish()
    except KeyboardInterrupt:
        finish()  # Stopping half way would leave old shards among new ones.
        raise
    except OSError as error:
        raise _unwritable(name, error) from None
