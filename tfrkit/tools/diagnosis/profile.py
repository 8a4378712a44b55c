"""Time by stage. Each stage is timed alone, on a sample of its input that is held in memory.

Timing ever longer parts of the pipeline would bury a quick stage in the noise of a slow one.
"""

import math
import os
from functools import cache

import numpy as np

from tfrkit._graphs import adapter
from tfrkit._graphs.stage import BATCHING, ONE_TO_ONE, PASSING_ON, READING, Stage
from tfrkit._util.budget import Budget
from tfrkit._util.tensorflow import tf
from tfrkit.bench.timer import watch_others
from tfrkit.tools.diagnosis.reading import are_equal, describe, read
from tfrkit.tools.diagnosis.sampling import Sample, Timing, alone, time_dataset, window_length

MAY_NOT_RUN = "could fill a cache of yours, or a huge shuffle buffer"
_REPLAYED = 4096
"""A stage gets about this many inputs, not endless ones: a filter might pass none of them."""


class Profile:
    """What is known of a pipeline's stages, each by its number.

    Attributes:
        seconds: for each element that the whole pipeline delivers. NaN if it was not timed.
        shares: of the time.
        inputs_each: how many elements it takes from each input for one that it gives.
        load: the shares of the cores that others took meanwhile.
        notes: what was left out.
        unpaid: the speed fixes that were skipped, or that gained too little.
        out_of_time, empty: the stages at which the time ran out, and those that gave nothing.
        count, varies: these measure when they are first asked, within `budget`.
    """

    def __init__(self, root: Stage, budget: Budget) -> None:
        self.root, self.notes = root, list[str]()
        self.samples: dict[int, Sample] = {}
        self.count, self.varies = cache(self._count), cache(self._varies)
        self._seconds_each: dict[int, float] = {}
        self.inputs_each: dict[int, list[float]] = {}
        self.out_of_time: list[Stage] = []
        self.empty: list[Stage] = []
        self.unpaid: list[str] = []
        self.budget = budget

        stages, others = list(root.walk()), watch_others()
        timed = [stage for stage in stages if stage.op not in PASSING_ON]
        self._seconds = 0.12 * budget.left / max(len(timed), 4)
        for stage in stages:
            if has_full_file(stage):
                self._time_full_cache(stage)
            elif all(source.number in self.samples for source in stage.inputs):
                self._measure(stage)
        self.load = others()
        self.seconds: dict[int, float] = {}
        self._add_up(root, 1)
        total = np.nansum(list(self.seconds.values()))
        self.shares = {n: x / total if total else math.nan for n, x in self.seconds.items()}

    @property
    def is_whole(self) -> bool:
        """Whether a copy of the whole pipeline can run."""
        return all(stage.may_run and stage.number in self.samples for stage in self.root.walk())

    def _add_up(self, stage: Stage, elements: float) -> None:
        seconds_each = self._seconds_each.get(stage.number, math.nan)
        self.seconds[stage.number] = elements * seconds_each if elements else 0
        ratios = self.inputs_each.get(stage.number, [1] * len(stage.inputs))
        for source, ratio in zip(stage.inputs, ratios, strict=True):
            self._add_up(source, elements * ratio)

    def _measure(self, stage: Stage) -> None:
        samples = [self.samples[source.number] for source in stage.inputs]
        if stage.cardinality == 0:
            self.notes.append(f"{stage.name} is empty.{self._rest(stage)}")
            self.empty.append(stage)
        elif stage.op in PASSING_ON:
            self.samples[stage.number], self._seconds_each[stage.number] = samples[0], 0
        elif not stage.may_run:
            self.notes.append(f"{stage.name} was not run: that {MAY_NOT_RUN}.")
            if len(samples) == 1 and stage.spec == stage.inputs[0].spec:
                self.samples[stage.number] = samples[0]
        elif stage.op == "concatenate":
            self._join(stage, samples)
        else:
            self._time(stage, samples)

    def _time_full_cache(self, cache: Stage) -> None:
        """Reading its file changes nothing, and the stages before it never run again."""
        timing = time_dataset(cache.original, self._seconds, self.budget)
        self.inputs_each[cache.number] = [0]
        if timing.sample:
            self.samples[cache.number] = timing.sample
            self._seconds_each[cache.number] = timing.seconds_each
        else:
            self.notes.append(f"{cache.name} {_problem(timing)}.{self._rest(cache)}")

    def _join(self, stage: Stage, samples: list[Sample]) -> None:
        counts = [self.count(source) for source in stage.inputs]
        if None in counts:
            self.notes.append("The parts of concatenate could not be counted, and weigh the same.")
        weights = np.array([1, 1] if None in counts else counts, float)
        self.inputs_each[stage.number] = list(weights / weights.sum())
        self._seconds_each[stage.number] = 0
        dataset = stage.on(*(sample.dataset for sample in samples))
        size = float(np.mean([sample.bytes_each for sample in samples]))
        self.samples[stage.number] = Sample(dataset, sum(x.count for x in samples), size)

    def _time(self, stage: Stage, samples: list[Sample]) -> None:
        def run(inputs: list[tf.data.Dataset]) -> Timing:
            dataset = quick.on(*inputs)
            if any(later.op == "ignore_errors" for later in self.root.after(stage)):
                dataset = dataset.ignore_errors()
            return time_dataset(dataset, self._seconds, self.budget)

        quick, count = stage.quick_to_start(), _REPLAYED + 4 * stage.arguments.get("batch_size", 0)
        inputs = [sample.dataset.repeat(count // sample.count + 1) for sample in samples]
        if stage.op in READING and 0 < stage.inputs[0].cardinality < count:
            # With copies of its few files, it would open more at once than it really does.
            inputs = [inputs[0].take(stage.inputs[0].cardinality)]
        timing, why_untimed = run(inputs), ""
        if not stage.is_known:
            why_untimed = "is an op that tfrkit does not know"
        elif timing.is_empty and inputs and all(x.may_run for x in stage.walk()):
            inputs = [source.without_caches().quick_to_start().build() for source in stage.inputs]
            timing, why_untimed = run(inputs), "drops all of its first inputs"

        if problem := _problem(timing):
            self.notes.append(
                f"{stage.name} {problem}.{'' if timing.sample else self._rest(stage)}"
            )
            if timing.is_empty:
                self.empty.append(stage)
            elif not timing.error:
                self.out_of_time.append(stage)
        elif why_untimed:
            self.notes.append(f"{stage.name} {why_untimed}, and was not timed.")
        if timing.sample:
            self.samples[stage.number] = timing.sample
            self._seconds_each[stage.number] = math.nan if why_untimed else timing.seconds_each
            self.inputs_each[stage.number] = self._ratios(quick, inputs, timing)
            if stage.op == "zip" and not stage.loader and all(x.may_run for x in stage.walk()):
                self._sample_real_pairs(stage)

    def _sample_real_pairs(self, stage: Stage) -> None:
        """The sides' samples have different lengths, so replaying them pairs the wrong elements."""
        real = stage.without_caches().quick_to_start().build()
        if sample := time_dataset(real, self._seconds / 2, self.budget).sample:
            self.samples[stage.number] = sample

    def _rest(self, stage: Stage) -> str:
        return "" if stage is self.root else " What follows it was not timed."

    def _ratios(self, stage: Stage, inputs: list[tf.data.Dataset], timing: Timing) -> list[float]:
        """How many elements it takes from each input for one that it gives."""
        if not inputs or stage.op in (*ONE_TO_ONE, "zip") or not stage.is_known:
            return [1] * len(inputs)
        if len(inputs) == 1 and min(stage.inputs[0].cardinality, stage.cardinality) > 0:
            return [stage.inputs[0].cardinality / stage.cardinality]
        if stage.op in (*BATCHING, "shard"):
            return [stage.arguments.get("batch_size") or stage.arguments["num_shards"]]
        taken = [tf.Variable(0, dtype=tf.int64) for _ in inputs]
        counted = stage.on(*map(_counting, inputs, taken)).repeat()
        length = window_length(timing.seconds_each, self.samples[stage.number].bytes_each, 4096)
        windows = alone(adapter.windows(counted, length))
        reading = read(windows, self.budget.part(0.3), seconds=self._seconds / 4, most=8)
        given = length * reading.count
        return [int(counter) / given if given else 1 for counter in taken]

    def _count(self, stage: Stage) -> int | None:
        """How many elements it gives. None if they are endless, or too slow to count."""
        if stage.cardinality != tf.data.UNKNOWN_CARDINALITY:
            return stage.cardinality if stage.cardinality >= 0 else None
        if stage.op in (*ONE_TO_ONE, *BATCHING, "shard", "skip", "take"):
            count = self.count(stage.inputs[0])
            if count is not None:
                return count_from_input(stage, count)
            if stage.op != "take":
                return None
        stages = list(stage.walk())
        if stage.number not in self.samples or not all(x.may_run for x in stages):
            return None
        if any(x.op == "repeat" and x.arguments["count"] < 0 for x in stages):
            return None
        plain = stage.without([x for x in stages if x.op in ("cache", "shuffle")])
        length = window_length(0, self.samples[stage.number].bytes_each, 1024)
        windows, sizes = alone(adapter.windows(plain.build(), length)), []
        reading = read(windows, self.budget.part(0.15), use=lambda x: sizes.append(len(x[0])))
        return sum(sizes) if reading.ended and sizes else None

    def _varies(self, stage: Stage) -> bool | None:
        """Whether its functions give other results for the same input. None if unknown."""
        if stage.random_ops:
            return True
        if not stage.runs_python and not stage.changes_variables:
            return False
        if stage.number not in self.samples or not stage.may_run:
            return None
        inputs = [self.samples[source.number].dataset for source in stage.inputs]
        dataset = alone(stage.in_order().on(*inputs))
        one, other = (
            read(dataset, self.budget.part(0.3), seconds=self._seconds, most=16, keep=16).elements
            for _ in range(2)
        )
        return not all(map(are_equal, one, other)) if one and other else None


def has_full_file(stage: Stage) -> bool:
    """Whether it is a cache in a file that a whole pass has written."""
    filename = stage.arguments.get("filename", b"")
    return stage.op == "cache" and bool(filename) and os.path.exists(filename + b".index")


def count_from_input(stage: Stage, count: int) -> int | None:
    """Return how many elements a stage makes of `count`, if its arguments tell."""
    arguments = stage.arguments
    if stage.op in ONE_TO_ONE:
        return count
    if stage.op in BATCHING:
        batches = count / arguments["batch_size"]
        return math.floor(batches) if arguments.get("drop_remainder") else math.ceil(batches)
    if stage.op == "shard":
        return len(range(arguments["index"], count, arguments["num_shards"]))
    if stage.op in ("take", "skip"):
        taken = count if arguments["count"] < 0 else min(count, arguments["count"])
        return taken if stage.op == "take" else count - taken
    return None


def _problem(timing: Timing) -> str:
    if timing.error:
        return f"failed with {describe(timing.error)}"
    if timing.is_empty:
        return "is empty"
    if timing.is_stuck:
        return "gave some elements, and then nothing more in the time allowed"
    return "" if timing.sample else "gave nothing in the time allowed (increase seconds=)"


def _counting(dataset: tf.data.Dataset, counter: tf.Variable) -> tf.data.Dataset:
    def count(element: object) -> object:
        counter.assign_add(1)
        return element

    return dataset.map(adapter.for_map(count, dataset.element_spec))
