"""Right and wrong answers to the exercises, besides the known mistakes that the checks carry.

A model wrote them, most from the lessons' text alone. Each wrong answer has one mistake, which its
docstring or its changes show. Do not change an answer to suit a check.

Each exercise has a right and a wrong one. Any other once showed a fault, or is the only one to
reach some line or heading of a check.
"""

from importlib import import_module
from pkgutil import iter_modules

from .registry import RIGHT, WRONG

for module in iter_modules(__path__):
    import_module(f"{__name__}.{module.name}")

__all__ = ["RIGHT", "WRONG"]
