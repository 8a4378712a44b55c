"""The frame around a record: uint64 length, checksum of the length, payload, its checksum."""

import os
import struct
import zlib
from collections.abc import Generator
from typing import Any, BinaryIO

import google_crc32c
import numpy as np

from tfrkit.errors import Error
from tfrkit.records.compression import expanded

HEADER = struct.Struct("<QI")
FOOTER = struct.Struct("<I")
OVERHEAD = HEADER.size + FOOTER.size
LONGEST_RECORD = 2**31 - 1  # What a protocol buffer can hold.

_CURE = "Copy or write the file again."
_IMPOSTORS = {
    (b"version https://git-lfs",): "a Git LFS pointer. Run `git lfs pull` to fetch the data.",
    (b"<!doctype", b"<html", b"<?xml"): "a web page, as a failed download leaves. Fetch it again.",
    (b"pk\x03\x04",): "a zip archive. Unpack it first.",
    (b"\xff\xd8\xff", b"\x89png"): "a single picture. Put pictures in records with tfrkit.write.",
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


def read_frames(
    path: str, compression: str | None, *, payloads: bool = True
) -> Generator[tuple[int, bytes], None, None]:
    """Yield each record's length and payload; raise `Error` at the first damage.

    With `payloads=False` an uncompressed file is walked from header to header: payloads are
    neither read nor checked, and come back empty.
    """
    index = offset = 0

    def damaged(cause: str) -> Error:
        unit = "expanded byte" if compression else "byte"
        return Error(f"{path}, record {index} ({unit} {offset:,}): {cause}. {_CURE}")

    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            stream = expanded(file, compression)
            while header := stream.read(HEADER.size):
                if not is_header(header):
                    if index == 0:
                        raise _not_a_record_file(path, header, stream)
                    if len(header) < HEADER.size:
                        raise damaged("the file is truncated inside the record's header")
                    raise damaged("the header is corrupt (its checksum does not match)")
                length = HEADER.unpack(header)[0]
                cut = compression is None and offset + OVERHEAD + length > size
                if length > LONGEST_RECORD and not cut:
                    raise damaged(f"it claims {length:,} bytes, past the limit of 2 GiB")
                if cut or payloads or compression:
                    payload = b"" if cut else stream.read(length)
                    if cut or len(footer := stream.read(FOOTER.size)) < FOOTER.size:
                        raise damaged(f"the file is truncated inside the record's {length:,} bytes")
                    if FOOTER.unpack(footer)[0] != checksum(payload):
                        raise damaged("the record is corrupt (its checksum does not match)")
                else:
                    payload = b""
                    stream.seek(length + FOOTER.size, os.SEEK_CUR)
                yield length, payload
                index += 1
                offset += OVERHEAD + length
    except zlib.error as error:
        raise damaged(f"the {compression} stream is truncated or corrupt ({error})") from None
    except OSError as error:
        raise unreadable(path, error) from None


def unreadable(path: str, error: OSError) -> Error:
    return Error(f"{path}: cannot be read ({error.strerror}). Check the path and its permissions.")


def _not_a_record_file(path: str, header: bytes, stream: BinaryIO) -> Error:
    start = (header + stream.read(64)).lstrip().lower()
    for signatures, what in _IMPOSTORS.items():
        if start.startswith(signatures):
            return Error(f"{path}: not a TFRecord file but {what}")
    harm = "truncated" if len(header) < HEADER.size else "corrupt (its checksum does not match)"
    return Error(
        f"{path}, record 0 (byte 0): not a TFRecord file, or its first header is {harm}. "
        f"Check that this is the right file. {_CURE}"
    )


def ends_on_a_record(path: str, reach: int = 1 << 26) -> bool:
    """Whether a header in the last `reach` bytes of an uncompressed file points at its very end.

    TensorFlow takes a file cut inside a header for a whole one. Searching backwards for the last
    header rules that out at the cost of reading one record, however large the file is.
    """
    step = 1 << 16
    with open(path, "rb") as file:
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
