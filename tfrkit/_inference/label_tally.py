"""The labels of a survey, and the names that its records give them."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tfrkit._inference import key_names
from tfrkit._records.example import Record, values_of
from tfrkit._records.problems import Place, Problems
from tfrkit._util.errors import Error
from tfrkit.layouts.meanings import is_named_like_a_label
from tfrkit.layouts.packing import packing_of_tensor, unpacked

_MOST_CLASSES, _LONGEST_NAME = 50_000, 200


def label_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(int(value)) if float(value).is_integer() else str(value)


class LabelTally:
    """How many of each class there are, and how they follow each other."""

    def __init__(self, key: str, first: Record, class_count: int, problems: Problems) -> None:
        (value,) = first[key].values
        self.key, self._class_count, self._problems = key, class_count, problems
        self._packing = packing_of_tensor(value) if isinstance(value, bytes) else None
        self.names = ClassNames(names) if (names := key_names.names_key(first, key)) else None
        self.has_lists = False
        self.counts: Counter[Any] = Counter()
        if self._packing:
            self.are_classes = len(unpacked(value, self._packing)) == 1
        else:
            self.are_classes = not isinstance(value, bytes) or key_names.is_a_name(value)
        self._last: Any = None
        self._runs = self._runs_of_minus_one = 0

    def add(self, place: Place, record: Record) -> Sequence[Any]:
        """Count the record's labels, and return them."""
        if not self.are_classes or self.key not in record:
            return ()
        values = self._unpacked(place, record) if self._packing else record[self.key].values
        if len(values) == 1:
            self._count(values[0])
            if self.names and self.are_classes:
                self.names.add(place, values[0], record)
        else:
            self.has_lists = self.has_lists or len(values) > 1
            for value in values:
                self._count(value)
        if self._class_count:
            self._check_range(place, values)
        return values if self.are_classes else ()

    def _unpacked(self, place: Place, record: Record) -> Sequence[Any]:
        dtype, values = record[self.key]
        if dtype == "string" and len(values) == 1:
            with suppress(Error):
                return unpacked(values[0], str(self._packing)).tolist()
        cause = f'"{self.key}" is not a serialized tensor like the first record\'s.'
        self._problems.add(("type", self.key), "error", place, cause, "Write it again.")
        return ()

    def _check_range(self, place: Place, values: Sequence[Any]) -> None:
        for value in values:
            if not isinstance(value, bytes) and not -1 <= value < self._class_count:
                cause = (
                    f'"{self.key}" is {value}, but features.json has {self._class_count} classes.'
                )
                self._problems.add(("class", self.key), "error", place, cause, "Correct it.")

    def _count(self, value: Any) -> None:
        if not self.are_classes:
            return
        if value != self._last:
            self._runs, self._last = self._runs + 1, value
            self._runs_of_minus_one += value == -1
            fraction = isinstance(value, float) and not value.is_integer()
            long = isinstance(value, bytes) and len(value) > _LONGEST_NAME
            if fraction or long or len(self.counts) > _MOST_CLASSES:
                self.are_classes, self.counts = False, Counter()
                return
        self.counts[value] += 1

    @property
    def are_ids(self) -> bool:
        """Whether a key that is not named like a label has values that seldom repeat."""
        return not is_named_like_a_label(self.key) and 2 * len(self.counts) > self.counts.total()

    @property
    def unlabelled(self) -> int:
        """The records that −1 marks. Beside only 1, or other negative numbers, it is a class."""
        negative = [x for x in self.counts if not isinstance(x, bytes) and x < 0]
        return self.counts[-1] if negative == [-1] and set(self.counts) != {-1, 1} else 0

    @property
    def mixing_buffer(self) -> int:
        """A shuffle buffer that holds a run of every class; 0 if they are mixed already."""
        counts, runs = self.counts.copy(), self._runs
        if self.unlabelled:
            del counts[-1]
            runs -= self._runs_of_minus_one
        total = counts.total()
        if len(counts) < 2 or self.has_lists:
            return 0
        # In a random order, so many records would differ in class from the one before.
        changes = total - sum(count**2 for count in counts.values()) / total
        if changes < 8 or runs - 1 > min(changes / 2, changes - 3 * math.sqrt(changes)):
            return 0
        return min(math.ceil(total / runs * len(counts)), total)


class ClassNames:
    """The names of the classes, from a key beside the label, and whether all files agree."""

    def __init__(self, key: str) -> None:
        self.key = key
        self._first: dict[int, tuple[bytes, str]] = {}
        """Each number's first name, and the file that it was in."""
        self._file, self._in_file = "", dict[int, bytes]()
        self._numbers: dict[bytes, int] = {}
        self._varies_in_a_file = self._name_has_two_numbers = False
        self._clashes = Problems()

    def add(self, place: Place, label: Any, record: Record) -> None:
        names = values_of(record, self.key)
        if len(names) != 1 or not isinstance(name := names[0], bytes) or isinstance(label, bytes):
            return
        if not 0 < len(name) <= _LONGEST_NAME or not 0 <= label < _MOST_CLASSES:
            return
        if place.file != self._file:
            self._file, self._in_file = place.file, {}
        number = int(label)
        first, file = self._first.setdefault(number, (name, place.file))
        if self._in_file.setdefault(number, name).lower() != name.lower():
            self._varies_in_a_file = True
        if len(self._numbers) < _MOST_CLASSES and self._numbers.setdefault(name, number) != number:
            self._name_has_two_numbers = True
        if first.lower() != name.lower():
            here, there = label_text(name), label_text(first)
            cause = f'label {number} is "{here}" here, but "{there}" in {file}.'
            cure = "Write all splits with one list of classes: convert them in one call."
            self._clashes.add(("clash", self.key), "error", place, cause, cure)

    def conclude(self, problems: Problems) -> tuple[str, ...]:
        """Return the names from class 0. If they clash, add that to `problems` and return none."""
        if clash := self._clashes.get(("clash", self.key)):
            # Several names for one number in one file may just be finer classes than the label's.
            if self._varies_in_a_file and not self._name_has_two_numbers:
                clash.severity, clash.cure = "warning", "They may be finer classes, or misspelt."
            problems.update(self._clashes)
            return ()
        numbers = range(max(self._first, default=-1) + 1)
        return tuple(label_text(self._first[n][0]) if n in self._first else "" for n in numbers)
