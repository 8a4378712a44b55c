"""Another library's pipeline, timed in a process with no TensorFlow. `harness.peer` starts it.

Each line on standard input asks for a run of that many seconds. The answer is examples a second.
"""

import io
import os
import sys
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

BATCH_SIZE, SHUFFLE, CORES = 128, 1000, os.cpu_count() or 1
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


def write_index(path: str) -> str:
    """Each record's offset and length, in the form that DALI and `tfrecord` share."""
    from tfrecord.tools.tfrecord2idx import create_index

    create_index(path, index := f"{path}.{os.getpid()}.index")
    return index


def with_tfrecord(name: str, path: str, workers: int) -> Iterator[Any]:
    from tfrecord import iterator_utils, reader

    if not workers:
        records = iterator_utils.cycle(lambda: reader.tfrecord_loader(path, None))
        examples = iterator_utils.shuffle_iterator(records, SHUFFLE)
        while True:
            yield finished(name, list(islice(examples, BATCH_SIZE)))

    import torch
    from tfrecord.torch.dataset import MultiTFRecordDataset

    def collate(examples: list[dict[str, Any]]) -> dict[str, Any]:
        # As tensors, batches cross between processes in shared memory.
        return {key: torch.from_numpy(x) for key, x in finished(name, examples).items()}

    dataset = MultiTFRecordDataset(
        path + "{}", write_index(path) + "{}", {"": 1.0}, shuffle_queue_size=SHUFFLE
    )
    yield from torch.utils.data.DataLoader(
        dataset, BATCH_SIZE, num_workers=workers, collate_fn=collate
    )


def with_dali(path: str) -> Iterator[Any]:
    """The usual random-resized crop, on the CPU."""
    from nvidia.dali import fn, pipeline_def, tfrecord, types

    features = {
        "image": tfrecord.FixedLenFeature((), tfrecord.string, ""),
        "label": tfrecord.FixedLenFeature([1], tfrecord.int64, -1),
    }

    @pipeline_def(batch_size=64, num_threads=CORES, device_id=None)
    def crops() -> Any:
        x = fn.readers.tfrecord(
            path=path,
            index_path=write_index(path),
            features=features,
            random_shuffle=True,
            initial_fill=256,
        )
        images = fn.decoders.image_random_crop(x["image"], device="cpu", random_area=[0.08, 1.0])
        images = fn.resize(images, size=[224, 224], antialias=False)
        return fn.crop_mirror_normalize(
            images, dtype=types.FLOAT, scale=1 / 255, output_layout="HWC"
        ), x["label"]

    pipeline = crops()
    while True:
        yield {"image": np.asarray(pipeline.run()[0].as_tensor())}


def with_ffcv(mode: str, path: str) -> Iterator[Any]:
    """The same crop as uint8, from a file of its own that holds "raw" pixels or "jpg" files."""
    from ffcv.fields import IntField, RGBImageField
    from ffcv.fields.decoders import IntDecoder, RandomResizedCropRGBImageDecoder
    from ffcv.loader import Loader, OrderOption
    from ffcv.writer import DatasetWriter
    from tfrecord import reader

    examples = [
        (np.asarray(Image.open(io.BytesIO(x["image"])).convert("RGB")), int(x["label"][0]))
        for x in reader.tfrecord_loader(path, None)
    ]
    fields = {"image": RGBImageField(mode, jpeg_quality=90), "label": IntField()}
    converted = f"{path}.{mode}.beton"
    DatasetWriter(converted, fields, page_size=2**26, num_workers=1).from_indexed_dataset(examples)
    loader = Loader(
        converted,
        batch_size=64,
        num_workers=CORES,
        order=OrderOption.RANDOM,
        indices=np.tile(np.arange(len(examples)), 1000),  # Starting an epoch is slow.
        pipelines={
            "image": [RandomResizedCropRGBImageDecoder((224, 224))],
            "label": [IntDecoder()],
        },
    )
    while True:
        yield from ({"image": images} for images, _ in loader)


def with_grain(name: str, path: str, threads: int, workers: int) -> Iterator[Any]:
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

    source = grain.MapDataset.source(grain.sources.ArrayRecordDataSource(converted))
    dataset = source.shuffle(seed=0).repeat().batch(BATCH_SIZE, batch_fn=parsed)
    stream = dataset.to_iter_dataset(grain.ReadOptions(threads, prefetch_buffer_size=2 * threads))
    if workers:
        stream = stream.mp_prefetch(grain.multiprocessing.MultiprocessingOptions(workers))
    return iter(stream)


def examples_per_s(stream: Iterator[Any], seconds: float) -> float:
    for length in (seconds / 2, seconds):  # The first drains what was prefetched while idle.
        batches, examples, began = 0, 0, time.perf_counter()
        while (elapsed := time.perf_counter() - began) < length or batches < 4 or batches % 2:
            examples += len(next(stream)["image"])
            batches += 1
    time.sleep(8 * elapsed / batches)  # Until its buffers are full, it would slow the next entrant.
    return examples / elapsed


if __name__ == "__main__":
    who, name, path = sys.argv[1:]
    workers = CORES if who.endswith("workers") else 0
    if who == "dali":
        stream = with_dali(path)
    elif who == "ffcv":
        stream = with_ffcv(name, path)
    elif who.startswith("tfrecord"):
        stream = with_tfrecord(name, path, workers)
    else:
        from absl import flags

        flags.FLAGS.mark_as_parsed()
        stream = with_grain(name, path, CORES if who.endswith("threads") else 0, workers)
    assert np.asarray(next(stream)["image"]).dtype == (np.uint8 if who == "ffcv" else np.float32)
    print("ready", flush=True)
    for line in sys.stdin:
        print(examples_per_s(stream, float(line)), flush=True)
    if hasattr(stream, "close"):
        stream.close()  # Stops the workers.
