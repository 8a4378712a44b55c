"""Bad input gets an error that names file, record and cause, through every reader."""

import gzip
import io
import os
import zlib
from itertools import islice, product
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import tensorflow as tf
from helpers import TINY, composite_record, labels, numbered, serialized, write_records
from PIL import Image

import tfrkit
from tfrkit import augment, layouts
from tfrkit._load.loader import checks
from tfrkit._records import framing
from tfrkit.layouts import Encoded, Layout, Scalar

FRAME = len(serialized(numbered(1)[0])) + 16


def message(source, layout=TINY, **options):
    with pytest.raises(tfrkit.Error) as caught:
        list(islice(tfrkit.load(source, layout, **options), 5000))
    assert "insufficient elements" not in str(caught.value)
    return str(caught.value)


@pytest.fixture
def file(tmp_path):
    return write_records(tmp_path / "bad.tfrecords", numbered(20))


@pytest.mark.parametrize("epochs", [1, None])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, zlib.compress])
@pytest.mark.parametrize(
    "extra", [5, 12, 20, FRAME - 2], ids=["header", "0", "payload", "checksum"]
)
def test_a_cut_file_never_ends_early(file, reader, extra, pack, epochs):
    file.write_bytes(pack(file.read_bytes()[: 7 * FRAME + extra]))
    said = message(file, reader=reader, epochs=epochs, batch_size=2)
    if reader == "indexed" and pack is not bytes:
        assert f"{file}: the indexed reader cannot" in said and "without compression" in said
        return
    assert f"{file}, record 7 (" in said and f"byte {7 * FRAME}" in said and "truncated" in said


@pytest.mark.parametrize("bits", [15, 31], ids=["ZLIB", "GZIP"])
def test_a_compressed_stream_cut_between_records_is_noticed(
    file, streaming_reader, bits, monkeypatch
):
    monkeypatch.setattr(checks, "_CHECKED_RECORDS", 0)  # As in a file too long to check_headers.
    packer = zlib.compressobj(wbits=bits)
    file.write_bytes(
        packer.compress(file.read_bytes()[: 7 * FRAME]) + packer.flush(zlib.Z_SYNC_FLUSH)
    )
    said = message(file, reader=streaming_reader, batch_size=2)
    assert f"{file}, record 7" in said and "cut short" in said
    with pytest.raises(tf.errors.OpError, match="record 7"):
        list(tfrkit.load(file, TINY, reader=streaming_reader, batch_size=2).as_dataset())


def test_joined_gzip_files_are_read_and_joined_zlib_files_refused(file, streaming_reader):
    content = file.read_bytes()
    file.write_bytes(2 * gzip.compress(content))
    assert len(labels(tfrkit.load(file, TINY, reader=streaming_reader))) == 40
    file.write_bytes(2 * zlib.compress(content))
    assert "more bytes follow" in message(file, reader=streaming_reader)


@pytest.mark.parametrize("offset", [2, 9, 30, FRAME - 1])
def test_a_corrupt_record_in_one_shard_of_many_is_named(tmp_path, reader, offset):
    paths = [write_records(tmp_path / f"x-0000{i}-of-00003", numbered(20)) for i in range(3)]
    content = bytearray(paths[1].read_bytes())
    content[11 * FRAME + offset] ^= 0x10
    paths[1].write_bytes(content)
    said = message(tmp_path, reader=reader, shuffle=10, epochs=None)
    assert f"{paths[1]}, record 11 (byte {11 * FRAME})" in said and "corrupt" in said


@pytest.mark.parametrize(
    "reader, pack",
    [
        *product(["queue", "tf_data", "batch_first"], [bytes, gzip.compress, zlib.compress]),
        ("indexed", bytes),
    ],
)
def test_a_changed_byte_is_reported_or_changes_no_example(file, reader, pack):
    content = pack(file.read_bytes())
    reported = 0
    for at in np.random.default_rng(0).choice(len(content), 12, replace=False):
        file.write_bytes(content[:at] + bytes([content[at] ^ 0x20]) + content[at + 1 :])
        try:
            found = labels(tfrkit.load(file, TINY, reader=reader, batch_size=2, threads=1))
        except tfrkit.Error as error:
            assert f"{file}, record " in str(error)
            reported += 1
        else:  # Such as a byte of GZIP's time stamp.
            assert found == list(range(20))
    assert reported >= 9


@pytest.mark.parametrize("at", [0, 1500])
@pytest.mark.parametrize(
    "record, words",
    [
        ({"imgae": bytes(6), "label": 1.0}, ['"image" is missing', 'Did you mean "imgae"']),
        ({"image": bytes(6), "label": b"cat"}, ['"label"', "stored as bytes", "float32"]),
        ({"image": [0.5] * 6, "label": 1.0}, ['"image"', "stored as float32"]),
        ({"image": bytes(6), "label": [1.0, 2.0]}, ['"label" holds 2 values']),
        ({"image": bytes(5), "label": 1.0}, ["5 bytes", "2×3×1 uint8 (6)"]),
        ({"image": b"", "label": 1.0}, ["0 bytes"]),
        ({"image": bytes(24), "label": 1.0}, ["24 bytes", '"float32"']),
        (b"just some text", ["not a tf.train.Example"]),
    ],
)
def test_a_record_that_does_not_fit_is_named(tmp_path, reader, record, words, at):
    path = write_records(tmp_path / "bad", [*numbered(at), record, *numbered(3)])
    said = message(path, reader=reader, batch_size=16, epochs=None)
    assert f"{path}, record {at}:" in said
    assert all(word in said for word in words), said


def test_a_whole_batch_of_double_size_is_not_taken_for_two(tmp_path, reader):
    path = write_records(tmp_path / "bad", numbered(2) + 2 * [{"image": bytes(12), "label": 0.0}])
    assert "record 2" in message(path, reader=reader, batch_size=2, threads=1)


@pytest.mark.parametrize("threads", [None, 1])
def test_mixed_sizes_of_equal_area_are_not_scrambled(tmp_path, reader, threads):
    path = write_records(tmp_path / "mixed", [composite_record(24, 32), composite_record(32, 24)])
    said = message(path, layouts.composite(), reader=reader, threads=threads)
    assert all(word in said for word in (f"{path}, record 1", "24×32", "32×24", "resize"))
    singles = tfrkit.load(path, layouts.composite(), reader=reader, batch_size=1, threads=1)
    assert [batch["composite"].shape for batch in singles] == [(1, 24, 32, 3), (1, 32, 24, 3)]
    (both,) = tfrkit.load(path, layouts.composite(resize=(8, 6)), reader=reader)
    assert both["background"].shape == (2, 8, 6, 3)


def test_a_stored_height_of_minus_one_is_no_wildcard(tmp_path, reader):
    records = [composite_record(2, 3), composite_record(2, 3) | {"image/height": -1}]
    path = write_records(tmp_path / "bad", records)
    said = message(path, layouts.composite(), reader=reader, batch_size=1)
    assert "record 1" in said and "-1×3×3" in said


def jpeg(height, width):
    file = io.BytesIO()
    pixels = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(file, "jpeg")
    return file.getvalue()


@pytest.mark.parametrize("data", [b"", b"not a picture", jpeg(64, 64)[:900]], ids=len)
def test_a_picture_that_cannot_be_decoded_is_named(tmp_path, reader, data):
    pictures = [jpeg(8, 8), jpeg(8, 9), data, jpeg(8, 8)]
    path = write_records(tmp_path / "bad", [{"image/encoded_image": x} for x in pictures])
    said = message(path, layouts.domain(4, 4), reader=reader, shuffle=3)
    assert f'{path}, record 2: "image/encoded_image"' in said


def test_jpegs_of_mixed_sizes_need_a_resize(tmp_path, reader):
    path = write_records(tmp_path / "bad", [{"image": jpeg(8, 16)}, {"image": jpeg(16, 8)}])
    said = message(path, Layout([Encoded("image")]), reader=reader)
    assert "8×16" in said and "16×8" in said


def test_numbers_stored_as_the_other_type_are_read_where_exact(tmp_path, reader):
    ints = write_records(tmp_path / "ints", [{"label": n} for n in (3, -7, 2**24 + 1)])
    floats = write_records(tmp_path / "floats", [{"label": x} for x in (3.0, -7.0, 0.5)])
    for path, dtype in ((ints, "float32"), (floats, "int64")):
        layout = Layout([Scalar("label", dtype)])
        said = message(path, layout, reader=reader)
        assert "record 2" in said and f"not exact as {dtype}" in said
        write_records(path, [{"label": n if path is ints else float(n)} for n in (3, -7)])
        (batch,) = tfrkit.load(path, layout, reader=reader, threads=1)
        assert batch["label"].dtype == dtype and batch["label"].numpy().tolist() == [3, -7]


@pytest.mark.parametrize(
    "content, words",
    [
        (b"", "empty"),
        (gzip.compress(b""), "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html>404</html>", "web page"),
        (b"PK\x03\x04" + bytes(30), "Unpack"),
        (jpeg(8, 8), "single image"),
        (b"short", "not a TFRecord"),
        (gzip.compress(b"a,b,c\n1,2,3\n4,5,6\n"), "not a TFRecord"),
    ],
    ids=range(8),
)
def test_what_is_not_a_record_file_is_called_by_its_name(file, reader, content, words):
    file.write_bytes(content)
    said = message(file, reader=reader, epochs=None)
    assert str(file) in said and words in said


def test_a_missing_file_suggests_its_neighbour(file, reader):
    said = message(file.with_suffix(".tfrecord"), reader=reader)
    assert "no such file" in said and 'Did you mean "bad.tfrecords"' in said


def test_too_few_records_for_one_whole_batch(file, reader):
    said = message(file, reader=reader, drop_remainder=True)
    assert str(file) in said and "20 records" in said and "batch of 32" in said
    said = message(file, reader=reader, drop_remainder=True, epochs=3, batch_size=61)
    assert "3 epochs of 20 records" in said


@pytest.mark.parametrize("cache", [False, True])
@pytest.mark.parametrize("shuffle", [0, 100])
def test_several_epochs_fill_batches_that_one_would_not(file, reader, cache, shuffle):
    options = {"reader": reader, "cache": cache, "shuffle": shuffle, "drop_remainder": True}
    batches = tfrkit.load(file, TINY, epochs=8, **options)
    assert len(batches) == 5 and [len(batch["label"]) for batch in batches] == [32] * 5
    assert sorted(labels(batches.as_dataset())) == sorted(8 * list(range(20)))
    assert len(labels(islice(tfrkit.load(file, TINY, epochs=None, **options), 3))) == 96


def test_a_file_rewritten_between_passes_is_read_afresh(file, reader):
    batches = tfrkit.load(file, TINY, reader=reader, threads=1)
    assert labels(batches) == list(range(20))
    write_records(file, numbered(3, 50), "" if reader == "indexed" else "GZIP")
    assert labels(batches) == [50, 51, 52]
    write_records(file, [{"other": 1}])
    for _ in range(2):
        with pytest.raises(tfrkit.Error, match="is missing"):
            list(batches)


@pytest.mark.parametrize("size", [0, 3 * FRAME + 5])
def test_a_file_cut_during_an_endless_pass_is_an_error_not_a_hang(file, reader, size):
    stream = iter(tfrkit.load(file, TINY, reader=reader, epochs=None, batch_size=2))
    next(stream)
    os.truncate(file, size)
    with pytest.raises(tfrkit.Error, match="changed or removed"):
        list(islice(stream, 5000))


@pytest.mark.parametrize(
    "options, words",
    [
        ({"shuffle": True}, "shuffle=10_000"),
        ({"shuffle": -1}, "shuffle must"),
        ({"shuffle": None}, "shuffle must"),
        ({"batch_size": 0}, "batch_size must"),
        ({"batch_size": 2.5}, "batch_size must"),
        ({"batch_size": 10**13, "epochs": None}, "Lower batch_size"),
        ({"epochs": 0}, "epochs must"),
        ({"epochs": 10**30}, "epochs must"),
        ({"threads": -1}, "threads must"),
        ({"threads": 10**6}, "threads must"),
        ({"seed": "7"}, "seed must"),
        ({"drop_remainder": "no"}, "drop_remainder must"),
        ({"reader": "tfdata"}, 'Did you mean "tf_data"'),
        ({"augment": "flip"}, "augment must"),
        ({"augment": augment.crop}, "functools.partial"),
        ({"augment": lambda batch, seed: None}, "must return the batch"),
        ({"layout": layouts.mnist}, "Call it"),
        ({"layout": 3}, "layouts.mnist()"),
        ({"resize": 224}, "resize must"),
        ({"skip_damaged": "yes"}, "skip_damaged must"),
    ],
)
def test_nonsense_arguments(file, reader, options, words):
    assert words in message(file, **{"reader": reader, **options})


def test_a_batch_size_beyond_the_data_gives_one_batch(file, reader):
    for size in (10**8, 10**13):
        (batch,) = tfrkit.load(file, TINY, reader=reader, batch_size=size)
        assert len(batch["label"]) == 20


def test_a_failing_augmentation_is_not_blamed_on_the_file(file, reader):
    def divide(batch, seed):
        return {"label": tf.debugging.check_numerics(1 / batch["label"], "one over zero")}

    said = message(file, reader=reader, augment=divide)
    assert said.startswith("augment failed") and "one over zero" in said


def test_a_buffer_that_will_not_fit_is_refused_before_it_fills(
    tmp_path, streaming_reader, monkeypatch
):
    path = write_records(tmp_path / "big", numbered(500))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=100 * FRAME))
    with pytest.raises(tfrkit.Error, match="shuffle buffer of 400 records") as caught:
        tfrkit.load(path, TINY, reader=streaming_reader, shuffle=400)
    buffer = int(caught.value.cure.split("=")[1].split()[0])
    assert len(labels(tfrkit.load(path, TINY, reader=streaming_reader, shuffle=buffer))) == 500


def test_terminal_escapes_from_a_file_stay_text(tmp_path):
    said = message(write_records(tmp_path / "bad", [{"\x1b[2Jkey": 1}]))
    assert "\x1b" not in said and r"\x1b[2Jkey" in said


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_the_first_batch_does_not_wait_for_the_whole_file(
    tmp_path, streaming_reader, compression, monkeypatch
):
    path = write_records(tmp_path / "large", numbered(5000), compression)
    monkeypatch.setattr(checks, "_CHECKED_RECORDS", 100)
    read_frames, seen = framing.read_frames, []

    def counting(*arguments, **options):
        for item in read_frames(*arguments, **options):
            seen.append(item)
            yield item

    monkeypatch.setattr(framing, "read_frames", counting)
    next(iter(tfrkit.load(path, TINY, reader=streaming_reader, shuffle=100, threads=2)))
    assert 0 < len(seen) < 3000
