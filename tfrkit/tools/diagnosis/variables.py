"""Putting back the variables that a trial run changed, and no others."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tfrkit._graphs import adapter
from tfrkit._util.tensorflow import tf


@contextmanager
def variables_restored(handles: set[int]) -> Iterator[None]:
    """Restore the variables whose handles' ids are in `handles` when the block ends.

    The set may grow meanwhile, so every variable's value is noted first.
    """
    found = gc.get_objects()
    kinds = set(map(type, found))
    # isinstance would wake lazy modules and dead proxies, so look at the types.
    of_variables = {kind for kind in kinds if type.__subclasscheck__(tf.Variable, kind)}
    of_optimizers = {k for k in kinds if "BaseOptimizer" in (base.__name__ for base in type.mro(k))}
    variables = [x for x in found if type(x) in of_variables and adapter.holds_a_value(x)]
    unbuilt = [x for x in found if type(x) in of_optimizers and not getattr(x, "built", True)]
    values = [variable.read_value() for variable in variables]
    del found
    try:
        yield
    finally:
        for optimizer in unbuilt:
            if optimizer.built and _has_stepped(optimizer, handles):
                _reset(optimizer)
        for variable, value in zip(variables, values, strict=True):
            if id(variable.handle) in handles:
                variable.assign(value)


def _has_stepped(optimizer: Any, handles: set[int]) -> bool:
    for variable in optimizer.variables:
        # In a distribution strategy, a variable has a part on each device.
        parts = getattr(variable.value, "values", [variable.value])
        if any(id(part.handle) in handles for part in parts):
            return True
    return False


def _reset(optimizer: Any) -> None:
    """Give the variables that it has just made their first values."""
    fresh = type(optimizer).from_config(optimizer.get_config())
    fresh.build(optimizer._trainable_variables)
    for variable, first in zip(optimizer.variables, fresh.variables, strict=True):
        variable.assign(first)
