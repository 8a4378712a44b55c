"""What a file holds is delivered whole, or refused."""

import io
import re

import numpy as np
import pytest
from helpers import (
    assert_same_batches,
    joined,
    noise,
    photo,
    picture_file,
    run_program,
    write_records,
)
from PIL import Image

import tfrkit
from tfrkit.layouts import Encoded, Layout

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*is of the kind")
PHOTO = photo(16, 16)
STROKE = np.uint8(255 * (np.arange(16) // 4 == 1))[:, None].repeat(16, 1)
INK = np.dstack([np.zeros((16, 16, 3), np.uint8), STROKE])
SCAN = np.linspace(0, 4095, 256).astype(np.uint16).reshape(16, 16)


def with_palette():
    picture, file = Image.fromarray(STROKE // 255), io.BytesIO()
    picture.putpalette(bytes(6))
    picture.save(file, "png", transparency=0)
    return file.getvalue()


INKS = {
    "RGBA": picture_file(INK),
    "grey and alpha": picture_file(INK, mode="LA"),
    "white": picture_file(INK | np.uint8([255, 255, 255, 0])),
    "palette": with_palette(),
    "webp": picture_file(INK, "webp", lossless=True),
}


def images(folder, *files):
    return write_records(folder / "a", [{"image": data} for data in files])


@pytest.mark.parametrize("options", [{}, {"resize": (8, 8), "resize_mode": "center_crop"}])
@pytest.mark.parametrize("kind", INKS)
def test_ink_on_transparency_is_refused_wherever_it_lies(tmp_path, reader, kind, options):
    path = images(tmp_path, *[picture_file(PHOTO)] * 40, INKS[kind])
    for layout in (None, Layout([Encoded("image")])):
        with pytest.raises(tfrkit.Error, match=r"record 40: .*drawn in its transparency"):
            list(tfrkit.load(path, layout, reader=reader, **options))


def test_ink_is_an_error_of_inspect_and_write_and_both_cures_keep_it(tmp_path):
    path = images(tmp_path, INKS["RGBA"], picture_file(PHOTO))
    assert [x["record"] for x in tfrkit.inspect(path).problems if x["severity"] == "error"] == [0]
    with pytest.raises(tfrkit.Error, match="give the feature 4 channels"):
        tfrkit.write(tmp_path / "b", Layout([Encoded("image")]), [{"image": INKS["RGBA"]}])

    layout = Layout([Encoded("image", (None, None, 4), format="png")])
    assert tfrkit.inspect(path, layout).sound
    np.testing.assert_allclose(joined(tfrkit.load(path, layout))["image"][0], INK / 255)
    (tmp_path / "ink.png").write_bytes(INKS["RGBA"])
    (tmp_path / "table.csv").write_text("image,label\nink.png,0")
    result = tfrkit.convert(tmp_path / "table.csv", tmp_path / "c")
    np.testing.assert_allclose(joined(tfrkit.load(result.files))["image"][0, ..., 0], STROKE == 0)
    assert tfrkit.inspect(images(tmp_path, INKS["RGBA"])).sound  # It gets 4 channels by itself.


def test_a_photo_with_transparency_is_delivered_as_tensorflow_decodes_it(tmp_path, reader):
    dark = PHOTO * (STROKE[..., None] > 0)  # Mostly black, with one transparent corner.
    corner = np.full((16, 16), 255, np.uint8)
    corner[0, 0] = 0
    files = picture_file(np.dstack([PHOTO, STROKE])), picture_file(np.dstack([dark, corner]))
    batches = tfrkit.load(
        images(tmp_path, *files), Layout([Encoded("image")]), reader=reader, threads=1
    )
    np.testing.assert_allclose(joined(batches)["image"], np.array([PHOTO, dark]) / 255, atol=1e-6)


def test_16_bits_are_refused_by_a_uint8_feature(tmp_path, reader):
    layout = Layout([Encoded("image", (None, None, 1))])
    with pytest.raises(tfrkit.Error, match="16 bits"):
        tfrkit.write(tmp_path / "b", layout, [{"image": picture_file(SCAN)}])
    path = images(tmp_path, *[picture_file(PHOTO[..., 0])] * 40, picture_file(SCAN))
    with pytest.raises(tfrkit.Error, match=r'record 40: .*format="png", dtype="uint16"'):
        list(tfrkit.load(path, layout, reader=reader))
    for cured in (None, Layout([Encoded("image", (None, None, 1), format="png", dtype="uint16")])):
        found = joined(tfrkit.load(path, cured, reader=reader, threads=1))["image"][40, ..., 0]
        np.testing.assert_allclose(found, SCAN / 65535, rtol=1e-6)


@pytest.mark.parametrize("key", ["mask", "label"])
@pytest.mark.parametrize("mode", ["stretch", "center_crop"])
def test_a_colour_mask_keeps_its_colours_when_it_is_resized(tmp_path, reader, key, mode):
    mask = np.zeros((16, 16, 3), np.uint8)
    mask[np.triu_indices(16)] = (255, 0, 0)
    path = write_records(tmp_path / "a", [{"image": picture_file(PHOTO), key: picture_file(mask)}])
    batches = tfrkit.load(path, resize=(11, 11), resize_mode=mode, reader=reader)
    expected = Image.fromarray(mask).resize((11, 11), Image.Resampling.NEAREST)
    np.testing.assert_allclose(joined(batches)["mask"][0], np.asarray(expected) / 255, atol=1e-6)
    if mode == "stretch":
        assert_same_batches(
            run_program(tfrkit.inspect(path).code(resize=(11, 11)), tmp_path)(), batches
        )


def test_animations_are_refused_unless_their_first_frame_is_asked_for(tmp_path):
    frames = [Image.fromarray(noise(16, 16, 3))]
    path = images(tmp_path, picture_file(PHOTO, "gif", save_all=True, append_images=frames))
    with pytest.raises(tfrkit.Error, match="only the first frame") as caught:
        tfrkit.load(path)
    layout = re.search(r"Layout\(.*", caught.value.cure)[0]
    assert np.abs(joined(tfrkit.load(path, layout))["image"][0] * 255 - PHOTO).mean() < 5


@pytest.mark.parametrize("labels", [[-5.5, 2.0], [0.0, 90.0], [-30, 5]])
def test_a_missing_label_never_becomes_a_number_that_could_be_true(tmp_path, labels):
    image = {"image": picture_file(PHOTO)}
    path = write_records(tmp_path / "a", [*(image | {"label": x} for x in labels), image])
    with pytest.raises(tfrkit.Error, match=r'no "label".*tfrkit.inspect\(source\).layout'):
        tfrkit.load(path)
    found = joined(tfrkit.load(path, tfrkit.inspect(path).layout))["label"]
    np.testing.assert_array_equal(found, [*labels, np.nan])


def test_files_that_number_their_classes_differently_are_refused(tmp_path):
    for file, name in (("a", b"cat"), ("b", b"dog")):
        record = {"image": picture_file(PHOTO), "label": 0, "class_name": name}
        write_records(tmp_path / file, [record])
    with pytest.raises(tfrkit.Error, match='label 0 is "dog" here, but "cat"'):
        tfrkit.load(tmp_path)
    assert joined(tfrkit.load(tmp_path, tfrkit.inspect(tmp_path).layout))["label"].tolist() == [
        0,
        0,
    ]
