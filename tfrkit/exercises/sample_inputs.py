"""`sample`: small arguments for each exercise, for a learner to look at and try an answer on."""

import atexit
import gzip
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tfrkit._tensorflow import hide_first_notices, tf
from tfrkit.exercises.catalogue import named
from tfrkit.exercises.judges.accelerator import numbered_photos
from tfrkit.exercises.judges.performance import SimulatedPipeline
from tfrkit.exercises.judges.queue_ports import label_queue
from tfrkit.exercises.trials import digits, no_autograph, parser, photo, record
from tfrkit.layouts import image_files, labelled
from tfrkit.records.framing import frame

Arguments = dict[str, Any]


def sample(name: str) -> Arguments:
    """Small arguments for an exercise, by name. Try your function with `f(**sample(name))`.

    Each call makes new ones. Files are temporary, and are deleted when Python exits.
    """
    make = _SAMPLES[named(name).name]
    hide_first_notices()
    return make()


@cache
def _folder() -> Path:
    folder = tempfile.mkdtemp(prefix="tfrkit-exercises-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _new_path() -> str:
    _folder().mkdir(exist_ok=True)  # A system may clear its temporary files while a kernel runs.
    return str(_folder() / f"{uuid.uuid4().hex[:8]}.tfrecords")


def _file(payloads: Iterable[bytes]) -> str:
    Path(path := _new_path()).write_bytes(b"".join(map(frame, payloads)))
    return path


def _digits(count: int) -> tuple[np.ndarray, np.ndarray]:
    images, labels = digits("train")
    step = len(labels) // count
    return images[::step].copy(), labels[::step].copy()


def _digit_file(count: int) -> str:
    return _file(record(image=x, label=int(y)) for x, y in zip(*_digits(count), strict=True))


def _floats(number: int, height: int, width: int) -> tf.Tensor:
    return tf.constant(photo(number, height, width) / 255, tf.float32)


def _photos(count: int, height: int = 24, width: int = 32) -> tf.Tensor:
    return tf.stack([_floats(n, height, width) for n in range(count)])


def _jpeg(number: int, height: int, width: int) -> bytes:
    return image_files.encode(photo(number, height, width), "jpeg")


def _sized_record(number: int) -> bytes:
    return record(image=photo(number, 24, 32), height=24, width=32)


def _first_batches() -> Arguments:
    images, labels = _digits(20)
    return {"images": images, "labels": labels, "batch_size": 8}


def _parse_record() -> Arguments:
    features = {"image/encoded": _jpeg(0, 16, 16), "image/class/label": 7}
    return {"record": tf.constant(record(**features, **{"image/centre": [0.25, 0.5]}))}


def _find_damage() -> Arguments:
    frames = [bytearray(frame(record(label=n))) for n in range(10)]
    frames[6][20] ^= 1
    Path(path := _new_path()).write_bytes(gzip.compress(b"".join(frames)))
    return {"path": path}


def _parse_pair() -> Arguments:
    pair = record(image=photo(0, 12, 16), label=photo(0, 48, 64))
    return {"record": tf.constant(pair), "height": 48, "width": 64, "scale": 4}


def _evaluate() -> Arguments:
    """The model is right on 7 of the 10 examples."""
    labels = tf.constant([0, 1, 0, 1, 0, 1, 0, 0, 1, 0], tf.int64)
    examples = tf.data.Dataset.from_tensor_slices((tf.range(10, dtype=tf.int64), labels))
    return {"examples": examples, "model": no_autograph(lambda x: x % 2), "batch_size": 4}


def _place_cache() -> Arguments:
    """Augmentation adds a random fraction, so a value shows both its record and its draw."""
    decode = no_autograph(lambda n: tf.cast(n, tf.float32))
    augment = no_autograph(lambda x: x + tf.random.uniform([], 0, 0.9))
    return {"records": tf.data.Dataset.range(6), "count": 6, "decode": decode, "augment": augment}


def _mend_queue() -> Arguments:
    """The labels fit in the queue, so its threads end even if nobody stops them."""
    session, batch = label_queue(_file(record(label=n) for n in range(10)))
    return {"session": session, "batch": batch}


def _honest_timer() -> Arguments:
    pipeline = SimulatedPipeline([32, 32, 32, 8], rate=200)
    return {"make_batches": pipeline.make_batches, "clock": pipeline.clock}


def _parse_in_batches() -> Arguments:
    records = tf.data.TFRecordDataset(_file(map(_sized_record, range(6))))
    return {"records": records, "parse": parser("height", "width"), "batch_size": 4}


def _keras_inputs() -> Arguments:
    patches = _photos(6)[..., :1]
    partners = tf.gather(patches, [0, 2, 2, 4, 4, 0])
    pairs = {"image": tf.concat([patches, partners], -1), "label": [1, 0, 1, 0, 1, 0]}
    return {"batches": tf.data.Dataset.from_tensor_slices(pairs).batch(4)}


def _mean_psnr() -> Arguments:
    batches = tf.data.Dataset.from_tensor_slices((_photos(6, 12, 16), _photos(6))).batch(4)
    return {"batches": batches, "model": no_autograph(lambda x: tf.image.resize(x, [24, 32]))}


def _five_bugs() -> Arguments:
    images = [photo(n // 8, 24, 32) for n in range(64)]
    masks = [(x[..., :1] > np.median(x[..., 0])).astype(np.uint8) for x in images]
    path = _file(record(image=images[n], mask=masks[n], number=n) for n in range(64))
    return {"path": path, "count": 64, "epochs": 2}


_range = tf.data.Dataset.range
_SAMPLES: dict[str, Callable[[], Arguments]] = {
    "first_batches": _first_batches,
    "endless_epochs": lambda: {"examples": _range(10), "count": 10, "batch_size": 4},
    "fresh_noise": lambda: {"image": _floats(0, 24, 32)},
    "count_records": lambda: {"path": _digit_file(20)},
    "write_examples": lambda: {
        "path": _new_path(),
        "pictures": _photos(3).numpy(),
        "labels": [4, 0, 7],
    },
    "parse_record": _parse_record,
    "find_damage": _find_damage,
    "decode_picture": lambda: {"record": tf.constant(_sized_record(0))},
    "normalise": lambda: {"pixels": tf.constant([[0, 51, 102], [153, 204, 255]], tf.uint8)},
    "split_triplet": lambda: {
        "triplet": tf.stack([photo(n, 24, 32)[..., 1] for n in range(3)], -1)
    },
    "parse_pair": _parse_pair,
    "pair_domains": lambda: {"a": _range(3), "b": _range(100, 105)},
    "mix_digits": lambda: {"records": _range(20), "count": 20, "batch_size": 5},
    "clean_epochs": lambda: {"records": _range(5), "count": 5, "epochs": 3},
    "split_validation": lambda: {"records": _range(10), "count": 10, "held_out": 3},
    "evaluate": _evaluate,
    "place_cache": _place_cache,
    "flip_pair": lambda: {"image": _floats(0, 24, 32), "label": _floats(0, 48, 64)},
    "crop_pair": lambda: {
        "image": _floats(0, 24, 32),
        "label": _floats(0, 48, 64),
        "size": 16,
        "scale": 2,
    },
    "brighten": lambda: {"images": _photos(4)},
    "mend_queue": _mend_queue,
    "port_reader": lambda: {
        "path": _file(record(jpeg=_jpeg(n, 60 + 10 * n, 80)) for n in range(3)),
        "batch_size": 2,
    },
    "honest_timer": _honest_timer,
    "interleave_shards": lambda: {
        "paths": [_file(b"file %d, record %d" % (i, n) for n in range(2 + i)) for i in range(3)]
    },
    "parse_in_batches": _parse_in_batches,
    "build_reader": lambda: {
        "files": [_file(numbered_photos(start, 5, 24, 32)) for start in (0, 5)],
        "layout": labelled(24, 32, 3),
        "batch_size": 4,
        "epochs": 1,
    },
    "keep_ahead": lambda: {
        "records": _range(10),
        "prepare": no_autograph(lambda n: n * 10),
        "batch_size": 4,
    },
    "keras_inputs": _keras_inputs,
    "mean_psnr": _mean_psnr,
    "five_bugs": _five_bugs,
    "capstone": lambda: {
        "path": _digit_file(1000),
        "count": 1000,
        "parse": parser("label"),
        "batch_size": 32,
    },
}
