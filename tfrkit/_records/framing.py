"""The frame around a record: uint64 length, checksum of the length, payload, its checksum."""

import os
import struct
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import google_crc32c
import numpy as np

from tfrkit._records.compression import FREE_RECORDS, Members, check_expansion, expanded, sniff
from tfrkit._records.limits import RECORD_BYTES, PastLimit
from tfrkit._util.errors import Error

HEADER = struct.Struct("<QI")
FOOTER = struct.Struct("<I")
OVERHEAD = HEADER.size + FOOTER.size
SIGNATURE_BYTES = 512

CUT_HEADER = "the file is truncated inside the record's header"
BAD_HEADER = "the header is corrupt (its checksum does not match)"
BAD_PAYLOAD = "the record is corrupt (its checksum does not match)"
CURE = "Copy or write the file again, or save its sound records with `tfrkit repair`."
_UNPACK = "Unpack it first."
# The first bytes of other kinds of file, in lower case: what each is, and what to do with it.
_OTHER_FILES = {
    (b"version https://git-lfs",): ("a Git LFS pointer", "Run `git lfs pull` to fetch the data."),
    (b"<!doctype", b"<html", b"<?xml", b"<head", b"<body", b"<!--"): (
        "a web page, as a failed download leaves",
        "Fetch it again.",
    ),
    (b"pk\x03\x04",): ("a zip archive", _UNPACK),
    (b"7z\xbc\xaf", b"rar!\x1a"): ("a 7z or RAR archive", _UNPACK),
    (b"\xfd7zxz", b"bzh9", b"(\xb5/\xfd"): ("an xz, bzip2 or Zstandard stream", _UNPACK),
    (b"\xff\xd8\xff", b"\x89png", b"gif87a", b"gif89a"): (
        "a single image",
        "Put a folder of images in records with `tfrkit convert`.",
    ),
    (b"\x93numpy", b"\x89hdf"): (
        "a NumPy or HDF5 file",
        "Put arrays in records with tfrkit.write.",
    ),
}


def checksum(data: bytes) -> int:
    return masked(google_crc32c.value(data))


def masked(crc: Any) -> Any:
    """A CRC32C, or an array of them, as TensorFlow stores it."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def frame(payload: bytes) -> bytes:
    length = len(payload)
    header = HEADER.pack(length, checksum(length.to_bytes(8, "little")))
    return header + payload + FOOTER.pack(checksum(payload))


def is_header(data: bytes) -> bool:
    return len(data) >= HEADER.size and HEADER.unpack_from(data)[1] == checksum(data[:8])


def recovered_length(header: bytes) -> int | None:
    """The length that a header held, if just one of its bytes has changed."""
    if len(header) < HEADER.size:
        return None
    length, stored = HEADER.unpack_from(header)
    wrong = (stored ^ checksum(header[:8])).to_bytes(4)
    if wrong.count(0) >= 3:
        return length
    others = (length ^ change << 8 * byte for byte in range(8) for change in range(1, 256))
    fits = (n for n in others if n < 2**32 and checksum(n.to_bytes(8, "little")) == stored)
    return next(fits, None)


@contextmanager
def open_file(path: str, buffering: int = -1) -> Iterator[Any]:
    """Open a file to read. An `OSError`, at once or while it is read, becomes an `Error`."""
    try:
        with open(path, "rb", buffering) as file:
            yield file
    except OSError as error:
        raise unreadable(path, error) from None


def compression_of(path: str) -> str | None:
    """The bytes decide, never the name."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise Error("not a regular file.", cure="Move it away, or pass a list of files.", path=path)
    with open_file(path) as file:
        start = file.read(HEADER.size)
        if is_header(start) or not (compression := sniff(start)):
            return None
        file.seek(0)
        with suppress(zlib.error):
            if is_header(expanded(file, compression).read(HEADER.size)):
                return compression
    # A length can look like the start of a stream, once its checksum is damaged or cut off.
    cut = len(start) < HEADER.size and not start.startswith(b"\x1f\x8b") and not any(start[4:8])
    return None if cut or recovered_length(start) is not None else compression


def read_frames(
    path: str, compression: str | None, *, payloads: bool = True, members: Members | None = None
) -> Generator[tuple[int, bytes], None, None]:
    """Yield each record's length and payload; raise `Error` at the first damage.

    With `payloads=False` an uncompressed file is walked from header to header: payloads are
    neither read nor checked, and come back empty.
    """
    index = offset = 0
    longest = RECORD_BYTES.value

    def damaged(cause: str) -> Error:
        return at_record(Error(f"{cause}.", cure=CURE), path, index, offset, compression)

    try:
        with open_file(path) as file:
            size = os.fstat(file.fileno()).st_size
            stream = expanded(file, compression, members)
            while header := stream.read(HEADER.size):
                if not is_header(header):
                    if index == 0:
                        refuse_other_file_types(path, header + stream.read(SIGNATURE_BYTES))
                        raise _not_a_record_file(path, len(header))
                    raise damaged(CUT_HEADER if len(header) < HEADER.size else BAD_HEADER)
                length = HEADER.unpack(header)[0]
                if compression is None and offset + OVERHEAD + length > size:
                    raise damaged(cut_payload(length))
                if length > longest:
                    raise RECORD_BYTES.refusal(f"it claims {length:,} bytes")
                if payloads or compression:
                    payload = stream.read(length)
                    if len(footer := stream.read(FOOTER.size)) < FOOTER.size:
                        raise damaged(cut_payload(length))
                    if FOOTER.unpack(footer)[0] != checksum(payload):
                        raise damaged(BAD_PAYLOAD)
                else:
                    payload = b""
                    stream.seek(length + FOOTER.size, os.SEEK_CUR)
                yield length, payload
                index += 1
                offset += OVERHEAD + length
                if not index % FREE_RECORDS:
                    check_expansion(stream)
    except PastLimit as error:
        raise at_record(error, path, index, offset, compression) from None
    except zlib.error as error:
        raise damaged(broken_stream(compression, error)) from None


def raise_at_damage(path: str, *, payloads: bool) -> None:
    """Read an uncompressed file through, for the error that names its first damaged record."""
    for _ in read_frames(path, None, payloads=payloads):
        pass


def at_record(error: Error, path: str, record: int, offset: int, compression: str | None) -> Error:
    byte = "expanded byte" if compression else "byte"
    where = f"{path}, record {record} ({byte} {offset:,})"
    return error.updated(path=path, record=record, where=where)


def cut_payload(length: int) -> str:
    cause = f"the file is truncated inside the record's {length:,} bytes"
    if length > (longest := RECORD_BYTES.value):
        return f"{cause}, which are also past the limit of {longest:,} ({RECORD_BYTES.variable})"
    return cause


def broken_stream(compression: str | None, error: zlib.error) -> str:
    return f"the {compression} stream is truncated or corrupt ({error})"


def unreadable(path: str, error: OSError) -> Error:
    cause = f"cannot be read ({error.strerror})."
    return Error(cause, cure="Check the path and its permissions.", path=path)


def refuse_other_file_types(path: str, start: bytes) -> None:
    """Raise `Error` if these are the first bytes of some other kind of file."""
    words = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    kinds = [kind for signatures, kind in _OTHER_FILES.items() if words.startswith(signatures)]
    if start[257:262] == b"ustar":
        kinds.append(("a tar archive", _UNPACK))
    if kinds and recovered_length(start) is None:
        what, cure = kinds[0]
        raise Error(f"not a TFRecord file but {what}.", cure=cure, path=path)


def _not_a_record_file(path: str, size: int) -> Error:
    harm = "truncated" if size < HEADER.size else "corrupt (its checksum does not match)"
    cause = f"not a TFRecord file, or its first header is {harm}."
    error = Error(cause, cure=f"Check that this is the right file. {CURE}")
    return at_record(error, path, 0, 0, None)


def ends_on_a_record(path: str) -> bool:
    """Whether a header in the last 64 MiB of an uncompressed file points at its very end.

    TensorFlow takes a file cut inside a header for a whole one. Searching backwards for the last
    header rules that out at the cost of reading one record, however large the file is.
    """
    step, reach = 2**16, 2**26
    with open_file(path) as file:
        size = os.fstat(file.fileno()).st_size
        for stop in range(size - OVERHEAD + 1, max(size - reach, 0), -step):
            start = max(stop - step, 0)
            file.seek(start)
            chunk = file.read(stop - start + HEADER.size)
            # Read a length at every byte, and keep those that would end at the end of the file.
            lengths = np.ndarray(max(len(chunk) - HEADER.size, 0), "<i8", chunk, strides=(1,))
            fits = np.flatnonzero(lengths == size - OVERHEAD - start - np.arange(len(lengths)))
            if any(is_header(chunk[at : at + HEADER.size]) for at in fits):
                return True
    return False
