"""What `inspect` counts, finds and prints."""

import gzip
import json
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
import tensorflow as tf
from helpers import TINY, noise, numbered, picture_file, run_program, serialized, write_records

import tfrkit
from tfrkit.tools import cli

RGB = noise(24, 32, 3)
JPEG, PNG = picture_file(RGB, "jpeg"), picture_file(RGB)


def problems(source, layout=None):
    found = tfrkit.inspect(source, layout).problems
    assert all(problem["cure"] and problem["cure"] in problem["message"] for problem in found)
    return [(x["severity"], [p["record"] for p in x["places"]], x["message"]) for x in found]


def test_every_shard_is_counted_and_every_feature_described(tmp_path):
    for index, compression in enumerate(["", "GZIP", "ZLIB"]):
        records = [
            {"image": PNG, "label": i % 2, "tags": [b"ab"] * (i + 1)} for i in range(index + 2)
        ]
        write_records(tmp_path / f"A é [x]-0000{index}-of-00003.GZ", records, compression)
    (tmp_path / "dataset_info.json").write_text("{}")
    report = tfrkit.inspect(tmp_path)
    files = [(file["compression"], file["records"]) for file in report.files]
    assert files == [(None, 2), ("GZIP", 3), ("ZLIB", 4)] and report.records == 9
    tags, image = report.features["tags"], report.features["image"]["image"]
    assert (tags["type"], tags["present"], tags["lengths"], tags["bytes"]) == (
        "bytes",
        9,
        [1, 4],
        [2, 2],
    )
    assert (image["encoding"], image["shape"], image["kinds"]) == (
        "png",
        [24, 32, 3],
        {"RGB PNG": 9},
    )
    assert report.labels["counts"] == {"0": 5, "1": 4} and report.sound


def test_a_missing_shard_is_named_and_the_others_are_read(tmp_path):
    for index in (0, 2):
        write_records(tmp_path / f"x-0000{index}-of-00003", numbered(4))
    report = tfrkit.inspect(tmp_path)
    (problem,) = report.problems
    assert problem["file"].endswith("x-00001-of-00003") and "missing" in problem["message"]
    assert report.records == 8 and not report.sound


def test_damage_has_its_file_record_and_offset_and_reading_goes_on(tmp_path, capsys):
    paths = [write_records(tmp_path / f"x-0000{i}-of-00002", numbered(20)) for i in range(2)]
    content, size = bytearray(paths[1].read_bytes()), paths[1].stat().st_size // 20
    content[7 * size + 20] ^= 1
    content[12 * size + 1] ^= 1
    paths[1].write_bytes(content[:-3])
    assert cli.main(["inspect", str(tmp_path), "--json"]) == 1
    facts = json.loads(capsys.readouterr().out)
    assert [file["records"] for file in facts["files"]] == [20, 17]
    found = [(x["severity"], x["file"], x["record"], x["offset"]) for x in facts["problems"]]
    assert found == [("error", str(paths[1]), n, n * size) for n in (7, 12, 19)]
    assert all("tfrkit repair" in problem["cure"] for problem in facts["problems"])


@pytest.mark.parametrize(
    "content, words",
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\xef\xbb\xbf\n<!DOCTYPE html><html>404</html>", "web page"),
        (b"PK\x03\x04" + bytes(30), "Unpack"),
        (gzip.compress(b"data/" + bytes(252) + b"ustar" + bytes(600)), "tar archive"),
        (JPEG, "single image"),
        (b"short", "not a TFRecord"),
        (b"a,b,c\n1,2,3\n4,5,6\n" * 9, "not a TFRecord"),
        (gzip.compress(b"a,b,c\n1,2,3\n4,5,6\n" * 9), "not a TFRecord"),
    ],
    ids=range(8),
)
def test_every_command_calls_an_impostor_by_its_name(content, words, tmp_path, capsys):
    path = tmp_path / "a.tfrecord"
    path.write_bytes(content)
    for command in (
        ["inspect"],
        ["show", "-o", "a.png"],
        ["bench", "--out", "a"],
        ["repair", "-o", "a"],
    ):
        command = [str(tmp_path / x) if x in ("a", "a.png") else x for x in command]
        assert cli.main([*command, str(path)]) == 1
        said = " ".join("".join(capsys.readouterr()).split())
        assert words in said or (command[0] == "repair" and "no sound record" in said)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "payload, kind, words",
    [
        (b"plain words", "other", "text"),
        (tf.compat.v1.Event(wall_time=1.7e9, step=3).SerializeToString(), "other", "event log"),
        (tf.compat.v1.NodeDef(name="a", op="Add").SerializeToString(), "other", "another protocol"),
        (tf.io.serialize_tensor(RGB).numpy(), "other", "serialized tensor"),
        (JPEG, "other", "bare image"),
        (
            tf.train.SequenceExample(
                feature_lists={
                    "feature_list": {
                        "x": tf.train.FeatureList(feature=[{"int64_list": {"value": [1]}}])
                    }
                }
            ).SerializeToString(),
            "SequenceExample",
            "SequenceExample",
        ),
    ],
    ids=range(6),
)
def test_another_payload_is_described_for_what_it_is(payload, kind, words, tmp_path):
    report = tfrkit.inspect(path := write_records(tmp_path / "file", [payload] * 2))
    assert (report.payload, report.records, report.sound) == (kind, 2, True)
    assert words in " ".join(str(report).split())
    for layout in (None, TINY):
        with pytest.raises(tfrkit.Error, match=words):
            tfrkit.load(path, layout)


def test_bad_pictures_are_counted_and_listed(tmp_path):
    bad_sum = PNG[:-20] + bytes([PNG[-20] ^ 1]) + PNG[-19:]
    files = [JPEG] * 100
    files[3], files[70], files[80], files[90], files[95] = b"", JPEG[:700], b"junk", bad_sum, b""
    files[5] = files[6] = picture_file(RGB, "jpeg", "CMYK")
    blank, broken, odd = problems(write_records(tmp_path / "file", [{"image": x} for x in files]))
    assert blank[:2] == ("error", [3, 95]) and "no bytes" in blank[2]
    assert broken[:2] == ("error", [70, 80, 90]) and "3 records in all" in broken[2]
    assert odd[:2] == ("warning", [5, 6]) and "CMYK JPEG" in odd[2]


@pytest.mark.parametrize("at", [0, 100])
@pytest.mark.parametrize(
    "change, severity, words",
    [
        ({"image": bytes(783)}, "error", "783 bytes"),
        ({"image": [bytes(784)] * 2}, "error", "2 values"),
        ({"label": None}, "warning", '"label" is missing'),
        ({"image": None}, "error", '"image" is missing'),
        (b"a stray line", "error", "not a tf.train.Example"),
    ],
    ids=range(5),
)
def test_one_odd_record_is_named_wherever_it_is(change, severity, words, at, tmp_path):
    records = [{"image": bytes(784), "label": 1.0}] * 120
    odd = (
        change
        if isinstance(change, bytes)
        else {k: v for k, v in (records[0] | change).items() if v}
    )
    records[at] = odd
    (found,) = problems(write_records(tmp_path / "file", records))
    assert found[:2] == (severity, [at]) and words in found[2]


def test_a_type_that_changes_and_a_nan_are_found(tmp_path):
    records = [
        {"a": 1, "b": 0.5},
        {"a": 1.0, "b": float("nan")},
        {"a": 2, "b": [float("inf"), 2.0]},
    ]
    report = tfrkit.inspect(path := write_records(tmp_path / "file", records))
    changed, nan = problems(path)
    assert changed[:2] == ("error", [1]) and "NaN" in nan[2]
    json.dumps(report.as_dict(), allow_nan=False)


def test_a_given_layout_is_checked_against_every_record(tmp_path):
    records = [*numbered(80), {"image": bytes(6), "lable": 1.0}, *numbered(3)]
    found = problems(write_records(tmp_path / "file", records), TINY)
    assert found[0][:2] == ("error", [80]) and 'Did you mean "lable"' in found[0][2]


@pytest.mark.parametrize(
    "labels, buffer",
    [
        (np.arange(1000) // 100, 1000),
        (np.arange(1000) // 20 % 5, 100),
        (np.arange(1000) % 10, None),
        (np.random.default_rng(0).permutation(1000) // 100, None),
        (np.random.default_rng(0).permutation(1000) // 990, None),
        (np.arange(1000), None),
    ],
    ids=range(6),
)
def test_sorted_labels_get_the_buffer_that_mixes_them(labels, buffer, tmp_path):
    path = write_records(tmp_path / "file", [{"label": int(n)} for n in labels])
    report = tfrkit.inspect(path)
    assert report.labels["mixing_buffer"] == buffer
    assert [f"shuffle={buffer}" in x["message"] for x in report.problems] == [True] * bool(buffer)


def test_text_from_a_file_stays_text(tmp_path, capsys):
    nasty = "<script>$x^$\x1b[2J=1+1\\(y\\)"
    record = {nasty: PNG, "label": nasty.encode(), "note": b"<img src=x>"}
    path = write_records(tmp_path / "<b>\x1b[2J", [record, {nasty: PNG}, serialized(record)])
    report = tfrkit.inspect(path)
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(report._repr_html_())
    assert "script" not in dict(tags) and "<script>$x^$" in "".join(texts)
    assert not any(text.count("$") > 1 or "\\(" in text for text in texts)
    assert [x["src"][:10] for tag, x in tags if tag == "img"] == ["data:image"] * 3
    for words in ([], ["--json"], ["--code"]):
        assert cli.main(["inspect", str(path), *words]) == 0
    assert cli.main(["show", str(path), "-o", str(tmp_path / "a.png")]) == 0
    assert "\x1b" not in "".join(capsys.readouterr())


def test_the_command_does_without_tensorflow(tmp_path):
    path = write_records(tmp_path / "file", [{"image": JPEG}])
    program = (
        "import sys, tfrkit.tools.cli\n"
        "assert not tfrkit.tools.cli.main(['inspect', '--code', sys.argv[1]])\n"
        "tfrkit.inspect(sys.argv[1])._repr_html_(), tfrkit.repair, tfrkit.convert\n"
        "assert not {'tensorflow', 'matplotlib', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, path], check=True, timeout=60)


@pytest.mark.parametrize("words", [[], ["x", "--json", "--code"], ["x", "--resize", "9x9"]])
def test_bad_usage_exits_with_2(words):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["inspect", *words])


def test_a_key_that_appears_late_is_missing_from_every_record_before(tmp_path):
    records = [{"a": 1}] * 70 + [{"a": 1, "b": 2}, {"a": 1}]
    (found,) = problems(write_records(tmp_path / "file", records))
    assert found[1] == [*range(70), 71]


def test_a_quick_inspection_leaves_no_progress_bar(tmp_path, capsys):
    tfrkit.inspect(write_records(tmp_path / "a", numbered(3)), progress=True)
    assert capsys.readouterr().err.rpartition("\r")[2].strip() == ""


@pytest.mark.slow
@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_the_exported_code_keeps_splits_apart_and_its_lines_feed_fit(tmp_path, compression):
    (folder := tmp_path / "data").mkdir()
    write_records(folder / "test.tfrecords", numbered(3, 20), compression)
    write_records(folder / "train-0.tfrecords", numbered(3))
    write_records(folder / "train-1.tfrecords", numbered(2, 3))
    write_records(folder / "val.tfrecords", numbered(2, 10))
    code = tfrkit.inspect(folder, TINY).code()
    make_dataset = run_program(code, tmp_path)
    for options, expected in [({}, range(5)), ({"split": "test"}, range(20, 23))]:
        assert next(iter(make_dataset(**options)))["label"].numpy().tolist() == list(expected)

    model = tf.keras.Sequential([tf.keras.layers.Flatten(), tf.keras.layers.Dense(1)])
    model.compile("sgd", "mae")
    lines = [line[6:] for line in code.splitlines() if line.startswith("#     ")]
    exec("\n".join(lines), make_dataset.__globals__ | {"model": model})
    assert len(model.history.history["val_loss"]) == 10
