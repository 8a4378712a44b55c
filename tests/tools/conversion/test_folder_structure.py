"""Folders of splits, wrappers and junk, and the splits that come of them."""

import json

import pytest
from helpers import joined, noise, numbered, picture_file, snapshot, write_records

import tfrkit
from tfrkit.tools import cli
from tfrkit.tools.conversion.encoder import Encoder

PNG = picture_file(noise(6, 6, 3))


def tree(root, folders, count=2):
    """Every image differs, but the folders' files have the same names."""
    for number, folder in enumerate(folders.split()):
        (root / folder).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            image = noise(6, 6, 1 if "masks" in folder else 3, seed=100 * number + index)
            image = image % 3 if "masks" in folder else image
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
    assert result.splits == {"extra": 4, "test": 2, "train": 6, "val": 4} and "marked −1" in str(
        result
    )
    assert labels_by_folder(out, split="val") == {"Cat": 0, "fox": 2}
    assert labels_by_folder(result.files, split="extra") == {"dog": 1, "fox": 2}
    assert labels_by_folder(out, split="test") == {"test": -1}
    report = tfrkit.inspect(out)
    assert {name: split["records"] for name, split in report.splits.items()} == result.splits
    assert report.splits["val"]["counts"] == {"0": 2, "2": 2} and not report.problems
    assert "0 cat: 2, 2 fox: 2" in str(report)
    assert "has 3 classes" in str(report) and "Unlabelled (−1): 2." in str(report)
    assert "unlabelled: 2" in str(report) and report.labels["unlabelled"] == 2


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
    before, encode = snapshot(tmp_path), Encoder.encode

    def fail_in_val(encoder, row):
        if row.split == "val":
            raise KeyboardInterrupt
        return encode(encoder, row)

    monkeypatch.setattr(Encoder, "encode", fail_in_val)
    with pytest.raises(KeyboardInterrupt):
        tfrkit.convert(folder, tmp_path / "out")
    assert snapshot(tmp_path) == before and not (tmp_path / "out").exists()


def test_a_split_by_itself_gets_the_numbers_of_the_others_or_is_refused(tmp_path):
    folder = tree(tmp_path / "in", "train/cat train/dog train/fox val/cat val/fox")
    tfrkit.convert(folder / "train", tmp_path / "train.tfrecords")
    with pytest.raises(tfrkit.Error, match=r"pass classes=\['cat', 'dog', 'fox'\]"):
        tfrkit.convert(folder / "val", tmp_path / "val.tfrecords")
    tfrkit.convert(folder / "val", tmp_path / "val.tfrecords", classes=["cat", "fox"])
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
        ("with_mask without_mask", ["with_mask", "without_mask"]),
        ("high low", ["high", "low"]),
        ("animals/cat vehicles/bus vehicles/train", ["animals", "vehicles"]),
    ],
)
def test_the_true_classes_are_found(tmp_path, folders, classes):
    result = tfrkit.convert(tree(tmp_path / "in", folders), tmp_path / "out")
    assert (result.kind, result.folders, result.splits) == ("classes", classes, {})
    assert result.records == 2 * sum("@" not in name for name in folders.split())


@pytest.mark.parametrize(
    "folders, notes, said",
    [
        ("2019/cat 2019/dog 2020/cat 2020/dog", {}, "two levels may be the classes"),
        ("train_images train_masks val_images val_masks", {}, "may be a split"),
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


def test_converted_splits_are_read_together_only_if_they_are_listed(tmp_path):
    result = tfrkit.convert(
        tree(tmp_path / "in", "train/a train/b test/a test/b"), out := tmp_path / "out"
    )
    for source, split in ((out, None), (out / "*", None), (result.files, "[:80%]")):
        with pytest.raises(tfrkit.Error, match=r'several splits, "t.*split="train'):
            tfrkit.load(source, split=split)
    assert len(tfrkit.load(result.files, batch_size=1)) == result.records
    assert len(tfrkit.load(out, split="train", batch_size=1)) == result.splits["train"]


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
    assert '"train/a/0-3.png"' in leak["message"] and '"test/a/copy.png"' in leak["message"]
    assert 'labels that training lacks: "2"' in unseen["message"]


@pytest.mark.parametrize(
    "names, splits",
    [
        ("train_cat train_dog test_cat", {"test": 1, "train_cat": 1, "train_dog": 1}),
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


def test_a_large_unlabelled_split_does_not_make_the_records_sorted(tmp_path):
    tree(tmp_path / "in", "train/a train/b", count=30)
    tfrkit.convert(tree(tmp_path / "in", "test", count=200), tmp_path / "out")
    assert not tfrkit.inspect(tmp_path / "out").labels["sorted"]


def test_minus_one_beside_one_is_a_class(tmp_path):
    path = write_records(tmp_path / "a", [{"image": bytes(784), "label": x} for x in (-1.0, 1.0)])
    assert "has 2 classes" in str(tfrkit.inspect(path))


@pytest.mark.parametrize(
    "folders, said",
    [
        ("red green blue test", '"test" may be a split'),
        ("red green blue Val2017", '"Val2017" may be a split'),
        ("cat/train cat/test dog/train dog/test", '"cat/test" may be a split'),
        ("images/train images/val masks/train masks/val", '"images/val" may be a split'),
        ("images masks test", "may be a part of the data"),
        ("train train_masks test", "may be a split"),
        ("train/cat train/dog others", '"train" may be a split'),
        ("train/cat train/dog test/unknown", '"test" does not hold the classes of "train"'),
        ("cat dog train/cat train/dog test/cat test/dog", '"cat" does not hold the classes'),
        ("cat/images cat/masks dog/images dog/masks", '"cat/masks" may belong to a pair'),
        ("images_001 images_002", "may be a part of the data"),
        ("photos masks others", '"masks" may hold masks'),
        ("positive_test negative_test", "no labels"),
        ("train test", "no labels"),
        ("test", "no labels"),
        (". cat dog", "no class or pair has 2 images"),
    ],
)
def test_a_folder_of_another_shape_is_refused_with_a_template(tmp_path, folders, said):
    with pytest.raises(tfrkit.Error, match=said) as caught:
        tfrkit.convert(tree(tmp_path / "in", folders), tmp_path / "out")
    assert "x.parts[-1] is" in str(caught.value) and not (tmp_path / "out").exists()


@pytest.mark.parametrize("where", [".", "benign,malignant"])
@pytest.mark.parametrize("roles", [("_HR", "_LR"), ("", "_mask")])
def test_pairs_in_one_folder_are_refused(tmp_path, where, roles):
    for folder in where.split(","):
        (tmp_path / "in" / folder).mkdir(parents=True, exist_ok=True)
        for role in roles:
            (tmp_path / "in" / folder / f"{folder[0]}1{role}.png".lstrip(".")).write_bytes(PNG)
    with pytest.raises(tfrkit.Error, match=r"no labels|may belong to a pair"):
        tfrkit.convert(tmp_path / "in", tmp_path / "out")


@pytest.mark.parametrize(
    "folders, splits",
    [
        ("train/cat train/dog predict", {"predict": 2, "train": 4}),
        ("train/test train/bus val/test", {"train": 4, "val": 2}),
        (
            "seg_train/seg_train/a seg_train/seg_train/b seg_test/seg_test/a seg_pred/seg_pred",
            {"seg_pred": 2, "seg_test": 2, "seg_train": 4},
        ),
    ],
)
def test_a_level_of_splits_is_kept_apart(tmp_path, folders, splits):
    result = tfrkit.convert(tree(tmp_path / "in", folders), tmp_path / "out")
    assert result.splits == splits and len(result.folders) == 2


def test_a_domain_keeps_its_splits_apart(tmp_path):
    result = tfrkit.convert(tree(tmp_path / "a", "train test"), tmp_path / "out", kind="domain")
    assert result.splits == {"test": 2, "train": 2}
    with pytest.raises(tfrkit.Error, match='"A/test" may be a split'):
        tfrkit.convert(tree(tmp_path / "b", "A/train A/test B"), tmp_path / "x", kind="domain")


@pytest.mark.parametrize("told", [{"kind": "classes"}, {"classes": ["red", "test", "val"]}])
def test_a_class_can_be_called_test_if_the_user_says_so(tmp_path, told):
    result = tfrkit.convert(tree(tmp_path / "in", "red test val"), tmp_path / "out", **told)
    assert (result.folders, result.splits) == (["red", "test", "val"], {})


def test_a_validation_folder_without_classes_is_refused(tmp_path):
    folder = tree(tmp_path / "in", "train/a train/b val/images")
    with pytest.raises(tfrkit.Error, match='labels for "train", but none for "val"'):
        tfrkit.convert(folder, tmp_path / "out", skip_unusable=True)


def test_a_lone_folder_called_test_is_only_a_wrapper(tmp_path):
    result = tfrkit.convert(tree(tmp_path / "in", "test"), tmp_path / "out", kind="domain")
    assert (result.records, result.splits) == (2, {})
