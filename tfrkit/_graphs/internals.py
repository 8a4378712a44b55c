"""TensorFlow's private modules. One that has moved is an error only for the code that uses it."""

from typing import Any, NoReturn

from tfrkit._util.errors import Error
from tfrkit._util.tensorflow import private_module, tf


class MissingInternals(Error):
    """This TensorFlow lacks a private module or attribute."""


def missing(reason: str) -> MissingInternals:
    return MissingInternals(
        "Reading a dataset's stages takes private parts of TensorFlow, which have changed in "
        f"version {tf.__version__}: {reason}.",
        cure='Upgrade tfrkit, or run pip install "tensorflow<2.23" and restart Python. Only '
        "diagnose and some exercise checks need them.",
    )


class MissingModule:
    def __init__(self, name: str) -> None:
        self.reason = f"there is no tensorflow.python.{name}"

    def __getattr__(self, attribute: str) -> NoReturn:
        raise missing(self.reason)


def _module(name: str) -> Any:
    return private_module(name) or MissingModule(name)


auto_control_deps_utils = _module("framework.auto_control_deps_utils")
cancellation = _module("eager.cancellation")
context = _module("eager.context")
dataset_ops = _module("data.ops.dataset_ops")
def_function = _module("eager.def_function")
execute = _module("eager.execute")
function_def_to_graph = _module("framework.function_def_to_graph")
nest = _module("data.util.nest")
op_callbacks = _module("framework.op_callbacks")
op_def_registry = _module("framework.op_def_registry")
op_seeds = _module("framework.random_seed")
ops = _module("framework.ops")
pfor = _module("ops.parallel_for.pfor")
python_nest = _module("util.nest")
random_seed = _module("data.util.random_seed")
script_ops = _module("ops.script_ops")
structure = _module("data.util.structure")
structured_function = _module("data.ops.structured_function")


def require_all() -> None:
    """Raise now, for a caller that would later blame the error on the user's pipeline."""
    for module in globals().values():
        if isinstance(module, MissingModule):
            raise missing(module.reason)
