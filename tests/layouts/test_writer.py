import io
import os

import numpy as np
import pytest
import tensorflow as tf
from helpers import (
    TINY,
    examples,
    labels,
    numbered,
    read_records,
    reference,
    serialized,
    write_records,
)
from PIL import Image

import tfrkit
from tfrkit import layouts

PIXELS = np.zeros((2, 3, 1), np.uint8)


def parsed(records):
    return [tf.train.Example.FromString(record) for record in records]


@pytest.mark.parametrize("compression", [None, "GZIP", "zlib"])
@pytest.mark.parametrize("shards, sizes", [(1, [10]), (3, [4, 3, 3])])
def test_tensorflow_reads_what_was_written_in_order(tmp_path, compression, shards, sizes):
    path = tmp_path / "new" / "x.tfrecords"
    files = tfrkit.write(path, TINY, examples(10), shards=shards, compression=compression)
    parts = [read_records(file, (compression or "").upper()) for file in files]
    assert [len(part) for part in parts] == sizes
    assert parsed(r for part in parts for r in part) == parsed(map(serialized, numbered(10)))
    assert sorted(path.parent.iterdir()) == files
    assert labels(tfrkit.load(path, TINY)) == list(range(10))


def test_size_and_format_are_derived_as_the_original_stored_them(tmp_path):
    path, layout, arrays = reference("composite")
    stored = {name: np.rint((x + 1) * 127.5).astype(np.uint8) for name, x in arrays.items()}
    tfrkit.write(tmp_path / "x", layout, [{k: x[i] for k, x in stored.items()} for i in range(8)])
    assert parsed(read_records(tmp_path / "x")) == parsed(read_records(path))


def test_a_domain_takes_arrays_or_jpeg_bytes_and_an_optional_name(tmp_path):
    picture, file = np.full((9, 5, 3), (200, 100, 50), np.uint8), io.BytesIO()
    Image.fromarray(picture).save(file, "jpeg")
    given = [{"image": picture}, {"image": file.getvalue(), "file_name": "é.jpg"}]
    tfrkit.write(tmp_path / "x", layouts.domain(), given)
    first, second = (example.features.feature for example in parsed(read_records(tmp_path / "x")))
    decoded = tf.io.decode_jpeg(first["image/encoded_image"].bytes_list.value[0])
    np.testing.assert_allclose(decoded.numpy().astype(int), picture, atol=3)
    assert first["image/file_name"].bytes_list.value == [b""]
    assert second["image/encoded_image"].bytes_list.value == [file.getvalue()]
    assert second["image/file_name"].bytes_list.value == ["é.jpg".encode()]


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize(
    "bad, words",
    [
        ({"image": PIXELS / 255, "label": 0}, "is float64.*uint8"),
        ({"image": PIXELS.reshape(3, 2, 1), "label": 0}, "is 3×2×1.*2×3×1"),
        ({"image": PIXELS[None], "label": 0}, "is 1×2×3×1"),
        ({"image": [[1], [1, 2]], "label": 0}, "not an array"),
        ({"image": PIXELS}, '"label" is missing'),
        ({"image": PIXELS, "label": 0, "lable": 1}, 'Did you mean "label"'),
        ({"image": PIXELS, "label": "cat"}, "one number"),
        ({"image": PIXELS, "label": float("nan")}, "cannot be stored"),
        ({"image": PIXELS, "label": 2**24 + 1}, "cannot be stored"),
        ((PIXELS, 0), "is a dict"),
    ],
)
def test_a_bad_example_is_named_and_the_old_file_stays_whole(tmp_path, bad, words, shards):
    (path,) = tfrkit.write(tmp_path / "x", TINY, examples(2))
    before = path.read_bytes()
    with pytest.raises(tfrkit.Error, match=f"x, example 3: .*{words}"):
        tfrkit.write(path, TINY, [*examples(3), bad], shards=shards)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_pictures_that_share_size_keys_must_agree(tmp_path):
    pair = {"composite": np.zeros((2, 3, 3), np.uint8), "background": np.zeros((3, 2, 3), np.uint8)}
    with pytest.raises(tfrkit.Error, match="one size"):
        tfrkit.write(tmp_path / "x", layouts.composite(), [pair])


def test_bytes_that_are_no_picture_are_refused(tmp_path):
    with pytest.raises(tfrkit.Error, match="not a JPEG"):
        tfrkit.write(tmp_path / "x", layouts.domain(), [{"image": b"cat.jpg"}])


@pytest.mark.parametrize("fault", [KeyboardInterrupt, FileNotFoundError])
def test_an_interrupted_write_leaves_nothing(tmp_path, fault):
    def interrupted():
        yield from examples(3)
        assert not (tmp_path / "x").exists()
        raise fault

    with pytest.raises(fault):
        tfrkit.write(tmp_path / "x", TINY, interrupted())
    assert not list(tmp_path.iterdir())


def test_ctrl_c_between_renames_does_not_mix_old_and_new_shards(tmp_path, monkeypatch):
    tfrkit.write(tmp_path / "x", TINY, examples(2), shards=2)
    replace = os.replace

    def replace_then_interrupt(old, new):
        replace(old, new)
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", replace_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        tfrkit.write(tmp_path / "x", TINY, examples(6), shards=2)
    assert labels(tfrkit.load(tmp_path, TINY)) == list(range(6))


def test_writing_again_leaves_no_stale_shards(tmp_path):
    other = tfrkit.write(tmp_path / "x-other", TINY, examples(2), shards=2)
    for shards in (3, 1, 2):
        files = tfrkit.write(tmp_path / "x", TINY, examples(4), shards=shards)
        assert set(tmp_path.iterdir()) == {*files, *other}


@pytest.mark.parametrize(
    "given, options, words",
    [
        ([], {}, "0 examples"),
        (list(examples(2)), {"shards": 3}, "fewer shards"),
        (list(examples(2)), {"shards": 0}, "shards must"),
        (list(examples(2)), {"compression": "zip"}, "compression must"),
        ({"image": PIXELS, "label": 0}, {}, "list or generator"),
    ],
)
def test_nonsense_arguments(tmp_path, given, options, words):
    with pytest.raises(tfrkit.Error, match=words):
        tfrkit.write(tmp_path / "x", TINY, given, **options)
    assert not list(tmp_path.iterdir())


def test_a_place_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    for path, words in ((tmp_path, "not the name"), (tmp_path / "file" / "x", "cannot be written")):
        with pytest.raises(tfrkit.Error, match=words):
            tfrkit.write(path, TINY, examples(1))


def test_progress_shows_on_request_and_not_in_a_pipe(tmp_path, capsys):
    tfrkit.write(tmp_path / "x", TINY, list(examples(7)))
    assert capsys.readouterr().err == ""
    tfrkit.write(tmp_path / "x", TINY, list(examples(7)), progress=True)
    assert "/7" in capsys.readouterr().err


@pytest.mark.parametrize("value", [1.5, float(2**24 + 1)])
@pytest.mark.parametrize("dtype, stored_as", [("int64", "float32"), ("float32", "int64")])
def test_a_number_must_be_exact_as_stored_and_as_read(dtype, stored_as, value, tmp_path):
    layout = layouts.Layout([layouts.Scalar("n", dtype, stored_as=stored_as)])
    with pytest.raises(tfrkit.Error, match=r'example 1: "n": .* cannot be stored'):
        tfrkit.write(tmp_path / "x", layout, [{"n": 2.0}, {"n": value}])


@pytest.mark.parametrize("format", ["raw", "tensor", "list"])
def test_a_class_number_past_int32_is_refused_by_writer_and_readers(format, reader, tmp_path):
    layout = layouts.Layout([layouts.Mask("m", (1, 2, 1), format=format, dtype="int64")])
    masks = [np.array([[[0], [n]]]) for n in (2**31 - 1, -(2**31), 2**31)]
    with pytest.raises(tfrkit.Error, match=r"example 2.*2147483648 does not fit in int32"):
        tfrkit.write(tmp_path / "x", layout, [{"m": mask} for mask in masks])
    as_stored = {
        "raw": np.ndarray.tobytes,
        "tensor": lambda mask: tf.io.serialize_tensor(mask).numpy(),
        "list": lambda mask: mask.ravel().tolist(),
    }[format]
    path = write_records(tmp_path / "x", [{"m": as_stored(mask)} for mask in masks])
    with pytest.raises(tfrkit.Error, match=r"record 2.*2147483648 does not fit in int32"):
        list(tfrkit.load(path, layout, reader=reader))


@pytest.mark.parametrize("order", [1, -1])
def test_a_shape_that_the_example_gives_must_be_its_pictures(order, tmp_path):
    features = [layouts.Values("shape", 2, "int64"), layouts.Raw("x", ("shape[0]", "shape[1]", 1))]
    layout = layouts.Layout(features[::order])
    with pytest.raises(tfrkit.Error, match=r'"shape\[1\]" is 3'):
        tfrkit.write(tmp_path / "x", layout, [{"shape": [2, 9], "x": PIXELS}])
    tfrkit.write(tmp_path / "x", layout, [{"shape": [2, 3], "x": PIXELS}])
    assert next(iter(tfrkit.load(tmp_path / "x", layout)))["shape"].numpy().tolist() == [[2, 3]]


def test_a_class_name_and_a_path_are_written_as_their_number_and_their_contents(tmp_path):
    pixels = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    Image.fromarray(pixels).save(file := tmp_path / "cat.png")
    classes = ["dog", "cat"]
    layout = layouts.Layout(
        [
            layouts.Encoded("encoded"),
            layouts.Raw("raw", (2, 3, 3)),
            layouts.Scalar("label", "int64", classes=classes),
            layouts.Values("tags", 2, "int64", classes=classes),
            layouts.Note("file_name"),
        ]
    )
    example = {"encoded": file, "raw": file, "label": "cat", "tags": ["dog", 1], "file_name": file}
    (path,) = tfrkit.write(tmp_path / "a", layout, [example])
    expected = {"encoded": file.read_bytes(), "raw": pixels.tobytes(), "label": 1, "tags": [0, 1]}
    assert parsed(read_records(path)) == parsed([serialized(expected | {"file_name": bytes(file)})])

    for wrong, said in [
        ({"label": "cats"}, 'Did you mean "cat"'),
        ({"raw": tmp_path / "absent.png"}, "absent.png cannot be read"),
        ({"encoded": path}, "a: its .* bytes are not a JPEG"),
    ]:
        with pytest.raises(tfrkit.Error, match=f"example 0.*{said}"):
            tfrkit.write(tmp_path / "b", layout, [example | wrong])
    with pytest.raises(tfrkit.Error, match="give the feature classes="):
        tfrkit.write(tmp_path / "b", TINY, [{"image": PIXELS, "label": "cat"}])
