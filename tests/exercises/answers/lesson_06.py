"""From queues to tf.data."""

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
def adds_two_lines(session, batch):
    with session.graph.as_default():
        session.run(v1.global_variables_initializer())
        session.run(v1.local_variables_initializer())
        v1.train.start_queue_runners(session)
    return read_all(session, batch)


def decoder(resize=v1.image.resize, size=(48, 64), to_float=tf.cast):
    def decode(record):
        parsed = tf.io.parse_single_example(record, {"jpeg": tf.io.FixedLenFeature([], tf.string)})
        image = resize(tf.io.decode_jpeg(parsed["jpeg"], channels=3), size)
        return to_float(image, tf.float32) / 127.5 - 1

    return decode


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


wrong_change("mend_queue", "wrong labels", {"return labels": "return []"})
