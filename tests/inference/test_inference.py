"""Files as other writers make them, read with no layout. TensorFlow and Pillow write them here."""

import base64

import numpy as np
import pytest
import tensorflow as tf
from helpers import (
    CASES,
    assert_same_batches,
    joined,
    noise,
    photo,
    picture_file,
    reference,
    run_program,
    write_records,
)
from PIL import Image

import tfrkit
from tfrkit import layouts, samples
from tfrkit.layouts import Layout, Raw, Scalar, text_form
from tfrkit.tools import cli

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
RGB, GREY, CLASSES = noise(6, 10, 3), noise(6, 10, 1), noise(6, 10, 1) % 4
DEEP, FLOATS = GREY.astype(np.uint16) * 251, noise(6, 10, 3, dtype=np.float32)
SIZE = {"height": 6, "width": 10}


def tensor(array):
    return tf.io.serialize_tensor(array).numpy()


def planes(pixels):
    return pixels.transpose(2, 0, 1)


BOX = {
    f"image/object/bbox/{k}": [v]
    for k, v in {"xmin": 0.25, "xmax": 0.5, "ymin": 0.0, "ymax": 1.0}.items()
}
ONE_BOX = np.array([[0, 0.25, 1, 0.5]] + [[-1] * 4] * 99)
KINDS = {
    "the TensorFlow guide's": (
        {"image_raw": picture_file(RGB), "depth": 3, "label": 7, **SIZE},
        {"image": RGB / 255, "label": 7},
    ),
    "raw under a JPEG's key": (
        {
            "image/encoded": RGB.tobytes(),
            "image/format": b"jpeg",
            "image/height": 6,
            "image/width": 10,
        },
        {"image": RGB / 255},
    ),
    "rows and cols": ({"img": GREY.tobytes(), "rows": 6, "cols": 10}, {"image": GREY / 255}),
    "camel case": ({"x": RGB.tobytes(), "imageHeight": 6, "imageWidth": 10}, {"image": RGB / 255}),
    "a shape list": ({"data": RGB.tobytes(), "shape": [6, 10, 3]}, {"image": RGB / 255}),
    "a short shape list": ({"data": GREY.tobytes(), "image/shape": [6, 10]}, {"image": GREY / 255}),
    "channels first": ({"image": planes(RGB).tobytes(), "shape": [3, 6, 10]}, {"image": RGB / 255}),
    "StyleGAN's smallest": (
        {"data": planes(RGB[:4, :4]).tobytes(), "shape": [3, 4, 4]},
        {"image": RGB[:4, :4] / 255},
    ),
    "few bytes under any key": ({"lr": GREY.tobytes(), **SIZE}, {"image": GREY / 255}),
    "a stated dtype": ({"image": FLOATS.tobytes(), "dtype": b"float32", **SIZE}, {"image": FLOATS}),
    "two sizes": (
        {
            **{"lr_image": GREY.tobytes(), "lr_h": 6, "lr_w": 10, "hr_h": 12, "hr_w": 20},
            "hr": GREY.repeat(2, 0).repeat(2, 1).tobytes(),
        },
        {"hr": GREY.repeat(2, 0).repeat(2, 1) / 255, "lr_image": GREY / 255},
    ),
    "a raw mask": (
        {"image_raw": RGB.tobytes(), "mask_raw": CLASSES.tobytes(), "depth": 3, **SIZE},
        {"image": RGB / 255, "mask": CLASSES},
    ),
    "DeepLab's": (
        {
            "image/encoded": picture_file(RGB),
            "image/segmentation/class/encoded": picture_file(CLASSES[..., 0], mode="P"),
        },
        {"image": RGB / 255, "mask": CLASSES},
    ),
    "a mask called label": (
        {"image": picture_file(RGB), "label": picture_file(CLASSES[..., 0])},
        {"image": RGB / 255, "mask": CLASSES},
    ),
    "16 bits": ({"depth_map": picture_file(DEEP[..., 0])}, {"image": DEEP / 65535}),
    "a tensor": ({"x": tensor(RGB), "y": 3}, {"image": RGB / 255, "label": 3}),
    "tensors": (
        {"image": tensor(planes(FLOATS)), "mask": tensor(CLASSES[..., 0].astype(np.int64))},
        {"image": FLOATS, "mask": CLASSES},
    ),
    "floats": ({"pixels": FLOATS.ravel().tolist(), **SIZE}, {"image": FLOATS}),
    "int64s": ({"image": RGB.ravel().tolist(), "shape": [6, 10, 3]}, {"image": RGB / 255}),
    "an embedding": (
        {"image": picture_file(RGB), "embedding": [0.5] * 256},
        {"image": RGB / 255, "embedding": np.full(256, 0.5)},
    ),
    "Object Detection": (
        {"image/encoded": picture_file(RGB), "image/object/class/label": [2], **BOX},
        {"image": RGB / 255, "boxes": ONE_BOX, "box_labels": [2] + [-1] * 99},
    ),
    "TFDS": (
        {"image": picture_file(RGB), "objects/bbox": [0.0, 0.25, 1.0, 0.5], "objects/label": [2]},
        {"image": RGB / 255, "boxes": ONE_BOX, "box_labels": [2] + [-1] * 99},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_bare_path_gives_the_stored_values_and_code_that_does(kind, tmp_path):
    record, expected = KINDS[kind]
    path = write_records(tmp_path / "file", [record] * 3)
    found = joined(tfrkit.load(path, batch_size=2))
    assert set(found) == set(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], [values] * 3, atol=1e-6)
    report = tfrkit.inspect(path)
    assert report.problems == []
    assert text_form.from_text(report.as_dict()["layout"]) == report.layout
    assert_same_batches(run_program(report.code(), tmp_path)(2), tfrkit.load(path, batch_size=2))


@pytest.mark.parametrize("kind", ["channels first", "tensors", "int64s", "DeepLab's", "TFDS"])
def test_code_resizes_as_load_does(kind, tmp_path):
    path = write_records(tmp_path / "file", [KINDS[kind][0]] * 3)
    code = tfrkit.inspect(path).code(resize=(9, 7))
    assert_same_batches(run_program(code, tmp_path)(), tfrkit.load(path, resize=(9, 7)))


@pytest.mark.parametrize("name", samples.NAMES)
def test_each_samples_code_gives_the_batches_of_load(name, tmp_path):
    report = tfrkit.inspect(samples.path(name))
    assert report.sound and report.layout == samples.layout(name)
    code = report.code()
    assert ("records.batch(" in code) == (report.layout.pictures[0].format == "raw")
    assert_same_batches(run_program(code, tmp_path)(), tfrkit.load(samples.path(name)))


def test_code_reads_many_shards_and_mixed_compression(tmp_path):
    for index in range(6):
        record = {"image": picture_file(RGB), "label": index}
        write_records(tmp_path / f"a[1]'\"-0000{index}-of-00006", [record])
        write_records(tmp_path / f"b{index}", [record], ["", "GZIP", "ZLIB"][index % 3])
    for source, sign in ((tmp_path / "a[1]'\"", "glob"), (tmp_path / "b*", "ZLIB")):
        code = tfrkit.inspect(source).code()
        assert sign in code
        assert_same_batches(run_program(code, tmp_path)(), tfrkit.load(source))


@pytest.mark.parametrize("bits", [1, 2, 4, 8, 16])
def test_code_keeps_class_numbers_at_every_depth(bits, tmp_path):
    numbers = (DEEP[..., 0] % 2**bits).astype(np.uint16) if bits < 16 else DEEP[..., 0]
    palette = picture_file(numbers.astype(np.uint8), mode="P", bits=bits) if bits < 16 else None
    record = {"image": picture_file(RGB), "mask": palette or picture_file(numbers)}
    code = tfrkit.inspect(write_records(tmp_path / "file", [record])).code()
    (batch,) = run_program(code, tmp_path)()
    np.testing.assert_array_equal(batch["mask"][0, ..., 0], numbers)


@pytest.mark.parametrize("name", sorted(set(CASES) - {"superres"}))
def test_the_named_layouts_are_recognised(name):
    assert tfrkit.inspect(reference(name)[0]).layout.name == CASES[name]["layout"]


def test_a_colour_picture_is_not_taken_for_triplets(tmp_path):
    path = write_records(
        tmp_path / "file", [{"image": photo(64, 64, i).tobytes()} for i in range(4)]
    )
    assert tfrkit.inspect(path).candidates[0] == "64x64x3"


@pytest.mark.parametrize(
    "stored, guess",
    [
        (lambda x: x, "40x60x3"),
        (lambda x: x[..., 1], "40x60x1"),
        (planes, "40x60x3:channels_first"),
        (lambda x: x.astype(np.float32) / 255, "40x60x3:float32"),
        (lambda x: x[..., 0].astype(np.uint16) * 251, "40x60x1:uint16"),
    ],
    ids=range(5),
)
def test_the_first_guess_for_a_real_picture_is_right_and_never_taken_unasked(
    stored, guess, tmp_path
):
    records = [{"img": stored(photo(40, 60, i)).tobytes(), "label": i} for i in range(4)]
    report = tfrkit.inspect(path := write_records(tmp_path / "file", records))
    assert report.layout is None and report.features["img"]["image"]["shape"] is None
    assert report.candidates[0] == guess
    with pytest.raises(tfrkit.Error, match=f"guesses.*{guess}"):
        tfrkit.load(path)
    (batch,) = tfrkit.load(path, guess)
    assert batch["image"].shape[:3] == (4, 40, 60) and batch["label"].numpy().tolist() == [
        0,
        1,
        2,
        3,
    ]


def test_every_candidate_can_be_passed_back(tmp_path, capsys):
    path, layout, expected = reference("superres")
    report = tfrkit.inspect(path)
    assert text_form.from_text(report.candidates[0]) == layout
    for candidate in report.candidates:
        assert tfrkit.inspect(path, candidate).sound
    picture = tmp_path / "a.png"
    assert cli.main(["show", str(path), "-o", str(picture)]) == 1
    assert report.candidates[0] in capsys.readouterr().err and Image.open(picture).height > 500
    assert cli.main(["show", str(path), "-o", str(picture), "--layout", report.candidates[1]]) == 0
    found = joined(tfrkit.load(path, "image=16x16, label=32x32x3"))
    np.testing.assert_allclose(found["label"], expected["label"], atol=1e-6)


@pytest.mark.parametrize(
    "dtype, fits", [("uint16", 3), ("float32", 2), ("int32", 2), ("float64", 2), ("int64", 2)]
)
def test_a_wide_byte_count_offers_the_dtypes_that_fit(dtype, fits, tmp_path):
    pixels = photo(20, 30).astype(dtype)
    record = {"image": pixels.tobytes(), "height": 20, "width": 30, "depth": 3}
    report = tfrkit.inspect(path := write_records(tmp_path / "file", [record]))
    assert report.features["image"]["image"]["shape"] == [20, 30, 3]
    assert report.candidates[0] == f"HxWx3:{dtype}" and len(report.candidates) == fits
    (batch,) = tfrkit.load(path, dtype)
    white = {"uint16": 65535, "float32": 1, "float64": 1}.get(dtype, 255)
    np.testing.assert_allclose(batch["image"][0], pixels / white, rtol=1e-6)


@pytest.mark.parametrize(
    "hint, words",
    [
        ("imge=2x3", 'Did you mean "img"'),
        ("2x3:flaot32", 'Did you mean "float32"'),
        ("HxWx3", "no key gives the size"),
        ("5x5x3", "the size is wrong"),
        ("0x5", "height must"),
        ("Layout([print(1)])", "plain values"),
    ],
)
def test_a_wrong_hint_is_explained(hint, words, tmp_path):
    with pytest.raises(tfrkit.Error, match=words):
        tfrkit.load(write_records(tmp_path / "file", [{"img": RGB.tobytes()}]), hint)


@pytest.mark.parametrize("listed", [False, True])
def test_sizes_are_taken_record_by_record(listed, reader, tmp_path):
    pictures = [noise(4, 6, 3), noise(6, 4, 3), noise(5, 5, 3)]
    records = [
        {"image": x.ravel().tolist() if listed else x.tobytes(), "shape": list(x.shape)}
        for x in pictures
    ]
    path = write_records(tmp_path / "file", records)
    singles = tfrkit.load(path, reader=reader, batch_size=1, threads=1)
    for batch, pixels in zip(singles, pictures, strict=True):
        np.testing.assert_allclose(batch["image"][0], pixels / 255, atol=1e-6)
    with pytest.raises(tfrkit.Error, match=r"record 1.*mixed sizes"):
        list(tfrkit.load(path, reader=reader, batch_size=2))


def test_images_load_where_other_keys_come_and_go(reader, tmp_path):
    image = {"image/encoded": picture_file(RGB)}
    many = {key: values * 130 for key, values in BOX.items()}
    records = [image | {"label": 4} | BOX] * 70 + [image, image | many | {"blob": b"\xff" * 99}]
    path = write_records(tmp_path / "file", records)
    with pytest.warns(UserWarning) as caught:
        found = joined(tfrkit.load(path, reader=reader, threads=1))
    said = " ".join(str(warning.message) for warning in caught)
    assert 'no "label", and get -1' in said and 'leaves out "blob"' in said
    assert found["label"].tolist() == [4] * 70 + [-1] * 2
    assert (found["boxes"][..., 0] != -1).sum(axis=1).tolist() == [1] * 70 + [0, 130]
    assert tfrkit.inspect(path).features["image/object/bbox/xmin"]["lengths"] == [1, 130]


MASK = picture_file(np.zeros(RGB.shape[:2], np.uint8))


@pytest.mark.parametrize(
    ("key", "usual", "odd"),
    [("label", 1, {"label": 1.5}), ("mask", MASK, {}), ("label", MASK, {})],
    ids=["a label of two types", "a missing mask", "a missing mask called label"],
)
def test_what_a_model_learns_from_is_not_left_out_unasked(key, usual, odd, tmp_path):
    rest = {"image": picture_file(RGB), "weight": 0.5}
    path = write_records(tmp_path / "file", [rest | {key: usual}] * 3 + [rest | odd])
    with pytest.raises(tfrkit.Error, match=rf'"{key}" is what a model.*inspect\(source\)'):
        tfrkit.load(path)
    found = joined(tfrkit.load(path, tfrkit.inspect(path).layout, threads=1))
    assert set(found) == {"image", "weight"} and found["weight"].tolist() == [0.5] * 4


def test_a_missing_quantity_is_nan_and_every_gap_is_named(reader, tmp_path):
    image = {"image": picture_file(RGB)}
    numbers = {f"age{i}": 30 for i in range(7)} | {"label": 4, "id": 2**40 + 1}
    blobs = {f"blob{i}": b"\xff" * 99 for i in range(7)}
    path = write_records(tmp_path / "file", [image | numbers | blobs] * 3 + [image])
    with pytest.warns(UserWarning) as caught:
        found = joined(tfrkit.load(path, reader=reader, threads=1))
    said = " ".join(str(warning.message) for warning in caught)
    assert [key for key in numbers | blobs if f'"{key}"' not in said] == []
    np.testing.assert_array_equal(found["age6"], [30, 30, 30, np.nan])
    assert found["label"].tolist() == [4, 4, 4, -1]
    assert found["id"].tolist() == [2**40 + 1] * 3 + [-1]


def test_odd_pictures_among_rgb_jpegs_are_converted(reader, tmp_path):
    flat = np.full((16, 16, 3), (200, 100, 50), np.uint8)
    files = [picture_file(flat, "jpeg", quality=100)] * 3 + [
        picture_file(flat, "jpeg", "CMYK", quality=100),
        picture_file(flat, "png", "RGBA"),
        picture_file(flat, "gif", save_all=True, append_images=[Image.new("RGB", (16, 16))]),
        picture_file(flat, "bmp"),
        picture_file(flat, "webp", lossless=True),
        picture_file(flat, "jpeg", "L", quality=100),
    ]
    path = write_records(tmp_path / "file", [{"image": data} for data in files])
    with pytest.warns(UserWarning, match="where most are RGB JPEG"):
        (batch,) = tfrkit.load(path, reader=reader, threads=1)
    np.testing.assert_allclose(
        255 * batch["image"][:, 8, 8], [flat[0, 0]] * 8 + [[124] * 3], atol=3
    )


def test_load_passes_on_what_the_first_records_warn_of(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    records = [{"image": picture_file(RGB, "jpeg"), "label": i // 20, **SIZE} for i in range(60)]
    records[3]["image"], records[5]["height"] = picture_file(RGB, "jpeg", exif=exif), 7
    path = write_records(tmp_path / "file", records)
    for shuffle, count in ((10, 3), (60, 2)):
        with pytest.warns(UserWarning) as caught:
            tfrkit.load(path, shuffle=shuffle)
        said = " ".join(str(warning.message) for warning in caught)
        assert len(caught) == count and ("shuffle=60" in said) == (shuffle < 60)
        assert "record 3 " in said and "EXIF" in said and "record 5 " in said and "7×10" in said


def test_a_missing_key_is_counted(reader, tmp_path):
    records = [{"image": bytes(6), "lable" if i % 4 == 1 else "label": 0.0} for i in range(20)]
    with pytest.raises(tfrkit.Error, match=r'record 1.*"lable".*missing from 5 of 20 records'):
        list(
            tfrkit.load(
                write_records(tmp_path / "f", records), layouts.labelled(2, 3, 1), reader=reader
            )
        )


def test_inference_reads_only_the_start_of_a_large_file(tmp_path, monkeypatch):
    monkeypatch.setattr("tfrkit._inference._RECORDS", 100)
    record = {"image": GREY.tobytes(), **SIZE}
    path = write_records(tmp_path / "file", [record | {"label": 1}] * 200 + [record])
    batches = tfrkit.load(path)
    shape = ("height", "width", 1)
    assert batches.layout == Layout([Raw("image", shape), Scalar("label", "int64")])
    with pytest.raises(tfrkit.Error, match="record 200"):
        list(batches)
    assert joined(tfrkit.load(path, tfrkit.inspect(path).layout))["label"][-1] == -1


@pytest.mark.parametrize(
    "others", [{"": picture_file(RGB)}, BOX | {"boxes": 1}], ids=["a nameless key", "a name taken"]
)
def test_awkward_keys_do_not_stop_inference(others, tmp_path):
    report = tfrkit.inspect(write_records(tmp_path / "file", [{"x": picture_file(RGB)} | others]))
    assert [picture.key for picture in report.layout.pictures] == ["x"]


def test_a_guess_is_not_applied_to_a_key_that_nothing_fits(tmp_path):
    records = [{"image": bytes(240), "mask": b"\xff" * (70 + i), **SIZE} for i in range(3)]
    guess = tfrkit.inspect(path := write_records(tmp_path / "file", records)).candidates[0]
    assert list(tfrkit.inspect(path, guess).as_dict()["left_out"]) == ["mask"]


def test_a_guess_follows_the_type_that_most_records_have(tmp_path):
    records = [{"image": [0.5]}] + [{"image": bytes(240), "depth": 1, **SIZE}] * 3
    report = tfrkit.inspect(path := write_records(tmp_path / "file", records))
    assert all(tfrkit.inspect(path, guess).layout for guess in report.candidates[:2])
    assert len(report.candidates) == 2


@pytest.mark.parametrize(
    "value, words",
    [
        ([picture_file(RGB)] * 3, "a list of images"),
        (picture_file(RGB, "tiff"), "tiff format"),
        (base64.b64encode(picture_file(RGB)), "base64"),
    ],
    ids=range(3),
)
def test_a_picture_that_no_layout_reads_is_called_by_its_name(value, words, tmp_path):
    with pytest.raises(tfrkit.Error, match=words):
        tfrkit.load(write_records(tmp_path / "file", [{"image": value, **SIZE}]))
    record = {"image": picture_file(RGB), "second/image": value}
    with pytest.warns(UserWarning, match=f"second/image.*{words}") as caught:
        assert list(joined(tfrkit.load(write_records(tmp_path / "file", [record])))) == ["image"]
    assert caught[0].filename == __file__
