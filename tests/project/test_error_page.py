"""Each message that docs/errors.md quotes is provoked here, in plain TensorFlow and Keras."""

import gzip
import re
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import ROOT, noise, numbered, picture_file, serialized, write_records

BYTES, INTEGER = tf.io.FixedLenFeature([], tf.string), tf.io.FixedLenFeature([], tf.int64)
JPEG = picture_file(noise(64, 64, 3), "jpeg")
IMAGES, LABELS = np.zeros((8, 4, 4, 1), "float32"), np.arange(8) % 3
PAGE = (ROOT / "docs" / "errors.md").read_text("utf-8")
# Keras 3.16 and 3.13 report missing labels differently, and only one of them is installed.
NO_LABELS = {"'NoneType' object has no attribute 'shape'", "None values not supported"}


def read(folder, change=bytes, compression=""):
    path = write_records(folder / "file", numbered(3))
    path.write_bytes(change(path.read_bytes()))
    return list(tf.data.TFRecordDataset(str(path), compression))


def parse(record, spec):
    return tf.io.parse_single_example(
        serialized(record) if isinstance(record, dict) else record, spec
    )


def drained_queue(_):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        queue = tf.queue.FIFOQueue(4, tf.int32, [()])
        session.run(queue.close())
        session.run(queue.dequeue_many(2))


def batches(elements=(IMAGES, LABELS)):
    return tf.data.Dataset.from_tensor_slices(elements).batch(4)


def classifier(declare_input=True):
    layers = [keras.layers.Conv2D(1, 1), keras.layers.Flatten(), keras.layers.Dense(3, "softmax")]
    return keras.Sequential([keras.Input((4, 4, 1)), *layers] if declare_input else layers)


def compiled_fit(model, loss, inputs, targets):
    model.compile("sgd", loss, jit_compile=True)
    return model.fit(inputs, targets, verbose=0).history["loss"][0]


def bicubic():
    return keras.Sequential([keras.layers.Resizing(4, 4, "bicubic"), keras.layers.Dense(1)])


def fit(dataset, loss="sparse_categorical_crossentropy", declare_input=True, **options):
    model = classifier(declare_input)
    model.compile("sgd", loss, jit_compile=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Your input")
        model.fit(dataset, shuffle=False, **{"verbose": 0, **options})


def unknown_rank():
    return batches(IMAGES).map(lambda x: tf.numpy_function(np.copy, [x], tf.float32))


FAULTS = [
    lambda folder: read(folder, lambda x: x[:20] + b"?" + x[21:]),
    lambda folder: read(folder, gzip.compress),
    lambda folder: read(folder, lambda x: x[:-9]),
    lambda folder: read(folder, compression="GZIP"),
    lambda folder: list(tf.data.TFRecordDataset(str(folder / "x*"))),
    lambda folder: tf.data.Dataset.list_files(str(folder / "x*")),
    lambda _: parse(b"plain words", {"a": BYTES}),
    lambda _: parse({"b": 1}, {"a": BYTES}),
    lambda _: parse({"a": 0.5}, {"a": INTEGER}),
    lambda _: parse({"a": [1, 2]}, {"a": INTEGER}),
    lambda _: tf.io.parse_example([serialized({"a": [1, 2]})], {"a": INTEGER}),
    lambda _: tf.reshape(tf.io.decode_raw(bytes(24), tf.uint8), [2, 3]),
    lambda _: tf.io.decode_raw(bytes(7), tf.float32),
    lambda _: tf.io.decode_raw([b"a", b"bc"], tf.uint8),
    lambda _: tf.io.decode_jpeg(bytes(99)),
    lambda _: tf.io.decode_jpeg(b""),
    lambda _: tf.io.decode_jpeg(JPEG[:900]),
    lambda _: tf.io.decode_png(picture_file(noise(64, 64, 3))[:900]),
    lambda _: tf.io.decode_image(picture_file(noise(4, 4, 3), "gif"), 1),
    lambda _: tf.data.Dataset.from_tensors(JPEG).map(
        lambda x: tf.image.resize(tf.io.decode_image(x), [2, 2])
    ),
    lambda _: tf.io.parse_tensor(tf.io.serialize_tensor(np.zeros(2)), tf.float32),
    lambda _: list(tf.data.Dataset.range(3).map(tf.range).batch(3)),
    lambda _: iter(tf.data.Dataset.range(0)).get_next(),
    drained_queue,
    lambda _: tf.compat.v1.train.batch([tf.zeros(2)], 2),
    lambda _: tf.compat.v1.train.string_input_producer(["a"]),
    lambda _: tf.TFRecordReader(),
    lambda _: batches().map(lambda images: images),
    lambda _: batches(IMAGES).map(lambda images: images.numpy()),
    lambda _: len(batches().repeat()),
    lambda _: len(batches().filter(lambda images, labels: True)),
    lambda _: fit(batches(), steps_per_epoch=3),
    lambda _: fit(batches(IMAGES)),
    lambda _: fit(batches({"image": IMAGES, "label": LABELS})),
    lambda _: fit(batches({"image": IMAGES, "label": LABELS}), declare_input=False),
    lambda _: fit(batches(IMAGES), y=LABELS),
    lambda _: fit(batches(), validation_split=0.2),
    lambda _: fit(batches().unbatch()),
    lambda _: fit(batches().unbatch(), declare_input=False),
    lambda _: fit(batches((IMAGES.repeat(3, axis=3), LABELS))),
    lambda _: fit(batches((IMAGES[:, 0, 0, 0], LABELS))),
    lambda _: unknown_rank().map(classifier()),
    lambda _: fit(batches(), "categorical_crossentropy"),
    lambda _: fit(batches((IMAGES, np.eye(3)[LABELS]))),
    lambda _: fit(batches((IMAGES, np.eye(4)[LABELS])), "categorical_crossentropy"),
    lambda _: fit(batches((IMAGES, np.eye(4)[LABELS])), "mse"),
    lambda _: fit(batches((IMAGES, LABELS + 1))),
    lambda _: compiled_fit(bicubic(), "mse", IMAGES[:, :2, :2], IMAGES),
]


def quoted_in(quote, message):
    return re.search(re.escape(quote).replace("…", ".*"), message)


def test_the_page_quotes_what_tensorflow_and_keras_say(tmp_path, capfd):
    said = []
    kinds = tf.errors.OpError, ValueError, TypeError, AttributeError, RuntimeError, UserWarning
    for fault in FAULTS:
        with pytest.raises(kinds) as caught:
            fault(tmp_path)
        said.append(str(caught.value))
    capfd.readouterr()
    tf.io.decode_jpeg(JPEG[:-2] + bytes(99) + JPEG[-2:])  # It prints, and raises nothing.
    said.append(capfd.readouterr().err)
    cells = re.findall(r"^\| (`.*?) \|", PAGE, re.MULTILINE)
    quotes = {quote for cell in cells for quote in re.findall("`(.*?)`", cell)}
    unseen = {x for x in quotes if not any(quoted_in(x, message) for message in said)}
    assert unseen < NO_LABELS
    assert [x for x in said if not any(quoted_in(quote, x) for quote in quotes)] == []


def test_under_xla_a_label_out_of_range_gives_a_loss_of_nan():
    loss = "sparse_categorical_crossentropy"
    assert np.isfinite(compiled_fit(classifier(), loss, IMAGES, LABELS))
    assert np.isnan(compiled_fit(classifier(), loss, IMAGES, LABELS + 1))
    assert "The loss is NaN" in PAGE


def test_an_endless_dataset_keeps_fit_in_its_first_epoch(capsys):
    class Stop(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            self.model.stop_training = batch >= 49

    fit(batches().repeat(), epochs=2, verbose=1, callbacks=[Stop()])
    shown = capsys.readouterr().out
    assert "/Unknown" in shown and "Epoch 2" not in shown
    assert "`…/Unknown`" in PAGE
