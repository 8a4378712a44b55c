from functools import partial

import numpy as np
import pytest
from helpers import noise

import tfrkit
from tfrkit import augment, samples, tf

SEED = (1, 2)


def batch(count=200):
    images = noise(1, 4, 5, 3, dtype=np.float32).repeat(count, 0) * 0.4 + 0.3
    masks = noise(count, 4, 5, 1).astype(np.int32)
    return {"image": images, "twin": images, "mask": masks, "label": np.arange(count) % 10}


@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation"])
def test_each_jitter_scales_about_its_own_centre_by_a_factor_for_each_example(name):
    before = batch()
    strengths = {"brightness": 0, "contrast": 0, "saturation": 0, name: 0.3}
    after = augment.color_jitter(before, SEED, **strengths)
    image = before["image"][0]
    grey = (image @ [0.299, 0.587, 0.114])[..., None]
    centre = {"brightness": 0, "contrast": image.mean(), "saturation": grey}[name]
    away = image - centre
    factors = ((after["image"].numpy() - centre) * away).sum((1, 2, 3)) / (away**2).sum()
    np.testing.assert_allclose(
        after["image"], centre + factors[:, None, None, None] * away, atol=1e-5
    )
    assert 0.699 < factors.min() < 0.73 and 1.27 < factors.max() < 1.301
    np.testing.assert_array_equal(after["twin"], after["image"])
    np.testing.assert_array_equal(after["mask"], before["mask"], strict=True)


def test_jitter_stays_in_range_and_refuses_the_wrong_range():
    wide = {"image": noise(50, 4, 4, 3, dtype=np.float32) * 2 - 1}
    after = augment.color_jitter(wide, SEED, brightness=1, value_range=(-1, 1))["image"].numpy()
    assert (after.min(), after.max()) == (-1, 1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Pass the range of the images"):
        augment.color_jitter(wide, SEED)


@pytest.mark.parametrize("sample", ["composite", "domain_a"])
@pytest.mark.parametrize("before", [[], [augment.flip_rotate]])
def test_jitter_works_in_the_layouts_own_range(sample, before, reader):
    def first(step):
        options = {"batch_size": 2, "seed": 0, "threads": 1, "reader": reader}
        steps = augment.chain(*before, step)
        return next(iter(tfrkit.load(samples.path(sample), augment=steps, **options)))

    found = first(augment.color_jitter)
    for name, images in first(partial(augment.color_jitter, value_range=(-1, 1))).items():
        np.testing.assert_array_equal(found[name], images)


def test_jitter_assumes_no_range_that_a_step_of_ones_own_may_have_changed():
    options = {"preprocess": dict, "batch_size": 2}  # Its layout is 0 to 255, and it ends at ±1.
    with pytest.raises(tfrkit.Error, match=r"outside 0 to 1\. Pass the range"):
        next(iter(tfrkit.recipes.composite(augment=augment.color_jitter, **options)))
    step = partial(augment.color_jitter, value_range=(-1, 1))
    assert np.min(next(iter(tfrkit.recipes.composite(augment=step, **options)))["composite"]) < 0


def test_jitter_changes_only_colours():
    image, depth = noise(8, 4, 4, 4, dtype="f4"), 80 * noise(8, 4, 4, 1, dtype="f4")
    after = augment.color_jitter({"image": image, "depth": depth}, SEED)
    colours = augment.color_jitter({"image": image[..., :3]}, SEED)["image"]
    np.testing.assert_array_equal(after["image"], np.concatenate([colours, image[..., 3:]], 3))
    np.testing.assert_array_equal(after["depth"], depth)
    overruled = augment.color_jitter({"image": image, "depth_photo": image}, SEED)
    np.testing.assert_array_equal(overruled["depth_photo"], after["image"])


def test_normalize_and_one_hot_are_what_numpy_gives():
    before, mean, std = batch(), [0.4, 0.5, 0.6], [0.2, 0.25, 0.5]
    after = augment.one_hot(augment.normalize(before, mean=mean, std=std), classes=10)
    np.testing.assert_allclose(after["image"], (before["image"] - mean) / std, atol=1e-6)
    np.testing.assert_array_equal(after["label"], np.eye(10)[before["label"]])
    np.testing.assert_array_equal(after["mask"], before["mask"], strict=True)
    assert before["label"].ndim == 1


@pytest.mark.parametrize("label", [-1, 10, 2.5])
def test_a_label_outside_the_classes_is_an_error(label):
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"(?s)from 0 to 9.*{label}"):
        augment.one_hot({"label": tf.constant([3, label])}, classes=10)


@pytest.mark.parametrize("alpha", [0.001, 0.2, 4])
def test_mixup_blends_an_image_and_its_label_alike_by_a_beta_draw(alpha):
    images = noise(400, 2, 2, 1, dtype=np.float32)
    after = augment.mixup({"image": images, "label": tf.eye(400)}, SEED, alpha=alpha)
    weights = after["label"].numpy()
    np.testing.assert_allclose(after["image"], np.tensordot(weights, images, 1), atol=1e-6)
    assert (np.count_nonzero(weights, axis=1) <= 2).all() and np.allclose(weights.sum(1), 1)
    draws = np.random.default_rng(0).beta(alpha, alpha, 10_000)
    assert abs(np.diag(weights).mean() - np.maximum(draws, 1 - draws).mean()) < 0.03


@pytest.mark.parametrize(
    "step, message",
    [
        (augment.mixup, "Apply one_hot first"),
        (partial(augment.mixup, alpha=0), "above 0"),
        (partial(augment.one_hot, classes=10, name="lable"), 'Did you mean "label"'),
        (partial(augment.normalize, mean=[0, 0], std=1), "3 channels"),
        (partial(augment.normalize, mean=0, std=0), "above 0"),
        (partial(augment.color_jitter, contrast=2), "from 0 to 1"),
    ],
)
def test_mistakes_are_refused_by_load(step, message):
    with pytest.raises(tfrkit.Error, match=message):
        tfrkit.load(samples.path("photos"), augment=step)


def test_unscaled_images_are_not_taken_for_masks_in_silence():
    with pytest.raises(tfrkit.Error, match="needs float images"):
        augment.normalize({"image": noise(2, 4, 4, 3)}, mean=0.5, std=1)
