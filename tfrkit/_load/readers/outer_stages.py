"""The stages that `load` puts before and after a reader."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from tfrkit._load.readers.plan import Plan
from tfrkit._load.readers.sampler import Seeds
from tfrkit._records.shards import Shard
from tfrkit._util.errors import Error
from tfrkit._util.tensorflow import HOST, Batch, has_xla, tf
from tfrkit.augment import Augmentation
from tfrkit.augment.entries import described_by
from tfrkit.augment.steps import FusedBatch, apply, scaled
from tfrkit.decode import scale
from tfrkit.layouts import Layout

AUGMENT_SCOPE = "tfrkit_augment"
_OPEN_FILES = 8
_RECORDS_PER_BLOCK, _BYTES_PER_BLOCK = 64, 2**18


def file_reader(shards: Sequence[Shard], cuts: int = 1) -> Callable[..., tf.data.Dataset]:
    """Return a function that reads one file's chosen records, or one of `cuts` parts of them."""
    step = cuts * shards[0].step

    @tf.autograph.experimental.do_not_convert
    def read_file(path: Any, compression: Any, selection: Any, start: Any) -> tf.data.Dataset:
        records = tf.data.TFRecordDataset(path, compression)
        if shards[0].selection:
            records = selected(records, selection)
        return records.shard(step, tf.cast(start, tf.int64)) if step > 1 else records

    return read_file


def read_files(shards: Sequence[Shard], plan: Plan, seeds: Seeds) -> tf.data.Dataset:
    """Return the chosen records of one epoch, serialized. A shuffle mixes the files first."""
    read_file = file_reader(shards)
    rows = [(os.fsencode(x.path), x.compression or "", x.selection, x.start) for x in shards]
    if len(rows) == 1:
        return read_file(*rows[0])

    files = from_rows(rows)
    # The order depends on how many files are open, so that must not follow the thread count.
    open_files = 1
    if plan.shuffle:
        files = files.shuffle(len(shards), seed=seeds.of("files"))
        open_files = min(len(shards), _OPEN_FILES)
    # Handing a small record to another thread costs more than reading it, so pass on blocks.
    block = min(max(_BYTES_PER_BLOCK // shards[0].record_bytes, 1), _RECORDS_PER_BLOCK)
    blocks = files.interleave(
        lambda *file: read_file(*file).batch(block),
        cycle_length=open_files,
        num_parallel_calls=min(plan.parallel_calls, open_files) if plan.parallel_calls else None,
    )
    return blocks.unbatch()


def read_records(shards: Sequence[Shard], plan: Plan, seeds: Seeds) -> tf.data.Dataset:
    """Return the serialized records of a whole pass: read, shuffled and repeated."""
    records = read_files(shards, plan, seeds)
    # Shuffle bytes, which are smaller than floats, and before repeating, so epochs do not blend.
    if plan.shuffle:
        records = records.shuffle(plan.shuffle, seed=seeds.of("records"))
    return records if plan.epochs == 1 else records.repeat(plan.epochs)


def from_rows(rows: Sequence[tuple[Any, ...]]) -> tf.data.Dataset:
    """Return a dataset whose elements are these tuples."""
    columns = tuple(list(column) for column in zip(*rows, strict=True))
    return tf.data.Dataset.from_tensor_slices(columns)


def selected(records: tf.data.Dataset, selection: Any) -> tf.data.Dataset:
    """Keep the records that have a 1 in `selection`, which is a byte for each."""
    flags = tf.data.Dataset.from_tensor_slices(tf.io.decode_raw(selection, tf.uint8) > 0)
    # This works on blocks, because `filter` would call a function for each record.
    blocks = tf.data.Dataset.zip(records.batch(_RECORDS_PER_BLOCK), flags.batch(_RECORDS_PER_BLOCK))
    return blocks.map(_flagged).unbatch()


@tf.autograph.experimental.do_not_convert
def _flagged(records: tf.Tensor, flags: tf.Tensor) -> tf.Tensor:
    return tf.gather(records, tf.where(flags)[:, 0])


def with_options(dataset: tf.data.Dataset, layout: Layout, plan: Plan) -> tf.data.Dataset:
    """Make the pipeline deterministic, and keep it to the threads that the plan asks for."""
    options = tf.data.Options()
    options.deterministic = True
    # The autotuner times every record, grows buffers, and adds threads that were not asked for.
    options.autotune.enabled = False
    if layout.of_any_size:  # As in `read.tf_data`, whose own options are lost inside a flat_map.
        options.experimental_optimization.map_and_batch_fusion = False
    if plan.threads == 1:
        options.experimental_optimization.parallel_batch = False
        options.experimental_optimization.map_and_batch_fusion = False  # The fused op reads ahead.
        options.threading.max_intra_op_parallelism = 1
    return dataset.with_options(options)


def finishing_step(layout: Layout, plan: Plan, device: str = HOST) -> Augmentation:
    """Return a step that scales the images that are still bytes, and applies `plan.augment`.

    Where XLA can, it does both in one pass. Its ops are named, so that their errors are not blamed
    on a file.
    """
    # XLA compiles again for each new shape. In a service, each worker would have to.
    has_fixed_images = bool(layout.pictures) and not layout.of_any_size
    compiles = bool(plan.augment) and has_fixed_images and not plan.service and has_xla(device)

    def finish(batch: Batch, seed: tf.Tensor) -> Batch:
        floats = [picture for picture in layout.pictures if picture.output_dtype == "float32"]
        unscaled = [picture for picture in floats if batch[picture.name].dtype == tf.uint8]
        scalings = {picture.name: partial(scale, picture) for picture in unscaled}
        with (
            tf.name_scope(AUGMENT_SCOPE),
            tf.device(device),
            described_by(layout, plan.value_range),
        ):
            if compiles:
                batch = FusedBatch(batch, scalings)
            else:
                batch = batch | {name: scaling(batch[name]) for name, scaling in scalings.items()}
            for picture in layout.pictures if plan.augment else ():
                batch[picture.name].tfrkit_range = getattr(picture, "value_range", None)
            result = scaled(apply(plan.augment, batch, seed)) if plan.augment else batch
        if not isinstance(result, Mapping):
            raise Error(f"augment must return the batch, a dict, not {type(result).__name__}.")
        return dict(result)

    return finish
