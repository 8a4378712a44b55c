"""The exercises. Each has two files, under its own name.

`NAME.toml` holds the text: the task, hints and reasoning. `NAME.py` holds the code:

- the solution, a function called NAME. Notebooks get it as text, so it may use no helper;
- `MISTAKES`, the known wrong answers, as changes to that text;
- `judge(trial)`, which runs an answer and raises `Wrong` with what it saw. It never names a cause;
- `sample(trial)`, small arguments for a learner to try, unless the judge's first ones will do.
"""

from importlib import import_module
from types import ModuleType


def code_of(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")
