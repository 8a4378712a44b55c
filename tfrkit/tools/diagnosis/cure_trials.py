"""Timing the cures. Each is timed against the user's own pipeline, without the other cures."""

import math
import time
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from tfrkit._graphs.stage import Stage
from tfrkit._util.budget import Budget
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis import chain
from tfrkit.tools.diagnosis.cure import Cure
from tfrkit.tools.diagnosis.cures import find_cures
from tfrkit.tools.diagnosis.profile import Profile
from tfrkit.tools.diagnosis.reading import describe, read
from tfrkit.tools.diagnosis.rules import Finding
from tfrkit.tools.diagnosis.same_elements import difference

_ROUNDS, _LEAST_ELEMENTS = 3, 4
_SLOW_EXAMPLE, _BATCH_SECONDS = 0.001, 0.02
_LEAST_IN_EACH_ROUND, _LEAST_MEDIAN = 1.1, 1.25
"""Smaller gains cannot be told from noise in so short a time."""
_FAR_MORE = 1.5


@dataclass
class CureTrial:
    cure: Cure
    first_epoch: bool
    """Whether the user's caches are left out, because the cure lies before them."""
    dataset: tf.data.Dataset
    ratios: list[float] = field(default_factory=list)

    @property
    def may_pay(self) -> bool:
        return all(ratio >= _LEAST_IN_EACH_ROUND for ratio in self.ratios)

    @property
    def speed_up(self) -> float:
        return float(np.median(self.ratios))

    def finding(self, root: Stage) -> Finding:
        finding, when = self.cure.finding, " in the first epoch" if self.first_epoch else ""
        message = f"{finding.message} Measured: {self.speed_up:.1f} times as fast{when}."
        if self.cure.conditions:
            message += " This is advice, and is not in diagnosis.tuned."
            message += f" It is safe only if {'. And only if '.join(self.cure.conditions)}."
        else:
            message += " It is in diagnosis.tuned."
        code = chain.difference(root, self.cure.as_written(root))
        return replace(finding, message=message, code=code, speed_up=self.speed_up)

    def outdoes(self, other: "CureTrial") -> bool:
        """Whether it batches all the work that the other cure speeds up, and gains far more."""
        functions = other.cure.functions
        is_covered = bool(functions) and functions <= self.cure.functions
        is_batching = self.cure.finding.rule == "map_before_batch"
        return is_batching and is_covered and self.speed_up >= _FAR_MORE * other.speed_up

    def __str__(self) -> str:
        where = f"{self.cure.finding.rule} at {self.cure.finding.stage.label}"
        return f"{where} was {self.speed_up:.1f} times as fast"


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


def cures_that_pay(profile: Profile, options: tf.data.Options, seconds: float) -> list[CureTrial]:
    root = _with_small_batches(profile)
    prepare = partial(
        _prepare, root=root, profile=profile, options=options, budget=Budget(seconds / 2)
    )
    trials = list(filter(None, map(prepare, find_cures(profile))))
    original = cache(partial(running_copy, root, profile, options))
    budget = Budget(seconds)  # Tracing the cures is not on the clock.
    seconds_each = partial(_seconds_each, seconds=seconds / 12 / (len(trials) + 1), budget=budget)

    for _ in range(_ROUNDS):
        # The original is timed again in each round, so that a slow moment falls on both.
        before = cache(lambda first_epoch, pause: seconds_each(original(first_epoch), pause))
        for trial in filter(lambda trial: trial.may_pay, trials):
            pause = before(False, 0) if trial.cure.finding.rule == "no_prefetch" else 0
            ratio = before(trial.first_epoch, pause) / seconds_each(trial.dataset, pause)
            if not math.isnan(ratio):
                trial.ratios.append(ratio)

    paid = []
    for trial in trials:
        if trial.may_pay and len(trial.ratios) < 2 and not (trial.ratios and trial.speed_up > 3):
            rule = trial.cure.finding.rule
            profile.notes.append(f"There was no time to measure {rule}. Increase seconds.")
        elif trial.may_pay and trial.speed_up >= _LEAST_MEDIAN:
            paid.append(trial)
        elif trial.speed_up >= _LEAST_MEDIAN:
            worst = min(trial.ratios)
            profile.unpaid.append(f"{trial}, but only {worst:.1f} times in one round.")
        else:
            profile.unpaid.append(f"{trial}, which is no sure gain.")
    return paid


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


def _seconds_each(dataset: tf.data.Dataset, pause: float, seconds: float, budget: Budget) -> float:
    if math.isnan(pause):
        return math.nan
    use = (lambda _: time.sleep(pause)) if pause else None
    reading = read(dataset, budget, seconds=seconds, least=_LEAST_ELEMENTS, use=use)
    return reading.seconds_each if reading.count >= _LEAST_ELEMENTS else math.nan
