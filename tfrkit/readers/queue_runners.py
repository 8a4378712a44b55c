"""TensorFlow 1's own queue runners, in a private graph so that the process stays eager."""

import os
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from tfrkit._tensorflow import Batch, tf
from tfrkit.decode import decode_feature, feature_spec, scale, unpack
from tfrkit.features import Layout
from tfrkit.readers.handing import as_tensors
from tfrkit.readers.plan import Plan
from tfrkit.readers.sessions import no_deprecation_notices, wait_for
from tfrkit.records.shards import Shard
from tfrkit.unpacking import portable

v1 = tf.compat.v1
Builder = Callable[[Sequence[Shard], Layout, Plan], Batch]


def queue(
    shards: Sequence[Shard], layout: Layout, plan: Plan, build: Builder
) -> Generator[Batch, None, None]:
    """Start the threads that fill the queue, take batches from it, and stop them again."""
    session = v1.Session(graph=tf.Graph(), config=v1.ConfigProto(device_count={"GPU": 0}))
    coordinator = tf.train.Coordinator()
    caller = ThreadPoolExecutor(1)  # Session.run is deaf to Ctrl-C, so another thread calls it.
    try:
        with session.graph.as_default(), no_deprecation_notices():  # Never yield in this block.
            batch = build(shards, layout, plan)  # build_graph, below.
            session.run(v1.local_variables_initializer())  # The epoch counter is one of these.
            v1.train.start_queue_runners(session, coordinator)
        while True:
            yield as_tensors(wait_for(caller.submit(session.run, batch), shards))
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
    reader, names = v1.TFRecordReader(options=shards[0].compression), file_names(shards, plan)
    if plan.shard:  # Read one record for each share, and keep ours.
        index, count = plan.shard
        ours = reader.read_up_to(names, count)[1][index : index + 1]
        record = v1.train.batch([ours], batch_size=1, enqueue_many=True)[0]
    else:
        _, record = reader.read(names)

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

    parsed = tf.io.parse_single_example(record, feature_spec(layout))
    # A queue needs fixed shapes, so a picture of any size travels as its bytes and its size.
    late = layout.of_any_size
    example = {f"unpacked/{f.name}": unpack(f, parsed) for f in layout.outputs if f not in late}
    example |= {key: portable(parsed[key]) for picture in late for key in picture.stored}
    batch = make_batch(
        example,
        batch_size=plan.batch_size,
        num_threads=plan.queue_threads,
        allow_smaller_final_batch=not plan.drop_remainder,
    )
    return {  # Scaled last, so that the queue holds bytes rather than floats.
        f.name: decode_feature(f, batch) if f in late else scale(f, batch[f"unpacked/{f.name}"])
        for f in layout.outputs
    }


def file_names(shards: Sequence[Shard], plan: Plan) -> tf.queue.QueueBase:
    return v1.train.string_input_producer(
        [os.fsencode(shard.path) for shard in shards],
        num_epochs=plan.epochs,
        shuffle=bool(plan.shuffle),
        seed=plan.seed_for("files"),
    )
