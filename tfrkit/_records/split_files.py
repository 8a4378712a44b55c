"""Which files belong to a split, going by their names.

A split's name picks the files of that name, apart from numbers and from words that all files share.
Failing those, it picks the files with that word. Either way, they must be the shards of one set.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from tfrkit._records.paths import Source, find_files, is_folder_or_pattern
from tfrkit._records.splits import not_a_split
from tfrkit._util.errors import Error, listing, suggestion

_SPLIT = re.compile(
    r"(train(ing|val)?|val(id(ation)?)?|dev|test(ing)?|eval(uation)?|pred(ict(ions?)?)?"
    r"|unlabell?ed|holdout|inference)(set|data|images)?"
)
_SUFFIXES = re.compile(r"\.(tfrec\w*|records?|gz|gzip|zz|zlib)\b|-of-\d+", re.IGNORECASE)
_VARIANT = r"\(\d+\)|(?:v|ver|version|fold|cv|split|seed|run|x|copy)[ _-]?\d+"
"""Such a number counts variants of the data, and not its parts. It makes one word."""
_MOST_LISTED_APART = 4

Words = tuple[str, ...]
Names = dict[str, Words]
"""The words of each part: a file, a set of shards such as "-of-00004", or a split's folder."""


class NoSuchSplit(Error):
    pass


@lru_cache(maxsize=256)
def split_words(name: str) -> frozenset[str]:
    """Return the words such as "train" in a name, cut so that "val" equals "validation"."""
    return frozenset(word[:3] for word in _words(name) if _SPLIT.fullmatch(word))


def is_training(split: str) -> bool:
    return "tra" in split_words(split)


def is_validation(split: str) -> bool:
    return bool(split_words(split) & {"val", "dev"}) and not is_training(split)


def needs_labels(split: str) -> bool:
    """Whether it is for training or validation. So are the images of a table without splits."""
    is_unlabelled = "unl" in split_words(split)
    return not split or ((is_training(split) or is_validation(split)) and not is_unlabelled)


def training_among(splits: Iterable[str]) -> list[str]:
    """Return "train" if it is there, or else every split that is named for training."""
    named = list(filter(is_training, splits))
    return ["train"] if "train" in named else named


def files_of_split(source: Source, name: str, has_range: bool = False) -> list[str]:
    """Return the files of the split `name`. Without a name, refuse to mix several splits."""
    if not name:
        return _one_split(source, has_range)
    folders = {folder.name: _words(folder.name) for folder in _sub_folders(source)}
    if len(chosen := _exactly(name, folders)) == 1:
        return _one_split(Path(str(source), chosen[0]), has_range)
    gaps: list[Error] = []
    try:
        files = find_files(source, gaps)
    except Error:
        if not folders:
            raise
        raise _not_one_split(source, name, chosen, folders) from None

    parts = _parts([*files, *(str(gap.path) for gap in gaps)])
    whole, names = {part: _words(part) for part in parts}, _names(parts)
    wanted = split_words(name)  # So "val" does not pick "train_val".
    chosen = (
        [x for x in parts if "." in name and name == _file_name(x)]
        or _exactly(name, whole)
        or _exactly(name, names)
        or [x for x in parts if _holds(whole[x], name) and _splits_in(names[x]) <= wanted]
    )
    if not chosen and {Path(file).absolute().parent.name.lower() for file in files} == {name}:
        return _one_split(files, has_range)
    if not _are_shards([names[part] for part in chosen]):
        found, folder = _sets({x: names[x] for x in chosen}), Path(files[0]).absolute().parent
        raise _not_one_split(folder, name, found, [*_sets(names), *folders])
    paths = {path for part in chosen for path in parts[part]}
    for gap in gaps:
        if gap.path in paths:
            raise gap
    return [file for file in files if file in paths]


def _one_split(source: Source, has_range: bool) -> list[str]:
    """A list of files is the user's own choice, but a range of it would still mix the splits."""
    files = find_files(source)
    if (has_range or is_folder_or_pattern(source)) and (splits := splits_among(files)):
        usual = next(iter(training_among(splits) or splits)) + ("[:80%]" if has_range else "")
        raise Error(
            f"the files are of several splits, {listing(splits)}.",
            cure=f'Pass the files of one, or name it to load: split="{usual}". '
            "To read them all, pass a list of the files. For a range of them all, first join them "
            "into one with tfrkit.repair(files, path).",
            path=os.path.commonpath(map(os.path.abspath, files)),
        )
    if has_range and isinstance(source, str | os.PathLike) and os.path.isdir(source):
        first, *others = set(map(_letters, _names(_parts(files)).values()))
        if _splits_in(first) and not others:  # As with "train_224" and "train_512".
            return files_of_split(files, "_".join(first))
    return files


def splits_among(paths: Sequence[str]) -> dict[str, list[str]]:
    """The files of each split, by the name that `split=` takes. Empty unless there are several."""
    parts = _parts(paths)
    by_words: dict[str, Names] = defaultdict(dict)
    for part, words in _names(parts).items():
        by_words["_".join(filter(_SPLIT.fullmatch, words))][part] = words
    splits: dict[str, list[str]] = {}
    for word, names in by_words.items() if len(by_words) > 1 else ():
        sets = _sets(names)
        if (word and len(sets) == 1) or len(sets) > _MOST_LISTED_APART:
            sets = {word or "other": list(names)}
        splits |= {name: [x for part in own for x in parts[part]] for name, own in sets.items()}
    return splits


def with_split_folders(source: Source) -> Source:
    """For a folder that holds only a sub-folder for each split, those sub-folders."""
    if isinstance(source, list) and len(source) == 1:
        (source,) = source
    folders = _sub_folders(source)
    if folders and all(split_words(folder.name) for folder in folders):
        try:
            find_files(source, [])
        except Error:
            return folders
    return source


def _sub_folders(source: Source) -> list[Path]:
    if not isinstance(source, str | os.PathLike):
        return []
    return sorted(Path(source).expanduser().glob("[!.]*/"))


def _words(text: str) -> Words:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _SUFFIXES.sub("", text)).casefold()
    found = re.findall(rf"{_VARIANT}|\d+|[^\W\d_]+", spaced)
    return tuple(re.sub("[ _-]", "", word) for word in found)


def _letters(words: Words) -> Words:
    return tuple(filter(str.isalpha, words))


def _splits_in(words: Iterable[str]) -> frozenset[str]:
    return split_words(" ".join(words))


def _holds(words: Words, name: str) -> bool:
    return f" {' '.join(_words(name))} " in f" {' '.join(words)} "


def _exactly(name: str, names: Names) -> list[str]:
    """Return those that are called `name`, with or without more numbers."""
    letters = _letters(_words(name))
    return [x for x, words in names.items() if _holds(words, name) and _letters(words) == letters]


def _parts(paths: Sequence[str]) -> dict[str, list[str]]:
    """Return the files of each part, which is named by its path from the folder they all share."""
    folders = {path: os.path.dirname(os.path.abspath(path)) for path in paths}
    top = os.path.commonpath(set(folders.values()))
    parts = defaultdict(list)
    for path, folder in folders.items():
        folder, file = folder[len(top) :], re.sub(r"-\d+(?=-of-\d)", "", os.path.basename(path))
        is_whole = split_words(folder) and split_words(file) <= split_words(folder)
        parts[folder if is_whole else f"{folder}/{file}"].append(path)
    return parts


def _file_name(part: str) -> str:
    return re.sub(r"^/|(?<=\D)-of-\d+$", "", part)


def _names(parts: Iterable[str]) -> Names:
    """Leave out the words that all share, but keep a split's word unless each has another."""
    names = {part: _words(part) for part in parts}
    shared = set.intersection(*map(set, names.values()))
    shared = {word for word in shared if word.isalpha()}
    if not all(_splits_in(set(words) - shared) for words in names.values()):
        shared = {word for word in shared if not _SPLIT.fullmatch(word)}
    return {x: tuple(w for w in words if w not in shared) or words for x, words in names.items()}


def _sets(names: Names) -> dict[str, list[str]]:
    """Divide the parts into sets of shards, each under a name that picks it."""
    alike: dict[Words, Names] = defaultdict(dict)
    for part, words in names.items():
        alike[_letters(words)][part] = words
    sets = {}
    for letters, own in alike.items():
        if letters and _are_shards(list(own.values())):
            columns = zip(*own.values(), strict=True)
            sets["_".join(x[0] for x in columns if len(set(x)) == 1)] = list(own)
        else:
            longest = max(map(len, own.values()))  # A shorter name would pick the longer ones too.
            for part, words in own.items():
                is_own_name = len(letters) < len(words) == longest and "_".join(words) not in sets
                sets["_".join(words) if is_own_name else _file_name(part)] = [part]
    return sets


def _are_shards(names: list[Words]) -> bool:
    """Whether they differ only in numbers, one of which counts them from 0 or 1."""
    if len({tuple("" if x.isdecimal() else x for x in words) for words in names}) != 1:
        return False
    numbers = [sorted(map(int, x)) for x in zip(*names, strict=True) if x[0].isdecimal()]
    counts = [list(range(start, start + len(names))) for start in (0, 1)]
    return len(names) == 1 or any(column in counts for column in numbers)


def _not_one_split(path: object, name: str, found: Collection[str], known: Iterable[str]) -> Error:
    """`found` are the several that the name fits. If there is none, all that are `known` count."""
    cause = f'"{name}" does not name one split here; there is {listing(sorted(found or known))}.'
    if found:
        cure = f'If they are parts of one, pass a pattern such as "*{name}*" as the source instead.'
        return Error(cause, cure=f"Name one of those, or pass its file. {cure}", path=path)
    cure = suggestion(name, known) or "Name one, or list the split's files and give no name."
    return not_a_split(name) if "+" in name else NoSuchSplit(cause, cure=cure, path=path)
