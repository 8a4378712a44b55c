"""`convert` loses no labels, and says in which range its images load."""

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
        ("train,test", "domain"),
    ],
)
def test_the_stated_range_is_that_of_every_split(tmp_path, folders, kind):
    images(tmp_path / "in", folders)
    result = tfrkit.convert(tmp_path / "in", tmp_path / "out", kind=kind)
    assert result.kind == ("classes" if "cat" in folders else "domain")
    stated = re.search(r"values from (\S+) to (\d)", str(result).replace("−", "-")).groups()
    for split in result.splits or [None]:
        assert ends(tmp_path / "out", split=split) == list(map(float, stated))


def test_an_unlabelled_split_loads_with_the_rest_or_not_at_all(tmp_path):
    images(tmp_path / "in", "train/cat,train/dog,test")
    with pytest.raises(tfrkit.Error, match="its images have no labels"):
        tfrkit.convert(tmp_path / "in" / "test", tmp_path / "test")
    tfrkit.convert(tmp_path / "in", tmp_path / "both")
    assert ends(tmp_path / "both", split="test") == [0, 1]
    assert b"test/im8.png" in joined(tfrkit.load(tmp_path / "both", split="test"))["file_name"]


@pytest.mark.parametrize(
    "splits", ["train set,test set", "train (80%),val [old]", "test1,test2", "Train+Val,test é"]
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
    "labels.csv": rows,
    "data.csv": lambda x: rows(x, "{stem};{label}", "My photos\n\nid;breed"),
    "META.TSV": lambda x: rows(x, "{label}\t{folder}\\{name}", ""),
    "info.csv": lambda x: rows(x, '"{name}",{label},CC0', "file,species,licence"),
    "visits.csv": lambda x: rows(x, "{name},{folder},{label}", "file,patient,diagnosis"),
    "表.csv": lambda x: rows(x, "{name},{label}", "文件,类别"),
    "people.csv": lambda x: rows(x, "{name},{label}", "file,name"),
    "whales.csv": lambda x: rows(x, "{name},{label},16", "Image,Id,width"),
}


@pytest.mark.parametrize("table", TABLES)
def test_other_labels_beside_class_folders_are_refused_and_both_cures_work(tmp_path, table):
    names = images(folder := tmp_path / "in", "north,south")
    (folder / table).write_bytes(TABLES[table](names))
    with pytest.raises(tfrkit.Error, match=f'{table} may hold labels.*labels=.*kind="classes"'):
        tfrkit.convert(folder, tmp_path / "out")
    assert tfrkit.convert(folder, tmp_path / "x", kind="classes").folders == ["north", "south"]
    assert tfrkit.convert(folder, tmp_path / "y", labels=folder / table).folders == ["a", "b"]


def test_splits_in_a_table_beside_class_folders_are_not_lost(tmp_path):
    names = images(folder := tmp_path / "in", "cat,dog")
    text = rows(names, "{name},{folder},{label}", "file,label,split")
    (folder / "all.csv").write_bytes(text.replace(b",a\n", b",train\n").replace(b",b", b",test"))
    with pytest.raises(tfrkit.Error, match="may hold labels or splits"):
        tfrkit.convert(folder, tmp_path / "out")
    result = tfrkit.convert(folder, tmp_path / "out", labels=folder / "all.csv")
    assert result.splits == {"test": 4, "train": 4}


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
        ("in/sample_submission.csv", rows),
        ("sales_targets.xlsx", lambda x: b"PK"),
        ("in/notes.xlsx", lambda x: b"PK"),
        ("in/prices.csv", lambda x: rows(x, "{n},{label}", "day,price")),
    ],
)
def test_class_folders_convert_beside_a_table_that_adds_no_labels(tmp_path, table, make):
    names = images(tmp_path / "in", "cat,dog", name="{}.png")
    (tmp_path / table).write_bytes(make(names))
    assert tfrkit.convert(tmp_path / "in", tmp_path / "out").folders == ["cat", "dog"]


def masked(root, values):
    mask = np.resize(np.array(values, np.uint16 if max(values) > 255 else np.uint8), (16, 16))
    images(root, "images", noise(16, 16, 3))
    images(root, "masks", mask)
    return mask


@pytest.mark.parametrize("values", [[0, 255], [0, 128, 255], [0, 65535]])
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
