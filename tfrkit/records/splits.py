"""`split=`, in TFDS's spelling: the name of some files, a percentage range of records, or both."""

import re

import numpy as np

from tfrkit.errors import Error

Percentages = tuple[float, float]
_NUMBER = r"\s*(?:(-?\d+(?:\.\d+)?)\s*%\s*)?"
_RANGE = re.compile(rf"\[{_NUMBER}:{_NUMBER}\]\s*$")
# A name is any that a file can have, unless it looks like a mistyped range.
_NOT_A_NAME = re.compile(r"\[[^]]*(:|%|$)|^[\d\s.%:-]*[%:][\d\s.%:-]*$")


def parse_split(split: object) -> tuple[str, Percentages | None]:
    """The name, which may be empty, and the range, which is None for all the records."""
    if split is None:
        return "", None
    text = split.strip() if isinstance(split, str) else ""
    match = _RANGE.search(text)
    name = text[: match.start()].strip() if match else text
    if not text or _NOT_A_NAME.search(name):
        raise not_a_split(split)
    if not match:
        return name, None
    ends = float(match[1] or 0), float(match[2] or 100)
    low, high = (100 + end if end < 0 else end for end in ends)
    if not 0 <= low < high <= 100:
        raise Error(f"split={split!r} is no range within 0% to 100%, from low to high.")
    return name, None if (low, high) == (0, 100) else (low, high)


def not_a_split(split: object) -> Error:
    return Error(
        f"split must be a name, a range of percentages, or both, not {split!r}.",
        cure='Write it as "train", "[80%:]" or "train[:80%]".',
    )


def selection_for(count: int, percentages: Percentages) -> np.ndarray:
    """Which of `count` records a range holds. Splits that users rely on depend on these draws.

    Each run of 100 records is dealt out over the 100 percentages in a random order. So the sizes
    are exact, and a file that is sorted by class gives each class its share.
    """
    random = np.random.RandomState(0)  # Unlike a Generator's, its numbers never change.
    runs, rest = divmod(count, 100)
    draws = random.random_sample((runs + 1, 101))
    places = draws[:runs, :100].argsort(axis=1) + draws[:runs, 100:]
    last = (draws[runs, :rest].argsort() + 0.5) * 100 / max(rest, 1)
    places = np.concatenate([places.ravel(), last])
    return (places >= percentages[0]) & (places < percentages[1])
