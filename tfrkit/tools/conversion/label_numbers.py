"""The number that is stored for each label: a class's place in a list, or the number as written."""

import re
from collections import Counter

import numpy as np

from tfrkit._util.errors import Error, listing, suggestion
from tfrkit.tools.conversion.names import plain
from tfrkit.tools.conversion.table import Table

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_WITH_COMMA = re.compile(r"[-+]?\d[\d.\s]*(,[\d.]+)+")
_MOST_CLASS_NUMBERS = 1000
_DECLARE = "If they are classes, list them all in classes= (--classes=A,B,...)."


def checked_classes(classes: object) -> list[str]:
    if classes is None:
        return []
    if (
        not isinstance(classes, list | tuple)
        or not classes
        or not all(isinstance(name, str | int | np.integer) for name in classes)
    ):
        raise Error(
            f'classes must be a list of names, such as ["cat", "dog"], not {classes!r:.80}.'
        )
    names = list(map(str, classes))
    if len(set(names)) < len(names):
        raise Error(f"classes holds a name twice: {listing(names)}.")
    return names


def number_labels(table: Table, given: list[str]) -> None:
    """Settle the table's `classes` and `numbers`."""
    classes = given or table.classes
    written = Counter(row.value for row in table.rows if row.value)
    if table.column != "label" or not written:
        return
    texts = [label for label in written if not NUMBER.fullmatch(label)]
    if not classes and not texts:
        return _keep_numbers(table, list(written))
    if not classes and (2 * len(texts) < len(written) or all(map(_WITH_COMMA.fullmatch, texts))):
        raise Error(
            f'the labels look like numbers, but "{texts[0]}" is not one.',
            cure=f"Write numbers like -1234.5, and leave a missing label empty. {_DECLARE}",
        )

    spellings: dict[str, str] = {}
    for spelling in classes or [label for label, _ in written.most_common()]:
        spellings.setdefault(_key(spelling), spelling)
    table.classes = classes or sorted(spellings.values())
    places = {name: place for place, name in enumerate(table.classes)}
    for label, count in written.items():
        name = label if label in places else spellings.get(_key(label))
        name = name or spellings.get(label.removesuffix(".0"))  # As pandas has 4711 beside a NaN.
        if name is None:
            cure = suggestion(label, table.classes) or "Add every label to it."
            raise Error(f'classes lacks "{label}", whose images would be lost.', cure=cure)
        if name != label:
            table.changes[f'labelled "{label}", which is taken as "{name}"'] = count
        table.numbers[label] = places[name]


def _key(label: str) -> str:
    """Take "Cat" for "cat". But "A" and "a" are usually two classes."""
    return label if len(label) == 1 else plain(label)


def _keep_numbers(table: Table, written: list[str]) -> None:
    numbers = {label: float(label) for label in written}
    spellings: dict[float, str] = {}
    for label, number in numbers.items():
        own = re.sub(r"\.0*$", "", label)
        if spellings.setdefault(number, own) != own:
            cause = f'the labels "{spellings[number]}" and "{label}" would be one number.'
            raise Error(cause, cure=f"If they are, write them alike. {_DECLARE}")

    if all(number.is_integer() and 0 <= number < _MOST_CLASS_NUMBERS for number in spellings):
        table.classes = [spellings.get(n, str(n)) for n in range(int(max(spellings)) + 1)]
        table.numbers = {label: int(number) for label, number in numbers.items()}
        return
    if all(label.lstrip("+-").isdecimal() for label in written):
        raise Error(
            "the labels are whole numbers, but not class numbers from 0 to 999: "
            f"{listing(sorted(written, key=float))}.",
            cure="If they are quantities, make them floats: write 5 as 5.0, or use "
            f"astype(float). {_DECLARE}",
        )
    for label, number in numbers.items():
        with np.errstate(over="ignore"):
            is_lost = number.is_integer() and float(np.float32(number)) != number
        if is_lost:
            cause = f"the label {label} is too large to be stored exactly, as a float32."
            raise Error(cause, cure=f"Use a larger unit. {_DECLARE}")
    table.numbers = numbers
    if min(numbers.values()) < 0:
        table.unlabelled = None
