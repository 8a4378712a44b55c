"""Pixels are kept, or the image is refused by name. `short_side` alone makes them smaller."""

import io
import re

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import ROOT, joined, noise, photo, picture_file
from PIL import Image
from test_convert import folder, stored

import tfrkit
from tfrkit import layouts
from tfrkit.tools import cli

PHOTO = photo(150, 200)
JPEG = picture_file(PHOTO, "jpeg", quality=95)
HALF, MASK = len(JPEG) // 2, np.uint8(PHOTO[..., 0] > 128)
SOUND = {"ant/a.jpg": JPEG, "cat/c.jpg": JPEG}


def pages(format):
    options = {"save_all": True, "append_images": [Image.fromarray(255 - PHOTO)]}
    return picture_file(PHOTO, format, **options)


def drawing(level):
    return picture_file(np.dstack([np.full_like(PHOTO, level), 255 * MASK]))


def by_name(path, key="image", **options):
    batches = tfrkit.load(path, batch_size=1, **options).as_numpy()
    return {batch["file_name"][0].decode(): batch[key][0] for batch in batches}


UNUSABLE = {
    "phone.HEIC": b"\0\0\0\x18ftypheic" + bytes(99),
    "empty.png": b"",
    "cut.jpg": JPEG[:HALF],
    "cut and closed.jpg": JPEG[:HALF] + JPEG[-2:],
    "half zeros.jpg": JPEG[:HALF].ljust(len(JPEG), b"\0"),
    "lost sectors.jpg": JPEG[:HALF] + bytes(4096) + JPEG[HALF + 4096 :],
    "no end.png": picture_file(PHOTO)[:-12],
    "stack.tif": pages("tiff"),
    "moving.gif": pages("gif"),
    "white ink.png": drawing(255),
    "scan.png": picture_file(PHOTO[..., 0].astype(np.uint16) * 16),
}


@pytest.mark.parametrize("name", UNUSABLE)
def test_an_unusable_image_is_named_and_skipping_it_renumbers_nothing(tmp_path, name, capsys):
    top = folder(tmp_path, SOUND | {f"bee/{name}": UNUSABLE[name]})
    words = ["convert", str(top), "-o", str(tmp_path / "out"), "--kind", "classes"]
    assert cli.main(words) == 1 and f"bee/{name}: " in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
    assert cli.main([*words, "--skip-unusable"]) == 0 and name in capsys.readouterr().out
    assert by_name(tmp_path / "out", "label") == {"ant/a.jpg": 0, "cat/c.jpg": 2}


@pytest.mark.parametrize("name", ["cut and closed.jpg", "half zeros.jpg", "lost sectors.jpg"])
def test_inspect_finds_the_damaged_jpegs_too(tmp_path, name):
    layout = layouts.Layout([layouts.Scalar("image", "string")])
    tfrkit.write(tmp_path / "a", layout, [{"image": JPEG}, {"image": UNUSABLE[name]}])
    (problem,) = tfrkit.inspect(tmp_path / "a").problems
    assert (problem["severity"], problem["record"]) == ("error", 1)


@pytest.mark.parametrize("place", [JPEG.index(b"\xff\xdb"), len(JPEG) - 2], ids=["header", "scan"])
def test_extraneous_bytes_are_named_where_tensorflow_prints_them(tmp_path, place, capfd):
    odd = JPEG[:place] + 20 * b"x" + JPEG[place:]
    result = tfrkit.convert(folder(tmp_path, SOUND | {"cat/odd.jpg": odd}), tmp_path / "out")
    assert re.search(r'Extraneous bytes.*are in "[^"]*cat/odd.jpg"\.', str(result))
    (problem,) = tfrkit.inspect(tmp_path / "out").problems
    assert '"cat/odd.jpg"' in problem["message"] and problem["severity"] == "warning"
    capfd.readouterr()
    tf.io.decode_jpeg(odd)
    assert "Corrupt JPEG data" in capfd.readouterr().err
    assert "Corrupt JPEG data" in (ROOT / "docs" / "errors.md").read_text("utf-8")


@pytest.mark.filterwarnings("ignore:.*is of the kind")
def test_each_file_keeps_its_pixels_whatever_lies_beside_it(tmp_path):
    files = {"a/1.png": noise(150, 200, 3), "a/2.jpg": JPEG, "b/3.jpg": pages("mpo")}
    tfrkit.convert(folder(tmp_path, files | {"b/4.png": drawing(0)}), path := tmp_path / "out")
    assert {JPEG, files["b/3.jpg"]} < set(stored(path, "image/encoded"))
    images = by_name(path, value_range="uint8")
    np.testing.assert_array_equal(images["a/1.png"], files["a/1.png"])
    np.testing.assert_array_equal(images["b/4.png"][..., 0], 255 - 255 * MASK)


def test_a_sideways_jpeg_changes_by_about_one_level(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    file = picture_file(np.rot90(PHOTO), "jpeg", exif=exif)
    tfrkit.convert(folder(tmp_path, {"a.jpg": file}), tmp_path / "out", kind="domain")
    (upright,) = stored(tmp_path / "out", "image/encoded_image")
    before, after = (np.asarray(Image.open(io.BytesIO(x)), float) for x in (file, upright))
    assert np.abs(np.rot90(before, -1) - after).mean() < 1.5


@pytest.mark.parametrize(
    "preview", [PHOTO[..., 0], picture_file(PHOTO, "bmp")], ids=["grey", "RGB"]
)
def test_one_8_bit_file_does_not_flatten_the_scans(tmp_path, preview):
    scan = PHOTO[..., 0].astype(np.uint16) * 16
    top = folder(tmp_path, {"a/1.png": scan, "b/2.png": scan, "a/preview.png": preview})
    with pytest.raises(tfrkit.Error, match=r"preview\.png has 8 bits"):
        tfrkit.convert(top, tmp_path / "out")
    tfrkit.convert(top, tmp_path / "out", skip_unusable=True)
    np.testing.assert_allclose(by_name(tmp_path / "out")["b/2.png"][..., 0], scan / 65535, 1e-6)


def test_a_depth_map_keeps_its_16_bits_beside_its_photo(tmp_path):
    depth = noise(150, 200).astype(np.uint16) * 201
    top = folder(tmp_path, {"rgb/1.png": PHOTO, "depth/1.png": depth})
    tfrkit.convert(top, tmp_path / "out")
    batch = joined(tfrkit.load(tmp_path / "out"))
    np.testing.assert_allclose(batch["image"][0], PHOTO / 255, 1e-6)
    np.testing.assert_allclose(batch["label"][0, ..., 0], depth / 65535, 1e-6)


def test_raw_records_state_their_size_and_name_short_side(tmp_path):
    result = tfrkit.convert(folder(tmp_path, SOUND), tmp_path / "out", resize=(224, 224))
    assert "0.30 MB" in str(result) and "short_side=" in str(result)


@pytest.mark.filterwarnings("ignore:.*is of the kind")
def test_short_side_shrinks_in_proportion_and_never_enlarges(tmp_path):
    small, large = picture_file(photo(40, 50), "jpeg"), photo(1200, 900)
    files = {"a/1.jpg": JPEG, "a/2.jpg": picture_file(large, "jpeg", quality=95)}
    top = folder(tmp_path, files | {"b/3.jpg": small, "b/4.png": PHOTO})
    assert cli.main(["convert", str(top), "-o", str(tmp_path / "out"), "--short-side", "60"]) == 0
    images = by_name(tmp_path / "out", value_range="uint8")
    assert [images[name].shape[:2] for name in sorted(images)] == [
        (60, 80),
        (80, 60),
        (40, 50),
        (60, 80),
    ]
    encoded = stored(tmp_path / "out", "image/encoded")
    assert small in encoded and sum(x.startswith(b"\xff\xd8") for x in encoded) == 3
    expected = tf.image.resize(large, (80, 60), antialias=True)
    assert np.abs(images["a/2.jpg"] - expected.numpy()).mean() < 5  # As a JPEG of 4:2:0.


def test_masks_and_pairs_follow_short_side(tmp_path):
    files = {"m/images/1.jpg": JPEG, "m/masks/1.png": 7 * MASK, "m/images/2.jpg": JPEG}
    files |= {"m/masks/2.png": 7 * MASK, "p/LR/1.png": photo(75, 100), "p/HR/1.png": PHOTO}
    top = folder(tmp_path, files)
    tfrkit.convert(top / "m", tmp_path / "m", short_side=30)
    mask = by_name(tmp_path / "m", "mask")["images/1.jpg"]
    np.testing.assert_array_equal(mask[..., 0], 7 * MASK[2::5, 2::5])
    tfrkit.convert(top / "p", tmp_path / "p", short_side=60)
    pair = joined(tfrkit.load(tmp_path / "p"))
    assert (pair["image"].shape, pair["label"].shape) == ((1, 30, 40, 3), (1, 60, 80, 3))
    with pytest.raises(tfrkit.Error, match="multiple of 2"):
        tfrkit.convert(top / "p", tmp_path / "odd", short_side=61)


@pytest.mark.filterwarnings("ignore:.*grey levels")
@pytest.mark.parametrize("name", ["label", "gt", "masks", "target"])
def test_a_mask_is_told_by_its_pixels(tmp_path, name):
    top = folder(tmp_path, {"image/0.png": PHOTO[..., 0], f"{name}/0.png": 255 * MASK})
    tfrkit.convert(top, tmp_path / "out")
    np.testing.assert_array_equal(
        by_name(tmp_path / "out", "mask")["image/0.png"][..., 0], 255 * MASK
    )


@pytest.mark.parametrize(
    "name, file",
    [
        ("masks", picture_file(PHOTO[..., 1])),
        ("label", picture_file(np.dstack([255 * MASK, 0 * MASK, 9 * MASK]))),
        ("label", picture_file(255 * MASK[::10, ::10].repeat(10, 0).repeat(10, 1), "jpeg")),
    ],
    ids=["a matte", "colours", "JPEG"],
)
def test_a_doubtful_mask_is_refused_and_a_table_settles_it(tmp_path, name, file):
    top = folder(tmp_path, {"image/0.png": PHOTO, f"{name}/0.png": file})
    with pytest.raises(tfrkit.Error, match="do not show whether it holds masks"):
        tfrkit.convert(top, tmp_path / "out")
    table = pd.DataFrame({"image": [top / "image/0.png"], "target": [top / name / "0.png"]})
    assert tfrkit.convert(table, tmp_path / "out").records == 1


@pytest.mark.parametrize("options", [{}, {"short_side": 30}, {"resize": (20, 40)}])
@pytest.mark.parametrize(
    "folders, target",
    [("images masks", MASK), ("noisy clean", 255 - PHOTO), ("LR HR", photo(300, 400))],
    ids=["masks", "composites", "super-resolution"],
)
def test_a_test_split_without_targets_loads_like_the_rest(tmp_path, folders, target, options):
    """The test image is grey, and the others are in colour."""
    first, second = folders.split()
    files = {f"train/{first}/1.png": PHOTO, f"train/{second}/1.png": target}
    top = folder(tmp_path, files | {"unlabelled test/2.png": PHOTO[..., 0]})
    result = tfrkit.convert(top, out := tmp_path / "out", **options)
    train, test = (joined(tfrkit.load(out, split=split)) for split in result.splits)
    name = result.layout.pictures[0].name
    assert test[name].shape == train[name].shape and set(test) == {name, "file_name"}
    np.testing.assert_allclose(test[name][..., 2], train[name][..., 0], atol=0.01)
    assert stored(result.files[0], "file_name") == [f"train/{first}/1.png".encode()]
    assert test["file_name"] == [b"unlabelled test/2.png"] and tfrkit.inspect(out).sound


@pytest.mark.parametrize("are_copies", [True, False])
def test_folders_of_the_same_scenes_are_not_classes_but_numbered_files_are(tmp_path, are_copies):
    files = {}
    for level, name in enumerate(["first", "second", "third"]):
        for number in range(6):
            scene = photo(40, 40, 7 * number + (0 if are_copies else 2 * level + 1))
            files[f"{name}/{number}.png"] = scene // 2 + noise(40, 40, 3, seed=level) // 8
    top = folder(tmp_path, files)
    if are_copies:
        with pytest.raises(tfrkit.Error, match="show the same scenes"):
            tfrkit.convert(top, tmp_path / "out")
    else:
        assert len(tfrkit.convert(top, tmp_path / "out").folders) == 3


def test_a_mask_under_its_images_name_is_not_an_example_of_the_class(tmp_path):
    files = {"crack/a.jpg": JPEG, "crack/a.png": MASK, "sound/b.jpg": JPEG, "sound/b.png": MASK}
    with pytest.raises(tfrkit.Error, match=r'"crack/a\.png" may belong to a pair'):
        tfrkit.convert(folder(tmp_path, files), tmp_path / "out")


def test_digits_that_are_numbered_in_each_class_are_not_taken_for_masks(tmp_path):
    batch = next(
        iter(tfrkit.load(tfrkit.samples.path("mnist"), batch_size=4000, value_range="uint8"))
    )
    images, labels = batch["image"].numpy()[..., 0], batch["label"].numpy()
    files = {f"{x}/{n}.png": y for x in range(10) for n, y in enumerate(images[labels == x][:20])}
    assert tfrkit.convert(folder(tmp_path, files), tmp_path / "out").folders == list("0123456789")
