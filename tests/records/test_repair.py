"""Every cut and every changed byte of a small file, through `inspect`, `repair` and the readers."""

import gzip
import os
import zlib
from itertools import accumulate

import numpy as np
import pytest
from helpers import TINY, labels, numbered, read_records, serialized, write_records

import tfrkit
from tfrkit._records.framing import read_frames
from tfrkit._records.shards import open_shards
from tfrkit.tools import cli


@pytest.fixture
def small(tmp_path):
    """Records of several lengths. One holds a framed record, and one's length looks like ZLIB."""
    inner = write_records(tmp_path / "inner", [b"not one of ours"]).read_bytes()
    first = next(x for n in range(400) if len(x := serialized({"a": bytes(n)})) == 0x0178)
    payloads = [first, serialized({"a": inner}), serialized({"a": 3}), serialized({"a": b"last"})]
    path = write_records(tmp_path / "small", payloads)
    return path, path.read_bytes(), payloads, list(accumulate(len(x) + 16 for x in payloads))


def repaired(path):
    target = path.with_name("repaired")
    target.unlink(missing_ok=True)
    result = tfrkit.repair(path, target, progress=False)
    (shard,) = open_shards(target)
    return list(shard.payloads()), result


def read_or_refused(path):
    try:
        return [
            x for shard in open_shards(path) for _, x in read_frames(shard.path, shard.compression)
        ]
    except tfrkit.Error:
        return None


def test_a_cut_at_any_byte_is_reported_or_is_the_shorter_file(small):
    path, content, payloads, ends = small
    for cut in range(1, len(content)):
        path.write_bytes(content[:cut])
        whole, report = sum(end <= cut for end in ends), tfrkit.inspect(path, progress=False)
        damage = [x for x in report.problems if "tfrkit repair" in x["cure"]]
        assert report.records == whole, cut
        assert [x["record"] for x in damage] == [whole] * (cut not in ends), cut
        assert read_or_refused(path) == (payloads[:whole] if cut in ends else None)
        if whole:
            assert repaired(path)[0] == payloads[:whole]


def test_any_changed_byte_is_reported_and_costs_only_its_record(small):
    path, content, payloads, ends = small
    changes = np.random.default_rng(0).integers(1, 256, len(content)).tolist()
    for at, change in enumerate(changes):
        damaged = content[:at] + bytes([content[at] ^ change]) + content[at + 1 :]
        path.write_bytes(damaged)
        hit = sum(end <= at for end in ends)
        start = [0, *ends][hit]
        found = tfrkit.inspect(path, progress=False).problems
        assert [(x["record"], x["offset"]) for x in found if "repair" in x["cure"]] == [
            (hit, start)
        ]
        assert read_or_refused(path) is None
        kept, result = repaired(path)
        assert kept == payloads[:hit] + payloads[hit + 1 :], at
        assert [loss[1:5] for loss in result.lost] == [(hit, start, ends[hit] - start, 1)]
        assert path.read_bytes() == damaged


@pytest.mark.parametrize("pack", [gzip.compress, zlib.compress])
def test_a_compressed_file_cut_or_changed_anywhere_is_reported_or_unharmed(small, pack):
    path, _, payloads, _ = small
    del payloads[1]  # Where a stream turns to garbage, nothing tells a frame in a value from ours.
    packed = pack(write_records(path, payloads).read_bytes())
    for at in range(1, len(packed)):
        changed = packed[:at] + bytes([packed[at] ^ 0x55]) + packed[at + 1 :]
        for damaged in (packed[:at], changed):
            path.write_bytes(damaged)
            report = tfrkit.inspect(path, progress=False)
            harmless = not any("repair" in problem["cure"] for problem in report.problems)
            assert read_or_refused(path) == (payloads if harmless else None)
            assert damaged is changed or not harmless
            if report.records:
                kept = repaired(path)[0]
                assert kept == [x for x in payloads if x in kept] and len(kept) == report.records
    path.write_bytes(packed[:-1] + bytes([packed[-1] ^ 1]))  # Only the stream's own check fails.
    assert repaired(path)[0] == payloads


@pytest.mark.parametrize("seed", range(30))
def test_the_next_record_is_found_after_any_stretch_of_damage(seed, tmp_path):
    random = np.random.default_rng(seed)
    payloads = [random.bytes(n) for n in random.integers(1, 3000, 30)]
    content = (path := write_records(tmp_path / "file", payloads)).read_bytes()
    ends = list(accumulate(len(x) + 16 for x in payloads))
    start = int(random.integers(len(content) - 6000))
    stop = start + int(random.integers(1, 5000))
    filler = [b"", bytes(stop - start), random.bytes(400_000)][seed % 3]
    path.write_bytes(content[:start] + filler + content[stop:])
    sound = [
        x
        for x, end in zip(payloads, ends, strict=True)
        if end <= start or end - len(x) - 16 >= stop
    ]
    kept, result = repaired(path)
    assert kept == sound == read_records(result.path)
    assert result.path.stat().st_size + sum(x.bytes for x in result.lost) == path.stat().st_size


def test_the_command_says_what_was_lost_and_replaces_nothing(small, capsys):
    path, content, _, ends = small
    path.write_bytes(content[: ends[1] + 14] + b"?" + content[ends[1] + 15 :])
    os.link(path, link := path.with_name("link"))
    for target in (path, link):
        assert cli.main(["repair", str(path), "-o", str(target)]) == 1
        assert "left as it is" in capsys.readouterr().err
    assert cli.main(["repair", str(path), "-o", str(path.with_name("new"))]) == 0
    said = capsys.readouterr().out
    assert "Kept 3 records" in said and f"record 2 (bytes {ends[1]} to {ends[2] - 1})" in said


def damaged_shards(folder):
    paths = [write_records(folder / f"x-0000{i}-of-00003", numbered(5, 5 * i)) for i in range(3)]
    content = bytearray(paths[1].read_bytes())
    content[len(content) // 2] ^= 1
    paths[1].write_bytes(content)
    paths[2].write_bytes(paths[2].read_bytes()[:20])
    return paths


def test_skipping_is_opt_in_and_counted(reader, tmp_path):
    paths = damaged_shards(tmp_path)
    with pytest.warns(UserWarning, match="record 2.*Lost 1 record, and what lay in 1 damaged part"):
        batches = tfrkit.load(tmp_path, TINY, reader=reader, threads=1, skip_damaged=True)
    assert labels(batches) == labels(batches.as_dataset()) == [0, 1, 2, 3, 4, 5, 6, 8, 9]
    assert [(x.file, x.record) for x in batches.skipped] == [(str(paths[1]), 2), (str(paths[2]), 0)]
    write_records(paths[1], numbered(2))
    with pytest.raises(tfrkit.Error, match="has changed"):
        list(batches)


def test_show_skips_on_request(tmp_path, capsys):
    damaged_shards(tmp_path)
    words = ["show", str(tmp_path / "x"), "-o", str(tmp_path / "a.png"), "--layout", "2x3x1"]
    assert cli.main(words) == 1 and "tfrkit repair" in capsys.readouterr().err
    assert cli.main([*words, "--skip-damaged"]) == 0 and "Lost 1 record" in capsys.readouterr().err


def damaged_with(record, path):
    """Records 1 and 3 are corrupt, and record 6 is `record`."""
    records = [x | {"extra": 1} for x in numbered(9)]
    records[6] = record
    content = bytearray(write_records(path, records).read_bytes())
    for number in (1, 3):
        content[number * (len(serialized(records[0])) + 16) + 20] ^= 1
    path.write_bytes(content)
    return path


@pytest.mark.filterwarnings("ignore:.*Damage is skipped")
def test_after_skipping_an_error_names_the_users_file_and_its_record(reader, tmp_path):
    path = damaged_with({"image": b"short", "label": 0.0}, tmp_path / "mine")
    with pytest.raises(tfrkit.Error) as caught:
        list(tfrkit.load(path, TINY, reader=reader, skip_damaged=True))
    assert str(caught.value).startswith(f"{path}, record 6: ")


@pytest.mark.parametrize("layout", [None, "2x3x1"])
def test_after_skipping_no_message_names_the_copy(layout, tmp_path, capsys):
    path = damaged_with(numbered(1)[0], tmp_path / "mine")
    words = ["show", str(path), "-o", str(tmp_path / "a.png"), "--skip-damaged"]
    cli.main([*words, "--layout", layout] if layout else words)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) > 1 and all(str(path) in line for line in lines)


@pytest.mark.skipif(os.name != "posix", reason="Windows allows no line break in a name")
def test_a_line_break_in_a_name_is_spelled_out(tmp_path, capsys):
    path = write_records(tmp_path / "two\nlines", [{"a\nb": 1}])
    with pytest.raises(tfrkit.Error) as caught:
        tfrkit.load(path, TINY)
    assert r"two\nlines" in str(caught.value) and "\n" not in str(caught.value)
    for words in (["inspect"], ["repair", "-o", f"{path}\n2"], ["show", "-o", f"{path}.png"]):
        cli.main([*words, str(path)])
        said = "".join(capsys.readouterr())
        assert r"two\nlines" in said and "two\nlines" not in said
