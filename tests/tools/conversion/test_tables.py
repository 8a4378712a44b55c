"""`convert(table, path)`: a DataFrame or a CSV file of paths."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import joined, noise, picture_file, read_records, snapshot

import tfrkit
from tfrkit.tools import cli

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
NAMES = [f"my photos/{n}.png" for n in range(4)]
LABELS, SPLITS = ["dog", "cat", "dog", None], ["train", "train", "val", "test"]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data/my photos").mkdir(parents=True)
    for number, name in enumerate(NAMES):
        Path("data", name).write_bytes(picture_file(noise(9, 7, 3, seed=number)))


def frame(**columns):
    return pd.DataFrame({"image": [Path("data", name) for name in NAMES], **columns})


def loaded(split=None):
    batch = joined(tfrkit.load("out", split=split))
    return {x.decode(): y for x, y in zip(batch["file_name"], batch["label"].tolist(), strict=True)}


def test_a_data_frame_gives_a_file_for_each_split():
    result = tfrkit.convert(frame(label=LABELS, split=SPLITS, note="any"), "out")
    assert result.folders == ["cat", "dog"] and result.splits == {"test": 1, "train": 2, "val": 1}
    assert loaded("train") == {f"data/{NAMES[0]}": 1, f"data/{NAMES[1]}": 0}
    assert loaded("test") == {f"data/{NAMES[3]}": -1}
    image = joined(tfrkit.load("out", split="val", value_range="uint8"))["image"][0]
    np.testing.assert_array_equal(image, noise(9, 7, 3, seed=2))


def test_the_results_table_is_what_was_written_and_converts_to_the_same():
    result = tfrkit.convert(frame(label=LABELS, split=SPLITS), "out")
    assert list(result.table) == ["image", "label", "split"]
    assert list(result.table.query("split == 'train'")["image"]) == list(loaded("train"))
    again = tfrkit.convert(result.table, "again")
    assert list(map(read_records, again.files)) == list(map(read_records, result.files))


@pytest.mark.parametrize(
    "header, line",
    [
        ("image,label,split", "{},{},{}"),
        ("\ufeffPets, 2024\n\nImage;LABEL;Split", "{};{};{}\n;;"),
        (",split,image,label", "7,{2},{0},{1}"),
        ("image\tlabel\tsplit", "{}\t{}\t{}\r"),
    ],
)
@pytest.mark.parametrize("spelled", [str, str.upper, lambda name: name.replace("/", "\\")])
def test_a_csv_file_names_its_images_from_its_own_folder(header, line, spelled, capsys):
    rows = zip(NAMES, LABELS, SPLITS, strict=True)
    lines = [line.format(spelled(name), label or "", split) for name, label, split in rows]
    Path("data/all.csv").write_text("\n".join([header, *lines]), encoding="utf-8")
    assert cli.main(["convert", "data/all.csv", "-o", "out"]) == 0
    assert '"test" 1, "train" 2, "val" 1' in capsys.readouterr().out
    assert {name[-5]: label for name, label in loaded("train").items()} == {"0": 1, "1": 0}


def test_absolute_paths_keep_no_folder_above_the_data():
    table = frame(label=1)
    tfrkit.convert(table.assign(image=[x.resolve() for x in table["image"]]), "out")
    assert sorted(loaded()) == ["0.png", "1.png", "2.png", "3.png"]


def test_only_images_are_a_domain_and_other_titles_can_be_chosen():
    assert tfrkit.convert(frame(split=SPLITS), "domain").kind == "domain"
    table = frame(breed=list("abab")).rename(columns={"image": "file"})
    assert tfrkit.convert(table, "out", columns=("file", "breed")).folders == ["a", "b"]


def test_a_file_needs_no_header_with_columns_and_its_index_is_no_label():
    frame(breed=list("abab")).to_csv("bare.csv", header=False, index=False)
    assert tfrkit.convert("bare.csv", "out", columns=(1, 2)).records == 4
    frame().to_csv("indexed.csv")
    assert tfrkit.convert("indexed.csv", "domain").kind == "domain"


def test_a_row_without_an_image_is_counted_and_renumbers_nothing():
    Path("data", NAMES[1]).unlink()
    result = tfrkit.convert(frame(label=["dog", "cat", "dog", "dog"]), "out")
    assert set(loaded().values()) == {1} and result.records == 3
    assert [path.name for path, _ in result.left_out] == ["1.png"]


def test_class_numbers_stay_so_beside_an_empty_cell():
    tfrkit.convert(frame(label=[3, 0, 1, np.nan], split=SPLITS), "out")
    assert sorted(loaded("train").values()) == [0, 3] and list(loaded("test").values()) == [-1]


def test_a_missing_quantity_is_not_minus_one_where_that_could_be_true():
    result = tfrkit.convert(frame(label=[-30, 5, -1, np.nan], split=SPLITS), "out")
    assert sorted(loaded("train").values()) == [-30, 5] and list(loaded("val").values()) == [-1]
    assert "label" not in joined(tfrkit.load("out", split="test"))
    assert np.isnan(joined(tfrkit.load("out", result.layout, split="test"))["label"]).all()


@pytest.mark.parametrize(
    "table, options, said",
    [
        (frame(breed="pug"), {}, 'one column called "label", "mask" or "target"'),
        (frame(label="a", mask="b"), {}, 'one column called "label", "mask" or "target"'),
        (frame(label="a").rename(columns={"image": "file"}), {}, 'one column called "image"'),
        (frame(target=[0, 1, 0, 1]), {}, 'call the column "label"'),
        (frame(label=LABELS), {}, "3.png: it has no label"),
        (frame(label="a", split=["train", "val", "val", None]), {}, "3.png: it has no split"),
        (frame(label=LABELS, split=["train"] * 3 + ["val"]), {}, 'none for "val"'),
        (frame(label="a", split="../up"), {}, "plain name"),
        (frame(label="a", split="a[:5%]"), {}, "plain name"),
        (pd.concat(frame(label="a", split=x) for x in ("train", "val")), {}, "in several splits"),
        (frame(label="a").assign(image=["0", "1", "2", "3"]), {}, "no row names a file"),
        (frame(label="a")[:0], {}, "the table is empty"),
        (frame(label=123456789.0), {}, "too large"),
        (frame(label="a"), {"labels": {}}, "labels is for a folder"),
        (frame(label="a"), {"resize": (22422, 22422)}, "TFRKIT_MAX_PIXELS"),
        (frame(label="a"), {"resize": (4, 4), "short_side": 4}, "Pass one of them"),
        (frame(label="a"), {"short_side": 0}, "whole number"),
        (frame(label="a"), {"skip_unusable": "no"}, "True or False"),
        ("absent.csv", {}, "no such folder or table"),
    ],
    ids=range(19),
)
def test_a_bad_table_says_why_and_writes_nothing(tmp_path, table, options, said):
    before = snapshot(tmp_path)
    with pytest.raises(tfrkit.Error, match=said):
        tfrkit.convert(table, "out", **options)
    assert snapshot(tmp_path) == before


def test_a_record_that_load_would_refuse_is_not_written(monkeypatch):
    monkeypatch.setenv("TFRKIT_MAX_RECORD_BYTES", "1000")
    with pytest.raises(tfrkit.Error, match=r"\.png: .*TFRKIT_MAX_RECORD_BYTES"):
        tfrkit.convert(frame(label="a"), "out", resize=(20, 20))
