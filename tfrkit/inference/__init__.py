"""A layout from a file's first records. Imported only where no layout is given."""

import math
from collections.abc import Sequence
from itertools import islice

from tfrkit.errors import Error, located, times, warn
from tfrkit.inference.candidates import Inference, infer
from tfrkit.inference.contents import Contents
from tfrkit.inference.survey import Survey
from tfrkit.layouts import Layout, Scalar
from tfrkit.layouts.meanings import is_named_like_a_label
from tfrkit.records.example import Record
from tfrkit.records.shards import Shard

_RECORDS, _BYTES, _SHARDS = 10_000, 2**26, 32
_BENCHMARK_SIZE, _MOST_WARNINGS = (224, 224), 5


class Ambiguous(Error):
    """It carries the guesses and the first records, for drawing them."""

    inference: Inference
    records: Sequence[Record]
    shards: Sequence[Shard]


def infer_layout(
    shards: Sequence[Shard], hint: str | None, shuffle: float | None, one_size: bool
) -> Layout:
    """Warns of whatever the layout leaves out or fills in. Only `load` passes `shuffle`."""
    sample = shards[:: math.ceil(len(shards) / _SHARDS)]
    most = _RECORDS // len(sample), _BYTES // len(sample)
    survey = Survey(sample, Contents(decode=False), most=most)
    with located(shards[0].name):
        inference = infer(survey, hint)
        if (layout := inference.layout) is None:
            why = inference.error or Error()
            error = Ambiguous(why.cause, cure=why.cure, key=why.key)
            error.inference, error.records, error.shards = inference, survey.contents.first, shards
            raise error
    if shuffle is not None:
        _require_true_labels(shards[0].name, layout, survey)
    kinds = ["turned", "stated", "odd", "as stored", "sidecar", "clash"]
    labels = survey.contents.labels
    if labels and shuffle is not None and shuffle < labels.mixing_buffer:
        kinds.append("sorted")
    for problem in survey.problems.of_kind(*kinds):
        warn(str(problem))
    for key, reason in islice(inference.left_out.items(), _MOST_WARNINGS):
        if not survey.problems.get(("as stored", key)):
            warn(f'{shards[0].name}: the inferred layout leaves out "{key}": {reason}.')
    filled = [x for x in layout.features if isinstance(x, Scalar) and x.default is not None]
    for x in filled[:_MOST_WARNINGS]:
        warn(f'{shards[0].name}: some records have no "{x.key}", and get {x.default!r} for it.')
    if one_size and any(p.key in survey.mixed_sizes for p in layout.of_any_size):
        warn(
            f"{shards[0].name}: the images have mixed sizes, so they are resized to "
            f"{times(_BENCHMARK_SIZE)}. Choose another size with resize=(height, width), or "
            "--resize."
        )
        return layout.resized(_BENCHMARK_SIZE, survey.contents.first)
    return layout


def _require_true_labels(path: str, layout: Layout, survey: Survey) -> None:
    cure = "To read them as they are, pass the layout tfrkit.inspect(source).layout"
    for clash in (x for x in survey.problems.of_kind("clash") if x.severity == "error"):
        file, record, _ = clash.places[0]
        raise Error(clash.cause, cure=f"{clash.cure} {cure}.", path=file, record=record)
    label = layout.label
    has_nan = label and label.dtype == "float32" and label.default is not None
    if label and has_nan and is_named_like_a_label(label.name):
        cause = f'some records have no "{label.key}", and any number for it could be a true one.'
        raise Error(cause, cure=f"{cure}, which gives them NaN.", path=path, key=label.key)
