"""Stand-ins for changes that only the user can make to a function, so that they can be tried."""

import functools
import inspect
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from tfrkit._graphs import adapter
from tfrkit._graphs.effects import is_draw
from tfrkit._graphs.functions import Function, Node, copied, tensor_of
from tfrkit._graphs.stage import Stage
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis import edits
from tfrkit.tools.diagnosis.rules import Fix

_RESIZING = ("ResizeArea", "ResizeBicubic", "ResizeBilinear", "ScaleAndTranslate")
_TRANSFORMING = "ImageProjectiveTransformV3"
_LEAST_DIVISOR = 100


def fix(stage: Stage, change: str, stand_in: Callable[[Function], Function]) -> Fix:
    """Return a fix that prints `change` as a placeholder, and runs the stand-in."""

    def apply(root: Stage, is_validation: bool) -> Stage:
        # The same function may be mapped over both datasets.
        for found in [x for x in root.walk() if x.function and _has_same_function(x, stage)]:
            function: Any = found.function
            root = edits.rewritten(root, found, change, stand_in(function))
        return root

    return apply


def _has_same_function(one: Stage, other: Stage) -> bool:
    """A function that returns a function makes a new one for each dataset, with the same code."""
    is_the_users = _code(one) is _code(other) and not one.loader
    return one.number == other.number or one.is_same(other) or is_the_users


def _code(stage: Stage) -> object:
    function = stage.python and inspect.unwrap(stage.python)
    return getattr(function, "__code__", function)


def draws_in(stage: Stage) -> list[Node]:
    """Return a map's random ops, but none inside a branch or a loop."""
    if stage.op != "map" or stage.function is None:
        return []
    graph = stage.function.graph
    needed = graph.needed_for(graph.outputs)
    return [node for node in graph.nodes if node in needed and is_draw(node.type)]


def variables_in(stage: Stage) -> list[Any]:
    return list(stage.function.traced.variables) if stage.function else []


def has_twin_draws(stage: Stage) -> bool:
    """Whether two of its random ops, or two of Keras's layers, have the same seed."""
    seeds: Counter[Any] = Counter()
    for node in draws_in(stage):
        op: Any = node.op
        if "seed2" in op.node_def.attr and (op.get_attr("seed") or op.get_attr("seed2")):
            seeds[op.get_attr("seed"), op.get_attr("seed2")] += 1
    for variable in variables_in(stage):
        if variable.shape == (2,) and variable.dtype.is_integer:
            seeds[int(variable[0])] += 1
    return any(count > 1 for count in seeds.values())


def with_one_new_seed(function: Function) -> Function:
    """Every call takes one seed from a `tf.random.Generator`, and all its random ops use that."""
    generator = tf.random.Generator.from_seed(0)
    seed = functools.cache(lambda: generator.uniform([2], 0, 2**31 - 1, tf.int32))

    def edit(node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor] | None:
        op: Any = node.op
        if node.type == "RandomUniform":
            return [tf.random.stateless_uniform(inputs[0], seed(), dtype=op.outputs[0].dtype)]
        if node.type == "RandomUniformInt":
            return [tf.random.stateless_uniform(inputs[0], seed(), *inputs[1:], inputs[1].dtype)]
        if node.type == "RandomStandardNormal":
            return [tf.random.stateless_normal(inputs[0], seed(), dtype=op.outputs[0].dtype)]
        names = [argument.name for argument in op.op_def.input_arg]
        if node.type.startswith("Stateless") and "seed" in names:
            inputs[names.index("seed")] = tf.cast(seed(), inputs[names.index("seed")].dtype)
            return copied(node, inputs)
        return None

    return edits.edited_function(function, edit)


def run_for_each_element(function: Function) -> Function:
    """The user's Python runs for each element, and so draws anew, as `tf.random` would."""
    outputs = function.traced.outputs

    def run(*tensors: tf.Tensor) -> list[tf.Tensor]:
        result = adapter.call(function.python, adapter.as_element(function.input_spec, [*tensors]))
        return [tf.convert_to_tensor(x) for x in tf.nest.flatten(result)]

    def in_python(element: Any) -> Any:
        tensors = adapter.as_tensors(function.input_spec, element)
        results = tf.py_function(run, tensors, [output.dtype for output in outputs])
        # This gives the results their shapes too.
        return adapter.as_element(function.output_spec, results)

    return edits.traced(in_python, function.input_spec)


def for_one_example(function: Function, spec: Any, batch_size: int) -> Function:
    """A function of batches is called on copies of one example, which so has its own draws."""

    def on_copies(example: Any) -> Any:
        copies = [tf.repeat(x[None], batch_size, axis=0) for x in adapter.as_tensors(spec, example)]
        batch = adapter.as_element(function.output_spec, function.traced(*copies))
        return tf.nest.map_structure(lambda values: values[0], batch)

    return edits.traced(on_copies, spec)


def interpolates(stage: Stage) -> bool:
    return bool(stage.ops & {*_RESIZING, _TRANSFORMING})


def with_nearest(function: Function) -> Function:
    def edit(node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor] | None:
        op: Any = node.op
        if node.type in _RESIZING:
            resized = tf.image.resize(inputs[0], inputs[1], "nearest")
            return [tf.ensure_shape(tf.cast(resized, tf.float32), op.outputs[0].shape)]
        if node.type == _TRANSFORMING:
            names = [argument.name for argument in op.op_def.input_arg]
            arguments = dict(zip(names, inputs, strict=True), fill_mode=op.get_attr("fill_mode"))
            moved = tf.raw_ops.ImageProjectiveTransformV3(**arguments, interpolation="NEAREST")
            return [tf.ensure_shape(moved, op.outputs[0].shape)]
        return None

    return edits.edited_function(function, edit)


def scalings_in(stage: Stage) -> list[Node]:
    """Return the ops of a map that divide an image by a constant such as 255."""
    if stage.op != "map" or stage.function is None or stage.loader:
        return []
    found = []
    for node in stage.function.graph.nodes:
        if node.type in ("Mul", "RealDiv") and all(value.node.op for value in node.inputs[1:]):
            constant = tf.get_static_value(tensor_of(node.inputs[1]))
            if constant is not None and np.size(constant) == 1 and constant > 0:
                divisor = constant if node.type == "RealDiv" else 1 / constant
                if divisor >= _LEAST_DIVISOR:
                    found.append(node)
    return found


def without_node(node: Node) -> Callable[[Function], Function]:
    """The op passes its first input on. In another trace of the function, the op of that name."""

    def edit(other: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor] | None:
        is_it = other.op is not None and node.op is not None and other.op.name == node.op.name
        return inputs[:1] if is_it and other.type == node.type else None

    return lambda function: edits.edited_function(function, edit)
