"""Every step that moves, cuts, scales or drops data, against every kind of feature.

A step carries a feature along, or refuses it. Each feature describes one white block in the
image, so whether it was carried along can be read from the image that comes out.
"""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from helpers import assert_same_batches, joined, noise, picture_file, run_program, write_records

import tfrkit
from tfrkit import augment, layouts, recipes, samples
from tfrkit.layouts import Boxes, Layout, Mask, Raw, Scalar, Values

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
HEIGHT, WIDTH, COUNT = 48, 64, 6
IMAGE = Raw("image", (HEIGHT, WIDTH, 3))
BOXES = Boxes("boxes", 4, key="image/object/bbox/{}")
IN_THE_CORNER = (0, 0, 0.04, 0.04)
"""A second box, which a crop usually removes. The block's box comes after it."""


def block(number):
    return np.s_[16 : 28 + 4 * (number % 2), 24 + 4 * (number % 3) : 40]


def drawn(number, channels=1, scale=1):
    pixels = np.zeros((HEIGHT, WIDTH, channels), np.uint8)
    pixels[block(number)] = 255
    return pixels.repeat(scale, 0).repeat(scale, 1)


def boxes(number):
    rows, columns = block(number)
    own = rows.start / HEIGHT, columns.start / WIDTH, rows.stop / HEIGHT, columns.stop / WIDTH
    return [IN_THE_CORNER] * (1 + number % 2) + [own]


def for_each_box(number):
    return [1] * (1 + number % 2) + [7]


def bright(image):
    """Where the block is, whatever a change of colour has made of black and white."""
    grey = image[..., 0]
    return grey > (grey.min() + grey.max()) / 2 if np.ptp(grey) else grey > 0.5


def follows(name, example):
    image, other = bright(example["image"]), example[name]
    factor = len(other) // len(image)
    other = bright(other.reshape(len(image), factor, image.shape[1], factor, -1).mean(axis=(1, 3)))
    assert factor == (2 if name == "large" else 1)
    assert np.mean(other != image) < 0.05


def follows_unchanged(name, example):
    follows(name, example)
    assert example[name].min() == pytest.approx(0, abs=1e-3) or example["is_cut"]
    assert example[name].max() == pytest.approx(1, abs=1e-3) or example["is_cut"]


def colours_are_kept(example):
    follows("segmentation", example)
    assert {tuple(x) for x in example["segmentation"].reshape(-1, 3)} <= {(0, 0, 0), (1, 0, 1)}


def mask_follows(example):
    assert set(np.unique(example["mask"])) <= {0, 5}
    follows("mask", example)


def box_follows(name, example):
    image = bright(example["image"])
    for box in example["boxes"][(example[name] == 7) & (example["boxes"][:, 2] != -1)]:
        rows, columns = np.nonzero(image)
        corners = rows.min(), columns.min(), rows.max() + 1, columns.max() + 1
        np.testing.assert_allclose(box, np.divide(corners, image.shape * 2), atol=0.09)
    assert not image.any() or 7 in example[name] or example["is_cut"]


def planes_stay_apart(example):
    follows("patches", example)
    assert np.ptp(example["patches"][..., 2]) < 1e-5 or example["is_padded"]


def is_kept(example):
    assert example["tags"].tolist() == [example["number"], 3]


def planes(number):
    return np.dstack([drawn(number), noise(HEIGHT, WIDTH), np.full((HEIGHT, WIDTH), 99, np.uint8)])


# Each kind's features, an example's values for them, and the check that they were carried along.
KINDS = {
    "paired image": (
        [Raw("target", (HEIGHT, WIDTH, 1))],
        lambda n: {"target": drawn(n)},
        partial(follows, "target"),
    ),
    "larger image": (
        [Raw("large", (2 * HEIGHT, 2 * WIDTH, 1))],
        lambda n: {"large": drawn(n, scale=2)},
        partial(follows, "large"),
    ),
    "planes": (
        [Raw("patches", (HEIGHT, WIDTH, 3), planes=("a", "b", "c"))],
        lambda n: {"patches": planes(n)},
        planes_stay_apart,
    ),
    "mask": ([Mask("mask", (HEIGHT, WIDTH, 1))], lambda n: {"mask": drawn(n) // 51}, mask_follows),
    "boxes": (
        [BOXES, Values("box_labels", 4, "int64", pad=-1)],
        lambda n: {"boxes": boxes(n), "box_labels": for_each_box(n)},
        partial(box_follows, "box_labels"),
    ),
    "other list of boxes": (
        [BOXES, Values("track", 4, "int64", pad=-1)],
        lambda n: {"boxes": boxes(n), "track": for_each_box(n)},
        partial(box_follows, "track"),
    ),
    "several values for each box": (
        [BOXES, Values("image/object/colour", 12, pad=-1)],
        lambda n: {"boxes": boxes(n), "image/object/colour": [0.5] * 3 * len(boxes(n))},
        lambda x: np.testing.assert_equal(np.sum(x["image/object/colour"] > 0) in (6, 9), True),
    ),
    "keypoints": (
        [Values("across", 2, key="image/object/keypoint/x")],
        lambda n: {"across": [0.25, 0.5]},
        lambda x: np.testing.assert_array_equal(x["across"], [0.25, 0.5]),
    ),
    "keypoints in pixels": (
        [Scalar("landmarks/nose_x", "int64")],
        lambda n: {"landmarks/nose_x": 30},
        lambda x: np.testing.assert_equal(x["landmarks/nose_x"], 30),
    ),
    "plain coordinates": (
        [Scalar("cx"), Scalar("cy")],
        lambda n: {"cx": 0.5, "cy": 0.25},
        lambda x: np.testing.assert_equal(x["cx"], 0.5),
    ),
    "depth": (
        [Raw("depth", (HEIGHT, WIDTH, 1))],
        lambda n: {"depth": drawn(n)},
        partial(follows_unchanged, "depth"),
    ),
    "colour mask": (
        [Raw("segmentation", (HEIGHT, WIDTH, 3))],
        lambda n: {"segmentation": drawn(n, 3) * np.uint8([1, 0, 1])},
        colours_are_kept,
    ),
    "plain boxes in pixels": (
        [Values("bbox", 4)],
        lambda n: {"bbox": [16, 24, 28, 40]},
        lambda x: np.testing.assert_array_equal(x["bbox"], [16, 24, 28, 40]),
    ),
    "flow": (
        [Raw("flow", (HEIGHT, WIDTH, 2))],
        lambda n: {"flow": drawn(n, 2)},
        partial(follows_unchanged, "flow"),
    ),
    "other numbers": (
        [Values("tags", 2, "int64"), Scalar("landmark_id", "int64"), Scalar("name", "string")],
        lambda n: {"tags": [n, 3], "landmark_id": n, "name": "a"},
        is_kept,
    ),
}
SIZE = {"resize": (32, 32)}
MIXUP = augment.chain(partial(augment.one_hot, classes=2), partial(augment.mixup, alpha=1e-4))
STEPS = {
    "flip_rotate": {"augment": augment.flip_rotate},
    "crop": {"augment": partial(augment.crop, size=(40, 48))},
    "stretch": SIZE,
    "center_crop": SIZE | {"resize_mode": "center_crop"},
    "pad": SIZE | {"resize_mode": "pad"},
    "random_crop": SIZE | {"resize_mode": "random_crop"},
    "cached random_crop": SIZE | {"resize_mode": "random_crop", "cache": True},
    "color_jitter": {"augment": augment.color_jitter},
    "normalize": {"augment": partial(augment.normalize, mean=0.5, std=0.25)},
    "mixup": {"augment": MIXUP},
    "split and shard": {"split": "[:80%]", "shard": (1, 2), "shuffle": 9},
}
CROPS = ["center_crop", "random_crop", "cached random_crop"]
RESIZES = ["stretch", "pad", *CROPS]
MOVES = ["flip_rotate", "crop", "pad", *CROPS]
# Everything else is carried along without a word.
REFUSED = {
    "mask": ["mixup"],
    "colour mask": ["mixup"],
    "boxes": ["mixup"],
    "other list of boxes": [*CROPS, "mixup"],
    "several values for each box": ["pad", *CROPS, "mixup"],
    "keypoints": [*MOVES, "mixup"],
    "keypoints in pixels": [*MOVES, "stretch", "mixup"],
    "plain boxes in pixels": [*MOVES, "stretch", "mixup"],
    "plain coordinates": [*MOVES, "mixup"],
    "flow": ["flip_rotate", *RESIZES],
}


def written(folder, kind):
    features, values, _ = KINDS[kind]
    layout = Layout([IMAGE, Scalar("label"), Scalar("number", "int64"), *features])
    examples = [
        {"image": drawn(n, 3), "label": n % 2, "number": n, **values(n)} for n in range(COUNT)
    ]
    return tfrkit.write(folder / "a", layout, examples), layout


def follow_the_cures(cure, files, layout, options):
    """Each cure that a refusal prints lets every example through."""
    ways = []
    if step := re.search(r"lambda batch, seed: .*", cure):
        ways.append((layout, {"augment": augment.chain(eval(step[0]), options["augment"])}))
    if rest := re.search(r"the layout (tfrkit.*), where", cure):
        ways.append((eval(rest[1], {"tfrkit": tfrkit, "layout": layout}), options))
    if plain := re.search(r'call it "(.*?)", with key="(.*?)"', cure):
        features = [replace(x, name=plain[1]) if x.key == plain[2] else x for x in layout.features]
        ways.append((Layout(features), options))
    assert ways
    for its_layout, its_options in ways:
        assert len(joined(tfrkit.load(files, its_layout, **its_options))["image"]) == COUNT


@pytest.mark.slow
@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_step_carries_a_feature_along_or_says_that_it_cannot(tmp_path, kind, step):
    files, layout = written(tmp_path, kind)
    if step in REFUSED.get(kind, ()):
        with pytest.raises(tfrkit.Error) as caught:
            tfrkit.load(files, layout, **STEPS[step])
        assert any(f'"{x.name}"' in caught.value.cause for x in layout.features[3:])
        follow_the_cures(caught.value.cure, files, layout, STEPS[step])
        return
    batch = joined(tfrkit.load(files, layout, seed=0, **STEPS[step]))
    for values in zip(*batch.values(), strict=True):
        facts = {"is_cut": "random" in step, "is_padded": step == "pad"}
        KINDS[kind][2](dict(zip(batch, values, strict=True)) | facts)


@pytest.mark.parametrize("step", ["flip_rotate", "center_crop"])
def test_inferred_keypoints_are_refused_by_every_reader_with_a_cure(tmp_path, reader, step):
    files, _ = written(tmp_path, "keypoints")
    layout = tfrkit.inspect(files, "48x64x3").layout
    with pytest.raises(tfrkit.Error, match="cannot move the keypoints") as caught:
        tfrkit.load(files, layout, reader=reader, **STEPS[step])
    follow_the_cures(caught.value.cure, files, layout, {"reader": reader, **STEPS[step]})


def test_numbers_that_are_only_named_like_keypoints_can_be_kept(tmp_path):
    record = {"image": picture_file(drawn(0, 3)), "robot/joints": [0.5, 3.0, -1.0]}
    path = write_records(tmp_path / "a", [record] * 2)
    with pytest.raises(tfrkit.Error, match='call it "robot/joints_plain", with key="robot/joints"'):
        tfrkit.load(path, augment=augment.flip_rotate)
    layout = Layout([layouts.Encoded("image"), Values("robot/joints_plain", 3, key="robot/joints")])
    batch = joined(tfrkit.load(path, layout, augment=augment.flip_rotate, resize=(8, 8)))
    assert batch["robot/joints_plain"].tolist() == [[0.5, 3, -1]] * 2


@pytest.mark.parametrize("in_load", [False, True])
def test_a_box_that_crop_removes_takes_its_label_along(tmp_path, in_load):
    files, layout = written(tmp_path, "boxes")
    crop = partial(augment.crop, size=(24, 32))
    if in_load:
        batch = joined(tfrkit.load(files, layout, augment=crop, seed=0, epochs=5))
    else:
        batch = crop(joined(tfrkit.load(files, layout, epochs=5)), [1, 2])
    is_absent = np.asarray(batch["boxes"])[..., 2] == -1
    assert is_absent[:, 0].any() and not is_absent.all()
    np.testing.assert_array_equal(np.asarray(batch["box_labels"]) == -1, is_absent)


def test_boxes_in_pixels_are_refused_by_a_step_that_is_called_by_hand():
    batch = {"image": noise(2, 48, 64, 3, dtype="f4"), "boxes": np.full((2, 1, 4), 20, "f4")}
    with pytest.raises(tfrkit.tf.errors.InvalidArgumentError, match="Divide it by the height"):
        augment.flip_rotate(batch, [1, 2])
    batch["boxes"] /= np.float32([48, 64, 48, 64])
    assert np.max(augment.flip_rotate(batch, [1, 2])["boxes"]) < 1


def test_the_cure_for_a_list_that_would_not_follow_its_boxes_works(tmp_path):
    files, layout = written(tmp_path, "other list of boxes")
    renamed = Layout([IMAGE, BOXES, Values("box_track", 4, "int64", key="track", pad=-1)])
    with pytest.raises(tfrkit.Error, match='name it "box_track", with key="track"'):
        tfrkit.load(files, layout, **STEPS["center_crop"])
    batch = joined(tfrkit.load(files, renamed, **STEPS["center_crop"]))
    assert batch["box_track"].tolist() == [[7, -1, -1, -1]] * COUNT


@pytest.mark.parametrize("step", [augment.flip_rotate, partial(augment.crop, size=(4, 4))])
@pytest.mark.parametrize(
    "name, shape", [("keypoints", (2, 17, 2)), ("mask", (2, 6, 8)), ("frames", (2, 5, 6, 8, 3))]
)
def test_a_step_called_by_hand_leaves_nothing_behind(step, name, shape):
    batch = {"image": noise(2, 6, 8, 3, dtype="f4"), name: noise(*shape, dtype="f4")}
    with pytest.raises(tfrkit.Error, match=f'"{name}"'):
        step(batch, [1, 2])


@pytest.mark.parametrize("options", [{}, {"device": "CPU:1"}, {"cache": True}])
@pytest.mark.parametrize("sample", ["triplets", "patch_pairs"])
def test_color_jitter_treats_patches_as_separate_grey_images(reader, sample, options):
    def as_separate_images(batch, seed):
        patches = tfrkit.tf.unstack(batch["image"][..., None], axis=3)
        apart = augment.color_jitter({str(n): x for n, x in enumerate(patches)}, seed)
        return {"image": tfrkit.tf.concat(list(apart.values()), 3)}

    def first(step):
        settings = {"reader": reader, "seed": 0, "threads": 1, "batch_size": 4, **options}
        return next(iter(tfrkit.load(samples.path(sample), augment=step, **settings)))["image"]

    np.testing.assert_allclose(first(augment.color_jitter), first(as_separate_images), atol=1e-5)


def test_resizing_a_super_resolution_pair_keeps_its_scale(tmp_path, reader):
    path, options = samples.path("super_resolution"), {"resize": (32, 48), "reader": reader}
    stored, found = (joined(tfrkit.load(path, threads=1, **x)) for x in ({}, options))
    for name, size in (("image", (8, 12)), ("label", (32, 48))):
        expected = tfrkit.tf.image.resize(stored[name], size, "area")  # It shrinks by 3.
        np.testing.assert_allclose(found[name], expected, atol=1e-6)
    assert next(iter(recipes.super_resolution(rotate=False, **options)))["image"].shape[1] == 8
    program = run_program(tfrkit.inspect(path).code(resize=(32, 48)), tmp_path)
    assert_same_batches(program(), tfrkit.load(path, resize=(32, 48)))
    with pytest.raises(tfrkit.Error, match="sides are multiples of 4"):
        tfrkit.load(path, resize=(30, 30))


@pytest.mark.parametrize(
    "sizes, small",
    [
        ([(25, 101), (30, 120)], 6),  # A few rows of the larger image have no counterpart.
        ([(20, 30), (40, 60)], 16),
        ([(33, 40), (20, 40), (30, 60), (20, 40)], 12),  # One bad pair decides nothing.
        ([(20, 40), (50, 31)], 24),  # These are unrelated.
    ],
)
def test_only_a_scale_that_most_records_have_is_kept(tmp_path, sizes, small):
    records = [{"a": picture_file(noise(a, a)), "b": picture_file(noise(b, b))} for a, b in sizes]
    path = write_records(tmp_path / "a", records)
    with pytest.raises(tfrkit.Error, match=r'mixed sizes.*resize_mode="random_window"'):
        list(tfrkit.load(path))
    batch = joined(tfrkit.load(path, resize=(24, 24)))
    assert (batch["a"].shape[1], batch["b"].shape[1]) == (small, 24)
    if small == 6:
        (windows,) = tfrkit.load(path, resize=(24, 24), resize_mode="random_window")
        assert (windows["a"].shape[1], windows["b"].shape[1]) == (6, 24)
