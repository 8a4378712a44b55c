"""Every step that moves, cuts, scales or drops data, against every kind of feature.

A step carries a feature along, refuses it, or warns. Each feature describes one white block in the
image, so whether it was carried along can be read from the image that comes out.
"""

import re
import warnings
from functools import partial

import numpy as np
import pytest
from helpers import joined, noise

import tfrkit
from tfrkit import augment, layouts, recipes, samples
from tfrkit.layouts import Boxes, Layout, Mask, Raw, Scalar, Values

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
    other, image = bright(example[name]), bright(example["image"])
    factor = len(other) // len(image)
    assert np.mean(other[::factor, ::factor] != image) < 0.05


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
        partial(follows, "depth"),
    ),
    "flow": (
        [Raw("flow", (HEIGHT, WIDTH, 2))],
        lambda n: {"flow": drawn(n, 2)},
        partial(follows, "flow"),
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
COLOURS = ["color_jitter", "normalize"]
# Everything else is carried along without a word.
REFUSED = {
    "other list of boxes": CROPS,
    "several values for each box": ["pad", *CROPS],
    "keypoints": MOVES,
    "keypoints in pixels": MOVES,
}
WARNED = {
    "larger image": RESIZES,
    "mask": ["mixup"],
    "boxes": ["mixup"],
    "other list of boxes": ["mixup"],
    "several values for each box": ["mixup"],
    "keypoints": ["mixup"],
    "keypoints in pixels": ["stretch", "mixup"],
    "plain coordinates": MOVES,
    "depth": COLOURS,
    "flow": ["flip_rotate", "crop", *RESIZES, *COLOURS],
}


def written(folder, kind):
    features, values, _ = KINDS[kind]
    layout = Layout([IMAGE, Scalar("label"), Scalar("number", "int64"), *features])
    examples = [
        {"image": drawn(n, 3), "label": n % 2, "number": n, **values(n)} for n in range(COUNT)
    ]
    return tfrkit.write(folder / "a", layout, examples), layout


@pytest.mark.slow
@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_step_carries_a_feature_along_or_says_that_it_cannot(tmp_path, kind, step):
    files, layout = written(tmp_path, kind)
    if step in REFUSED.get(kind, ()):
        with pytest.raises(tfrkit.Error, match=re.escape(KINDS[kind][0][-1].name)):
            tfrkit.load(files, layout, **STEPS[step])
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        batch = joined(tfrkit.load(files, layout, seed=0, **STEPS[step]))
    said = [str(warning.message) for warning in caught if warning.category is UserWarning]
    assert bool(said) == (step in WARNED.get(kind, ())), said
    assert all(KINDS[kind][0][0].name in message for message in said)
    for values in zip(*batch.values(), strict=True):
        facts = {"is_cut": "random" in step, "is_padded": step == "pad"}
        KINDS[kind][2](dict(zip(batch, values, strict=True)) | facts)


@pytest.mark.parametrize("step", ["flip_rotate", "center_crop"])
def test_inferred_keypoints_are_refused_by_every_reader_with_a_cure(tmp_path, reader, step):
    files, _ = written(tmp_path, "keypoints")
    layout = tfrkit.inspect(files, "48x64x3").layout
    with pytest.raises(tfrkit.Error, match="cannot move the keypoints") as caught:
        tfrkit.load(files, layout, reader=reader, **STEPS[step])
    rest = eval(re.search(r"the layout (.*), where", str(caught.value))[1], locals() | globals())
    assert len(joined(tfrkit.load(files, rest, reader=reader, **STEPS[step]))["image"]) == COUNT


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


def test_resizing_a_super_resolution_pair_warns_that_its_scale_is_lost():
    path, said = samples.path("super_resolution"), "24×24 and .*96×96.*scale between them is lost"
    with pytest.warns(UserWarning, match=said):
        batch = next(iter(tfrkit.load(path, resize=(32, 32))))
    assert batch["image"].shape == batch["label"].shape == (32, 32, 32, 3)
    with pytest.warns(UserWarning, match=said):
        recipes.super_resolution(resize=(32, 32))
    with pytest.warns(UserWarning, match=said):
        tfrkit.inspect(path, layouts.super_resolution(96, 96, 4)).code(resize=(32, 32))
