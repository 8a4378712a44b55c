"""One record, byte by byte."""

import os
from itertools import islice

from matplotlib.figure import Figure

from tfrkit._records.anatomy import spans
from tfrkit._records.framing import compression_of, frame
from tfrkit._records.paths import Source
from tfrkit._records.shards import Shard, count_records, located_payloads, open_shards
from tfrkit._util.errors import Error, Location, whole_number
from tfrkit.views.canvas import GREY, SMALL_SIZE, Page, legible, plain

_TINTS = {
    "length": "#F5D999",
    "checksum": "#EBC9DC",
    "structure": "#E8E8E8",
    "key": "#BBE1F6",
    "value": "#99D8C7",
}
_BYTES, _ROWS, _STEP = 12, 60, 33


def record_bytes(source: Source, index: int = 0, *, title: str | None = None) -> Figure:
    """The bytes of record `index`, a row for each part, with its offset and its meaning.

    Records are counted from 0, and on through the files of `source`.
    """
    (path, number), payload = _find(open_shards(source), whole_number("index", index, 0))
    record = frame(payload)  # Reading has checked that these are the checksums in the file.
    parts = spans(record)
    notes = ["Bytes are in hexadecimal. Numbers are little-endian: the lowest byte comes first."]
    if compression := compression_of(path):
        notes.append(f"The file is {compression}: these are its bytes after decompression.")
    if len(parts) > _ROWS:
        notes.append(f"{len(parts) - _ROWS:,} parts before the last checksum are not drawn.")
        parts = [*parts[: _ROWS - 1], parts[-1]]
    height = _STEP * (len(parts) + 1)
    name = os.path.basename(path)
    page = Page(1000, height, title or f"{name}, record {number}: {len(record):,} bytes", *notes)
    ax = page.panel(0, 0, 1000, height)
    ax.set(xlim=(0, 1000), ylim=(len(parts) - 0.5, -1.5))
    ax.set_axis_off()
    ax.text(90, -0.9, "offset", ha="right", va="center", color=GREY, **plain())
    for row, (start, stop, kind, meaning) in enumerate(parts):
        ax.text(90, row, f"{start:,}", ha="right", va="center", color=GREY, **plain())
        shown = stop - start if stop - start <= _BYTES else _BYTES - 3
        box = {"boxstyle": "square,pad=0.3", "facecolor": _TINTS[kind], "linewidth": 0}
        for column, byte in enumerate(record[start : start + shown]):
            x = 112 + _STEP * column
            ax.text(x, row, f"{byte:02x}", va="center", family="monospace", bbox=box, **plain())
        if rest := stop - start - shown:
            ax.text(110 + _STEP * shown, row, f"+ {rest:,}", va="center", **plain(SMALL_SIZE))
        colour = GREY if kind == "structure" else "black"
        ax.text(530, row, legible(meaning, 48), va="center", color=colour, **plain())
    return page


def _find(shards: list[Shard], index: int) -> tuple[Location, bytes]:
    for where, payload in islice(located_payloads(shards), index, None):
        return where, payload
    cure = f"Pass an index from 0 to {count_records(shards, None) - 1:,}."
    raise Error(f"there is no record {index:,}.", cure=cure, path=shards[0].name)
