"""The exercises' text and code. No TensorFlow."""

import ast
import textwrap
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tfrkit.errors import one_of

_HERE = Path(__file__).parent
_UNANSWERED = "raise NotImplementedError  # Put your code in place of this line."


@dataclass(frozen=True)
class Exercise:
    name: str
    lesson: int
    title: str
    task: str
    hints: list[str]
    reasoning: str
    solution: str
    stub: str
    core: bool = False


@cache
def catalogue() -> dict[str, Exercise]:
    source = (_HERE / "solutions.py").read_text(encoding="utf-8")
    functions = {x.name: x for x in ast.parse(source).body if isinstance(x, ast.FunctionDef)}
    lines, found = source.splitlines(), {}
    for name, words in tomllib.loads((_HERE / "exercises.toml").read_text("utf-8")).items():
        function = functions[name]
        heading = lines[function.lineno - 1 : function.body[0].lineno - 1]
        body = textwrap.indent(words.pop("starter", _UNANSWERED).strip(), "    ")
        solution = "\n".join(lines[function.lineno - 1 : function.end_lineno])
        found[name] = Exercise(name, **words, solution=solution, stub="\n".join([*heading, body]))
    return found


def named(name: object) -> Exercise:
    return catalogue()[one_of("The exercise", getattr(name, "__name__", name), catalogue())]
