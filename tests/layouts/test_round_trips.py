"""Random layouts through `write` and every reader, against NumPy."""

from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_same_batches, joined, noise, run_program, write_records

import tfrkit
from tfrkit import augment
from tfrkit.layouts import Boxes, Encoded, Layout, Mask, Raw, Scalar, Values, text_form
from tfrkit.layouts.packing import RAW_DTYPES

COUNT = 5


def random_picture(random, name, size):
    pick = lambda *options: options[random.integers(len(options))]  # noqa: E731
    kind, format = pick(Raw, Raw, Mask, Encoded), pick("raw", "tensor", "list")
    channels = pick(1, 3, 4)
    dtype = pick("float32", "int64") if format == "list" else pick(*RAW_DTYPES)
    if kind is Encoded or (kind is Mask and pick(True, False)):
        format, dtype = "png", pick("uint8", "uint16")
        channels = 1 if kind is Mask or dtype == "uint16" else channels
    elif kind is Mask:
        dtype = "int64" if format == "list" else pick("uint8", "int16", "int32", "int64")
    keyed = [(f"{name}/h", f"{name}/w"), (f"{name}/shape[1]", f"{name}/shape[0]")]
    sides = pick(size, *keyed) if format in ("raw", "list") else pick(size, (None, None))
    options = {
        "channels_first": format != "png" and pick(True, False),
        "key": pick(name, f"é/{name}"),
    }
    low, high = pick((0, 1), (-1, 1), (0, 255))
    options |= {} if kind is Mask else {"value_range": (low, high)}
    feature = kind(name, (*sides, channels), format=format, dtype=dtype, **options)
    values = random.integers(0, 120, (COUNT, *size, channels)).astype(dtype)
    white = 1 if "float" in dtype else 65535 if dtype == "uint16" else 255
    return (
        feature,
        values,
        values if kind is Mask else values.astype(float) / white * (high - low) + low,
    )


def random_other(random, name):
    dtype, fill = [("float32", 0.5), ("int64", -7), ("string", "?")][random.integers(3)]
    stored = (
        random.integers(0, 99, (COUNT, 4)).astype("S2" if dtype == "string" else dtype).tolist()
    )
    filler, lengths = fill.encode() if dtype == "string" else fill, random.integers(0, 5, COUNT)
    match random.integers(5):
        case 0:
            return Scalar(name, dtype), [x[0] for x in stored], [x[0] for x in stored]
        case 1:
            values = [x[0] if n % 2 else None for x, n in zip(stored, lengths, strict=True)]
            return (
                Scalar(name, dtype, default=fill),
                values,
                [filler if x is None else x for x in values],
            )
        case 2:
            return Values(name, 4, dtype), stored, stored
        case 3:
            lists = [x[:n] for x, n in zip(stored, lengths, strict=True)]
            return Values(name, 4, dtype, pad=fill), lists, [(x + [filler] * 4)[:4] for x in lists]
    boxes = [np.sort(random.random((n, 4))) for n in lengths]
    padded = [np.concatenate([x, np.full((4 - len(x), 4), -1)]) for x in boxes]
    return Boxes(f"{name}_boxes", 4, key=f"{name}/" + "{}" * random.integers(2)), boxes, padded


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_a_random_layout_comes_back_from_every_reader_and_from_its_code(seed, tmp_path):
    random = np.random.default_rng(seed)
    size = tuple(random.integers(2, 7, 2).tolist())
    parts = [random_picture(random, name, size) for name in "abc"]
    parts += [random_other(random, name) for name in "xyz"]
    layout = Layout([feature for feature, _, _ in parts])
    examples = [{f.name: x[i] for f, x, _ in parts if x[i] is not None} for i in range(COUNT)]
    tfrkit.write(path := tmp_path / "file", layout, examples, shards=1 + seed % 2)
    for reader in ("queue", "tf_data", "batch_first", "indexed"):
        found = joined(tfrkit.load(path, layout, reader=reader, batch_size=3, threads=1))
        for feature, _, expected in parts:
            if found[feature.name].dtype == object:
                assert found[feature.name].tolist() == expected
            else:
                np.testing.assert_allclose(
                    found[feature.name], expected, 1e-6, 1e-6, err_msg=reader
                )
    assert text_form.from_text(text_form.to_text(layout)) == layout
    report = tfrkit.inspect(path, layout)
    assert report.sound, report
    assert_same_batches(
        run_program(report.code(), tmp_path)(3), tfrkit.load(path, layout, batch_size=3)
    )


@pytest.mark.parametrize(
    "feature, good, bad, words",
    [
        (Values("x", 2, pad=0), {"x": [1.0]}, {"x": [1.0] * 3}, "2 at most"),
        (Values("x", 2), {"x": [1.0] * 2}, {"x": [1.0]}, "expects 2"),
        (Scalar("x", default=0), {"y": 1}, {"x": [1.0] * 2}, "1 at most"),
        (Boxes("boxes", 1), {"boxes": [0.5] * 4}, {"boxes": [0.5] * 8}, "room for 1"),
        (Boxes("boxes", key="{}"), {"y": 1}, {"ymin": [0.5]}, "whole boxes"),
        (
            Raw("x", ("s[0]", "s[1]", 1)),
            {"x": b"a", "s": [1, 1]},
            {"x": b"a", "s": [1]},
            "too short",
        ),
        (
            Raw("x", ("h", 1, 1), format="list", dtype="float32", resize=(1, 1)),
            {"x": [0.5] * 2, "h": 2},
            {"x": [0.5], "h": 2},
            "holds 1 values",
        ),
    ],
    ids=range(7),
)
def test_a_list_that_does_not_fit_is_never_cut_or_filled_in_silence(
    feature, good, bad, words, reader, tmp_path
):
    path = write_records(tmp_path / "file", [good, good, bad])
    with pytest.raises(tfrkit.Error, match=f"record 2.*{words}"):
        list(tfrkit.load(path, Layout([feature]), reader=reader))


def box_around(pixels):
    rows, columns = np.nonzero(pixels[..., 0])
    if not len(rows):
        return [-1] * 4
    corners = np.array([rows.min(), columns.min(), rows.max() + 1, columns.max() + 1])
    return corners / np.tile(pixels.shape[:2], 2)


@pytest.mark.parametrize("width", [8, 16])
@pytest.mark.parametrize("step", [augment.flip_rotate, partial(augment.crop, size=(4, 4))])
def test_a_box_stays_around_its_object(step, width):
    pixels = np.zeros((64, 8, width, 1), np.float32)
    pixels[:, 1:3, 2:7] = 1
    boxes = np.array([[box_around(pixels[0]), [-1] * 4]] * 64, np.float32)
    moved = step({"image": tf.constant(pixels), "boxes": tf.constant(boxes)}, tf.constant([1, 2]))
    expected = [[box_around(picture), [-1] * 4] for picture in moved["image"].numpy()]
    np.testing.assert_allclose(moved["boxes"], expected, atol=1e-6)
    assert len(np.unique(expected, axis=0)) >= 4


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "feature, height, expected",
    [
        (Values("shape", 3, "int64"), "shape[0]", [2, 3, 1]),
        (Values("shape", 4, "int64", pad=-1), "shape[0]", [2, 3, 1, -1]),
        (Values("height", 1, "int64"), "height", [2]),
        (Scalar("height", "int64", default=-1), "height", 2),
        (Scalar("height", "int64"), "height[0]", 2),
    ],
    ids=range(5),
)
def test_a_size_key_can_be_delivered_too(feature, height, expected, order, reader, tmp_path):
    pixels = noise(4, 2, 3, 1)
    records = [{"image": x.tobytes(), "shape": [2, 3, 1], "height": 2} for x in pixels]
    path = write_records(tmp_path / "x", records)
    layout = Layout([feature, Raw("image", (height, "shape[1]", 1))][::order])
    (batch,) = batches = list(tfrkit.load(path, layout, reader=reader, threads=1))
    assert batch[feature.name].numpy().tolist() == [expected] * 4
    np.testing.assert_allclose(batch["image"], pixels / 255, atol=1e-6)
    if reader == "batch_first":
        assert_same_batches(run_program(tfrkit.inspect(path, layout).code(), tmp_path)(), batches)
