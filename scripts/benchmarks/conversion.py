"""Time `convert` on one core and on two, beside TensorFlow by hand, and at ten times the images.

It makes JPEGs of 500×375 from the samples. TFRKIT_PHOTOS names a folder of real ones instead.
"""

import statistics
from collections.abc import Iterator
from pathlib import Path

from harness import Figure, jpegs, numbers_from, speed_ratio, take_turns
from PIL import Image

import tfrkit

ROUNDS = 7
TIMED = """
import os, sys, tempfile, time
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
{prepare}
with tempfile.TemporaryDirectory() as scratch:
    start, folder, out = time.perf_counter(), sys.argv[2], scratch + "/out"
    {call}
    print(time.perf_counter() - start)
"""
BY_HAND = """
from tfrkit import tf
def smaller(path):
    image = tf.io.decode_jpeg(tf.io.read_file(path), 3)
    size = tf.cast(tf.shape(image)[:2], tf.float32)
    size = tf.cast(tf.round(size * tf.minimum(1.0, 256 / tf.reduce_min(size))), tf.int32)
    image = tf.saturate_cast(tf.round(tf.image.resize(image, size, antialias=True)), tf.uint8)
    return path, tf.io.encode_jpeg(image, quality=90)
def by_hand(folder, out):
    files = tf.data.Dataset.list_files(folder + "/*.[jJ][pP]*[gG]", shuffle=False)
    with tf.io.TFRecordWriter(out) as writer:
        for values in files.map(smaller, tf.data.AUTOTUNE).prefetch(8).as_numpy_iterator():
            feature = {key: {"bytes_list": {"value": [x]}} for key, x in zip("ab", values)}
            writer.write(tf.train.Example(features={"feature": feature}).SerializeToString())
"""


def converting(options: str) -> str:
    call = f"convert(folder, out, {options})"
    return TIMED.format(prepare="from tfrkit import convert", call=call)


def figures(folder: Path) -> Iterator[Figure]:
    (photos := folder / "photos").mkdir()
    for number, data in enumerate(jpegs()):
        (photos / f"{number}.jpg").write_bytes(data)
    for count in (1000, 10_000):  # One file name in many folders, with a table of labels.
        for number in range(count):
            (case := folder / str(count) / f"case{number}").mkdir(parents=True)
            Image.new("RGB", (8, 8)).save(case / "image.png")
        rows = "".join(f"case{number}/image.png,{number % 2}\n" for number in range(count))
        (folder / str(count) / "labels.csv").write_text(f"file,label\n{rows}")

    smaller = converting("kind='domain', short_side=256")
    with_table = converting("labels=folder + '/labels.csv'")
    cases = {
        "one core": (smaller, 1, photos),
        "two cores": (smaller, 2, photos),
        "by hand": (TIMED.format(prepare=BY_HAND, call="by_hand(folder, out)"), 2, photos),
        "1,000 rows": (with_table, 2, folder / "1000"),
        "10,000 rows": (with_table, 2, folder / "10000"),
    }
    rounds = [{name: numbers_from(*case)[0] for name, case in cases.items()} for _ in range(ROUNDS)]
    print(", ".join(f"{x}: {statistics.median(own[x] for own in rounds):.2f} s" for x in cases))

    def ratio(one: str, other: str) -> float:
        return statistics.median(seconds[one] / seconds[other] for seconds in rounds)

    yield Figure("short_side: speed on two cores / on one", ratio("one core", "two cores"), 1.5)
    yield Figure("short_side: speed / tf.data by hand", ratio("by hand", "two cores"))
    yield Figure("time at ten times the images", ratio("10,000 rows", "1,000 rows"), most=12)

    entrants, sizes = {}, {}
    for name, side in {"as stored": None, "short side 256": 256}.items():
        (file,) = tfrkit.convert(photos, folder / name, kind="domain", short_side=side).files
        sizes[name] = file.stat().st_size
        entrants[name] = tfrkit.load(
            file, resize=(224, 224), resize_mode="random_crop", value_range="uint8", epochs=None
        )
    rates = take_turns(entrants, ROUNDS, 1.0, batch_size=32)
    yield speed_ratio("random crops", rates, "short side 256", "as stored")
    yield Figure("disk: short side 256 / as stored", sizes["short side 256"] / sizes["as stored"])
