"""What `import tensorflow` and `import absl` give to an old file."""

import inspect
import re
import traceback
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import absl.flags

from tfrkit._tf1.cures import contrib_cure
from tfrkit._util.tensorflow import tf

v1 = tf.compat.v1


def stand_ins(sources: list[bytes]) -> dict[str, ModuleType]:
    """Return them by name, with flags of their own. `sources` is the project's code so far."""
    flags = _own_flags(sources)
    python = import_module("tensorflow.python")
    tensorflow = _like(v1, __name__="tensorflow", __version__="1.15.5", VERSION="1.15.5")
    vars(tensorflow).update(
        # These would switch the whole program.
        {name: lambda *_, **__: None for name in dir(v1) if name.startswith(("enable", "disable"))},
        flags=flags,
        app=_like(v1.app, flags=flags),
        train=_like(v1.train, start_queue_runners=_start_queue_runners),
        python=_like(python, platform=_like(python.platform, flags=flags)),
        compat=_like(tf.compat, v1=tensorflow),
        reset_default_graph=_forget_graph,
        __getattr__=_from_v1,
    )
    return {"tensorflow": tensorflow, "absl": _like(absl, flags=flags)}


def _like(original: Any, **changes: Any) -> ModuleType:
    module = ModuleType(original.__name__)
    vars(module).update(changes, __getattr__=partial(getattr, original))
    return module


def _from_v1(name: str) -> Any:
    if name == "contrib":
        raise AttributeError(contrib_cure(traceback.extract_stack(limit=2)[0].line or ""))
    return getattr(v1, name)


def _start_queue_runners(sess: Any = None, coord: Any = None, *more: Any, **options: Any) -> Any:
    """In `read.graph`'s session, its coordinator must stop the threads and hear of their errors."""
    coord = getattr(sess or v1.get_default_session(), "coordinator", coord)
    return v1.train.start_queue_runners(sess, coord, *more, **options)


def _forget_graph() -> None:
    """A graph that is being built cannot be replaced, but it can forget its runners and names."""
    if not tf.executing_eagerly():
        for key in v1.get_default_graph().collections:
            v1.get_default_graph().clear_collection(key)
        v1.get_variable_scope().set_use_resource(False)


def _own_flags(sources: list[bytes]) -> ModuleType:
    class Flags(absl.flags.FlagValues):
        def __setattr__(self, name: str, value: Any) -> None:
            # An input file often reads flags that the training script defines.
            is_read = re.compile(rf"\.{re.escape(name)}\b".encode()).search
            if name not in self and any(map(is_read, sources)):
                absl.flags.DEFINE_string(name, None, "", flag_values=self)
            super().__setattr__(name, value)

    values = Flags()
    values.mark_as_parsed()
    functions = {
        name: partial(function, flag_values=values)
        for name, function in inspect.getmembers(v1.flags, inspect.isfunction)
        if "flag_values" in inspect.signature(function).parameters
    }
    return _like(v1.flags, FLAGS=values, **functions)
