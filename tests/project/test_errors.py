"""An error's fields say what its message says."""

import gzip
import pickle

import pytest
from helpers import TINY, examples, numbered, write_records

import tfrkit


def caught(call):
    with pytest.raises(tfrkit.Error) as found:
        call()
    return found.value


def test_a_record_that_does_not_fit_gives_its_file_number_and_key(reader, tmp_path):
    records = numbered(9)
    records[5]["image"] = bytes(24)
    path = write_records(tmp_path / "a. b: c.tfrecords", records)
    error = caught(lambda: list(tfrkit.load(path, TINY, reader=reader, batch_size=2)))
    assert (error.path, error.record, error.key) == (str(path), 5, "image")
    assert "holds 24 bytes" in error.cause and "Check" not in error.cause
    assert error.cure.startswith("Check the layout's") and '"float32"' in error.cure
    assert str(error) == error.args[0] == f"{path}, record 5: {error.cause} {error.cure}"


def test_a_missing_key_is_the_errors_key(tmp_path):
    path = write_records(tmp_path / "a", [{"image": bytes(6), "lable": 1.0}])
    error = caught(lambda: tfrkit.load(path, TINY))
    assert (error.record, error.key, error.cure) == (0, "label", 'Did you mean "lable"?')


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_damage_gives_its_record_and_no_key(pack, tmp_path):
    path = write_records(tmp_path / "a", numbered(4))
    path.write_bytes(pack(path.read_bytes()[:-3]))
    error = caught(lambda: list(tfrkit.load(path, TINY)))
    assert (error.path, error.record, error.key) == (str(path), 3, None)
    assert "truncated" in error.cause and "tfrkit repair" in error.cure


def test_write_gives_the_examples_number(tmp_path):
    spoiled = [*examples(2), {"image": "no", "label": 2}]
    error = caught(lambda: tfrkit.write(tmp_path / "a", TINY, spoiled))
    assert (error.path, error.record, error.key) == (str(tmp_path / "a"), 2, "image")


def test_a_bad_argument_names_no_file():
    error = caught(lambda: tfrkit.load("a", TINY, reader="indexd"))
    assert (error.path, error.record, error.key) == (None, None, None)
    assert error.cure == 'Did you mean "indexed"?'


def test_the_fields_survive_pickling(tmp_path):
    error = caught(lambda: tfrkit.load(write_records(tmp_path / "a", [{"x": 1}]), TINY))
    copy = pickle.loads(pickle.dumps(error))
    assert vars(copy) == vars(error) and str(copy) == str(error)


def test_an_error_is_still_made_from_lines_of_text():
    assert str(tfrkit.Error("one. Two", "three")) == "one. Two\nthree"


def test_the_reports_cure_is_whole_whatever_the_key_is_called(tmp_path):
    key = 'v1. "final"'
    layout = tfrkit.layouts.Layout([tfrkit.layouts.Raw(key, (2, 3, 1))])
    path = write_records(tmp_path / "a", [{key: bytes(6)}, {key: bytes(24)}])
    error = caught(lambda: list(tfrkit.load(path, layout)))
    assert error.cure.count(". ") == 1
    problems = tfrkit.inspect(path, layout).problems
    assert problems and {problem["cure"] for problem in problems} == {error.cure}
