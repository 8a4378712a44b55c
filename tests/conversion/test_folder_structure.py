"""Folders of splits, wrappers and junk, and the splits that come of them."""

import json
import warnings

import pytest
from helpers import joined, noise, numbered, picture_file, snapshot, write_records

import tfrkit
from tfrkit import cli
from tfrkit.conversion import folder_layouts


def tree(root, folders, count=2):
    """Every image differs, but the folders' files have the same names."""
    for number, folder in enumerate(folders.split()):
        (root / folder).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            image = noise(6, 6, 1 if "masks" in folder else 3, seed=100 * number + index)
            name = f"{index}.png" if "masks" in folders else f"{number}-{index}.png"
            (root / folder / name).write_bytes(picture_file(image.squeeze()))
    return root


def labels_by_folder(source, **options):
    batch = joined(tfrkit.load(source, **options))
    return {
        name.decode().split("/")[-2]: int(label)
        for name, label in zip(batch["file_name"], batch["label"], strict=True)
    }


@pytest.mark.parametrize("options", [{}, {"shards": 2, "compression": "GZIP"}])
def test_splits_are_converted_in_one_call_with_one_list_of_classes(tmp_path, options):
    folder = tree(
        tmp_path / "in", "train/cat train/dog train/fox val/Cat val/fox extra/dog extra/fox test"
    )
    result = tfrkit.convert(folder, out := tmp_path / "out", **options)
    assert result.folders == ["cat", "dog", "fox"] and result.records == 16
    assert result.splits == {"extra": 4, "test": 2, "train": 6, "val": 4} and "labelled −1" in str(
        result
    )
    assert labels_by_folder(out, split="val") == {"Cat": 0, "fox": 2}
    assert labels_by_folder(result.files, split="extra") == {"dog": 1, "fox": 2}
    assert labels_by_folder(out, split="test") == {"test": -1}
    report = tfrkit.inspect(out)
    assert {name: split["records"] for name, split in report.splits.items()} == result.splits
    assert report.splits["val"]["counts"] == {"0": 2, "2": 2} and not report.problems
    assert "0 cat: 2, 2 fox: 2" in str(report)


def test_splits_of_pairs_and_of_domains(tmp_path):
    pairs = tree(tmp_path / "a", "train/images train/masks val/images val/masks")
    assert tfrkit.convert(pairs, tmp_path / "pairs").splits == {"train": 2, "val": 2}
    assert set(joined(tfrkit.load(tmp_path / "pairs", split="val"))) >= {"image", "mask"}
    result = tfrkit.convert(tree(tmp_path / "b", "trainA trainB testA testB"), tmp_path / "domains")
    assert (
        result.kind == "domain"
        and len(joined(tfrkit.load(tmp_path / "domains", split="trainB"))["image"]) == 2
    )


def test_a_failure_in_the_last_split_leaves_nothing(tmp_path, monkeypatch):
    folder = tree(tmp_path / "in", "train/cat train/dog val/cat")
    before, value = snapshot(tmp_path), folder_layouts.Job.value

    def fail_in_val(job, feature, photo, size):
        if photo.path.parent.parent.name == "val":
            raise KeyboardInterrupt
        return value(job, feature, photo, size)

    monkeypatch.setattr(folder_layouts.Job, "value", fail_in_val)
    with pytest.raises(KeyboardInterrupt):
        tfrkit.convert(folder, tmp_path / "out")
    assert snapshot(tmp_path) == before and not (tmp_path / "out").exists()


def test_splits_converted_one_by_one_are_warned_of_noticed_and_cured_by_classes(tmp_path):
    folder = tree(tmp_path / "in", "train/cat train/dog train/fox val/cat val/fox")
    tfrkit.convert(folder / "train", tmp_path / "train.tfrecords")
    with pytest.warns(UserWarning, match='lacks "dog"'):
        tfrkit.convert(folder / "val", tmp_path / "val.tfrecords")
    (problem,) = tfrkit.inspect([tmp_path / "train.tfrecords", tmp_path / "val.tfrecords"]).problems
    assert (
        problem["severity"] == "error" and 'label 1 is "fox" here, but "dog"' in problem["message"]
    )
    assert (
        cli.main(
            ["convert", str(folder / "val"), "-o", str(tmp_path / "b"), "--classes", "Cat, dog,fox"]
        )
        == 0
    )
    assert labels_by_folder(tmp_path / "b") == {"cat": 0, "fox": 2}
    with pytest.raises(tfrkit.Error, match='classes lacks "fox"'):
        tfrkit.convert(folder / "val", tmp_path / "c", classes=["cat", "dog"])
    with pytest.raises(tfrkit.Error, match="list of names"):
        tfrkit.convert(folder / "val", tmp_path / "c", classes="cat")


@pytest.mark.parametrize(
    "folders, classes",
    [
        ("wrapper/dataset/cat wrapper/dataset/dog", ["cat", "dog"]),
        ("cat dog @eaDir cat/@eaDir/thumbnails", ["cat", "dog"]),
        ("bus train truck", ["bus", "train", "truck"]),
        ("cat/images dog/images", ["cat", "dog"]),
        ("cat/train cat/val dog/train dog/val", ["cat", "dog"]),
    ],
)
def test_the_true_classes_are_found(tmp_path, folders, classes):
    result = tfrkit.convert(tree(tmp_path / "in", folders), tmp_path / "out")
    assert (result.kind, result.folders, result.splits) == ("classes", classes, {})
    assert result.records == 2 * sum("@" not in name for name in folders.split())


@pytest.mark.parametrize(
    "folders, notes, said",
    [
        ("2019/cat 2019/dog 2020/cat 2020/dog", {}, "Which of the two levels"),
        ("train_images train_masks val_images val_masks", {}, "pairs of several splits"),
        (
            "train2017 val2017",
            {"annotations/a.json": json.dumps({"annotations": [{"bbox": []}]})},
            "COCO",
        ),
        (".", {"_annotations.json": '{"annotations": [{"bbox" : []}]}'}, "COCO"),
        ("VOC2012/JPEGImages", {"VOC2012/Annotations/0.xml": "<annotation><bndbox>"}, "Pascal VOC"),
        ("images/train images/val", {"labels/train/0.txt": "3 0.5 0.5 0.1 0.2\n"}, "YOLO"),
    ],
)
def test_what_would_be_converted_wrongly_is_a_question(tmp_path, folders, notes, said):
    folder = tree(tmp_path / "in", folders)
    for name, text in notes.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    with pytest.raises(tfrkit.Error, match=said):
        tfrkit.convert(folder, tmp_path / "out")
    assert tfrkit.convert(folder, tmp_path / "out", kind="domain").records == 2 * len(
        folders.split()
    )


def test_a_long_list_of_what_was_left_out_is_cut_with_a_count(tmp_path):
    folder = tree(tmp_path / "in", ".")
    for number in range(50):
        (folder / f"{number}.doc").write_text("a,b")
    result = tfrkit.convert(folder, tmp_path / "out", kind="domain")
    assert len(result.left_out) == 50 and "And 45 more" in str(result)


def test_reading_several_splits_together_is_a_warning_unless_they_are_listed(tmp_path):
    result = tfrkit.convert(
        tree(tmp_path / "in", "train/a train/b test/a test/b"), out := tmp_path / "out"
    )
    for source in (out, out / "*"):
        with pytest.warns(UserWarning, match='"test", "train" are read together.*split="train"'):
            tfrkit.load(source, result.layout)
    with warnings.catch_warnings(action="error"):
        tfrkit.load(result.files, result.layout)
        tfrkit.load(out, result.layout, split="train")


def test_an_image_in_two_splits_and_a_class_that_training_lacks_are_named(tmp_path):
    folder = tree(tmp_path / "in", "train/a train/b test/a test/c", count=5)
    (folder / "test/a/copy.png").write_bytes((folder / "train/a/0-3.png").read_bytes())
    (folder / "train/a/twin.png").write_bytes((folder / "train/a/0-1.png").read_bytes())
    result = tfrkit.convert(folder, tmp_path / "out")
    for file in result.files:  # As a sub-folder for each split, which is usual too.
        (tmp_path / "out" / file.stem).mkdir()
        file.rename(tmp_path / "out" / file.stem / "0.tfrecords")
    leak, unseen = tfrkit.inspect(tmp_path / "out").problems
    names = {
        x: joined(tfrkit.load(tmp_path / "out", split=x))["file_name"].tolist()
        for x in ("train", "test")
    }
    assert (leak["count"], leak["record"]) == (1, names["test"].index(b"test/a/copy.png"))
    assert f"record {names['train'].index(b'train/a/0-3.png')}." in leak["message"]
    assert 'labels that training lacks: "2"' in unseen["message"]


@pytest.mark.parametrize(
    "names, splits",
    [
        ("train_cat train_dog test_cat", {"test": 1, "train": 2}),
        ("train train_extra val-00000-of-00001", {"train": 1, "train_extra": 1, "val": 1}),
        ("Train.TFRecord TEST.record", {"test": 1, "train": 1}),
        ("train_0 train_1", {}),
        ("cats dogs", {}),
    ],
)
def test_splits_are_told_by_their_files_names(tmp_path, names, splits):
    files = [write_records(tmp_path / x, numbered(1, n)) for n, x in enumerate(names.split())]
    found = tfrkit.inspect(files).splits
    assert {name: split["records"] for name, split in found.items()} == splits


def test_splits_can_go_into_an_existing_folder_but_replace_nothing(tmp_path):
    folder = tree(tmp_path / "in", "train/a train/b val/a val/b")
    (out := tmp_path / "out").mkdir()
    assert [file.name for file in tfrkit.convert(folder, out).files] == [
        "train.tfrecords",
        "val.tfrecords",
    ]
    before = snapshot(out)
    for source, said in ((folder, "exists"), (folder / "train", "not the name of a local file")):
        with pytest.raises(tfrkit.Error, match=said):
            tfrkit.convert(source, f"{out}/")
    assert snapshot(out) == before
