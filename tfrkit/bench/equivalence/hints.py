"""Why a right port can differ: a dropped remainder, or random augmentation."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from tfrkit._util.arrays import turned
from tfrkit.bench.digests import Example, examples_of
from tfrkit.bench.equivalence.pairing import Pair, difference
from tfrkit.bench.equivalence.side_by_side import Side


def what_to_turn_off(a: Side, b: Side, changes: list[Pair], tolerance: float) -> Iterator[str]:
    pairs = [(side, other) for side, other in ((a, b), (b, a)) if side.surplus.total()]
    unmatched = [(pair.a, b) for pair in changes[:3]]
    unmatched += [(x.waiting[digest], y) for x, y in pairs for digest in islice(+x.surplus, 3)]
    if not (unmatched and a.has_ended and b.has_ended):
        return
    may_be_remainders = not (a.distinct or changes) and all(
        len(other.batch_sizes) == 1 and side.surplus.total() < max(other.batch_sizes)
        for side, other in pairs
    )
    if any(_is_flipped(example, other, tolerance) for example, other in unmatched):
        yield "Some images are flipped or rotated. If that is random augmentation, turn it off."
    elif may_be_remainders:
        yield (
            "Less than one batch is unmatched, as when a remainder is dropped. Turn that off with "
            "drop_remainder=False or allow_smaller_final_batch=True, or use batches of 1."
        )
    elif changes or len(pairs) == 2:
        yield "If either pipeline augments at random, turn that off."


def _is_flipped(example: Example, other: Side, tolerance: float) -> bool:
    """Whether the other side has its image only in another orientation."""
    name = example.largest
    if name is None or (image := example.entries[name]).ndim < 2 or not image.size:
        return False
    digests = {entries.get(name) for entries in other.entry_digests.values()}
    theirs = [x.entries[name] for x in other.waiting.values() if x.largest == name]
    theirs = [x for x in theirs if x.size == image.size]
    with np.errstate(all="ignore"):  # No flip changes the mean.
        gaps = np.abs(np.subtract([x.mean() for x in theirs], image.mean()))
    nearest = [theirs[index] for index in np.argsort(gaps)[:20]]

    def is_there(image: np.ndarray) -> bool:
        digest = examples_of(image, is_batched=False)[0].digests["the value"]
        return digest in digests or any(difference(image, x) <= tolerance for x in nearest)

    return not is_there(image) and any(map(is_there, turned(image)[1:]))
