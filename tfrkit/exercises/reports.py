"""Labelled values, a picture and sentences, as text and as HTML."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tfrkit._util.errors import Error
from tfrkit._util.markup import escaped, image_tag

# No colour is set, so that the notebook's theme decides.
_LABEL = "font-weight:bold;padding-right:14px"
_VALUE = (
    "white-space:pre-wrap;overflow-wrap:anywhere;font-family:var(--jp-code-font-family,monospace)"
)


@dataclass(frozen=True)
class Feedback:
    rows: Mapping[str, str]
    picture: bytes
    sentences: Sequence[str]

    def text(self) -> str:
        width = max(map(len, self.rows), default=0) + 2
        lines = [
            f"{label + ':':{width}}" + value.replace("\n", "\n" + " " * width)
            for label, value in self.rows.items()
        ]
        return "\n".join([*lines, *self.sentences])

    def html(self) -> str:
        if not self.rows:
            return with_code("\n".join(self.sentences))
        cells = "".join(
            f'<div style="{_LABEL}">{escaped(label)}</div>'
            f'<div style="{_VALUE}">{with_code(value)}</div>'
            for label, value in self.rows.items()
        )
        grid = "display:grid;grid-template-columns:max-content 1fr;row-gap:6px;margin:8px 0"
        parts = [f'<div style="{grid}">{cells}</div>']
        if self.picture:
            parts.append(image_tag(self.picture, "These values as images"))
        parts += [f'<div style="margin-top:6px">{with_code(x)}</div>' for x in self.sentences]
        return "".join(parts)


def with_code(text: str) -> str:
    """Return HTML for lines of text, in which backticks mark code."""
    lines = []
    for line in text.split("\n"):
        parts = enumerate(map(escaped, line.split("`")))
        lines.append("".join(f"<code>{part}</code>" if i % 2 else part for i, part in parts))
    return "<br>".join(lines)


def drawn(pictures: Mapping[str, Any], title: str) -> bytes:
    """Return a PNG of rows of images, or nothing if one of the rows is empty."""
    from tfrkit.views.canvas import as_png
    from tfrkit.views.galleries import compare

    if not pictures or not all(map(len, pictures.values())):
        return b""
    first_row = next(iter(pictures.values()))
    black = -1 if any(image.min() < 0 for image in first_row) else 0
    white = 255 if first_row[0].dtype.kind in "iu" else 1
    with suppress(Error):  # What the answer gave may not be an image.
        return as_png(compare(pictures, value_range=(black, white), count=4, title=title))
    return b""
