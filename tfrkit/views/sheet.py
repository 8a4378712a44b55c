"""Rows of images with their names and captions: the layout of every view of a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.patches import Rectangle
from matplotlib.ticker import NullLocator

from tfrkit.views.canvas import LETTER, LINE, SMALL_SIZE, Page, fitted, legible, plain

CELL, GAP, WIDEST, NARROWEST = 128, 8, 1100, 640
_SMALLEST_CELL, _NARROWEST_CAPTION = 56, 88
_YELLOW, _MOST_LABELLED = "#F0E442", 12
_GREYS = {"cmap": "gray", "vmin": 0, "vmax": 1}


class Box(NamedTuple):
    """In fractions of its image."""

    top: float
    left: float
    bottom: float
    right: float
    label: str
    is_wrong: bool = False
    """Inverted, empty, not finite or past the edge."""


@dataclass(frozen=True)
class SheetRow:
    name: Sequence[str]
    """Lines of text, to the left."""
    pictures: Sequence[np.ndarray]
    """Colours (height, width, 3 or 4) from 0 to 1, or values (height, width) for `style`."""
    captions: Sequence[Sequence[str]] = ()
    """Lines of text above each image."""
    frames: Sequence[str] = ()
    """A colour to mark each image with."""
    style: Mapping[str, Any] = field(default_factory=lambda: _GREYS)
    boxes: Sequence[Sequence[Box]] = ()


class Sheet(Page):
    """One Axes for each row, since one for each image is too slow for a widget.

    Rows that are too long continue in further bands. `right` and `below` leave room for a plot.
    With `room`, the images shrink until the rows and that plot are at most so many pixels high.
    """

    def __init__(
        self,
        title: str,
        rows: Sequence[SheetRow],
        *notes: str,
        cell: int = CELL,
        right: int = 0,
        below: int = 0,
        room: int | None = None,
    ) -> None:
        rows = [replace(row, name=[legible(line, 24) for line in row.name]) for row in rows]
        while room and cell > _SMALLEST_CELL and _total_height(rows, cell) + below > room:
            cell -= 4
        self._cell, self._column, rows = cell, _column_width(rows, cell), _in_bands(rows, cell)
        columns = max(len(row.pictures) for row in rows)
        margin = 24 + LETTER * max(len(line) for row in rows for line in row.name)
        strip = columns * self._column
        self.across = max(margin + strip + right + GAP, NARROWEST)
        left = margin + (self.across - margin - strip - right) // 2
        super().__init__(self.across, _total_height(rows, cell) + below, title, *notes)
        self.lower_edge = 0
        for row in rows:
            top, height = self.lower_edge + _caption_height(row), _row_height(row, cell)
            self._draw(self.panel(left, top, strip, height), row, strip, height)
            self.lower_edge = top + height + GAP

    def _draw(self, ax: Axes, row: SheetRow, width: int, height: int) -> None:
        ax.set(xlim=(0, width), ylim=(height, 0), frame_on=False)
        ax.xaxis.set_visible(False)
        ax.yaxis.set_major_locator(NullLocator())
        ax.yaxis.set_label_coords(-4 / width, 0.5)
        ax.set_ylabel("\n".join(row.name), rotation=0, ha="right", va="center", **plain())
        boxes = []
        for column, picture in enumerate(row.pictures):
            down, across = _fitted(picture, self._cell)
            middle = (column + 0.5) * self._column
            x, y = round(middle - across / 2), round((height - down) / 2)
            ax.imshow(
                picture,
                extent=(x, x + across, y + down, y),
                aspect="auto",
                # Each pixel is a sharp square, unless the image has to shrink.
                interpolation="nearest" if across >= picture.shape[1] else "antialiased",
                **(row.style if picture.ndim == 2 else {}),
            )
            boxes.append(Rectangle((x, y), across, down))
            if row.boxes:
                _draw_boxes(ax, row.boxes[column], x, y, across, down)
            if row.captions:
                lines = [fitted(line, self._column - GAP // 2) for line in row.captions[column]]
                colour = row.frames[column] if row.frames else "black"
                options = {"ha": "center", "va": "bottom", "color": colour, **plain(SMALL_SIZE)}
                ax.text(middle, -3, "\n".join(lines), **options)
        frames = PatchCollection(boxes, facecolors="none", clip_on=False)
        frames.set(edgecolor=list(row.frames) or "0.7", linewidth=3 if row.frames else 0.5)
        ax.add_collection(frames, autolim=False)


def _draw_boxes(ax: Axes, boxes: Sequence[Box], x: int, y: int, across: float, down: float) -> None:
    for number, (top, left, bottom, right, label, is_wrong) in enumerate(boxes):
        corner = x + left * across, y + top * down
        size = (right - left) * across, (bottom - top) * down
        colour, width = ("red", 3) if is_wrong else (_YELLOW, 1.5)
        if any(size):
            ax.add_artist(Rectangle(corner, *size, fill=False, color=colour, linewidth=width))
        if label and all(size) and number < _MOST_LABELLED:
            tag = {"facecolor": _YELLOW, "linewidth": 0, "pad": 1}
            # Below the labels of earlier boxes that start at about the same place.
            gaps = [(abs(b.top - top) * down, abs(b.left - left) * across) for b in boxes[:number]]
            near = [gap for gap in gaps if gap[0] < 12 and gap[1] < 60]
            corner = corner[0], corner[1] + 15 * len(near)
            ax.text(*corner, legible(label, 12), va="top", bbox=tag, clip_on=True, **plain(9))


def _column_width(rows: Sequence[SheetRow], cell: int) -> int:
    """Images may shrink, but their captions do not."""
    has_captions = any(row.captions for row in rows)
    return max(cell, _NARROWEST_CAPTION if has_captions else 0) + GAP


def _in_bands(rows: Sequence[SheetRow], cell: int) -> list[SheetRow]:
    longest, columns = max(len(row.pictures) for row in rows), WIDEST // _column_width(rows, cell)
    return [
        _part(row, slice(start, start + columns))
        for start in range(0, longest, columns)
        for row in rows
        if len(row.pictures) > start
    ]


def _total_height(rows: Sequence[SheetRow], cell: int) -> int:
    return sum(_caption_height(row) + _row_height(row, cell) + GAP for row in _in_bands(rows, cell))


def _caption_height(row: SheetRow) -> int:
    return LINE * max(map(len, row.captions), default=0)


def _row_height(row: SheetRow, cell: int) -> int:
    tallest = max(_fitted(picture, cell)[0] for picture in row.pictures)
    return max(round(tallest), LINE * len(row.name))


def _part(row: SheetRow, part: slice) -> SheetRow:
    return replace(
        row,
        pictures=row.pictures[part],
        captions=row.captions[part],
        frames=row.frames[part],
        boxes=row.boxes[part],
    )


def _fitted(picture: np.ndarray, cell: int) -> tuple[float, float]:
    height, width = picture.shape[:2]
    scale = cell / max(height, width)
    return max(height * scale, 1), max(width * scale, 1)
