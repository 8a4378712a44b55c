"""The check that maps give the same elements when they are run on whole batches."""

from tfrkit._graphs.stage import Stage
from tfrkit._util.budget import Budget
from tfrkit.tools.diagnosis.cure import Cure
from tfrkit.tools.diagnosis.profile import Profile
from tfrkit.tools.diagnosis.reading import are_equal, describe, read
from tfrkit.tools.diagnosis.sampling import alone

_MOST_COMPARED = 64


def difference(cure: Cure, profile: Profile, budget: Budget) -> str:
    """Run the part that the cure changes, with and without it, on the same input.

    Returns what is wrong, or "". Of a random stage, only the shapes can be compared.
    """
    first, last = cure.first, cure.last
    if first is None or cure.finding.rule != "map_before_batch":
        return ""  # The other cures run the user's functions as they are.
    source = first.inputs[0].number
    inputs = max(16, 2 * last.arguments.get("batch_size", 0))
    instead = {source: profile.samples[source].dataset.repeat().take(inputs)}
    part = last.quick_to_start().edited(_repeatable)
    datasets = [alone(stage.build(instead)) for stage in (part, cure.apply(part))]
    seconds, most = budget.seconds / 10, _MOST_COMPARED
    old, new = (
        read(x, Budget(budget.seconds / 2), seconds=seconds, most=most, keep=most) for x in datasets
    )
    if new.error:
        return f"it failed with {describe(new.error)}"
    if not (old.elements and new.elements):
        return "there was no time to compare its elements"
    values = not any(map(profile.varies, [first, *last.after(first)]))
    pairs = zip(old.elements, new.elements, strict=False)
    are_same = all(are_equal(one, other, values=values) for one, other in pairs)
    have_one_length = old.count == new.count or not (old.ended and new.ended)
    return "" if are_same and have_one_length else "it gave other elements"


def _repeatable(stage: Stage) -> Stage:
    """The same on every run, and short."""
    if stage.op == "shuffle":
        return stage.with_arguments(seed=0)
    return stage.with_arguments(count=2) if stage.op == "repeat" else stage.in_order()
