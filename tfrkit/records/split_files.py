"""Which files belong to a split, going by their names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise, zip_longest
from pathlib import Path

from tfrkit.errors import Error, listing, suggestion, warn
from tfrkit.records.paths import Source, find_files
from tfrkit.records.splits import not_a_split

_SUFFIXES = re.compile(r"\.(tfrec\w*|records?|gz|gzip|zz|zlib)\b|-\d+-of-\d+", re.IGNORECASE)
SPLIT_WORDS = {"train", "training", "test", "testing", "val", "valid", "validation", "dev", "eval"}
_MOST_UNNAMED = 4
_YEAR = re.compile(r"199\d|20[0-3]\d")


class NoSuchSplit(Error):
    pass


def files_of_split(source: Source, name: str) -> list[str]:
    """Return the files in a sub-folder of that name, or else those that are named for it."""
    folders = _sub_folders(source)
    if name.casefold() in folders:
        own_spelling = folders[name.casefold()].with_name(name)
        return find_files(own_spelling if own_spelling.is_dir() else folders[name.casefold()])
    gaps: list[Error] = []
    try:
        files = find_files(source, gaps)
    except Error:
        if not folders:
            raise
        raise _no_such_split(source, name, list(folders)) from None
    chosen = _files_named(name, [*files, *(str(gap.path) for gap in gaps)], list(folders))
    for gap in gaps:
        if gap.path in chosen:
            raise gap
    return chosen


def _files_named(name: str, paths: list[str], folders: list[str]) -> list[str]:
    """An exact name wins. Otherwise the files that have it as a word must all be of one split."""
    words, wanted = _words_of_files(paths), _words(name)
    labels = _labels(words)
    matches = [path for path in paths if _holds(words[path], wanted)]
    shared = {x for x in set.intersection(*map(set, words.values())) if not x.isdecimal()}
    shared -= {*wanted, *SPLIT_WORDS}
    exact = (
        [path for path in paths if _stem(path) == name]
        or [path for path in paths if _stem(path).casefold() == name.casefold()]
        or [path for path in matches if [x for x in words[path] if x not in shared] == wanted]
    )
    if exact and len(set(map(os.path.dirname, paths))) == 1:
        # They may be the later parts of one split, of which only the first has no number.
        taken = set(exact)
        if others := [x for x in matches if x not in taken and labels[x] == labels[exact[0]]]:
            warn(f'split="{name}" leaves out {_stems(others)}. To read those too, pass a pattern.')
        return exact
    if "+" in name:
        raise not_a_split(name)
    if not matches:
        raise _no_such_split(paths[0], name, sorted({*labels.values(), *folders}))

    found = sorted({labels[path] for path in matches})
    chosen = [path for path in matches if labels[path] in ("_".join(wanted), "")]
    if not chosen and len(found) == 1:
        if not SPLIT_WORDS & set(found[0].split("_")) - set(wanted):  # Not "val" of "train_val".
            chosen = matches
    elif not chosen and matches == paths and not SPLIT_WORDS & set("_".join(found).split("_")):
        raise _no_such_split(paths[0], name, found)  # All the files are parts of it.
    if not chosen:
        known = found if len(found) > 1 else sorted(set(labels.values()))
        cause = f'"{name}" does not name one split here; there is {listing(known)}.'
        raise Error(cause, cure="Give the whole name, or pass a pattern.", path=paths[0])
    _warn_unless_shards(name, {path: words[path] for path in chosen})
    return chosen


def _holds(words: list[str], wanted: list[str]) -> bool:
    return f" {' '.join(wanted)} " in f" {' '.join(words)} "


def _stem(path: str) -> str:
    return _SUFFIXES.sub("", os.path.basename(path)).strip()


def _stems(paths: Iterable[str]) -> str:
    return listing(dict.fromkeys(map(_stem, paths)), 5)


def _warn_unless_shards(name: str, words: dict[str, list[str]]) -> None:
    """Numbers that count from 0 or 1 are those of shards. Others may be sizes, or folds."""
    columns = [set(column) for column in zip_longest(*words.values(), fillvalue="")]
    for before, column in pairwise([set(), *columns]):
        if len(column) > 1:
            counts_up = all(map(str.isdecimal, column)) and min(map(int, column)) <= 1
            if not counts_up or before == {"fold"}:
                warn(f'split="{name}" reads {_stems(words)} together. If that is wrong, name one.')
            return


def splits_among(paths: list[str]) -> dict[str, list[str]]:
    """The files of each split, by the name that `split=` takes. Empty unless there are several."""
    labels = _labels(_words_of_files(paths))
    distinct = set(labels.values())
    unnamed = [label for label in distinct if not SPLIT_WORDS & set(label.split("_"))]
    versions = defaultdict(set)
    for label in distinct:
        own = label.split("_")
        for split_word in SPLIT_WORDS.intersection(own):
            versions[split_word].add(_versions(own))
    splits = defaultdict(list)
    for path, label in labels.items():
        own = label.split("_")
        word = next((word for word in own if word in SPLIT_WORDS), None)
        if word:  # "train_cat" and "train_dog" are one split, but "train_extra" is not "train".
            is_doubtful = len(SPLIT_WORDS & set(own)) > 1 or len(versions[word]) > 1
            name = label if is_doubtful or (word in distinct and set(own) != {word}) else word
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
    """What tells each file's split from the others: its words, less those that all share."""
    words = _without_shard_numbers(words)
    is_one_split = len(set(map(tuple, words.values()))) == 1
    shared = set() if is_one_split else set.intersection(*map(set, words.values()))
    return {path: "_".join(x for x in own if x not in shared) for path, own in words.items()}


def _without_shard_numbers(words: dict[str, list[str]]) -> dict[str, list[str]]:
    """A year or a version stays where it tells two files apart, as in "val2014" and "val2017"."""
    alike = defaultdict(list)
    for path, own in words.items():
        alike[tuple(word for word in own if not word.isdecimal())].append(path)
    kept = {}
    for letters, paths in alike.items():
        versions = {path: _versions(words[path]) for path in paths}
        # Among thousands of shards, some have a number that looks like a year.
        are_counted = any(len(words[path]) > len(letters) and not versions[path] for path in paths)
        differ = len(set(versions.values())) > 1 and not are_counted
        for path in paths:
            numbers = versions[path] if differ else ()
            kept[path] = [x for x in words[path] if not x.isdecimal() or x in numbers]
    return {path: kept[path] for path in words}


def _versions(words: list[str]) -> tuple[str, ...]:
    """The first number, if it is a year, and any that follows "v" or "version"."""
    numbers = [word for word in words if word.isdecimal()]
    years = [number for number in numbers[:1] if _YEAR.fullmatch(number)]
    marked = [b for a, b in pairwise(words) if a in ("v", "version") and b.isdecimal()]
    return (*years, *marked)


def _no_such_split(path: object, name: str, known: list[str]) -> Error:
    cure = suggestion(name, known) or 'Name one, or leave the name out, as in "[:80%]".'
    cause = f'"{name}" does not name one split here; there is {listing(known)}.'
    return NoSuchSplit(cause, cure=cure, path=path)
