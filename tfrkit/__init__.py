"""Learn and benchmark TensorFlow input pipelines for images in TFRecord files.

The core is `read`, `decode` and `augment`. A layout says what a record holds, and `load` puts them
all together, with checks.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tfrkit._util.errors import Error

if TYPE_CHECKING:
    from tfrkit import (
        augment,
        bench,
        decode,
        exercises,
        layouts,
        read,
        recipes,
        samples,
        views,
        widgets,
    )
    from tfrkit._load.loader import load
    from tfrkit._records.repair import repair
    from tfrkit.bench import benchmark
    from tfrkit.layouts.writer import write
    from tfrkit.tools.conversion.converter import convert
    from tfrkit.tools.inspection.report import inspect

__version__ = "0.2.0"
__all__ = [
    "Error",
    "augment",
    "bench",
    "benchmark",
    "convert",
    "decode",
    "exercises",
    "inspect",
    "layouts",
    "load",
    "read",
    "recipes",
    "repair",
    "samples",
    "tf",
    "views",
    "widgets",
    "write",
]

_MODULES = {
    "benchmark": "bench",
    "convert": "tools.conversion.converter",
    "inspect": "tools.inspection.report",
    "load": "_load.loader",
    "repair": "_records.repair",
    "tf": "_util.tensorflow",
    "write": "layouts.writer",
}


def __getattr__(name: str) -> Any:
    # Importing TensorFlow takes seconds, so each name is imported when it is first used.
    if name in _MODULES:
        return getattr(import_module(f"tfrkit.{_MODULES[name]}"), name)
    if name in __all__:
        return import_module(f"tfrkit.{name}")
    raise AttributeError(f"module 'tfrkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
