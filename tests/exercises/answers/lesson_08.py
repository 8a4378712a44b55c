"""CPU and GPU."""

from functools import partial

from tfrkit import decode, read, tf

from .registry import right, wrong, wrong_change


@right("keep_ahead")
def prefetches_one_batch(records, prepare, batch_size):
    return records.map(prepare).batch(batch_size).prefetch(1)


@right("keep_ahead")
def tunes_itself(records, prepare, batch_size):
    return records.map(prepare, tf.data.AUTOTUNE).batch(batch_size).prefetch(tf.data.AUTOTUNE)


@wrong("keep_ahead", "no prefetch")
def never_prefetches(records, prepare, batch_size):
    """Does not prefetch."""
    return records.map(prepare).batch(batch_size)


@wrong("keep_ahead", "dropped remainder")
def drops_the_short_batch(records, prepare, batch_size):
    """Drops the short last batch."""
    return records.map(prepare).batch(batch_size, drop_remainder=True).prefetch(1)


@wrong("keep_ahead", "wrong records")
def never_prepares(records, prepare, batch_size):
    """Discards the result of map, so nothing is prepared."""
    records.map(prepare)
    return records.batch(batch_size).prefetch(1)


def as_tuple(batch):
    return batch["image"], batch["label"]


@right("build_reader")
def maps_the_dicts_afterwards(files, layout, batch_size, epochs):
    many = partial(decode.decode_batch, layout)
    batches = read.batch_first(files, many, batch_size=batch_size, shuffle=1000, epochs=epochs)
    return batches.map(as_tuple)


@right("build_reader")
def is_written_by_hand(files, layout, batch_size, epochs):
    records = tf.data.TFRecordDataset(files).shuffle(5000).repeat(epochs).batch(batch_size)
    return records.map(lambda batch: as_tuple(decode.decode_batch(layout, batch))).prefetch(1)


@wrong("build_reader", "parsed one by one")
def uses_the_other_reader(files, layout, batch_size, epochs):
    """Decodes each record, and batches afterwards."""
    one = partial(decode.decode_example, layout)
    batches = read.tf_data(files, one, batch_size=batch_size, shuffle=1000, epochs=epochs)
    return batches.map(as_tuple)


@wrong("build_reader", "not shuffled")
def leaves_out_shuffle(files, layout, batch_size, epochs):
    """Keeps the order of the files."""
    many = partial(decode.decode_batch, layout)
    return read.batch_first(files, many, batch_size=batch_size, epochs=epochs).map(as_tuple)


@wrong("build_reader", "one epoch only")
def reads_one_epoch(files, layout, batch_size, epochs):
    """Does not pass epochs on."""
    many = partial(decode.decode_batch, layout)
    return read.batch_first(files, many, batch_size=batch_size, shuffle=1000).map(as_tuple)


@wrong("build_reader", "wrong kind of result")
def returns_dicts(files, layout, batch_size, epochs):
    """Delivers dicts, not tuples."""
    many = partial(decode.decode_batch, layout)
    return read.batch_first(files, many, batch_size=batch_size, shuffle=1000, epochs=epochs)


@right("keep_ahead")
def prepares_whole_batches(records, prepare, batch_size):
    return records.batch(batch_size).map(prepare).prefetch(tf.data.AUTOTUNE)


@right("build_reader")
def interleaves_the_files(files, layout, batch_size, epochs):
    records = tf.data.Dataset.from_tensor_slices(files).interleave(tf.data.TFRecordDataset, 3)
    batches = read.batch_first(
        records, lambda x: decode.decode_batch(layout, x), shuffle=1000, batch_size=batch_size
    )
    return batches.map(lambda batch: (batch["image"], batch["label"])).repeat(epochs)


wrong_change(
    "keep_ahead",
    "prefetch before map",
    {
        ".map(prepare).batch(batch_size).prefetch(2)": (
            ".prefetch(200).map(prepare).batch(batch_size)"
        ),
    },
)
wrong_change("build_reader", "records lost", {"(files, to_tuples": "(files[0], to_tuples"})
wrong_change("build_reader", "too many records", {"epochs=epochs": "epochs=None"})
wrong_change("build_reader", "wrong batching", {"batch_size=batch_size, ": ""})
wrong_change("build_reader", "wrong pixels", {'batch["image"],': 'batch["image"] / 255,'})
wrong_change(
    "build_reader", "wrong shape", {'["image"], batch["label"]': '["label"], batch["image"]'}
)
