"""The steps before and after a `tf.data` reader."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from tfrkit._tensorflow import HOST, Batch, has_xla, tf
from tfrkit.augment import Augmentation
from tfrkit.augment.entries import described_by
from tfrkit.augment.steps import FusedBatch, apply, scaled
from tfrkit.decode import scale
from tfrkit.errors import Error
from tfrkit.layouts import Layout
from tfrkit.readers.plan import Plan
from tfrkit.records.shards import Shard

AUGMENT_SCOPE = "tfrkit_augment"


def read_records(shards: Sequence[Shard], plan: Plan) -> tf.data.Dataset:
    """Serialized records: read, shuffled, repeated."""
    if len(shards) == 1:
        records = _file(
            os.fsencode(shards[0].path), shards[0].compression, shards[0].selection, plan
        )
    else:
        records = _interleave(shards, plan)
    # Shuffle bytes, which are smaller than floats, and before repeating, so epochs do not blend.
    if plan.shuffle:
        records = records.shuffle(plan.shuffle, seed=plan.seed_for("records"))
    return records if plan.epochs == 1 else records.repeat(plan.epochs)


def _file(path: Any, compression: Any, selection: Any, plan: Plan) -> tf.data.Dataset:
    records = tf.data.TFRecordDataset(path, compression)
    if plan.selection_spacing > 1:
        return selected(records, selection)
    return records.shard(plan.shard[1], plan.shard[0]) if plan.shard else records


def selected(records: tf.data.Dataset, selection: Any) -> tf.data.Dataset:
    """The records with a 1 in `selection`. In blocks: `filter` would call a function for each."""
    flags = tf.data.Dataset.from_tensor_slices(tf.io.decode_raw(selection, tf.uint8) > 0)
    return tf.data.Dataset.zip(records.batch(64), flags.batch(64)).map(_masked).unbatch()


@tf.autograph.experimental.do_not_convert
def _masked(records: tf.Tensor, flags: tf.Tensor) -> tf.Tensor:
    return tf.gather(records, tf.where(flags)[:, 0])


def with_crop_seeds(records: tf.data.Dataset, layout: Layout, plan: Plan) -> tf.data.Dataset:
    """For random crops, each record goes to the decoder with a seed of its own."""
    if layout.resize_mode != "random_crop":
        return records
    return tf.data.Dataset.zip(records, plan.seeds("crop"))


def _interleave(shards: Sequence[Shard], plan: Plan) -> tf.data.Dataset:
    paths = [os.fsencode(shard.path) for shard in shards]
    compressions = [shard.compression or "" for shard in shards]
    files = tf.data.Dataset.from_tensor_slices((paths, compressions, [s.selection for s in shards]))
    if plan.shuffle:
        files = files.shuffle(len(shards), seed=plan.seed_for("files"))
    # The order depends on how many files are open, so that must not follow the thread count.
    open_files = min(len(shards), 8) if plan.shuffle else 1
    # Handing a small record to another thread costs more than reading it, so pass on blocks.
    block = min(max(2**18 // shards[0].record_bytes, 1), 64)
    return files.interleave(
        lambda path, compression, selection: _file(path, compression, selection, plan).batch(block),
        cycle_length=open_files,
        num_parallel_calls=plan.parallel_calls and min(plan.parallel_calls, open_files),
    ).unbatch()


def with_options(dataset: tf.data.Dataset, layout: Layout, plan: Plan) -> tf.data.Dataset:
    """Make the pipeline deterministic, and keep it to the threads that the plan asks for."""
    options = tf.data.Options()
    options.deterministic = True
    # The autotuner times every record, grows buffers, and adds threads that were not asked for.
    options.autotune.enabled = False
    if layout.of_any_size:
        # Fused with map, batch compares only the number of values: 32×24 would pass for 24×32.
        options.experimental_optimization.map_and_batch_fusion = False
    if plan.threads == 1:
        options.experimental_optimization.parallel_batch = False
        options.experimental_optimization.map_and_batch_fusion = False  # The fused op reads ahead.
        options.threading.max_intra_op_parallelism = 1
    return dataset.with_options(options)


def finishing_step(layout: Layout, plan: Plan, device: str = HOST) -> Augmentation:
    """Scales any images that are still bytes, and augments: in one pass, where XLA can.

    Its ops are named, so that their errors are not blamed on a file.
    """
    # XLA compiles again for each new shape. In a service, each worker would have to.
    compiles = (
        bool(plan.augment) and not plan.service and not layout.of_any_size and has_xla(device)
    )

    def finish(batch: Batch, seed: tf.Tensor) -> Batch:
        unscaled = [f for f in layout.pictures if batch[f.name].dtype == tf.uint8]
        scalings = {f.name: partial(scale, f) for f in unscaled}
        with tf.name_scope(AUGMENT_SCOPE), tf.device(device), described_by(layout):
            if compiles and layout.pictures:
                batch = FusedBatch(batch, scalings)
            else:
                batch = batch | {name: scaling(batch[name]) for name, scaling in scalings.items()}
            result = scaled(apply(plan.augment, batch, seed)) if plan.augment else batch
        if not isinstance(result, Mapping):
            raise Error(f"augment must return the batch, a dict, not {type(result).__name__}.")
        return dict(result)

    return finish
