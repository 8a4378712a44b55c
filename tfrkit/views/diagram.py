"""A diagram of an input pipeline's stages."""

import textwrap
from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from tfrkit._util.errors import Error
from tfrkit.views.canvas import BLUE, GREY, SMALL_SIZE, Page, legible, plain

_BOX, _GAP, _BOX_HEIGHT, _NOTE_HEIGHT = 140, 24, 50, 66


def pipeline(stages: Mapping[str, str], *, title: str = "The input pipeline") -> Figure:
    """A box for each stage, left to right, with a note below it: `{"batch": "32 images"}`."""
    if not isinstance(stages, Mapping) or not stages:
        raise Error('stages must be a dict of names and notes, as in {"batch": "32 images"}.')
    content = len(stages) * (_BOX + _GAP)
    width, height = max(content, 640), _BOX_HEIGHT + _NOTE_HEIGHT
    page = Page(width, height, title)
    ax = page.panel(0, 0, width, height)
    ax.set(xlim=(0, width), ylim=(height, -4))
    ax.set_axis_off()
    middle = _BOX_HEIGHT / 2
    for index, (name, note) in enumerate(stages.items()):
        left = (width - content + _GAP) / 2 + index * (_BOX + _GAP)
        centre = left + _BOX / 2
        style = {"boxstyle": "round,pad=0,rounding_size=8", "fc": "#E8F1F8", "ec": BLUE}
        ax.add_patch(FancyBboxPatch((left, 0), _BOX, _BOX_HEIGHT, **style))  # type: ignore[arg-type]
        ax.text(centre, middle, _lines(name, 15, 2), ha="center", va="center", **plain(SMALL_SIZE))
        below = _BOX_HEIGHT + 8
        ax.text(centre, below, _lines(note, 18, 3), ha="center", va="top", c=GREY, **plain(10.5))
        if index:
            arrow = {"arrowstyle": "-|>", "color": BLUE}
            ax.annotate("", (left, middle), (left - _GAP, middle), arrowprops=arrow)
    return page


def _lines(text: object, letters: int, most: int) -> str:
    return textwrap.fill(legible(text), letters, max_lines=most, placeholder="…")
