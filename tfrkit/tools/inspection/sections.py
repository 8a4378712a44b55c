"""A report's facts in words and rows, which a terminal and a notebook then lay out."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from tfrkit._inference.candidates import Inference
from tfrkit._records.problems import Problem
from tfrkit._util.errors import counted, times
from tfrkit.layouts import text_form
from tfrkit.tools.inspection.facts import Facts

_MOST_ROWS, _MOST_CLASSES = 60, 20
_PAYLOADS = {"Example": "tf.train.Example", "SequenceExample": "tf.train.SequenceExample"}


class Section(NamedTuple):
    """`rows` begin with their headings. `code` keeps its line breaks."""

    title: str
    rows: Sequence[Sequence[str]] = ()
    lines: Sequence[str] = ()
    code: str = ""


def headline(facts: Facts, problems: list[Problem]) -> str:
    errors = sum(problem.severity == "error" for problem in problems)
    kind = f" of {_PAYLOADS[facts['payload']]}" if facts["payload"] in _PAYLOADS else ""
    verdict = counted(errors, "error") if errors else "Sound"
    if warnings := len(problems) - errors:
        verdict += f", with {counted(warnings, 'warning')}"
    records, files = counted(facts["records"], "record"), counted(len(facts["files"]), "file")
    return f"{records}{kind} in {files}. {verdict}."


def sections(facts: Facts, inference: Inference, problems: list[Problem]) -> list[Section]:
    paths = [file["path"] for file in facts["files"]]
    folder = os.path.dirname(os.path.commonprefix(paths))  # noqa: RUF071
    files = []
    for path, compression, records, size in map(dict.values, facts["files"]):
        name = path.removeprefix(folder).lstrip(os.sep) if folder else path
        files.append([name, compression or "none", f"{records:,}", f"{size:,}"])
    found = [_table("Files", ["File", "Compression", "Records", "Bytes"], files)]
    if features := [_feature(key, x, facts["records"]) for key, x in facts["features"].items()]:
        found.append(_table("Features", ["Key", "Type", "In", "Values", "Holds"], features))
    if facts["labels"]:
        found.append(Section("Labels", lines=_labels(facts["labels"])))
    if facts["splits"]:
        found.append(_splits(facts))
    if facts["annotations"]:
        found.append(Section("Boxes and masks", lines=_annotations(facts["annotations"])))
    if facts["records"]:
        found.append(_layout(inference))
    if problems:
        lines = [f"{problem.severity.title()}: {problem}" for problem in problems[:_MOST_ROWS]]
        found.append(Section("Problems", lines=lines + _more(len(problems))))
    return found


def _table(title: str, headings: list[str], rows: list[list[str]]) -> Section:
    return Section(title, [headings, *rows[:_MOST_ROWS]], _more(len(rows)))


def _more(count: int) -> list[str]:
    rest = count - _MOST_ROWS
    return [f"And {rest:,} more; the JSON has them all."] if rest > 0 else []


def _span(ends: list[Any] | None) -> str:
    words = [f"{end:,.4g}" if isinstance(end, float) else f"{end:,}" for end in ends or []]
    return " to ".join(dict.fromkeys(words))


def _feature(key: str, feature: Facts, records: int) -> list[str]:
    holds = f"{_span(feature['bytes'])} bytes" if feature["bytes"] else _span(feature["range"])
    if image := feature["image"]:
        size = f"of unknown shape ({holds})"
        if image["heights"]:
            sides = [_span(image[name]).replace(" to ", "–") for name in ("heights", "widths")]
            channels = image["shape"][2:] if image["shape"] and not image["kinds"] else []
            size = times(sides + channels)
        kinds = [f"{count:,} {kind}" for kind, count in image["kinds"].items()]
        kinds = list(image["kinds"]) if len(kinds) == 1 else kinds
        what = ", ".join(kinds) or " ".join(filter(None, [image["encoding"], image["dtype"]]))
        holds = f"{'images' if image['list'] else 'image'}: {what}, {size}"
        if (shape := image["tensor_shape"]) and not image["heights"]:
            holds = f"tensor of {times(shape)}"
        elif shape and len(shape) == 3 and shape != image["shape"]:
            holds += f", stored as {times(shape)}"
    elif feature["first"]:
        holds = f'text, first "{feature["first"][:40]}"'
    kind = (feature["type"] or "none") + (" lists" if feature["feature_list"] else "")
    present = "all" if feature["present"] == records else f"{feature['present']:,}"
    return [key, kind, present, _span(feature["lengths"]), holds]


def _labels(labels: Facts) -> list[str]:
    counts = {x: n for x, n in labels["counts"].items() if x != "-1" or not labels["unlabelled"]}
    unlabelled = [f"Unlabelled (−1): {labels['unlabelled']:,}."] if labels["unlabelled"] else []
    if not counts:
        return unlabelled
    order = "sorted by class" if labels["sorted"] else "not sorted by class"
    classes = "1 class" if len(counts) == 1 else f"{len(counts):,} classes"
    span = _span([min(counts.values()), max(counts.values())])
    return [
        f'"{labels["key"]}" has {classes}, with {span} records each; {order}.',
        _each_class(counts, labels["names"]),
        *unlabelled,
    ]


def _each_class(counts: dict[str, int], names: dict[str, str], most: int = _MOST_CLASSES) -> str:
    each = [
        f"{f'{label} {names[label]}' if label in names else label}: {count:,}"
        for label, count in counts.items()
    ]
    return ", ".join(each[:most]) + (f", and {len(each) - most:,} more" if each[most:] else "")


def _splits(facts: Facts) -> Section:
    names, rows = facts["labels"]["names"] if facts["labels"] else {}, []
    for name, split in facts["splits"].items():
        counts = split["counts"]
        if counts and facts["labels"]["unlabelled"]:
            counts = {"unlabelled" if x == "-1" else x: count for x, count in counts.items()}
        classes = _each_class(counts, names, 5)
        rows.append([name, f"{len(split['files']):,}", f"{split['records']:,}", classes])
    return _table("Splits", ["Split", "Files", "Records", "Classes"], rows)


def _annotations(annotations: Facts) -> list[str]:
    boxes = annotations["boxes"]
    lines = [f"{boxes:,} {'box' if boxes == 1 else 'boxes'}."] if boxes else []
    for unit, kind in (("Boxes", "box_classes"), ("Records", "mask_classes")):
        for key, classes in annotations[kind].items():
            lines.append(f'{unit} for each class of "{key}": {_each_class(**classes)}.')
    return lines or ["No boxes."]


def _layout(inference: Inference) -> Section:
    if inference.layout is None:
        return Section("Layout", lines=[f"None: {inference.error}"])
    lines = [f'"{key}" is left out: {why}.' for key, why in inference.left_out.items()]
    return Section("Layout", lines=lines, code=text_form.to_text(inference.layout, "    "))
