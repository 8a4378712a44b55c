"""From queues to tf.data."""

import numpy as np

from tfrkit import tf

from .registry import right, wrong, wrong_change

v1 = tf.compat.v1


def read_all(session, batch):
    labels = []
    try:
        while True:
            labels += list(session.run(batch))
    except tf.errors.OutOfRangeError:
        return labels


@right("mend_queue")
def with_a_coordinator(session, batch):
    with session.graph.as_default():
        session.run(v1.local_variables_initializer())
        coordinator = tf.train.Coordinator()
        threads = v1.train.start_queue_runners(session, coordinator)
    try:
        return read_all(session, batch)
    finally:
        coordinator.request_stop()
        coordinator.join(threads)


@right("mend_queue")
def adds_two_lines(session, batch):
    with session.graph.as_default():
        session.run(v1.global_variables_initializer())
        session.run(v1.local_variables_initializer())
        v1.train.start_queue_runners(session)
    return read_all(session, batch)


@wrong("mend_queue", "epoch counter not initialised")
def only_global_variables(session, batch):
    """Starts the threads, but does not initialise the local variables."""
    with session.graph.as_default():
        session.run(v1.global_variables_initializer())
        v1.train.start_queue_runners(session, tf.train.Coordinator())
    return read_all(session, batch)


@wrong("mend_queue", "epoch counter not initialised")
def joins_without_local_variables(session, batch):
    """Does not initialise the local variables, which join then reports."""
    with session.graph.as_default():
        session.run(v1.global_variables_initializer())
        coordinator = tf.train.Coordinator()
        threads = v1.train.start_queue_runners(session, coordinator)
    labels = read_all(session, batch)
    coordinator.request_stop()
    coordinator.join(threads)
    return labels


@wrong("mend_queue", "epoch counter not initialised")
def never_runs_the_initializer(session, batch):
    """Makes the op that initialises the local variables, but does not run it."""
    with session.graph.as_default():
        v1.local_variables_initializer()
        v1.train.start_queue_runners(session, tf.train.Coordinator())
    return read_all(session, batch)


@wrong("mend_queue", "wrong labels")
def reads_one_batch(session, batch):
    """Returns after the first batch."""
    with session.graph.as_default():
        session.run(v1.local_variables_initializer())
        coordinator = tf.train.Coordinator()
        threads = v1.train.start_queue_runners(session, coordinator)
    labels = list(session.run(batch))
    coordinator.request_stop()
    coordinator.join(threads)
    return labels


def decoder(resize=v1.image.resize, size=(48, 64), to_float=tf.cast):
    def decode(record):
        parsed = tf.io.parse_single_example(record, {"jpeg": tf.io.FixedLenFeature([], tf.string)})
        image = resize(tf.io.decode_jpeg(parsed["jpeg"], channels=3), size)
        return to_float(image, tf.float32) / 127.5 - 1

    return decode


@right("port_reader")
def repeat_map_batch(path, batch_size):
    images = tf.data.TFRecordDataset([path]).repeat().map(decoder(), tf.data.AUTOTUNE)
    return images.batch(batch_size, drop_remainder=True).prefetch(tf.data.AUTOTUNE)


@right("port_reader")
def map_cache_repeat(path, batch_size):
    images = tf.data.TFRecordDataset(path).map(decoder(v1.image.resize_images))
    return images.cache().repeat().batch(batch_size)


@wrong("port_reader", "the new resize")
def new_resize(path, batch_size):
    """Uses tf.image.resize."""
    return tf.data.TFRecordDataset(path).repeat().map(decoder(tf.image.resize)).batch(batch_size)


@wrong("port_reader", "no repeat")
def one_epoch(path, batch_size):
    """Does not repeat."""
    return tf.data.TFRecordDataset(path).map(decoder()).batch(batch_size, drop_remainder=True)


@wrong("port_reader", "batch before repeat")
def repeats_the_batches(path, batch_size):
    """Batches before repeat, so each epoch loses its last records."""
    images = tf.data.TFRecordDataset(path).map(decoder())
    return images.batch(batch_size, drop_remainder=True).repeat()


@wrong("port_reader", "wrong pixels")
def shuffles_the_records(path, batch_size):
    """Shuffles the records, where the queue shuffles only the file names."""
    return tf.data.TFRecordDataset(path).shuffle(100).repeat().map(decoder()).batch(batch_size)


@right("port_reader")
def converts_rather_than_casts(path, batch_size):
    # Inside map, a JPEG's size is unknown, so resize always gives floats, which stay as they are.
    decode = decoder(to_float=tf.image.convert_image_dtype)
    return tf.data.TFRecordDataset(path).repeat().map(decode).batch(batch_size)


@wrong("port_reader", "wrong shape")
def size_from_the_lesson(path, batch_size):
    """Resizes to 64×64."""
    return tf.data.TFRecordDataset(path).repeat().map(decoder(size=(64, 64))).batch(batch_size)


@right("mend_queue")
def from_the_first_released_starter(session, batch):
    """That starter had no `with session.graph.as_default()`."""
    session.run(v1.local_variables_initializer())
    v1.train.start_queue_runners(session)
    return read_all(session, batch)


@right("mend_queue")
def relies_on_a_default_session(session, batch):
    tf.compat.v1.local_variables_initializer().run()
    tf.compat.v1.train.start_queue_runners()
    batches = []
    while True:
        try:
            batches.append(batch.eval())
        except tf.errors.OutOfRangeError:
            return np.concatenate(batches)


@right("port_reader")
def resizes_with_the_op(path, batch_size):
    def decode(record):
        jpeg = tf.io.parse_example(record, {"jpeg": tf.io.FixedLenFeature([], tf.string)})["jpeg"]
        picture = tf.cast(tf.io.decode_image(jpeg, 3, expand_animations=False), tf.float32)
        return tf.compat.v1.image.resize_bilinear([picture], [48, 64])[0]

    pictures = tf.data.TFRecordDataset(path).map(decode).repeat()
    return pictures.batch(batch_size).map(lambda x: (x - 127.5) / 127.5)


wrong_change("mend_queue", "wrong labels", {"return labels": "return []"})
wrong_change(
    "mend_queue",
    "epoch counter not initialised",
    {"local_variables": "global_variables", "session, coordinator)": "session)"},
)
wrong_change("port_reader", "wrong pixels", {"[48, 64])": "[48, 64], align_corners=True)"})
