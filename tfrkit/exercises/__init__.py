"""Exercises that check themselves, a learner's progress, and a whole class's."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfrkit.exercises.checking import check
    from tfrkit.exercises.exporting import export
    from tfrkit.exercises.helping import hint, progress, solution
    from tfrkit.exercises.merging import merge

__all__ = ["check", "export", "hint", "merge", "progress", "solution"]

_HOMES = {"check": "checking", "export": "exporting", "merge": "merging"}


def __getattr__(name: str) -> Any:
    # Only a check needs TensorFlow.
    if name in __all__:
        return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'helping')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
