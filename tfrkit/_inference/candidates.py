"""From a survey to the layout that reads the file, or to the candidates where it cannot tell."""

import math
import shlex
from dataclasses import dataclass, field, replace
from typing import Any

from tfrkit import layouts
from tfrkit._inference.composition import compose, plain_feature
from tfrkit._inference.contents import Contents
from tfrkit._inference.hints import as_hint, from_hint
from tfrkit._inference.layout_checks import check_layout
from tfrkit._inference.recognition import KeyReading
from tfrkit._inference.survey import Survey
from tfrkit._util.errors import Error, listing
from tfrkit.layouts import Layout, Picture, text_form

_MOST_OFFERED = 10


@dataclass(frozen=True)
class Inference:
    layout: Layout | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    candidates: dict[str, Layout] = field(default_factory=dict)
    """Guesses, the likeliest first, each under the words that choose it."""
    error: Error | None = None
    """Why there is no layout."""


def infer(survey: Survey, hint: str | None = None) -> Inference:
    """Adds to the survey's problems what the layout would deliver in an unexpected way."""
    contents, inference = survey.contents, _infer(survey, hint)
    check_layout(contents, inference.layout)
    if inference.layout is None:
        return inference
    features: list[Any] = list(inference.layout.features)
    for index, feature in enumerate(features):
        if contents.class_names.get(feature.key) and hasattr(feature, "classes"):
            features[index] = replace(feature, classes=contents.class_names[feature.key])
    return replace(inference, layout=replace(inference.layout, features=features))


def _infer(survey: Survey, hint: str | None) -> Inference:
    contents = survey.contents
    if survey.payload != "Example":
        return Inference(error=_not_examples(survey))
    certain = {key: r.options[0] for key, r in contents.readings.items() if r.certain}
    # Beside a sure image, a doubtful one holds things up only if its name says that it is one.
    doubtful = [r for r in contents.readings.values() if not r.certain and not (certain and r.weak)]
    guessed = [reading for reading in doubtful if reading.options]
    if hint is not None:
        certain |= from_hint(hint, contents, [reading.key for reading in guessed or doubtful])
        guessed = [r for r in guessed if r.key not in certain and not r.weak]
    elif contents.classic:
        return Inference(contents.classic)
    if guessed:
        return _candidates(contents, certain, guessed, named=hint is not None)
    if certain:
        return Inference(*compose(contents, certain))
    if doubtful:
        key, doubt, cure = doubtful[0].key, doubtful[0].doubt, doubtful[0].cure
        return Inference(error=Error(f'"{key}" {doubt}.', cure=cure, key=key))
    features = [plain_feature(key, contents) for key in sorted(contents.tallies)[:3]]
    some = [feature for feature in features if not isinstance(feature, str)]
    cure = f"To read them, pass a layout: {text_form.to_text(Layout(some))}" if some else ""
    cause = f"the records hold no image, only {listing(sorted(contents.tallies))}."
    return Inference(error=Error(cause, cure=cure))


def _not_examples(survey: Survey) -> Error:
    if survey.payload == "SequenceExample":
        lists = [key for key, tally in survey.contents.tallies.items() if tally.in_lists]
        return Error(
            f"the records are tf.train.SequenceExamples, with the lists {listing(sorted(lists))}, "
            "which no layout can read.",
            cure="Use tf.io.parse_sequence_example, as in docs/annotations.md.",
        )
    if survey.payload == "empty":
        return Error("there is no sound record to learn from.")
    return Error(
        f"the records are not tf.train.Examples, so no layout can read them: the first is "
        f"{survey.description}.",
        cure="Check that this is the right file.",
    )


def _candidates(
    contents: Contents, certain: dict[str, Picture], guessed: list[KeyReading], named: bool
) -> Inference:
    """The largest image leads, and each of the others takes the shape that goes best with it."""
    leader = max(guessed, key=lambda reading: _length(reading, contents))
    options = leader.options
    square = [x for x in options if x.shape[0] == x.shape[1] and x.shape[2] in (1, 3)]
    square = [x for x in square if x.dtype in ("uint8", options[0].dtype) and not x.channels_first]
    best_of_each_dtype = {x.dtype: x for x in reversed(options)}.values()
    likely = {*options[:4], *square[:2], *best_of_each_dtype}
    offered = sorted(options, key=lambda option: option not in likely)[:_MOST_OFFERED]
    candidates = {}
    for option in offered:
        chosen = {
            r.key: option if r is leader else min(r.options, key=lambda x: _unlike(x, option))
            for r in guessed
        }
        layout = compose(contents, certain | chosen)[0]
        raw = {key: x for key, x in certain.items() if named and not x.storage.states_its_size}
        name, layout = _classic(layout) or (as_hint(raw | chosen, contents), layout)
        candidates[name] = layout
    if contents.doubted:
        candidates[text_form.to_text(contents.doubted).removesuffix("()")] = contents.doubted
    guesses, best = ", ".join(map(shlex.quote, candidates)), next(iter(candidates))
    error = Error(
        f'"{leader.key}" {leader.doubt}.',
        cure=f"These guesses fit, the likeliest first: {guesses}. Pass one back, as in "
        f'layout="{best}" or --layout {shlex.quote(best)}. `tfrkit show` draws them side by side.',
        key=leader.key,
    )
    return Inference(candidates=candidates, error=error)


def _length(reading: KeyReading, contents: Contents) -> float:
    tally = contents.tallies[reading.key]
    return tally.values.high if tally.dtype == "string" else tally.counts.high


def _unlike(picture: Picture, other: Picture) -> tuple[bool, ...]:
    def aspect(x: Picture) -> float:
        height, width = (side if isinstance(side, int) else 1 for side in x.shape[:2])
        return height / width

    return (
        picture.shape[:2] != other.shape[:2] and not math.isclose(aspect(picture), aspect(other)),
        (picture.dtype, picture.shape[2], picture.channels_first)
        != (other.dtype, other.shape[2], other.channels_first)
        and picture.shape[:2] != other.shape[:2],
        picture.shape[:2] == other.shape[1::-1] != other.shape[:2],
    )


def _classic(layout: Layout) -> tuple[str, Layout] | None:
    """The call that makes this layout, if it is one of super-resolution pairs."""
    sides = {p.name: p.shape for p in layout.pictures if not p.size_keys and p.format == "raw"}
    if set(sides) == {"image", "label"}:
        height, width, channels = (int(side or 0) for side in sides["label"])
        scale = height // int(sides["image"][0] or 1)
        if 1 < scale <= width:
            classic = layouts.super_resolution(height, width, scale, channels)
            if classic == layout:
                return text_form.to_text(classic), classic
    return None
