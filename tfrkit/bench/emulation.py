"""An emulated accelerator: the input pipeline is real, and each training step is a sleep.

A sleep leaves the cores to the pipeline, as a step on a real accelerator does. The copy to the
device is left out. MLPerf Storage measures in the same way.
"""

import math
import numbers
from collections.abc import Callable, Sequence
from time import perf_counter, sleep
from typing import Any

import numpy as np

from tfrkit._results.summary import EMULATED, PUBLISHED_SPEEDS
from tfrkit._util.errors import Error
from tfrkit.bench.runs import distinct
from tfrkit.bench.throughput import Line, own_settings
from tfrkit.bench.training_steps import Feed

USUAL_SPEEDS = (*PUBLISHED_SPEEDS.values(), 4000, 10_000, 30_000, 100_000)
"""The examples per second at which the widget and the command draw their curves."""
_LONGEST_STEP_S = 10


class Accelerator:
    """A training step that takes the time that `speed` examples per second allow for its batch."""

    def __init__(self, speed: float, size: Callable[[Any], int]) -> None:
        self._speed = speed
        self._size = size
        self._overslept = 0.0

    def __call__(self, batch: Any) -> dict[str, float]:
        start = perf_counter()
        examples = self._size(batch)
        # A sleep always ends late. Later steps make up for that, or a fast accelerator would be
        # slower than its speed, and so look busier than it is.
        end = start + examples / self._speed - self._overslept
        if (left := end - perf_counter()) > 0:
            sleep(left)
        self._overslept = perf_counter() - end
        return {"examples": examples}


def checked_speeds(accelerator: object) -> list[float]:
    """Return `feeding`'s argument as a list of speeds."""
    if isinstance(accelerator, np.ndarray):
        accelerator = accelerator.tolist()
    speeds = accelerator if isinstance(accelerator, list | tuple | range) else [accelerator]
    if not speeds or not all(map(_is_speed, speeds)):
        raise Error(
            f"accelerator must be a number of examples per second above 0, or a list of them, "
            f"not {accelerator!r}.",
            cure="In MLPerf Storage, ResNet-50 takes 920 on an A100, and 1786 on an H100.",
        )
    return [float(speed) for speed in distinct("accelerator", speeds, [920, 1786])]


def _is_speed(value: object) -> bool:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return is_number and 0 < float(value) < math.inf  # type: ignore[arg-type]


def emulated_feeds(lines: Sequence[Line], speeds: Sequence[float], prefetch: str) -> list[Feed]:
    """Return a feed for each entrant of a benchmark at each speed."""
    feeds = []
    for speed in speeds:
        for settings, entrant in lines:
            columns = {
                "workload": settings["workload"],
                "reader": entrant.reader,
                # The name holds the speed, so that no table can pool these runs with any others.
                "device": f"{EMULATED} {speed:.10g}/s",
                "accelerator": speed,
                "transfer": "no copy",
                "prefetch": prefetch,
                **settings,
                **own_settings(entrant, settings),
            }
            if (step_s := columns["batch_size"] / speed) > _LONGEST_STEP_S:
                raise Error(
                    f"At accelerator={speed:g}, a batch of {columns['batch_size']} would take "
                    f"{step_s:,.0f} seconds.",
                    cure="The speed is in examples per second. Raise it, or use smaller batches.",
                )
            step = Accelerator(speed, entrant.size)
            feeds.append(Feed(columns, entrant.batches, step, entrant.burst))
    return feeds
