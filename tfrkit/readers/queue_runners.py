"""TensorFlow 1's own queue runners, in a private graph so that the process stays eager."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from tfrkit._tensorflow import Batch, tf
from tfrkit.decode import decode_example, decode_feature, feature_spec, scale, unpack
from tfrkit.layouts import Layout
from tfrkit.readers.hand_over import rebatched
from tfrkit.readers.plan import Pass, Plan
from tfrkit.readers.protocol import Reader
from tfrkit.records.shards import Shard, require_unchanged

v1 = tf.compat.v1
Builder = Callable[[Sequence[Shard], Layout, Plan], Batch]


def queue(shards: Sequence[Shard], layout: Layout, plan: Plan, build: Builder) -> Pass:
    """Start the threads that fill the queue, take batches from it, and stop them again."""
    session = v1.Session(graph=tf.Graph(), config=v1.ConfigProto(device_count={"GPU": 0}))
    if layout.resize_mode == "random_crop" and plan.seed is not None:
        session.graph.seed, _ = v1.get_seed(plan.seed)  # Crops follow tf.random.set_seed too.
    coordinator = tf.train.Coordinator()
    caller = ThreadPoolExecutor(1)  # Session.run ignores Ctrl-C, so another thread calls it.
    try:
        with session.graph.as_default(), no_deprecation_notices():  # Never yield in this block.
            batch = build(shards, layout, plan)  # build_graph, below.
            session.run([v1.local_variables_initializer(), v1.tables_initializer()])
            v1.train.start_queue_runners(session, coordinator)
        while True:
            yield wait_for(caller.submit(session.run, batch), shards)
    except tf.errors.OutOfRangeError:
        pass  # The end of the data, or any fault at all: only the coordinator knows which.
    finally:
        coordinator.request_stop()
        with suppress(tf.errors.OpError):
            coordinator.join(stop_grace_period_secs=10, ignore_live_threads=True)
        session.close()  # Cancels whatever is still waiting.
        caller.shutdown()
    coordinator.raise_requested_exception()


def build_graph(shards: Sequence[Shard], layout: Layout, plan: Plan) -> Batch:
    """A queue of file names, a reader, one parse for each record, a queue of examples."""
    record = read_record(shards, plan)
    make_batch = partial(v1.train.batch, capacity=plan.queue_capacity)
    if plan.shuffle:
        shuffle_batch = partial(
            v1.train.shuffle_batch,
            capacity=plan.queue_capacity,
            min_after_dequeue=plan.shuffle,
            seed=plan.seed_for("records"),
        )
        if all(picture.format == "raw" for picture in layout.pictures):
            make_batch = shuffle_batch
        else:  # Decoded, a JPEG can be fifty times as large: shuffle it first.
            record = shuffle_batch([record], batch_size=1)[0]
            make_batch = partial(v1.train.batch, capacity=3 * plan.batch_size)

    settings = {
        "batch_size": plan.batch_size,
        "num_threads": plan.queue_threads,
        "allow_smaller_final_batch": not plan.drop_remainder,
    }

    # A queue needs fixed shapes, so an image of any size travels as its bytes and its size.
    # All are scaled last, so that the queue holds bytes rather than floats.
    if layout.resize_mode != "stretch":  # Except crops, which are floats already.
        seeds = v1.data.make_initializable_iterator(plan.seeds("crop"))
        v1.add_to_collection(v1.GraphKeys.TABLE_INITIALIZERS, seeds.initializer)
        return make_batch(decode_example(layout, record, seeds.get_next()), **settings)
    parsed, late = tf.io.parse_single_example(record, feature_spec(layout)), layout.of_any_size
    example = {f"unpacked/{f.name}": unpack(f, parsed) for f in layout.outputs if f not in late}
    example |= {key: with_fixed_shape(parsed[key]) for picture in late for key in picture.stored}
    batch = make_batch(example, **settings)
    return {
        f.name: decode_feature(f, batch) if f in late else scale(f, batch[f"unpacked/{f.name}"])
        for f in layout.outputs
    }


def read_record(shards: Sequence[Shard], plan: Plan) -> tf.Tensor:
    """The next serialized record. One thread picks out those of a partition or a split."""
    reader, names = v1.TFRecordReader(options=shards[0].compression), file_names(shards, plan)
    if plan.shard:  # Read one record for each partition, and keep ours.
        index, count = plan.shard
        ours = reader.read_up_to(names, count)[1][index : index + 1]
        return v1.train.batch([ours], batch_size=1, enqueue_many=True)[0]
    key, record = reader.read(names)
    if not shards[0].selection:
        return record
    # A key is "file:offset", so offset 0 tells which file begins. From there, count records.
    begins = tf.equal(key, [os.fsencode(shard.path) + b":0" for shard in shards])
    firsts = np.cumsum([0, *(len(shard.selection) for shard in shards[:-1])])
    last = v1.Variable(np.int64(0), collections=[v1.GraphKeys.LOCAL_VARIABLES])
    first = tf.reduce_sum(tf.where(begins, firsts, 0))
    number = last.assign(tf.where(tf.reduce_any(begins), first, last + 1))
    selection = np.frombuffer(b"".join(shard.selection for shard in shards), bool)
    return v1.train.maybe_batch([record], tf.gather(selection, number), batch_size=1)[0]


def file_names(shards: Sequence[Shard], plan: Plan) -> tf.queue.QueueBase:
    return v1.train.string_input_producer(
        [os.fsencode(shard.path) for shard in shards],
        num_epochs=plan.epochs,
        shuffle=bool(plan.shuffle),
        seed=plan.seed_for("files"),
    )


def with_fixed_shape(value: tf.Tensor) -> tf.Tensor:
    return value if value.shape.is_fully_defined() else tf.io.serialize_tensor(value)


def wait_for(future: Future[Any], shards: Sequence[Shard]) -> Any:
    """The future's result. An endless queue would wait for ever on a file that was emptied."""
    while True:
        try:
            return future.result(timeout=0.5)
        except TimeoutError:  # require_unchanged raises if a file's size or date has changed.
            require_unchanged(shards)


@contextmanager
def no_deprecation_notices() -> Iterator[None]:
    def keep(record: logging.LogRecord) -> bool:
        return "is deprecated" not in record.getMessage()

    tf.get_logger().addFilter(keep)
    try:
        yield
    finally:
        tf.get_logger().removeFilter(keep)


class QueueReader(Reader):
    keeps_order = False
    build: Builder = staticmethod(build_graph)

    def read(self, plan: Plan) -> Pass:
        if len({shard.compression for shard in self.shards}) == 1:
            yield from queue(self.shards, self.layout, plan, self.build)
        else:
            with closing(self._read_mixed_compression(plan)) as batches:
                yield from rebatched(batches, plan)

    def _read_mixed_compression(self, plan: Plan) -> Pass:
        """A TFRecordReader knows one compression, so each run of like files gets its own queue."""
        for epoch in plan.epoch_numbers():
            seed = plan.seed_for(f"epoch {epoch}")
            once = replace(plan, epochs=1, drop_remainder=False, seed=seed)
            for _, run in groupby(self.shards, lambda shard: shard.compression):
                yield from queue(list(run), self.layout, once, self.build)
