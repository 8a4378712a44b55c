"""Changes to a tree of stages, from which the fixes are made."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tfrkit._graphs import adapter
from tfrkit._graphs.functions import Edit, Function, Value
from tfrkit._graphs.stage import Stage
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis import loaders

_numbers = itertools.count(-2, -1)


def new(op: str, **arguments: Any) -> Stage:
    """Return a stage that the user did not write. It has a negative number, and no input yet."""
    return Stage(next(_numbers), op, op, arguments=arguments)


def chained(source: Stage, stages: Sequence[Stage]) -> Stage:
    for stage in stages:
        source = replace(stage, inputs=(source,), spec=stage.spec or source.spec)
    return source


def insert_after(root: Stage, place: Stage, *stages: Stage) -> Stage:
    return root.changed(place.number, lambda found: chained(found, stages))


def insert_before(root: Stage, place: Stage, *stages: Stage) -> Stage:
    """Insert stages before one that has one input, which may be the batch inside a loader."""
    if not place.loader:
        return root.changed(place.number, lambda x: chained(x.inputs[0], [*stages, x]))
    end = loaders.last_stage(root, place)
    batch = replace(place, op="batch", loader=None, number=next(_numbers), unwrapped=None)
    batch = replace(batch, arguments={"batch_size": place.arguments["batch_size"]})
    if loaders.is_in(loaders.TFDS, place):
        return insert_after(root, end, new("unbatch"), *stages, batch)
    root = insert_after(root, end, *stages, batch).without([place])
    return loaders.with_arguments(root, place, batch_size=None)


def moved_before(root: Stage, stage: Stage, place: Stage) -> Stage:
    """Move a stage that passes on its elements as they are."""
    return insert_before(root.without([stage]), place, replace(stage, spec=None))


def with_arguments(root: Stage, stage: Stage, **arguments: Any) -> Stage:
    """Change a stage's arguments wherever it is used."""
    return root.edited(lambda x: x.with_arguments(**arguments) if x.is_same(stage) else x)


def traced(function: Callable[[Any], Any], spec: Any) -> Function:
    """Trace a function of one whole element."""
    return adapter.trace(adapter.for_map(function, spec), spec)


def computed(
    function: Function, element: Any, wanted: Sequence[Value], edit: Edit | None = None
) -> list[tf.Tensor]:
    """Return some values of a function's graph, inside the function that is being traced."""
    tensors = adapter.as_tensors(function.input_spec, element)
    given = dict(zip(function.graph.arguments, tensors, strict=True))
    return function.graph.run(given, wanted, edit)


def edited_function(function: Function, edit: Edit) -> Function:
    """Return a copy with some ops replaced."""

    def copy(element: Any) -> Any:
        outputs = computed(function, element, function.graph.outputs, edit)
        return adapter.as_element(function.output_spec, outputs)

    return traced(copy, function.input_spec)
