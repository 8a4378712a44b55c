"""A report for a terminal, and for a notebook. Whatever came from a file stays text in both."""

import html
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from PIL import Image

from tfrkit._inference.candidates import Inference
from tfrkit._records.example import Record
from tfrkit._util.errors import Error, printable
from tfrkit._util.markup import escaped, png_url
from tfrkit.layouts import Layout, Mask, Picture, image_files
from tfrkit.layouts.image_files import as_colours
from tfrkit.tools.inspection.evidence import Strip
from tfrkit.tools.inspection.sections import Section

_SIDE, _IN_A_ROW, _MOST_ROWS = 80, 8, 11
_LEFT = 'style="text-align:left"'


def as_text(headline: str, sections: Sequence[Section]) -> str:
    lines = [headline]
    for section in sections:
        rows = [list(map(printable, row)) for row in section.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        body = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        body += map(printable, section.code.split("\n") if section.code else [])
        for line in section.lines:
            options = {"break_long_words": False, "break_on_hyphens": False}
            body += textwrap.wrap(printable(line), 98, subsequent_indent="  ", **options)  # type: ignore[arg-type]
        lines += ["", section.title, *(f"  {line}" for line in body)]
    return "\n".join(lines)


def as_html(headline: str, sections: Sequence[Section], pictures: list[list[str]]) -> str:
    parts = [f"<p><b>{escaped(headline)}</b></p>"]
    if pictures:
        rows = (f"<tr><td {_LEFT}>{name}</td><td {_LEFT}>{row}</td></tr>" for name, row in pictures)
        parts.append(f'<table style="margin-left:0">{"".join(rows)}</table>')
    for section in sections:
        parts.append(f"<h4>{section.title}</h4>")
        table = [
            "".join(f"<{tag} {_LEFT}>{escaped(cell)}</{tag}>" for cell in row)
            for index, row in enumerate(section.rows)
            for tag in ["td" if index else "th"]
        ]
        if table:
            parts.append(f'<table style="margin-left:0"><tr>{"</tr><tr>".join(table)}</tr></table>')
        if section.code:
            parts.append("<pre>" + "\n".join(map(escaped, section.code.split("\n"))) + "</pre>")
        parts += [f"<p>{escaped(line)}</p>" for line in section.lines]
    return f'<div class="mathjax_ignore tex2jax_ignore">{"".join(parts)}</div>'


def thumbnails(inference: Inference, records: Sequence[Record]) -> list[list[str]]:
    """Rows of a name and its images, as HTML."""
    rows = list(named_pictures(inference))[:_MOST_ROWS]
    return [[escaped(name), " ".join(_tags(picture, records))] for name, picture in rows]


def strips(rows: Iterable[Strip], large: bool = False) -> list[list[str]]:
    side = 2 * _SIDE if large else _SIDE
    return [
        ["<br>".join(map(escaped, name)), " ".join(_tag(x, name[0], side) for x in images)]
        for name, images in rows
    ]


def named_pictures(inference: Inference) -> Iterator[tuple[str, Picture]]:
    """The layout's images, or else one of each guess."""
    layout: Layout | None = inference.layout
    for picture in layout.pictures if layout else ():
        yield picture.key, picture
    for name, guess in inference.candidates.items():
        others = [other.pictures for other in inference.candidates.values() if other is not guess]
        differing = [p for p in guess.pictures if not others or any(p not in x for x in others)]
        yield f"Guess: {name}", (differing or guess.pictures)[0]


def _tags(picture: Picture, records: Sequence[Record]) -> Iterator[str]:
    for number, record in enumerate(records[:_IN_A_ROW]):
        tag = f"(record {number} cannot be drawn)"
        with suppress(Error):
            pixels = picture.array(record)
            pixels = pixels.astype(np.int32) if isinstance(picture, Mask) else pixels
            tag = _tag(as_colours(pixels), f"record {number}", _SIDE)
        yield tag


def _tag(colours: np.ndarray, name: str, side: int) -> str:
    small = Image.fromarray(colours)
    small.thumbnail((side, side))
    url = png_url(image_files.encode(np.asarray(small), "png"))
    style = f"width:{side}px;height:{side}px;object-fit:contain;image-rendering:pixelated"
    return f'<img src="{url}" style="{style}" alt="{html.escape(name)}">'
