"""How `load` calls `read.queue`."""

import os
import threading
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from tfrkit import read
from tfrkit._load.readers.hand_over import rebatched
from tfrkit._load.readers.plan import Pass, Plan
from tfrkit._load.readers.protocol import Reader
from tfrkit._load.readers.sampler import Seeds
from tfrkit._records.shards import Shard, require_unchanged
from tfrkit._util.tensorflow import Batch, tf
from tfrkit.decode import decode_example, decode_feature, feature_spec, scale, unpack
from tfrkit.layouts import Layout

v1 = tf.compat.v1


class QueueReader(Reader):
    keeps_order = False

    def read(self, plan: Plan, seeds: Seeds) -> Pass:
        if len({shard.compression for shard in self.shards}) == 1:
            yield from self.batches(self.shards, plan, seeds)
        else:
            with closing(self._read_mixed_compression(plan, seeds)) as batches:
                yield from rebatched(batches, plan)

    def _read_mixed_compression(self, plan: Plan, seeds: Seeds) -> Pass:
        """Give each run of like files its own queue, as a TFRecordReader knows one compression."""
        once = replace(plan, epochs=1, drop_remainder=False)
        for epoch in plan.epoch_numbers():
            for _, run in groupby(self.shards, lambda shard: shard.compression):
                yield from self.batches(list(run), once, replace(seeds, epoch=epoch))

    def batches(self, shards: Sequence[Shard], plan: Plan, seeds: Seeds) -> Iterable[Batch]:
        """Return the batches of files that share one compression."""
        layout = self.layout
        # Decoded, a JPEG can be fifty times as large, so image files are shuffled as records.
        is_raw = all(picture.format == "raw" for picture in layout.pictures)
        shuffles_records = plan.shuffle > 0 and not is_raw
        global_seed, _ = v1.get_seed(0)

        def read_record() -> tf.Tensor:
            record = chosen_record(shards, plan, seeds)
            if not shuffles_records:
                return record
            return v1.train.shuffle_batch(
                [record], 1, plan.queue_capacity, plan.shuffle, seed=seeds.of("records")
            )[0]

        def decode(record: tf.Tensor) -> Batch:
            watch_for_changes(shards)
            if layout.resize_mode == "stretch":
                return _unfinished_example(layout, record)
            if seeds.seed is not None:  # Crops follow tf.random.set_seed, as in the other readers.
                v1.get_default_graph().seed = global_seed
            crop_seeds = v1.data.make_initializable_iterator(seeds.stream("crop"))
            v1.add_to_collection(v1.GraphKeys.TABLE_INITIALIZERS, crop_seeds.initializer)
            return decode_example(layout, record, crop_seeds.get_next())

        first = shards[0]
        is_plain = not (first.compression or first.selection or first.step > 1 or shuffles_records)
        batches: Any = read.queue(
            [shard.path for shard in shards] if is_plain else read_record,
            decode,
            batch_size=plan.batch_size,
            shuffle=0 if shuffles_records else plan.shuffle,
            epochs=plan.epochs,
            seed=seeds.of("records"),
            threads=plan.threads,
            drop_remainder=plan.drop_remainder,
            capacity=None if shuffles_records else plan.queue_capacity,
        )
        if layout.resize_mode != "stretch":
            return batches
        # Run the same graph, with the last ops added after its queue.
        return read.graph(lambda: _finished(layout, batches.made_from()), timeout=None)


def _unfinished_example(layout: Layout, record: tf.Tensor) -> Batch:
    """Decode a record, but leave it unscaled, so that the queue holds bytes rather than floats.

    An image of any size is not even decoded. It travels as the values that the record stores.
    """
    parsed = tf.io.parse_single_example(record, feature_spec(layout))
    example = {}
    for feature in layout.outputs:
        if feature not in layout.of_any_size:
            example[f"unpacked/{feature.name}"] = unpack(feature, parsed)
            continue
        for key in feature.stored:
            is_fixed = parsed[key].shape.is_fully_defined()
            example[key] = parsed[key] if is_fixed else tf.io.serialize_tensor(parsed[key])
    return example


def _finished(layout: Layout, batch: Batch) -> Batch:
    """Do the work that `_unfinished_example` left, for a whole batch at once."""
    finished = {}
    for feature in layout.outputs:
        if feature in layout.of_any_size:
            finished[feature.name] = decode_feature(feature, batch)
        else:
            finished[feature.name] = scale(feature, batch[f"unpacked/{feature.name}"])
    return finished


def chosen_record(shards: Sequence[Shard], plan: Plan, seeds: Seeds) -> tf.Tensor:
    """Return the next serialized record. One thread picks out those of a partition or a split."""
    reader = v1.TFRecordReader(options=shards[0].compression)
    names = file_names(shards, plan, seeds)
    paths = [os.fsencode(shard.path) for shard in shards]

    if shards[0].step > 1:  # Read one record for each worker, and keep ours.
        keys, records = reader.read_up_to(names, shards[0].step)
        starts = [shard.start for shard in shards]
        start = starts[0]
        if len(set(starts)) > 1:  # A record's key is "file:offset".
            path = tf.strings.regex_replace(keys[0], ":[0-9]+$", "")
            start = tf.gather(starts, tf.argmax(tf.equal(path, paths)))
        return v1.train.batch([records[start : start + 1]], batch_size=1, enqueue_many=True)[0]

    key, record = reader.read(names)
    if not shards[0].selection:
        return record
    # Offset 0 tells which file begins. From there, count records.
    begins = tf.equal(key, [path + b":0" for path in paths])
    firsts = np.cumsum([0, *(len(shard.selection) for shard in shards[:-1])])
    first = tf.reduce_sum(tf.where(begins, firsts, 0))
    last = v1.Variable(np.int64(0), collections=[v1.GraphKeys.LOCAL_VARIABLES])
    number = last.assign(tf.where(tf.reduce_any(begins), first, last + 1))
    is_chosen = np.frombuffer(b"".join(shard.selection for shard in shards), bool)
    return v1.train.maybe_batch([record], tf.gather(is_chosen, number), batch_size=1)[0]


def file_names(shards: Sequence[Shard], plan: Plan, seeds: Seeds) -> tf.queue.QueueBase:
    return v1.train.string_input_producer(
        [os.fsencode(shard.path) for shard in shards],
        num_epochs=plan.epochs,
        shuffle=plan.shuffle > 0,
        seed=seeds.of("files"),
    )


def watch_for_changes(shards: Sequence[Shard]) -> None:
    """Make the graph fail if a file changes. An endless queue would wait on an emptied one."""
    v1.train.add_queue_runner(_FileWatcher(shards))


@dataclass(frozen=True)
class _FileWatcher:
    """This is started and stopped with the graph's queue runners."""

    shards: Sequence[Shard]

    def create_threads(self, session: Any, coord: Any, **options: Any) -> list[threading.Thread]:
        def watch() -> None:
            with coord.stop_on_exception():
                while not coord.wait_for_stop(0.5):
                    require_unchanged(self.shards)

        thread = threading.Thread(target=watch, name="QueueRunnerThread-watcher", daemon=True)
        coord.register_thread(thread)
        thread.start()
        return [thread]
