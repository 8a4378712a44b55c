"""`cat a.gz b.gz`, where TensorFlow can take the end of one member for the end of the file."""

import gzip

import pytest
from helpers import TINY, labels, numbered, read_records, write_records

import tfrkit

EMPTY = gzip.compress(b"")


@pytest.fixture
def halves(tmp_path):
    paths = [write_records(tmp_path / "half", numbered(100, n)).read_bytes() for n in (0, 100)]
    return [gzip.compress(content) for content in paths]


def ending_at(member, size):
    """The same member, made `size` bytes long by a file name in its header."""
    name = b"x" * (size - len(member) - 1) + b"\0"
    return member[:3] + b"\x08" + member[4:10] + name + member[10:]


@pytest.mark.parametrize("kind", ["empty between", "empty first", "join at a buffer's edge"])
def test_records_that_tensorflow_would_lose_are_an_error_with_a_cure(
    kind, halves, streaming_reader, tmp_path
):
    first, second = halves
    members = {
        "empty between": [first, EMPTY, second],
        "empty first": [EMPTY, EMPTY, first, second],
        "join at a buffer's edge": [ending_at(first, 2**18 + 4), second],
    }
    (path := tmp_path / "joined").write_bytes(b"".join(members[kind]))
    found = len(read_records(path, "GZIP"))
    assert found < 200, "TensorFlow now reads this file whole"
    with pytest.raises(tfrkit.Error, match=f"joined.*after {found} of its 200.*tfrkit repair"):
        next(iter(tfrkit.load(path, TINY, reader=streaming_reader)))
    repaired = tfrkit.repair(path, tmp_path / "repaired").path
    assert sorted(labels(tfrkit.load(repaired, TINY, reader=streaming_reader))) == list(range(200))


@pytest.mark.parametrize("ending", [b"", EMPTY], ids=["plain", "empty last"])
def test_joined_files_that_tensorflow_reads_whole_are_read(
    ending, halves, streaming_reader, tmp_path
):
    (path := tmp_path / "joined").write_bytes(b"".join(halves) + ending)
    assert sorted(labels(tfrkit.load(path, TINY, reader=streaming_reader))) == list(range(200))
    assert not [x for x in tfrkit.inspect(path).problems if "GZIP" in x["message"]]


def test_inspect_counts_every_record_and_warns_of_an_empty_member(halves, tmp_path):
    (path := tmp_path / "joined").write_bytes(EMPTY.join(halves))
    report = tfrkit.inspect(path)
    assert report.records == 200 and "one is empty" in report.problems[0]["message"]
