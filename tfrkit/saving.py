"""Writing a file whole or not at all: as a hidden draft, which then gets its name."""

import os
import uuid
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from tfrkit.errors import Error


def file_name(path: object) -> str:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise Error(f"path must name the file to write, not {path!r}.")
    name = os.path.expanduser(os.fsdecode(path))
    special = os.path.exists(name) and not os.path.isfile(name)
    if "://" in name or name.endswith(("/", os.sep)) or special:
        raise Error(
            f"{name}: this is not the name of a local file. Pass one, such as train.tfrecords."
        )
    return name


def save_bytes(path: str | os.PathLike[str], chunks: Iterable[bytes]) -> None:
    name = file_name(path)
    with ExitStack() as cleanup:
        publish(name, {draft_of(name, chunks, cleanup): name})


def _unwritable(name: str, error: OSError) -> Error:
    return Error(
        f"{name}: cannot be written ({error.strerror}). Check the folder, its permissions and "
        "the free space."
    )


def draft_of(name: str, chunks: Iterable[bytes], cleanup: ExitStack) -> str:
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


def publish(name: str, moves: dict[str, str], stale: Sequence[str] = ()) -> None:
    """Give the drafts their names, and remove the stale files."""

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
