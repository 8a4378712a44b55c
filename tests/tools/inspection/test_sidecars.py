"""What the files beside the records say is used where it is clear, and otherwise named."""

import json

import numpy as np
import pytest
from annotated import png, scene, written
from helpers import assert_same_batches, joined, noise, photo, run_program

import tfrkit
from tfrkit.layouts import Mask

IMAGE = {"image": png(scene())}
ANIMALS = {0: "cat", 1: "dog", 2: "fox"}


def names_and_problems(folder, file, content, labels=(0, 1, 2)):
    written(folder / "a.tfrecords", [IMAGE | {"label": label} for label in labels])
    (folder / file).write_bytes(content)
    report = tfrkit.inspect(folder / "a.tfrecords")
    return report.layout.class_names, [problem["message"] for problem in report.problems]


@pytest.mark.parametrize(
    "file, content, expected",
    [
        ("label.labels.txt", b"cat\r\n\r\nfox\r\n", {0: "cat", 2: "fox"}),
        ("label.labels.txt", b"\ndog\nfox", {1: "dog", 2: "fox"}),
        ("label.labels.txt", b"cat\n\ndog\n\nfox\n\n\n", ANIMALS),
        ("label.labels.txt", b"0:cat\n1:dog\n2:fox", ANIMALS),
        ("labels.txt", b"0:\r\n1:dog\r\n2:fox\r\n", {1: "dog", 2: "fox"}),
        ("labels.txt", b"cat\r\ndog\r\nfox\r\n", ANIMALS),
        ("Labels.txt", b"Animals\n\nid;name\n2;fox\n0;cat\n1;dog\n;\n", ANIMALS),
        ("labels.txt", b'"0","cat"\n"1","dog"\n"2","fox"', ANIMALS),
        ("labels.txt", b"0 cat\n1 dog\n2 fox", ANIMALS),
        ("labels.txt", b"fox\t2\ncat\t0\ndog\t1", ANIMALS),
        ("labels.txt", b"1 euro\n2 euro\n5 euro", {0: "1 euro", 1: "2 euro", 2: "5 euro"}),
    ],
)
def test_class_names_are_right(tmp_path, file, content, expected):
    assert names_and_problems(tmp_path, file, content) == (expected, [])


@pytest.mark.parametrize("file", ["labels.txt", "label.labels.txt"])
def test_plain_names_follow_labels_that_count_from_one(tmp_path, file):
    found = names_and_problems(tmp_path, file, b"cat\ndog\nfox", (1, 2, 3))
    assert found == ({1: "cat", 2: "dog", 3: "fox"}, [])


@pytest.mark.parametrize(
    "file, content, labels, said",
    [
        ("label.labels.txt", b"cat\n\nfox\nowl", (0, 1), "an empty line 2"),
        ("labels.txt", b"cat\ndog\nfox", (1, 2), "the labels run from 1 to 2"),
        ("labels.txt", b"Animals\ncat\ndog\nfox", (0, 1, 2), "holds 4 names"),
        ("labels.txt", b"0:cat\n1:dog\n1:fox", (0, 1, 2), "line 3"),
        ("labels.txt", b"0,cat,7\n1,dog,9", (0, 1), "more than two columns"),
        ("labels.txt", b"0:cat\ndog\n2:fox", (0, 1, 2), "line 2"),
        ("labels.txt", "0:a\n1:café".encode("cp1252"), (0, 1), "Save it as UTF-8"),
        ("label.labels.txt", "a\nb".encode("utf-16"), (0, 1), "Save it as UTF-8"),
        ("labels.txt", "0:a\n1:b".encode("utf-16-le"), (0, 1), "Save it as UTF-8"),
    ],
)
def test_class_names_in_doubt_get_a_message_and_are_not_used(tmp_path, file, content, labels, said):
    names, (message,) = names_and_problems(tmp_path, file, content, labels)
    assert names == {} and said in message
    with pytest.warns(UserWarning, match=f"{file}: .*{said}"):
        tfrkit.load(tmp_path / "a.tfrecords")


def earth_engine(folder, values):
    (folder / "mixer.json").write_text(json.dumps({"patchDimensions": [32, 32]}))
    return written(folder / "tile.tfrecord", [{"array": values}] * 2)


@pytest.mark.parametrize("as_bytes", [False, True])
@pytest.mark.parametrize(
    "stored, shape",
    [
        (np.stack([photo(32, 32, n)[..., 0] for n in range(4)]), "32x32x4:channels_first"),
        (np.dstack([photo(32, 32), photo(32, 32)[..., :1]]), "32x32x4"),
        (photo(32, 72)[..., 0], "32x72x1"),
        (photo(81, 36)[..., 0], "81x36x1"),
    ],
)
def test_collapsed_bands_and_uneven_kernels_are_guesses(tmp_path, stored, shape, as_bytes):
    path = earth_engine(tmp_path, stored.tobytes() if as_bytes else stored.astype("f4"))
    report = tfrkit.inspect(path)
    assert report.layout is None and report.candidates[0] == shape
    with pytest.raises(tfrkit.Error, match="a border or several bands"):
        tfrkit.load(path)
    expected = stored.transpose(1, 2, 0) if "first" in shape else np.atleast_3d(stored)
    found = joined(tfrkit.load(path, shape))["image"][0]
    np.testing.assert_allclose(found, expected / 255 if as_bytes else expected, atol=1e-6)


def test_a_square_border_is_read_only_where_the_pixels_show_it(tmp_path):
    band = photo(64, 64)[..., 0].astype("f4")
    assert joined(tfrkit.load(earth_engine(tmp_path, band)))["image"].shape == (2, 64, 64, 1)
    report = tfrkit.inspect(earth_engine(tmp_path, noise(64, 64, dtype="f4")))
    assert report.layout is None and "64x64x1" in report.candidates


@pytest.mark.parametrize("key", ["parts", "label"])
def test_tfds_labeled_image_is_a_mask_whatever_it_is_called(tmp_path, key):
    mask = noise(24, 40) % 150
    path = written(tmp_path / "a.tfrecord", [IMAGE | {key: png(mask)}] * 2)
    shape = {"dimensions": ["-1", "-1", "1"]}
    feature = {"pythonClassName": "labeled_image.LabeledImage", "image": {"shape": shape}}
    features = {"pythonClassName": "FeaturesDict", "featuresDict": {"features": {key: feature}}}
    (tmp_path / "features.json").write_text(json.dumps(features))
    (tmp_path / f"{key}.labels.txt").write_text("sky\nroad")
    report = tfrkit.inspect(path)
    assert isinstance(report.layout.pictures[1], Mask) and report.layout.class_names[1] == "road"
    found = joined(tfrkit.load(path))["mask"][0, ..., 0]
    np.testing.assert_array_equal(found, mask.astype("int32"), strict=True)
    assert_same_batches(run_program(report.code(), tmp_path)(), tfrkit.load(path))


@pytest.mark.parametrize(
    "others, key",
    [
        (lambda n: {"digit": n}, "digit"),
        (lambda n: {"digit": n, "height": 24, "width": 40, "format": b"png"}, "digit"),
        (lambda n: {"species": b"ab"[n : n + 1]}, "species"),
        (lambda n: {"target": n, "year": 7}, "target"),
        (lambda n: {"class": b"ab"[n : n + 1], "label": n}, "label"),
        (lambda n: {"label": b"ab"[n : n + 1], "class_id": n}, "label"),
        (lambda n: {"digit": n, "year": 7}, None),
    ],
)
def test_inspect_counts_the_label_that_show_draws(tmp_path, others, key):
    path = written(tmp_path / "a", [IMAGE | others(n // 20) for n in range(40)])
    for report in (first := tfrkit.inspect(path), tfrkit.inspect(path, first.layout)):
        assert getattr(report.layout.label, "key", None) == (report.labels or {}).get("key") == key
    if key:
        assert list(report.labels["counts"].values()) == [20, 20]
        with pytest.warns(UserWarning, match=f'sorted by "{key}"'):
            batch = next(iter(tfrkit.load(path)))
        assert ("label" if key == "target" else key) in batch  # Named as in every release.


def test_a_lone_id_is_not_counted_as_classes(tmp_path):
    for start, split in ((0, "train"), (50, "test")):
        records = [{"image": png(scene(seed=n)), "id": n} for n in range(start, start + 20)]
        written(tmp_path / f"{split}.tfrecords", records)
    report = tfrkit.inspect(tmp_path)
    assert report.labels is None and not report.problems
