"""Labels, shapes and pixels in the forms that people store them in, and what a folder says."""

import base64
import json
import re

import numpy as np
import pytest
import tensorflow as tf
from annotated import faults, png, scene, written
from helpers import assert_same_batches, joined, noise, run_program

import tfrkit
from tfrkit import views
from tfrkit._records.shards import open_shards
from tfrkit.layouts import Encoded, Layout, Raw, Scalar, Values
from tfrkit.tools.cli import preview

IMAGE = {"image": png(scene())}


def tensor(array):
    return tf.io.serialize_tensor(array).numpy()


def message(path, layout=None):
    (problem,) = tfrkit.inspect(path, layout).problems
    return problem["message"]


def assert_code_agrees(path, folder, **options):
    code = tfrkit.inspect(path).code(**options)
    assert_same_batches(run_program(code, folder)(), tfrkit.load(path, **options))


def texts(figure):
    found = [x for ax in figure.axes for x in (*ax.texts, ax.yaxis.label)]
    return [text.get_text() for text in found]


def test_label_lists_are_counted_whole(tmp_path):
    path = written(tmp_path / "a", [IMAGE | {"label": x} for x in ([1], [1, 2], [3])])
    assert tfrkit.inspect(path).labels["counts"] == {"1": 2, "2": 1, "3": 1}


@pytest.mark.parametrize(
    "labels",
    [
        np.float64([[0.1, 0.2], [0.3, 0.4]]),
        np.eye(10, dtype="f4"),
        np.eye(192, dtype="f4"),
        np.int64([[7], [3]]),
    ],
)
def test_packed_labels_get_a_warning_whose_cure_works(tmp_path, labels):
    path = written(tmp_path / "a", [IMAGE | {"label": row.tobytes()} for row in labels[:5]])
    assert tfrkit.inspect(path).labels is None
    with pytest.warns(UserWarning, match="packed numbers"):
        tfrkit.load(path)
    layout = f"Layout([Encoded('image'), {message(path).split('read it with ')[1][:-1]}])"
    np.testing.assert_allclose(joined(tfrkit.load(path, layout))["label"], labels[:5], rtol=1e-6)


def test_labels_as_serialized_tensors_are_numbers(tmp_path, reader):
    records = [
        IMAGE | {"label": tensor(np.int32(n)), "pose": tensor(np.float64([n, 0.5]))}
        for n in (4, 2, 4)
    ]
    path = written(tmp_path / "a", records)
    batch = joined(tfrkit.load(path, reader=reader, threads=1))
    assert batch["label"].tolist() == [4, 2, 4] and batch["pose"][1].tolist() == [2, 0.5]
    if reader == "indexed":
        report = tfrkit.inspect(path)
        assert report.labels["counts"] == {"2": 1, "4": 2} and not report.problems
        assert_code_agrees(path, tmp_path)


@pytest.mark.parametrize(
    "pack", [lambda x: np.int32(x).tobytes(), lambda x: np.int64(x).tobytes(), tensor]
)
def test_a_packed_shape_gives_each_image_its_size(tmp_path, reader, pack):
    images = [scene(24, 40), scene(30, 16)]
    path = written(tmp_path / "a", [{"image": x.tobytes(), "shape": pack(x.shape)} for x in images])
    for batch, image in zip(
        tfrkit.load(path, batch_size=1, reader=reader, threads=1), images, strict=True
    ):
        np.testing.assert_allclose(batch["image"][0], image / 255, atol=1e-6)
    if reader == "indexed":
        assert_code_agrees(path, tmp_path, resize=(8, 8))


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
def test_base64_pixels_with_size_keys_are_images(tmp_path, reader, encode):
    image = noise(10, 7, 3)
    path = written(
        tmp_path / "a", [{"image": encode(image.tobytes()), "height": 10, "width": 7}] * 2
    )
    np.testing.assert_allclose(
        joined(tfrkit.load(path, reader=reader))["image"][1], image / 255, atol=1e-6
    )
    if reader == "indexed":
        assert_code_agrees(path, tmp_path)


def test_the_new_forms_are_written_as_tensorflow_reads_them(tmp_path):
    layout = Layout(
        [
            Raw("image", ("shape[0]:int32", "shape[1]:int32", 3), format="base64"),
            Encoded("depth", (None, None, 1), format="float_png", dtype="float32"),
            Scalar("label", "int64", packed="tensor:int32"),
            Values("pose", 2, packed="float64"),
        ]
    )
    depth = np.float32([[[0.5], [-7]]])
    example = {"image": scene(4, 6), "depth": depth, "label": 9, "pose": [0.25, 1]}
    (path,) = tfrkit.write(tmp_path / "a", layout, [example])
    (record,) = tf.data.TFRecordDataset(str(path))
    stored = {
        k: x.bytes_list.value[0]
        for k, x in tf.train.Example.FromString(record.numpy()).features.feature.items()
    }
    assert base64.b64decode(stored["image"]) == scene(4, 6).tobytes()
    assert np.frombuffer(stored["shape"], "i4").tolist() == [4, 6, 3]
    assert tf.bitcast(tf.io.decode_png(stored["depth"]), tf.float32).numpy().tolist() == [[0.5, -7]]
    assert tf.io.parse_tensor(stored["label"], tf.int32).numpy().tolist() == [9]
    assert np.frombuffer(stored["pose"], "f8").tolist() == [0.25, 1]


def test_swapped_sides_are_refused_with_a_cure_that_works(tmp_path):
    path = written(tmp_path / "a", [{"image": scene().tobytes(), "height": 40, "width": 24}] * 3)
    with pytest.raises(tfrkit.Error, match=r'said to be 40×24×3.*layout="WxHx3"'):
        tfrkit.load(path)
    np.testing.assert_allclose(
        joined(tfrkit.load(path, "WxHx3"))["image"][0], scene() / 255, atol=1e-6
    )
    assert joined(tfrkit.load(path, "HxWx3"))["image"].shape == (3, 40, 24, 3)
    for image in (scene(), noise(24, 40, 3), np.zeros((24, 40, 3), np.uint8)):
        right = written(tmp_path / "b", [{"image": image.tobytes(), "height": 24, "width": 40}])
        np.testing.assert_allclose(joined(tfrkit.load(right))["image"][0], image / 255, atol=1e-6)


@pytest.mark.parametrize("channels, wrong", [((3, 1, 4), [1, 2]), ((3, 3, 1, 3, 4), [2, 4])])
def test_mixed_channels_are_an_error(tmp_path, channels, wrong):
    records = [{"image": noise(4, 4, n).tobytes(), "height": 4, "width": 4} for n in channels]
    path = written(tmp_path / "a", records)
    assert faults(tfrkit.inspect(path)) == [("error", wrong)]
    assert "They would fit 1 channel." in message(path)


def test_a_scan_keeps_its_values_and_eight_bit_values_are_scaled(tmp_path):
    scan = scene()[..., :1].astype(np.int16) * 8 - 1000
    path = written(tmp_path / "a", [{"image": tensor(scan)}] * 2)
    with pytest.warns(UserWarning, match="delivered as they are"):
        np.testing.assert_array_equal(joined(tfrkit.load(path))["image"][0], scan)
    path = written(tmp_path / "b", [{"image": tensor(scene().astype(np.int32))}] * 2)
    assert joined(tfrkit.load(path))["image"].max() < 1


def test_a_volume_is_described_and_checked(tmp_path):
    volume = tensor(np.zeros((5, 8, 8, 1), "f4"))
    report = tfrkit.inspect(written(tmp_path / "a", [{"image": volume}, {"image": volume[:-9]}]))
    assert "a float32 tensor of 5×8×8×1" in report.as_dict()["why_no_layout"]
    assert faults(report)[0] == ("error", [1])


def test_floats_in_a_png_are_refused_with_a_cure_that_works(tmp_path):
    depth = scene()[..., :1].astype("f4") / 100 + 0.5
    path = written(tmp_path / "a", [{"image": png(depth.view(np.uint8))}] * 2)
    with pytest.raises(tfrkit.Error, match="bytes of a float") as caught:
        tfrkit.load(path)
    layout, colours = re.findall(r"Layout\(.*?\]\)", caught.value.cure)
    assert joined(tfrkit.load(path, colours))["image"].shape == (2, 24, 40, 4)
    np.testing.assert_array_equal(joined(tfrkit.load(path, layout))["image"][0], depth)
    assert_same_batches(
        run_program(tfrkit.inspect(path, layout).code(), tmp_path)(), tfrkit.load(path, layout)
    )
    opaque = np.dstack([scene(), np.full((24, 40), 255, np.uint8)])
    assert not tfrkit.inspect(written(tmp_path / "b", [{"image": png(opaque)}])).problems


@pytest.mark.parametrize("patch", [[64, 32], [60, 28]], ids=["plain", "with a border"])
def test_earth_engines_bands_take_their_size_from_the_mixer(tmp_path, patch):
    band = scene(32, 64)[..., 2].astype("f4")
    written(tmp_path / "tile-00000.tfrecord", [{"B3": band, "landcover": 2.0 * (band > 99)}] * 2)
    assert "32x64x1" in tfrkit.inspect(tmp_path).candidates
    (tmp_path / "tile-mixer.json").write_text(json.dumps({"patchDimensions": patch}))
    np.testing.assert_array_equal(joined(tfrkit.load(tmp_path))["B3"][0, ..., 0], band)
    assert set(joined(tfrkit.load(tmp_path, resize=(20, 40)))["landcover"].ravel()) == {0, 2}


def test_class_names_reach_the_report_the_layout_and_the_views(tmp_path):
    def check(source):
        report = tfrkit.inspect(source)
        assert report.labels["names"] == {"1": "<daisy>", "2": "rosé"} and "2 rosé: 1" in str(
            report
        )
        assert "<daisy>" not in report._repr_html_()
        assert report.layout.class_names == {1: "<daisy>", 2: "rosé"}
        assert {"<daisy>", "rosé"} <= set(texts(views.show(tfrkit.load(source))))

    records = [IMAGE | {"image/class/label": n} for n in (1, 2)]
    names = ["<daisy>", "rosé"]
    check(
        written(
            tmp_path / "a",
            [
                x | {"image/class/text": name.encode()}
                for x, name in zip(records, names, strict=True)
            ],
        )
    )
    (tmp_path / "labels.txt").write_bytes("\ufeff1:<daisy>\r\n\r\n2: rosé\r\n".encode())
    check(written(tmp_path / "b", records))


def test_what_tfds_says_is_checked_and_a_broken_file_is_named(tmp_path):
    written(
        tmp_path / "toy-train.tfrecord-00000-of-00001", [IMAGE | {"label": n} for n in (0, 5, -1)]
    )
    label = {"type": "tensorflow_datasets.ClassLabel", "content": {"num_classes": 2}}
    features = {"type": "tensorflow_datasets.FeaturesDict", "content": {"label": label}}
    (tmp_path / "features.json").write_text(json.dumps(features))
    info = {"name": "toy", "splits": [{"name": "train", "shardLengths": ["4"]}]}
    (tmp_path / "dataset_info.json").write_text(json.dumps(info))
    (tmp_path / "label.labels.txt").write_text("a\nb\n")
    report = tfrkit.inspect(tmp_path)
    assert (
        faults(report) == [("error", [1]), ("error", [None])] and report.labels["names"]["1"] == "b"
    )
    assert "3 of the 4 records" in report.problems[1]["message"]
    (tmp_path / "dataset_info.json").unlink()
    (tmp_path / "features.json").write_text("{")
    assert "cannot be read" in message(tmp_path)


def test_show_is_readable_for_one_hot_labels_captions_and_a_sorted_file(tmp_path):
    def shown(records):
        shards = open_shards(written(tmp_path / "a", records))
        return preview.examples(shards, tfrkit.inspect(shards[0].path).layout, 3)

    small = {"image": png(scene(8, 8))}
    assert {"0", "1", "2"} <= set(texts(shown([small | {"label": np.eye(3)[n]} for n in range(3)])))
    assert {"0", "1", "2", "3"} <= set(
        texts(shown([small | {"label": n // 200} for n in range(800)]))
    )
    figure = shown(
        [small | {"caption": b"WIDE WORDS MAKE A WHOLE MOUTHFUL %d" % n} for n in range(3)]
    )
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert len(boxes) == 3 and boxes[0].x1 <= boxes[1].x0 and "WORDS MAKE" in texts(figure)[0]
