"""A layout written as in Python, and read back without running any."""

import ast
import inspect
import math
from dataclasses import MISSING, fields
from typing import Any

from tfrkit import layouts
from tfrkit.errors import Error, one_of
from tfrkit.features import Feature, Layout, require_layout

_NAMED = [name for name in layouts.__all__ if name.islower()]


def from_text(text: str) -> Layout:
    """Such as "mnist", "super_resolution(96, 96, scale=4)" or "Layout([Encoded('image')])"."""
    name = one_of("layout", text.partition("(")[0].strip(), [*_NAMED, "Layout"])
    try:
        call = ast.parse(text.strip() if "(" in text else f"{name}()", mode="eval").body
        return require_layout(_value(call))
    except Error:
        raise
    except (SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
        parameters = ", ".join(inspect.signature(getattr(layouts, name)).parameters)
        raise Error(
            f"The layout {text!r} does not fit {name}({parameters}).",
            cure='Write it in quotes, with plain values: "super_resolution(96, 96, scale=4)".',
        ) from None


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
    """With an `indent`, each feature gets a line."""
    if layout.name in layouts.WITHOUT_ARGUMENTS and layout == getattr(layouts, layout.name)():
        return f"{layout.name}()"
    size = layout.pictures[0].resize if layout.name == "domain" and layout.pictures else None
    if size and layout == layouts.domain(*size):
        return f"domain({size[0]}, {size[1]})"
    if layout.name == "super_resolution":
        (small, *_), (height, width, channels) = (p.shape for p in layout.pictures)
        call = f"super_resolution({height}, {width}, {int(height or 0) // int(small or 1)}"
        call += ")" if channels == 3 else f", {channels})"
        if from_text(call) == layout:
            return call
    features = list(map(_feature_text, layout.features))
    if indent and len(features) > 1:
        return "Layout([\n" + "".join(f"{indent}{text},\n" for text in features) + "])"
    return f"Layout([{', '.join(features)}])"


def _feature_text(feature: Feature) -> str:
    changed = [
        field
        for field in fields(feature)
        if getattr(feature, field.name) != (feature.name if field.name == "key" else field.default)
    ]
    words = [
        ("" if field.default is MISSING else f"{field.name}=")
        + literal(getattr(feature, field.name))
        for field in sorted(changed, key=lambda field: field.kw_only is True)
    ]
    return f"{type(feature).__name__}({', '.join(words)})"


def literal(value: Any) -> str:
    """Python source for a plain value, with the usual double quotes."""
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    text = repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and not set(value) & set("'\"") else text
