"""`split=`, in TFDS's spelling: the name of some files, percentage ranges of records, or both."""

import re
from itertools import pairwise

import numpy as np

from tfrkit._util.errors import Error, listing

Ranges = tuple[tuple[float, float], ...]
"""The lowest and the highest percentage of each range."""
_NUMBER = r"\s*(?:(-?\d+(?:\.\d+)?)\s*%\s*)?"
_RANGE = re.compile(rf"\[{_NUMBER}:{_NUMBER}\]\s*$")
_PLUS = re.compile(r"(?<=[%:\s]\])\s*\+")  # Elsewhere, a plus is part of a name.
# A name is any that a file can have, unless it looks like a mistyped range.
_NOT_A_NAME = re.compile(r"\[[^]]*(:|%|$)|^[\d\s.%:-]*[%:][\d\s.%:-]*$")


def parse_split(split: object) -> tuple[str, Ranges | None]:
    """Return the name, which may be empty, and the ranges, which are None for all the records."""
    if split is None:
        return "", None
    if not isinstance(split, str):
        raise not_a_split(split)
    terms = [_parse_term(term.strip(), split) for term in _PLUS.split(split)]
    names = list(dict.fromkeys(name for name, _ in terms))
    if len(names) > 1:
        raise Error(
            f"split={split!r} adds up ranges of different names, {listing(names)}.",
            cure='Give each range the same name, as in "train[:20%]+train[40%:]". To read several '
            "splits as one, pass a list of their files.",
        )
    # In cross-validation, the first and the last fold each leave one range of the sum empty.
    ranges = sorted((low, high) for _, (low, high) in terms if low != high)
    if not ranges or not all(0 <= low < high <= 100 for low, high in ranges):
        raise Error(f"split={split!r} is no range within 0% to 100%, from low to high.")
    for (_, earlier_high), (low, high) in pairwise(ranges):
        if low < earlier_high:
            raise Error(
                f"split={split!r} holds {low:g}% to {min(high, earlier_high):g}% twice.",
                cure="Add up ranges that do not overlap.",
            )
    return names[0], None if ranges == [(0, 100)] else tuple(ranges)


def _parse_term(text: str, split: str) -> tuple[str, tuple[float, float]]:
    match = _RANGE.search(text)
    name = text[: match.start()].strip() if match else text
    if not text or _NOT_A_NAME.search(name):
        raise not_a_split(split)
    if not match:
        return name, (0, 100)
    ends = float(match[1] or 0), float(match[2] or 100)
    low, high = (100 + end if end < 0 else end for end in ends)
    return name, (low, high)


def ranges_text(ranges: Ranges) -> str:
    """Return the `split` that has these ranges and no name."""
    return "+".join(f"[{low:f}%:{high:f}%]" for low, high in ranges)


def not_a_split(split: object) -> Error:
    return Error(
        f"split must be a name, a range of percentages, or both, not {split!r}.",
        cure='Write it as "train", "[80%:]", "train[:80%]" or "train[:20%]+train[40%:]".',
    )


def selection_for(count: int, ranges: Ranges) -> np.ndarray:
    """Which of `count` records the ranges hold. Splits that users rely on depend on these draws.

    Each run of 100 records is dealt out over the 100 percentages in a random order. So the sizes
    are exact, and a file that is sorted by class gives each class its share.
    """
    random = np.random.RandomState(0)  # Unlike a Generator's, its numbers never change.
    runs, rest = divmod(count, 100)
    draws = random.random_sample((runs + 1, 101))
    places = draws[:runs, :100].argsort(axis=1) + draws[:runs, 100:]
    last = (draws[runs, :rest].argsort() + 0.5) * 100 / max(rest, 1)
    places = np.concatenate([places.ravel(), last])
    return np.any([(places >= low) & (places < high) for low, high in ranges], axis=0)
