"""The last lesson on data from outside, which it must only read."""

import json
import subprocess

import lessons
import numpy as np
import pytest
from helpers import photo, picture_file, run_python, snapshot

import tfrkit
from tfrkit import layouts
from tfrkit._util import shipped
from tfrkit.workshop.lessons import lesson

USE_THE_EXPORTED_CODE = """
    import json, sys
    from pipeline import FILES, make_dataset

    batches = list(make_dataset())
    assert "tfrkit" not in sys.modules
    shapes = sorted({tuple(batch["image"].shape[1:]) for batch in batches})
    print(json.dumps([FILES, shapes, sorted(int(x) for batch in batches for x in batch["label"])]))
"""


def run_on(data, output, tmp_path, **exceptions):
    notebook = lesson(shipped.lessons()[10])
    (settings,) = [cell for cell in notebook.cells if cell.source.startswith("my_data = ")]
    settings.source = f"my_data = {str(data)!r}\nmy_output = {str(output)!r}"
    lessons.run(notebook, tmp_path / "10.ipynb", allowed=["/tmp"], **exceptions)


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


def test_a_file_of_two_records_runs_through(tmp_path):
    examples = [{"image": np.full((28, 28, 1), n, np.uint8), "label": n} for n in (3, 5)]
    (path,) = tfrkit.write(tmp_path / "data" / "two", layouts.mnist(), examples)
    before = snapshot(path.parent)
    run_on(path, tmp_path / "kept", tmp_path, instead_of_an_image=["Not trained"])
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
