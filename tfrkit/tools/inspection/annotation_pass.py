"""A second pass, once the layout is known: over the boxes and masks of every record."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfrkit._inference.contents import Contents
from tfrkit._inference.survey import Survey
from tfrkit._records.example import Record, values_of
from tfrkit._records.problems import Place
from tfrkit._util.errors import Error, about_key
from tfrkit.layouts import Boxes, Layout, Mask
from tfrkit.layouts.annotations import AnnotationCheck, Fault, grey_level_fault, label_keys
from tfrkit.layouts.meanings import of_objects

_MOST_CLASSES = 5000


@dataclass
class AnnotationCounts:
    boxes: int = 0
    box_classes: dict[str, Counter[Any]] = field(default_factory=lambda: defaultdict(Counter))
    """For each key of labels, how many boxes each class has."""
    mask_classes: dict[str, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    """For each key of masks, how many records each class is in."""


def check_annotations(survey: Survey, layout: Layout | None) -> AnnotationCounts | None:
    """Adds to the survey's problems and offenders. None where there are no boxes or masks."""
    contents = survey.contents
    if layout is None or not contents.first:
        return None
    layout = layout.adapted(contents.first[0])
    instances = [key for key, x in contents.readings.items() if x.is_list and of_objects(key)]
    check = AnnotationCheck(layout, instances)
    if not check.is_needed:
        return None
    counts, names = AnnotationCounts(), dict[tuple[str, Any], Any]()
    boxes = {x: label_keys(layout, x) for x in layout.boxes}
    masks = [picture for picture in layout.pictures if isinstance(picture, Mask)]
    for place, record in survey.again():
        try:
            for fault in check.add(place, record):
                contents.images.add_offender(place, record, fault)
            _count(counts, boxes, masks, record)
            for keys in boxes.values():
                _check_classes(contents, names, keys, place, record)
        except Error as error:
            _add_unless_known(contents, place, record, error)
    contents.problems.update(check.problems)
    for key, classes in counts.mask_classes.items():
        if found := grey_level_fault(key, classes):
            contents.warn((found.kind, key), found.cause, found.cure)
    contents.images.offenders = [
        x for x in contents.images.offenders if not check.is_unused(x.fault.key)
    ]
    # What these would say has been said: of the box, the mask, or the image.
    contents.problems.remove("nan", [key for x in boxes for key in x.corner_keys])
    if len(masks) < len(layout.pictures):
        contents.problems.remove("sizes", [mask.key for mask in masks])
    return counts


def _count(
    counts: AnnotationCounts, boxes: dict[Boxes, list[str]], masks: list[Mask], record: Record
) -> None:
    for feature, keys in boxes.items():
        counts.boxes += len(feature.stored_rows(record))
        for key in keys:
            _tally(counts.box_classes[key], values_of(record, key))
    for mask in masks:
        with about_key(mask.key):
            numbers = mask.storage.array(mask, record)
            if mask.may_not_fit:
                mask.check_values(record)
        _tally(counts.mask_classes[mask.key], np.unique(numbers).astype(int).tolist())


def _tally(classes: Counter[Any], values: Sequence[Any]) -> None:
    classes.update(x for x in values if x in classes or len(classes) < _MOST_CLASSES)


def _check_classes(
    contents: Contents, names: dict[Any, Any], keys: list[str], place: Place, record: Record
) -> None:
    """Each class of boxes must be in the label map, and have one name. `names` has those so far."""
    stored = {record[key].dtype: key for key in reversed(keys) if values_of(record, key)}
    if (key := stored.get("int64")) is None:
        return
    listed = contents.sidecars.box_classes or range(len(contents.class_names.get(key, ())))
    cure = "Correct the boxes or the list of classes. A misspelt name often becomes class 0."
    if listed and (unknown := [x for x in record[key].values if x not in listed and x != -1]):
        cause = f'"{key}" has a box of class {unknown[0]}, which the label map lacks.'
        contents.problems.add(("unlisted", key), "error", place, cause, cure)
    pairs = zip(record[key].values, values_of(record, stored.get("string", "")), strict=False)
    for number, data in pairs if len(names) < _MOST_CLASSES else ():
        name = data.decode(errors="backslashreplace").casefold()
        if name and names.setdefault((key, number), name) != name:
            cause = f'"{key}" gives class {number} to "{names[key, number]}" and to "{name}".'
            contents.problems.add(("names", key), "error", place, cause, cure)
        elif name and names.setdefault((key, name), number) != number:  # Or a word has two senses.
            cause = f'"{key}" gives "{name}" the classes {names[key, name]} and {number}.'
            contents.problems.add(("numbers", key), "warning", place, cause, cure)


def _add_unless_known(contents: Contents, place: Place, record: Record, error: Error) -> None:
    """The first pass has reported what it could see of the record without a layout."""
    fault = Fault("unreadable", error.key or "", "error", error.cause, error.cure)
    contents.images.add_offender(place, record, fault)
    kinds = "absent", "blank", "layout", "limit", "picture", "type"
    for problem in contents.problems.of_kind(*kinds):
        is_cut_short = problem.count > len(problem.places)
        if problem.severity == "error" and (is_cut_short or place in problem.places):
            return
    contents.problems.add_error(("annotation", error.key), place, error)
