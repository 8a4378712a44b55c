"""The last lesson on data from outside, which it must only read."""

import json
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
from tfrkit.workshop.lessons import lesson

DIGITS = [{"image": np.full((28, 28, 1), n, np.uint8), "label": n} for n in (3, 5)]
NOT_TRAINED = ["Not trained"]
USE_THE_EXPORTED_CODE = """
    import json, sys
    from pipeline import FILES, make_dataset

    batches = list(make_dataset())
    assert "tfrkit" not in sys.modules
    shapes = sorted({tuple(batch["image"].shape[1:]) for batch in batches})
    print(json.dumps([FILES, shapes, sorted(int(x) for batch in batches for x in batch["label"])]))
"""


def run_on(data, output, tmp_path, labels="", twice=False, **exceptions):
    """Returns all that it printed. With `twice`, each cell is run again at once."""
    notebook = lesson(shipped.lessons()[10])
    last = next(n for n, x in enumerate(notebook.cells) if "only demo files" in x.source)
    del notebook.cells[last:]
    (settings,) = [cell for cell in notebook.cells if cell.source.startswith("my_data = ")]
    settings.source = f"my_data = {str(data)!r}\nmy_output = {str(output)!r}"
    settings.source += f"\nmy_labels = {str(labels)!r}"
    if twice:
        cells = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
        notebook.cells = [nbformat.v4.new_code_cell(source) for source in cells for _ in range(2)]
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
    files, shapes, labels = exported(output)
    assert files == [str(output / "data.tfrecords")]
    assert shapes == [[128, 128, 3]] and labels == [0] * 20 + [1] * 32


def test_split_folders_stay_apart_and_any_cell_can_be_run_twice(tmp_path):
    """The test images have swapped labels, which a model that saw them would learn."""
    colours, data = ["red", "blue"], tmp_path / "data"
    for split, count in {"train": 12, "val": 3}.items():
        coloured(data, {f"{split}/{x}/{x}{n}.png": x for x in colours for n in range(count)})
    swapped = zip(colours, reversed(colours), strict=True)
    test = coloured(data, {f"test/{a}/{a}{n}.png": b for a, b in swapped for n in range(40)})
    said = run_on(data, tmp_path / "kept", tmp_path, twice=True)
    assert "Train on train, validate on val, predict test." in said
    run = tmp_path / "kept" / "run-2"
    assert predicted(run) == test
    assert list(pd.read_csv(run / "history.csv")["epoch"]) == list(range(8))
    files, _, labels = exported(run)
    assert sorted(files) == ["test", "train", "val"] and labels == [0] * 12 + [1] * 12


@pytest.mark.parametrize("has_table", [False, True])
def test_an_unlabelled_test_folder_is_predicted_by_name(tmp_path, has_table):
    colours, data = ["red", "blue", "green"], tmp_path / "data"
    form = "train/{0}.jpg" if has_table else "train/{1}/{0}.jpg"
    coloured(data, {form.format(n, colours[n % 3]): colours[n % 3] for n in range(30)})
    test = coloured(data, {f"test/{n}.jpg": colours[n // 4] for n in range(12)})
    table = tmp_path / "answers.csv"
    table.write_text("".join(f"{n};{colours[n % 3]}\n" for n in range(30) if has_table))
    tfrkit.write(data / "old.tfrecords", layouts.mnist(), DIGITS)
    said = run_on(data, tmp_path / "kept", tmp_path, labels=table if has_table else "")
    assert "Using the images, not old.tfrecords" in said
    assert predicted(tmp_path / "kept" / "run-1") == test


def test_phone_photos_are_shrunk_once_and_give_the_windows(tmp_path):
    names = {f"{x}/IMG_{x}{n}.jpg": x for x in ("red", "blue") for n in range(10)}
    coloured(tmp_path / "data", names, size=(2000, 1500))
    assert "20 images resized" in run_on(tmp_path / "data", tmp_path / "kept", tmp_path)
    assert predicted(tmp_path / "kept" / "run-1").items() <= names.items()
    assert exported(tmp_path / "kept" / "run-1")[1] == [[192, 192, 3]]


def test_pairs_of_mixed_sizes_keep_their_scale(tmp_path):
    for n in range(6):
        coloured(tmp_path / "data", {f"low/{n}.png": "red"}, size=(20 + n, 24))
        coloured(tmp_path / "data", {f"high/{n}.png": "red"}, size=(80 + 4 * n, 96))
    said = run_on(tmp_path / "data", tmp_path / "kept", tmp_path, instead_of_an_image=NOT_TRAINED)
    assert "{'batch_size': 1}" in said and "the first batches are equal" in said


def test_a_damaged_file_stops_the_lesson_at_repair(tmp_path, capfd):
    (path,) = tfrkit.write(tmp_path / "data" / "a", layouts.mnist(), DIGITS * 20)
    content = bytearray(path.read_bytes())
    content[20_000] ^= 1
    path.write_bytes(content)
    with pytest.raises(subprocess.CalledProcessError):
        run_on(path, tmp_path / "kept", tmp_path)
    *_, cause, _, cure = capfd.readouterr().err.strip().splitlines()
    assert "the record is corrupt" in cause and cure.startswith("tfrkit.repair(")


def test_a_file_of_two_records_runs_through(tmp_path):
    (path,) = tfrkit.write(tmp_path / "data" / "two", layouts.mnist(), DIGITS)
    before = snapshot(path.parent)
    run_on(path, tmp_path / "kept", tmp_path, instead_of_an_image=NOT_TRAINED)
    assert snapshot(path.parent) == before
    assert exported(tmp_path / "kept" / "run-1") == [[str(path)], [[28, 28, 1]], [3, 5]]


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
