"""What the user's Python code refers to and could change: random generators and iterators."""

import functools
import inspect
import io
import itertools
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tfrkit._graphs.global_seed import seed_sequence

_MOST_OBJECTS, _MOST_ITEMS = 3000, 30
_LIBRARIES = {"keras", "matplotlib", "numpy", "pandas", "scipy", "tensorflow", "tfrkit"}
GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)


def reachable(functions: Iterable[Any]) -> list[Any]:
    """Return the objects that these functions refer to, nearest first, but none in a library."""
    found: dict[int, Any] = {}
    waiting = deque(functions)
    while waiting and len(found) < _MOST_OBJECTS:
        value = waiting.popleft()
        if id(value) not in found:
            found[id(value)] = value
            waiting.extend(_parts(value))
    return list(found.values())


def _parts(value: Any) -> list[Any]:
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if inspect.ismethod(value) or inspect.isbuiltin(value):
        return [value.__self__, getattr(value, "__func__", None)]
    if isinstance(value, Mapping | list | tuple):
        items = value.values() if isinstance(value, Mapping) else value
        return list(itertools.islice(items, _MOST_ITEMS))
    if inspect.isgenerator(value):
        return list(inspect.getgeneratorlocals(value).values())
    if hasattr(type(value), "python_function"):  # A tf.function.
        return [value.python_function]
    module = (value if isinstance(value, FunctionType) else type(value)).__module__
    if isinstance(value, ModuleType | type) or str(module).split(".")[0] in _LIBRARIES:
        return []
    if isinstance(value, FunctionType):
        named = [value.__globals__.get(name) for name in names_in(value.__code__)]
        cells = [cell.cell_contents for cell in value.__closure__ or () if _is_filled(cell)]
        return [*named, *cells, *(value.__defaults__ or ())]
    methods = [x for x in vars(type(value)).values() if isinstance(x, FunctionType)]
    return [*getattr(value, "__dict__", {}).values(), *methods]


def _is_filled(cell: Any) -> bool:
    try:
        return cell.cell_contents is not None
    except ValueError:  # The variable has no value yet.
        return False


def names_in(code: CodeType) -> set[str]:
    """Return the globals and attributes that this code names, in inner functions too."""
    inner = [names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*inner)


def uses_an_iterator(function: Callable[..., Any] | None) -> bool:
    """Whether it refers to an iterator, which cannot be put back once elements are taken."""
    objects = reachable([function])
    return any(isinstance(x, Iterator) and not isinstance(x, io.IOBase) for x in objects)


def random_states(objects: Iterable[Any]) -> list[tuple[Any, Any]]:
    """Return a setter and the state of the global random generators, and those among `objects`."""
    generators: list[Any] = [random, np.random]
    generators += [x for x in objects if isinstance(x, GENERATORS)]
    states: list[tuple[Any, Any]] = []
    for generator in generators:
        if isinstance(generator, np.random.Generator):
            bits = generator.bit_generator
            states.append((functools.partial(setattr, bits, "state"), bits.state))
        elif hasattr(generator, "get_state"):
            states.append((generator.set_state, generator.get_state()))
        elif not isinstance(generator, random.SystemRandom):
            states.append((generator.setstate, generator.getstate()))
    return states


@contextmanager
def generators_restored(functions: Iterable[Any]) -> Iterator[None]:
    """Put back the random generators that running these functions, or copying stages, may use."""
    objects = [seed_sequence(), *reachable(functions)]
    states = random_states(objects)
    states += [(x.assign, x.numpy()) for owner in objects for x in _seed_variables(owner)]
    try:
        yield
    finally:
        for set_state, state in states:
            set_state(state)


def is_a(name: str, value: Any) -> bool:
    """Whether it is of a class such as "keras.Layer". Nothing is imported to find out."""
    library, class_name = name.split(".")
    kinds = [kind for kind in type.mro(type(value)) if kind.__name__ == class_name]
    return any(kind.__module__.startswith(library) for kind in kinds)


def _seed_variables(owner: Any) -> list[Any]:
    """TensorFlow's and Keras's generators keep their state in a variable."""
    if is_a("tensorflow.Generator", owner) or is_a("keras.SeedGenerator", owner):
        return [owner.state]
    if is_a("keras.Layer", owner):
        return [variable for variable in owner.variables if variable.name == "seed_generator_state"]
    return []
