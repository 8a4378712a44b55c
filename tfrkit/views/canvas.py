"""What all figures share."""

import io
import os
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.textpath import text_to_path
from PIL import Image

from tfrkit._util.atomic_save import save_bytes
from tfrkit._util.errors import printable

TITLE_SIZE, TEXT_SIZE, SMALL_SIZE = 15, 12, 11
LINE, LETTER = 21, 10
"""Room for a line of text and for an average letter, in pixels."""

# Okabe and Ito's colours, which stay apart under colour blindness. Each keeps one meaning.
READER_COLOURS = {
    "queue": "#E69F00",
    "queue_up_to": "#F0E442",
    "tf_data": "#56B4E9",
    "batch_first": "#009E73",
    "indexed": "#CC79A7",
}
INTERVALS = "Error bars: 95% confidence intervals."
MARKERS = "osD^vP"
ON_WHITE = {"facecolor": "white", "linewidth": 0, "pad": 1}
BLUE, RED, GREY = "#0072B2", "#D55E00", "0.35"


def reader_colour(name: object, otherwise: str = "0.6") -> str:
    """Return a reader's colour. A pipeline called "read.queue" is that reader too."""
    return READER_COLOURS.get(str(name).removeprefix("read."), otherwise)


class Canvas(Figure):
    """A figure that pyplot does not know of, so it is freed like any other object."""

    def __init__(self, width: float, height: float, title: str, *notes: str) -> None:
        lines = _wrapped(notes, round(100 * width))
        size = width, height + len(lines) * LINE / 100
        super().__init__(figsize=size, dpi=100, layout="constrained")
        self.suptitle(legible(title), **plain(TITLE_SIZE), fontweight="bold")
        if lines:
            self.supxlabel("\n".join(lines), color=GREY, **plain(SMALL_SIZE))

    def plot(self, rows: int = 1, columns: int = 1, index: int = 1, title: str = "") -> Axes:
        """Add the axes of one plot, at that place of a grid."""
        ax = self.add_subplot(rows, columns, index)
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=SMALL_SIZE)
        if title:
            ax.set_title(title, loc="left", fontweight="bold", **plain())
        return ax

    def _repr_png_(self) -> bytes:
        return as_png(self)

    def savefig(self, fname: Any, **options: Any) -> None:
        """As in matplotlib, but a file is written whole or not at all."""
        name = os.fsdecode(fname) if isinstance(fname, str | os.PathLike) else ""
        if not name or (os.path.exists(name) and not os.path.isfile(name)):
            super().savefig(fname, **options)  # An open file, a pipe or a device.
            return
        format = options.pop("format", None) or os.path.splitext(name)[1][1:]
        if not format:
            format = matplotlib.rcParams["savefig.format"]
            name = f"{name.rstrip('.')}.{format}"
        content = rendered(self, format, **options)
        save_bytes(os.path.realpath(name) if os.path.islink(name) else name, [content])


class Page(Canvas):
    """A figure laid out in pixels, because a layout engine would triple a widget's redraw time.

    `height` is the room for the content. The title comes above it, and the notes below.
    """

    def __init__(self, width: int, height: int, title: str, *notes: str) -> None:
        titles = textwrap.wrap(legible(title), width // 13, max_lines=3, placeholder=" …")
        lines = _wrapped(notes, width)
        self._top = 18 + 26 * len(titles)
        self._size = width, self._top + height + LINE * len(lines) + 12
        super().__init__(self._size[0] / 100, self._size[1] / 100, "")
        self.set_layout_engine("none")
        y = 1 - 10 / self._size[1]
        self.suptitle("\n".join(titles), y=y, **plain(TITLE_SIZE), fontweight="bold")
        self.supxlabel("\n".join(lines), y=8 / self._size[1], color=GREY, **plain(SMALL_SIZE))

    def panel(self, left: float, top: float, width: float, height: float) -> Axes:
        """Axes at a place in the content."""
        across, down = self._size
        bottom = 1 - (self._top + top + height) / down
        return self.add_axes((left / across, bottom, width / across, height / down))


def scale(ax: Axes, across: Sequence[float], up: Sequence[float], labels: tuple[str, str]) -> None:
    """Limits, numbers and labels for a `Page`'s plot, as plain text: ticks take thrice as long."""
    ax.set(xlim=(across[0], across[-1]), ylim=(up[0], up[-1]))
    ax.xaxis.set_visible(False)
    ax.yaxis.set_visible(False)
    ax.spines[["top", "right"]].set_visible(False)
    below, beside = ax.get_xaxis_text1_transform(5)[0], ax.get_yaxis_text1_transform(5)[0]
    for x in across:
        ax.text(x, 0, f"{x:,}", transform=below, ha="center", va="top", **plain(SMALL_SIZE))
    for y in up:
        ax.text(0, y, f"{y:,}", transform=beside, ha="right", va="center", **plain(SMALL_SIZE))
    style = {"xycoords": "axes fraction", "textcoords": "offset points", **plain()}
    ax.annotate(labels[0], (0.5, 0), (0, -28), ha="center", va="center", **style)
    ax.annotate(labels[1], (0, 0.5), (-56, 0), ha="center", va="center", rotation=90, **style)


def legend(
    owner: Axes | Figure, keys: Any, labels: list[str], size: float = TEXT_SIZE, **place: Any
) -> None:
    for text in owner.legend(keys, labels, frameon=False, **place).get_texts():
        text.set(**plain(size))


def _wrapped(notes: Sequence[str], width: int) -> list[str]:
    return [line for note in notes for line in textwrap.wrap(legible(note), width * 2 // 17)]


def rendered(figure: Figure, format: str = "png", **options: Any) -> bytes:
    """The bytes that `savefig` writes."""
    file = io.BytesIO()
    figure.savefig(file, format=format, **options)
    return file.getvalue()


def as_png(figure: Figure) -> bytes:
    canvas, png = FigureCanvasAgg(figure), io.BytesIO()
    canvas.draw()
    # Without the alpha channel, a notebook full of images is a good deal smaller.
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    picture.save(png, "png", compress_level=1)
    return png.getvalue()


def stacked(figures: Sequence[Figure]) -> Figure:
    """Several figures as one, each below the last."""
    if len(figures) == 1:
        return figures[0]
    images = [np.asarray(Image.open(io.BytesIO(as_png(figure)))) for figure in figures]
    width, height = max(x.shape[1] for x in images), sum(len(x) for x in images)
    page = Canvas(width / 100, height / 100, "")
    for image in images:
        height -= len(image)
        page.figimage(image, (width - image.shape[1]) // 2, height)
    return page


def plain(size: float = TEXT_SIZE) -> dict[str, Any]:
    """Options for text that may come from a file, where `$x^$` is not a formula."""
    return {"fontsize": size, "parse_math": False, "usetex": False}


def legible(text: object, most: int | None = None) -> str:
    """One line of `most` letters at most. What no font can draw is spelled out, not boxed."""
    line = printable(str(text))
    if not line.isascii():
        families = (FontProperties(family=[name]) for name in matplotlib.rcParams["font.family"])
        fonts = [get_font(findfont(family)) for family in families]
        line = "".join(
            c if any(font.get_char_index(ord(c)) for font in fonts) else ascii(c)[1:-1]
            for c in line
        )
    if most is None or len(line) <= most:
        return line
    # Names that differ tend to do so at the end, so the cut is in the middle.
    return line[: most - 1 - most // 3] + "…" + line[len(line) - most // 3 :]


def fitted(text: str, width: int) -> str:
    """`legible`, in `width` pixels at most: a W takes three times the room of an i."""
    font = FontProperties(size=SMALL_SIZE * 100 / 72)
    for most in range(width // 7, 4, -1):
        line = legible(text, most)
        if (
            len(line) < width // 15
            or text_to_path.get_text_width_height_descent(line, font, False)[0] <= width
        ):
            return line
    return legible(text, 4)
