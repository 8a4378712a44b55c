"""The exercises in the course's order, with their text. No TensorFlow."""

import ast
import textwrap
import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from tfrkit._util.errors import one_of

# These names are stored in learners' progress: never change one.
_LESSONS = {
    1: ["first_batches", "endless_epochs", "fresh_noise"],
    2: ["count_records", "write_examples", "parse_record", "find_damage"],
    3: ["decode_picture", "normalise", "split_triplet", "parse_pair", "pair_domains"],
    4: ["mix_digits", "clean_epochs", "split_validation", "evaluate", "place_cache"],
    5: ["flip_pair", "crop_pair", "brighten"],
    6: ["mend_queue", "port_reader"],
    7: ["honest_timer", "interleave_shards", "parse_in_batches"],
    8: ["build_reader", "keep_ahead"],
    9: ["capstone", "keras_inputs", "mean_psnr", "five_bugs"],
}
_COURSE = Path(__file__).parent / "course"
_RENAMED_EVERYWHERE = {
    "not a data set": ["wrong kind of result"],
    "missing return": ["wrong kind of result"],
}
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
    """The solution's first line, with the text's `starter` as its body if there is one."""
    core: bool = False
    """Whether a half-day course sets it."""
    renamed: dict[str, list[str]] = field(default_factory=dict)
    """For a mistake's name in earlier releases, the names that the same answers get today."""


@cache
def catalogue() -> dict[str, Exercise]:
    return {name: _read(name, lesson) for lesson, names in _LESSONS.items() for name in names}


def _read(name: str, lesson: int) -> Exercise:
    text = tomllib.loads((_COURSE / f"{name}.toml").read_text(encoding="utf-8"))
    source = (_COURSE / f"{name}.py").read_text(encoding="utf-8")
    functions = {x.name: x for x in ast.parse(source).body if isinstance(x, ast.FunctionDef)}
    function, lines = functions[name], source.splitlines()
    solution = "\n".join(lines[function.lineno - 1 : function.end_lineno])
    heading = lines[function.lineno - 1 : function.body[0].lineno - 1]
    body = textwrap.indent(text.pop("starter", _UNANSWERED).strip(), "    ")
    text["renamed"] = _RENAMED_EVERYWHERE | text.get("renamed", {})
    return Exercise(name, lesson, **text, solution=solution, stub="\n".join([*heading, body]))


def named(name: object) -> Exercise:
    return catalogue()[one_of("The exercise", getattr(name, "__name__", name), catalogue())]
