"""`convert` of what `load` returned."""

import math

import numpy as np
import pytest
from helpers import joined, photo
from PIL import Image

import tfrkit
from tfrkit import samples
from tfrkit.layouts import Boxes, Encoded, Layout, Mask, Scalar, Values


@pytest.mark.parametrize("name", ["mnist", "composite", "super_resolution", "large_photos"])
def test_a_raw_copy_gives_the_same_examples(name, tmp_path):
    batches = tfrkit.load(samples.path(name), split="[:25%]")
    copy = tfrkit.convert(batches, tmp_path / "raw")
    before, after = joined(batches), joined(tfrkit.load(copy.files, copy.layout))
    np.testing.assert_equal(after, before)
    assert {picture.format for picture in copy.layout.pictures} == {"raw"}
    assert copy.records == len(next(iter(before.values()))) and tfrkit.inspect(copy.files).sound


def test_a_smaller_copy_keeps_proportions_formats_masks_and_absent_labels(tmp_path):
    mask = Mask("mask", (None, None, 1), format="png")
    layout = Layout([Encoded("image", format="png"), mask, Scalar("label", default=math.nan)])
    images = [photo(80, 120), photo(160, 80), photo(20, 30)]
    examples = [{"image": x, "mask": 9 * (x[..., :1] > 128)} for x in images]
    examples[0]["label"] = 3
    tfrkit.write(tmp_path / "large", layout, examples)
    copy = tfrkit.convert(tfrkit.load(tmp_path / "large", layout), tmp_path / "new", short_side=40)
    batches = list(tfrkit.load(copy.files, copy.layout, batch_size=1, value_range="uint8"))
    for batch, image, factor in zip(batches, images, (2, 2, 1), strict=True):
        expected = np.asarray(Image.fromarray(image).reduce(factor), int)
        assert np.abs(batch["image"][0].numpy() - expected).max() <= 1
        assert batch["mask"].shape[1:3] == expected.shape[:2]
        assert set(np.unique(batch["mask"])) <= {0, 9}
    np.testing.assert_equal([float(x["label"][0]) for x in batches], [3, math.nan, math.nan])


def test_boxes_in_pixels_follow_and_keypoints_in_pixels_are_refused(tmp_path):
    boxes = Boxes("boxes", 3, key="box/{}", dtype="int64", pixels_of="image")
    features = [Encoded("image"), boxes, Values("box_labels", 3, "int64", pad=-1)]
    layout = Layout([*features, Values("keypoints", 2)])
    example = {"image": photo(80, 120), "boxes": [[20, 30, 40, 120]], "box_labels": [7]}
    (path,) = tfrkit.write(tmp_path / "large", layout, [example | {"keypoints": [50, 60]}])
    with pytest.raises(tfrkit.Error, match=r"large: .*keypoints"):
        tfrkit.convert(tfrkit.load(path, layout), tmp_path / "new", short_side=40)
    copy = tfrkit.convert(tfrkit.load(path, Layout(features)), tmp_path / "new", short_side=40)
    batch = joined(tfrkit.load(copy.files, copy.layout))
    assert batch["boxes"].tolist() == [[[0.25, 0.25, 0.5, 1], [-1] * 4, [-1] * 4]]
    assert batch["box_labels"].tolist() == [[7, -1, -1]] and batch["image"].shape[1:3] == (40, 60)


def test_a_random_crop_is_not_frozen_into_the_copy(tmp_path):
    crops = tfrkit.load(samples.path("large_photos"), resize=(64, 64), resize_mode="random_crop")
    copy = tfrkit.convert(crops, tmp_path / "smaller", short_side=75)
    assert joined(tfrkit.load(copy.files))["image"].shape == (8, 75, 100, 3)
    assert copy.layout.pictures[0].format == "jpeg"


def test_nothing_is_replaced_and_no_argument_is_ignored(tmp_path):
    batches = tfrkit.load(samples.path("large_photos"))
    (taken := tmp_path / "taken").write_text("mine")
    with pytest.raises(tfrkit.Error, match="exists"):
        tfrkit.convert(batches, taken)
    with pytest.raises(tfrkit.Error, match=r"Pass resize= .* to load"):
        tfrkit.convert(batches, tmp_path / "new", resize=(8, 8))
    assert taken.read_text() == "mine"
