"""The recipes of docs/annotations.md, on data in each format."""

import json
import re

import numpy as np
import pytest
import tensorflow as tf
from annotated import classes, feature, png, scene, written
from helpers import ROOT, joined, picture_file, read_records

import tfrkit


@pytest.fixture(scope="module")
def recipes():
    page, names = (ROOT / "docs" / "annotations.md").read_text(encoding="utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    return names


def test_coco_and_voc(recipes, tmp_path):
    for folder in ("JPEGImages", "Annotations"):
        (tmp_path / folder).mkdir()
    (tmp_path / "JPEGImages/a.jpg").write_bytes(picture_file(scene(24, 40), "jpeg"))
    box = {"image_id": 7, "bbox": [10, 6, 20, 12], "category_id": 1}
    coco = {"images": [{"id": 7, "file_name": "a.jpg"}], "annotations": [box]}
    (tmp_path / "a.json").write_text(json.dumps(coco))
    corners = "<xmin>11</xmin><ymin>7</ymin><xmax>30</xmax><ymax>18</ymax>"
    one = f"<object><name>dog</name><bndbox>{corners}</bndbox></object>"
    (tmp_path / "Annotations/a.xml").write_text(f"<a><filename>a.jpg</filename>{one}</a>")
    for examples in (
        recipes["coco_examples"](tmp_path / "a.json", tmp_path / "JPEGImages"),
        recipes["voc_examples"](tmp_path, ["cat", "dog"]),
    ):
        batch = joined(tfrkit.load(tfrkit.write(tmp_path / "out", recipes["layout"], examples)))
        assert batch["boxes"][0, 0].tolist() == [0.25, 0.25, 0.75, 0.75]
        assert batch["box_labels"][0, :2].tolist() == [1, -1]


def test_frames_instance_masks_and_volumes(recipes, tmp_path):
    def first(name, record):
        return next(iter(tf.data.Dataset.from_tensors(record).map(recipes[name]))).numpy()

    clip = {
        "image/encoded": tf.train.FeatureList(feature=[feature(picture_file(scene(), "jpeg"))] * 3)
    }
    video = tf.train.SequenceExample(feature_lists={"feature_list": clip}).SerializeToString()
    assert first("frames", video).shape == (3, 24, 40, 3)
    scan = np.arange(24, dtype="f4").reshape(2, 3, 4, 1)
    values = {
        "image/object/mask": [png(classes())] * 2,
        "image": tf.io.serialize_tensor(scan).numpy(),
    }
    (record,) = read_records(written(tmp_path / "a", [values]))
    np.testing.assert_array_equal(first("instance_masks", record)[1, ..., 0], classes())
    np.testing.assert_array_equal(first("volume", record), scan)
