"""Finding the damage in a JPEG that Pillow passes over, but that TensorFlow fails on or prints.

Pillow hides the decoder's warnings. What tells instead is how many bytes the decoder asks for.
"""

import io
import re
from collections.abc import Iterator

from PIL import JpegImagePlugin

_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")  # Restart markers belong to a scan.
_RESTART = re.compile(rb"\xff([\xd0-\xd7])")
_START_OF_SCAN, _END_OF_IMAGE, _SEQUENTIAL = 0xDA, 0xD9, (0xC0, 0xC1)
_START_OF_FRAME = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_READ_AHEAD = bytes(16)
"""The decoder reads up to eight bytes past those that it needs."""
_LOST_SECTOR = bytes(512)


class _PausingFile(io.BytesIO):
    """A file in which no read goes across the position `pause`."""

    pause = 0

    def read(self, size: int | None = -1) -> bytes:
        before_pause = self.pause - self.tell()
        return super().read(min(size, before_pause) if size and before_pause > 0 else size)


def has_extraneous_bytes(data: bytes) -> bool:
    """Decode a JPEG, and return whether it holds bytes that are no part of the image.

    Raises OSError if part of the image is missing. A progressive JPEG is always read to its end, so
    only its segments are checked, and not the data within its scans.
    """
    scans, is_sequential, has_gaps = _segments(data)
    for scan in scans:
        restarts = b"".join(_RESTART.findall(data, scan.start, scan.stop))
        if any(marker != 0xD0 + number % 8 for number, marker in enumerate(restarts)):
            raise OSError("part of it is missing")
    file = _PausingFile(data)
    if is_sequential and len(scans) == 1:
        # Without the end marker, a scan that is too short is an error, and is not filled with grey.
        file = _PausingFile(data[: scans[0].stop] + _READ_AHEAD)
        file.pause = scans[0].stop - 1
    with JpegImagePlugin.JpegImageFile(file) as picture:
        picture.draft(None, (1, 1))  # At an eighth of its size, it still reads every byte.
        picture.load()
        ends_early = file.tell() <= file.pause
    if ends_early and _LOST_SECTOR in data[scans[0]].rstrip(b"\0"):
        raise OSError("part of it is overwritten with zeros")
    return has_gaps or ends_early


def claimed_size(data: bytes) -> tuple[int, int]:
    """Return the height and width in a JPEG's header, or zeros if it has none."""
    for kind, _, at in _markers(data):
        if kind in _START_OF_FRAME:
            return int.from_bytes(data[at + 3 : at + 5]), int.from_bytes(data[at + 5 : at + 7])
    return 0, 0


def _segments(data: bytes) -> tuple[list[slice], bool, bool]:
    """Return where the scans lie, whether they are sequential, and whether segments have gaps."""
    scans, is_sequential, has_gaps, previous = [], False, False, 0
    for kind, gap, _ in _markers(data):
        between = data[gap].rstrip(b"\xff")  # Those are allowed as padding.
        if previous == _START_OF_SCAN:
            scans.append(slice(gap.start, gap.start + len(between)))
        elif between:
            has_gaps = True
        if kind == _END_OF_IMAGE:
            return scans, is_sequential, has_gaps
        is_sequential = is_sequential or kind in _SEQUENTIAL
        previous = kind
    raise OSError("its end is missing")


def _markers(data: bytes) -> Iterator[tuple[int, slice, int]]:
    """Yield each marker's kind, the gap since the last segment, and where its own one starts."""
    position = 2
    while marker := _MARKER.search(data, position):
        start = marker.end()
        yield marker[0][1], slice(position, marker.start()), start
        position = start + int.from_bytes(data[start : start + 2])
