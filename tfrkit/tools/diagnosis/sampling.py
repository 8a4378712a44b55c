"""Timing one dataset, and keeping some of its elements for the stage that follows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfrkit._graphs import adapter
from tfrkit._util.budget import Budget
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis.reading import Reading, bytes_in, read

_FIRST_ELEMENTS, _MOST_WINDOWS = 8, 40
_WINDOW_SECONDS, _WINDOW_BYTES = 0.01, 2**24


@dataclass(frozen=True)
class Sample:
    """Some of a stage's output, in memory."""

    dataset: tf.data.Dataset
    count: int
    bytes_each: float


@dataclass(frozen=True)
class Timing:
    sample: Sample | None
    seconds_each: float = math.nan
    is_empty: bool = False
    error: Exception | None = None
    is_stuck: bool = False


def alone(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """As written: without the threads and the fused ops that TensorFlow would add.

    Without the autotuner, AUTOTUNE means one call for each core.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    return dataset.with_options(options)


def window_length(seconds_each: float, bytes_each: float, most: int) -> int:
    """A call from Python costs more than a small element, so it takes a window of them."""
    fitting = min(_WINDOW_SECONDS / (seconds_each or 1e-9), _WINDOW_BYTES / (bytes_each or 1))
    return int(np.clip(fitting, 1, most))


def time_dataset(dataset: tf.data.Dataset, seconds: float, budget: Budget) -> Timing:
    dataset, spec = dataset.repeat(), dataset.element_spec
    most = _FIRST_ELEMENTS
    first = read(alone(dataset), budget.part(0.7), seconds=seconds, least=2, most=most, keep=most)
    if not first.elements:
        return Timing(None, is_empty=first.ended, error=first.error)
    size = float(np.mean([bytes_in(element) for element in first.elements]))
    if _is_stuck(first, first.seconds_each):
        return Timing(_in_memory(first.elements, spec, size), is_stuck=True)
    # Each large element that is kept takes fresh pages, which can cost more than making it.
    is_large = most * size > _WINDOW_BYTES
    if first.error or (first.count < most and not is_large):
        return Timing(_in_memory(first.elements, spec, size), first.seconds_each, error=first.error)

    length = window_length(first.seconds_each, size, 256)
    windows = alone(adapter.windows(dataset, length))
    least, part = (2 * most, budget.part(0.1)) if is_large else (2, budget.part(0.5))
    rest = read(windows, part, seconds=seconds, least=least, most=_MOST_WINDOWS, keep=1)
    if rest.elements and length >= most:
        sample = Sample(adapter.from_window(rest.elements[0], spec), length, size)
    else:
        sample = _in_memory(first.elements, spec, size)
    seconds_each = rest.seconds_each / length if rest.count > 1 else first.seconds_each
    if _is_stuck(rest, length * first.seconds_each):
        return Timing(sample, is_stuck=True)
    return Timing(sample, seconds_each, error=rest.error)


def _is_stuck(reading: Reading, usual_wait: float) -> bool:
    return reading.last_wait > max(20 * usual_wait, 0.5)


def _in_memory(elements: list[Any], spec: Any, size: float) -> Sample:
    windows = adapter.windows(adapter.from_elements(elements, spec), len(elements))
    return Sample(adapter.from_window(next(iter(alone(windows))), spec), len(elements), size)
