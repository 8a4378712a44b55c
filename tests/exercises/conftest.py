import gc
import importlib.util
import sys
import uuid

import pytest

from tfrkit import exercises
from tfrkit.exercises.mistakes import changed_solution


@pytest.fixture(autouse=True, scope="module")
def quick_garbage_collection():
    """Each check collects garbage. Searching the older objects too would double its time."""
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def define(tmp_path):
    """The function for an answer given as text. It goes in a file, which AutoGraph reads."""

    def run(name, source):
        path = tmp_path / f"answer_{uuid.uuid4().hex}.py"
        imports = "from collections.abc import Callable\nimport numpy as np, tensorflow as tf\n"
        imports += "from tfrkit import decode, read\nfrom tfrkit.layouts import Layout\n"
        path.write_text(imports + source, encoding="utf-8")
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return getattr(module, name)

    return run


@pytest.fixture
def check(define):
    return lambda name, source: exercises.check(name, define(name, source))


@pytest.fixture
def changed():
    """Check the solution with each text replaced."""
    return lambda name, changes: exercises.check(name, changed_solution(name, changes))
