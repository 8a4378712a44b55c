"""Tracing functions, and handling elements and iterators, as only `tf.data` itself does."""

import gc
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeAlias
from unittest import mock

from tfrkit._graphs.effects import PYTHON_OPS
from tfrkit._graphs.functions import Function
from tfrkit._graphs.internals import (
    auto_control_deps_utils,
    cancellation,
    context,
    dataset_ops,
    def_function,
    execute,
    nest,
    op_callbacks,
    ops,
    pfor,
    python_nest,
    script_ops,
    structure,
    structured_function,
)
from tfrkit._graphs.stage import Stage
from tfrkit._util.tensorflow import nodes_in, tf

Dataset: TypeAlias = tf.data.Dataset


def lists_files(stage: Stage) -> bool:
    """Whether TensorFlow has marked this `from_tensor_slices` as a list of files."""
    if stage.op != "from_tensor_slices" or stage.spec != tf.TensorSpec([], tf.string):
        return False
    graph = tf.compat.v1.GraphDef.FromString(stage.unwrapped._as_serialized_graph().numpy())
    return any("is_files" in node.attr and node.attr["is_files"].b for node in graph.node)


def sliced_tensors(source: Stage) -> list[tf.Tensor]:
    """Return what was given to `from_tensor_slices`."""
    return list(source.unwrapped._tensors)


def zipped_like(stage: Stage, parts: Sequence[Any]) -> Any:
    """Return one part for each input of a `zip`, in the tuples and dicts that it was given."""
    return nest.pack_sequence_as(stage.unwrapped._datasets, parts)


def is_skipped_elsewhere(stage: Stage) -> bool:
    """Whether the user holds a dataset that was made by calling `skip` on this stage."""
    skips = [x for x in gc.get_objects() if type(x).__name__ == "_SkipDataset"]
    return any(vars(skip).get("_input_dataset") is stage.original for skip in skips)


def showing_buffer_of(written: Any, shuffled: Any) -> Dataset:
    """Return a shuffled dataset that runs with its own buffer, but is read as having another's."""
    shuffled._buffer_size = written._buffer_size
    return shuffled


def function_of(wrapper: Any) -> Function:
    specs = wrapper._input_structure, wrapper.output_structure
    return Function(wrapper._func, wrapper.function, *specs)


def trace(python: Callable[..., Any], input_spec: Any) -> Function:
    """Trace a function as `map` does."""
    wrapper = structured_function.StructuredFunctionWrapper
    return function_of(wrapper(python, "Dataset.map()", input_structure=input_spec))


def inner_functions_traced_again() -> AbstractContextManager[Any]:
    """Make each `tf.function` that this thread calls run its Python, not reuse its first trace."""
    usual, thread = def_function.Function.__call__, threading.current_thread()

    def call(function: Any, *arguments: Any, **keywords: Any) -> Any:
        if threading.current_thread() is not thread:
            return usual(function, *arguments, **keywords)
        status = tf.__internal__.autograph.control_status_ctx()
        python = tf.__internal__.autograph.tf_convert(function.python_function, status)
        return python(*arguments, **keywords)

    return mock.patch.object(def_function.Function, "__call__", call)


def for_map(function: Callable[[Any], Any], spec: Any) -> Callable[..., Any]:
    """A function of one element, made to take the arguments that `map` passes."""

    def unpacked(*arguments: Any) -> Any:
        return function(arguments if type(spec) is tuple else arguments[0])

    unpacked.__name__ = function.__name__
    return tf.autograph.experimental.do_not_convert(unpacked)


def call(function: Callable[..., Any], element: Any) -> Any:
    """As `map` calls a function: a plain tuple is several arguments."""
    return function(*element) if type(element) is tuple else function(element)


def windows(dataset: Dataset, size: int) -> Dataset:
    """Each element is a tuple of datasets in memory, one for each of the elements' tensors."""
    specs = tuple(structure.get_flat_tensor_specs(dataset.element_spec))
    return dataset_ops._RestructuredDataset(dataset, specs).window(size)


def from_window(window: tuple[Dataset, ...], spec: Any) -> Dataset:
    joined = Dataset.zip(window) if len(window) > 1 else window[0]
    return dataset_ops._RestructuredDataset(joined, spec)


def from_elements(elements: Sequence[Any], spec: Any) -> Dataset:
    """A dataset of these elements, whose shapes may differ."""
    first, *others = [tuple(structure.to_tensor_list(spec, x)) for x in elements]
    dataset = dataset_ops._RestructuredDataset(Dataset.from_tensors(first), spec)
    for flat in others:
        one = dataset_ops._RestructuredDataset(Dataset.from_tensors(flat), spec)
        dataset = dataset.concatenate(one)
    return dataset


def batched_decode_raw() -> AbstractContextManager[Any]:
    """Teach `tf.vectorized_map` that `tf.io.decode_raw` takes a batch. It would make a loop."""

    def convert(call: Any) -> Any:
        dtype, little_endian = call.get_attr("out_type"), call.get_attr("little_endian")
        return pfor.wrap(tf.io.decode_raw(call.stacked_input(0), dtype, little_endian), True)

    return mock.patch.dict(pfor._pfor_converter_registry, DecodeRaw=convert)


class Canceller:
    """Iterates over a dataset in a way that another thread can break off."""

    def __init__(self) -> None:
        self._manager = cancellation.CancellationManager()

    def cancel(self) -> None:
        self._manager.start_cancel()

    def iterate(self, dataset: Dataset) -> Generator[list[tf.Tensor], None, None]:
        """Each element as a flat list of tensors, which `as_element` restores."""
        iterator = iter(dataset)
        types = [dtype.as_datatype_enum for dtype in iterator._flat_output_types]
        shapes = [execute.make_shape(x, "shape") for x in iterator._flat_output_shapes]
        attributes = "output_types", types, "output_shapes", shapes
        call = b"IteratorGetNext", len(types), [iterator._iterator_resource], attributes
        while True:
            try:
                yield execute.execute_with_cancellation(*call, context.context(), self._manager)
            except tf.errors.OutOfRangeError:
                return


def as_element(spec: Any, tensors: list[tf.Tensor]) -> Any:
    return structure.from_compatible_tensor_list(spec, tensors)


def as_tensors(spec: Any, element: Any) -> list[tf.Tensor]:
    return structure.to_tensor_list(spec, element)


def entry_names(spec: Any) -> list[str]:
    """Return the place of each of those tensors in the element, such as `[0]["image"]`."""
    names = []
    for path, part in python_nest.flatten_with_tuple_paths(spec):
        name = "".join(f'["{step}"]' if isinstance(step, str) else f"[{step}]" for step in path)
        names += [name] * len(structure.get_flat_tensor_specs(part))
    return names


@contextmanager
def python_calls_noted(function: Function, calls: list[str]) -> Iterator[None]:
    """Add to `calls` whenever the function's graph calls Python."""
    nodes = [node for node in nodes_in(function.traced.graph) if node.op in PYTHON_OPS]
    tokens = {node.attr["token"].s.decode() for node in nodes}
    look_up = script_ops._py_funcs.get

    def noting(token: str, default: Any = None) -> Any:
        if token in tokens:
            calls.append(token)
        return look_up(token, default)

    with mock.patch.object(script_ops._py_funcs, "get", noting):
        yield


@contextmanager
def handles_noted(handles: set[int]) -> Iterator[None]:
    """Add the ids of the resources that this thread's ops and traced functions may change."""

    def note(op_type: Any, inputs: Sequence[Any], *others: Any, **more: Any) -> None:
        if op_type not in auto_control_deps_utils.RESOURCE_READ_OPS:
            for value in inputs:
                if isinstance(value, ops.EagerTensor) and value.dtype == tf.resource:
                    handles.add(id(value))

    op_callbacks.add_op_callback(note)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(note)


def holds_a_value(variable: Any) -> bool:
    """Not a variable of some graph, or a wrapper around others."""
    handle = vars(variable).get("_handle")
    return isinstance(handle, ops.EagerTensor) and bool(
        tf.raw_ops.VarIsInitializedOp(resource=handle)
    )
