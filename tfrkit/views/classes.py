"""A row for each class, with its name and its count."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from tfrkit.views.canvas import BLUE, plain
from tfrkit.views.examples import Examples
from tfrkit.views.sheet import Sheet

MOST_CLASSES = 20
_CELL, _BAR = 64, 120


def draw_classes(examples: Examples) -> Figure:
    (feature,) = examples.images
    labels = examples.scalars[str(examples.label)]
    classes, counts = np.unique(labels, return_counts=True)
    rows = []
    for value in classes:
        members = np.flatnonzero(labels == value)[: examples.count]
        (row,) = examples.rows(feature, [examples.picture(feature, index) for index in members])
        rows.append(replace(row, name=[examples.class_name(value)]))
    sheet = Sheet(
        examples.title or f"A batch of {examples.total:,}, grouped by {examples.label}",
        rows,
        "The first images of each class. Bars: the number of examples in that class.",
        *examples.notes,
        cell=_CELL if len(rows) > 3 else 2 * _CELL,
        right=_BAR + 70,
    )
    for ax, count in zip(sheet.axes, counts, strict=False):
        x, y, length = ax.get_xlim()[1] + 8, ax.get_ylim()[0] / 2, _BAR * count / counts.max()
        ax.add_artist(Rectangle((x, y - 10), length, 20, color=BLUE, clip_on=False))
        ax.text(x + length + 6, y, f"{count:,}", va="center", **plain())
    return sheet
