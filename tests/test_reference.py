"""Against what the original pipelines gave on TensorFlow 1.15."""

from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from helpers import CASES, joined, read_records, reference, write_records

import tfrkit
from tfrkit import decode, layouts


def assert_matches(found, expected):
    assert set(found) == set(expected)
    for name in expected:
        assert found[name].dtype == np.float32
        np.testing.assert_allclose(found[name], expected[name], atol=1e-6, rtol=0, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_every_layout_gives_the_original_pixels(name, reader):
    path, layout, expected = reference(name)
    batches = tfrkit.load(path, layout, reader=reader, batch_size=3, threads=1)
    assert_matches(joined(batches), expected)


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
@pytest.mark.parametrize("name", CASES)
def test_so_do_its_compressed_shards(name, streaming_reader, compression, tmp_path):
    path, layout, expected = reference(name)
    records = read_records(path)
    for index, part in enumerate((records[:4], records[4:])):
        write_records(tmp_path / f"x-0000{index}-of-00002", part, compression)
    threads = 1 if streaming_reader == "queue" else None
    batches = tfrkit.load(tmp_path, layout, reader=streaming_reader, batch_size=3, threads=threads)
    assert_matches(joined(batches), expected)


@pytest.mark.parametrize("name", CASES)
def test_decoders_work_eagerly_and_in_anyones_map(name):
    path, layout, expected = reference(name)
    records = tf.data.TFRecordDataset(str(path))
    one = partial(decode.decode_example, layout)
    assert_matches(joined(records.map(one).batch(3)), expected)
    assert_matches(joined(records.batch(3).map(lambda x: decode.decode_batch(layout, x))), expected)
    assert_matches(joined([decode.decode_batch(layout, read_records(path))]), expected)
    first = {key: value.numpy() for key, value in one(read_records(path)[0]).items()}
    assert_matches(first, {key: value[0] for key, value in expected.items()})


def test_half_pixel_resizing_is_an_option():
    path, _, expected = reference("triplets")
    examples = map(tf.train.Example.FromString, read_records(path))
    data = b"".join(e.features.feature["image"].bytes_list.value[0] for e in examples)
    means = np.frombuffer(data, np.uint8).reshape(8, 32, 2, 32, 2, 3).mean(axis=(2, 4)) / 255
    found = joined(tfrkit.load(path, layouts.triplets(half_pixel=True)))["image"]
    np.testing.assert_allclose(found, means, atol=1e-6)
    assert np.abs(found - expected["image"]).max() > 0.1
