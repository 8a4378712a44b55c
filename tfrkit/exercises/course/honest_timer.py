"""Measure throughput."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from tfrkit.exercises.comparisons import Case, number, require_results
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial


def honest_timer(make_batches: Callable, clock: Callable) -> float:
    batches = iter(make_batches())
    next(batches)
    start = clock()
    examples = sum(len(batch) for batch in batches)
    return examples / (clock() - start)


_START = "    start = clock()\n"
_NO_WARM_UP = {"    next(batches)\n": ""}
_SET_UP = {_START: "", "    batches = iter": f"{_START}    batches = iter"}
MISTAKES = [
    KnownMistake(
        "times the set-up", "the time includes `make_batches()`", _SET_UP, _SET_UP | _NO_WARM_UP
    ),
    KnownMistake(
        "times the warm-up",
        "the time includes the wait for the first batch",
        _NO_WARM_UP,
        {f"    next(batches)\n{_START}": f"{_START}    next(batches)\n"},
    ),
    KnownMistake(
        "counts batches", "batches are counted, and not their examples", {"len(batch)": "1"}
    ),
    KnownMistake(
        "counts the first batch",
        "the first batch's examples are counted, although its time is not",
        {"next(batches)": "first = next(batches)", "= sum(": "= len(first) + sum("},
    ),
    KnownMistake(
        "miscounts",
        "every batch is taken to be as long as the first",
        {"next(batches)": "first = next(batches)", "len(batch)": "len(first)"},
    ),
]
_SET_UP_SECONDS = 5


class _Pipeline:
    """It only moves a clock of its own, so no answer is judged by real time."""

    def __init__(self, sizes: list[int], seconds: list[float], is_iterator: bool = True) -> None:
        self.sizes = sizes
        self.seconds = seconds
        self.is_iterator = is_iterator
        self.now = 100.0

    def clock(self) -> float:
        """reads a simulated clock"""
        return self.now

    def make_batches(self) -> Iterable[np.ndarray]:
        """builds a simulated pipeline. The sample's gives 160 examples a second once it is warm"""
        self.now += _SET_UP_SECONDS
        return iter(self) if self.is_iterator else self

    def __iter__(self) -> Iterator[np.ndarray]:
        for size, seconds in zip(self.sizes, self.seconds, strict=True):
            self.now += seconds
            yield np.zeros((size, 2))


def judge(trial: Trial) -> None:
    cases = []
    for pipeline in (
        _Pipeline([32, 32, 32, 16], [3, 0.25, 0.125, 0.125]),
        _Pipeline([10, 50, 20, 80, 30, 70], [2, 0.25, 0.5, 0.25, 0.5, 0.5], is_iterator=False),
    ):
        kind = (
            "a generator"
            if pipeline.is_iterator
            else "an iterable that, like a dataset, starts again in each loop"
        )
        given = (
            f"`make_batches()` takes {_SET_UP_SECONDS} s on `clock()`, and returns {kind}.\n"
            f"Its batches hold {pipeline.sizes} examples, and take {pipeline.seconds} s."
        )
        examples, seconds = sum(pipeline.sizes[1:]), sum(pipeline.seconds[1:])
        reason = f"({examples} examples in {seconds} s)"
        arguments = [pipeline.make_batches, pipeline.clock]
        cases.append(Case(given, arguments, examples / seconds, reason))
    require_results(trial, cases, "wrong throughput", read=number, tolerance=0.01)
