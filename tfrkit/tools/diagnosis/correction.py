"""The corrected chain: one fix after another, until all the experiments find nothing."""

from dataclasses import replace
from typing import NamedTuple

from tfrkit._graphs.stage import Stage
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis import chain, experiments, loaders
from tfrkit.tools.diagnosis.experiments import COPYING_ERRORS, ExperimentResults
from tfrkit.tools.diagnosis.experiments.lab import OUT_OF_TIME, Lab, NotReached
from tfrkit.tools.diagnosis.profile import Profile, has_full_file
from tfrkit.tools.diagnosis.rules import Finding, Fix

_MOST_FIXES = 10


class _Version(NamedTuple):
    """The pipelines after some fixes, and what the experiments say of them."""

    lab: Lab
    results: ExperimentResults


class Correction:
    """Corrects the user's pipelines, as far as it can.

    Attributes:
        mistakes: those to report, which leaves out what only follows from another.
    """

    def __init__(self, lab: Lab, results: ExperimentResults) -> None:
        self._written = self._best = _Version(lab, results)
        self.mistakes = list(results.mistakes)
        for _ in range(_MOST_FIXES):
            steps = ((x, self._without(x)) for x in self._faults(self._best))
            mistake, version = next((step for step in steps if step[1]), (None, None))
            if mistake is None or version is None:
                break
            self._leave_out_effects(mistake, version)
            self._best = version

    def add_speed_fixes(self, fixes: list[Fix]) -> list[Fix]:
        """Add those that keep the chain right, and return those that bring a mistake."""
        if not fixes or self._faults(self._best):
            return []
        version, harmful = self._tried(fixes), []
        if version and self._faults(version) and not self._best.results.not_reached:
            harmful = [x for x in fixes if (alone := self._tried([x])) and self._faults(alone)]
            others = [fix for fix in fixes if fix not in harmful]
            version = self._tried(others) if others else None
        if version and self._has_passed(version):
            self._best = version
        return harmful

    def program(self) -> str:
        """Return the chain as code, if it differs from the user's and has passed."""
        lab = self._best.lab
        if self._best is self._written or self.obstacle():
            return ""
        names = ("train", "validation") if lab.validation else ("dataset",)
        return chain.program(dict(zip(names, lab.roots, strict=True)))

    def obstacle(self) -> str:
        """Return why the mistakes have no corrected chain, or ""."""
        lab, results = self._best
        faults = self._faults(self._best)
        if self._best is self._written and not faults:
            return ""
        if any(loaders.is_the_kits(stage) for stage, _ in self._written.lab.stages("map")):
            return "tfrkit.load made these stages, so change its arguments or what follows it."
        if self._has_passed(self._best):
            return ""
        if own := [mistake.rule for mistake in faults if not mistake.fixes]:
            return f"only you can fix {', '.join(dict.fromkeys(own))}. Do that, and diagnose again."
        if OUT_OF_TIME in results.not_reached.values() or not lab.budget.left:
            return "time ran out. Increase seconds."
        return "none passed every experiment."

    def _faults(self, version: _Version) -> list[Finding]:
        """Its mistakes, and the questions that the user's own pipelines did not raise."""
        asked = {x.rule for x in self._written.results.mistakes if x.is_question}
        return [x for x in version.results.mistakes if not x.is_question or x.rule not in asked]

    def _has_passed(self, version: _Version) -> bool:
        """Only the data or the model may have kept an experiment from its end."""
        lab, results = version
        is_whole = all(profile.is_whole for profile in lab.profiles)
        have_all_run = is_whole and results.not_reached.keys() <= results.unsuited
        return have_all_run and not self._faults(version)

    def _without(self, mistake: Finding) -> _Version | None:
        """Return a version without this mistake. If need be, with others that have a fix."""
        before, fallback = self._best.results.rules, None
        for fix in mistake.fixes:
            version = self._tried([fix])
            if version is None or self._newly_failed(version) - {OUT_OF_TIME}:
                continue
            left = [x.stage.number for x in version.results.mistakes if x.rule == mistake.rule]
            if mistake.stage.number in left and len(left) >= before[mistake.rule]:
                continue
            new = [x for x in self._faults(version) if x.rule not in before]
            if not new:
                return version
            if fallback is None and all(x.fixes for x in new):
                fallback = version
        return fallback

    def _newly_failed(self, version: _Version) -> set[str]:
        """Return why experiments that ran before did not run on it. They hide what they found."""
        before = self._best.results.not_reached
        return {why for name, why in version.results.not_reached.items() if name not in before}

    def _tried(self, fixes: list[Fix]) -> _Version | None:
        lab = self._best.lab
        try:
            for fix in fixes:
                lab = lab.fixed(fix)
            for root in lab.roots:
                root.without_caches().build()  # Its functions must fit their new inputs.
        except (*COPYING_ERRORS, NotReached):
            return None
        if not lab.budget.left or not _full_caches(lab) <= _full_caches(self._written.lab):
            return None  # A cache that has moved would go on giving what its file holds.
        if any(profile.empty for profile in lab.profiles):  # Nothing is known of the later stages.
            roots = [root.edited(_uncounted) for root in lab.roots]
            profiles = [Profile(root, lab.budget.part(0.3)) for root in roots]
            lab = replace(lab, profiles=profiles, memory={})
        return _Version(lab, experiments.run(lab))

    def _leave_out_effects(self, cause: Finding, fixed: _Version) -> None:
        """A split that changes is one mistake, whatever it causes. A question may be an effect."""
        if self._newly_failed(fixed):
            return
        gone = self._best.results.rules.keys() - fixed.results.rules.keys()
        is_split = cause.rule == "split_after_reshuffle"
        for effect in [x for x in self.mistakes if x.rule in gone and x.rule != cause.rule]:
            if effect.is_question or (is_split and cause in self.mistakes):
                self.mistakes.remove(effect)
                if effect.rule == "validation_overlap" and is_split:
                    cause.message += f" {effect.message.split('. ')[0]}."


def _full_caches(lab: Lab) -> set[object]:
    return {cache.key for cache, _ in lab.stages("cache") if has_full_file(cache)}


def _uncounted(stage: Stage) -> Stage:
    return replace(stage, cardinality=stage.cardinality or int(tf.data.UNKNOWN_CARDINALITY))
