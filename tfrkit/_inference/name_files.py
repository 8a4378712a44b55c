"""Class names from a text file: numbered, as in "0:daisy", or one name on each line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfrkit._util.errors import Error, counted

_MOST_CLASSES = 50_000
_NUMBER_THEM = 'Number each line, as in "0:cat".'
_NUMBER_FIRST = re.compile(r'"?(?P<number>\d+)"? *(?P<separator>[:,;=\t])(?P<name>.*)')
# These could as well be plain names, such as "2 euro" or "class 1".
_LOOSE_FORMS = (
    re.compile(r"(?P<number>\d+)[.)]? +(?P<name>.*)"),
    re.compile(r"(?P<name>.*?)\s*[:,;=\t ]\s*(?P<number>\d+)"),
)


@dataclass(frozen=True)
class NameFile:
    path: Path
    lines: Sequence[str]
    is_of_tfds: bool
    """TensorFlow Datasets writes one name on each line, from class 0."""

    @property
    def is_plain_list(self) -> bool:
        """Whether nothing says which class the first line is."""
        return not self.is_of_tfds and self._numbered_form() is None

    def names_for(self, labels: Sequence[Any], class_count: int) -> tuple[str, ...]:
        """Return the names from class 0, or raise `Error` where their numbers are in doubt.

        Args:
            labels: those that the records hold, if known.
            class_count: the number of classes in features.json, or 0.
        """
        if any("\0" in line for line in self.lines):
            raise Error("is not UTF-8 text.", cure="Save it as UTF-8.")
        if any(isinstance(label, bytes) for label in labels):
            return ()  # Such labels are names already.
        form = self._numbered_form()
        if form and class_count != len(self._filled_lines()):
            return self._numbered(form)
        return self._listed([int(label) for label in labels if label >= 0], class_count)

    def _filled_lines(self) -> dict[int, str]:
        lines = {number: line.strip() for number, line in enumerate(self.lines, start=1)}
        return {number: line for number, line in lines.items() if line.strip(",;")}

    def _numbered_form(self) -> re.Pattern[str] | None:
        lines = list(self._filled_lines().values())
        if not self.is_of_tfds and any(map(_NUMBER_FIRST.fullmatch, lines)):
            return _NUMBER_FIRST
        for form in (_NUMBER_FIRST,) if self.is_of_tfds else _LOOSE_FORMS:
            matches = [match for match in map(form.fullmatch, lines) if match]
            numbers = sorted(int(match["number"]) for match in matches)
            counts_up = numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))
            are_distinct = len({match["name"] for match in matches}) == len(matches)
            if len(matches) >= max(len(lines) - 1, 2) and counts_up and are_distinct:
                return form
        return None

    def _numbered(self, form: re.Pattern[str]) -> tuple[str, ...]:
        names: dict[int, str] = {}
        for line_number, line in self._filled_lines().items():
            match = form.fullmatch(line)
            if not match and (not names or line.startswith("#")):
                continue  # A title, a header or a comment.
            if not match or int(match["number"]) in names or int(match["number"]) > _MOST_CLASSES:
                cause = f"line {line_number} has no class number of its own."
                raise Error(cause, cure=_NUMBER_THEM)
            name = match["name"].strip(" \t,;")
            is_quoted = bool(re.fullmatch('"[^"]*"|\'.*\'', name))
            separator = match.groupdict().get("separator")
            if separator in (",", ";", "\t") and separator in name and not is_quoted:
                raise Error(f"line {line_number} has more than two columns.", cure=_NUMBER_THEM)
            names[int(match["number"])] = name[1:-1] if is_quoted else name
        return tuple(names.get(number, "") for number in range(max(names) + 1))

    def _listed(self, labels: list[int], class_count: int) -> tuple[str, ...]:
        filled = self._filled_lines()
        if not filled:
            return ()
        names = tuple(filled.values())
        with_gaps = tuple(filled.get(number, "") for number in range(1, max(filled) + 1))
        labelled = set(labels)
        if class_count:
            readings = [x for x in (names, with_gaps) if len(x) == class_count]
        elif names != with_gaps:  # An empty line may be a class without a name, or nothing at all.
            readings = [x for x in (names, with_gaps) if labelled == set(range(len(x)))]
        elif labelled == set(range(1, len(names) + 1)):
            readings = [("", *names)]
        elif self.is_of_tfds or (0 in labelled and max(labelled) == len(names) - 1):
            readings = [names]
        else:
            readings = []
        if readings:
            return readings[0]
        cause = f"holds {counted(len(names), 'name')}"
        if names != with_gaps:
            cause += f" and an empty line {with_gaps.index('') + 1}"
        if class_count:
            cause += f", but features.json has {class_count:,} classes"
        elif labels:
            cause += f", and the labels run from {min(labels)} to {max(labels)}"
        raise Error(f"{cause}, so it is not clear which name is whose.", cure=_NUMBER_THEM)
