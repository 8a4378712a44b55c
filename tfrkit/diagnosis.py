"""After TensorFlow has failed: find the file and the record, which its own errors leave out."""

from collections.abc import Sequence
from itertools import islice

from tfrkit._tensorflow import tf
from tfrkit.decode import unpack
from tfrkit.errors import Error, located, times
from tfrkit.features import Layout, Picture
from tfrkit.matching import Record, check_record
from tfrkit.readers.plan import Plan
from tfrkit.readers.stages import AUGMENT_SCOPE
from tfrkit.records.example import parse
from tfrkit.records.shards import Shard, require_unchanged


def explain(
    error: tf.errors.OpError, shards: Sequence[Shard], layout: Layout, plan: Plan, batches: int
) -> Error:
    """The `Error` to raise for `error`, which came after `batches` good batches."""
    if AUGMENT_SCOPE in error.message:
        return Error(f"augment failed on batch {batches} of {shards[0].path}: {error.message}")
    # No reader can have got further into a file than this, with all its reading ahead.
    reach = (batches + 4) * plan.batch_size + 2 * plan.queue_capacity + 1024
    try:
        require_unchanged(shards)
        _search(shards, layout, plan, reach, decode="decode" in error.message.lower())
    except Error as found:
        return found
    return Error(
        f"{shards[0].path}: TensorFlow failed on batch {batches}, though the records read so far "
        f"fit the layout. It said: {error.message}"
    )


def _search(shards: Sequence[Shard], layout: Layout, plan: Plan, reach: int, decode: bool) -> None:
    first: dict[str, tuple[tuple[int, int], str]] = {}
    must_agree = layout.of_any_size if plan.batch_size > 1 else []
    encoded = [picture for picture in layout.pictures if decode and picture.format != "raw"]
    for shard in shards:
        for index, payload in enumerate(islice(shard.payloads(), reach)):
            where = f"{shard.path}, record {index}"
            with located(where):
                record = parse(payload)
                sizes = check_record(layout, record)
                for picture in encoded:
                    _try_decoding(picture, record)
                for picture in must_agree:
                    size, there = first.setdefault(picture.name, (sizes[picture.name], where))
                    if size != sizes[picture.name]:
                        raise Error(
                            f'"{picture.key}" is {times(sizes[picture.name])}, but {times(size)} '
                            f"in {there}, and one batch cannot hold mixed sizes. Give the layout "
                            "resize=(height, width), or pass batch_size=1."
                        )


def _try_decoding(picture: Picture, record: Record) -> None:
    try:
        unpack(picture, {picture.key: tf.constant(record[picture.key].values[0])})
    except tf.errors.OpError as error:
        raise Error(f'"{picture.key}": {undecodable(error)}') from None


def undecodable(error: tf.errors.OpError) -> Error:
    cause = error.message.split("}} ")[-1].split(" [Op:")[0]
    return Error(
        f"the picture cannot be decoded ({cause}). Write the file again with that picture replaced."
    )
