"""Another library's pipeline, timed in a process with no TensorFlow. `peers.py` starts it.

Each line on standard input asks for one run of that many seconds; the answer is a line of JSON.
"""

import io
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

BATCH_SIZE, SHUFFLE = 128, 1000
SHAPES = {
    "mnist": {"image": (28, 28, 1)},
    "photos": {"image": (32, 32, 3)},
    "triplets": {"image": (64, 64, 3)},
    "super_resolution": {"image": (24, 24, 3), "label": (96, 96, 3)},
}


def finished(name: str, examples: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    """The same float32 batch as tfrkit's, made for the whole batch at once, as NumPy arrays."""
    if name == "domain_a":
        files = (Image.open(io.BytesIO(x["image/encoded_image"])) for x in examples)
        resized = (f.convert("RGB").resize((256, 256), Image.Resampling.BILINEAR) for f in files)
        pixels = np.stack(list(map(np.asarray, resized)))
        return {"image": np.multiply(pixels, 1 / 127.5, dtype=np.float32) - 1}
    batch = {}
    for key, shape in SHAPES[name].items():
        pixels = np.frombuffer(b"".join(x[key] for x in examples), np.uint8).reshape(-1, *shape)
        pixels = pixels[:, ::2, ::2] if name == "triplets" else pixels
        batch[key] = np.multiply(pixels, 1 / 255, dtype=np.float32)
    if name in ("mnist", "photos"):
        batch["label"] = np.array([x["label"] for x in examples], np.float32).reshape(-1)
    return batch


def with_tfrecord(name: str, path: str) -> Callable[[], Iterator[Any]]:
    from tfrecord import iterator_utils, reader

    def batches() -> Iterator[Any]:
        records = iterator_utils.cycle(lambda: reader.tfrecord_loader(path, None))
        examples = iterator_utils.shuffle_iterator(records, SHUFFLE)
        while True:
            yield finished(name, list(islice(examples, BATCH_SIZE)))

    return batches


def with_grain(name: str, path: str, threads: int) -> Callable[[], Iterator[Any]]:
    import grain
    from array_record.python.array_record_module import ArrayRecordWriter
    from tfrecord import example_pb2, reader

    converted = f"{path}.array_record"
    if not os.path.exists(converted):
        writer = ArrayRecordWriter(converted, "group_size:1,uncompressed")  # Its fastest form.
        for record in reader.tfrecord_iterator(path):
            writer.write(bytes(record))
        writer.close()

    def parsed(records: list[bytes]) -> dict[str, np.ndarray]:
        features = (example_pb2.Example.FromString(x).features.feature for x in records)
        examples = [
            {key: (x.bytes_list.value or x.float_list.value)[0] for key, x in feature.items()}
            for feature in features
        ]
        return finished(name, examples)

    def batches() -> Iterator[Any]:
        source = grain.MapDataset.source(grain.sources.ArrayRecordDataSource(converted))
        dataset = source.shuffle(seed=0).repeat().batch(BATCH_SIZE, batch_fn=parsed)
        options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
        return iter(dataset.to_iter_dataset(options))

    return batches


def one_run(start: Callable[[], Iterator[Any]], seconds: float) -> dict[str, float]:
    began = time.perf_counter()
    stream = start()
    batch = next(stream)
    first = time.perf_counter() - began
    assert batch["image"].dtype == np.float32 and len(batch["image"]) == BATCH_SIZE
    for length in (seconds / 4, seconds):
        count, began = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - began) < length or count % 2:
            next(stream)
            count += 1
    stream.close()  # type: ignore[attr-defined]
    return {"examples_per_s": count * BATCH_SIZE / elapsed, "first_batch_s": first}


if __name__ == "__main__":
    library, name, path = sys.argv[1:]
    if library == "tfrecord":
        start = with_tfrecord(name, path)
    else:
        start = with_grain(name, path, (os.cpu_count() or 1) if library.endswith("threads") else 0)
    print("{}", flush=True)
    for line in sys.stdin:
        print(json.dumps(one_run(start, float(line))), flush=True)
