"""`convert` loses no labels, and says in which range its images load."""

import functools
import json
import re

import numpy as np
import pytest
from helpers import ROOT, joined, noise, picture_file

import tfrkit

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
BLACK_AND_WHITE = np.repeat(np.uint8([0, 255]), 14 * 7 * 3).reshape(14, 14, 3)


def images(root, folders, pixels=BLACK_AND_WHITE, name="im{}.png"):
    """Four in each folder, numbered through. Returns each one's name and folder."""
    made = []
    for folder in folders.split(","):
        (root / folder).mkdir(parents=True, exist_ok=True)
        for _ in range(4):
            made.append((name.format(len(made)), folder))
            (root / folder / made[-1][0]).write_bytes(picture_file(pixels))
    return made


def ends(path, **options):
    batch = next(iter(tfrkit.load(path, **options)))
    pixels = next(x for x in batch.values() if x.ndim == 4 and x.dtype.is_floating)
    return np.round([np.min(pixels), np.max(pixels)], 1).tolist()


@pytest.mark.parametrize(
    "folders, kind",
    [
        ("cat,dog", None),
        (".", "domain"),
        ("train/cat,train/dog,test", None),
        ("train/train/cat,train/train/dog,test/test", None),
        ("train,test", None),
    ],
)
def test_the_stated_range_is_that_of_every_split(tmp_path, folders, kind):
    images(tmp_path / "in", folders)
    result = tfrkit.convert(tmp_path / "in", tmp_path / "out", kind=kind)
    assert result.kind == ("classes" if "cat" in folders else "domain")
    stated = re.search(r"values from (\S+) to (\d)", str(result).replace("−", "-")).groups()
    for split in result.splits or [None]:
        assert ends(tmp_path / "out", split=split) == list(map(float, stated))


def test_a_flat_folder_warns_that_class_folders_differ_and_both_cures_work(tmp_path):
    images(tmp_path / "in", "train/cat,train/dog,test")
    tfrkit.convert(tmp_path / "in" / "train", tmp_path / "train")
    with pytest.warns(UserWarning, match="−1 to 1. Class folders load from 0 to 1") as caught:
        tfrkit.convert(tmp_path / "in" / "test", tmp_path / "test")
    assert ends(tmp_path / "train") == [0, 1] and ends(tmp_path / "test") == [-1, 1]

    cure = re.search(r"augment=(.*?\))", str(caught[0].message))[1]
    augment = eval(cure, {"functools": functools, "tfrkit": tfrkit})
    assert ends(tmp_path / "test", augment=augment) == [0, 1]
    tfrkit.convert(tmp_path / "in", tmp_path / "both")
    assert ends(tmp_path / "both", split="test") == [0, 1]
    assert b"test/im8.png" in joined(tfrkit.load(tmp_path / "both", split="test"))["file_name"]


def test_a_split_that_is_taken_for_a_class_gets_a_warning(tmp_path):
    images(tmp_path / "in", "train/cat,train/dog,predict")
    with pytest.warns(UserWarning, match='"train" is taken for a class'):
        tfrkit.convert(tmp_path / "in", tmp_path / "out")


@pytest.mark.parametrize(
    "splits", ["train set,test set", "train (80%),val [old]", "test,test2", "Train+Val,test é"]
)
def test_the_printed_split_names_load(tmp_path, splits, recwarn):
    images(tmp_path / "in", ",".join(f"{x}/{y}" for x in splits.split(",") for y in "ab"))
    result = tfrkit.convert(tmp_path / "in", tmp_path / "out", shards=2)
    assert sorted(result.splits) == sorted(splits.split(","))
    for name in result.splits:
        for split, count in ((name, 8), (f"{name}[:50%]", 4)):
            files = joined(tfrkit.load(tmp_path / "out", split=split))["file_name"]
            assert [x.decode().split("/")[0] for x in files] == [name] * count


def rows(names, line="{name},{label}", header="image,label"):
    lines = [
        line.format(name=name, stem=name[:-4], label="ab"[n % 2], folder=folder, n=n)
        for n, (name, folder) in enumerate(names)
    ]
    return "\n".join([header, *lines]).strip().encode()


TABLES = {
    "in/labels.csv": rows,
    "in/data.csv": lambda x: rows(x, "{stem};{label}", "My photos\n\nid;breed"),
    "in/META.TSV": lambda x: rows(x, "{label}\tC:\\data\\{name}").decode().encode("utf-16"),
    "in/list.txt": lambda x: rows(x, "{folder}/{name} {label}", "").upper(),
    "in/info.csv": lambda x: rows(x, '"{name}",{label},CC0', "file,species,licence"),
    "in/visits.csv": lambda x: rows(x, "{name},{folder},{label}", "file,patient,diagnosis"),
    "in/表.csv": lambda x: rows(x, "{name},{label}", "文件,类别"),
    "in/mixed.csv": lambda x: rows(x, "{name},{label}", "file,file类别"),
    "in/people.csv": lambda x: rows(x, "{name},{label}", "file,name"),
    "in/whales.csv": lambda x: rows(x, "{name},{label},16", "Image,Id,width"),
    "in/untitled.csv": lambda x: rows(x, "{name},{label}", "file,"),
    "in/map.json": lambda x: json.dumps({name: n % 2 for n, (name, _) in enumerate(x)}).encode(),
    "in/labels.xlsx": lambda x: b"PK",
    "beside.csv": rows,
    "labels.csv.zip": lambda x: b"PK",
    "annotations/list.txt": lambda x: rows(x, "{stem} {label}", ""),
}


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(
    "folders, kind",
    [
        (".", "domain"),
        ("train,test", "domain"),
        ("images_001/images,images_002/images", "classes"),
        ("north,south", "classes"),
    ],
)
def test_a_table_of_labels_is_never_lost_unless_a_kind_says_so(tmp_path, table, folders, kind):
    names = images(tmp_path / "in", folders)
    (tmp_path / table).parent.mkdir(exist_ok=True)
    (tmp_path / table).write_bytes(TABLES[table](names))
    with pytest.raises(tfrkit.Error, match=f'{table} may hold labels.*kind="{kind}"'):
        tfrkit.convert(tmp_path / "in", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert tfrkit.convert(tmp_path / "in", tmp_path / "out", kind=kind).records == len(names)


@pytest.mark.parametrize(
    "files",
    [
        {"trainLabels.csv": "id,label\n0,a\n1,b\n2,a\n3,b"},
        {"train/labels.txt": "a\nb\na\nb"},
        {f"train/{n}.cls": "1" for n in range(4)},
    ],
    ids=["by number", "by order", "a file for each"],
)
def test_labels_that_do_not_spell_out_the_file_names_are_not_lost(tmp_path, files):
    images(tmp_path, "train", name="{}.png")
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(tfrkit.Error, match="may hold labels"):
        tfrkit.convert(tmp_path / "train", tmp_path / "out")


@pytest.mark.parametrize(
    "table, make",
    [
        ("in/labels.csv", lambda x: rows(x, "{n},{name},{folder}", ",image,label")),
        ("in/files.txt", lambda x: rows(x, "{folder}/{name}", "")),
        ("in/map.json", lambda x: json.dumps(dict(x)).encode()),
        ("in/a.json", lambda x: json.dumps([{"file": a, "y": b} for a, b in x], indent=1).encode()),
        ("in/credits.csv", rows),
        ("in/sizes.csv", lambda x: rows(x, "{name},16,16", "file_name,width,height")),
        ("in/classes.txt", lambda x: b"cat\ndog"),
        ("sample_submission.csv", rows),
        ("prices.csv", lambda x: rows(x, "{n},{label}", "day,price")),
    ],
)
def test_class_folders_convert_beside_a_table_that_adds_no_labels(tmp_path, table, make):
    names = images(tmp_path / "in", "cat,dog", name="{}.png")
    (tmp_path / table).write_bytes(make(names))
    assert tfrkit.convert(tmp_path / "in", tmp_path / "out").folders == ["cat", "dog"]


def test_class_folders_beside_a_table_that_cannot_be_searched_get_a_warning(tmp_path):
    images(tmp_path / "in", "cat,dog")
    (tmp_path / "in" / "notes.xlsx").write_bytes(b"PK")
    with pytest.warns(UserWarning, match="notes.xlsx may hold labels"):
        tfrkit.convert(tmp_path / "in", tmp_path / "out")


def masked(root, values):
    mask = np.resize(np.array(values, np.uint16 if max(values) > 255 else np.uint8), (16, 16))
    images(root, "images", noise(16, 16, 3))
    images(root, "masks", mask)
    return mask


@pytest.mark.parametrize("values", [[0, 255], [0, 128, 255], [0, 65535], range(256)])
def test_masks_in_grey_levels_are_named_by_convert_and_inspect(tmp_path, values):
    mask = masked(tmp_path / "in", values)
    with pytest.warns(UserWarning, match=f"holds .*0.* {max(values)}.*Masks of 0 and 255"):
        tfrkit.convert(tmp_path / "in", path := tmp_path / "out")
    (problem,) = tfrkit.inspect(path).problems
    assert problem["severity"] == "warning" and "Masks of 0 and 255" in problem["message"]
    np.testing.assert_array_equal(joined(tfrkit.load(path))["mask"][0, ..., 0], mask)


@pytest.mark.parametrize("values", [[0, 1], [0, 1, 2, 255], [0, 7, 26]])
def test_masks_of_class_numbers_get_no_warning(tmp_path, values):
    masked(tmp_path / "in", values)
    tfrkit.convert(tmp_path / "in", tmp_path / "out")
    assert not tfrkit.inspect(tmp_path / "out").problems


def test_the_recipe_for_masks_of_0_and_255_gives_0_and_1(tmp_path, recwarn):
    mask = masked(tmp_path / "in", [0, 255, 255, 3, 250])
    tfrkit.convert(tmp_path / "in", tmp_path / "out")
    page = (ROOT / "docs" / "annotations.md").read_text("utf-8").split("## Masks of 0 and 255")[1]
    names = {"tf": tfrkit.tf}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    batch = joined(tfrkit.load(tmp_path / "out", augment=names["two_classes"]))
    np.testing.assert_array_equal(batch["mask"][0, ..., 0], np.int32(mask > 127), strict=True)
