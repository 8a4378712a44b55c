"""A layout from a file's first records. Imported only where no layout is given."""

import math
from collections.abc import Mapping, Sequence

from tfrkit._inference.candidates import Inference, infer
from tfrkit._inference.composition import SOME_LACK_IT
from tfrkit._inference.contents import Contents
from tfrkit._inference.survey import Survey
from tfrkit._records.example import Record
from tfrkit._records.shards import Shard
from tfrkit._util.errors import Error, listing, located, times, warn
from tfrkit.layouts import Layout, Scalar, meanings

_RECORDS, _BYTES, _SHARDS = 10_000, 2**26, 32
_BENCHMARK_SIZE = (224, 224)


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
    left_out = inference.left_out
    if shuffle is not None:
        _require_true_labels(shards[0].name, layout, left_out, survey)
    kinds = ["turned", "stated", "odd", "as stored", "sidecar", "clash"]
    labels = survey.contents.labels
    if labels and shuffle is not None and shuffle < labels.mixing_buffer:
        kinds.append("sorted")
    for problem in survey.problems.of_kind(*kinds):
        warn(str(problem))
    unsaid = {k: x for k, x in left_out.items() if ("as stored", k) not in survey.problems}
    for reason, keys in _keys_by_value(unsaid).items():
        warn(f"{shards[0].name}: the inferred layout leaves out {keys}: {reason}.")
    filled = [x for x in layout.features if isinstance(x, Scalar) and x.default is not None]
    for default, keys in _keys_by_value({x.key: repr(x.default) for x in filled}).items():
        warn(f"{shards[0].name}: some records have no {keys}, and get {default} instead.")
    if one_size and survey.contents.has_mixed_sizes(layout):
        warn(
            f"{shards[0].name}: the images have mixed sizes, so they are resized to "
            f"{times(_BENCHMARK_SIZE)}. Choose another size with resize=(height, width), or "
            "--resize."
        )
        return layout.resized(_BENCHMARK_SIZE, survey.contents.first)
    return layout


def _keys_by_value(values: Mapping[str, str]) -> dict[str, str]:
    distinct = dict.fromkeys(values.values())
    return {value: listing(key for key in values if values[key] == value) for value in distinct}


def _require_true_labels(
    path: str, layout: Layout, left_out: dict[str, str], survey: Survey
) -> None:
    cure = "To read them as they are, pass the layout tfrkit.inspect(source).layout"
    for clash in (x for x in survey.problems.of_kind("clash") if x.severity == "error"):
        file, record, _ = clash.places[0]
        raise Error(clash.cause, cure=f"{clash.cure} {cure}.", path=file, record=record)
    for key, reason in left_out.items():
        is_mask = meanings.like_a_mask(key) or meanings.like_classes(key)
        if key == survey.contents.renamed_label or (is_mask and reason == SOME_LACK_IT):
            cause = f'"{key}" is what a model learns from, but cannot be read: {reason}.'
            mend = "Store it alike in every record."
            raise Error(cause, cure=f"{mend} {cure}, which leaves it out.", path=path, key=key)
    label = layout.label
    has_nan = label and label.dtype == "float32" and label.default is not None
    if label and has_nan and meanings.is_named_like_a_label(label.name):
        cause = f'some records have no "{label.key}", and any number for it could be a true one.'
        raise Error(cause, cure=f"{cure}, which gives them NaN.", path=path, key=label.key)
