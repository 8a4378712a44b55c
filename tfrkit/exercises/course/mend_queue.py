"""Fix a queue that hangs."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from tfrkit._util.tensorflow import no_deprecation_notices, tf
from tfrkit.exercises.comparisons import same
from tfrkit.exercises.descriptions import describe
from tfrkit.exercises.fixtures import serialized
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import Wrong


def mend_queue(session: tf.compat.v1.Session, batch: tf.Tensor) -> list:
    with session.graph.as_default():
        session.run(tf.compat.v1.local_variables_initializer())
        coordinator = tf.train.Coordinator()
        threads = tf.compat.v1.train.start_queue_runners(session, coordinator)
    labels = []
    try:
        while True:
            labels += list(session.run(batch))
    except tf.errors.OutOfRangeError:
        return labels
    finally:
        coordinator.request_stop()
        coordinator.join(threads)


_START = "tf.compat.v1.train.start_queue_runners(session, coordinator)"
MISTAKES = [
    KnownMistake(
        "runners not started",
        "the queue's threads are never started. Without the session's time limit, "
        "`session.run` would wait for ever",
        {_START: "[]"},
    ),
    KnownMistake(
        "epoch counter not initialised",
        "the local variables are not initialised before the threads start. `num_epochs` keeps "
        "its count in one",
        {"local_variables": "global_variables"},
    ),
    KnownMistake(
        "list of batches",
        "each batch is added to the list as one item, as `append` does",
        {"labels += list(session.run(batch))": "labels.append(session.run(batch))"},
    ),
]
_WAIT_MS = 3000


def _label_queue(path: str) -> tuple[tf.compat.v1.Session, tf.Tensor]:
    """Return a session with a time limit, and batches of the file's labels in its graph."""
    v1 = tf.compat.v1
    config = v1.ConfigProto(operation_timeout_in_ms=_WAIT_MS, device_count={"GPU": 0})
    with tf.Graph().as_default(), no_deprecation_notices():
        _, record = v1.TFRecordReader().read(v1.train.string_input_producer([path], 1))
        parsed = tf.io.parse_single_example(record, {"label": tf.io.FixedLenFeature([], tf.int64)})
        batch = v1.train.batch([parsed["label"]], 4, allow_smaller_final_batch=True)
        return v1.Session(config=config), batch


def sample(trial: Trial) -> dict[str, Any]:
    # The labels fit in the queue, so its threads end even if nobody stops them.
    session, batch = _label_queue(trial.file(serialized(label=n) for n in range(10)))
    return {"session": session, "batch": batch}


def judge(trial: Trial) -> None:
    for labels in ([3, 1, 4, 1, 5, 9, 2, 6, 5, 3], list(range(40, 17, -1))):
        trial.case(f"A queue over the labels {labels}, in batches of 4.", describe(labels))
        session, batch = _label_queue(trial.file(serialized(label=label) for label in labels))
        with closing(session), no_deprecation_notices(), _watched_threads(session):
            result = trial.call(session, batch)
        if not same(list(result) if isinstance(result, np.ndarray) else result, labels):
            raise Wrong("wrong labels", describe(result))


@contextmanager
def _watched_threads(session: tf.compat.v1.Session) -> Iterator[None]:
    """Refuse to start a queue's threads too early, and stop any that are left running.

    An answer that initialises the variables just afterwards would otherwise pass on most runs.
    """
    coordinators: list[tf.train.Coordinator] = []
    with session.graph.as_default():
        uninitialised = tf.compat.v1.report_uninitialized_variables()
        uninitialised.mark_used()  # Otherwise TensorFlow logs an error if no thread is started.

    def create(original: Any, sess: Any, coord: Any = None, *rest: Any, **options: Any) -> Any:
        if len(names := session.run(uninitialised)):
            found = f"The queue's threads were started while `{names[0].decode()}` had no value."
            raise Wrong("threads cannot run", found)
        coordinators.append(coord or next(iter(coordinators), None) or tf.train.Coordinator())
        return original(sess, coordinators[-1], *rest, **options)

    for runner in session.graph.get_collection(tf.compat.v1.GraphKeys.QUEUE_RUNNERS):
        runner.create_threads = partial(create, runner.create_threads)
    try:
        yield
    finally:
        for coordinator in coordinators:
            coordinator.request_stop()
            with suppress(tf.errors.OpError):
                coordinator.join(stop_grace_period_secs=5, ignore_live_threads=True)
