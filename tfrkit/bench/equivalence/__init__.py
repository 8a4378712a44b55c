"""`compare`: whether two pipelines deliver the same examples."""

import math
import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tfrkit._util.budget import Budget
from tfrkit._util.errors import Error, counted
from tfrkit.bench.digests import Example
from tfrkit.bench.equivalence import pairing
from tfrkit.bench.equivalence.comparison import Comparison, describe_change, describe_example
from tfrkit.bench.equivalence.hints import what_to_turn_off
from tfrkit.bench.equivalence.side_by_side import Side, read_both
from tfrkit.bench.runs import check_duration

Pipeline = Iterable[Any] | Callable[[], Iterable[Any]]


def compare(
    a: Pipeline,
    b: Pipeline,
    *,
    distinct: bool = False,
    tolerance: float = 1e-5,
    seconds: float = 30,
) -> Comparison:
    """Read two pipelines once, and say whether they deliver the same examples, equally often.

    The order and the batch sizes may differ. The result has `same`, counts of the examples that
    are `matched`, `changed`, `missing` from `b` and `extra` in `b`, and shows one of them.
    If that cannot be decided, as when both are empty or one fails, it raises `Error`.

    Args:
        a, b: iterables of batches, or functions that return one. A batch is an array or a
            tensor, or a dict or tuple of them.
        distinct: for endless pipelines. Compare the sets of examples, however often each comes.
            Each is read until it has given nothing new for twelve passes.
        tolerance: by how much two values may differ. Text must be equal.
        seconds: the time for reading, and again for pairing the examples.
    """
    check_duration(1, seconds)
    if not isinstance(tolerance, numbers.Real) or not 0 <= float(tolerance) < math.inf:
        raise Error(f"tolerance must be a number, 0 or more, not {tolerance!r}.")
    if a is b and isinstance(a, Iterator):
        raise Error("a and b are one iterator, which can be read only once.", cure="Make two.")
    side_a, side_b = Side("a", a, distinct), Side("b", b, distinct)
    read_both(side_a, side_b, seconds)
    if not side_a.count and not side_b.count:
        raise Error(
            "Both pipelines are empty, so there is nothing to compare.",
            cure="Check their files and filters. An iterator that was read before is used up.",
        )

    budget = Budget(seconds)
    try:
        gaps = [pairing.within_tolerance(side_a, side_b, tolerance, budget)]
        matched = sum(map(side_a.counted, side_a.copies)) - side_a.surplus.total()
        if distinct:
            gaps.append(pairing.rounded_copies(side_a, side_b, tolerance, budget))
            gaps.append(pairing.rounded_copies(side_b, side_a, tolerance, budget))
    except TimeoutError:
        raise Error(
            f"The examples could not be paired in {seconds:g} seconds.",
            cure="Pass more seconds, a smaller tolerance or fewer records.",
        ) from None
    notes = list(_notes_on_pipelines(side_a, side_b))

    changes = list(pairing.with_shared_entry(side_a, side_b))
    try:
        for _ in range(2):  # A pair can stand out once its rivals have found their partners.
            for pair in pairing.correlated(side_a, side_b, budget):
                changes.append(pair)
    except TimeoutError:
        notes.append("Time ran out, so some changed examples may count as missing and extra.")

    shown: dict[str, Example] = {}
    if changes:
        shown = {"a": changes[0].a, "b": changes[0].b}
        notes.append(f"A changed example: {describe_change(shown['a'], shown['b'], tolerance)}.")
    for side, kind in ((side_a, "A missing"), (side_b, "An extra")):
        for digest in list(+side.surplus)[:1] if side.has_ended else ():
            shown.setdefault(side.name, side.waiting[digest])
            notes.append(f"{kind} example: {describe_example(side.waiting[digest])}.")
            copies, surplus = side.counted(digest), side.surplus[digest]
            if copies > 1:
                notes.append(
                    f"It comes {copies:,} times in {side.name}, {surplus:,} of them unmatched."
                )
    notes += what_to_turn_off(side_a, side_b, changes, tolerance)
    if distinct:
        notes.append(
            f"This is from {side_a.count:,} examples of a and {side_b.count:,} of b. It does not "
            "show how often each comes, their order, or any that are much rarer than the rest."
        )
    return Comparison(
        matched=matched,
        changed=sum(pair.copies for pair in changes),
        missing=side_a.surplus.total(),
        extra=side_b.surplus.total(),
        largest_difference=max(gaps),
        example={name: example.entries for name, example in shown.items()},
        notes=notes,
        distinct=distinct,
        _unended="".join(side.name for side in (side_a, side_b) if not side.has_ended),
    )


def _notes_on_pipelines(a: Side, b: Side) -> Iterator[str]:
    for side in (a, b):
        if not side.count:
            yield f"{side.name} is empty."
        elif not side.has_ended:
            yield (
                f"{side.name} had not ended after {counted(side.count, 'example')}, "
                f"{len(side.copies):,} of them distinct, and only those are counted."
            )
    if a.first is None or b.first is None:
        return
    in_a, in_b = a.first.entries, b.first.entries
    if list(in_a) != list(in_b):
        yield f"The entries differ: a has {', '.join(in_a)}, and b has {', '.join(in_b)}."
        return
    for name in in_a:
        if in_a[name].dtype != in_b[name].dtype:
            yield f"The type of {name} is {in_a[name].dtype} in a, and {in_b[name].dtype} in b."
