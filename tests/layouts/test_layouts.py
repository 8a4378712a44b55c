"""Layouts that users compose, through the writer and every reader."""

import io

import numpy as np
import pytest
from helpers import joined, write_records
from PIL import Image

import tfrkit
from tfrkit import layouts
from tfrkit.layouts import Encoded, Layout, Mask, Note, Raw, Scalar


def png(picture):
    file = io.BytesIO()
    picture.save(file, "png")
    return file.getvalue()


def test_every_kind_of_feature_round_trips(tmp_path, reader):
    layout = Layout(
        [
            Raw("raw", (4, 6, 2), key="a/raw", value_range=(-1, 1)),
            Raw("sized", ("rows", "columns", 3), value_range=(0, 255)),
            Raw("deep", (4, 6, 1), dtype="uint16"),
            Raw("depth", (4, 6, 1), dtype="float32"),
            Encoded("png", (None, None, 4), format="png"),
            Encoded("png16", (4, 6, 1), format="png", dtype="uint16"),
            Mask("mask", (4, 6, 1)),
            Mask("mask16", (None, None, 1), format="png", dtype="uint16"),
            Mask("mask8", (4, 6, 1), format="png"),
            Scalar("weight"),
            Scalar("id", "int64"),
            Scalar("rows", "int64"),
            Scalar("text", "string"),
            Note("source", "test"),
        ]
    )
    random = np.random.default_rng(0)

    def pixels(channels, dtype=np.uint8):
        return random.integers(np.iinfo(dtype).max + 1, size=(5, 4, 6, channels), dtype=dtype)

    stored = {"raw": pixels(2), "sized": pixels(3), "png": pixels(4), "mask": pixels(1)}
    stored |= {name: pixels(1, np.uint16) for name in ("deep", "png16", "mask16")}
    stored |= {"depth": random.normal(size=(5, 4, 6, 1)).astype(np.float32), "mask8": pixels(1)}
    stored |= {"weight": np.linspace(0, 1, 5), "id": 2**60 + np.arange(5), "rows": np.full(5, 4)}
    examples = [{name: x[i] for name, x in stored.items()} | {"text": f"é{i}"} for i in range(5)]
    tfrkit.write(tmp_path / "x", layout, examples)

    found = joined(tfrkit.load(tmp_path / "x", layout, reader=reader, batch_size=2, threads=1))
    assert found.pop("text").tolist() == [f"é{i}".encode() for i in range(5)]
    scaled = {"raw": stored["raw"] / 127.5 - 1, "png": stored["png"] / 255}
    scaled |= {name: stored[name] / 65535 for name in ("deep", "png16")}
    assert set(found) == set(stored)
    for name, expected in (stored | scaled).items():
        dtype = "int32" if "mask" in name else "int64" if name in ("id", "rows") else "float32"
        assert found[name].dtype == dtype
        np.testing.assert_allclose(found[name], expected, atol=1e-6, rtol=0, err_msg=name)
    assert found["id"].tolist() == stored["id"].tolist()


@pytest.mark.parametrize("format", ["raw", "png"])
def test_a_resized_mask_gains_no_classes(tmp_path, reader, format):
    layout = Layout([Mask("mask", ("h", "w", 1), format=format, resize=(6, 4))])
    masks = [np.array([[0, 9], [200, 0], [3, 3]]), np.full((5, 7), 4)]
    tfrkit.write(tmp_path / "x", layout, [{"mask": mask} for mask in masks])
    found = joined(tfrkit.load(tmp_path / "x", layout, reader=reader, threads=1))["mask"][..., 0]
    np.testing.assert_array_equal(found, [masks[0].repeat(2, 0).repeat(2, 1), np.full((6, 4), 4)])


def test_palette_and_one_bit_masks_give_class_numbers(tmp_path, reader):
    numbers = np.array([[0, 1, 2], [3, 2, 1]], np.uint8)
    palette = Image.fromarray(numbers).convert("P")
    palette.putpalette([9, 9, 9, 255, 0, 0, 0, 255, 0, 0, 0, 255])
    records = [{"mask": png(palette)}, {"mask": png(Image.fromarray(numbers > 1))}]
    layout = Layout([Mask("mask", (2, 3, 1), format="png")])
    path = write_records(tmp_path / "x", records)
    found = joined(tfrkit.load(path, layout, reader=reader, threads=1))["mask"][..., 0]
    np.testing.assert_array_equal(found, [numbers, numbers > 1])
    write_records(path, [*records, {"mask": png(palette.convert("RGB"))}])
    with pytest.raises(tfrkit.Error, match=r"record 2.*grey or palette"):
        list(tfrkit.load(path, layout, reader=reader))


def test_height_comes_before_width(tmp_path, reader):
    label = np.arange(6 * 10 * 3, dtype=np.uint8).reshape(6, 10, 3)
    image = label[:2, :3]
    path = write_records(tmp_path / "x", [{"label": label.tobytes(), "image": image.tobytes()}])
    (batch,) = tfrkit.load(path, layouts.super_resolution(6, 10, 3), reader=reader)
    np.testing.assert_allclose(batch["label"][0], label / 255, atol=1e-6)
    np.testing.assert_allclose(batch["image"][0], image / 255, atol=1e-6)


@pytest.mark.parametrize(
    "make, words",
    [
        (lambda: Raw("x", (28, 28)), "height, width, channels"),
        (lambda: Raw("x", (0, 28, 1)), "height must"),
        (lambda: Raw("x", (None, None, 3)), "do not say their size"),
        (lambda: Raw("x", (2, 2, 1), dtype="uint9"), 'Did you mean "uint8"'),
        (lambda: Raw("x", (2, 2, 1), value_range=(1, 0)), "value_range"),
        (lambda: Raw("x", (2, 2, 1), resize=32), "resize must"),
        (lambda: Raw("x", (2, 2, 1), half_pixel=True), "needs resize"),
        (lambda: Encoded("x", (None, None, 2)), "channels"),
        (lambda: Mask("x", (2, 2, 1), format="jpeg"), "format must"),
        (lambda: Scalar("x", "string", stored_as="int64"), "stored_as"),
        (lambda: Layout([]), "at least one"),
        (lambda: Layout({"x": Scalar("x")}), "takes a list"),
        (lambda: Layout([Scalar("x"), Scalar("x", key="y")]), 'name "x"'),
        (lambda: Layout([Raw("x", ("h", 2, 1)), Scalar("h")]), 'key "h"'),
        (lambda: layouts.super_resolution(8, 8, 0), "scale must"),
        (lambda: layouts.super_resolution(8, 4, 5), "leaves no pixels"),
        (lambda: layouts.labelled(None, 2, 1), "size"),
    ],
)
def test_a_layout_that_makes_no_sense_is_refused(make, words):
    with pytest.raises(tfrkit.Error, match=words):
        make()
