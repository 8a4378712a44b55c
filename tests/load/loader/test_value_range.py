from functools import partial

import numpy as np
import pytest
from helpers import joined, noise, picture_file

import tfrkit
from tfrkit import augment, recipes, samples, tf, views
from tfrkit.layouts import Encoded, Layout, Mask, Raw, Scalar

PIXELS = noise(6, 12, 16, 3)
CLASSES = noise(6, 12, 16, 1) % 4
LAYOUTS = {
    "raw": Layout([Raw("image", (12, 16, 3)), Mask("mask", (12, 16, 1)), Scalar("label")]),
    "png": Layout([Encoded("image", format="png"), Mask("mask", (12, 16, 1)), Scalar("label")]),
}


@pytest.fixture(params=LAYOUTS)
def load(request, tmp_path):
    layout = LAYOUTS[request.param]
    examples = [{"image": PIXELS[n], "mask": CLASSES[n], "label": n} for n in range(6)]
    files = tfrkit.write(tmp_path / "a", layout, examples)
    return partial(tfrkit.load, files, layout, batch_size=4, threads=1)


@pytest.mark.parametrize("low, high", [(0, 255), (-1, 1)])
def test_images_get_the_range_and_masks_keep_their_classes(load, reader, low, high):
    found = joined(load(reader=reader, value_range=(low, high)))
    np.testing.assert_allclose(found["image"], low + PIXELS / 255 * (high - low), atol=1e-4)
    np.testing.assert_array_equal(found["mask"], CLASSES.astype(np.int32), strict=True)


@pytest.mark.parametrize("options", [{}, {"cache": True}, {"device": "CPU"}])
def test_uint8_gives_the_stored_bytes_however_it_is_read(load, reader, options):
    batches = load(reader=reader, value_range="uint8", **options)
    assert batches.as_dataset("image", "label").element_spec[0].dtype == tf.uint8
    for way in (batches, batches.as_dataset()):
        np.testing.assert_array_equal(joined(way)["image"], PIXELS, strict=True)


@pytest.mark.gpu
@pytest.mark.parametrize("transfer", ["float32", "uint8"])
def test_uint8_stays_uint8_on_a_gpu(load, transfer):
    batches = load(value_range="uint8", device="GPU", transfer=transfer)
    np.testing.assert_array_equal(joined(batches)["image"], PIXELS, strict=True)


def test_single_records_and_views_follow_the_range(load):
    batches = load(reader="indexed", value_range="uint8")
    np.testing.assert_array_equal(batches.records[5]["image"], PIXELS[5], strict=True)
    drawn = [views.gallery(x).axes[0].images[0].get_array() for x in (batches, load())]
    np.testing.assert_allclose(*drawn, atol=1e-6)


@pytest.mark.parametrize("size", [(6, 8), (7, 9)])
@pytest.mark.parametrize("options", [{"reader": "queue"}, {"reader": "indexed"}, {"cache": True}])
def test_resized_bytes_are_rounded(load, size, options):
    found = joined(load(value_range="uint8", resize=size, **options))["image"]
    expected = np.rint(tf.image.resize(PIXELS, size)).astype(np.uint8)
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("options", [{}, {"reader": "indexed"}, {"cache": True}])
def test_crops_and_flips_of_bytes_are_those_of_floats(load, options):
    steps = augment.chain(augment.flip_rotate, partial(augment.crop, size=(6, 6)))
    crops = partial(load, resize=(8, 8), resize_mode="random_crop", augment=steps, seed=0)
    found = joined(crops(value_range="uint8", **options))
    floats = joined(crops(value_range=(0, 255)))
    assert found["image"].dtype == np.uint8
    # OpenCV, which crops for the cache, rounds twice.
    np.testing.assert_allclose(
        found["image"], floats["image"], 0, 1 if "cache" in options else 0.501
    )
    np.testing.assert_array_equal(found["mask"], floats["mask"])


@pytest.mark.parametrize(
    "step", [augment.color_jitter, partial(augment.normalize, mean=0, std=1), augment.mixup]
)
def test_a_step_that_needs_floats_refuses_bytes(load, step):
    with pytest.raises(tfrkit.Error, match=r'needs float images.*\(0, 255\), not "uint8"'):
        load(value_range="uint8", augment=step)


def test_color_jitter_takes_the_range_of_load_unless_it_is_given_one(load):
    jittered = partial(load, augment=augment.color_jitter, seed=0)
    usual = joined(jittered())["image"]
    np.testing.assert_allclose(
        joined(jittered(value_range=(0, 255)))["image"], 255 * usual, 0, 1e-3
    )
    np.testing.assert_allclose(
        joined(jittered(value_range=(-1, 1)))["image"], 2 * usual - 1, 0, 1e-5
    )
    own = partial(augment.color_jitter, value_range=(0, 1))
    with pytest.raises(tfrkit.Error, match="outside 0 to 1"):
        list(load(value_range=(0, 255), augment=own))


@pytest.mark.parametrize(
    "dtype, value_range, said",
    [
        ("uint16", "uint8", "stored as uint16"),
        ("float32", (0, 255), "stored as float32"),
        ("uint8", "float32", 'must be .low, high. or "uint8"'),
        ("uint8", np.uint8, "must be .low, high."),
        ("uint8", (1, 0), "must be .low, high."),
    ],
)
def test_a_range_that_cannot_apply_says_why(tmp_path, dtype, value_range, said):
    layout = Layout([Raw("image", (2, 2, 1), dtype=dtype)])
    files = tfrkit.write(tmp_path / "a", layout, [{"image": np.ones((2, 2, 1), dtype)}])
    with pytest.raises(tfrkit.Error, match=said):
        tfrkit.load(files, layout, value_range=value_range)


@pytest.mark.parametrize("value_range, zero, white", [((-1, 1), 127.5, 127.5), ("uint8", 0, 1)])
def test_a_depth_map_beside_the_photos_keeps_its_own_range(tmp_path, value_range, zero, white):
    layout = Layout([Encoded("image"), Raw("depth", (12, 16, 1), dtype="uint16")])
    example = {"image": picture_file(PIXELS[0]), "depth": CLASSES[0].astype(np.uint16)}
    files = tfrkit.write(tmp_path / "a", layout, [example])
    (batch,) = tfrkit.load(files, layout, value_range=value_range)
    np.testing.assert_allclose(batch["image"][0], (PIXELS[0] - zero) / white, atol=1e-6)
    np.testing.assert_allclose(batch["depth"][0], np.atleast_3d(CLASSES[0]) / 65535, rtol=1e-6)


def test_a_recipe_takes_the_range_or_refuses_it():
    batches = recipes.composite(value_range="uint8", batch_size=2)
    assert next(iter(batches))["composite"].dtype == tf.uint8
    assert batches.layout.pictures[0].value_range == (0, 255)
    with pytest.raises(tfrkit.Error, match="value_range cannot apply"):
        recipes.composite(samples.path("composite"), preprocess=dict, value_range=(0, 1))


@pytest.mark.slow
def test_the_manual_is_right_about_what_keras_applications_expect():
    applications = tf.keras.applications
    pixels = PIXELS.astype(np.float32)
    imagenet = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    expected = {
        "efficientnet efficientnet_v2 convnext mobilenet_v3": pixels,
        "mobilenet mobilenet_v2 resnet_v2 inception_v3 xception nasnet": pixels / 127.5 - 1,
        "densenet": imagenet,
        "resnet vgg16 vgg19": pixels[..., ::-1] - [103.939, 116.779, 123.68],
    }
    for names, values in expected.items():
        for name in names.split():
            found = getattr(applications, name).preprocess_input(pixels.copy())
            np.testing.assert_allclose(found, values, atol=1e-4, err_msg=name)
