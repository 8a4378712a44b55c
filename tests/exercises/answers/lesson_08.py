"""CPU and GPU."""

from functools import partial

from tfrkit import decode, read, tf

from .registry import right, wrong, wrong_change


@right("keep_ahead")
def tunes_itself(records, prepare, batch_size):
    return records.map(prepare, tf.data.AUTOTUNE).batch(batch_size).prefetch(tf.data.AUTOTUNE)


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


@wrong("build_reader", "wrong kind of result")
def returns_dicts(files, layout, batch_size, epochs):
    """Delivers dicts, not tuples."""
    many = partial(decode.decode_batch, layout)
    return read.batch_first(files, many, batch_size=batch_size, shuffle=1000, epochs=epochs)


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
