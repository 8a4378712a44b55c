"""Each split's records and classes, and the images that are in more than one."""

from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from itertools import islice
from typing import Any

import numpy as np

from tfrkit._inference.label_tally import label_text
from tfrkit._records.example import Record, parse_any, values_of
from tfrkit._records.framing import compression_of
from tfrkit._records.problems import MOST_LISTED, Place, Problem, Problems
from tfrkit._records.salvage import walk
from tfrkit._records.split_files import is_training, needs_labels, training_among
from tfrkit._util.errors import Error, listing
from tfrkit.layouts.meanings import file_name_in


class SplitTallies:
    """It keeps 12 bytes for each record: a hash of its image, and its number."""

    def __init__(self, splits: Mapping[str, Sequence[str]]) -> None:
        self.files = splits
        self.labels: dict[str, Counter[Any]] = {name: Counter() for name in splits}
        self._split_of = {file: name for name, files in splits.items() for file in files}
        self._hashes, self._records = array("q"), array("I")
        self._starts: dict[str, int] = {}
        self._keys: dict[str, set[str]] = {name: set() for name in splits}
        self._counts: Counter[str] = Counter()

    def add(self, place: Place, record: Record, image_key: str, labels: Sequence[Any]) -> None:
        split, image = self._split_of[place.file], values_of(record, image_key)
        self._keys[split].update(record)
        self._counts[split] += 1
        counts = self.labels[split]
        for label in labels:
            counts[label] += 1
        if len(image) and image[0] != b"":
            self._starts.setdefault(place.file, len(self._hashes))
            self._hashes.append(hash(tuple(image)))
            self._records.append(place.record or 0)

    def lacking_wholly(self, key: str, absent: int) -> list[str]:
        """Return the test splits without this key, if they hold all the `absent` records."""
        lacking = [name for name in self._counts if key not in self._keys[name]]
        are_for_tests = not any(map(needs_labels, lacking))
        return lacking if are_for_tests and sum(self._counts[x] for x in lacking) == absent else []

    def conclude(self, problems: Problems) -> None:
        self._find_duplicates(problems)
        self._find_unseen_classes(problems)

    def _find_unseen_classes(self, problems: Problems) -> None:
        training = [counts for name, counts in self.labels.items() if is_training(name)]
        for name, counts in self.labels.items():
            unseen = [x for x in counts if x != -1 and not any(x in seen for seen in training)]
            if any(training) and unseen:
                labels = listing(map(label_text, unseen), 8)
                cause = f'the split "{name}" has labels that training lacks: {labels}.'
                cure = "A classifier cannot learn them. Check that both use one list of classes."
                problems.add(("unseen", name), "warning", Place(self.files[name][0]), cause, cure)

    def _find_duplicates(self, problems: Problems) -> None:
        files, starts = list(self._starts), np.array(list(self._starts.values()), int)
        hashes, names = np.frombuffer(self._hashes, np.int64), list(self.files)
        of_files = np.array([names.index(self._split_of[file]) for file in files], np.uint16)
        splits = np.repeat(of_files, np.diff([*starts, len(hashes)]))

        def place(index: int) -> Place:
            return Place(files[starts.searchsorted(index, "right") - 1], self._records[index])

        training = training_among(names)
        # Training comes first, so that the copies are reported where they spoil a score.
        order = sorted(range(len(names)), key=lambda split: not is_training(names[split]))
        for position, earlier in enumerate(order):
            known = hashes[splits == earlier]
            known.sort()
            for later in order[position + 1 :] if len(known) else ():
                own = hashes[splits == later]
                is_copy = known.take(known.searchsorted(own), mode="clip") == own
                if not is_copy.any():
                    continue
                copies = np.flatnonzero(splits == later)[is_copy]
                original = place(
                    int(np.argmax((hashes == hashes[copies[0]]) & (splits == earlier)))
                )
                places = list(map(place, copies[:MOST_LISTED].tolist()))
                there = f"{original.file}, record {original.record}"
                if own_names := _file_names([original]):
                    there = f"as {listing(own_names)}, in {there}"
                cause = f'this image of "{names[later]}" is also in "{names[earlier]}": {there}.'
                if own_names := _file_names(places):
                    cause += f" The copies are {listing(own_names, 10)}."
                cure = "Remove the copies from one split, or its score will be too good."
                is_spoilt = 2 * len(copies) > len(own) and not is_training(names[later])
                severity = "error" if is_spoilt and names[earlier] in training else "warning"
                problem = Problem(severity, cause, cure, places, len(copies))
                problems.put(("leak", earlier, later), problem)


def _file_names(places: Sequence[Place]) -> list[str]:
    """Read the names that these records keep, if any. Keeping all would take too much memory."""
    names = []
    for file in dict.fromkeys(place.file for place in places):
        wanted = {place.record or 0 for place in places if place.file == file}
        with suppress(Error), closing(walk(file, compression_of(file))) as items:
            for number, item in enumerate(islice(items, max(wanted) + 1)):
                if number in wanted and isinstance(item, bytes):
                    names.append(file_name_in(parse_any(item)[0]))
    return list(filter(None, names))
