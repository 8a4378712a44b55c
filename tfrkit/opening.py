"""The layout to read files with: the one given, or what their first records tell. No TensorFlow."""

from collections.abc import Sequence

from tfrkit import samples
from tfrkit.errors import Error, height_and_width, listing, located, times, warn
from tfrkit.inspection.contents import Contents
from tfrkit.inspection.inferring import Inference, infer
from tfrkit.inspection.report import given_or_hint
from tfrkit.inspection.survey import Survey
from tfrkit.layouts.features import Scalar
from tfrkit.layouts.layout import Layout
from tfrkit.records.example import Record
from tfrkit.records.origins import original_path
from tfrkit.records.shards import Shard

_RECORDS, _BYTES, _SHARDS = 10_000, 2**26, 32
_RACE_SIZE = (224, 224)


class Ambiguous(Error):
    """It carries the guesses and the first records, for drawing them."""

    inference: Inference
    records: Sequence[Record]


def layout_for(
    shards: Sequence[Shard],
    layout: Layout | str | None,
    resize: tuple[int, int] | None = None,
    *,
    shuffle: float | None = None,
    one_size: bool = False,
) -> Layout:
    """Whatever an inferred layout leaves out, fills in or doubts is warned of.

    Args:
        shuffle: the buffer that the records will pass through, if their order matters.
        one_size: resize an inferred layout's pictures if their sizes are mixed, as for a race.
    """
    given, hint = given_or_hint(layout)
    resize = None if resize is None else height_and_width("resize", resize)
    if layout is None and len(names := {samples.name_of(shard.path) for shard in shards}) == 1:
        given = next((samples.layout(name) for name in names if name), None)
    if given is None:
        looked_at = shards[:: -(-len(shards) // _SHARDS)]
        most = _RECORDS // len(looked_at), _BYTES // len(looked_at)
        survey = Survey([shard.path for shard in looked_at], Contents(decode=False), most=most)
        with located(shards[0].name):
            inference = infer(survey, hint)
            if (given := inference.layout) is None:
                why = inference.error or Error()
                error = Ambiguous(why.cause, cure=why.cure, key=why.key)
                error.inference, error.records = inference, survey.contents.first
                raise error
        notes = _notes(survey, inference, given, shuffle, hint is None)
        if one_size and not resize and any(p.key in survey.mixed_sizes for p in given.of_any_size):
            resize = _RACE_SIZE
            notes.append(
                f"{shards[0].name}: the pictures have mixed sizes, so they race resized to "
                f"{times(resize)}. Choose another size with resize=(height, width), or --resize."
            )
        for note in notes:
            warn(note)
    return given.resized(resize) if resize else given


def _notes(
    survey: Survey, inference: Inference, layout: Layout, shuffle: float | None, doubts: bool
) -> list[str]:
    path, labels = original_path(survey.files[0].path), survey.contents.labels
    kinds = ["turned", "stated", "odd"] + ["doubt"] * doubts
    if labels and shuffle is not None and shuffle < labels.mixing_buffer:
        kinds.append("sorted")
    notes = list(map(str, survey.problems.of_kind(*kinds)))
    if inference.left_out:
        key, why = next(iter(inference.left_out.items()))
        notes.append(
            f'{path}: the inferred layout leaves out {listing(inference.left_out)} ("{key}": '
            f"{why}). `tfrkit inspect` prints the layout, for you to change."
        )
    for feature in layout.features:
        if isinstance(feature, Scalar) and feature.default is not None:
            notes.append(
                f'{path}: some records have no "{feature.key}", and get {feature.default!r} for '
                "it. `tfrkit inspect` lists them."
            )
    return notes
