"""What only the indexed reader does. It also takes every test that has the `reader` fixture."""

import ctypes
import gc
import itertools
import os
import struct
import subprocess
import sys
import tracemalloc
from itertools import islice

import numpy as np
import psutil
import pytest
import tensorflow as tf
from helpers import (
    CASES,
    TINY,
    composite_record,
    fresh_environment,
    joined,
    labels,
    numbered,
    reference,
    serialized,
    write_records,
)
from numpy.testing import assert_array_equal

import tfrkit
from tfrkit import layouts, samples
from tfrkit._load.readers.index import memory_maps, offsets, read_ahead
from tfrkit._load.readers.index.gatherer import Gatherer
from tfrkit._records.shards import open_shards
from tfrkit.layouts import Encoded, Layout, Mask, Raw, Scalar


def indexed(source, layout=TINY, **options):
    return tfrkit.load(source, layout, reader="indexed", **options)


def assert_same_as_batch_first(path, layout, **options):
    expected = list(tfrkit.load(path, layout, **options))
    for found, wanted in zip(indexed(path, layout, **options), expected, strict=True):
        assert set(found) == set(wanted)
        for name in wanted:
            assert_array_equal(found[name].numpy(), wanted[name].numpy(), strict=True)


@pytest.mark.parametrize("name", CASES)
def test_the_very_bits_of_the_other_readers(name):
    assert_same_as_batch_first(*reference(name)[:2], batch_size=3)


@pytest.mark.parametrize("seed", range(12))
def test_random_layouts_too(seed, tmp_path):
    random = np.random.default_rng(seed)
    dtype = ["uint8", "uint16", "int16", "int32", "int64", "float16", "float32", "float64"][
        seed % 8
    ]
    shape = (6, 12, int(random.integers(1, 5)))
    resize = [None, (3, 4), (5, 7), (6, 12)][seed // 3]
    size = {"resize": resize, "half_pixel": bool(resize and seed % 3 == 0)}
    sides = ("h", "w") if seed % 2 else shape[:2]
    layout = Layout(
        [
            Raw("raw", (*sides, shape[2]), dtype=dtype, value_range=(-0.3, 2.7), **size),
            Mask("mask", shape, dtype="int16", **size),
            Encoded("png", (6, 12, 3), format="png", **size),
            Scalar("text", "string"),
            Scalar("number", "int64"),
        ]
    )
    examples = [
        {
            "raw": (random.random(shape) * 200).astype(dtype),
            "mask": random.integers(-5, 900, shape).astype("int16"),
            "png": random.integers(256, size=(6, 12, 3)).astype("uint8"),
            "text": random.bytes(int(random.integers(200))) + b"\0",
            "number": int(random.integers(-(2**63), 2**63 - 1)) >> int(random.integers(64)),
        }
        for _ in range(11)
    ]
    tfrkit.write(tmp_path / "a", layout, examples, shards=1 + seed % 3)
    assert_same_as_batch_first(tmp_path / "a", layout, batch_size=4, epochs=2)


def field(number, data):
    length, head = len(data), b""
    while length > 127:
        head, length = head + bytes([length & 127 | 128]), length >> 7
    return bytes([number << 3 | 2]) + head + bytes([length]) + data


def entry(key, feature):
    return field(1, field(1, key) + field(2, feature))


def test_any_feature_order_and_any_way_of_writing_a_record(tmp_path):
    random, records = np.random.default_rng(0), []
    for number in range(3000):
        image = entry(b"image", field(1, field(1, bytes([number % 256] * 6))))
        value = struct.pack("<f", number)
        label = entry(b"label", field(2, field(1, value) if number % 7 else b"\x0d" + value))
        decoy = entry(b"imagf", field(1, field(1, b"\x0a\x05image" * int(random.integers(40)))))
        parts = [[image, label, decoy][i] for i in random.permutation(3)]
        if number % 11 == 0:  # The last of two entries with one key counts.
            parts.insert(0, entry(b"image", field(1, field(1, b"stale!"))))
        split = number % 13 == 0  # Joined messages are one message.
        records.append(b"".join(field(1, p) for p in parts) if split else field(1, b"".join(parts)))
    path = write_records(tmp_path / "a", records)
    assert labels(indexed(path)) == list(range(3000))
    assert_same_as_batch_first(path, TINY, batch_size=500)


def test_the_fast_parser_never_disagrees_with_protobufs(tmp_path):
    layout = Layout(
        [Raw("image", (2, 3, 1)), Scalar("n", "int64"), Scalar("x"), Scalar("s", "string")]
    )
    sound = serialized({"image": b"abcdef", "n": 300, "x": 1.5, "s": b"hi"})
    random, accepted = np.random.default_rng(0), 0
    for at in np.arange(len(sound)).repeat(4):
        changed = sound[:at] + random.bytes(1) + sound[at + 1 :]
        shards = open_shards(write_records(tmp_path / "a", [sound, changed, sound]))
        try:
            found = Gatherer(offsets.Index(shards, layout)).record(1)
        except tfrkit.Error as error:
            assert "record 1" in str(error)
            continue
        accepted += 1
        for key, feature in tf.train.Example.FromString(changed).features.feature.items():
            assert_array_equal(
                found[key].values, getattr(feature, feature.WhichOneof("kind")).value
            )
    assert accepted > 40


def test_every_changed_byte_and_every_cut_is_found_before_the_first_batch(tmp_path):
    path = write_records(tmp_path / "a", numbered(3))
    content = path.read_bytes()
    size = len(content) // 3
    for at in range(size, len(content)):
        flipped = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
        for damaged in (flipped, content[:at]) if at % size else (flipped,):
            path.write_bytes(damaged)
            with pytest.raises(tfrkit.Error, match=f"record {at // size} "):
                indexed(path)


def test_records_larger_than_a_block_among_small_ones(tmp_path):
    texts = [b"a", bytes(5_000_000), b"", b"b" * 70_000, b"c"]
    path = write_records(tmp_path / "a", [{"text": text} for text in texts])
    assert list(joined(indexed(path, Layout([Scalar("text", "string")])))["text"]) == texts


def test_any_shuffle_is_global_and_each_epoch_is_whole_and_new(tmp_path):
    path = write_records(tmp_path / "a", numbered(2000))
    first, second = np.reshape(labels(indexed(path, shuffle=2, seed=0, epochs=2)), (2, -1))
    assert sorted(first) == sorted(second) == list(range(2000)) and (first != second).any()
    assert abs(np.corrcoef(first, np.arange(2000))[0, 1]) < 0.1
    for threads in (1, 3):
        assert labels(indexed(path, shuffle=9, seed=0, threads=threads)) == list(first)


@pytest.mark.parametrize(
    "options", [{}, {"drop_remainder": True}, {"epochs": 3}, {"shard": (1, 3)}]
)
def test_the_length_is_the_number_of_batches(tmp_path, options):
    batches = indexed(write_records(tmp_path / "a", numbered(50)), batch_size=7, **options)
    assert len(batches) == sum(1 for _ in batches) == len(list(batches.as_dataset()))
    assert batches.as_dataset().cardinality() == len(batches)


def test_record_i_follows_the_file(tmp_path):
    paths = [write_records(tmp_path / f"{i}", numbered(5, 5 * i)) for i in range(3)]
    batches = indexed(paths, shuffle=1, epochs=None, device="CPU:1", transfer="uint8")
    records = batches.records
    assert [int(record["label"]) for record in records] == list(range(15))
    assert_array_equal(records[-2]["image"], np.full((2, 3, 1), 13 * np.float32(1 / 255)))
    assert [int(record["label"]) for record in records[4:7]] == [4, 5, 6]
    with pytest.raises(tfrkit.Error, match="no record 15"):
        records[15]
    with pytest.raises(TypeError, match="never end"):
        len(batches)
    write_records(paths[0], numbered(1, 99))
    assert len(records) == 11 and records[0]["label"] == 99


def test_records_of_mixed_sizes_can_be_fetched(tmp_path):
    path = write_records(tmp_path / "a", [composite_record(2, 4), composite_record(3, 1)])
    shapes = [x["composite"].shape for x in indexed(path, layouts.composite()).records]
    assert shapes == [(2, 4, 3), (3, 1, 3)]


@pytest.mark.parametrize("threads", [None, 1])
@pytest.mark.parametrize("name", ["super_resolution", "mnist"])
def test_a_batch_never_changes_while_anything_can_see_it(name, threads):
    options = {"batch_size": 64, "epochs": None, "shuffle": 1, "threads": threads}
    stream = iter(indexed(samples.path(name), samples.layout(name), **options))
    keepers = [
        lambda x: x,
        lambda x: x[:16],
        np.asarray,
        lambda x: tf.reshape(x, [-1]),
        tf.Variable,
    ]
    kept = []
    for keep in keepers:
        view = keep(next(stream)["image"])
        kept.append((view, np.asarray(view).copy()))
        for _ in islice(stream, 130):
            pass
    stream.close()
    gc.collect()
    for view, copy in kept:
        assert_array_equal(view, copy)


def test_a_rewrite_that_keeps_size_and_date_is_noticed(tmp_path):
    path = write_records(tmp_path / "a", numbered(50))
    batches, status = indexed(path, batch_size=2), path.stat()
    stream = iter(batches)
    next(stream)
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        write_records(path, numbered(50, 100))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(tfrkit.Error, match="changed or removed"):
        next(stream)
    assert labels(batches) == list(range(100, 150))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows refuses to cut a mapped file")
def test_a_cut_right_after_a_batch_never_kills_the_process(tmp_path):
    program = """
import os, sys, tfrkit
name, path, errors = "super_resolution", sys.argv[1], 0
for threads in [None, 1, 4] * 2:
    tfrkit.samples.grow(name, path, 10)
    options = dict(reader="indexed", batch_size=128, epochs=None, shuffle=1, threads=threads)
    stream = iter(tfrkit.load(path, tfrkit.samples.layout(name), **options))
    next(stream)
    os.truncate(path, 0)
    try:
        next(stream)
    except tfrkit.Error:
        errors += 1
print(errors)
"""
    command = [sys.executable, "-c", program, tmp_path / "a"]
    assert subprocess.check_output(command, timeout=120, env=fresh_environment()) == b"6\n"


@pytest.mark.slow
def test_a_program_that_ends_mid_pass_exits_cleanly_and_quietly():
    program = """
import tfrkit
name, streams = "super_resolution", []
turn = tfrkit.augment.flip_rotate
for options in ({}, {"augment": turn}, {"device": "CPU", "transfer": "uint8"}):
    source = tfrkit.samples.path(name), tfrkit.samples.layout(name)
    batches = tfrkit.load(*source, reader="indexed", epochs=None, **options)
    streams += [iter(batches)] + ([] if "device" in options else [iter(batches.as_dataset())])
kept = [next(stream) for stream in streams for _ in range(20)]
print(len(kept))
"""
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, capture_output=True, timeout=120, env=fresh_environment())
    assert (done.returncode, done.stdout.strip(), done.stderr) == (0, b"100", b"")


@pytest.mark.skipif(sys.platform == "win32", reason="counts file descriptors")
def test_many_shards_do_not_use_up_the_open_files(tmp_path):
    for index in range(300):
        write_records(tmp_path / f"{index:03}", numbered(2, 2 * index))
    gc.collect()
    before = psutil.Process().num_fds()
    stream = iter(indexed(tmp_path, shuffle=1))
    found = labels([next(stream)])
    assert psutil.Process().num_fds() - before <= 64
    assert sorted(found + labels(stream)) == list(range(600))
    assert psutil.Process().num_fds() <= before


def test_the_index_takes_under_100_bytes_a_record(tmp_path):
    def peak(count):
        path = tmp_path / f"{count}"
        path.write_bytes(write_records(path, numbered(1000)).read_bytes() * (count // 1000))
        tracemalloc.start()
        next(iter(indexed(path, shuffle=1)))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(220_000) - peak(20_000) < 100 * 200_000


@pytest.mark.skipif(sys.platform == "win32", reason="it has no read-ahead")
@pytest.mark.parametrize("is_cold", [True, False])
def test_records_are_asked_for_ahead_only_while_the_disk_is_in_use(tmp_path, monkeypatch, is_cold):
    asked, reads = [], itertools.count(step=int(is_cold))

    def note_first_pixels(starts, stops):
        assert (stops - starts == 6).all()
        asked.append({ctypes.string_at(start, 1)[0] for start in starts.tolist()})

    monkeypatch.setattr(read_ahead, "_disk_reads", lambda: next(reads))
    monkeypatch.setattr(read_ahead, "will_need", note_first_pixels)
    monkeypatch.setattr("tfrkit._load.readers.joining._MOST_BATCHES", 1)
    batches = indexed(write_records(tmp_path / "a", numbered(200)), batch_size=10, shuffle=1)
    delivered = [set(labels([batch])) for batch in batches]
    assert asked == (delivered if is_cold else delivered[:4])


@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's page cache")
@pytest.mark.parametrize("in_one_call", [True, False])
def test_asking_for_a_stretch_reads_it_from_the_disk(tmp_path, monkeypatch, in_one_call):
    def blocks_read_by(call):
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        before = read_ahead._disk_reads()
        call()
        return read_ahead._disk_reads() - before

    path = samples.grow("photos", tmp_path / "a", 4)
    if not blocks_read_by(path.read_bytes):
        pytest.skip("this file system has no page cache that can be emptied")
    if not in_one_call:
        monkeypatch.setattr(memory_maps, "_advised_in_one_call", lambda stretches: False)
    maps = memory_maps.MemoryMaps(open_shards(path))
    starts = maps.addresses(np.zeros(20, int)) + 100_001 * np.arange(20)
    assert blocks_read_by(lambda: memory_maps.will_need(starts, starts + 3000)) >= 20 * 3000 / 512
