"""A report for a terminal, and for a notebook. Whatever came from a file stays text in both."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from PIL import Image

from tfrkit._inference.candidates import Inference
from tfrkit._util.errors import printable
from tfrkit._util.markup import escaped, image_tag
from tfrkit.layouts import Picture, image_files
from tfrkit.tools.inspection.evidence import Strip
from tfrkit.tools.inspection.sections import Section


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


def as_html(headline: str, sections: Sequence[Section], image_rows: list[str]) -> str:
    parts = [f"<p><b>{escaped(headline)}</b></p>", _table(image_rows)]
    for section in sections:
        parts.append(f"<h4>{section.title}</h4>")
        rows = [_row(map(escaped, x), "td" if n else "th") for n, x in enumerate(section.rows)]
        parts.append(_table(rows))
        if section.code:
            parts.append("<pre>" + "\n".join(map(escaped, section.code.split("\n"))) + "</pre>")
        parts += [f"<p>{escaped(line)}</p>" for line in section.lines]
    return f'<div class="mathjax_ignore tex2jax_ignore">{"".join(parts)}</div>'


def image_row(strip: Strip, side: int) -> str:
    tags = []
    style = f"width:{side}px;height:{side}px;object-fit:contain;image-rendering:pixelated"
    for colours in strip.images:
        small = Image.fromarray(colours)
        small.thumbnail((side, side))
        tags.append(image_tag(image_files.encode(np.asarray(small), "png"), strip.name[0], style))
    return _row(["<br>".join(map(escaped, strip.name)), " ".join(tags)], "td")


def _row(cells: Iterable[str], tag: str) -> str:
    inside = "".join(f'<{tag} style="text-align:left">{cell}</{tag}>' for cell in cells)
    return f"<tr>{inside}</tr>"


def _table(rows: list[str]) -> str:
    return f'<table style="margin-left:0">{"".join(rows)}</table>' if rows else ""


def named_pictures(inference: Inference) -> Iterator[tuple[str, Picture]]:
    """The layout's images, or else one of each guess."""
    for picture in inference.layout.pictures if inference.layout else ():
        yield picture.key, picture
    for name, guess in inference.candidates.items():
        others = [other.pictures for other in inference.candidates.values() if other is not guess]
        differing = [p for p in guess.pictures if not others or any(p not in x for x in others)]
        yield f"Guess: {name}", (differing or guess.pictures)[0]
