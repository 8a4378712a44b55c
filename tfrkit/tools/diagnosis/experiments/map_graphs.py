"""What a map's graph draws and interpolates, and copies of it that do otherwise."""

import functools
from collections import Counter
from typing import Any

from tfrkit._graphs.effects import is_draw
from tfrkit._graphs.functions import Function, Node, Value, copied, tensor_of
from tfrkit._graphs.stage import Stage
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis import edits

_RESIZING = ("ResizeArea", "ResizeBicubic", "ResizeBilinear", "ScaleAndTranslate")
_TRANSFORMING = "ImageProjectiveTransformV3"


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
    """Every call takes one seed from a `tf.random.Generator`, and its stateless ops use that."""
    generator = tf.random.Generator.from_seed(0)
    seed = functools.cache(lambda: generator.uniform([2], 0, 2**31 - 1, tf.int32))

    def edit(node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor] | None:
        op: Any = node.op
        names = [argument.name for argument in op.op_def.input_arg]
        if node.type.startswith("Stateless") and "seed" in names:
            inputs[names.index("seed")] = tf.cast(seed(), inputs[names.index("seed")].dtype)
            return copied(node, inputs)
        return None

    return edits.edited_function(function, edit)


def interpolates(stage: Stage) -> bool:
    return bool(stage.ops & {*_RESIZING, _TRANSFORMING})


def with_nearest(function: Function) -> Function:
    """What Keras's loader runs when it is given `interpolation="nearest"`."""

    def edit(node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor] | None:
        if node.type not in _RESIZING:
            return None
        resized = tf.cast(tf.image.resize(inputs[0], inputs[1], "nearest"), tf.float32)
        return [tf.ensure_shape(resized, tensor_of(Value(node)).shape)]

    return edits.edited_function(function, edit)
