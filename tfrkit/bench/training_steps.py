"""Timing training steps, and the wait for input before each."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from time import perf_counter
from typing import Any, NamedTuple

from tfrkit._load.devices import wait_for_devices
from tfrkit.bench.runs import Rows, in_turns
from tfrkit.bench.stopping import end_if_stopped
from tfrkit.bench.timer import watch_others

Step = Callable[[Any], dict[str, float]]
"""Trains on a batch, and returns the columns to record for that step."""


class Feed(NamedTuple):
    """One way of feeding a model, with the columns that describe it."""

    columns: dict[str, Any]
    batches: Iterable[Any]
    step: Step
    burst: int = 1
    """How many batches tend to be finished together. A run is made of whole bursts."""


def feed_in_turns(
    feeds: Sequence[Feed], repeats: int, seconds: float, progress: bool | None
) -> Rows:
    """Yield a row for each training step. Each run starts its pipeline afresh."""
    with closing(in_turns(feeds, repeats, feeds[0].columns["workload"], progress)) as turns:
        for repeat, feed in turns:
            for row in _train(feed, seconds):
                yield feed.columns | {"repeat": repeat} | row


def _train(feed: Feed, seconds: float) -> list[dict[str, Any]]:
    others = watch_others()
    with closing(iter(feed.batches)) as stream:  # type: ignore[type-var]
        feed.step(next(stream))
        # A warm-up, then the run that is kept.
        for length, burst in ((seconds / 4, 1), (seconds, feed.burst)):
            wait_for_devices()
            rows: list[dict[str, Any]] = []
            start = done = perf_counter()
            while done - start < length or len(rows) % burst or not rows:
                end_if_stopped()
                asked = done
                batch = next(stream)
                ready = perf_counter()
                result = feed.step(batch)
                done = perf_counter()
                times = {"start_s": asked - start, "wait_s": ready - asked, "step_s": done - ready}
                rows.append({"step": len(rows), **times, **result})
    busy = others()
    return [row | busy for row in rows]
