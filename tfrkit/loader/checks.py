"""The checks before a first batch. Their cost has a bound, however large the files are.

So with several compressed files of over 1 GiB, only the first 10,000 records are checked at once.
The rest are checked file by file, which may happen after the reader has reached them.
"""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import psutil

from tfrkit.errors import Error, located, warn
from tfrkit.layouts import Layout
from tfrkit.layouts.annotations import AnnotationCheck
from tfrkit.loader.file_checks import check_lengths
from tfrkit.readers.plan import Plan
from tfrkit.readers.protocol import Reader
from tfrkit.records.example import Record, parse
from tfrkit.records.problems import Place
from tfrkit.records.salvage import Damage
from tfrkit.records.shards import Shard, count_records, located_payloads, missing_keys_counted

_CHECKED_RECORDS, _CHECKED_BYTES = 10_000, 2**24
_ANNOTATED_RECORDS, _ANNOTATED_SHARDS = 2000, 32


def fit_layout(shards: Sequence[Shard], layout: Layout) -> Layout:
    """Check each file's first record, and return the layout to read the files with."""
    for index, shard in enumerate(shards):
        record = shard.first_record()
        with missing_keys_counted(shards), located(*shard.location(0)):
            layout = layout if index else layout.adapted(record)
            layout.check(record)
    return layout


def require_known_losses(shards: Sequence[Shard], skipped: Sequence[Damage]) -> None:
    """A range picks records by their numbers, so it needs the number of every lost record too."""
    readable = {shard.name for shard in shards}
    for damage in skipped:
        if os.path.abspath(damage.file) not in readable:
            loss = "none of this file's records can be read"
        elif damage.records is None:
            loss = "an unknown number of records was lost here"
        else:
            continue
        raise Error(
            f"{loss}, so a range would hold other records than before the damage.",
            cure="Restore the file. Or load a copy from `tfrkit repair`, and train from the start, "
            "since its validation range can hold records that were trained on.",
            path=damage.file,
            record=damage.record,
        )


def first_records(shards: Sequence[Shard]) -> Iterator[tuple[Place, Record]]:
    """The first records of some of the files. Damage is passed over: the reader reports it."""
    sample = shards[:: math.ceil(len(shards) / _ANNOTATED_SHARDS)]
    for shard in sample:
        most = min(_ANNOTATED_RECORDS, 4 * _CHECKED_BYTES // (shard.record_bytes + 1))
        with suppress(Error):
            for where, payload in located_payloads([shard], most // len(sample) + 1):
                with suppress(Error):
                    yield Place(*where), parse(payload)


def warn_of_annotations(shards: Sequence[Shard], layout: Layout) -> None:
    """Warn of wrong boxes and masks in the first records."""
    if not AnnotationCheck(layout).is_needed:
        return
    check = AnnotationCheck(layout.adapted(shards[0].first_record()))
    for place, record in first_records(shards):
        with suppress(Error):  # One that cannot be read is an error later.
            check.add(place, record)
    for problem in check.problems.all():
        warn(f"{problem} `tfrkit inspect` checks every record.")


def check_headers(shards: Sequence[Shard]) -> None:
    """Look at the lengths. TensorFlow sets aside whatever one claims, or crashes trying."""
    check_lengths(shards)
    for shard in shards:
        expanded = 0
        for length in islice(shard.lengths(), _CHECKED_RECORDS // len(shards) + 1):
            expanded += length if shard.compression else 0
            if expanded > _CHECKED_BYTES / len(shards):
                break


def require_room(shards: Sequence[Shard], layout: Layout, plan: Plan) -> None:
    """Small image files can decode to a batch that no memory holds."""
    first = shards[0].first_record()
    each = sum(4 * math.prod(p.resize or p.size_in(first)) * p.shape[2] for p in layout.pictures)
    if each * plan.batch_size > (free := psutil.virtual_memory().available):
        raise Error(
            f"a batch of {plan.batch_size:,} examples of {each:,} bytes each, once decoded, will "
            f"not fit in {free / 1e9:.1f} GB.",
            cure="Lower batch_size, or pass resize.",
            path=shards[0].name,
        )


def fit_plan(shards: Sequence[Shard], plan: Plan, reader: type[Reader]) -> Plan:
    """Check the plan against the files, and return the plan to read them with."""
    require_readable(shards, reader, plan.reader)
    name = shards[0].name + (f" and {len(shards) - 1} more" if len(shards) > 1 else "")
    if not reader.random_access:  # An index checks every header itself.
        check_headers(shards)
    with located(shards[0].name, where=name):
        if reader.random_access or plan.cache:  # Neither has a shuffle buffer.
            return replace(_fitted(name, shards, replace(plan, shuffle=0)), shuffle=plan.shuffle)
        return _fitted(name, shards, plan)


def _fitted(name: str, shards: Sequence[Shard], plan: Plan) -> Plan:
    free = psutil.virtual_memory().available
    record_bytes = max(shard.record_bytes for shard in shards)
    fitting = free // record_bytes
    batch_size, shuffle = plan.batch_size, plan.shuffle
    # Counting stops where the first batch would have to read to anyway.
    count = count_records(shards, min(max(batch_size, shuffle), fitting + 1), plan.shard)
    if not count:
        raise Error(f"shard={plan.shard} would get no records.", cure="Ask for fewer shares.")
    if count < batch_size and count <= fitting:
        if plan.drop_remainder:
            raise Error(
                f"{count} records are fewer than one batch of {batch_size}, and the remainder is "
                "dropped.",
                cure="Lower batch_size, or pass drop_remainder=False.",
            )
        if plan.epochs:  # TensorFlow sets aside room for a whole batch, however short it will be.
            batch_size = min(batch_size, count * plan.epochs)
    short_of_memory = f"records of {record_bytes:,} bytes will not fit in {free / 1e9:.1f} GB"
    if batch_size > fitting:
        raise Error(f"a batch of {batch_size:,} {short_of_memory}.", cure="Lower batch_size.")
    if count > fitting:
        warn(
            f"{name}: a shuffle buffer of {shuffle:,} {short_of_memory}, the memory "
            f"that is free. Pass shuffle={fitting // 2} or less.",
            RuntimeWarning,
        )
    else:
        # A buffer larger than the data shuffles no better, and a queue would fill it with copies.
        shuffle = min(shuffle, count)
    return replace(plan, batch_size=batch_size, shuffle=shuffle)


def require_readable(shards: Sequence[Shard], reader: type[Reader], name: str) -> None:
    for shard in shards:
        if shard.compression and not reader.reads_compressed:
            cause = f"the {name} reader cannot jump to a record of a {shard.compression} file."
            cure = 'Use reader="batch_first", or write or unpack the file without compression.'
            raise Error(cause, cure=cure, path=shard.name)
