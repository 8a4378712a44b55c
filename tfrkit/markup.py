"""Text from a file, for a notebook's HTML."""

import html
import re

from tfrkit.errors import printable


def escaped(text: str) -> str:
    """MathJax looks for `$` and `\\(` in a notebook's HTML, but not across elements."""
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(printable(text)))
