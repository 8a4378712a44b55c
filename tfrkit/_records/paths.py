"""From a path, glob, folder or list to the names of record files, in a stable order.

A file that does not start like a TFRecord file is left out, unless it is named like one or like the
others, or goes on like one. Then it counts as a damaged shard.
"""

import filecmp
import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tfrkit._records.compression import sniff
from tfrkit._records.framing import HEADER, is_header, unreadable
from tfrkit._util.atomic_save import file_name, name_taken
from tfrkit._util.errors import Error, listing, suggestion

Source = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_SHARD = re.compile(r"(.*)-(\d{5,})-of-(\d{5,})(.*)", re.DOTALL)
_RECORD_NAME = re.compile(r"(\.(tfrec\w*|records?)|-\d+-of-\d+)(\.(gz|gzip|zz|zlib))?$", re.I)
_NOTE_NAME = re.compile(r"readme|licen[cs]e|notice|_success", re.I)


def shard_name(path: str, index: int, count: int) -> str:
    return f"{path}-{index:05d}-of-{count:05d}"


def shards_of(path: str) -> list[str]:
    """The files that `shard_name` has made of `path`."""
    return sorted(glob.glob(glob.escape(path) + f"-{'[0-9]' * 5}-of-{'[0-9]' * 5}"))


def find_files(source: Source, missing: list[Error] | None = None) -> list[str]:
    """A gap in a set of shards is raised, or added to `missing` if that is given."""
    entries: list[object]
    if isinstance(source, str | bytes | os.PathLike) or not isinstance(source, Iterable):
        entries = [source]
    elif hasattr(source, "element_spec") or hasattr(source, "as_dataset"):  # It may be endless.
        cause = "source must name files, but this is a dataset."
        raise Error(cause, cure="tfrkit.benchmark and tfrkit.bench.diagnose take a dataset.")
    else:  # A list keeps its order; a set or `Path.glob` has none to keep.
        entries = list(source) if isinstance(source, Sequence) else sorted(source, key=str)
    if not entries:
        raise Error("The list of files is empty.", cure="Pass at least one path.")
    files: list[str] = []
    for entry in entries:
        if not isinstance(entry, str | os.PathLike) or not os.fspath(entry):
            raise Error(f"source must be a path, a glob, a folder or a list of them: {entry!r}.")
        name = os.path.expanduser(os.fsdecode(entry))
        try:
            files += _expand(name, missing)
        except OSError as error:
            raise unreadable(error.filename or name, error) from None
    return files


def is_folder_or_pattern(source: object) -> bool:
    """Whether the source leaves it to the kit to find the files."""
    if isinstance(source, list | tuple):
        return any(map(is_folder_or_pattern, source))
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, Iterator)  # As `Path.glob` gives.
    name = os.path.expanduser(source)
    return not os.path.isfile(name) and not shards_of(name)


def _expand(name: str, missing: list[Error] | None) -> list[str]:
    if os.path.isfile(name):
        return [name]
    if os.path.isdir(name):
        candidates = [os.path.join(name, n) for n in os.listdir(name) if not n.startswith(".")]
    elif os.path.exists(name):
        cause = "not a regular file."
        raise Error(cause, cure="Save the records to a file and pass that.", path=name)
    elif not (candidates := shards_of(name) or glob.glob(name, recursive=True)):
        raise _nothing_at(name)
    candidates = sorted(path for path in candidates if not os.path.isdir(path))
    files = _without_sidecars(candidates)
    if not files:
        seen = listing(map(os.path.basename, candidates), most=5)
        raise Error(
            f"holds no TFRecord files (other files: {seen}).",
            cure='Sub-folders are not searched; a glob such as "data/**/*.tfrecords" reaches '
            "them. Images become records with `tfrkit convert`.",
            path=name,
        )
    for gap in _gaps(files):
        if missing is None:
            raise gap
        missing.append(gap)
    return files


def _nothing_at(name: str) -> Error:
    if "://" in name:
        return Error("only local files can be read.", cure="Copy or mount it first.", path=name)
    if re.search(r"[*?[]", name):
        cause = "no file matches this pattern."
        return Error(cause, cure="Check it and the current folder.", path=name)
    folder, base = os.path.split(name)
    neighbours = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
    hint = suggestion(base, neighbours) or "Check the path and the current folder."
    return Error("no such file or folder.", cure=hint, path=name)


def _without_sidecars(paths: list[str]) -> list[str]:
    """Leave out notes and indexes. A damaged shard must stay, so that it is reported."""

    def ending(path: str) -> str:
        return re.sub(r"\d+", "0", os.path.splitext(path)[1])

    sound = {path for path in paths if _starts_like_records(path)}
    endings = set(map(ending, sound))
    return [
        path
        for path in paths
        if path in sound
        or _RECORD_NAME.search(path)
        or (ending(path) in endings and not _NOTE_NAME.match(os.path.basename(path)))
    ]


def _starts_like_records(path: str) -> bool:
    if not os.path.isfile(path):  # Opening a pipe would wait for ever.
        return False
    with open(path, "rb") as file:
        start = file.read(HEADER.size + 1)
    if start[4:8] == bytes(4) and start[HEADER.size :] == b"\n":  # A length, and then an Example.
        return True
    start = start[: HEADER.size]
    # One text file in a few hundred starts like ZLIB; real ZLIB nearly always starts with 0x78.
    return is_header(start) or (sniff(start) is not None and start[0] in b"\x1f\x78")


def _gaps(files: list[str]) -> Iterator[Error]:
    """Yield an error for each missing shard, and for each file that was downloaded twice."""
    listed = set(files)
    for copy in files:
        original = re.sub(r" ?\(\d+\)(?=[^/]*$)", "", copy)
        if original != copy and original in listed and filecmp.cmp(original, copy, shallow=False):
            yield Error(f"this is a copy of {original}.", cure="Delete it.", path=copy)
    sets: dict[tuple[str, int], dict[int, str]] = defaultdict(dict)
    for match in filter(None, map(_SHARD.fullmatch, files)):
        sets[match[1], int(match[3])][int(match[2])] = match[4]
    for (prefix, count), present in sets.items():
        first = 1 if count in present else 0  # Some writers count from 1.
        if len(present) < count:
            missing = next(i for i in range(first, count + first) if i not in present)
            name = shard_name(prefix, missing, count) + present[min(present)]
            cause = f"this shard is missing ({len(present)} of {count} found)."
            cure = "Restore it, or pass a list of files to read only those."
            yield Error(cause, cure=cure, path=name)


def new_name(path: object) -> str:
    """For commands that must not replace anything: `path`, if nothing is stored under it."""
    name = file_name(path)
    for taken in filter(os.path.lexists, (name, *shards_of(name))):
        raise name_taken(taken)
    return name
