"""Folders as people have them."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import joined, noise, picture_file, read_records
from PIL import Image

import tfrkit
from tfrkit import layouts
from tfrkit.tools import cli

RGB = noise(8, 12, 3)


def folder(top, files):
    for name, content in files.items():
        (path := top / "pictures" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else picture_file(content))
    return top / "pictures"


def stored(path, key):
    examples = map(tf.train.Example.FromString, read_records(path))
    return [example.features.feature[key].bytes_list.value[0] for example in examples]


def left_out(result, top):
    return {path.relative_to(top).as_posix(): why for path, why in result.left_out}


def test_class_folders_are_made_upright_and_plain_and_the_rest_is_listed(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    clear = np.dstack([RGB, np.zeros((8, 12), np.uint8)])
    expected = {
        "cat/A.PNG": (RGB, RGB),
        "cat/deep/turned.png": (picture_file(np.rot90(RGB), exif=exif), RGB),
        "cat/grey.png": (RGB[..., 0], RGB[..., [0, 0, 0]]),
        "dög/16 bits.png": (RGB[..., 0].astype(np.uint16) * 257, RGB[..., [0, 0, 0]]),
        "dög/clear.png": (clear, np.full_like(RGB, 255)),
        "dög/no suffix": (picture_file(RGB, "tiff"), RGB),
    }
    strays = {".DS_Store": b"x", "cat/._A.PNG": RGB, "cat/notes.txt": b"hello", "loose.png": RGB}
    strays |= {"dög/cut.jpg": picture_file(noise(99, 99, 3), "jpeg")[:900], "none/empty.jpg": b""}
    top = folder(tmp_path, {name: file for name, (file, _) in expected.items()} | strays)
    (top / "cat" / "loop").symlink_to(top)
    result = tfrkit.convert(top, path := tmp_path / "out", skip_unusable=True)
    assert set(left_out(result, top)) == {*strays, "cat/loop"}
    assert (result.records, result.folders) == (6, ["cat", "dög", "none"])
    assert result.changes["turned upright"] == 1 and "Left out" in str(result)
    names = [name.decode() for name in stored(path, "file_name")]
    for layout in (layouts.labelled(8, 12, 3), None):
        found = joined(tfrkit.load(path, layout))
        np.testing.assert_array_equal(
            np.rint(255 * found["image"]), [expected[n][1] for n in names]
        )
        assert found["label"].tolist() == [float(name.startswith("dög")) for name in names]


def test_photos_of_mixed_sizes_keep_their_bytes_unless_resized(tmp_path):
    files = {
        f"{'ab'[i // 30]}/{i}.JPG": picture_file(noise(9 + i, 9, 3), "jpeg") for i in range(60)
    }
    top = folder(tmp_path, files)
    tfrkit.convert(top, path := tmp_path / "kept")
    assert sorted(stored(path, "image/encoded")) == sorted(files.values())
    assert not tfrkit.inspect(path).labels["sorted"]
    words = ["convert", str(top), "-o", str(tmp_path / "small"), "--resize", "4x6", "--shards", "2"]
    assert cli.main([*words, "--compression", "gzip"]) == 0
    assert joined(tfrkit.load(tmp_path / "small"))["image"].shape == (60, 4, 6, 3)
    assert cli.main(words) == 1  # It exists.


def test_sixteen_bits_are_kept_where_all_have_them(tmp_path):
    deep = RGB[..., 0].astype(np.uint16) * 251
    tfrkit.convert(folder(tmp_path, {"a/1.png": deep, "b/2.png": deep}), tmp_path / "out")
    np.testing.assert_allclose(
        joined(tfrkit.load(tmp_path / "out"))["image"][0, ..., 0], deep / 65535, 1e-6
    )


def test_low_and_high_folders_become_super_resolution_pairs(tmp_path):
    files = {f"DIV2K_HR/{i}.png": noise(8, 12, 3, seed=i) for i in range(4)}
    files |= {f"DIV2K_LR/{i}x2.PNG": noise(8, 12, 3, seed=i)[::2, ::2] for i in range(1, 5)}
    top = folder(tmp_path, files | {"DIV2K_LR/3x2.PNG": noise(5, 5, 3)})
    with pytest.raises(tfrkit.Error, match=r"0.png: it has no partner"):
        tfrkit.convert(top, tmp_path / "out")
    result = tfrkit.convert(top, path := tmp_path / "out", skip_unusable=True)
    assert set(left_out(result, top)) == {"DIV2K_HR/0.png", "DIV2K_LR/4x2.PNG", "DIV2K_LR/3x2.PNG"}
    for layout in (layouts.super_resolution(8, 12, 2), None):
        found = joined(tfrkit.load(path, layout))
        assert len(found["label"]) == result.records == 2
        np.testing.assert_array_equal(found["image"], found["label"][:, ::2, ::2])


def test_pairs_of_one_size_become_composites(tmp_path):
    top = folder(tmp_path, {"background/1.png": RGB, "composite/1.png": 255 - RGB})
    tfrkit.convert(top, tmp_path / "out")
    batches = tfrkit.load(tmp_path / "out")
    assert batches.layout == layouts.composite()
    np.testing.assert_allclose(joined(batches)["background"][0], RGB / 127.5 - 1, atol=1e-6)


def test_masks_keep_their_class_numbers(tmp_path):
    classes = RGB[..., 0] % 3 * 7
    top = folder(
        tmp_path, {"images/1.png": RGB, "masks/1_mask.png": picture_file(classes, mode="P")}
    )
    tfrkit.convert(top, tmp_path / "out")
    np.testing.assert_array_equal(joined(tfrkit.load(tmp_path / "out"))["mask"][0, ..., 0], classes)
    tfrkit.convert(top, tmp_path / "large", resize=(19, 31))
    assert set(joined(tfrkit.load(tmp_path / "large"))["mask"].ravel()) == {0, 7, 14}


def test_a_domain_keeps_its_jpegs_and_the_pixels_of_the_rest(tmp_path):
    jpeg = picture_file(RGB, "jpeg")
    files = {"a.JPEG": jpeg, "b.bmp": picture_file(RGB, "bmp")}
    top = folder(tmp_path, files | {"c.jpg": picture_file(RGB, "jpeg", "CMYK")})
    tfrkit.convert(top, path := tmp_path / "out", kind="domain")
    kept, lossless, cmyk = stored(path, "image/encoded_image")
    assert kept == jpeg and tf.io.extract_jpeg_shape(cmyk).numpy().tolist() == [8, 12, 3]
    np.testing.assert_array_equal(tf.io.decode_png(lossless), RGB)
    assert tfrkit.inspect(path).layout == layouts.domain()


@pytest.mark.parametrize(
    "files, options, words",
    [
        ({"cat/0.png": RGB, "dog/0.png": RGB}, {}, "pairs or two classes"),
        ({f"{x}/{y}/0.png": RGB for x in "abc" for y in "de"}, {}, "two levels"),
        ({"a.txt": b"words"}, {}, "no image"),
        ({"a.png": RGB}, {"kind": "classes"}, "no sub-folder"),
        ({"a/1.png": RGB}, {"kind": "pairs"}, "exactly two"),
        ({"a/1.png": RGB, "b/2.png": RGB}, {"kind": "pairs"}, "namesake"),
        ({"low/1.png": RGB[:7, :5], "high/1.png": RGB}, {}, "whole number of times"),
        ({"images/1.png": RGB, "masks/1.png": RGB}, {}, "one exact class number"),
        ({"a.png": RGB}, {"kind": "class"}, 'Did you mean "classes"'),
    ],
    ids=range(9),
)
def test_a_folder_that_does_not_tell_is_refused_and_nothing_is_written(
    files, options, words, tmp_path
):
    with pytest.raises(tfrkit.Error, match=words):
        tfrkit.convert(folder(tmp_path, files), tmp_path / "out", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["pictures"]


# What a file with each EXIF orientation stores, given the upright picture.
AS_STORED = {
    2: np.fliplr,
    3: lambda x: np.rot90(x, 2),
    4: np.flipud,
    5: lambda x: x.swapaxes(0, 1),
    6: np.rot90,
    7: lambda x: np.rot90(x, 2).swapaxes(0, 1),
    8: lambda x: np.rot90(x, -1),
}


@pytest.mark.parametrize("upright", [RGB, RGB[..., 0]], ids=["colour", "grey"])
@pytest.mark.parametrize(
    "format, options",
    [
        ("tiff", {}),
        ("tiff", {"compression": "tiff_lzw"}),
        ("png", {}),
        ("webp", {"lossless": True}),
    ],
    ids=["tiff", "lzw", "png", "webp"],
)
def test_every_orientation_of_every_format_ends_upright(format, options, upright, tmp_path):
    files = {}
    for orientation, turn in AS_STORED.items():
        exif = Image.Exif()
        exif[0x0112] = orientation
        files[f"noisy/{orientation}"] = picture_file(turn(upright), format, exif=exif, **options)
        files[f"clean/{orientation}"] = upright
    top = folder(tmp_path, files)
    result = tfrkit.convert(top, tmp_path / "pairs")
    assert result.records == result.changes["turned upright"] == 7 and not result.left_out
    found = joined(tfrkit.load(tmp_path / "pairs"))
    np.testing.assert_array_equal(found["composite"], found["background"])
    tfrkit.convert(top, tmp_path / "resized", kind="classes", resize=(12, 8))
    assert joined(tfrkit.load(tmp_path / "resized"))["image"].shape[:3] == (14, 12, 8)


DEEP_RGB = RGB.astype(np.uint16) * 251


@pytest.mark.parametrize("kind", ["classes", "domain"])
@pytest.mark.parametrize("format", ["png", "png with alpha", "ppm"])
def test_sixteen_bit_colour_is_never_reduced(format, kind, tmp_path):
    opaque = np.dstack([DEEP_RGB, np.full((8, 12), 65535, np.uint16)])
    file = {
        "png": tf.io.encode_png(DEEP_RGB).numpy(),
        "png with alpha": tf.io.encode_png(opaque).numpy(),
        "ppm": b"P6 12 8 65535\n" + DEEP_RGB.astype(">u2").tobytes(),
    }[format]
    top = folder(tmp_path, {"a/1": file, "b/2": file, "b/3.ppm": picture_file(RGB, "ppm")})
    with pytest.raises(tfrkit.Error, match="a/1: 1 would lose 8 of its 16 bits"):
        tfrkit.convert(top, tmp_path / "out", kind=kind, resize=(4, 6))


def test_sixteen_bit_colour_is_kept_where_the_files_are(tmp_path):
    deep = [DEEP_RGB, DEEP_RGB[:5]]
    top = folder(tmp_path, {f"{n}/{n}.png": tf.io.encode_png(deep[n]).numpy() for n in (0, 1)})
    result = tfrkit.convert(top, tmp_path / "out")
    assert not result.changes
    for layout in (result.layout, None):
        for batch in tfrkit.load(tmp_path / "out", layout, batch_size=1):
            np.testing.assert_allclose(
                batch["image"][0], deep[int(batch["label"][0])] / 65535, 1e-6
            )


def test_a_resized_domain_loads_at_that_size(tmp_path):
    top = folder(tmp_path, {"a.png": RGB, "b.jpg": picture_file(noise(90, 50, 3), "jpeg")})
    result = tfrkit.convert(top, path := tmp_path / "out", kind="domain", resize=(72, 48))
    assert result.layout == tfrkit.inspect(path).layout == layouts.domain(72, 48)
    assert tfrkit.inspect(path).as_dict()["layout"] == "domain(72, 48)"
    assert joined(tfrkit.load(path))["image"].shape == (2, 72, 48, 3)
