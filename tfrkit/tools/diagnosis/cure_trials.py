"""Timing the cures. Each is timed against the user's own pipeline, without the other cures."""

import math
import time
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from tfrkit._graphs.stage import Stage
from tfrkit._results.summary import busy_note
from tfrkit._util.budget import Budget
from tfrkit._util.tensorflow import tf
from tfrkit.bench.timer import watch_others
from tfrkit.tools.diagnosis.cure import Cure
from tfrkit.tools.diagnosis.profile import Profile
from tfrkit.tools.diagnosis.reading import describe, read
from tfrkit.tools.diagnosis.rules import Finding
from tfrkit.tools.diagnosis.same_elements import difference

_ROUNDS, _LEAST_ELEMENTS = 5, 4
_SLOW_EXAMPLE, _BATCH_SECONDS = 0.001, 0.02
_LEAST_IN_A_ROUND, _LEAST_MEDIAN = 1.1, 1.25
"""Smaller gains cannot be told from noise in so short a time."""
_FAR_MORE = 1.5
_SAVING_WORK, _CPU_BOUND = ("map_before_batch", "no_cache"), 0.7


class Cost(NamedTuple):
    """Of one element, in seconds."""

    clock: float
    cpu: float


@dataclass
class CureTrial:
    cure: Cure
    first_epoch: bool
    """Whether the user's caches are left out, because the cure lies before them."""
    dataset: tf.data.Dataset
    rounds: list[tuple[Cost, Cost]] = field(default_factory=list)
    """Without the cure, and with it."""

    @property
    def saves_cpu(self) -> bool:
        """Whether it saves work where the CPU is the cost. Other programs cannot change that."""
        is_cpu_bound = any(before.cpu >= _CPU_BOUND * before.clock for before, _ in self.rounds)
        has_cpu_times = all(after.cpu > 0 for _, after in self.rounds)  # A clock may be coarse.
        return self.cure.finding.rule in _SAVING_WORK and is_cpu_bound and has_cpu_times

    @property
    def ratios(self) -> list[float]:
        if self.saves_cpu:
            return [before.cpu / after.cpu for before, after in self.rounds]
        return [before.clock / after.clock for before, after in self.rounds]

    @property
    def may_pay(self) -> bool:
        """One round may have been unlucky."""
        return sum(ratio < _LEAST_IN_A_ROUND for ratio in self.ratios) < 2

    @property
    def holds_when_busy(self) -> bool:
        """Threads that gained in every round did not do so by luck."""
        if self.cure.finding.rule in _SAVING_WORK:
            return self.saves_cpu
        return len(self.rounds) == _ROUNDS and min(self.ratios) >= _LEAST_MEDIAN

    @property
    def speed_up(self) -> float:
        return float(np.median(self.ratios))

    def finding(self) -> Finding:
        finding, clock = self.cure.finding, " in CPU time" if self.saves_cpu else ""
        when = " from the second epoch on" if finding.rule == "no_cache" else ""
        when = " in the first epoch" if self.first_epoch else when
        message = f"{finding.message} The fix was {self.speed_up:.1f} times as fast{clock}{when}."
        if self.cure.conditions:
            advice = (
                f"{finding.advice} It is safe only if {', and if '.join(self.cure.conditions)}."
            )
        else:
            advice = f"{finding.advice} It is in .tuned."
        return replace(finding, message=message, advice=advice, speed_up=self.speed_up)

    def outdoes(self, other: "CureTrial") -> bool:
        """Whether it batches all the work that the other cure speeds up, and gains far more."""
        functions = other.cure.functions
        is_covered = bool(functions) and functions <= self.cure.functions
        is_batching = self.cure.finding.rule == "map_before_batch"
        return is_batching and is_covered and self.speed_up >= _FAR_MORE * other.speed_up

    @property
    def name(self) -> str:
        return f"{self.cure.finding.rule} at {self.cure.finding.stage.label}"

    def __str__(self) -> str:
        return f"{self.name} was {self.speed_up:.1f} times as fast"


def running_copy(
    root: Stage, profile: Profile, options: tf.data.Options, first_epoch: bool = False
) -> tf.data.Dataset:
    """An endless copy that starts quickly. Each cache is full, but holds only a sample."""
    if first_epoch:
        root = root.without([x for x in root.walk() if x.op == "cache" and x.number >= 0])
    caches = [stage for stage in root.walk() if stage.op == "cache"]
    samples = {x.number: profile.samples[x.inputs[0].number].dataset.repeat() for x in caches}
    root = root.quick_to_start()
    if root.op == "prefetch":  # It stays last, or TensorFlow would add another.
        return root.on(root.inputs[0].build(samples).repeat()).with_options(options)
    return root.build(samples).repeat().with_options(options)


def cures_that_pay(
    cures: list[Cure], profile: Profile, options: tf.data.Options, seconds: float
) -> list[CureTrial]:
    root = _with_small_batches(profile)
    prepare = partial(
        _prepare, root=root, profile=profile, options=options, budget=Budget(seconds / 2)
    )
    trials = list(filter(None, map(prepare, cures)))
    original = cache(partial(running_copy, root, profile, options))
    budget, others = Budget(seconds), watch_others()  # Tracing the cures is not on the clock.
    cost = partial(_cost, seconds=seconds / 12 / (len(trials) + 1), budget=budget)

    for _ in range(_ROUNDS):
        # The original is timed again in each round, so that a slow moment falls on both.
        before = cache(lambda first_epoch, pause: cost(original(first_epoch), pause))
        for trial in filter(lambda trial: trial.may_pay, trials):
            pause = before(False, 0).clock if trial.cure.finding.rule == "no_prefetch" else 0
            costs = before(trial.first_epoch, pause), cost(trial.dataset, pause)
            if not np.isnan(costs).any():
                trial.rounds.append(costs)

    if busy := busy_note(pd.DataFrame([profile.load])) or busy_note(pd.DataFrame([others()])):
        unsure = dict.fromkeys(x.cure.finding.rule for x in trials if not x.holds_when_busy)
        profile.notes.insert(
            0, f"Could not measure {', '.join(unsure) or 'the shares of the time'}. {busy}"
        )
        trials = [trial for trial in trials if trial.holds_when_busy]
    return [trial for trial in trials if _pays(trial, profile)]


def _pays(trial: CureTrial, profile: Profile) -> bool:
    if len(trial.rounds) < 2 and not (trial.rounds and trial.speed_up > 3):
        profile.notes.append(f"There was no time to measure {trial.name}. Increase seconds.")
        return False
    if not trial.may_pay or trial.speed_up < _LEAST_MEDIAN:
        profile.unpaid.append(f"{trial}, which is no sure gain.")
        return False
    return True


def _with_small_batches(profile: Profile) -> Stage:
    """Where examples are slow, the size of a batch hardly matters, and large ones take too long."""
    root, seconds = profile.root, np.nansum(list(profile.seconds.values()))
    batch = next((stage for stage in (root, *root.before()) if stage.op == "batch"), None)
    if not batch or sum(profile.shares[stage.number] for stage in root.after(batch)) > 0.1:
        return root
    size = batch.arguments["batch_size"]
    if seconds / size < _SLOW_EXAMPLE:
        return root
    smaller = int(np.clip(size * _BATCH_SECONDS / seconds, 1, size))
    return root.changed(batch.number, lambda stage: stage.with_arguments(batch_size=smaller))


def _prepare(
    cure: Cure, root: Stage, profile: Profile, options: tf.data.Options, budget: Budget
) -> CureTrial | None:
    try:
        if not (problem := difference(cure, profile, budget)):
            first_epoch = any(stage.op == "cache" for stage in profile.root.after(cure.last))
            dataset = running_copy(cure.apply(root), profile, options, first_epoch)
            return CureTrial(cure, first_epoch, dataset)
    except (ValueError, TypeError, NotImplementedError, tf.errors.OpError) as error:
        problem = f"it could not be built ({describe(error)})"
    rule = cure.finding.rule
    profile.notes.append(f"The fix for {rule} at {cure.last.name} was not used: {problem}.")
    return None


def _cost(dataset: tf.data.Dataset, pause: float, seconds: float, budget: Budget) -> Cost:
    if not math.isnan(pause):
        use = (lambda _: time.sleep(pause)) if pause else None
        reading = read(dataset, budget, seconds=seconds, least=_LEAST_ELEMENTS, use=use)
        if reading.count >= _LEAST_ELEMENTS:
            return Cost(reading.seconds_each, reading.cpu_seconds_each)
    return Cost(math.nan, math.nan)
