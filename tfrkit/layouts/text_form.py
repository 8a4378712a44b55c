"""A layout written as in Python, and read back without running any."""

import ast
import inspect
import re
from typing import Any

from tfrkit import layouts
from tfrkit._util.errors import Error, one_of
from tfrkit.layouts.layout import Layout, require_layout
from tfrkit.layouts.named import WITHOUT_ARGUMENTS
from tfrkit.layouts.packing import RAW_DTYPES

_NAMED = [name for name in layouts.__all__ if name.islower()]


SHAPE_HINT = re.compile(r"(\d+|[hw])[x×](\d+|[hw])(?:[x×](\d+))?", re.IGNORECASE)


def layout_or_hint(layout: object) -> tuple[Layout | None, str | None]:
    """Read the argument `layout`, which is a layout, a hint such as "28x28x1", or None."""
    if layout is None:
        return None, None
    if not isinstance(layout, str):
        return require_layout(layout), None
    first = layout.split(",")[0].rpartition("=")[2].split(":")[0].strip()
    if "(" not in layout and (SHAPE_HINT.fullmatch(first) or first in RAW_DTYPES):
        return None, layout
    return from_text(layout), None


def from_text(text: str) -> Layout:
    """Read "mnist", "super_resolution(96, 96, scale=4)" or "Layout([Encoded('image')])"."""
    name = one_of("layout", text.partition("(")[0].strip(), [*_NAMED, "Layout"])
    try:
        call = ast.parse(text.strip() if "(" in text else f"{name}()", mode="eval").body
        return require_layout(_value(call))
    except Error:
        raise
    except (SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
        parameters = ", ".join(inspect.signature(getattr(layouts, name)).parameters)
        cure = 'Write it in quotes, with plain values: "super_resolution(96, 96, scale=4)".'
        raise Error(f"The layout {text!r} does not fit {name}({parameters}).", cure=cure) from None


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.List):
        return list(map(_value, node.elts))
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
        return ast.literal_eval(node)
    if node.func.id not in (*layouts.__all__, "float"):
        raise SyntaxError
    make = getattr(layouts, node.func.id, float)
    keywords = {str(keyword.arg): _value(keyword.value) for keyword in node.keywords}
    return make(*map(_value, node.args), **keywords)


def to_text(layout: Layout, indent: str = "") -> str:
    """Write the layout as Python. With an `indent`, each feature gets a line."""
    if any(make.__name__ == layout.name and make() == layout for make in WITHOUT_ARGUMENTS):
        return f"{layout.name}()"
    size = layout.pictures[0].resize if layout.name == "domain" and layout.pictures else None
    if size and layout == layouts.domain(*size):
        return f"domain({size[0]}, {size[1]})"
    if layout.name == "super_resolution":
        (small, *_), (height, width, channels) = (p.shape for p in layout.pictures)
        scale = int(height or 0) // int(small or 1)
        arguments = (height, width, scale) if channels == 3 else (height, width, scale, channels)
        call = f"super_resolution{arguments}"
        if from_text(call) == layout:
            return call
    features = [feature.as_text() for feature in layout.features]
    if indent and len(features) > 1:
        return "Layout([\n" + "".join(f"{indent}{text},\n" for text in features) + "])"
    return f"Layout([{', '.join(features)}])"
