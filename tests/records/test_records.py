"""Framing and finding files, without any reader."""

import os

import numpy as np
import pytest
from helpers import TINY, labels, numbered, write_records

import tfrkit
from tfrkit._records.framing import ends_on_a_record, frame
from tfrkit._records.paths import find_files
from tfrkit._records.shards import open_shards

PAYLOADS = [b"first", b"", bytes(40), frame(b"a record inside a record")]


def test_frames_are_tensorflows(tmp_path):
    path = write_records(tmp_path / "x", PAYLOADS)
    assert path.read_bytes() == b"".join(map(frame, PAYLOADS))


def test_a_file_cut_at_any_byte_is_refused_or_is_a_shorter_file(tmp_path):
    path = write_records(tmp_path / "x", PAYLOADS)
    content = path.read_bytes()
    ends = list(np.cumsum([len(payload) + 16 for payload in PAYLOADS]))
    for size in range(len(content) + 1):
        path.write_bytes(content[:size])
        if size in ends:
            assert list(open_shards(path)[0].payloads()) == PAYLOADS[: ends.index(size) + 1]
        else:
            with pytest.raises(tfrkit.Error, match=r"truncated|empty"):
                list(open_shards(path)[0].payloads())


@pytest.mark.parametrize("last", [0, 1, 65_534, 65_535, 65_536, 65_537, 200_000])
def test_the_last_record_is_found_however_long(tmp_path, last):
    path = write_records(tmp_path / "x", [bytes(70_000), bytes(last)])
    assert ends_on_a_record(str(path))
    path.write_bytes(path.read_bytes() + frame(b"more")[:11])
    assert not ends_on_a_record(str(path))


def test_a_folder_gives_its_records_in_order_without_sidecars(tmp_path):
    records = [write_records(tmp_path / name, numbered(1)) for name in ("A.TFRECORD", "b", "c.dat")]
    for name in ("README", "_SUCCESS", "info.json", "b.idx", ".DS_Store", "A.TFRECORD.md5"):
        (tmp_path / name).write_text("some text, longer than a header")
    (tmp_path / "more").mkdir()
    assert find_files(tmp_path) == find_files(tmp_path / "*") == list(map(str, records))


@pytest.mark.parametrize("name", ["b.dat", "b.tfrecords", "b-00000-of-00001"])
def test_a_ruined_shard_is_not_taken_for_a_sidecar(tmp_path, name):
    write_records(tmp_path / "a.dat", numbered(1))
    (tmp_path / name).write_bytes(bytes(100))
    with pytest.raises(tfrkit.Error, match=name):
        open_shards(tmp_path)


def test_a_missing_shard_is_named_unless_the_files_are_listed(tmp_path):
    paths = [write_records(tmp_path / f"x-0000{i}-of-00003", numbered(1)) for i in (0, 2)]
    for source in (tmp_path, tmp_path / "x-*", tmp_path / "x"):
        with pytest.raises(tfrkit.Error, match="x-00001-of-00003: this shard is missing"):
            find_files(source)
    assert find_files(paths[::-1]) == list(map(str, paths[::-1]))
    assert find_files(tmp_path.glob("x-*")) == list(map(str, paths))


def test_awkward_names_are_read(tmp_path, reader, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / "run [1]").mkdir()
    write_records(tmp_path / "plain", numbered(3)).rename(tmp_path / "run [1]" / "été [a].rec")
    for source in ("~/run [1]", "~/run [1]/été [a].rec"):
        assert sorted(labels(tfrkit.load(source, TINY, reader=reader))) == [0, 1, 2]


@pytest.mark.parametrize(
    "source, words",
    [
        ("nothing-*.tfrecords", "no file matches"),
        (".", "holds no TFRecord files"),
        ("gs://bucket/file", "only local files"),
        ([], "empty"),
        ("", "source must"),
        (7, "source must"),
    ],
)
def test_sources_that_lead_nowhere(tmp_path, monkeypatch, source, words):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tfrkit.Error, match=words):
        open_shards(source)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_rather_than_waited_on(tmp_path):
    os.mkfifo(tmp_path / "pipe.tfrecords")
    for source in (tmp_path, tmp_path / "pipe.tfrecords"):
        with pytest.raises(tfrkit.Error, match="not a regular file"):
            open_shards(source)
