"""Claims that would take more memory than there is."""

import gzip
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from helpers import TINY, labels, numbered, picture_file, write_records
from PIL import Image

import tfrkit
from tfrkit import layouts
from tfrkit._records import compression
from tfrkit._records.framing import checksum, frame
from tfrkit.layouts import Layout, Raw, image_files
from tfrkit.tools.conversion import photo_files

SMALL = np.zeros((8, 8, 3), np.uint8)


def claim(length):
    return (start := struct.pack("<Q", length)) + struct.pack("<I", checksum(start))


def bomb(format, side=30_000):
    """A small file whose header claims side×side pixels."""
    data = picture_file(SMALL, format)
    if format == "png":
        header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
        return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    if format == "gif":
        return data[:6] + struct.pack("<HH", side, side) + data[10:]
    at = data.index(b"\xff\xc0") + 5
    return data[:at] + struct.pack(">HH", side, side) + data[at + 4 :]


def refusal(*arguments, **options):
    with pytest.raises(tfrkit.Error) as caught:
        list(tfrkit.load(*arguments, **options))
    return str(caught.value)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_huge_length_in_the_middle_is_refused_before_tensorflow_sees_it(pack, reader, tmp_path):
    content = (path := write_records(tmp_path / "file", numbered(50))).read_bytes()
    path.write_bytes(pack(content + claim(2**40) + content))
    said = refusal(path, TINY, reader=reader)
    assert "cannot jump" in said or ("record 50" in said and "TFRKIT_MAX_RECORD_BYTES" in said)
    problem = tfrkit.inspect(path).problems[0]
    assert problem["record"] == 50 and "TFRKIT_MAX_RECORD_BYTES" in problem["message"]


def test_a_compressed_file_is_checked_ahead_of_the_reader(streaming_reader, tmp_path):
    content = (path := write_records(tmp_path / "file", numbered(100))).read_bytes()
    path.write_bytes(gzip.compress(120 * content + claim(2**40) + content))
    assert "record 12000" in refusal(path, TINY, reader=streaming_reader, batch_size=500, threads=1)


@pytest.mark.parametrize("format", ["png", "jpeg", "gif"])
def test_a_picture_past_the_limit_is_refused_by_its_header(format, reader, tmp_path):
    files = [picture_file(SMALL)] * 3 + [bomb(format)]
    path = write_records(tmp_path / "file", [{"image/encoded_image": data} for data in files])
    said = refusal(path, layouts.domain(4, 4), reader=reader)
    assert "record 3" in said and "30000×30000" in said and "TFRKIT_MAX_PIXELS" in said


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", ["png", "jpeg", "gif"])
def test_raising_the_limit_gets_past_pillows_too(format, tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", pillows := 89_478_485)
    (path := tmp_path / f"huge.{format}").write_bytes(data := bomb(format))
    for opened in (image_files.opened(data), photo_files.opened(path)):
        with pytest.raises(tfrkit.Error, match="TFRKIT_MAX_PIXELS"), opened:
            pass
    assert pillows == Image.MAX_IMAGE_PIXELS
    monkeypatch.setenv("TFRKIT_MAX_PIXELS", "900,000,000")
    for opened in (image_files.opened(data), photo_files.opened(path)):
        Image.MAX_IMAGE_PIXELS = pillows
        with opened as picture:
            assert picture.size == (30_000, 30_000)


def test_a_tensor_that_only_claims_its_values_is_refused(reader, tmp_path):
    from tensorflow import make_tensor_proto as proto

    tensors = [proto(SMALL), proto(np.uint8(1), shape=[10**5, 10**5, 3])]
    path = write_records(tmp_path / "file", [{"x": x.SerializeToString()} for x in tensors])
    layout = Layout([Raw("x", (None, None, 3), format="tensor", resize=(2, 2))])
    assert "record 1" in refusal(path, layout, reader=reader)


def test_a_batch_that_decodes_past_the_memory_is_refused(tmp_path):
    path = write_records(tmp_path / "file", [{"image": bomb("png", 8000)}])
    assert "once decoded" in refusal(path, batch_size=10**5, epochs=None)


def test_each_limit_can_be_lowered_and_raised(reader, tmp_path, monkeypatch):
    records = [{"image": picture_file(SMALL[:side]), "label": side} for side in (2, 8)]
    path = write_records(tmp_path / "file", [records[0], records[1] | {"note": b"x" * 900}])
    layout = Layout([layouts.Encoded("image", resize=(2, 2)), layouts.Scalar("label")])
    for variable, low, high in (
        ("TFRKIT_MAX_RECORD_BYTES", 900, 2000),
        ("TFRKIT_MAX_PIXELS", 63, 64),
    ):
        monkeypatch.setenv(variable, str(low))
        said = refusal(path, layout, reader=reader)
        assert "record 1" in said and variable in said and not tfrkit.inspect(path).sound
        monkeypatch.setenv(variable, str(high))
        assert labels(tfrkit.load(path, layout, reader=reader, threads=1)) == [2, 8]
    monkeypatch.setenv(variable, "lots")
    assert "must be a whole number" in refusal(path, layout, reader=reader)


def test_a_stream_that_expands_without_end_is_refused_until_allowed(tmp_path, monkeypatch):
    monkeypatch.setattr(compression, "FREE_BYTES", 2**20)
    path = tmp_path / "file"
    path.write_bytes(gzip.compress(frame(bytes(2**18)) * 20))
    assert "TFRKIT_MAX_EXPANSION" in tfrkit.inspect(path).problems[0]["message"]
    with pytest.raises(tfrkit.Error, match="TFRKIT_MAX_EXPANSION"):
        tfrkit.repair(path, tmp_path / "new")
    monkeypatch.setenv("TFRKIT_MAX_EXPANSION", "2000")
    assert tfrkit.inspect(path).records == 20


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_DATA")
def test_inspect_refuses_them_all_under_a_memory_cap(tmp_path):
    (tmp_path / "long.tfrecord").write_bytes(gzip.compress(claim(2**30) + bytes(2**20)))
    (tmp_path / "tiny.tfrecord").write_bytes(gzip.compress(frame(b"") * 2**16) * 1000)
    write_records(tmp_path / "wide.tfrecord", [{"image": bomb("png")}])
    program = (
        "import os, resource, sys; os.environ['OPENBLAS_NUM_THREADS'] = '1'\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (2**28, 2**28))\n"
        "import tfrkit; print(tfrkit.inspect(sys.argv[1]))"
    )
    said = subprocess.check_output(
        [sys.executable, "-c", program, tmp_path], text=True, timeout=100
    )
    assert all(f"TFRKIT_MAX_{name}" in said for name in ("RECORD_BYTES", "EXPANSION", "PIXELS"))


@pytest.mark.parametrize("kind", ["plain", "last of many", "last of many, compressed"])
def test_a_huge_length_far_into_the_source_is_refused(kind, streaming_reader, tmp_path):
    content = 120 * write_records(tmp_path / "sound", numbered(100)).read_bytes()
    files = [content + claim(2**40) + content]
    files = files if kind == "plain" else [content] * 5 + files
    for number, data in enumerate(files):
        (tmp_path / f"x{number}").write_bytes(gzip.compress(data) if "compressed" in kind else data)
    said = refusal(tmp_path / "x*", TINY, reader=streaming_reader, shuffle=100, batch_size=500)
    assert f"x{len(files) - 1}, record 12000" in said and "TFRKIT_MAX_RECORD_BYTES" in said


def test_stage_times_refuse_a_huge_length_too(tmp_path):
    content = 120 * write_records(tmp_path / "x", numbered(100)).read_bytes()
    (tmp_path / "x").write_bytes(content + claim(2**40) + content)
    with pytest.raises(tfrkit.Error, match="record 12000"):
        tfrkit.bench.stages(tmp_path / "x", TINY, readers=["batch_first"])
