"""Where a user's function was written, and how to write it in a line of code."""

import ast
import functools
import inspect
import linecache
import os
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

from tfrkit._util.markup import literal

_LONGEST_LAMBDA = 120


def name_of(function: Callable[..., Any]) -> str:
    """Return its name. A lambda has none, so it is named by its place."""
    function = _unwrapped(function)
    name = getattr(function, "__name__", type(function).__name__)
    return f"lambda at {place_of(function)}" if name == "<lambda>" else name


def place_of(function: Callable[..., Any] | None) -> str:
    """Return its file and line, such as `train.py:12`, or `In[5]:3` in a notebook."""
    code = _code(_unwrapped(function))
    if code is None:
        return ""
    file = os.path.basename(code.co_filename)
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell and hasattr(shell.compile, "format_code_name"):
        _, file = shell.compile.format_code_name(code.co_filename) or ("File", file)
    return f"{file}:{code.co_firstlineno}"


def expression_for(function: Callable[..., Any]) -> str:
    """Return Python code for the function, with what cannot be known in angle brackets."""
    if isinstance(function, functools.partial):
        arguments = [expression_for(function.func), *map(_value, function.args)]
        arguments += [f"{name}={_value(value)}" for name, value in function.keywords.items()]
        return f"functools.partial({', '.join(arguments)})"
    name = getattr(function, "__name__", None)
    if name == "<lambda>":
        return _lambda_source(function) or f"<the {name_of(function)}>"
    if name is None or inspect.ismethod(function):
        return f"<your {name_of(function)}>"
    if str(function.__module__).startswith("tensorflow.python"):
        for prefix in ("tf.data", "tf.io", "tf.image", "tf"):
            module = functools.reduce(getattr, prefix.split(".")[1:], sys.modules["tensorflow"])
            if hasattr(module, name.removesuffix("V2")):
                return f"{prefix}.{name.removesuffix('V2')}"
    return name


def _value(value: object) -> str:
    parts = value if isinstance(value, tuple | list) else [value]
    if len(parts) <= 4 and all(type(x) in (bool, int, float, str, type(None)) for x in parts):
        return literal(value)
    return f"<your {type(value).__name__}>"


def _unwrapped(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "python_function", function)  # Of a tf.function.


def _code(function: Any) -> CodeType | None:
    """A Keras layer or another callable object has the code of its `call` or `__call__`."""
    methods = [getattr(type(function), name, None) for name in ("call", "__call__")]
    for candidate in filter(callable, [function, *methods]):
        if code := getattr(inspect.unwrap(candidate), "__code__", None):
            return code
    return None


def _lambda_source(function: Any) -> str:
    """Find the lambda in its file by the columns of its instructions: a line may hold several."""
    code = _code(_unwrapped(function))
    if code is None:
        return ""
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return ""
    spans = [((x[0], x[2]), (x[1], x[3])) for x in code.co_positions() if x[2] or x[3]]
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
            if spans and all(start <= first and last <= end for first, last in spans):
                found.append(ast.unparse(node))
    innermost = min(found, key=len, default="")
    return innermost if len(innermost) <= _LONGEST_LAMBDA else ""
