"""A map's Python function, traced again: does a random number become a constant of its graph?"""

import pickle
from typing import Any

from tfrkit._tensorflow import nodes_in, tf
from tfrkit.bench.diagnosis import adapter, python_state
from tfrkit.bench.diagnosis.experiments import stand_ins
from tfrkit.bench.diagnosis.experiments.lab import Lab
from tfrkit.bench.diagnosis.experiments.outcomes import Mistake, Outcomes, Rewrite
from tfrkit.bench.diagnosis.experiments.randomness import (
    epochs_of,
    own_maps,
    results_of_one_element,
    two_epochs,
)
from tfrkit.bench.diagnosis.graphs import Function
from tfrkit.bench.diagnosis.pipeline import Stage

_MOST_TRACES = 24
_TEXT = tf.string.as_datatype_enum
_MAKES_A_GENERATOR = {"default_rng", "Random", "RandomState", "SystemRandom", "secrets", "urandom"}


def traced_constants(lab: Lab) -> Outcomes:
    for stage in own_maps(lab.train):
        written = lab.as_written(stage)[0]
        function: Any = written.function
        traces = lab.remembered(("traces", function), lambda f=function: _traces_to_differ(lab, f))
        if not traces:
            continue
        if stage.python is not written.python and results_of_one_element(lab, stage) > 1:
            continue  # A fix has put in a function that does draw for each element.
        yield _mistake(lab, stage, traces)


def _mistake(lab: Lab, stage: Stage, traces: int) -> Mistake:
    results = results_of_one_element(lab, stage)
    seen = "One element gave the same result in every call." if results == 1 else ""
    message = (
        f"{stage.name} draws from NumPy's or Python's random. That code runs only once, when the "
        f"function is traced, so every example gets that one draw in every epoch. {traces} new "
        f"traces gave 2 different graphs. {seen}"
    )
    change = "with tf.random in place of np.random and random"
    fixes = [stand_ins.fix(stage, change, stand_ins.run_for_each_element)]
    picture = two_epochs(epochs_of(lab, stage), lab.is_batched(stage)) if results == 1 else None
    return Mistake(
        "frozen_augmentation", stage, message.strip(), fixes, Rewrite(change), picture=picture
    )


def _traces_to_differ(lab: Lab, function: Function) -> int:
    """Return after how many traces two graphs differed through a random draw, or 0."""
    objects = python_state.reachable([function.python])
    names = set().union(*(python_state.names_in(x.__code__) for x in objects if _is_code(x)))

    def states() -> bytes:
        return pickle.dumps([state for _, state in python_state.random_states(objects)])

    def signature() -> Any:
        with adapter.inner_functions_traced_again():
            return _signature(adapter.trace(function.python, function.input_spec))

    if (
        not names & {"random", *_MAKES_A_GENERATOR}
        and len(python_state.random_states(objects)) <= 2
    ):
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


def _is_code(value: Any) -> bool:
    return type(value).__name__ == "function"


def _signature(function: Function) -> list[tuple[str, bytes]]:
    """Return the graph's ops and constants. A seed that was drawn for a random op is harmless."""
    nodes = nodes_in(function.traced.graph)
    constants = [node.attr["value"] if node.op == "Const" else None for node in nodes]
    return sorted(
        (
            node.op,
            constant.SerializeToString() if constant and constant.tensor.dtype != _TEXT else b"",
        )
        for node, constant in zip(nodes, constants, strict=True)
    )
