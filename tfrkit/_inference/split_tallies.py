"""Each split's records and classes, and the images that are in more than one."""

from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import combinations, islice
from typing import Any

import numpy as np

from tfrkit._inference.label_tally import label_text
from tfrkit._records.example import Record, parse_any, values_of
from tfrkit._records.problems import MOST_LISTED, Place, Problem, Problems
from tfrkit._records.salvage import Walk
from tfrkit._records.split_files import is_training, needs_labels, training_among
from tfrkit._util.errors import Error, listing
from tfrkit.layouts.meanings import file_name_in


class SplitTallies:
    """It keeps 12 bytes for each record: a hash of its image, and its number."""

    def __init__(self, splits: Mapping[str, Sequence[str]]) -> None:
        self.files = splits
        self.labels: dict[str, Counter[Any]] = {name: Counter() for name in splits}
        self._split_of = {file: name for name, files in splits.items() for file in files}
        self._hashes = {file: array("q") for file in self._split_of}
        self._records = {file: array("I") for file in self._split_of}
        self._keys: dict[str, set[str]] = {name: set() for name in splits}
        self._counts: Counter[str] = Counter()

    def add(self, place: Place, record: Record, image_key: str, labels: Sequence[Any]) -> None:
        split, image = self._split_of[place.file], values_of(record, image_key)
        self._keys[split].update(record)
        self._counts[split] += 1
        for label in labels:
            self.labels[split][label] += 1
        if len(image) and image[0] != b"":
            self._hashes[place.file].append(hash(tuple(image)))
            self._records[place.file].append(place.record or 0)

    def lacking_wholly(self, key: str, absent: int) -> list[str]:
        """Return the test splits without this key, if they hold all the `absent` records."""
        lacking = [name for name in self._counts if key not in self._keys[name]]
        are_for_tests = not any(map(needs_labels, lacking))
        return lacking if are_for_tests and sum(self._counts[x] for x in lacking) == absent else []

    def conclude(self, problems: Problems) -> None:
        # Training comes first, so that the copies are reported where they spoil a score.
        names = sorted(self.files, key=lambda name: not is_training(name))
        for earlier, later in combinations(names, 2):
            if problem := self._copies(earlier, later):
                problems["leak", earlier, later] = problem
        training = [counts for name, counts in self.labels.items() if is_training(name)]
        for name, counts in self.labels.items():
            unseen = [x for x in counts if x != -1 and not any(x in seen for seen in training)]
            if any(training) and unseen:
                labels = listing(map(label_text, unseen), 8)
                cause = f'the split "{name}" has labels that training lacks: {labels}.'
                cure = "A classifier cannot learn them. Check that both use one list of classes."
                problems.note(("unseen", name), "warning", self.files[name][0], cause, cure)

    def _copies(self, earlier: str, later: str) -> Problem | None:
        known = np.concatenate([self._hashes[file] for file in self.files[earlier]])
        known.sort()
        places, count, total = list[Place](), 0, 0
        for file in self.files[later] if len(known) else ():
            own = np.asarray(self._hashes[file])
            copies = np.flatnonzero(known.take(known.searchsorted(own), mode="clip") == own)
            for index in copies[: MOST_LISTED - len(places)]:
                places.append(Place(file, self._records[file][index]))
            count, total = count + len(copies), total + len(own)
        if not places:
            return None
        original = self._original(places[0], earlier)
        there = f"{original.file}, record {original.record}"
        if names := _file_names([original]):
            there = f"as {listing(names)}, in {there}"
        cause = f'this image of "{later}" is also in "{earlier}": {there}.'
        if names := _file_names(places):
            cause += f" The copies are {listing(names, 10)}."
        cure = "Remove the copies from one split, or its score will be too good."
        is_spoilt = 2 * count > total and not is_training(later)
        severity = "error" if is_spoilt and earlier in training_among(self.files) else "warning"
        return Problem(severity, cause, cure, places, count)

    def _original(self, copy: Place, split: str) -> Place:
        image = self._hashes[copy.file][self._records[copy.file].index(copy.record or 0)]
        file = next(file for file in self.files[split] if image in self._hashes[file])
        return Place(file, self._records[file][self._hashes[file].index(image)])


def _file_names(places: Sequence[Place]) -> list[str]:
    """Read the names that these records keep, if any. Keeping all would take too much memory."""
    names = []
    for file in dict.fromkeys(place.file for place in places):
        wanted = {place.record or 0 for place in places if place.file == file}
        with suppress(Error):
            for number, item in enumerate(islice(Walk(file), max(wanted) + 1)):
                if number in wanted and isinstance(item, bytes):
                    names.append(file_name_in(parse_any(item)[0]))
    return list(filter(None, names))
