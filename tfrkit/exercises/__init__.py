"""Exercises that check themselves, a learner's progress, and a whole class's."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfrkit.exercises.assistance import hint, progress, solution
    from tfrkit.exercises.checker import check
    from tfrkit.exercises.class_results import merge
    from tfrkit.exercises.exports import export
    from tfrkit.exercises.sample_inputs import sample

__all__ = ["check", "export", "hint", "merge", "progress", "sample", "solution"]

_MODULES = {
    "check": "checker",
    "export": "exports",
    "merge": "class_results",
    "sample": "sample_inputs",
}


def __getattr__(name: str) -> Any:
    # Only `check` and `sample` need TensorFlow.
    if name in __all__:
        return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'assistance')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
