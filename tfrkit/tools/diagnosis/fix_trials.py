"""Trying each fix before it is printed: the experiments run again on the corrected pipeline."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tfrkit._util.budget import Budget
from tfrkit.tools.diagnosis import chain, edits, experiments
from tfrkit.tools.diagnosis.experiments import COPYING_ERRORS, ExperimentResults
from tfrkit.tools.diagnosis.experiments.lab import OUT_OF_TIME, Lab, NotReached
from tfrkit.tools.diagnosis.rules import Finding, Fix, Rewrite, on_both

_TRIED = "The fix was tried on a copy, and cured this."
_STOOD_IN = "A stand-in for the fix was tried on a copy, and cured this."
_UNTRIED = "Only you can make the fix, so it was not tried."


def choose_fixes(lab: Lab, report: ExperimentResults, seconds: float) -> dict[Finding, Fix | None]:
    """Return the mistakes to report, each with the first fix that cures it and brings no other."""
    lab = replace(lab, budget=Budget(seconds))
    chosen: dict[Finding, Fix | None] = {}
    cured_by: dict[Finding, Fix] = {}
    # A fix may cure later mistakes too. That nothing is shuffled is the least that can be said.
    for mistake in sorted(report.mistakes, key=lambda x: (x.is_question, x.rule == "fixed_order")):
        fix = cured_by.get(mistake)
        cause = next((x for x in chosen if fix and chosen[x] is fix), None)
        # A split that changes is one mistake, whatever else it causes.
        if cause and cause.rule == "split_after_reshuffle":
            if mistake.rule == "validation_overlap":
                cause.message += f" {mistake.message.split('. ')[0]}."
            continue
        says_less = mistake.rule == "fixed_order" and any(x.rule == "no_shuffle" for x in chosen)
        if mistake.is_question and (cause or says_less):
            continue
        for candidate in () if fix else mistake.fixes:
            cured = _cured(lab, report, candidate, report.mistakes[mistake])
            if mistake in cured:
                fix = candidate
                cured_by = dict.fromkeys(cured, fix) | cured_by
                break
        if fix is None and mistake.fixes and not lab.budget.left:
            report.notes.append(f"The fix for {mistake.rule} was not tried: {OUT_OF_TIME}.")
        chosen[mistake] = fix
    return chosen


def _cured(lab: Lab, before: ExperimentResults, fix: Fix, first: str) -> list[Finding]:
    """Return which of the mistakes a fix cures. None, if it brings a new one."""
    try:
        fixed = lab.fixed(fix)
        for root in fixed.roots:
            root.without_caches().build()  # Its functions must fit their new inputs.
    except (*COPYING_ERRORS, NotReached):
        return []
    own = Counter(x.rule for x, experiment in before.mistakes.items() if experiment == first)
    if experiments.run(fixed, [first]).rules >= own:
        return []
    after = experiments.run(fixed, before.finished)
    if after.not_reached or after.rules - before.rules:
        return []
    left = {(x.rule, x.stage.number) for x in after.mistakes}
    fewer = before.rules - after.rules
    return [x for x in before.mistakes if fewer[x.rule] and (x.rule, x.stage.number) not in left]


def with_advice(lab: Lab, mistake: Finding, fix: Fix | None) -> Finding:
    """Add the code of its fix, or what to do by hand, and say whether that was tried."""
    verdict = _UNTRIED if mistake.by_hand else "No fix that was tried cured it."
    if fix:
        fixed = lab.fixed(fix)
        stands_in = any(x.placeholder and not x.loader for root in fixed.roots for x in root.walk())
        verdict, code = _STOOD_IN if stands_in else _TRIED, changes(lab, fixed)
    elif mark := _mark(mistake):
        code = changes(lab, lab.fixed(mark))
    elif isinstance(mistake.by_hand, Rewrite):
        code = f"<your data, {mistake.by_hand}>"
    else:
        code = mistake.by_hand and f"<{mistake.by_hand}>"
    return replace(mistake, message=f"{mistake.message} {verdict}", code=code)


def _mark(mistake: Finding) -> Fix | None:
    """Return a fix that only marks the map that the user must rewrite, if there is one."""
    is_own_map = mistake.stage.op == "map" and not mistake.stage.loader
    if is_own_map and isinstance(mistake.by_hand, Rewrite):
        return on_both(edits.rewritten, mistake.stage, mistake.by_hand)
    return None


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
    chosen: dict[Finding, Fix | None],
    speed_fixes: Sequence[Fix],
    seconds: float,
) -> str:
    """Return the chain with all the fixes that work together, and note those that do not."""
    fixed = lab = replace(lab, budget=Budget(seconds))
    chosen = {mistake: fix for mistake, fix in chosen.items() if not mistake.is_question}
    untried = [mistake for mistake, fix in chosen.items() if not fix]
    left_out = [mistake.rule for mistake in untried if not _mark(mistake)]
    remaining = report.rules  # One fix must not bring back what another has cured.
    for fix in dict.fromkeys(filter(None, chosen.values())):
        rules = [mistake.rule for mistake in chosen if chosen[mistake] is fix]
        if fixed is lab:  # The first has been tried alone already.
            fixed = lab.fixed(fix)
        elif together := _together(fixed, fix, report.finished, remaining - Counter(rules)):
            fixed = together
        else:
            left_out += rules
            report.notes.append(
                f"The fix for {rules[0]} is not in the corrected chain: with the others, it did "
                "not work, or time ran out. Make those, and diagnose again."
            )
            continue
        remaining -= Counter(rules)
    checks = [name for name in experiments.AFTER_REORDERING if name in report.finished]
    for fix in speed_fixes:
        fixed = _together(fixed, fix, checks, remaining) or fixed
    for mark in filter(None, map(_mark, untried)):
        fixed = fixed.fixed(mark)
    if not changes(lab, fixed):
        return ""
    names = ("train", "validation") if lab.validation else ("dataset",)
    program = chain.program(dict(zip(names, fixed.roots, strict=True)))
    if left_out:
        program += f"\n# Still to fix: {', '.join(dict.fromkeys(left_out))}"
    return program


def _together(lab: Lab, fix: Fix, names: Iterable[str], allowed: Counter[str]) -> Lab | None:
    """Add a fix, unless these experiments then find more than the allowed mistakes."""
    try:
        fixed = lab.fixed(fix)
    except (*COPYING_ERRORS, NotReached):
        return None
    after = experiments.run(fixed, names)
    return None if after.not_reached or after.rules - allowed else fixed
