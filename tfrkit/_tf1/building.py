"""Building a graph as TensorFlow 1 did, in one thread, while the program stays on TensorFlow 2."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from tfrkit._util.errors import Error
from tfrkit._util.tensorflow import no_deprecation_notices, tf

v1 = tf.compat.v1
GRAPH = "__tf1_graph__"
"""The global under which an imported module keeps the graph of the tensors at its top level."""

# The public switch, disable_v2_tensorshape, would also change shapes in every other thread.
_shape_version = ContextVar("shape_version", default=2)
_v2_behavior: Any = getattr(tf.TensorShape, "_v2_behavior", None)
tf.TensorShape._v2_behavior = property(lambda x: _shape_version.get() == 2 and _v2_behavior.fget(x))


@contextmanager
def shapes_of_version(version: int) -> Iterator[None]:
    """In TensorFlow 1, the sides of a shape are `Dimension`s, which have a `value`."""
    before = _shape_version.set(version)
    try:
        yield
    finally:
        _shape_version.reset(before)


@contextmanager
def as_in_tf1(graph: tf.Graph) -> Iterator[None]:
    with graph.as_default(), shapes_of_version(1), no_deprecation_notices():
        v1.get_variable_scope().set_use_resource(False)
        yield


@contextmanager
def building_for(session: tf.compat.v1.Session) -> Iterator[None]:
    """Afterwards the graph forgets the new queue runners, so a later session won't start them."""
    graph = session.graph
    before = {key: graph.get_collection(key) for key in graph.collections}
    try:
        with as_in_tf1(graph), session.as_default():
            yield
    finally:
        for key in graph.collections:
            graph.get_collection_ref(key)[:] = before.get(key, [])


def graph_for(build: Callable[[], Any]) -> tf.Graph:
    """Return a new graph, or that of a module which `build` names and which has made tensors."""
    used: list[Any] = [build]
    if isinstance(build, partial):
        used = [build.func, *build.args]
    elif inspect.isfunction(build):
        names = inspect.getclosurevars(build)
        used += [*names.nonlocals.values(), *names.globals.values()]
    graphs = (vars(inspect.getmodule(x) or object).get(GRAPH) for x in used)
    return next((graph for graph in graphs if graph and graph.version), tf.Graph())


def initialized(built: Any, session: tf.compat.v1.Session) -> Callable[[], Any]:
    """Initialize the graph. Return a function that gives `built`, with the next batch's values."""
    ops = session.graph.get_operations()
    parts = tf.nest.flatten(built)
    returned = [part for part in parts if isinstance(part, tf.Operation)]
    has_tensors = any(tf.is_tensor(x) and not _is_placeholder(x) for x in parts)
    is_read = has_tensors and any(op.type == "IteratorGetNext" for op in ops)

    def as_tensors(part: Any) -> Any:
        if isinstance(part, tf.data.Dataset):
            return v1.data.make_initializable_iterator(part).get_next()
        if isinstance(part, v1.data.Iterator):
            return None if is_read else part.get_next()  # A second call would skip batches.
        return None if isinstance(part, tf.Operation) or _is_placeholder(part) else part

    batch = tf.nest.map_structure(as_tensors, built)
    parts = tf.nest.flatten(batch)
    tensors = {place: part for place, part in enumerate(parts) if tf.is_tensor(part)}
    if not tensors:
        cause = f"The function returned {type(built).__name__}, with no tensor to run."
        raise Error(cause, cure="Return the batch's tensors, or a dataset, or an iterator.")
    session.run([v1.global_variables_initializer(), v1.local_variables_initializer()])
    session.run(v1.tables_initializer())
    _initialize_iterators(session, returned)

    def next_batch() -> Any:
        values = session.run(tensors)
        return tf.nest.pack_sequence_as(batch, [values.get(*x) for x in enumerate(parts)])

    return next_batch


def _is_placeholder(part: Any) -> bool:
    return tf.is_symbolic_tensor(part) and part.op.type == "Placeholder"


def _initialize_iterators(session: tf.compat.v1.Session, returned: list[tf.Operation]) -> None:
    """Run each iterator's only initializer. Of several, run the only one that was returned."""
    ops = [op for op in session.graph.get_operations() if op.type == "MakeIterator"]
    for candidates in (ops, [op for op in ops if op in returned]):
        choices = Counter(op.inputs[1].name for op in candidates)
        for op in (op for op in candidates if choices[op.inputs[1].name] == 1):
            try:
                session.run(op)
            except tf.errors.InvalidArgumentError as error:
                if "must feed a value" not in error.message:  # Only `build` can have fed it.
                    raise
