"""The checks before a first batch. Their cost has a bound, however large the files are.

So with several compressed files of over 1 GiB, only the first 10,000 records are checked at once.
The rest are checked file by file, which may happen after the reader has reached them.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from tfrkit._load.devices import require_device
from tfrkit._load.loader.file_checks import check_lengths
from tfrkit._load.readers.plan import Plan
from tfrkit._load.readers.protocol import Reader
from tfrkit._records.salvage import Damage
from tfrkit._records.shards import Shard, count_records, first_records, missing_keys_counted
from tfrkit._util.errors import Error, located, warn
from tfrkit._util.memory import free_memory
from tfrkit.layouts import Layout
from tfrkit.layouts.annotations import AnnotationCheck

_CHECKED_RECORDS = 10_000
_CHECKED_BYTES = 2**24


def fit_layout(shards: Sequence[Shard], layout: Layout) -> Layout:
    """Check each file's first chosen record, and return the layout to read the files with."""
    for index, shard in enumerate(shards):
        record = shard.first_record()
        with missing_keys_counted(shards), located(*shard.first_location):
            if index == 0:
                layout = layout.adapted(record)
            layout.check(record)
    # Met inside `fit`, an image that is smaller than its window would have no name.
    for place, other in first_records(shards) if layout.resize_mode == "random_window" else ():
        with missing_keys_counted(shards), located(place.file, place.record):
            layout.check(other)
    return layout


def require_known_losses(shards: Sequence[Shard], skipped: Sequence[Damage]) -> None:
    """Refuse a range if it is unknown how many records were lost, since it goes by number."""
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


def warn_of_annotations(shards: Sequence[Shard], layout: Layout) -> None:
    """Warn about invalid boxes and masks in the first records."""
    if not AnnotationCheck(layout).is_needed:
        return
    with suppress(Error):  # If this record is chosen, `fit_layout` reports it.
        layout = layout.adapted(shards[0].first_record())
    check = AnnotationCheck(layout)
    for place, record in first_records(shards):
        with suppress(Error):  # One that cannot be read is an error later.
            check.add(place, record)
    for problem in check.problems.all():
        warn(f"{problem} `tfrkit inspect` checks every record.")


def check_headers(shards: Sequence[Shard]) -> None:
    """Refuse a record whose length is too large. TensorFlow would allocate it, or crash."""
    check_lengths(shards)
    for shard in shards:
        expanded = 0
        for length in islice(shard.lengths(), _CHECKED_RECORDS // len(shards) + 1):
            expanded += length if shard.compression else 0
            if expanded > _CHECKED_BYTES / len(shards):
                break


def require_room(shards: Sequence[Shard], layout: Layout, plan: Plan) -> None:
    """Refuse a batch that will not fit in memory. Small image files can decode to a huge one."""
    first = shards[0].first_record()
    bytes_each = 0
    for picture in layout.pictures:
        height, width = picture.resize or picture.size_in(first)
        bytes_each += 4 * height * width * picture.shape[2]
    free = free_memory()
    if bytes_each * plan.batch_size > free:
        raise Error(
            f"a batch of {plan.batch_size:,} examples of {bytes_each:,} bytes each, once decoded, "
            f"will not fit in {free / 1e9:.1f} GB.",
            cure="Lower batch_size, or pass resize.",
            path=shards[0].name,
        )


def fit_plan(shards: Sequence[Shard], plan: Plan, reader: type[Reader]) -> Plan:
    """Check the plan against the files and the machine, and return the plan to read with."""
    device = None if plan.device is None else require_device(plan.device)
    require_readable(shards, reader, plan.reader)
    if not reader.random_access:  # An index checks every header itself.
        check_headers(shards)
    name = shards[0].name + (f" and {len(shards) - 1} more" if len(shards) > 1 else "")
    has_buffer = not reader.random_access and not plan.cache
    with located(shards[0].name, where=name):
        batch_size, buffer = _fitted_sizes(shards, plan, plan.shuffle if has_buffer else 0)
    shuffle = buffer if has_buffer else plan.shuffle
    return replace(plan, batch_size=batch_size, shuffle=shuffle, device=device)


def _fitted_sizes(shards: Sequence[Shard], plan: Plan, buffer: int) -> tuple[int, int]:
    """Return the sizes of a batch and of the shuffle buffer, each no larger than the data needs."""
    free = free_memory()
    record_bytes = max(shard.record_bytes for shard in shards)
    records_that_fit = free // record_bytes
    batch_size = plan.batch_size
    # Counting stops where the first batch would have to read to anyway.
    count = count_records(shards, most=min(max(batch_size, buffer), records_that_fit + 1))

    if plan.epochs and count <= records_that_fit and count * plan.epochs < batch_size:
        if plan.drop_remainder:
            records = f"{count} records"
            if plan.epochs > 1:
                records = f"{plan.epochs} epochs of {records}"
            raise Error(
                f"{records} are fewer than one batch of {batch_size}, and the remainder is "
                "dropped.",
                cure="Lower batch_size, or pass drop_remainder=False.",
            )
        # TensorFlow sets aside room for a whole batch, however short it will be.
        batch_size = count * plan.epochs

    short_of_memory = f"records of {record_bytes:,} bytes will not fit in {free / 1e9:.1f} GB"
    if batch_size > records_that_fit:
        raise Error(f"a batch of {batch_size:,} {short_of_memory}.", cure="Lower batch_size.")
    if count > records_that_fit:
        cause = f"a shuffle buffer of {buffer:,} {short_of_memory}."
        raise Error(cause, cure=f"Pass shuffle={records_that_fit // 2} or less.")
    # A buffer larger than the data shuffles no better, and a queue would fill it with copies.
    return batch_size, min(buffer, count)


def require_readable(shards: Sequence[Shard], reader: type[Reader], name: str) -> None:
    for shard in shards:
        if shard.compression and not reader.reads_compressed:
            cause = f"the {name} reader cannot jump to a record of a {shard.compression} file."
            cure = 'Use reader="batch_first", or write or unpack the file without compression.'
            raise Error(cause, cure=cure, path=shard.name)
