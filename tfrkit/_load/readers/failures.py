"""Finding the file and the record behind a TensorFlow error, which names neither."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence

from tfrkit._load.readers.outer_stages import AUGMENT_SCOPE
from tfrkit._load.readers.plan import Plan
from tfrkit._records.example import Record, parse
from tfrkit._records.shards import Shard, located_payloads, missing_keys_counted, require_unchanged
from tfrkit._util.errors import Error, Location, about_key, located, times, without_graph_notes
from tfrkit._util.tensorflow import tf
from tfrkit.decode import unpack
from tfrkit.layouts import Layout, Picture
from tfrkit.layouts.windows import MIXED_SIZES

Located = tuple[Location, Record]


def explain(
    error: tf.errors.OpError,
    shards: Sequence[Shard],
    layout: Layout,
    plan: Plan,
    batches: int | None,
) -> Error:
    """Return the `Error` for `error`, which came after `batches` good batches, if known."""
    batch = "a batch" if batches is None else f"batch {batches}"
    if AUGMENT_SCOPE in error.message:
        return Error(f"augment failed on {batch} of {shards[0].name}: {_cause_of(error)}")
    reach = sys.maxsize if batches is None else batches * plan.batch_size + 2 * plan.read_ahead
    try:
        require_unchanged(shards)
        with missing_keys_counted(shards):
            _search(_records(shards, reach), layout, error, one_size=plan.batch_size > 1)
    except Error as found:
        return found
    who = f"the service at {plan.service}" if plan.service else "TensorFlow"
    return Error(
        f"{who} failed on {batch}, though the records read so far fit the layout. It "
        f"said: {_cause_of(error)}",
        path=shards[0].name,
    )


def explain_records(error: tf.errors.OpError, batch: Iterable[Located], layout: Layout) -> Error:
    """Return the `Error` to raise for `error`, given the records of the batch that failed."""
    records = list(batch)
    try:
        _search(records, layout, error, one_size=True)
    except Error as found:
        return found
    path, record = records[0][0]
    cause = f"TensorFlow failed on this record's batch: {_cause_of(error)}"
    return Error(cause, path=path, record=record)


def _cause_of(error: tf.errors.OpError) -> str:
    """Return what the failed op said, on one line, without the stack and the names of nodes."""
    text = without_graph_notes(error.message)
    # tf.Assert escapes its message, and puts brackets around it and each tensor that it shows.
    assertion = re.fullmatch(r"assertion failed: \[(.*?)\]( \[.*\])?", text)
    if not assertion:
        return text
    return re.sub(r"\\([\"'])", r"\1", assertion[1]) + (assertion[2] or "")


def _records(shards: Sequence[Shard], reach: int) -> Iterator[Located]:
    for where, payload in located_payloads(shards, reach):
        with located(*where):
            record = parse(payload)
        yield where, record


def _search(
    records: Iterable[Located], layout: Layout, error: tf.errors.OpError, one_size: bool
) -> None:
    first: dict[str, tuple[tuple[int, int], Location]] = {}
    must_agree = layout.of_any_size if one_size else []
    encoded = []
    if re.search("decode|jpeg", error.message, re.IGNORECASE):
        encoded = [picture for picture in layout.pictures if picture.storage.is_file]
    for where, record in records:
        with located(*where):
            layout.check(record)
            for picture in encoded:
                _try_decoding(picture, record)
            for picture in must_agree:
                size = picture.size_in(record)
                usual, there = first.setdefault(picture.name, (size, where))
                if size != usual:
                    raise Error(
                        f'"{picture.key}" is {times(size)}, but {times(usual)} in '
                        f"{there}, and one batch cannot hold mixed sizes.",
                        cure=MIXED_SIZES,
                        key=picture.key,
                    )


def _try_decoding(picture: Picture, record: Record) -> None:
    try:
        unpack(picture, {picture.key: tf.constant(record[picture.key].values[0])})
    except tf.errors.OpError as error:
        with about_key(picture.key):
            cure = "Write the file again with that image replaced."
            raise Error(f"the image cannot be decoded ({_cause_of(error)}).", cure=cure) from None
