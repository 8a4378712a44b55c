"""The names of the classes, from a key beside the label, and whether all files agree on them."""

from dataclasses import replace
from typing import Any

from tfrkit._records.example import Record, values_of
from tfrkit._records.problems import Place, Problems
from tfrkit.layouts import Feature, Layout

_MOST_CLASSES, _LONGEST = 50_000, 200


class ClassNames:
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
        if not 0 < len(name) <= _LONGEST or not 0 <= label < _MOST_CLASSES:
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
            cause = f'label {number} is "{_text(name)}" here, but "{_text(first)}" in {file}.'
            cure = "Write all splits with one list of classes: convert them in one call."
            self._clashes.add(("clash", self.key), "error", place, cause, cure)

    @property
    def clashes(self) -> Problems:
        """Several names for one number in one file may just be finer classes than the label's."""
        are_finer = self._varies_in_a_file and not self._name_has_two_numbers
        for problem in self._clashes.all() if are_finer else ():
            problem.severity, problem.cure = "warning", "They may be finer classes, or misspelt."
        return self._clashes

    @property
    def names(self) -> tuple[str, ...]:
        if self._clashes.all():
            return ()
        numbers = range(max(self._first, default=-1) + 1)
        return tuple(_text(self._first[n][0]) if n in self._first else "" for n in numbers)


def _text(name: bytes) -> str:
    return name.decode(errors="backslashreplace")


def with_classes(layout: Layout, names: dict[str, tuple[str, ...]]) -> Layout:
    """`names` has the classes for some keys."""

    def named(feature: Any) -> Feature:
        classes = names.get(feature.key)
        return (
            replace(feature, classes=classes)
            if classes and hasattr(feature, "classes")
            else feature
        )

    return replace(layout, features=list(map(named, layout.features)))
