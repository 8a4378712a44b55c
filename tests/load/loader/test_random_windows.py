"""`resize_mode="random_window"`. Each pixel holds its row and column, which place a window."""

from functools import partial

import numpy as np
import pytest
from helpers import assert_same_batches, joined, photo, picture_file

import tfrkit
from tfrkit import samples, tf
from tfrkit.layouts import Boxes, Encoded, Layout, Mask, Note, Raw, Scalar, Values

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
WAYS = [{"reader": "queue"}, {"reader": "tf_data"}, {"reader": "indexed"}, {"cache": True}]
SIZES = [(16, 24), (40, 27), (19, 60), (33, 33)]
PAIR = Layout([Raw("low", ("h", "w", 3)), Encoded("high", format="png"), Note("file_name")])
windows = partial(tfrkit.load, resize_mode="random_window", value_range="uint8", batch_size=5)


def places(height, width):
    rows, columns = np.mgrid[:height, :width]
    return np.stack([rows, columns, rows + columns], axis=-1).astype(np.uint8)


def pair(height, width, scale=4, name=""):
    high = places(height, width)
    low = high[: height - height % scale : scale, : width - width % scale : scale]
    return {"low": low, "high": high, "file_name": name}


@pytest.mark.parametrize("way", WAYS)
def test_a_pair_is_cut_at_its_stored_scales_from_one_place(tmp_path, way):
    files = tfrkit.write(tmp_path / "a", PAIR, [pair(*size) for size in SIZES * 6])
    load = partial(windows, files, PAIR, resize=(16, 24), seed=0, threads=1)
    found = joined(load(**way))
    assert found["high"].shape == (24, 16, 24, 3) and found["low"].shape == (24, 4, 6, 3)
    for low, high, size in zip(found["low"], found["high"], SIZES * 6, strict=True):
        top, left, _ = high[0, 0]
        np.testing.assert_array_equal(high, places(*size)[top : top + 16, left : left + 24])
        np.testing.assert_array_equal(low, high[::4, ::4])
    assert_same_batches(load(**way), load())


@pytest.mark.parametrize("cache", [False, True])
def test_every_place_is_equally_likely_and_each_pass_is_new(tmp_path, cache):
    layout = Layout([Raw("image", (6, 7, 3))])
    files = tfrkit.write(tmp_path / "a", layout, [{"image": places(6, 7)}] * 1200)
    batches = windows(files, layout, resize=(4, 4), batch_size=500, seed=0, cache=cache)
    first, second = (joined(batches)["image"][:, 0, 0, :2] for _ in range(2))
    corners, counts = np.unique(first, axis=0, return_counts=True)
    assert corners.tolist() == [[top, left] for top in range(3) for left in range(4)]
    assert counts.min() > 65 and counts.max() < 135
    assert (first == second).all(axis=1).mean() < 0.15


@pytest.mark.parametrize("cache", [False, True])
def test_masks_and_boxes_follow(tmp_path, cache):
    mask = np.zeros((40, 60, 1), np.uint8)
    mask[4:12, 6:18], mask[24:36, 36:54] = 1, 2
    boxes = np.array([[4, 6, 12, 18], [24, 36, 36, 54]]) / [40, 60, 40, 60]
    layout = Layout(
        [
            Encoded("image", format="png"),
            Mask("mask", (None, None, 1), format="png"),
            Boxes("boxes", 2),
            Values("box_labels", 2, "int64", pad=-1),
        ]
    )
    example = {"image": places(40, 60), "mask": mask, "boxes": boxes, "box_labels": [1, 2]}
    files = tfrkit.write(tmp_path / "a", layout, [example] * 40)
    found = joined(windows(files, layout, resize=(20, 30), seed=0, cache=cache))
    assert {-1, 1, 2} == set(found["box_labels"].ravel())
    for n, (top, left, _) in enumerate(found["image"][:, 0, 0]):
        np.testing.assert_array_equal(found["mask"][n], mask[top : top + 20, left : left + 30])
        kept = [x for x in (1, 2) if 2 * np.sum(found["mask"][n] == x) > np.sum(mask == x)]
        assert set(kept) <= set(found["box_labels"][n])
        for box, label in zip(found["boxes"][n], found["box_labels"][n], strict=True):
            if label > 0:
                rows, columns, _ = np.nonzero(found["mask"][n] == label)
                painted = [rows.min(), columns.min(), rows.max() + 1, columns.max() + 1]
                np.testing.assert_allclose(box * [20, 30, 20, 30], painted, atol=1e-4)


def test_a_window_of_a_jpeg_has_the_pixels_of_the_whole_file(tmp_path):
    jpeg = picture_file(photo(70, 90), "jpeg")
    layout = Layout([Encoded("image"), Scalar("label")])
    files = tfrkit.write(tmp_path / "a", layout, [{"image": jpeg, "label": 0}] * 10)
    whole = tf.io.decode_jpeg(jpeg).numpy()
    every_window = np.lib.stride_tricks.sliding_window_view(whole, (16, 16, 3))
    for found in joined(windows(files, layout, resize=(16, 16), seed=0))["image"]:
        assert (every_window == found).all(axis=(-3, -2, -1)).any()


def test_a_layout_that_resizes_gives_the_size_of_the_window():
    batch = next(iter(windows(samples.path("domain_a"), tfrkit.layouts.domain(32, 48))))
    assert batch["image"].shape == (5, 32, 48, 3)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("is_late", [False, True])
def test_a_small_image_is_named(tmp_path, monkeypatch, way, is_late):
    if is_late:
        monkeypatch.setattr("tfrkit._records.shards._FIRST_RECORDS", 1)
    examples = [*[pair(32, 32)] * 7, pair(12, 40, name="cats/tiny.png"), pair(32, 32)]
    files = tfrkit.write(tmp_path / "a", PAIR, examples)
    said = r'record 7: "high" is 12×40 \(cats/tiny.png\), which is smaller than its window of 16×16'
    with pytest.raises(tfrkit.Error, match=said):
        batches = windows(files, PAIR, resize=(16, 16), **way)
        assert is_late, "It should be found before the first batch."
        list(batches)


@pytest.mark.parametrize(
    "examples, size, said",
    [
        ([pair(32, 32)], (10, 16), "multiples of 4"),
        ([pair(32, 32)], None, "needs a size"),
        ([pair(32, 32), pair(32, 32, scale=2)], (16, 16), "record 1: .* the same whole number"),
        ([pair(32, 32) | {"low": places(20, 20)}], (16, 16), "whole number of times"),
    ],
)
def test_a_window_that_cannot_cover_the_same_pixels_says_why(tmp_path, examples, size, said):
    with pytest.raises(tfrkit.Error, match=said):
        windows(tfrkit.write(tmp_path / "a", PAIR, examples), PAIR, resize=size)
