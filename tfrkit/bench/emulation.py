"""An emulated accelerator: the input pipeline is real, and each training step is a sleep.

A sleep leaves the cores to the pipeline, as a step on a real accelerator does. The copy to the
device is left out. MLPerf Storage measures in the same way.
"""

from collections.abc import Callable
from dataclasses import replace
from time import perf_counter, sleep
from typing import Any

import numpy as np

from tfrkit._results.summary import EMULATED, PUBLISHED_SPEEDS
from tfrkit._util.errors import Error
from tfrkit.bench.entrants import Entrant
from tfrkit.bench.runs import distinct, is_positive

USUAL_SPEEDS = (*PUBLISHED_SPEEDS.values(), 4000, 10_000, 30_000, 100_000)
"""The examples per second at which the widget draws its curves."""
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
    if not speeds or not all(is_positive(x) and not isinstance(x, bool) for x in speeds):
        raise Error(
            f"accelerator must be a number of examples per second above 0, or a list of them, "
            f"not {accelerator!r}.",
            cure="In MLPerf Storage v2.0, ResNet-50 takes 920 on an A100, and 1786 on an H100.",
        )
    return [float(speed) for speed in distinct("accelerator", speeds, [920, 1786])]


def emulated(entrant: Entrant, speed: float, prefetch: str) -> Entrant:
    """Return a benchmark's entrant, feeding an accelerator of that speed."""
    size = entrant.settings["batch_size"]
    if size / speed > _LONGEST_STEP_S:
        raise Error(
            f"At accelerator={speed:g}, a batch of {size} would take {size / speed:,.0f} seconds.",
            cure="The speed is in examples per second. Raise it, or use smaller batches.",
        )
    settings = {"accelerator": speed, "transfer": "no copy", "prefetch": prefetch}
    settings |= entrant.settings
    settings.pop("threads", None)  # Here the column "prefetch" tells them apart.
    # The name holds the speed, so that no table can pool these runs with any others.
    device = f"{EMULATED} {speed:.10g}/s"
    return replace(entrant, device=device, settings=settings, step=Accelerator(speed, entrant.size))
