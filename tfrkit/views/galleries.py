"""Images as they are, in rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from matplotlib.figure import Figure

from tfrkit._util.errors import Error, value_ends, whole_number
from tfrkit.layouts import Layout
from tfrkit.views import pixels
from tfrkit.views.examples import ClassNames, Examples, as_pictures, clipping_note
from tfrkit.views.sheet import CELL, Sheet, SheetRow


def gallery(
    batch: Any,
    layout: Layout | None = None,
    *,
    count: int = 8,
    title: str | None = None,
    class_names: ClassNames = None,
) -> Figure:
    """The first `count` examples, a column each, and nothing else. Arguments are as for `show`."""
    return draw_gallery(Examples(batch, layout, count, title=title, class_names=class_names))


def draw_gallery(examples: Examples) -> Figure:
    rows = [row for feature in examples.layout.pictures for row in examples.rows(feature)]
    name = examples.layout.name
    title = f"A batch in the {name} layout" if name else f"A batch of {examples.total:,}"
    return captioned(examples, title, rows)


def captioned(
    examples: Examples, title: str, rows: Sequence[SheetRow], *notes: str, below: int = 0
) -> Sheet:
    """A sheet with each example's captions above its column, unless the first row has its own."""
    rows = [replace(rows[0], captions=rows[0].captions or examples.captions()), *rows[1:]]
    cell = 2 * CELL if examples.has_boxes else CELL
    title, notes = examples.title or title, (*notes, *examples.notes)
    return Sheet(title, rows, *notes, cell=cell, below=below, room=examples.room)


def compare(
    rows: Mapping[str, Any],
    *,
    value_range: tuple[float, float] = (0, 1),
    count: int = 6,
    title: str = "One above the other",
) -> Figure:
    """Batches of images that need no layout, a row each: `{"wrong": ..., "right": ...}`.

    Black and white are at `value_range` in every row, so a difference in scale shows.
    """
    if not isinstance(rows, Mapping) or not rows:
        raise Error('compare takes a dict of batches of images, as in {"wrong": a, "right": b}.')
    ends = value_ends(value_range)
    drawn, notes = [], []
    for name, values in rows.items():
        pictures = as_pictures(name, values)[: whole_number("count", count)]
        scaled = [pixels.in_range(picture, ends) for picture in pictures]
        drawn.append(
            SheetRow([name, pixels.size_text(pictures)], list(map(pixels.drawable, scaled)))
        )
        notes += clipping_note(name, pictures, ends)
        if (channels := pictures[0].shape[2]) not in (1, 3, 4):
            notes.append(f"{name}: the mean of {channels} channels.")
    return Sheet(title, drawn, *notes)
