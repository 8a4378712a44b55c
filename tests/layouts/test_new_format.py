"""A way of storing images is a class, a decoder and its code, each in a table. This is one."""

import zlib

import numpy as np
import pytest
from helpers import joined, noise, run_program

import tfrkit
from tfrkit import tf
from tfrkit.decode.image_decoders import DECODERS
from tfrkit.layouts import Layout, Raw
from tfrkit.layouts.formats import FORMATS, RawBytes
from tfrkit.tools.inspection.feature_code import PIXEL_CODE


class Deflated(RawBytes):
    dtypes = ("uint8",)

    def size(self, picture, record):
        return self.array(picture, record).shape[:2]

    def array(self, picture, record):
        data = zlib.decompress(record[picture.key].values[0])
        return np.frombuffer(data, np.uint8).reshape(picture.shape)

    def encode(self, picture, pixels):
        return [zlib.compress(pixels.tobytes())]


def code_of_deflated(picture, value, batched):
    return PIXEL_CODE["raw"](picture, f'tf.io.decode_compressed({value}, "ZLIB")', batched)


def decode_deflated(picture, parsed):
    data = tf.io.decode_compressed(parsed[picture.key], "ZLIB")
    return DECODERS["raw"](picture, {picture.key: data})


PIXELS = noise(5, 4, 6, 3)


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.setitem(FORMATS, "deflated", Deflated())
    monkeypatch.setitem(DECODERS, "deflated", decode_deflated)
    monkeypatch.setitem(PIXEL_CODE, "deflated", code_of_deflated)
    layout = Layout([Raw("image", (4, 6, 3), format="deflated", value_range=(0, 255))])
    (path,) = tfrkit.write(tmp_path / "a", layout, [{"image": image} for image in PIXELS])
    return path, layout


def test_every_reader_reads_it(written, reader):
    batches = tfrkit.load(*written, reader=reader, batch_size=2, threads=1)
    np.testing.assert_array_equal(joined(batches)["image"], PIXELS)


def test_it_is_inspected_and_its_generated_code_reads_it(written, tmp_path):
    report = tfrkit.inspect(*written)
    assert report.sound
    np.testing.assert_array_equal(joined(run_program(report.code(), tmp_path)())["image"], PIXELS)
