"""Boxes and masks that are wrong, although every byte is in place."""

import base64
import io
import math
import re
import warnings

import numpy as np
import pytest
import tensorflow as tf
from annotated import MASK_KEY, classes, detection, faults, feature, png, scene, written
from helpers import assert_same_batches, joined, picture_file, run_program, write_records
from PIL import Image

import tfrkit
from tfrkit import augment
from tfrkit._inference.candidates import infer
from tfrkit._inference.contents import Contents
from tfrkit._inference.survey import Survey
from tfrkit._records.repair import open_without_damage
from tfrkit.layouts import Boxes, Encoded, Layout, Mask, Values
from tfrkit.tools import cli
from tfrkit.tools.inspection import evidence
from tfrkit.tools.inspection.annotation_pass import check_annotations

GOOD = (0.25, 0.1, 0.75, 0.5)
WRONG_BOXES = {
    "minimum above its maximum": (0.75, 0.1, 0.25, 0.5),
    "no area": (0.3, 0.1, 0.3, 0.5),
    "past the edge": (0.1, 0.1, 0.5, 1.6),
    "reaches past": (-0.2, 0.1, 0.5, 0.5),
    "looks like pixels": (6, 4, 18, 20),
    "not finite": (math.nan, 0.1, 0.5, 0.5),
}
DETECTION = Layout([Encoded("image"), Boxes("boxes", 5), Values("box_labels", 5, "int64", pad=-1)])


def has_red(image):
    pixels = np.asarray(image.convert("RGB")).astype(int)
    return (np.abs(pixels - (224, 0, 0)).sum(axis=-1) < 20).sum() > 20


@pytest.mark.parametrize("words, box", WRONG_BOXES.items())
def test_inspect_load_and_write_name_a_wrong_box_alike(tmp_path, words, box):
    path = written(tmp_path / "a", [detection(), detection([GOOD, box]), detection()])
    report = tfrkit.inspect(path)
    assert faults(report) == [("error", [1])] and not report.sound
    assert re.search(f"box 1 .*{words}", report.problems[0]["message"])
    assert faults(tfrkit.inspect(path, report.layout)) == faults(report)
    for layout in (None, report.layout):
        with pytest.warns(UserWarning, match=f"record 1: box 1 .*{words}") as caught:
            batch = joined(tfrkit.load(path, layout))
        assert len(caught) == 1
        np.testing.assert_allclose(batch["boxes"][[0, 2], 0], [GOOD] * 2)
    examples = [{"image": scene(), "boxes": [x], "box_labels": [1]} for x in (GOOD, box)]
    refused = pytest.raises(tfrkit.Error, match="example 1")
    with (
        refused
        if words == "not finite"
        else pytest.warns(UserWarning, match=f"record 1: .*{words}")
    ):
        tfrkit.write(tmp_path / "b", DETECTION, examples)


def test_rounding_is_no_fault_and_a_little_more_is_a_warning(tmp_path):
    records = [detection([(0, 0, 1, edge)]) for edge in (1, 1.0001, 1.01)] + [detection([])]
    assert faults(tfrkit.inspect(written(tmp_path / "a", records))) == [("warning", [2])]


def test_lists_of_unequal_length_are_one_problem_for_each_cause(tmp_path):
    named = {"image/object/class/text": [b"cat"], "image/object/class/synset": []}
    short = detection([GOOD] * 2) | {"image/object/bbox/xmax": [0.5]}
    records = [x | named for x in (detection(), detection([GOOD] * 3, [1]), short, detection())]
    report = tfrkit.inspect(written(tmp_path / "a", records))
    assert sorted(faults(report)) == [("error", [1]), ("error", [2])]
    text = " ".join(problem["message"] for problem in report.problems)
    assert "3 boxes" in text and "The same goes for" in text and "whole boxes" in text
    with pytest.warns(UserWarning, match="there are 2 boxes, but .* holds 1 value"):
        example = {"image": scene(), "boxes": [GOOD] * 2, "box_labels": [1]}
        tfrkit.write(tmp_path / "b", DETECTION, [example])


def test_records_without_any_box_key_are_one_warning(tmp_path):
    bare = {"image/encoded": png(scene())}
    report = tfrkit.inspect(written(tmp_path / "a", [detection(), bare, detection()]))
    assert faults(report) == [("warning", [1])]


@pytest.mark.parametrize("kind", [float, int])
@pytest.mark.parametrize("stored", ["file", "raw"])
def test_boxes_in_pixels_are_read_as_fractions_of_their_own_image(tmp_path, reader, kind, stored):
    records = []
    for height, width in [(24, 40), (48, 20)]:
        record = detection(
            [(6, 10, 12, 20)],
            kind=kind,
            size=(height, width),
            names=("y_min", "x_min", "y_max", "x_max"),
        )
        if stored == "raw":
            record |= {
                "image/encoded": scene(height, width).tobytes(),
                "height": height,
                "width": width,
            }
        records.append(record)
    path = written(tmp_path / "a", records)
    batch = joined(tfrkit.load(path, resize=(8, 8), reader=reader, threads=1))
    np.testing.assert_allclose(
        batch["boxes"][:, 0], [(0.25, 0.25, 0.5, 0.5), (0.125, 0.5, 0.25, 1)]
    )
    assert (batch["boxes"][:, 1:] == -1).all()
    if reader == "batch_first":
        report = tfrkit.inspect(path)
        assert report.sound and tfrkit.inspect(path, report.as_dict()["layout"]).sound
        assert_same_batches(run_program(report.code(resize=(8, 8)), tmp_path)(), [batch])


def test_a_flip_moves_boxes_that_are_stored_in_pixels(tmp_path):
    path = written(tmp_path / "a", [detection([(0, 0, 12, 6)], size=(24, 24))] * 64)
    boxes = joined(tfrkit.load(path, augment=augment.flip_rotate, seed=0))["boxes"][:, 0]
    assert len({tuple(box) for box in boxes.tolist()}) == 8 and boxes.max() == 1


def test_fractions_among_pixels_and_boxes_in_an_unknown_order_are_named(tmp_path):
    records = [detection([(6, 10, 12, 20)])] * 2 + [detection()]
    assert faults(tfrkit.inspect(written(tmp_path / "a", records))) == [("error", [2])]
    path = written(tmp_path / "b", [{"image": png(scene()), "bbox": [4.0, 5.0, 20.0, 9.0]}] * 2)
    assert joined(tfrkit.load(path))["bbox"][0].tolist()[:4] == [4, 5, 20, 9]
    for options in ({"resize": (8, 8)}, {"augment": tfrkit.augment.flip_rotate}):
        with pytest.raises(tfrkit.Error, match=r'"bbox".*describes them with Boxes'):
            tfrkit.load(path, **options)


MASKS = {
    "RGB": lambda x: png(np.stack([x] * 3, -1)),
    "RGBA": lambda x: png(np.stack([x] * 3 + [x * 0 + 255], -1)),
    "float tensor": lambda x: tf.io.serialize_tensor(x.astype("f4")).numpy(),
    "float list": lambda x: x.astype("f4"),
}


@pytest.mark.parametrize("kind", MASKS)
def test_a_mask_in_colour_or_in_floats_keeps_its_classes(tmp_path, reader, kind):
    record = {"image": png(scene()), "mask": MASKS[kind](classes()), "height": 24, "width": 40}
    path = written(tmp_path / "a", [record] * 2)
    mask = joined(tfrkit.load(path, reader=reader, resize=(48, 80)))["mask"]
    assert mask.dtype == np.int32
    np.testing.assert_array_equal(mask[0, ..., 0], classes(48, 80))
    if reader == "indexed":
        report = tfrkit.inspect(path)
        assert report.annotations["mask_classes"]["mask"]["counts"] == {"0": 2, "3": 2}
        assert not report.problems and cli.main(["show", str(path), "-o", f"{path}.png"]) == 0
        assert_same_batches(run_program(report.code(), tmp_path)(), tfrkit.load(path))


def test_a_blended_value_in_a_float_mask_names_its_record(tmp_path, reader):
    blended = classes().astype("f4") / 2
    records = [
        {"image": png(scene()), "mask": x.tobytes()} for x in (classes().astype("f4"), blended)
    ]
    path = written(tmp_path / "a", records)
    layout = Layout([Encoded("image"), Mask("mask", (24, 40, 1), dtype="float32")])
    assert faults(tfrkit.inspect(path, layout)) == [("error", [1])]
    with pytest.raises(tfrkit.Error, match=r"record 1: .*1\.5, which is no class number"):
        list(tfrkit.load(path, layout, reader=reader))


def named(*classes):
    names, numbers = zip(*classes, strict=True)
    record = detection([(0.25, 0.1, 0.75, 0.5)] * len(classes), list(numbers))
    return record | {"image/object/class/text": [name.encode() for name in names]}


@pytest.mark.parametrize(
    "wrong, has_map, said",
    [
        (("fox", 0), True, "class 0, which the label map lacks"),
        (("fox", 3), True, "class 3, which the label map lacks"),
        (("dgo", 2), False, 'class 2 to "dog" and to "dgo"'),
        (("Dog", 0), False, '"dog" the classes 2 and 0'),
    ],
)
def test_boxes_of_an_unknown_or_twice_named_class_are_reported(tmp_path, wrong, has_map, said):
    if has_map:
        items = "# item { id: 3 }\nitem { name: 'cat' id: 1 keypoints { id: 0 } }\nitem{id:2}"
        (tmp_path / "label_map.pbtxt").write_text(items)
    right = [named(("cat", 1), ("dog", 2)), named(("Dog", 2))]
    report = tfrkit.inspect(written(tmp_path / "a.record", [*right, named(("cat", 1), wrong)]))
    severity = "warning" if wrong[0] == "Dog" else "error"  # One word can have two senses.
    assert faults(report) == [(severity, [2])] and said in report.problems[0]["message"]
    assert not tfrkit.inspect(written(tmp_path / "a.record", right)).problems


def test_soft_masks_stay_images(tmp_path):
    soft = tf.io.serialize_tensor(np.full((24, 40), 0.5, "f4")).numpy()
    path = written(tmp_path / "b", [{"image": png(scene()), "mask": soft}] * 2)
    assert joined(tfrkit.load(path))["mask"].max() == 0.5 and not tfrkit.inspect(path).problems


@pytest.mark.parametrize("size, severity", [((40, 24), "error"), ((12, 20), "warning")])
def test_a_mask_of_another_size(tmp_path, size, severity):
    path = written(tmp_path / "a", [{"image": png(scene()), MASK_KEY: png(classes(*size))}] * 2)
    assert faults(tfrkit.inspect(path)) == [(severity, [0, 1])]
    layout = Layout([Encoded("image"), Mask("mask", (None, None, 1), format="png")])
    with pytest.warns(UserWarning, match="but its image is 24×40"):
        tfrkit.write(tmp_path / "b", layout, [{"image": scene(), "mask": classes(*size)}])


def test_lists_of_images_are_checked_described_and_drawn(tmp_path):
    mask, frame = png(classes()), picture_file(scene(), "jpeg")
    two = detection([GOOD] * 2)
    lists = ([mask, mask], [mask, mask[:60]], [mask])
    instances = written(tmp_path / "a", [two | {"image/object/mask": x} for x in lists])
    clips = [
        {"frames": tf.train.FeatureList(feature=list(map(feature, x)))}
        for x in ([frame] * 3, [frame, frame, frame[:400]])
    ]
    videos = [tf.train.SequenceExample(feature_lists={"feature_list": clip}) for clip in clips]
    video = write_records(tmp_path / "b", [x.SerializeToString() for x in videos])
    for path, key, index, wrong in [
        (instances, "image/object/mask", 1, [[1], [2]]),
        (video, "frames", 2, [[1]]),
    ]:
        report = tfrkit.inspect(path)
        assert [records for _, records in faults(report)] == wrong
        assert f"image {index}: " in report.problems[0]["message"]
        image = report.features[key]["image"]
        assert image["list"] and image["shape"][:2] == [24, 40]
        assert cli.main(["show", str(path), "-o", f"{path}.png"]) == 0
        assert has_red(Image.open(f"{path}.png"))


@pytest.mark.parametrize("is_wrong", [False, True])
def test_show_and_the_report_mark_a_wrong_box_deep_in_the_file(tmp_path, is_wrong):
    grey = {"image/encoded": png(np.full((24, 40, 3), 90, np.uint8))}
    last = detection([WRONG_BOXES["past the edge"] if is_wrong else GOOD])
    path = written(tmp_path / "a", [x | grey for x in [detection()] * 200 + [last]])
    assert cli.main(["show", str(path), "-o", str(tmp_path / "a.png")]) == 0
    html = tfrkit.inspect(path)._repr_html_()
    images = [
        Image.open(io.BytesIO(base64.b64decode(x))) for x in re.findall('base64,([^"]*)', html)
    ]
    assert has_red(Image.open(tmp_path / "a.png")) == any(map(has_red, images)) == is_wrong
    assert ("record 200<br>box past the edge" in html) == is_wrong


@pytest.mark.filterwarnings("ignore:.*Damage is skipped")
def test_after_skipped_damage_a_wrong_box_is_drawn_under_its_own_number(tmp_path):
    records = [detection(), detection(), detection([WRONG_BOXES["no area"]])]
    content = bytearray((path := written(tmp_path / "a", records)).read_bytes())
    content[20] ^= 1
    path.write_bytes(content)
    shards, _ = open_without_damage(path)
    survey = Survey(shards, Contents(decode=False))
    layout = infer(survey).layout
    check_annotations(survey, layout)
    (strip,) = evidence.offenders(survey.contents, layout)
    assert strip.name == ["record 2", "box with no area"]


def random_file(random):
    """Sound records with boxes, in fractions or in pixels, and with masks."""
    size = tuple(random.integers(12, 30, 2).tolist())
    unit = np.tile(size, 2) if random.random() < 0.5 else np.ones(4)
    records = []
    for _ in range(random.integers(4, 12)):
        starts = random.uniform(0.2, 0.5, (random.integers(1, 4), 2))
        boxes = np.hstack([starts, starts + random.uniform(0.1, 0.4, starts.shape)]) * unit
        records.append(detection(boxes, size=size) | {MASK_KEY: png(classes(*size))})
    return records, size, unit


def plant(record, random, size, unit):
    def change(corner, value):
        return {
            f"image/object/bbox/{corner}": [
                float(value),
                *record[f"image/object/bbox/{corner}"][1:],
            ]
        }

    ymin = record["image/object/bbox/ymin"][0]
    changes = [
        change("ymax", ymin / 2),
        change("ymax", ymin),
        change("xmax", unit[1] * random.uniform(1.1, 50)),
        change("xmin", -unit[1] * random.uniform(0.1, 1)),
        change("ymin", math.nan),
        change("xmax", math.inf),
        {"image/object/class/label": record["image/object/class/label"][1:]},
        {"image/object/bbox/xmin": [*record["image/object/bbox/xmin"], 0.5]},
        {MASK_KEY: png(classes(size[0] + 9, size[1]))},
        {MASK_KEY: png(scene(*size))},
    ]
    return record | changes[random.integers(len(changes))]


@pytest.mark.parametrize("seed", range(15))
def test_one_planted_fault_names_its_record_and_changes_no_other(tmp_path, seed):
    random = np.random.default_rng(seed)
    records, size, unit = random_file(random)
    sound = written(tmp_path / "sound", records)
    assert not tfrkit.inspect(sound).problems
    number = int(random.integers(len(records)))
    records[number] = plant(records[number], random, size, unit)
    report = tfrkit.inspect(spoiled := written(tmp_path / "spoiled", records))
    assert [records for severity, records in faults(report) if severity == "error"] == [[number]]

    # The record itself may be unreadable, so the others are read, with the spoiled file's layout.
    others = written(tmp_path / "others", records[:number] + records[number + 1 :])
    with warnings.catch_warnings(action="error"):
        got, before = joined(tfrkit.load(others, report.layout)), joined(tfrkit.load(sound))
    assert got.keys() == before.keys(), spoiled
    for name, values in before.items():
        np.testing.assert_array_equal(got[name], np.delete(values, number, axis=0))


@pytest.mark.parametrize("key", ["label", "labels", "class_ids"])
def test_labels_beside_bare_corner_keys_are_counted_too(tmp_path, key):
    def record(boxes, labels):
        corners = {name: [x] * boxes for name, x in zip(Boxes.CORNERS, GOOD, strict=True)}
        return {"image": png(scene()), **corners, key: [1] * labels}

    path = written(tmp_path / "a", [record(2, 2), record(3, 1), record(1, 1)])
    assert faults(tfrkit.inspect(path)) == [("error", [1])]
    one_for_the_image = written(tmp_path / "b", [record(2, 1), record(3, 1)])
    assert not tfrkit.inspect(one_for_the_image).problems


def test_show_draws_a_record_that_cannot_be_read_and_fails(tmp_path, capsys):
    path = written(tmp_path / "a", [detection(), detection() | {"image/object/bbox/xmin": []}])
    assert cli.main(["show", str(path), "-o", str(tmp_path / "a.png")]) == 1
    assert "record 1" in capsys.readouterr().err and has_red(Image.open(tmp_path / "a.png"))


def test_a_list_of_images_that_is_a_number_in_one_record_is_reported(tmp_path):
    path = written(
        tmp_path / "a", [{"frames": x} for x in ([png(scene())] * 2, 7, [png(scene())] * 3)]
    )
    report = tfrkit.inspect(path)
    assert faults(report) == [("error", [1])] and "record 2<br>frames" in report._repr_html_()
