"""The check that a cure leaves the elements as they are."""

import math
from typing import Any

from tfrkit._graphs import adapter
from tfrkit._graphs.stage import Stage
from tfrkit._util.budget import Budget
from tfrkit.tools.diagnosis.cure import Cure
from tfrkit.tools.diagnosis.profile import Profile
from tfrkit.tools.diagnosis.reading import are_equal, arrays_in, describe, read
from tfrkit.tools.diagnosis.sampling import alone

_MOST_COMPARED, _FROM_EACH_FILE = 64, 8


def difference(cure: Cure, profile: Profile, budget: Budget) -> str:
    """Run the part that the cure changes, with and without it, on the same input.

    Returns what is wrong, or "". Of a random stage, only the shapes can be compared.
    """
    first, last = cure.first, cure.last
    if first is None:
        return ""
    source = first.inputs[0].number
    inputs = 4 if first.op in ("flat_map", "interleave") else 16
    inputs = max(inputs, 2 * last.arguments.get("batch_size", 0))
    instead = {source: profile.samples[source].dataset.repeat().take(inputs)}
    part = last.quick_to_start().edited(_repeatable)
    datasets = [alone(stage.build(instead)) for stage in (part, cure.apply(part))]

    # In another order, the elements can only be compared once all are there.
    seconds = math.inf if cure.changes_order else budget.seconds / 10
    most = _MOST_COMPARED
    old, new = (
        read(x, Budget(budget.seconds / 2), seconds=seconds, most=most, keep=most) for x in datasets
    )
    if new.error:
        return f"it failed with {describe(new.error)}"
    are_whole = old.ended and new.ended
    if not (old.elements and new.elements) or (cure.changes_order and not are_whole):
        return "there was no time to compare its elements"
    if cure.changes_order:
        old.elements.sort(key=_sort_key)
        new.elements.sort(key=_sort_key)
    values = not any(map(profile.varies, [first, *last.after(first)]))
    pairs = zip(old.elements, new.elements, strict=False)
    are_same = all(are_equal(one, other, values=values) for one, other in pairs)
    return (
        "" if are_same and (old.count == new.count or not are_whole) else "it gave other elements"
    )


def _repeatable(stage: Stage) -> Stage:
    """The same on every run, and short."""
    if stage.op == "shuffle":
        return stage.with_arguments(seed=0)
    if stage.op == "repeat":
        return stage.with_arguments(count=2)
    if stage.op in ("flat_map", "interleave"):
        inner = stage.arguments["map_func"]

        def short(element: Any) -> Any:
            return adapter.call(inner, element).take(_FROM_EACH_FILE)

        stage = stage.with_arguments(map_func=adapter.for_map(short, stage.inputs[0].spec))
    return stage.in_order()


def _sort_key(element: Any) -> list[Any]:
    return [array.tolist() for array in arrays_in(element)]
