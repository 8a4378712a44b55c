"""Building a graph as TensorFlow 1 did, in one thread, while the program stays on TensorFlow 2."""

import inspect
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from traceback import walk_stack
from typing import Any
from unittest.mock import patch

from tfrkit._util.errors import Error
from tfrkit._util.tensorflow import no_deprecation_notices, tf

v1 = tf.compat.v1
GRAPH = "__tf1_graph__"
"""The global under which an imported module keeps the graph of the tensors at its top level."""

_one_builder = threading.RLock()
_is_building = ContextVar("is_building", default=False)


def _has_new_shapes() -> bool:
    """Old code expects `shape[0].value`. The kit's own functions, which it may call, do not."""
    if not _is_building.get():
        return True
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe(2)))
    return not next((x for x in modules if x.startswith("tfrkit.")), "").startswith(__package__)


# The public switch, disable_v2_tensorshape, would change the shapes in every other thread too.
_v2_behavior: Any = getattr(tf.TensorShape, "_v2_behavior", None)
tf.TensorShape._v2_behavior = property(lambda x: _has_new_shapes() and _v2_behavior.fget(x))


@contextmanager
def as_in_tf1(graph: tf.Graph) -> Iterator[None]:
    with _one_builder, graph.as_default(), no_deprecation_notices(), ExitStack() as undo:
        undo.callback(_is_building.reset, _is_building.set(True))
        v1.get_variable_scope().set_use_resource(False)
        if v1.control_flow_v2_enabled():  # Eager code and tf.function ignore this switch.
            v1.disable_control_flow_v2()
            undo.callback(v1.enable_control_flow_v2)
        yield


@contextmanager
def building_for(session: tf.compat.v1.Session) -> Iterator[None]:
    """Afterwards the graph forgets the new queue runners, so a later session won't start them."""
    graph = session.graph
    with as_in_tf1(graph), session.as_default():
        before = {key: graph.get_collection(key) for key in graph.collections}
        try:
            yield
        finally:
            for key in graph.collections:
                graph.get_collection_ref(key)[:] = before.get(key, [])


def graph_for(build: Callable[[], Any]) -> tf.Graph:
    """Return a new graph, or that of a module which `build` names and which has made tensors."""
    used: list[Any] = [build]
    if isinstance(build, partial):
        used = [build.func, *build.args]
    with suppress(TypeError, ValueError):  # It is no function, or names what has no value yet.
        names = inspect.getclosurevars(build)
        used += [*names.nonlocals.values(), *names.globals.values()]
    graphs = [x.__globals__.get(GRAPH) for x in used if hasattr(x, "__globals__")]
    graphs += [vars(x).get(GRAPH) for x in used if inspect.ismodule(x)]
    return next((graph for graph in graphs if graph and graph.version), tf.Graph())


def built(build: Callable[[], Any], session: tf.compat.v1.Session) -> Callable[[], Any]:
    """Build and initialize. Return a function that gives the result, with a new batch's values."""
    with patch.object(session, "run", wraps=session.run) as run:
        result = build()
    already_run = tf.nest.flatten([call.args[:1] for call in run.call_args_list])
    ops = session.graph.get_operations()
    parts = tf.nest.flatten(result)
    returned = [part for part in parts if isinstance(part, tf.Operation)]
    has_tensors = any(tf.is_tensor(x) and not _is_placeholder(x) for x in parts)
    is_read = has_tensors and any(op.type == "IteratorGetNext" for op in ops)

    def as_tensors(part: Any) -> Any:
        if isinstance(part, tf.data.Dataset):
            return v1.data.make_initializable_iterator(part).get_next()
        if isinstance(part, v1.data.Iterator):
            return None if is_read else part.get_next()  # A second call would skip batches.
        return None if isinstance(part, tf.Operation) or _is_placeholder(part) else part

    batch = tf.nest.map_structure(as_tensors, result)
    parts = tf.nest.flatten(batch)
    tensors = {place: part for place, part in enumerate(parts) if tf.is_tensor(part)}
    if not tensors:
        cause = f"The function returned {type(result).__name__}, with no tensor to run."
        raise Error(cause, cure="Return the batch's tensors, or a dataset, or an iterator.")
    variables = v1.global_variables() + v1.local_variables()
    if already_run:  # What `build` has initialized is left alone: it may be counting epochs.
        variables = [x for x in variables if not session.run(v1.is_variable_initialized(x))]
    session.run(v1.variables_initializer(variables))
    session.run(v1.tables_initializer())
    _initialize_iterators(session, returned, already_run)

    def next_batch() -> Any:
        values = session.run(tensors)
        return tf.nest.pack_sequence_as(batch, [values.get(*x) for x in enumerate(parts)])

    return partial(session.run, batch) if len(tensors) == len(parts) else next_batch  # Faster.


def _is_placeholder(part: Any) -> bool:
    return tf.is_symbolic_tensor(part) and part.op.type == "Placeholder"


def _initialize_iterators(session: Any, returned: list[Any], already_run: list[Any]) -> None:
    """Run each iterator's only initializer. Of several, run the only one that was returned."""
    ops = [op for op in session.graph.get_operations() if op.type == "MakeIterator"]
    done = {op.inputs[1].name for op in ops if any(op is x for x in already_run)}
    ops = [op for op in ops if op.inputs[1].name not in done]
    for candidates in (ops, [op for op in ops if op in returned]):
        choices = Counter(op.inputs[1].name for op in candidates)
        for op in (op for op in candidates if choices[op.inputs[1].name] == 1):
            try:
                session.run(op)
            except tf.errors.InvalidArgumentError as error:
                if "must feed a value" not in error.message:  # That matters only if it is read.
                    raise
