"""The one convention of `load(resize=)`, and the cache's crops, which OpenCV makes."""

import tracemalloc

import numpy as np
import pytest
import tensorflow as tf
from helpers import (
    assert_same_batches,
    joined,
    noise,
    photo,
    picture_file,
    run_program,
    run_python,
    write_records,
)
from PIL import Image

import tfrkit
from tfrkit import layouts, samples, views
from tfrkit._load.readers.hand_over import Buffers
from tfrkit.layouts import Boxes, Encoded, Layout, Mask, Raw, Values

SIZED_BY_KEYS = ("height", "width", 3)
FEATURES = {
    "jpeg": Encoded("image"),
    "png": Encoded("image", format="png"),
    "raw": Raw("image", SIZED_BY_KEYS),
}


def written(tmp_path, feature, images):
    layout = Layout([feature])
    (path,) = tfrkit.write(tmp_path / feature.format, layout, [{"image": x} for x in images])
    return path, layout


def levels(path, layout, **options):
    return joined(tfrkit.load(path, layout, value_range=(0, 255), **options))["image"]


def psnr(found, expected):
    return 10 * np.log10(255**2 / np.mean(np.square(found - np.asarray(expected, float))))


@pytest.mark.parametrize("mode", ["stretch", "center_crop", "pad"])
@pytest.mark.parametrize("side", [13, 20, 31])
def test_every_mode_has_half_pixel_centres(tmp_path, mode, side):
    pixels = noise(24, 24, 3)
    path, layout = written(tmp_path, FEATURES["png"], [pixels])
    found = levels(path, layout, resize=(side, side), resize_mode=mode)
    np.testing.assert_allclose(found[0], tf.image.resize(pixels, (side, side)), atol=1e-3)


def test_a_layout_keeps_its_own_convention_until_load_is_given_a_size(tmp_path, reader):
    pixels = noise(24, 24, 3)
    path, layout = written(tmp_path, Raw("image", (24, 24, 3), resize=(6, 6)), [pixels])
    np.testing.assert_array_equal(levels(path, layout, reader=reader)[0], pixels[::4, ::4])
    means = pixels.reshape(6, 4, 6, 4, 3).mean(axis=(1, 3))
    found = levels(path, layout, reader=reader, resize=(6, 6))
    np.testing.assert_allclose(found[0], means, atol=1e-3)


def test_the_indexed_reader_resizes_a_large_batch_in_parts(tmp_path):
    images = noise(9, 400, 400, 3)  # Four make a part.
    path, layout = written(tmp_path, FEATURES["raw"], images)
    found = levels(path, layout, reader="indexed", batch_size=9, resize=(300, 210))
    np.testing.assert_allclose(found, tf.image.resize(images, (300, 210)), atol=1e-3)


def test_a_named_layout_follows_the_convention_too():
    path = samples.path("domain_a")
    plain = Layout([Encoded("image", key="image/encoded_image")])
    np.testing.assert_array_equal(
        *(levels(path, layout, resize=(50, 70)) for layout in (layouts.domain(), plain))
    )


@pytest.mark.parametrize("storage", FEATURES)
@pytest.mark.parametrize(
    "way",
    [
        {},
        {"reader": "indexed"},
        {"resize_mode": "center_crop"},
        {"resize_mode": "random_crop", "seed": 0},
        {"resize_mode": "random_crop", "seed": 0, "cache": True},
    ],
    ids=str,
)
def test_fine_stripes_shrink_to_grey(tmp_path, storage, way):
    stripes = np.zeros((400, 400, 3), np.uint8)
    stripes[:, ::2] = 255
    path, layout = written(tmp_path, FEATURES[storage], [stripes] * 4)
    assert np.abs(levels(path, layout, resize=(13, 13), **way) - 127.5).max() < 20


@pytest.mark.parametrize("storage", FEATURES)
@pytest.mark.parametrize("stored", [(150, 200), (301, 403), (1000, 1300), (100, 900)])
def test_stretching_is_close_to_pillow(tmp_path, storage, stored):
    pixels = photo(*stored)
    path, layout = written(tmp_path, FEATURES[storage], [pixels])
    expected = Image.fromarray(pixels).resize((112, 96), Image.Resampling.BILINEAR)
    assert psnr(levels(path, layout, resize=(96, 112))[0], expected) > 30


@pytest.mark.parametrize("storage", FEATURES)
def test_the_readers_and_the_generated_code_agree(tmp_path, storage):
    # The first batch has one size, and the second has several.
    sizes = [(90, 120), (90, 120), (300, 410), (35, 200), (20, 20)]
    path, layout = written(tmp_path, FEATURES[storage], [photo(*size) for size in sizes])
    options = {"resize": (30, 40), "batch_size": 2}
    expected = list(tfrkit.load(path, layout, **options))
    for reader in ("queue", "tf_data", "indexed"):
        found = tfrkit.load(path, layout, reader=reader, threads=1, **options)
        assert_same_batches(found, expected)
    program = run_program(tfrkit.inspect(path).code(resize=(30, 40)), tmp_path)
    assert_same_batches(program(batch_size=2), tfrkit.load(path, **options))


@pytest.mark.parametrize("stored", [(200, 210), (203, 317), (900, 1001), (2100, 2000)])
def test_a_reduced_jpeg_is_cut_at_the_very_same_place(tmp_path, stored):
    waves = [127.5 + 100 * np.sin(np.arange(side) * 25 / max(stored)) for side in stored]
    image = np.rint((waves[0][:, None] + waves[1]) / 2).astype(np.uint8)[..., None].repeat(3, 2)
    options = {"resize": (24, 24), "resize_mode": "random_crop", "seed": 0}
    found, expected = (
        levels(*written(tmp_path, FEATURES[x], [image] * 8), **options) for x in ("jpeg", "png")
    )
    assert np.abs(found - expected).mean(axis=(1, 2, 3)).max() < 1.5


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (16, 16), (8, 3)])
@pytest.mark.parametrize("mode", ["stretch", "pad", "random_crop"])
def test_a_reduced_jpeg_gets_no_dark_edge(tmp_path, size, mode):
    sides = np.random.default_rng(0).integers(1, 300, (40, 2)).tolist()
    images = [np.full((*side, 3), 255, np.uint8) for side in [*sides, (2, 2), (32, 32), (128, 128)]]
    path, layout = written(tmp_path, FEATURES["jpeg"], images)
    found = levels(path, layout, resize=size, resize_mode=mode)
    assert found.max() <= 255
    assert (
        found[:, (size[0] - 1) // 2, (size[1] - 1) // 2] if mode == "pad" else found
    ).min() > 254


def places(height, width):
    """An image whose pixels hold their own row and column."""
    return np.stack(np.mgrid[:height, :width], axis=-1).astype(np.float32)


@pytest.mark.parametrize("mode", ["random_crop", "random_window"])
@pytest.mark.parametrize("sizes", [[(60, 80)], [(60, 80), (250, 190), (17, 300)]])
def test_a_cache_cuts_the_same_windows(tmp_path, mode, sizes):
    layout = Layout(
        [
            Raw("image", ("height", "width", 2), dtype="float32"),
            Mask("mask", ("height", "width", 1)),
            Boxes("boxes", 2),
            Values("box_labels", 2, "int64", pad=-1),
        ]
    )
    boxes = {"boxes": [[0.1, 0.1, 0.4, 0.4], [0.4, 0.4, 0.6, 0.6]], "box_labels": [1, 2]}
    examples = [{"image": places(*x), "mask": noise(*x, 1)} | boxes for x in sizes * 7]
    path = tfrkit.write(tmp_path / "a", layout, examples)
    options = {"resize": (16, 16), "resize_mode": mode, "seed": 2, "batch_size": 5, "epochs": 3}
    cached, plain = (joined(tfrkit.load(path, layout, cache=x, **options)) for x in (True, False))
    found, expected = cached.pop("image"), plain.pop("image")
    # The centres lie within half a stored pixel, and no pixel is half a pixel of the result away.
    np.testing.assert_allclose(found.mean(axis=(1, 2)), expected.mean(axis=(1, 2)), atol=0.51)
    steps = np.ptp(expected, axis=(1, 2), keepdims=True) / 15
    assert (np.abs(found - expected) <= steps / 2).all()
    assert_same_batches([cached], [plain])


@pytest.mark.parametrize(
    "dtype, channels",
    [
        ("uint8", 1),
        ("uint8", 4),
        ("uint8", 9),
        ("uint16", 3),
        ("int16", 1),
        ("int32", 2),
        ("float16", 3),
        ("float32", 6),
        ("float64", 3),
    ],
)
def test_a_cache_crops_every_type_and_number_of_channels(tmp_path, dtype, channels):
    images = [noise(20, 24, channels, dtype=dtype, seed=seed) for seed in range(6)]
    path, layout = written(tmp_path, Raw("image", (20, 24, channels), dtype=dtype), images)
    options = {"resize": (16, 18), "resize_mode": "random_crop", "seed": 0}
    cached, plain = (joined(tfrkit.load(path, layout, cache=x, **options)) for x in (True, False))
    level = 1e-3 if "float" in dtype else 1 / layout.pictures[0].white
    np.testing.assert_allclose(cached["image"], plain["image"], atol=level, strict=True)


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (500, 1), (3, 900)])
def test_a_cache_crops_thin_images(tmp_path, shape):
    path, layout = written(tmp_path, FEATURES["png"], [np.full((*shape, 3), 99, np.uint8)] * 5)
    found = levels(path, layout, resize=(8, 8), resize_mode="random_crop", cache=True)
    np.testing.assert_allclose(found, np.full((5, 8, 8, 3), 99))


@pytest.mark.parametrize("mode", ["stretch", "random_crop"])
@pytest.mark.parametrize("cache", [False, True])
def test_a_mask_in_a_jpeg_gets_no_new_colours(tmp_path, mode, cache):
    data = picture_file(noise(16, 16, 3).repeat(8, 0).repeat(8, 1), "jpeg")
    path = write_records(tmp_path / "a", [{"mask": data}])
    options = {"resize": (9, 9), "resize_mode": mode, "cache": cache, "value_range": "uint8"}
    layout = Layout([Encoded("mask")])
    whole = joined(tfrkit.load(path, layout, value_range="uint8"))["mask"]
    found = joined(tfrkit.load(path, layout, **options))["mask"]
    assert set(map(tuple, found.reshape(-1, 3))) <= set(map(tuple, whole.reshape(-1, 3)))


@pytest.mark.parametrize("mode", ["stretch", "random_crop"])
def test_a_cache_keeps_the_classes_of_a_16_bit_png(tmp_path, mode):
    masks = [np.full((9, 9), number, np.uint16) for number in (3, 300)]
    path = write_records(tmp_path / "a", [{"mask": picture_file(mask)} for mask in masks])

    def cached(dtype):
        layout = Layout([Mask("mask", (None, None, 1), format="png", dtype=dtype)])
        return joined(tfrkit.load(path, layout, resize=(4, 4), resize_mode=mode, cache=True))

    with pytest.raises(tfrkit.Error, match=r'class number 300.*dtype="uint16"'):
        cached("uint8")
    assert cached("uint16")["mask"][:, 0, 0, 0].tolist() == [3, 300]


def test_images_of_mixed_sizes_leave_no_buffers_behind():
    buffers = Buffers()
    tracemalloc.start()
    for height in range(500, 1000):
        buffers.empty((height, 100), "uint8")
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 50 * 100_000


@pytest.mark.parametrize("mode, is_resized", [("center_crop", True), ("random_window", False)])
def test_a_window_is_not_captioned_as_resized(mode, is_resized):
    batches = tfrkit.load(samples.path("domain_a"), resize=(16, 16), resize_mode=mode)
    figure = views.show(batches)
    texts = [text.get_text() for text in figure.findobj(lambda x: hasattr(x, "get_text"))]
    assert any("16×16" in text for text in texts)
    assert any("resized" in text for text in texts) == is_resized


@pytest.mark.slow
def test_only_cached_crops_need_opencv():
    program = """
        import sys
        sys.modules["cv2"] = None  # Keras would import it by itself.
        import tfrkit
        for mode, cache in [("stretch", True), ("random_crop", False), ("random_crop", True)]:
            path = tfrkit.samples.path("photos")
            next(iter(tfrkit.load(path, resize=(8, 8), resize_mode=mode, cache=cache)))
            print(mode, cache)
    """
    result = run_python(program)
    assert result.stdout.splitlines() == ["stretch True", "random_crop False"]
    assert "cv2" in result.stderr
