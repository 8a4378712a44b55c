"""Reading a dataset as stages.

Tested on the oldest and the newest supported TensorFlow. A class that is not named here is
treated as an unknown op.
"""

import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from tfrkit._graphs.adapter import as_element, as_tensors, for_map, function_of
from tfrkit._graphs.effects import Effect, effects_of_ops
from tfrkit._graphs.functions import Function
from tfrkit._graphs.internals import (
    auto_control_deps_utils,
    dataset_ops,
    missing,
    nest,
    op_def_registry,
    random_seed,
    structured_function,
)
from tfrkit._graphs.source_code import name_of
from tfrkit._graphs.stage import LARGEST_BUFFER, Stage
from tfrkit._util.tensorflow import nodes_in, ops_in, tf

Dataset: TypeAlias = tf.data.Dataset
MOST_STAGES = 150

_METHODS = {
    "_BatchDataset": "batch",
    "_ParallelBatchDataset": "batch",
    "CacheDataset": "cache",
    "_FilterDataset": "filter",
    "_FlatMapDataset": "flat_map",
    "_GroupByWindowDataset": "group_by_window",
    "_IgnoreErrorsDataset": "ignore_errors",
    "_InterleaveDataset": "interleave",
    "_ParallelInterleaveDataset": "interleave",
    "ParallelInterleaveDataset": "interleave",
    "_MapDataset": "map",
    "_ParallelMapDataset": "map",
    "_PaddedBatchDataset": "padded_batch",
    "_PrefetchDataset": "prefetch",
    "_RepeatDataset": "repeat",
    "_ScanDataset": "scan",
    "_ShardDataset": "shard",
    "_ShuffleDataset": "shuffle",
    "_SkipDataset": "skip",
    "_TakeDataset": "take",
    "_TakeWhileDataset": "take_while",
    "_UniqueDataset": "unique",
    "_WindowDataset": "window",
}
_SOURCES = {
    "_RangeDataset": "range",
    "_TensorDataset": "from_tensors",
    "_TensorSliceDataset": "from_tensor_slices",
}
_FILE_READERS = ("TFRecordDatasetV2", "TextLineDatasetV2", "FixedLengthRecordDatasetV2")
_KEEPS_DATA = ("Cache", "Snapshot", "DataService")
_SHOWN = ("batch_size", "buffer_size", "count", "num_shards", "index", "size")
_OTHER_NUMBERS = ("num_parallel_calls", "drop_remainder", "cycle_length", "block_length")


def read_pipeline(dataset: Dataset, first_number: int = 0) -> Stage:
    try:
        root = _stage(dataset, itertools.count(first_number), itertools.count())
    except AttributeError as error:
        raise missing(str(error)) from error
    is_ordered = dataset.options().deterministic is not False

    def with_order_noted(stage: Stage) -> Stage:
        own_choice = stage.arguments.get("deterministic")
        keeps_order = is_ordered if own_choice is None else own_choice
        if "num_parallel_calls" in stage.arguments and not keeps_order:
            return replace(stage, effects=stage.effects | {Effect.UNORDERED})
        return stage

    return root.edited(with_order_noted)


def _stage(dataset: Any, numbers: Iterator[int], visited: Iterator[int]) -> Stage:
    original = dataset
    while isinstance(dataset, dataset_ops._OptionsDataset | dataset_ops.DatasetV1Adapter):
        dataset = vars(dataset).get("_dataset", vars(dataset).get("_input_dataset"))
    if "tfrkit_stages" in vars(dataset):  # `load` runs its stages inside a flat_map.
        one_pass = _stage(dataset.tfrkit_stages(), numbers, visited)
        if type(dataset).__name__ == "_ConcatenateDataset":  # Only a check comes before them.
            return one_pass
        return one_pass.edited(lambda x: replace(x, effects=x.effects | {Effect.RESEEDED}))
    if next(visited) < MOST_STAGES:
        stage, inputs = _describe(dataset)
    else:
        stage, inputs = replace(_unknown(dataset), op="earlier", name="earlier stages"), []
    stages = tuple(_stage(x, numbers, visited) for x in inputs)
    return replace(
        stage,
        number=next(numbers),
        inputs=stages,
        effects=stage.effects | _effects_of_functions([x.function for x in dataset._functions()]),
        changed_handles=_changed_handles(dataset),
        original=original,
        unwrapped=dataset,
        spec=dataset.element_spec,
        cardinality=int(dataset.cardinality()),
    )


def _describe(dataset: Any) -> tuple[Stage, Sequence[Dataset]]:
    """The stage, without its number or inputs, and the datasets that feed it."""
    kind, inputs = type(dataset).__name__, dataset._inputs()

    def stage(op: str, make: Callable[..., Dataset] | None = None, **fields: Any) -> Stage:
        return Stage(0, op, op, make=make, **fields)

    if (generator := _generator(dataset)) is not None:
        source = stage("from_generator", lambda: dataset, ops=frozenset({"PyFunc"}))
        name = f"from_generator({name_of(generator)})"
        return replace(source, name=name, python=generator, effects=frozenset({Effect.PYTHON})), []
    if _function_name(dataset, "_scan_func").startswith("_counter."):
        return stage("counter", lambda: dataset), []
    if kind in _METHODS:
        return _method(dataset, _METHODS[kind]), inputs
    if kind in _FILE_READERS:
        reader = _method(dataset._impl, _METHODS[type(dataset._impl).__name__])
        return replace(reader, name=kind.removesuffix("V2"), python=None), dataset._impl._inputs()
    if kind in _SOURCES:
        source = stage(_SOURCES[kind], lambda: dataset, may_run=not _keeps_data(dataset))
        if any(isinstance(x, tf.data.DatasetSpec) for x in nest.flatten(dataset.element_spec)):
            source = replace(source, effects=frozenset({Effect.STATE}))
        return source, []
    if kind == "_RandomDataset":
        seed, again = _seed(dataset), dataset._rerandomize
        arguments = {"rerandomize_each_iteration": again}
        source = stage("random", lambda: Dataset.random(seed, again), arguments=arguments)
        effect = Effect.UNSEEDED if seed is None else Effect.SEEDED
        return replace(source, effects=frozenset({effect})), []
    if kind == "_ZipDataset" and _is_counter(inputs[0]) and len(inputs) == 2:
        return stage("enumerate", lambda x: Dataset.zip((inputs[0], x))), inputs[1:]
    if kind == "_ZipDataset":
        shape = dataset._datasets
        return stage("zip", lambda *xs: Dataset.zip(nest.pack_sequence_as(shape, xs))), inputs
    if kind == "_ConcatenateDataset":
        return stage("concatenate", Dataset.concatenate), inputs
    if kind == "_DirectedInterleaveDataset" and not _keeps_data(dataset._selector_input):
        choices, stops = dataset._selector_input, dataset._stop_on_empty_dataset
        mixer = stage("sample_from_datasets", lambda *xs: type(dataset)(choices, list(xs), stops))
        effects = frozenset(x for part in read_pipeline(choices).walk() for x in part.effects)
        return replace(mixer, effects=effects), dataset._data_inputs
    if kind == "_UnbatchDataset":
        return stage("unbatch"), _before_normalizing(inputs[0])
    if kind == "_RebatchDataset":
        sizes, drops = dataset._batch_sizes, dataset._drop_remainder
        return stage("rebatch", lambda x: x.rebatch(sizes, drops)), _before_normalizing(inputs[0])
    if kind == "_DenseToRaggedDataset":
        splits = [getattr(x, "row_splits_dtype", None) for x in nest.flatten(dataset.element_spec)]
        dtype = next(filter(None, splits), tf.int64)
        return stage("to_ragged", lambda x: type(dataset)(x, dtype)), inputs
    if kind == "_AssertCardinalityDataset":
        make = tf.data.experimental.assert_cardinality(dataset._expected_cardinality)
        return stage("assert_cardinality", make), inputs
    return _unknown(dataset), inputs


def _is_counter(dataset: Any) -> bool:
    """The numbers that `enumerate` zips with a dataset."""
    is_rewritten = type(dataset).__name__ == "_VariantDataset"
    return is_rewritten and dataset.element_spec == tf.TensorSpec([], tf.int64)


def _before_normalizing(dataset: Any) -> Sequence[Dataset]:
    """`unbatch` and `rebatch` put two stages of their own before them."""
    return dataset._inputs()[0]._inputs()


def _unknown(dataset: Any) -> Stage:
    name = type(dataset).__name__.strip("_")
    is_source = not dataset._inputs()
    stage = Stage(0, name, name, make=lambda *_: dataset, effects=frozenset({Effect.STATE}))
    return replace(stage, is_known=is_source, may_run=not _keeps_data(dataset))


def _method(dataset: Any, op: str) -> Stage:
    """A `Dataset` method keeps each argument in an attribute: `batch_size` in `_batch_size`."""
    arguments, shown, used = {}, [], set[str]()
    function = None
    for name in inspect.signature(getattr(Dataset, op)).parameters:
        if (value := getattr(dataset, f"_{name}", None)) is None:
            continue
        if isinstance(value, structured_function.StructuredFunctionWrapper):
            used |= ops_in(value.function.graph)
            function = function_of(value)
            value = _as_traced(function)
            shown.append(name_of(function.python))
        elif name == "deterministic":
            value = {"true": True, "false": False}.get(value)
        elif name == "seed":
            value = _seed(dataset)
        elif name == "filename":
            value = value.numpy()
        elif name in (*_SHOWN, *_OTHER_NUMBERS):
            value = tf.convert_to_tensor(value).numpy().item()
            if name in _SHOWN and value >= 0:
                shown.append(str(value))
        arguments[name] = value
    if type(dataset).__name__ == "ParallelInterleaveDataset":
        arguments["num_parallel_calls"] = arguments["cycle_length"]
    name = f"{op}({', '.join(shown)})"
    may_run = not _functions_keep_data(dataset)
    stage = Stage(0, op, name, arguments=arguments, ops=frozenset(used), may_run=may_run)
    if function:
        stage = replace(stage, function=function, python=function.python)
    return replace(stage, effects=_effects_of_shuffle(dataset)) if op == "shuffle" else stage


def _effects_of_shuffle(dataset: Any) -> frozenset[Effect]:
    seed, effects = _seed(dataset), set()
    if dataset._reshuffle_each_iteration:
        effects.add(Effect.UNSEEDED if seed is None else Effect.SEEDED)
    elif seed is None:
        effects.add(Effect.UNCOPYABLE)
    if seed is not None:  # The order also depends on the global seed, which may have changed.
        seeds_of_a_copy = [int(x) for x in random_seed.get_seed(seed)]
        if seeds_of_a_copy != [int(dataset._seed), int(dataset._seed2)]:
            effects.add(Effect.UNCOPYABLE)
    return frozenset(effects)


def _effects_of_functions(functions: Sequence[Any]) -> set[Effect]:
    effects = set()
    for function in functions:
        if not hasattr(function, "graph"):  # A function in TensorFlow 1's style.
            return {Effect.STATE}
        nodes = nodes_in(function.graph)
        definitions = filter(None, (op_def_registry.get(node.op) for node in nodes))
        effects |= effects_of_ops(nodes, {x.name for x in definitions if x.is_stateful})
        # Variables and tables are resources. A dataset that was made outside is a variant.
        if any(x.dtype in (tf.resource, tf.variant) for x in function.captured_inputs):
            effects.add(Effect.STATE)
    return effects


def _changed_handles(dataset: Any) -> frozenset[int]:
    changed = set()
    for wrapper in dataset._functions():
        if graph := getattr(wrapper.function, "graph", None):
            indices = auto_control_deps_utils.get_read_only_resource_input_indices_graph(graph)
            only_read = {id(graph.inputs[index]) for index in indices}
            for handle, placeholder in graph.captures:
                if handle.dtype == tf.resource and id(placeholder) not in only_read:
                    changed.add(id(handle))
    return frozenset(changed)


def _seed(dataset: Any) -> int | None:
    return int(dataset._seed2) if dataset._seed or dataset._seed2 else None


def _function_name(dataset: Any, attribute: str) -> str:
    function = getattr(getattr(dataset, attribute, None), "_func", None)
    return getattr(function, "__qualname__", "")


def _generator(dataset: Any) -> Callable[..., Any] | None:
    """Return the generator function, if this is what `from_generator` returns."""
    if not _function_name(dataset, "_map_func").startswith("_from_generator."):
        return None
    function = dataset._map_func._func
    finalize = inspect.getclosurevars(function).nonlocals["finalize_fn"]
    return inspect.getclosurevars(finalize).nonlocals["generator_state"]._generator


def with_function(stage: Stage, function: Function) -> Stage:
    """Return a map with another function."""
    return replace(
        stage.with_arguments(map_func=_as_traced(function)),
        function=function,
        python=function.python,
        spec=function.output_spec,
        ops=frozenset(ops_in(function.traced.graph)),
        effects=frozenset(_effects_of_functions([function.traced])),
    )


def _as_traced(function: Function) -> Callable[..., Any]:
    """The function as it was traced. Traced again, it would see today's values of its globals."""

    def traced(element: Any) -> Any:
        outputs = function.traced(*as_tensors(function.input_spec, element))
        return as_element(function.output_spec, outputs)

    return for_map(traced, function.input_spec)


def _keeps_data(dataset: Any) -> bool:
    """Whether running this very dataset could fill a cache or the memory, or use up a job."""
    waiting, seen = [dataset], set()
    while waiting:
        if id(link := waiting.pop()) in seen:
            continue
        seen.add(id(link))
        if any(word in type(link).__name__ for word in _KEEPS_DATA) or _functions_keep_data(link):
            return True
        if type(link).__name__ == "_ShuffleDataset" and link._buffer_size > LARGEST_BUFFER:
            return True
        holds_datasets = isinstance(link.element_spec, tf.data.DatasetSpec)
        if holds_datasets and any(map(_holds_cache, getattr(link, "_tensors", []))):
            return True
        waiting += link._inputs()
    return False


def _functions_keep_data(dataset: Any) -> bool:
    for wrapper in dataset._functions():
        function = wrapper.function
        if not hasattr(function, "graph"):
            continue  # A function in TensorFlow 1's style.
        for op in function.graph.get_operations():
            # A cache in memory that the function makes itself is gone with each call.
            if op.type.startswith("CacheDataset") and tf.get_static_value(op.inputs[1]) != b"":
                return True
            is_shuffle = op.type.startswith("ShuffleDataset")
            if is_shuffle and (tf.get_static_value(op.inputs[1]) or 0) > LARGEST_BUFFER:
                return True
        if any("Snapshot" in op for op in ops_in(function.graph)):
            return True
        if any(map(_holds_cache, function.captured_inputs)):
            return True
    return False


def _holds_cache(tensor: tf.Tensor) -> bool:
    """Whether a tensor holds datasets, one of which has a cache."""
    if tensor.dtype != tf.variant:
        return False
    try:
        graphs = [
            tf.raw_ops.DatasetToGraphV2(input_dataset=x, external_state_policy=1).numpy()
            for x in tf.unstack(tf.reshape(tensor, [-1]))
        ]
    except tf.errors.OpError:
        return True  # There is no telling.
    return any(b"CacheDataset" in graph or b"SnapshotDataset" in graph for graph in graphs)
