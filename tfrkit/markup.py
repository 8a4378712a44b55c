"""Text from a file, and pictures, for a notebook's HTML."""

import base64
import html
import re

from tfrkit.errors import printable


def png_url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def escaped(text: str) -> str:
    """MathJax looks for `$` and `\\(` in a notebook's HTML, but not across elements."""
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(printable(text)))
