import numpy as np
import pytest
from helpers import assert_same_batches, joined, noise, photo, picture_file, write_records
from PIL import Image

import tfrkit
from tfrkit.layouts import Boxes, Encoded, Layout, Mask, Raw, Scalar, Values

MODES = ["center_crop", "pad", "random_crop"]
SIZES = [(40, 60), (64, 32), (50, 50), (90, 30)]
SCENE = Layout(
    [
        Encoded("image", format="png"),
        Mask("mask", (None, None, 1), format="png"),
        Boxes("boxes", 4),
        Values("box_labels", 4, "int64", pad=-1),
        Values("tags", 4, "int64", pad=-1),
    ]
)
# Rows of top, left, bottom and right, in tenths. Each is painted with its label.
BOXES = np.array([[0, 0, 2, 1], [3, 3, 7, 6], [8, 7, 10, 10]]) / 10


def scene(height, width):
    mask = np.zeros((height, width), np.uint8)
    for label, box in enumerate(BOXES, start=1):
        top, left, bottom, right = np.rint(box * ([height, width] * 2)).astype(int)
        mask[top:bottom, left:right] = label
    image = np.stack([60 * mask] * 3, axis=-1)
    return {"image": image, "mask": mask, "boxes": BOXES, "box_labels": [1, 2, 3], "tags": [7, 8]}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    path = tmp_path_factory.mktemp("scenes") / "a"
    return tfrkit.write(path, SCENE, [scene(*size) for size in SIZES * 10])[0]


def load(path, layout, mode, size=(48, 48), **options):
    return tfrkit.load(path, layout, resize=size, resize_mode=mode, **options)


def one_image(tmp_path, pixels, feature, mode, size, **options):
    (path,) = tfrkit.write(tmp_path / "a", Layout([feature]), [{"image": pixels}])
    return joined(load(path, Layout([feature]), mode, size, **options))["image"] * 255


def test_a_centre_crop_and_padding_are_what_numpy_gives(tmp_path):
    pixels, raw = noise(6, 10, 3), Raw("image", (6, 10, 3))
    np.testing.assert_allclose(
        one_image(tmp_path, pixels, raw, "center_crop", (6, 6))[0], pixels[:, 2:8], 1e-6
    )
    padded = np.pad(pixels, [(2, 2), (0, 0), (0, 0)])
    np.testing.assert_allclose(one_image(tmp_path, pixels, raw, "pad", (10, 10))[0], padded, 1e-6)


@pytest.mark.parametrize("mode", MODES)
def test_masks_and_boxes_follow_the_image(scenes, mode):
    found, dropped = joined(load(scenes, SCENE, mode, seed=0)), 0
    assert found["mask"].dtype == np.int32 and set(np.unique(found["mask"])) <= {0, 1, 2, 3}
    assert np.mean(np.abs(found["image"][..., :1] * 255 - 60 * found["mask"]) < 1) > 0.9
    np.testing.assert_array_equal(found["tags"], [[7, 8, -1, -1]] * 40)
    for mask, boxes, labels in zip(found["mask"], found["boxes"], found["box_labels"], strict=True):
        count = np.count_nonzero(labels > 0)
        assert (boxes[count:] == -1).all() and (labels[count:] == -1).all()
        dropped += 3 - count
        for box, label in zip(boxes[:count], labels, strict=False):
            rows, columns, _ = np.nonzero(mask == label)
            painted = [rows.min(), columns.min(), rows.max() + 1, columns.max() + 1]
            np.testing.assert_allclose(box * 48, painted, atol=2.5)
    assert (dropped == 0) == (mode == "pad")


def test_a_box_goes_when_less_than_half_of_it_is_left(tmp_path):
    layout = Layout(
        [Raw("image", (10, 20, 1)), Boxes("boxes", 3), Values("labels", 3, "string", pad="")]
    )
    boxes = [[0, 0.1, 1, 0.35], [0, 0.15, 1, 0.4], [0.5, 0.5, 0.5, 0.5]]  # 40% and 60%; a point.
    example = {"image": noise(10, 20, 1), "boxes": boxes, "labels": ["a", "b", "c"]}
    found = joined(load(tfrkit.write(tmp_path / "a", layout, [example]), layout, "center_crop"))
    np.testing.assert_allclose(found["boxes"][0], [[0, 0, 1, 0.3], [0.5] * 4, [-1] * 4], atol=1e-6)
    assert found["labels"][0].tolist() == [b"b", b"c", b""]


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("other", ["queue", "tf_data", "indexed"])
def test_the_readers_agree_exactly(scenes, mode, other):
    options = {"seed": 3, "threads": 1, "batch_size": 16}
    assert_same_batches(
        load(scenes, SCENE, mode, reader=other, **options), load(scenes, SCENE, mode, **options)
    )


def test_the_readers_crop_alike_under_a_global_seed(scenes, reader):
    options = {"seed": 3, "threads": 1, "batch_size": 16}
    tfrkit.tf.random.set_seed(7)
    assert_same_batches(
        load(scenes, SCENE, "random_crop", reader=reader, **options),
        load(scenes, SCENE, "random_crop", **options),
    )


def test_random_crops_have_the_usual_areas_and_differ_for_each_example_and_pass(tmp_path, reader):
    rows, columns = np.mgrid[:100, :100].astype(np.uint8)
    grid = np.stack([rows, columns], axis=-1)
    layout = Layout(
        [
            Raw(n, shape, value_range=(0, 255))
            for n, shape in [("low", (50, 50, 2)), ("high", (100, 100, 2))]
        ]
    )
    path = tfrkit.write(tmp_path / "a", layout, [{"low": grid[::2, ::2], "high": grid}] * 150)
    batches = load(path, layout, "random_crop", (100, 100), reader=reader, seed=0)
    first, second = joined(batches), joined(batches)
    halved = first["high"].reshape(-1, 50, 2, 50, 2, 2).mean(axis=(2, 4))
    assert np.abs(first["low"] - halved).max() <= 1.01  # The same part of the scene.
    heights, widths = (np.ptp(first["high"], axis=(1, 2)) + 1).T
    areas = heights * widths / 100**2
    assert 0.07 < areas.min() < 0.15 and areas.max() > 0.8
    assert 0.7 < (widths / heights).min() < 0.85 and 1.2 < (widths / heights).max() < 1.43
    assert len({x.tobytes() for x in [*first["high"], *second["high"]]}) > 290


@pytest.mark.parametrize("format", ["png", "jpeg"])
@pytest.mark.parametrize("side", [64, 112, 208, 432])
def test_shrinking_is_close_to_pillows_antialiased_resize(tmp_path, format, side):
    pixels = photo(side, side + 48)
    pixels = np.where(np.arange(side)[:, None, None] % 2 & (side > 100), pixels // 2, pixels)
    feature = Encoded("image", format=format)
    (found,) = one_image(tmp_path, pixels, feature, "center_crop", (48, 48))
    expected = Image.fromarray(pixels[:, 24:-24]).resize((48, 48), Image.Resampling.BILINEAR)
    assert np.abs(found - np.asarray(expected)).mean() < 5 and found.max() <= 255


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 300, 3), (300, 2, 3)])
@pytest.mark.parametrize("mode", MODES)
def test_thin_images_are_read(tmp_path, shape, mode):
    found = one_image(tmp_path, np.full(shape, 200, np.uint8), Encoded("image"), mode, (8, 8))
    assert abs(found.max() - 200) < 2


def test_a_damaged_jpeg_is_named(tmp_path, reader):
    layout = Layout([Encoded("image"), Scalar("label")])
    jpeg = picture_file(photo(80, 80), "jpeg")
    records = [{"image": x, "label": 0.0} for x in (jpeg, jpeg, jpeg[:700])]
    with pytest.raises(tfrkit.Error, match=r"record 2.*cannot be decoded"):
        list(load(write_records(tmp_path / "a", records), layout, "center_crop", reader=reader))


@pytest.mark.parametrize(
    "mode, size, message",
    [("pad", None, "needs a size"), ("centre_crop", (8, 8), 'mean "center_crop"')],
)
def test_a_bad_mode_says_why(scenes, mode, size, message):
    with pytest.raises(tfrkit.Error, match=message):
        load(scenes, SCENE, mode, size)
