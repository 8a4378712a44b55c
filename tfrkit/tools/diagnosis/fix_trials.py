"""Trying each fix before it is printed: the experiments run again on the corrected pipeline."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from tfrkit._util.budget import Budget
from tfrkit.tools.diagnosis import chain, edits, experiments
from tfrkit.tools.diagnosis.experiments import COPYING_ERRORS, ExperimentResults
from tfrkit.tools.diagnosis.experiments.lab import OUT_OF_TIME, Lab
from tfrkit.tools.diagnosis.experiments.outcomes import Fix, Mistake, NotReached, Rewrite, on_both
from tfrkit.tools.diagnosis.rules import Finding

_TRIED = "The fix was tried on a copy, and cured this."
_STOOD_IN = "A stand-in for the fix was tried on a copy, and cured this."
_UNTRIED = "Only you can make the fix, so it was not tried."


@dataclass(frozen=True, eq=False)
class Advice:
    mistake: Mistake
    finding: Finding
    fix: Fix | None
    """What goes into the corrected chain."""
    is_tried: bool


def advise(lab: Lab, report: ExperimentResults, seconds: float) -> tuple[list[Advice], list[str]]:
    """Return each mistake with the first fix that cures it and brings no other, and any notes."""
    advice: list[Advice] = []
    notes = []
    budget = Budget(seconds)
    # A fix may cure later mistakes too. That nothing is shuffled is the least that can be said.
    ranks = [(x.is_question, x.rule == "fixed_order") for x in report.mistakes]
    numbers = sorted(range(len(ranks)), key=ranks.__getitem__)
    cured_by: dict[int, Fix] = {}
    for number in numbers:
        mistake, fix = report.mistakes[number], cured_by.get(number)
        cause = next((x for x in advice if fix and x.fix is fix), None)
        if cause and cause.mistake.rule == "split_after_reshuffle":
            if mistake.rule == "validation_overlap":
                advice[advice.index(cause)] = _with_evidence(lab, cause, mistake)
            continue
        says_less = mistake.rule == "fixed_order" and any(
            x.mistake.rule == "no_shuffle" for x in advice
        )
        if mistake.is_question and (cause or says_less):
            continue
        for candidate in () if fix else mistake.fixes:
            cured = _cured(replace(lab, budget=budget), report, candidate, report.found_by[number])
            if number in cured:
                fix = candidate
                cured_by = dict.fromkeys(cured, fix) | cured_by
                break
        if fix is None and mistake.fixes and not budget.left:
            notes.append(f"The fix for {mistake.rule} was not tried: {OUT_OF_TIME}.")
        advice.append(_tried(lab, mistake, fix) if fix else _by_hand(lab, mistake))
    return advice, notes


def _cured(lab: Lab, before: ExperimentResults, fix: Fix, first: str) -> set[int]:
    """Return which of the mistakes a fix cures. None, if it brings a new one."""
    try:
        fixed = lab.fixed(fix)
        for root in fixed.roots:
            root.without_caches().build()  # Its functions must fit their new inputs.
    except (*COPYING_ERRORS, NotReached):
        return set()
    own = Counter(x.rule for n, x in enumerate(before.mistakes) if before.found_by[n] == first)
    if _rules_in(experiments.run(fixed, [first])) >= own:
        return set()
    after = experiments.run(fixed, before.finished)
    if after.not_reached or _rules_in(after) - _rules_in(before):
        return set()
    left = {(x.rule, x.stage.number) for x in after.mistakes}
    fewer = _rules_in(before) - _rules_in(after)
    numbered = enumerate(before.mistakes)
    return {n for n, x in numbered if fewer[x.rule] and (x.rule, x.stage.number) not in left}


def _rules_in(report: ExperimentResults) -> Counter[str]:
    return Counter(mistake.rule for mistake in report.mistakes)


def _tried(lab: Lab, mistake: Mistake, fix: Fix) -> Advice:
    fixed = lab.fixed(fix)
    has_stand_in = any(x.placeholder and not x.loader for root in fixed.roots for x in root.walk())
    message = f"{mistake.message} {_STOOD_IN if has_stand_in else _TRIED}"
    finding = Finding(mistake.rule, mistake.stage.number, message, changes(lab, fixed))
    return Advice(mistake, finding._replace(picture=mistake.picture), fix, is_tried=True)


def _with_evidence(lab: Lab, cause: Advice, effect: Mistake) -> Advice:
    """A split that changes is one mistake, whatever else it causes."""
    message = f"{cause.mistake.message} {effect.message.split('. ')[0]}."
    return _tried(lab, replace(cause.mistake, message=message), cause.fix) if cause.fix else cause


def _by_hand(lab: Lab, mistake: Mistake) -> Advice:
    stage, by_hand, fix = mistake.stage, mistake.by_hand, None
    message = f"{mistake.message} {_UNTRIED if by_hand else 'No fix that was tried cured it.'}"
    if not isinstance(by_hand, Rewrite):
        text = by_hand and f"<{by_hand}>"
    elif stage.op == "map" and not stage.loader:
        fix = on_both(edits.rewritten, stage, by_hand.clause)
        text = changes(lab, lab.fixed(fix))
    else:
        text = f"<your data, {by_hand.clause}>"
    finding = Finding(mistake.rule, stage.number, message, text, picture=mistake.picture)
    return Advice(mistake, finding, fix, is_tried=False)


def changes(before: Lab, after: Lab) -> str:
    """Return the calls that differ. With two datasets, a line for each that has changed."""
    differences = list(map(chain.difference, before.roots, after.roots))
    if len(differences) == 1:
        return differences[0]
    named = zip(("train", "validation"), differences, strict=True)
    return "\n".join(f"{name}: {text}" for name, text in named if text)


def corrected(
    lab: Lab,
    report: ExperimentResults,
    advice: Sequence[Advice],
    speed_fixes: Sequence[Fix],
    seconds: float,
) -> tuple[str, list[str]]:
    """Return the chain with all the fixes that work together, and notes on those that do not."""
    lab, notes = replace(lab, budget=Budget(seconds)), []
    findings = [x for x in advice if not x.mistake.is_question]
    fixed, left_out = lab, [x.mistake.rule for x in findings if not x.fix]
    remaining = _rules_in(report)  # One fix must not bring back what another has cured.
    for fix in dict.fromkeys(x.fix for x in findings if x.fix and x.is_tried):
        rules = [x.mistake.rule for x in findings if x.fix is fix]
        if fixed is lab:  # The first has been tried alone already.
            fixed = lab.fixed(fix)
        elif together := _together(fixed, fix, report.finished, remaining - Counter(rules)):
            fixed = together
        else:
            left_out += rules
            notes.append(
                f"The fix for {rules[0]} is not in the corrected chain: with the others, it did "
                "not work, or time ran out. Make those, and diagnose again."
            )
            continue
        remaining -= Counter(rules)
    checks = [name for name in experiments.AFTER_REORDERING if name in report.finished]
    for fix in speed_fixes:
        fixed = _together(fixed, fix, checks, remaining) or fixed
    for fix in [x.fix for x in findings if x.fix and not x.is_tried]:
        fixed = fixed.fixed(fix)
    if not changes(lab, fixed):
        return "", notes
    names = ("train", "validation") if lab.validation else ("dataset",)
    program = chain.program(dict(zip(names, fixed.roots, strict=True)))
    if left_out:
        program += f"\n# Still to fix: {', '.join(dict.fromkeys(left_out))}"
    return program, notes


def _together(lab: Lab, fix: Fix, names: Iterable[str], allowed: Counter[str]) -> Lab | None:
    """Add a fix, unless these experiments then find more than the allowed mistakes."""
    try:
        fixed = lab.fixed(fix)
    except (*COPYING_ERRORS, NotReached):
        return None
    after = experiments.run(fixed, names)
    return None if after.not_reached or _rules_in(after) - allowed else fixed
