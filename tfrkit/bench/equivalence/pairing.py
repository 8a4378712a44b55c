"""Pairing the examples that are not identical: equal within a tolerance, or visibly changed.

Each function takes the pairs that it finds out of the two sides' `surplus`. To avoid comparing
every example with every other, it searches among short sketches, and then checks the values.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from copy import copy
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from tfrkit._util.arrays import equal_values
from tfrkit._util.budget import Budget
from tfrkit.bench.digests import Example, is_numeric
from tfrkit.bench.equivalence.side_by_side import Side

_LEAST_CORRELATION = 0.9
_NEAR_COPY = 0.99
"""From this correlation on, two images are paired although a third resembles them too."""
_FEWEST_TO_CORRELATE = 16
_ROWS_AT_ONCE = 256


class Pair(NamedTuple):
    a: Example
    b: Example
    copies: int


def difference(a: np.ndarray, b: np.ndarray) -> float:
    """Return the largest difference between values. NaN equals NaN, and nothing else."""
    if a.shape != b.shape or not (is_numeric(a) and is_numeric(b)):
        return 0 if a.shape == b.shape and a.dtype == b.dtype and (a == b).all() else np.inf
    differs = ~equal_values(a, b)
    if not differs.any():
        return 0
    kinds = {a.dtype.kind, b.dtype.kind}
    wide: type = np.complex128 if "c" in kinds else np.float64
    if kinds <= set("biu") and max(a.itemsize, b.itemsize) == 8:
        wide = object  # Large integers that differ can be the same float, so subtract them exactly.
    largest = float(np.abs(a[differs].astype(wide) - b[differs].astype(wide)).max())
    return np.inf if np.isnan(largest) else largest


def largest_difference(a: Example, b: Example) -> float:
    return max((difference(a.entries[name], b.entries[name]) for name in a.entries), default=0)


def within_tolerance(a: Side, b: Side, tolerance: float, budget: Budget) -> float:
    """Pair examples whose values all differ by `tolerance` at most, the nearest first.

    Return the largest difference within a pair.
    """
    largest = 0.0
    for in_a, in_b in _groups(a, b, _shapes_and_text):
        for one, other in _candidates(a, in_a, b, in_b, tolerance, budget):
            _check_time(budget)
            if not (a.surplus[one] and b.surplus[other]):
                continue
            gap = largest_difference(a.waiting[one], b.waiting[other])
            if gap <= tolerance:
                _take(a, one, b, other)
                largest = max(largest, gap)
    return largest


def rounded_copies(side: Side, other: Side, tolerance: float, budget: Budget) -> float:
    """Pair what is left of a set with examples that have a partner already.

    Rounding can depend on the place in a batch, so one example may come in several forms.
    """
    every = copy(other)
    every.surplus = Counter(dict.fromkeys(other.waiting, side.count))
    return within_tolerance(side, every, tolerance, budget)


def _candidates(
    a: Side, in_a: list[bytes], b: Side, in_b: list[bytes], tolerance: float, budget: Budget
) -> Iterator[tuple[bytes, bytes]]:
    """Yield each example with its nearest, and then those still unpaired with all within reach."""
    sketches_a = np.array([_block_means(a.waiting[digest]) for digest in in_a])
    sketches_b = np.array([_block_means(b.waiting[digest]) for digest in in_b])
    # No mean moves further than the values do. The rest allows for the means' own rounding.
    reach = tolerance + 1e-9 * (1 + np.abs(sketches_a).max(axis=1))
    tree = KDTree(sketches_b)
    distances, nearest = np.empty(len(in_a)), np.empty(len(in_a), int)
    for start in range(0, len(in_a), _ROWS_AT_ONCE):
        _check_time(budget)
        rows = slice(start, start + _ROWS_AT_ONCE)
        distances[rows], nearest[rows] = tree.query(
            sketches_a[rows], p=np.inf, distance_upper_bound=reach[rows].max()
        )
    order = [row for row in np.argsort(distances, kind="stable") if distances[row] < np.inf]
    for row in order:
        yield in_a[row], in_b[nearest[row]]
    for row in order:
        if a.surplus[in_a[row]]:
            for column in tree.query_ball_point(sketches_a[row], reach[row], p=np.inf):
                yield in_a[row], in_b[column]


def with_shared_entry(a: Side, b: Side) -> Iterator[Pair]:
    """Pair examples that share an entry which no other example has, such as a file name."""
    if not (a.surplus.total() and b.surplus.total()):
        return
    owners_a, owners_b = _sole_owners(a), _sole_owners(b)
    for entry, one in owners_a.items():
        other = owners_b.get(entry, b"")
        if a.surplus[one] and b.surplus[other]:
            yield _take(a, one, b, other)


def correlated(a: Side, b: Side, budget: Budget) -> Iterator[Pair]:
    """Pair images that resemble each other far more than any other, as after a wrong scaling."""
    for in_a, in_b in _groups(a, b, _largest_shape):
        if _standardised(a.waiting[in_a[0]]).size < _FEWEST_TO_CORRELATE:
            continue
        sketches_a = np.array([_signed_sums(a.waiting[digest]) for digest in in_a])
        sketches_b = np.array([_signed_sums(b.waiting[digest]) for digest in in_b])
        for start in range(0, len(in_a), _ROWS_AT_ONCE):
            _check_time(budget)
            similarities = sketches_a[start : start + _ROWS_AT_ONCE] @ sketches_b.T
            for one, row in zip(in_a[start:], similarities, strict=False):
                image = _standardised(a.waiting[one])
                scores = {}
                for _ in range(min(3, len(in_b))):
                    column = row.argmax()
                    row[column] = -np.inf
                    scores[in_b[column]] = image @ _standardised(b.waiting[in_b[column]])
                best, *rivals = sorted(scores, key=scores.__getitem__, reverse=True)
                stands_out = not rivals or 1 - scores[best] < (1 - scores[rivals[0]]) / 4
                least = _LEAST_CORRELATION if stands_out else _NEAR_COPY
                if scores[best] > least and b.surplus[best]:
                    yield _take(a, one, b, best)


def _take(a: Side, one: bytes, b: Side, other: bytes) -> Pair:
    copies = min(a.surplus[one], b.surplus[other])
    a.surplus[one] -= copies
    b.surplus[other] -= copies
    return Pair(a.waiting[one], b.waiting[other], copies)


def _check_time(budget: Budget) -> None:
    if not budget.left:
        raise TimeoutError


def _groups(
    a: Side, b: Side, key: Callable[[Example], Hashable]
) -> list[tuple[list[bytes], list[bytes]]]:
    """Return the digests that are left on each side, for each key that both sides have."""
    groups: dict[Hashable, tuple[list[bytes], list[bytes]]] = defaultdict(lambda: ([], []))
    for index, side in enumerate((a, b)):
        for digest in +side.surplus:
            groups[key(side.waiting[digest])][index].append(digest)
    return [group for group in groups.values() if all(group)]


def _shapes_and_text(example: Example) -> Hashable:
    return tuple(
        (name, values.shape if is_numeric(values) else example.digests[name])
        for name, values in example.entries.items()
    )


def _largest_shape(example: Example) -> Hashable:
    name = example.largest
    return name and (name, example.entries[name].shape)


def _sole_owners(side: Side) -> dict[tuple[str, bytes], bytes]:
    """For each entry's value that only one example has, return that example's digest."""
    owners, counts = {}, Counter[tuple[str, bytes]]()
    for digest, entries in side.entry_digests.items():
        for entry in entries.items():
            owners[entry] = digest
            counts[entry] += 1
    return {entry: digest for entry, digest in owners.items() if counts[entry] == 1}


def _finite(values: np.ndarray) -> np.ndarray:
    flat = values.real.astype(np.float64).ravel()
    flat[~np.isfinite(flat)] = 0
    return flat


def _standardised(example: Example) -> np.ndarray:
    """Return the largest entry with mean 0 and length 1. A dot product is then a correlation."""
    name = example.largest
    if name is None or not example.entries[name].size:
        return np.zeros(0)
    values = _finite(example.entries[name])
    values -= values.mean()
    return values / (np.linalg.norm(values) or 1)


@lru_cache(maxsize=4)
def _weights(count: int) -> np.ndarray:
    """Return fixed weights from 0 to 1, so that moving a value within a block changes its sum."""
    return np.random.default_rng(0).random(count, np.float32)


def _block_starts(count: int, blocks: int) -> np.ndarray:
    return np.unique(np.arange(blocks) * count // blocks)


def _block_means(example: Example) -> np.ndarray:
    """Return up to 16 weighted means of each entry."""
    means = [np.zeros(1)]
    for values in example.entries.values():
        if is_numeric(values) and values.size:
            starts = _block_starts(values.size, 16)
            sums = np.add.reduceat(_finite(values) * _weights(values.size), starts)
            means.append(sums / np.diff(starts, append=values.size))
    return np.concatenate(means)


def _signed_sums(example: Example) -> np.ndarray:
    """Return up to 128 sums with random signs. These keep correlations, roughly."""
    values = _standardised(example)
    signs = np.sign(_weights(values.size) - 0.5)
    sums = np.add.reduceat(values * signs, _block_starts(values.size, 128))
    return (sums / (np.linalg.norm(sums) or 1)).astype(np.float32)
