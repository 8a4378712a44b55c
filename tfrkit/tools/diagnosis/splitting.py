"""One map as two: the work that is the same in every epoch, and the random steps after it."""

from dataclasses import replace
from typing import Any

from tfrkit._graphs import adapter
from tfrkit._graphs.functions import Graph, Value, tensor_of
from tfrkit._graphs.stage import Stage
from tfrkit._graphs.stage_reader import with_function
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis import edits

_WORK = ("Decode", "Parse", "ReadFile", "Resize", "ScaleAndTranslate")


def split_at_draws(stage: Stage) -> tuple[Stage, Stage] | None:
    """Return the two maps, or None if no parsing, decoding or resizing precedes the draws."""
    function: Any = stage.function
    graph = function.graph
    handed_over = _boundary(graph)
    if not any(node.type.startswith(_WORK) for node in graph.needed_for(handed_over)):
        return None
    if any(value.node.op and tensor_of(value).dtype == tf.variant for value in handed_over):
        return None

    def random(tensors: tuple[tf.Tensor, ...]) -> Any:
        outputs = graph.run(dict(zip(handed_over, tensors, strict=True)), graph.outputs)
        return adapter.as_element(function.output_spec, outputs)

    first = edits.traced(
        lambda element: tuple(edits.computed(function, element, handed_over)), function.input_spec
    )
    second = edits.traced(random, first.output_spec)
    before = replace(stage, number=edits.new("map").number)
    return with_function(before, first), with_function(stage, second)


def _boundary(graph: Graph) -> list[Value]:
    """Return the values that come from the input alone, and go to a random step or the output."""
    has_state = [x for x in graph.nodes if x.has_state]
    random = graph.after(has_state)
    fixed = graph.after(value.node for value in graph.arguments) - random
    used = [value for node in graph.needed_for(graph.outputs) & random for value in node.inputs]
    values = {value for value in [*used, *graph.outputs] if value.node in fixed}
    order = {node: index for index, node in enumerate(graph.nodes)}
    return sorted(values, key=lambda value: (order.get(value.node, -1), value.output))
