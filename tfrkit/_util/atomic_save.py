"""The atomic save, which every output file goes through: hidden drafts first, then renames.

A draft stays behind if the process is killed, or if its own SIGTERM handler exits at once.
"""

import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tfrkit._util.errors import Error
from tfrkit._util.signals import Terminated, cleanup_before_sigterm

# ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION and ERROR_USER_MAPPED_FILE.
_WINDOWS_FILE_IN_USE = (5, 32, 1224)


class NameTaken(Error):
    """A file exists where only a new one may be written."""


def name_taken(name: str) -> NameTaken:
    cause = "this file exists, and is left as it is."
    return NameTaken(cause, cure="Choose a new name.", path=name)


def file_name(path: object) -> str:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise Error(f"path must name the file to write, not {path!r}.")
    name = os.path.expanduser(os.fsdecode(path))
    special = os.path.exists(name) and not os.path.isfile(name)
    if "://" in name or name.endswith(("/", os.sep)) or special:
        cause = "this is not the name of a local file."
        raise Error(cause, cure="Pass one, such as train.tfrecords.", path=name)
    return name


def save_bytes(
    path: str | os.PathLike[str], chunks: Iterable[bytes], *, replace: bool = True
) -> None:
    """Write one file. Without `replace`, a name that is taken raises `NameTaken`."""
    name = file_name(path)
    with drafts() as save:
        save.publish({name: save.write(name, chunks)}, replace=replace)


def save_if_absent(path: Path, content: bytes) -> bool:
    """Write the file unless something has its name. Return whether it was written."""
    if os.path.lexists(path):
        return False
    try:
        save_bytes(path, [content], replace=False)
    except NameTaken:
        return False
    return True


def save_together(files: Mapping[Path, bytes], *, replace: bool = True) -> None:
    """Write all of the files or none."""
    contents = {file_name(path): content for path, content in files.items()}
    with drafts() as save:
        written = {name: save.write(name, [content]) for name, content in contents.items()}
        save.publish(written, replace=replace)


@contextmanager
def drafts() -> Iterator["Drafts"]:
    """Drafts that are not published are removed, whether by an error, Ctrl-C or SIGTERM."""
    with cleanup_before_sigterm(), ExitStack() as cleanup:
        yield Drafts(cleanup)


class Drafts:
    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup

    def write(self, name: str, chunks: Iterable[bytes]) -> str:
        """Write a hidden file beside `name`, and return its path."""
        draft = _hidden_beside(name, "part")
        if not os.path.lexists(os.path.dirname(draft) or "."):
            self._cleanup.callback(_remove_if_empty, os.path.dirname(draft))
        self._cleanup.callback(_remove, draft)
        with _writing(name):
            Path(draft).parent.mkdir(parents=True, exist_ok=True)
            file = open(draft, "xb")  # noqa: SIM115
        try:
            for chunk in chunks:  # An OSError from here is the caller's own, and passes through.
                with _writing(name):
                    file.write(chunk)
            with _writing(name):
                file.flush()
                os.fsync(file.fileno())
                file.close()
        finally:
            with suppress(OSError):  # On a full disk, closing fails too.
                file.close()
        return draft

    def publish(
        self, written: Mapping[str, str], stale: Sequence[str] = (), *, replace: bool = True
    ) -> None:
        """Give each draft its name, and remove the `stale` files: all of that, or none of it.

        Args:
            written: the draft for each name.
            replace: if False, raise `NameTaken` rather than replace or remove any file.
        """
        existing = [name for name in (*written, *stale) if os.path.lexists(name)]
        if existing and not replace:
            raise name_taken(existing[0])
        # One rename is atomic. For more, the old files are set aside, so that they can come back.
        one_rename = len({*written, *existing}) == 1
        set_aside = {} if one_rename else {name: _hidden_beside(name, "old") for name in existing}
        renames = [_Rename(name, old, name, False) for name, old in set_aside.items()]
        renames += [_Rename(draft, name, name, not replace) for name, draft in written.items()]
        try:
            _rename_all(renames)
        finally:
            if not any(map(os.path.lexists, written.values())):  # Every draft has its name.
                for old in set_aside.values():
                    _remove(old)


class _Rename:
    def __init__(self, source: str, target: str, name: str, exclusive: bool) -> None:
        self._source, self._target, self._name = source, target, name
        self._exclusive = exclusive
        self._reserved = self._done = False

    def do(self) -> None:
        """Safe to call again, wherever an interrupt cut it off."""
        with _writing(self._name):
            if self._exclusive and not self._reserved:
                try:
                    Path(self._target).touch(exist_ok=False)
                except FileExistsError:
                    raise name_taken(self._name) from None
                self._reserved = True
            if not self._done and os.path.lexists(self._source):
                os.replace(self._source, self._target)
            self._done = True

    def undo(self) -> None:
        if self._done:
            with suppress(OSError):
                os.replace(self._target, self._source)
        elif self._reserved:
            _remove(self._target)


def _rename_all(renames: Sequence[_Rename]) -> None:
    try:
        try:
            for rename in renames:
                rename.do()
        except (KeyboardInterrupt, Terminated):
            for rename in renames:  # Stopping half way would leave old files among new ones.
                rename.do()
            raise
    except Error:
        for rename in reversed(renames):
            rename.undo()
        raise


def _hidden_beside(name: str, suffix: str) -> str:
    return str(Path(name).with_name(f".tfrkit-{uuid.uuid4().hex}.{suffix}"))


def _remove(path: str) -> None:
    with suppress(OSError):
        os.remove(path)


def _remove_if_empty(folder: str) -> None:
    with suppress(OSError):
        os.rmdir(folder)


@contextmanager
def _writing(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if getattr(error, "winerror", None) in _WINDOWS_FILE_IN_USE:
            raise Error(
                "Windows cannot replace a file that is open, memory-mapped or read-only.",
                cure="Close any program or unfinished loop over batches that reads it (the indexed "
                "reader maps its files), or choose a new name.",
                path=name,
            ) from None
        cure = "Check the folder, its permissions and the free space."
        raise Error(f"cannot be written ({error.strerror}).", cure=cure, path=name) from None
