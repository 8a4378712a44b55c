"""The last lesson on data from outside, which it must only read."""

import json
import re
import subprocess
import zlib

import lessons
import nbformat
import numpy as np
import pandas as pd
import pytest
from helpers import photo, picture_file, run_python, snapshot
from PIL import Image, ImageDraw

import tfrkit
from tfrkit import layouts
from tfrkit._util import shipped
from tfrkit.tools.workshop.lessons import lesson

DIGITS = [{"image": np.full((28, 28, 1), n, np.uint8), "label": n} for n in (3, 5)]
NOT_TRAINED = ["Not trained"]
USE_THE_EXPORTED_CODE = """
    import json, sys
    import keras
    from pipeline import FILES, make_dataset

    model, found = keras.models.load_model("model.keras"), {}
    for split in FILES:
        found[split] = {}
        for batch in make_dataset(split=split):
            scores = model.predict_on_batch(batch["image"]).max(axis=1).tolist()
            found[split].update(zip(map(bytes.decode, batch["file_name"].numpy()), scores))
    assert "tfrkit" not in sys.modules
    print(json.dumps(found))
"""
NO_SPLITS = {"train_split": "", "test_split": ""}
RECORDS = NO_SPLITS | {"is_converted": True}


def run_on(data, output, tmp_path, settings=NO_SPLITS, edit=list, **exceptions):
    """Returns all that it printed. `edit` changes the list of the code cells' sources."""
    notebook = lesson(shipped.lessons()[10])
    last = next(n for n, x in enumerate(notebook.cells) if "only demo files" in x.source)
    code = "\0".join(cell.source for cell in notebook.cells[:last] if cell.cell_type == "code")
    for name, value in {"my_data": str(data), "my_output": str(output), **settings}.items():
        code, count = re.subn(rf'\b{name} = ("[^"]*"|False)', f"{name} = {value!r}", code)
        assert count == 1, name
    notebook.cells = list(map(nbformat.v4.new_code_cell, edit(code.split("\0"))))
    lessons.run(notebook, tmp_path / "10.ipynb", allowed=["/tmp"], **exceptions)
    cells = nbformat.read(tmp_path / "10.ipynb", 4).cells
    return "".join(x.get("text", "") for cell in cells for x in cell.get("outputs", ()))


def coloured(folder, names, size=(40, 40)):
    """Writes an image for each name, in the colour that it gives. No two are the same."""
    for name, colour in names.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image = Image.new("RGB", size, colour)
        ImageDraw.Draw(image).text((0, 0), str(zlib.crc32(name.encode())))
        image.save(folder / name)
    return names


def predicted(run):
    return dict(pd.read_csv(run / "predictions.csv")[["file_name", "prediction"]].to_numpy())


def exported(folder):
    done = run_python(USE_THE_EXPORTED_CODE, cwd=folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_folder_of_mixed_sizes_is_unchanged_and_its_file_and_code_outlive_the_kernel(tmp_path):
    photos = tmp_path / "my photos é"
    for number in range(52):  # Enough to train on, and with names that the demo folder has too.
        name = "phone.jpg" if number == 0 else f"IMG_{number}.JPG"
        path = photos / ("cat" if number < 20 else "dog") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = photo(60 + 4 * number, 200 - number, number % 40)
        path.write_bytes(picture_file(pixels, "jpeg"))
    (photos / "cat" / "notes.txt").write_text("Mine")
    before = snapshot(photos)
    (earlier := tmp_path / "kept" / "run-1").mkdir(parents=True)

    run_on(photos, tmp_path / "kept", tmp_path)

    assert snapshot(photos) == before and not snapshot(earlier)
    output = tmp_path / "kept" / "run-2"
    splits, saved = exported(output), pd.read_csv(output / "predictions.csv", index_col=0)
    assert len(splits["train"]) == 42 and not splits["train"].keys() & splits["val"].keys()
    assert splits["val"] == pytest.approx(saved["probability"].to_dict(), abs=0.002)


def test_split_folders_stay_apart_and_any_cell_can_be_run_twice(tmp_path):
    """The test images have swapped labels, which a model that saw them would learn."""
    colours, data = ["red", "blue"], tmp_path / "data"
    for split, count in {"train": 12, "val": 3}.items():
        coloured(data, {f"{split}/{x}/{x}{n}.png": x for x in colours for n in range(count)})
    swapped = zip(colours, reversed(colours), strict=True)
    test = coloured(data, {f"test/{a}/{a}{n}.png": b for a, b in swapped for n in range(40)})
    run_on(
        data,
        tmp_path / "kept",
        tmp_path,
        {"valid_split": "val"},
        lambda x: np.repeat(x, 2).tolist(),
    )
    run = tmp_path / "kept" / "run-2"
    assert predicted(run) == test
    assert list(pd.read_csv(run / "history.csv")["epoch"]) == list(range(8))
    sizes = {split: len(names) for split, names in exported(run).items()}
    assert sizes == {"train": 24, "val": 6, "test": 80}


def test_an_edited_model_is_trained_anew(tmp_path):
    def edit(cells):
        start = next(n for n, cell in enumerate(cells) if "def new_model" in cell)
        again = [cell.replace("Conv2D(16", "Conv2D(5") for cell in cells[start:]]
        return [*cells[: start + 2], *again, "print('Filters:', model.layers[0].filters)"]

    coloured(tmp_path / "data", {f"{x}/{x}{n}.png": x for x in ("red", "blue") for n in range(12)})
    said = run_on(tmp_path / "data", tmp_path / "kept", tmp_path, edit=edit)
    assert said.count("Steps done so far: 0.") == 2 and "Filters: 5" in said
    assert len(pd.read_csv(tmp_path / "kept" / "run-1" / "history.csv")) == 8


@pytest.mark.parametrize("named", ["test_b", "unlabelled"])
def test_the_named_split_is_predicted_whole_and_its_names_stay_text(tmp_path, named):
    classes, data = {"=red": "red", "blue": "blue"}, tmp_path / "data"
    coloured(
        data, {f"train/{x}/{classes[x]}{n}.png": classes[x] for x in classes for n in range(12)}
    )
    for split in ("test_a", "test_b", "unlabelled"):
        coloured(data, {f"{split}/{n}.png": "red" for n in range(5)})
    said = run_on(data, tmp_path / "kept", tmp_path, {"test_split": named})
    assert predicted(tmp_path / "kept" / "run-1") == {f"{named}/{n}.png": "'=red" for n in range(5)}
    assert "Not used: test_a" in said


def test_a_split_that_is_not_there_is_not_guessed(tmp_path, capfd):
    coloured(
        tmp_path / "data", {f"{x}/{y}/{y}.png": y for x in ("train", "val") for y in ("red", "tan")}
    )
    with pytest.raises(subprocess.CalledProcessError):
        run_on(tmp_path / "data", tmp_path / "kept", tmp_path, {})
    assert "are ['train', 'val'], but you named ['train', 'test']" in capfd.readouterr().err


@pytest.mark.parametrize("has_table", [False, True])
def test_an_unlabelled_test_folder_is_predicted_by_name(tmp_path, has_table):
    colours, data = ["red", "blue", "green"], tmp_path / "data"
    form = "train/{0}.jpg" if has_table else "train/{1}/{0}.jpg"
    coloured(data, {form.format(n, colours[n % 3]): colours[n % 3] for n in range(30)})
    test = coloured(data, {f"test/{n}.jpg": colours[n // 4] for n in range(12)})
    table = tmp_path / "answers.csv"
    table.write_text("".join(f"{n};{colours[n % 3]}\n" for n in range(30) if has_table))
    run_on(data, tmp_path / "kept", tmp_path, {"my_labels": str(table) if has_table else ""})
    assert predicted(tmp_path / "kept" / "run-1") == test


def test_phone_photos_are_shrunk_once_and_give_the_windows(tmp_path):
    names = {f"{x}/IMG_{x}{n}.jpg": x for x in ("red", "blue") for n in range(10)}
    coloured(tmp_path / "data", names, size=(2000, 1500))
    assert "20 images resized" in run_on(tmp_path / "data", tmp_path / "kept", tmp_path)
    assert predicted(tmp_path / "kept" / "run-1").items() <= names.items()
    stored = next(iter(tfrkit.load(tmp_path / "kept" / "run-1" / "data.tfrecords")))
    assert stored["image"].shape[1:] == (240, 320, 3)


def test_pairs_of_mixed_sizes_keep_their_scale(tmp_path):
    for n in range(6):
        coloured(tmp_path / "data", {f"low/{n}.png": "red"}, size=(20 + n, 24))
        coloured(tmp_path / "data", {f"high/{n}.png": "red"}, size=(80 + 4 * n, 96))
    said = run_on(tmp_path / "data", tmp_path / "kept", tmp_path, instead_of_an_image=NOT_TRAINED)
    assert "The first images are equal" in said


def test_a_damaged_file_stops_the_lesson_at_repair(tmp_path, capfd):
    (path,) = tfrkit.write(tmp_path / "data" / "a", layouts.mnist(), DIGITS * 20)
    content = bytearray(path.read_bytes())
    content[20_000] ^= 1
    path.write_bytes(content)
    with pytest.raises(subprocess.CalledProcessError):
        run_on(path, tmp_path / "kept", tmp_path, RECORDS)
    *_, cause, _, cure = capfd.readouterr().err.strip().splitlines()
    assert "the record is corrupt" in cause and cure.startswith("tfrkit.repair(")


def test_a_file_of_two_records_runs_through(tmp_path):
    (path,) = tfrkit.write(tmp_path / "data" / "two", layouts.mnist(), DIGITS)
    before = snapshot(path.parent)
    said = run_on(path, tmp_path / "kept", tmp_path, RECORDS, instead_of_an_image=NOT_TRAINED)
    assert snapshot(path.parent) == before
    assert "The first images are equal" in said


@pytest.mark.parametrize(
    "data, output, said",
    [("photso", "kept", 'Did you mean "photos"'), ("photos", "photos/kept", "inside your data")],
)
def test_a_wrong_setting_is_named_and_creates_nothing(data, output, said, tmp_path, capfd):
    (tmp_path / "photos").mkdir()
    with pytest.raises(subprocess.CalledProcessError):
        run_on(tmp_path / data, tmp_path / output, tmp_path)
    assert said in capfd.readouterr().err
    assert {path.name for path in tmp_path.rglob("*")} == {"photos", "10.ipynb"}
