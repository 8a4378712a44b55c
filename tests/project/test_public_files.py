"""Files that other people wrote, against their manifest and TensorFlow's own reader."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_same_batches, joined, read_records, run_program

import tfrkit
from tfrkit.tools import cli

FOLDER = Path(os.environ.get("TFRKIT_PUBLIC_RECORDS", "absent"))
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="needs TFRKIT_PUBLIC_RECORDS")
FILES = json.loads((FOLDER / "manifest.json").read_text()) if FOLDER.is_dir() else []


def each(wanted=lambda entry: True):
    entries = [entry for entry in FILES if wanted(entry)]
    return pytest.mark.parametrize("entry", entries, ids=lambda entry: entry["file"])


def knowable(entry):
    return any(image["first_shape"] for image in entry["images"].values())


@each()
def test_inspect_gives_the_manifests_values(entry, capsys):
    assert cli.main(["inspect", str(FOLDER / entry["file"]), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    features, (file,) = facts["features"], facts["files"]
    assert (facts["records"], facts["payload"]) == (entry["records"], entry["payload"])
    assert (file["records"], file["compression"]) == (entry["records"], entry["compression"])
    assert {key: x["type"] for key, x in features.items()} == entry["features"]
    assert [k for k, x in features.items() if x["feature_list"]] == entry.get("feature_lists", [])
    images = {key: x["image"] for key, x in features.items() if x["image"]}
    found = {k: {"encoding": x["encoding"], "first_shape": x["shape"]} for k, x in images.items()}
    assert found == entry["images"]


@each(knowable)
def test_a_bare_path_is_loaded_as_tensorflow_decodes_it(entry, reader):
    path, (key,) = FOLDER / entry["file"], entry["images"]
    batches = tfrkit.load(path, reader=reader, batch_size=1, threads=1)
    for batch, record in zip(batches, read_records(path), strict=True):
        (data,) = tf.train.Example.FromString(record).features.feature[key].bytes_list.value
        np.testing.assert_allclose(batch["image"][0], tf.io.decode_image(data, 3) / 255, atol=1e-6)


@each(lambda entry: entry["images"])
def test_it_is_drawn_and_its_code_gives_the_batches_of_load(entry, tmp_path):
    path = FOLDER / entry["file"]
    layout = None if knowable(entry) else tfrkit.inspect(path).candidates[0]
    flags = ["--layout", layout] if layout else []
    assert cli.main(["show", str(path), "-o", str(tmp_path / "a.png"), *flags]) == 0
    report = tfrkit.inspect(path, layout)
    size = 1 if report.layout.of_any_size else 32
    mine = tfrkit.load(path, layout, batch_size=size)
    assert_same_batches(run_program(report.code(), tmp_path)(), mine)


@each(lambda entry: not entry["images"])
def test_a_file_without_pictures_is_described_for_what_it_is(entry):
    words = {"Example": "no image", "other": "not tf.train.Examples", "empty": "empty"}
    path = FOLDER / entry["file"]
    for use in (tfrkit.load, lambda path: tfrkit.inspect(path).code()):
        with pytest.raises(tfrkit.Error, match=words.get(entry["payload"], "SequenceExample")):
            use(path)


def test_the_boxes_are_those_of_the_record(reader):
    path = FOLDER / "detect_boxes.tfrecord"
    stored = tf.train.Example.FromString(read_records(path)[0]).features.feature
    corners = [
        stored[f"image/object/bbox/{c}"].float_list.value for c in ["ymin", "xmin", "ymax", "xmax"]
    ]
    (batch,) = tfrkit.load(path, reader=reader)
    assert batch["boxes"][0, :3].numpy().T.tolist() == list(map(list, corners))
    assert batch["box_labels"][0, :4].numpy().tolist() == [3, 4, 0, -1]


def test_mixed_sizes_are_resized_on_request_and_for_a_race():
    shards = FOLDER / "imagenet_fake-*"
    with pytest.raises(tfrkit.Error, match=r"mixed sizes.*resize="):
        list(tfrkit.load(shards))
    assert joined(tfrkit.load(shards, resize=(8, 6)))["image"].shape == (128, 8, 6, 3)
    with pytest.warns(UserWarning, match="are resized to 224×224"):
        table = tfrkit.benchmark(shards, batch_size=4, repeats=1, seconds=0.01, devices=["CPU"])
    assert set(table["examples_compared"]) == {128}
