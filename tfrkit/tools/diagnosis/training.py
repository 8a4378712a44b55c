"""Is the model waiting for data? Real training, beside training on one repeated batch."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfrkit._graphs import adapter
from tfrkit._load.devices import wait_for_devices
from tfrkit._util.budget import Budget
from tfrkit._util.errors import Error
from tfrkit._util.tensorflow import require_keras_on_tensorflow, tf
from tfrkit.tools.diagnosis.python_state import is_a, reachable
from tfrkit.tools.diagnosis.reading import describe, read
from tfrkit.tools.diagnosis.variables import variables_restored

_ROUNDS = 3


@dataclass(frozen=True)
class Training:
    steps_per_s: float
    """With the pipeline."""
    ceiling_steps_per_s: float
    """On one batch that is always ready."""

    @property
    def most_gain(self) -> float:
        """How many times faster the fastest possible pipeline would train."""
        return max(self.ceiling_steps_per_s / self.steps_per_s, 1)

    def __str__(self) -> str:
        rates = (
            f"{self.steps_per_s:,.1f} steps per second, and {self.ceiling_steps_per_s:,.1f} on one "
            "repeated batch"
        )
        if self.most_gain < 1.2:
            return f"The model is the bottleneck: {rates}. A faster pipeline would gain little."
        return (
            f"The model waits for data: {rates}. A faster pipeline could make training at most "
            f"{self.most_gain:.1f} times as fast."
        )


def check_model(model: Any) -> None:
    if not callable(model):
        raise Error(f"model must be a Keras model or a function of a batch, not {model!r}.")
    # In a function too, since only TensorFlow's variables can be put back.
    if any(is_a("keras.Model", x) for x in reachable([model])):
        require_keras_on_tensorflow("Or leave model out, to diagnose the pipeline alone.")
    if hasattr(model, "train_step") and getattr(model, "optimizer", None) is None:
        raise Error("The model has no optimizer.", cure="Call model.compile first.")


@contextmanager
def training_step(model: Any, batch: Any, spec: Any) -> Iterator[Callable[[Any], None]]:
    """A function that trains on one batch. Afterwards the variables that it used are put back."""
    handles: set[int] = set()

    def step(batch: Any) -> None:
        with adapter.handles_noted(handles):
            train(batch)
        wait_for_devices()

    with ExitStack() as stack:
        try:
            is_keras = hasattr(model, "train_step")
            train = _keras_step(model, batch, spec, stack) if is_keras else _as_called(model, batch)
            stack.enter_context(variables_restored(handles))
            step(batch)  # Traces it.
        except Exception as error:
            raise Error(
                f"The model cannot train on a batch of this dataset. {describe(error)}.",
                cure="Check that model.fit(dataset), or the function on one batch, works.",
            ) from error
        yield step


def _keras_step(model: Any, batch: Any, spec: Any, stack: ExitStack) -> Callable[[Any], Any]:
    if not model.built:
        model(batch[0] if isinstance(batch, tuple) else batch)
    stack.callback(model.reset_metrics)  # Those that the first step makes.
    # A copy trains, so that an optimizer which has not made its variables yet still has none.
    optimizer = model.optimizer
    stack.callback(setattr, model, "optimizer", optimizer)
    model.optimizer = type(optimizer).from_config(optimizer.get_config())
    compiles = model.jit_compile is True
    return tf.function(model.train_step, input_signature=[spec], jit_compile=compiles)


def _as_called(function: Callable[..., Any], batch: Any) -> Callable[[Any], Any]:
    """`step(batch)` and `step(images, labels)` are both usual."""
    try:
        inspect.signature(function).bind(batch)
    except TypeError:
        return lambda batch: adapter.call(function, batch)
    return function


def compare_training(
    step: Callable[[Any], None], dataset: tf.data.Dataset, constant: tf.data.Dataset, budget: Budget
) -> Training | None:
    """None if there was no time for both."""
    seconds, rounds = budget.left / (4 * _ROUNDS), []
    for _ in range(_ROUNDS):
        readings = [
            read(x, budget, seconds=seconds, least=4, use=step) for x in (dataset, constant)
        ]
        for reading in readings:
            if reading.error:
                raise Error(f"Training failed with {describe(reading.error)}.") from reading.error
        if all(reading.count >= 2 for reading in readings):
            rounds.append([1 / reading.seconds_each for reading in readings])
    return Training(*map(float, np.median(rounds, axis=0))) if rounds else None
