"""Public names that are imported when they are first used. Importing TensorFlow takes seconds."""

from importlib import import_module
from typing import Any


def import_on_use(package: dict[str, Any], **modules: str) -> None:
    """Given a package's globals, find its names in these relative `modules`, or as submodules."""

    def find(name: str) -> Any:
        if name in modules:
            return getattr(import_module(f".{modules[name]}", package["__name__"]), name)
        if name in package["__all__"]:
            return import_module(f".{name}", package["__name__"])
        raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")

    package.update(__getattr__=find, __dir__=lambda: package["__all__"])
