"""A survey as plain dicts and lists: what `--json` prints, and what the text and table show."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from tfrkit._inference.candidates import Inference
from tfrkit._inference.contents import TYPE_NAMES, Contents
from tfrkit._inference.label_tally import label_text
from tfrkit._inference.survey import Survey
from tfrkit._inference.tallies import kind_name
from tfrkit._records.example import is_text
from tfrkit._records.problems import Problem
from tfrkit.layouts import text_form
from tfrkit.tools.inspection.annotation_pass import AnnotationCounts

VERSION = 1
Facts = dict[str, Any]


def facts_of(survey: Survey, inference: Inference, annotations: AnnotationCounts | None) -> Facts:
    contents = survey.contents
    return {
        "format_version": VERSION,
        "records": survey.records,
        "payload": survey.payload,
        "files": list(map(asdict, survey.files)),
        "features": {key: _feature(key, contents) for key in sorted(contents.tallies)},
        "labels": _labels(contents),
        "splits": _splits(survey),
        "annotations": annotations and _annotations(annotations, contents),
        "layout": inference.layout and text_form.to_text(inference.layout),
        "left_out": inference.left_out,
        "candidates": list(inference.candidates),
        "why_no_layout": inference.error and inference.error.message,
        "problems": list(map(_problem, survey.problems.all())),
    }


def _feature(key: str, contents: Contents) -> Facts:
    tally = contents.tallies[key]
    text = tally.dtype == "string"
    reading, sure = contents.readings.get(key), any(r.certain for r in contents.readings.values())
    return {
        "type": TYPE_NAMES[tally.dtype],
        "feature_list": tally.in_lists,
        "present": tally.present,
        "lengths": tally.counts.ends,
        "bytes": tally.values.ends if text else None,
        "range": None if text else tally.values.ends,
        "first": next((x.decode() for x in tally.first if is_text(x)), None),
        "image": _image(key, contents) if reading and not (reading.weak and sure) else None,
    }


def _image(key: str, contents: Contents) -> Facts:
    reading, tally = contents.readings[key], contents.pictures[key]
    encodings = Counter[str]()
    for (encoding, *_), count in tally.kinds.items():
        encodings[encoding] += count
    # Size keys tell the sides even where the dtype is open, but perhaps not the channels.
    sides = reading.certain or reading.is_list or reading.sizes
    has_shape = sides and len({option.shape[2] for option in reading.options}) <= 1
    stated = reading.certain and not tally.kinds
    return {
        "encoding": max(encodings, key=encodings.__getitem__, default=reading.encoding),
        "shape": list(tally.first_shape) if has_shape and tally.first_shape else None,
        "heights": tally.heights.ends if sides else None,
        "widths": tally.widths.ends if sides else None,
        "dtype": reading.options[0].dtype if stated and tally.first_shape else None,
        "kinds": {kind_name(kind): count for kind, count in tally.kinds.most_common()},
        "list": reading.is_list,
        "tensor_shape": list(reading.tensor) if reading.tensor else None,
    }


def _labels(contents: Contents) -> Facts | None:
    labels = contents.labels
    if not labels or not labels.counts:
        return None
    return {
        "key": labels.key,
        "counts": _counts(labels.counts),
        "unlabelled": labels.unlabelled,
        "sorted": bool(labels.mixing_buffer),
        "mixing_buffer": labels.mixing_buffer or None,
        "names": _names(labels.key, contents),
    }


def _counts(counts: Counter[Any]) -> dict[str, int]:
    order = sorted(counts, key=lambda value: (isinstance(value, bytes), value))
    return {label_text(value): counts[value] for value in order}


def _names(key: str, contents: Contents) -> dict[str, str]:
    names = contents.class_names.get(key, ())
    return {str(number): name for number, name in enumerate(names) if name}


def _splits(survey: Survey) -> Facts:
    splits = survey.contents.splits
    if not splits:
        return {}
    records = {file.path: file.records for file in survey.files}
    return {
        name: {
            "files": list(files),
            "records": sum(records[file] for file in files),
            "counts": _counts(splits.labels[name]),
        }
        for name, files in splits.files.items()
    }


def _annotations(annotations: AnnotationCounts, contents: Contents) -> Facts:
    def by_key(classes: Mapping[str, Counter[Any]]) -> Facts:
        return {
            key: {"counts": _counts(counts), "names": _names(key, contents)}
            for key, counts in classes.items()
            if counts
        }

    return {
        "boxes": annotations.boxes,
        "box_classes": by_key(annotations.box_classes),
        "mask_classes": by_key(annotations.mask_classes),
    }


def _problem(problem: Problem) -> Facts:
    return {
        "severity": problem.severity,
        **problem.places[0]._asdict(),
        "message": " ".join(filter(None, [problem.cause, problem.others, problem.cure])),
        "cure": problem.cure,
        "count": problem.count,
        "places": [place._asdict() for place in problem.places],
    }
