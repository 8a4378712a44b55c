"""`convert(labels=)` gives each image the label in its own row, or says why it cannot."""

import cProfile
import pstats
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import picture_file, read_records, run_python, snapshot
from tensorflow import train

import tfrkit

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ANIMALS = {"1": "dog", "2": "cat", "3": "dog", "4": "émeu", "10": "cat"}


def folder_of(root, names, side=8):
    for number, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(picture_file(np.full((side, side, 3), number % 256, np.uint8)))
    return root


@pytest.fixture
def photos(tmp_path):
    return folder_of(tmp_path / "photos", [f"{name}.png" for name in ANIMALS])


def table(tmp_path, text, name="labels.csv"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return tmp_path / name


def rows(form):
    return "".join(form.format(name, label, n) for n, (name, label) in enumerate(ANIMALS.items()))


def stored(result):
    """Each file name's label, as TensorFlow's own parser reads it."""
    found = {}
    for record in (x for file in result.files for x in read_records(file)):
        features = train.Example.FromString(record).features.feature
        label = features["label" if "label" in features else "image/class/label"]
        (number,) = [*label.float_list.value, *label.int64_list.value]
        found[features["file_name"].bytes_list.value[0].decode()] = number
    return found


def classes(result):
    return {name: result.folders[int(n)] if n >= 0 else None for name, n in stored(result).items()}


RIGHT = {f"{name}.png": label for name, label in ANIMALS.items()}
FILES = {
    "plain": "id,animal\n" + rows("{0},{1}\n"),
    "extensions": "file,label\n" + rows("{0}.png,{1}\n"),
    "another extension and case": "FILE,LABEL\n" + rows("{0}.JPG,{1}\n"),
    "its folder": "path,label\n" + rows("./photos/{0}.png,{1}\n"),
    "another machine's folders": "path,label\n" + rows("C:\\Users\\me\\photos\\{0}.png,{1}\n"),
    "leading zeros": "id,label\n" + rows("00{0},{1}\n"),
    "no header": rows("{0}.png,{1}\n"),
    "labels first": "Art;Bild\n" + rows("{1};{0}\n"),
    "tabs": "id\tlabel\r\n" + rows("{0}\t{1}\r\n"),
    "spaces": rows("{0}.png {1}\n"),
    "padded and quoted": '"id", "label"\n' + rows('"{0}", "{1} "\n'),
    "a title and empty rows": "\ufeffPets, 2024\n\nid;label\n;\n" + rows("{0};{1}\n\n"),
    "a padded title": "Pets,,\n,,\nid,label,\n" + rows("{0},{1},\n"),
    "pandas' index": ",id,animal\n" + rows("{2},{0},{1}\n"),
    "other columns": "id,width,label,notes\n" + rows('{0},8,{1},"seen, twice"\n'),
    "two forms of the name": "id,file,animal\n" + rows("{0},{0}.png,{1}\n"),
    "joined files": 2 * ("id,label\n" + rows("{0},{1}\n")),
    "one long cell": "id,label,note\n" + rows("{0},{1},\n") + '1,dog,"' + 1000 * "," + '"\n',
    "letter case of a class": "id,label\n" + rows("{0},{1}\n") + "2,Cat\n",
}


@pytest.mark.parametrize("form", FILES)
def test_a_file_as_people_save_it_gives_the_same_labels(photos, tmp_path, form):
    result = tfrkit.convert(photos, tmp_path / "out", labels=table(tmp_path, FILES[form]))
    assert classes(result) == RIGHT and result.folders == ["cat", "dog", "émeu"]
    assert result.left_out == []


@pytest.mark.parametrize(
    "labels",
    [
        ANIMALS,
        {Path("photos", name): label for name, label in RIGHT.items()},
        pd.Series(RIGHT),
        pd.DataFrame({"id": [1.0, 2, 3, 4, 10], "animal": ANIMALS.values()}, index=[5, 4, 3, 2, 1]),
        pd.DataFrame({"id": [1, 2, 3, 4, 10], "animal": ANIMALS.values()}).set_index("id"),
    ],
)
def test_a_mapping_or_a_data_frame_gives_them_too(photos, tmp_path, labels):
    assert classes(tfrkit.convert(photos, tmp_path / "out", labels=labels)) == RIGHT


@pytest.mark.parametrize("side", [8, 130])  # Stored raw, and as files.
@pytest.mark.parametrize(
    "written, numbers, names",
    [
        (["3", "1.0", "10"], [3, 1, 10], list(map(str, range(11)))),
        (["02", "01", "02"], [2, 1, 2], ["0", "01", "02"]),
        (["-30.0", "0", "4711"], [-30, 0, 4711], []),
        (["0.5", "-2", "1.0E+01"], [0.5, -2, 10], []),
        (["a", "A", "None"], [2, 0, 1], ["A", "None", "a"]),
    ],
)
def test_numbers_keep_their_values_where_they_can(tmp_path, side, written, numbers, names):
    files = ["0.png", "1.png", "3.png"]
    text = "id,label\n" + "".join(f"{x[0]},{y}\n" for x, y in zip(files, written, strict=True))
    folder = folder_of(tmp_path / "in", files, side)
    result = tfrkit.convert(folder, tmp_path / "out", labels=table(tmp_path, text))
    assert stored(result) == dict(zip(files, numbers, strict=True)) and result.folders == names


def test_classes_sets_the_order(photos, tmp_path):
    order = ["émeu", "Dog", "fox", "cat"]
    result = tfrkit.convert(photos, tmp_path / "out", labels=ANIMALS, classes=order)
    assert stored(result) == {"1.png": 1, "2.png": 3, "3.png": 1, "4.png": 0, "10.png": 3}


@pytest.mark.parametrize("columns", [("id", "Second"), (1, 3), ["1", "second"]])
def test_columns_chooses_by_title_or_number(photos, tmp_path, columns):
    labels = table(tmp_path, "id,first,second\n" + rows("{0},x,{1}\n"))
    result = tfrkit.convert(photos, tmp_path / "out", labels=labels, columns=columns)
    assert classes(result) == RIGHT


@pytest.mark.parametrize(
    "names, text",
    [
        ("train/0.png train/1.png test/0.png test/2.png", "id,y\n0,cat\n1,dog\n"),
        ("train/train/0.png train/train/1.png test/test/0.png", "0.png,cat\n1.png,dog\n"),
        ("train_images/0.png train_images/1.png test_images/7.png", "0.png,cat\n1.png,dog\n"),
        ("train/0.png train/1.png test/0.png", "/x/train/0,cat\n/x/train/1,dog\n/x/test/0,\n"),
    ],
)
def test_test_images_keep_their_names_and_get_no_training_label(tmp_path, names, text):
    folder = folder_of(tmp_path / "in", names.split())
    result = tfrkit.convert(folder, tmp_path / "out", labels=table(folder, text))
    assert classes(result) == dict(zip(names.split(), ["cat", "dog", None, None], strict=False))
    assert len(result.splits) == 2 and result.left_out == []


def test_a_row_of_another_split_never_labels_an_image_of_the_same_name(tmp_path):
    folder = folder_of(tmp_path / "train", ["0.png", "1.png", "2.png"])
    labels = {"train/0.png": "cat", "train/1.png": "dog", "test/1.png": "cat", "test/2.png": "cat"}
    result = tfrkit.convert(folder, tmp_path / "out", labels=labels, skip_unusable=True)
    assert classes(result) == {"0.png": "cat", "1.png": "dog"}


@pytest.mark.parametrize(
    "names, labels, expected",
    [
        ("train/001.png train/002.png test/1.png", {1: "a", 2: "b"}, ["a", "b", None]),
        ("1.png more/1.png", {"1.png": "a", "more/1.png": "b"}, ["a", "b"]),
        ("p1/1.png p1/2.png", {"p2/1.png": "c", "p1/1.png": "a", "p1/2.png": "b"}, ["a", "b"]),
        ("train/0.png test/1.png test/2.png", {0: "a", 1: "b"}, ["a", "b", None]),
        ("a.png A.png", {"a": "x", "A": "y"}, ["x", "y"]),
    ],
)
def test_the_closest_name_wins(tmp_path, names, labels, expected):
    result = tfrkit.convert(
        folder_of(tmp_path / "in", names.split()), tmp_path / "out", labels=labels
    )
    assert classes(result) == dict(zip(names.split(), expected, strict=True))


def test_two_rows_agree_only_if_they_store_one_number(tmp_path):
    folder = folder_of(tmp_path / "in", ["a.png", "b.png"])
    labels = table(tmp_path, "file,label\na,1\na,1.0\nb,0\n")
    assert stored(tfrkit.convert(folder, tmp_path / "x", labels=labels)) == {"a.png": 1, "b.png": 0}
    labels = table(tmp_path, "file,label\na,Cat\na,cat\nb,cat\n")
    with pytest.raises(tfrkit.Error, match=r"a\.png: it has several labels"):
        tfrkit.convert(folder, tmp_path / "y", labels=labels, classes=["Cat", "cat"])


def test_a_file_called_image_does_not_hide_the_header(tmp_path):
    folder = folder_of(tmp_path / "in", ["a/image.png", "b/image.png"])
    labels = table(tmp_path, "image,label\na/image.png,x\nb/image.png,y\n")
    assert tfrkit.convert(folder, tmp_path / "out", labels=labels).folders == ["x", "y"]


def test_a_row_stays_in_its_split_where_names_recur(tmp_path):
    folder = folder_of(tmp_path / "in", ["train/a/0.png", "train/a/1.png", "val/a/0.png"])
    text = "file,label,split\na/0.png,x,train\na/1.png,x,train\na/0.png,y,val\na/1.png,z,val\n"
    result = tfrkit.convert(folder, tmp_path / "out", labels=table(tmp_path, text))
    assert classes(result) == {"train/a/0.png": "x", "train/a/1.png": "x", "val/a/0.png": "y"}


def test_what_does_not_match_is_refused_by_name_and_left_out_only_if_asked(photos, tmp_path):
    labels = table(tmp_path, "id,label\nlost,1\n1,0\n2,1\n2,0\n3,NA\n4,1\n99,1\n")
    with pytest.raises(tfrkit.Error, match="3 images cannot be written") as caught:
        tfrkit.convert(photos, tmp_path / "out", labels=labels)
    for said in ('2.png: it has several labels: "0", "1"', "3.png: it has no label", "10.png"):
        assert said in str(caught.value)
    result = tfrkit.convert(photos, tmp_path / "out", labels=labels, skip_unusable=True)
    assert stored(result) == {"1.png": 0, "4.png": 1}
    assert {path.name for path, _ in result.left_out} == {"lost", "99", "10.png", "3.png", "2.png"}


def test_a_row_without_an_image_is_counted_and_not_taken_for_the_header(photos, tmp_path):
    labels = table(tmp_path, "id,label\nrex,wolf\n" + rows("{0},{1}\n"))
    result = tfrkit.convert(photos, tmp_path / "out", labels=labels)
    assert classes(result) == RIGHT and "1 image named in the table, but not found" in str(result)


@pytest.mark.parametrize("title", ["split", "Usage", "phase"])
def test_a_column_of_splits_gives_a_file_for_each(photos, tmp_path, title):
    text = f"id,animal,{title}\n" + rows("{0},{1},train\n").replace("cat,train", "cat,test")
    result = tfrkit.convert(photos, tmp_path / "out", labels=table(tmp_path, text))
    assert classes(result) == RIGHT and result.splits == {"test": 2, "train": 3}


def test_the_table_of_one_split_is_refused_and_the_joined_tables_work(tmp_path):
    folder = folder_of(
        tmp_path / "in", ["train/0.png", "train/1.png", "valid/0.png", "valid/1.png"]
    )
    train = table(tmp_path, "id,label\n0,cat\n1,dog\n", "train.csv")
    val = table(tmp_path, "id,label\n0,dog\n1,dog\n", "val.csv")
    with pytest.raises(tfrkit.Error, match='none for "valid"') as caught:
        tfrkit.convert(folder, tmp_path / "out", labels=train)
    names = {"pd": pd, "train_table": pd.read_csv(train), "val_table": pd.read_csv(val)}
    joined = eval(str(caught.value).splitlines()[-1].strip(), names)
    found = classes(tfrkit.convert(folder, tmp_path / "out", labels=joined))
    assert [found[name] for name in sorted(found)] == ["cat", "dog", "dog", "dog"]


@pytest.mark.parametrize("codes", [["-30", "0", "5"], ["1.1", "1.10", "2"], ["4711", "90210", "1"]])
def test_codes_are_refused_until_they_are_declared(tmp_path, codes):
    folder = folder_of(tmp_path / "in", ["a.png", "b.png", "c.png"])
    labels = dict(zip("abc", codes, strict=True))
    with pytest.raises(tfrkit.Error, match="list them all in classes="):
        tfrkit.convert(folder, tmp_path / "out", labels=labels)
    result = tfrkit.convert(folder, tmp_path / "out", labels=labels, classes=codes)
    assert classes(result) == {f"{name}.png": code for name, code in labels.items()}


def test_the_cure_for_a_thousands_point_works(tmp_path):
    folder = folder_of(tmp_path / "in", ["a.png", "b.png"])
    labels = table(tmp_path, "Datei;Preis\na.png;950\nb.png;1.200\n")
    with pytest.raises(tfrkit.Error, match=r'"1\.200" could have a decimal point'):
        tfrkit.convert(folder, tmp_path / "out", labels=labels)
    prices = pd.read_csv(labels, sep=";", thousands=".").astype({"Preis": float})
    result = tfrkit.convert(folder, tmp_path / "out", labels=prices)
    assert stored(result) == {"a.png": 950, "b.png": 1200}


def test_quoted_semicolons_do_not_separate(tmp_path):
    folder = folder_of(tmp_path / "in", ["a.png", "b.png"])
    labels = table(tmp_path, 'a.png,"cat; tabby"\nb.png,"dog; pug"\n')
    result = tfrkit.convert(folder, tmp_path / "out", labels=labels)
    assert result.folders == ["cat; tabby", "dog; pug"]


def test_a_large_archive_is_refused_without_being_read(photos, tmp_path):
    with (tmp_path / "a.zip").open("wb") as file:
        file.write(b"PK\3\4")
        file.truncate(500_000_000)
    convert = tfrkit.convert
    tracemalloc.start()
    with pytest.raises(tfrkit.Error, match="not a table"):
        convert(photos, tmp_path / "out", labels=tmp_path / "a.zip")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


def test_the_same_name_in_many_folders_takes_work_in_proportion(tmp_path):
    calls = []
    for count in (40, 400):
        labels = {f"case{n}/image.png": n % 2 for n in range(count)}
        folder_of(tmp_path / str(count), labels)
        with cProfile.Profile() as profile:
            tfrkit.convert(tmp_path / str(count), tmp_path / f"out{count}", labels=labels)
        calls.append(pstats.Stats(profile).total_calls)
    assert calls[1] < 12 * calls[0]


@pytest.mark.parametrize(
    "labels, options, said",
    [
        ("id,age,kind\n" + rows("{0},{2},{1}\n"), {}, '2 "age" .such as 0., 3 "kind".*--columns'),
        ("id,class,target\n" + rows("{0},{2},{1}\n"), {}, "several columns could hold the labels"),
        ("a,b,c\n1,2,x\n2,3,x\n3,4,y\n", {}, "several columns could hold the file names"),
        ("id,width\n" + rows("{0},8\n"), {}, "no column seems to hold labels"),
        (",file\n" + rows("{2},{0}.png\n"), {}, "no column seems to hold labels"),
        (rows("{2},{0}.png\n"), {}, "no column seems to hold labels"),
        ("image_id,patient_id\n" + rows("{0},{1}\n"), {}, "no column seems to hold labels"),
        ("file,x,y,species\n" + rows("{0},3,4,{1}\n"), {}, "several columns could hold the labels"),
        ("id,label,is_valid\n" + rows("{0},{1},True\n"), {}, '"is_valid" may mark splits'),
        (rows("p2/{0}.png,{1}\n"), {}, "no row names an image, with its folders"),
        (rows("/home/p2/{0}.png,{1}\n"), {}, "no row names an image, with its folders"),
        (rows("{0}.png\n"), {}, "no column seems to hold labels"),
        (FILES["plain"], {"columns": ("id", "animl")}, 'Did you mean "animal"'),
        (FILES["plain"], {"columns": ("animal", "id")}, "no row names an image"),
        (FILES["plain"], {"columns": "animal"}, "must be two columns"),
        (FILES["plain"], {"classes": ["cat", "dog"]}, 'classes lacks "émeu"'),
        (FILES["plain"], {"kind": "pairs"}, 'labels is for kind="classes"'),
        (FILES["plain"] + "2,cat, tabby\n", {}, "row 7 has more cells than the header"),
        (FILES["plain"] + '2,"cat\n', {}, "quotation marks"),
        (FILES["plain"].encode("cp1252"), {}, "line 5 is not UTF-8"),
        (FILES["plain"].encode("utf-16"), {}, "not UTF-8"),
        ("id;age\n1;2,5\n2;3\n", {}, '"2,5" is not one'),
        ("id,age\n1,2\n2,3\n3,#DIV/0!\n", {}, '"#DIV/0!" is not one'),
        ("id,label,taken\n" + rows("{0},,2024\n"), {}, "has an empty label"),
        ("id,label\nx,cat\ny,dog\n", {}, 'no row names an image.*"id" .such as x'),
        ("id,label\n" + rows("{0},a\n{0},b\n"), {}, "5 images cannot be written. None is left"),
        ("\n\n", {}, "the table is empty"),
        (Path("absent.csv"), {}, "absent.csv: .*no such file"),
        ({"1": ["cat", "dog"]}, {}, "a list of labels"),
        (["cat", "dog"], {}, "labels must be"),
        (None, {"columns": (1, 2)}, "Pass that as labels"),
    ],
)
def test_a_bad_table_says_why_and_writes_nothing(photos, tmp_path, labels, options, said):
    if isinstance(labels, str | bytes):
        labels = table(tmp_path, labels)
    before = snapshot(tmp_path)
    with pytest.raises(tfrkit.Error, match=said):
        tfrkit.convert(photos, tmp_path / "out", labels=labels, **options)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    "names, labels, said",
    [
        ("a/1.png b/1.png", {"1": "cat"}, r'"1" could be ".*a/1.png", ".*b/1.png"'),
        ("train/1.png test/2.png", {"2": "cat"}, 'labels for "test", but none for "train"'),
        ("train/1.png train/2.png", {"test/1": "cat"}, "with its folders"),
    ],
)
def test_a_table_for_other_images_is_refused(tmp_path, names, labels, said):
    with pytest.raises(tfrkit.Error, match=said):
        tfrkit.convert(folder_of(tmp_path / "in", names.split()), tmp_path / "out", labels=labels)
    assert not (tmp_path / "out").exists()


def test_the_command_takes_a_table_and_its_columns(photos, tmp_path):
    table(tmp_path, "id,age,kind\n" + rows("{0},{2},{1}\n"))
    words = ["convert", "photos", "-o", "out", "--labels", "labels.csv", "--columns", "id,kind"]
    done = run_python("from tfrkit.tools.cli import main; main()", *words, cwd=tmp_path)
    assert 'Labels from 0: "cat", "dog", "émeu"' in done.stdout, done.stderr
    assert '5 images labelled from the column "kind"' in done.stdout


@pytest.mark.parametrize("masks", ["train_masks/{}_mask.png", "train_labels/{}.png"])
def test_a_folder_of_targets_that_is_named_after_its_images_makes_pairs(tmp_path, masks):
    names = [form.format(n) for form in ("train/{}.jpg", masks) for n in range(3)]
    result = tfrkit.convert(folder_of(tmp_path / "in", names), tmp_path / "out")
    assert (result.kind, result.records) == ("pairs", 3)
    batch = next(iter(tfrkit.load(result.files, result.layout, value_range="uint8")))
    inputs, targets = (batch[x.name][:, 0, 0, 0].numpy().tolist() for x in result.layout.pictures)
    assert (inputs, targets) == ([0, 1, 2], [3, 4, 5])
