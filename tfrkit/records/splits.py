"""`split=`, in TFDS's spelling: the name of some files, a percentage range of records, or both."""

import os
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from tfrkit.errors import Error, listing, suggestion
from tfrkit.records.paths import Source, find_files

Percentages = tuple[float, float]
_NUMBER = r"\s*(?:(-?\d+(?:\.\d+)?)\s*%\s*)?"
_SPLIT = re.compile(rf"\s*([\w.-]*)\s*(\[{_NUMBER}:{_NUMBER}\])?\s*")
_SUFFIXES = re.compile(r"\.(tfrec\w*|records?|gz|gzip|zz|zlib)\b|-\d+-of-\d+", re.IGNORECASE)
SPLIT_WORDS = {"train", "training", "test", "testing", "val", "valid", "validation", "dev", "eval"}
_MOST_UNNAMED = 4


class NoSuchSplit(Error):
    pass


def parse_split(split: object) -> tuple[str, Percentages | None]:
    """The name, which may be empty, and the range, which is None for all the records."""
    if split is None:
        return "", None
    match = _SPLIT.fullmatch(split) if isinstance(split, str) else None
    if not match or not (match[1] or match[2]):
        raise Error(
            f"split must be a name, a range of percentages, or both, not {split!r}.",
            cure='Write it as "train", "[80%:]" or "train[:80%]".',
        )
    ends = float(match[3] or 0), float(match[4] or 100)
    low, high = (100 + end if end < 0 else end for end in ends)
    if not 0 <= low < high <= 100:
        raise Error(f"split={split!r} is no range within 0% to 100%, from low to high.")
    return match[1], None if (low, high) == (0, 100) else (low, high)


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


def files_of_split(source: Source, name: str) -> list[str]:
    """Those in a sub-folder of that name, or those that have it as a word in their own names."""
    folders = _sub_folders(source)
    if name.casefold() in folders:
        return find_files(folders[name.casefold()])
    gaps: list[Error] = []
    try:
        files = find_files(source, gaps)
    except Error:
        if not folders:
            raise
        raise _no_such_split(source, name, list(folders)) from None
    words = _words_of_files([*files, *(str(gap.path) for gap in gaps)])
    labels, wanted = _labels(words), f" {' '.join(_words(name))} "
    matches = {path: labels[path] for path in words if wanted in f" {' '.join(words[path])} "}
    found = sorted(set(matches.values()))
    if len(found) > 1:  # "train" beside "train_extra".
        exact = ("_".join(_words(name)), "")
        matches = {path: label for path, label in matches.items() if label in exact}
    if not matches:
        raise _no_such_split(files[0], name, found or sorted({*labels.values(), *folders}))
    for gap in gaps:
        if gap.path in matches:
            raise gap
    return list(matches)


def splits_among(paths: list[str]) -> dict[str, list[str]]:
    """The files of each split, by the name that `split=` takes. Empty unless there are several."""
    labels = _labels(_words_of_files(paths))
    distinct = set(labels.values())
    unnamed = [label for label in distinct if not SPLIT_WORDS & set(label.split("_"))]
    splits = defaultdict(list)
    for path, label in labels.items():
        word = next((word for word in label.split("_") if word in SPLIT_WORDS), None)
        if word:  # "train_cat" and "train_dog" are one split, but "train_extra" is not "train".
            name = label if word in distinct and set(label.split("_")) != {word} else word
        else:
            name = label if label and len(unnamed) <= _MOST_UNNAMED else "other"
        splits[name].append(path)
    return dict(splits) if len(unnamed) < len(distinct) and len(splits) > 1 else {}


def with_split_folders(source: Source) -> Source:
    """For a folder that holds only a sub-folder for each split, those sub-folders."""
    if isinstance(source, list) and len(source) == 1:
        (source,) = source
    folders = _sub_folders(source)
    if folders and SPLIT_WORDS.issuperset(folders):
        try:
            find_files(source, [])
        except Error:
            return list(folders.values())
    return source


def _sub_folders(source: Source) -> dict[str, Path]:
    if not isinstance(source, str | os.PathLike) or not os.path.isdir(os.path.expanduser(source)):
        return {}
    entries = sorted(Path(source).expanduser().glob("[!.]*"))
    return {entry.name.casefold(): entry for entry in entries if entry.is_dir()}


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def _words_of_files(paths: list[str]) -> dict[str, list[str]]:
    """With their folders' names, where the files lie in several."""
    parts = 1 if len(set(map(os.path.dirname, paths))) == 1 else 2
    return {path: _words(_SUFFIXES.sub("", " ".join(Path(path).parts[-parts:]))) for path in paths}


def _labels(words: dict[str, list[str]]) -> dict[str, str]:
    """What tells each file's split from the others: its words, less numbers and those all share."""
    words = {path: [x for x in own if not x.isdecimal()] for path, own in words.items()}
    is_one_split = len(set(map(tuple, words.values()))) == 1
    shared = set() if is_one_split else set.intersection(*map(set, words.values()))
    return {path: "_".join(x for x in own if x not in shared) for path, own in words.items()}


def _no_such_split(path: object, name: str, known: list[str]) -> Error:
    cure = suggestion(name, known) or 'Name one, or leave the name out, as in "[:80%]".'
    cause = f'"{name}" does not name one split here; there is {listing(known)}.'
    return NoSuchSplit(cause, cure=cure, path=path)
