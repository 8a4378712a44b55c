"""A survey as plain dicts and lists: what `--json` prints, and what the text and table show."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from tfrkit.inference.candidates import Inference
from tfrkit.inference.contents import TYPE_NAMES, Contents
from tfrkit.inference.problems import Problem
from tfrkit.inference.survey import Survey
from tfrkit.inference.tallies import Labels, kind_name
from tfrkit.layouts import text_form
from tfrkit.records.example import is_text

VERSION = 1
Facts = dict[str, Any]


def facts_of(survey: Survey, inference: Inference) -> Facts:
    contents = survey.contents
    return {
        "format_version": VERSION,
        "records": survey.records,
        "payload": survey.payload,
        "files": list(map(asdict, survey.files)),
        "features": {key: _feature(key, contents) for key in sorted(contents.tallies)},
        "labels": _labels(contents.labels),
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
        "first": next((x.decode() for x in tally.first if text and is_text(x)), None),
        "image": _image(key, contents) if reading and not (reading.weak and sure) else None,
    }


def _image(key: str, contents: Contents) -> Facts:
    reading, tally = contents.readings[key], contents.pictures[key]
    encodings = Counter[str]()
    for (encoding, *_), count in tally.kinds.items():
        encodings[encoding] += count
    # Size keys tell the sides even where the dtype is open, but perhaps not the channels.
    has_shape = reading.certain or (reading.sizes and len({x.shape for x in reading.options}) == 1)
    sides = reading.certain or reading.sizes
    stated = reading.certain and not tally.kinds
    return {
        "encoding": max(encodings, key=encodings.__getitem__, default=reading.encoding),
        "shape": list(tally.first_shape) if has_shape and tally.first_shape else None,
        "heights": tally.heights.ends if sides else None,
        "widths": tally.widths.ends if sides else None,
        "dtype": reading.options[0].dtype if stated and tally.first_shape else None,
        "kinds": {kind_name(kind): count for kind, count in tally.kinds.most_common()},
    }


def _labels(labels: Labels | None) -> Facts | None:
    if not labels or not labels.counts:
        return None

    def name(value: Any) -> str:
        is_text = isinstance(value, bytes)
        return value.decode(errors="backslashreplace") if is_text else str(int(value))

    order = sorted(labels.counts, key=lambda value: (isinstance(value, bytes), value))
    return {
        "key": labels.key,
        "counts": {name(value): labels.counts[value] for value in order},
        "sorted": bool(labels.mixing_buffer),
        "mixing_buffer": labels.mixing_buffer or None,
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
