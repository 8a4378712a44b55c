"""A map's Python function, traced again: has its randomness become a constant?"""

import inspect
import pickle
from typing import Any

from tfrkit._graphs import adapter
from tfrkit._graphs.functions import Function
from tfrkit._graphs.stage import Stage
from tfrkit._util.tensorflow import nodes_in, tf
from tfrkit.tools.diagnosis import python_state
from tfrkit.tools.diagnosis.experiments import map_graphs
from tfrkit.tools.diagnosis.experiments.lab import Lab
from tfrkit.tools.diagnosis.experiments.randomness import (
    CALLS,
    epochs_of,
    own_maps,
    results_of_one_element,
    two_epochs,
)
from tfrkit.tools.diagnosis.rules import Finding, Outcomes

_MOST_TRACES = 24
_TEXT = tf.string.as_datatype_enum
_MAKES_A_GENERATOR = {"default_rng", "Random", "RandomState", "SystemRandom", "secrets", "urandom"}


def traced_constants(lab: Lab) -> Outcomes:
    for stage in own_maps(lab.train):
        function: Any = lab.as_written(stage)[0].function
        traces = lab.remembered(("traces", function), _traces_to_differ, lab, function)
        if not traces:
            continue
        message = (
            f"{stage.name} draws from NumPy's or Python's random. That code runs only once, when "
            "the function is traced, so every example gets that one draw in every epoch. "
            f"{traces} new traces gave 2 different graphs."
        )
        picture = None
        if results_of_one_element(lab, stage) == 1:
            picture = two_epochs(epochs_of(lab, stage), lab.is_batched(stage))
        advice = "Draw with tf.random, in place of np.random and random."
        yield Finding("frozen_augmentation", stage, message, advice, picture=picture)


def _traces_to_differ(lab: Lab, function: Function) -> int:
    """Return after how many traces two graphs differed through a random draw, or 0."""
    objects = python_state.reachable([function.python])
    names = set().union(
        *(python_state.names_in(x.__code__) for x in objects if inspect.isfunction(x))
    )

    def states() -> bytes:
        return pickle.dumps([state for _, state in python_state.random_states(objects)])

    def signature() -> Any:
        with adapter.inner_functions_traced_again():
            return _signature(adapter.trace(function.python, function.input_spec))

    has_a_generator = any(isinstance(x, python_state.GENERATORS) for x in objects)
    if not has_a_generator and not names & {"random", *_MAKES_A_GENERATOR}:
        return 0
    before = states()
    try:
        first = signature()
    except Exception:  # It can be traced only once, or only as a tf.function.
        return 0
    if states() == before and not names & _MAKES_A_GENERATOR:
        return 0
    for traces in range(2, _MOST_TRACES + 1):
        if signature() != first:
            return traces
        if lab.budget.left < lab.budget.seconds / 2 and traces >= 6:
            break
    return 0


def _signature(function: Function) -> list[tuple[str, bytes]]:
    """Return the graph's ops and numbers. A seed that was drawn for a random op is harmless."""
    parts = []
    for node in nodes_in(function.traced.graph):
        is_number = node.op == "Const" and node.attr["value"].tensor.dtype != _TEXT
        parts.append((node.op, node.attr["value"].SerializeToString() if is_number else b""))
    return sorted(parts)


def idle_layers(lab: Lab) -> Outcomes:
    """Keras's random layers do nothing with `training=False`."""
    maps = own_maps(lab.train)
    if any(lab.varies(x) or map_graphs.draws_in(x) for x in maps):
        return
    # A function that validation uses too has a switch, and the model may do the augmenting.
    for_both = [x for stage in own_maps(lab.validation or lab.train) for x in _random_layers(stage)]
    for stage in maps:
        if layers := _random_layers(stage):
            is_question = any(layer is layers[0] for layer in for_both)
            message = (
                f"{stage.name} uses {type(layers[0]).__name__}, but one element gave "
                f"{results_of_one_element(lab, stage)} result in {CALLS} calls."
            )
            message += " Is the layer meant to be off?" if is_question else ""
            advice = "Call its random layers with training=True."
            yield Finding("frozen_augmentation", stage, message, advice, (), is_question)


def _random_layers(stage: Stage) -> list[Any]:
    objects = python_state.reachable([stage.python])
    models = [x for x in objects if python_state.is_a("keras.Model", x)]
    layers = [x for x in objects if python_state.is_a("keras.Layer", x)]
    layers += [layer for model in models for layer in model.layers]
    return [layer for layer in layers if type(layer).__name__.startswith("Random")]
