"""Text from a file, made safe for HTML and for generated Python."""

import base64
import html
import math
import re
from collections.abc import Iterable
from typing import Any

from tfrkit._util.errors import printable


def image_tag(png: bytes, alt: str = "", style: str = "") -> str:
    url = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return f'<img src="{url}" style="{style}" alt="{html.escape(alt)}">'


def code_block(code: str) -> str:
    lines = "\n".join(map(escaped, code.split("\n")))
    style = "margin:0;padding:6px 8px;background:#8881;white-space:pre-wrap;font-family:monospace"
    return f'<pre style="{style}">{lines}</pre>'


def escaped(text: str) -> str:
    """MathJax looks for `$` and `\\(` in a notebook's HTML, but not across elements."""
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(printable(text)))


def lines_and_images(text: str, pngs: Iterable[bytes]) -> str:
    """Return HTML for lines of text, with images below them."""
    lines = "<br>".join(map(escaped, text.split("\n")))
    return f"<p>{lines}</p>" + "".join(map(image_tag, pngs))


def literal(value: Any) -> str:
    """Python source for a plain value, with the usual double quotes."""
    if isinstance(value, tuple):
        items = ", ".join(map(literal, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    text = repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and not set(value) & set("'\"") else text
