import json
import subprocess
import sys
import urllib.request
import zipfile

import pandas as pd
import pytest
from helpers import ROOT, fresh_environment, jupyterlab, reference
from PIL import Image

from tfrkit import bench, cli, tf
from tfrkit.cli import racing
from tfrkit.workshop import lab


def test_help_and_writing_do_not_import_tensorflow():
    program = (
        "import contextlib, sys, tfrkit, tfrkit.cli\n"
        "tfrkit.write, tfrkit.layouts, tfrkit.samples, tfrkit.views\n"
        "with contextlib.suppress(SystemExit): tfrkit.cli.main(['--help'])\n"
        "print('tensorflow' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=120)
    assert "race the readers" in output and output.endswith("False\n")


def test_bench_races_a_file_in_a_layout_that_is_spelled_out(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(racing, "QUICK", {"repeats": 1, "seconds": 0.01})
    words = ["bench", str(reference("superres")[0]), "--quick", "--out", str(tmp_path)]
    assert cli.main(words) == 1
    assert "--layout" in capsys.readouterr().err
    assert cli.main([*words, "--layout", "super_resolution(32, 32, scale=2)"]) == 0
    assert "batch_first" in capsys.readouterr().out
    workloads = pd.read_csv(tmp_path / "results.csv")["workload"].tolist()
    assert workloads == ["superres.tfrecords"] * 4 * len(tf.config.list_logical_devices())


def test_bench_explains_and_feeds(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(racing, "QUICK", {"repeats": 1, "seconds": 0.01})
    words = ["bench", str(reference("mnist")[0]), "--quick", "--explain", "--feed"]
    assert (
        cli.main([*words, "--megabytes", "0.5", "--device", "cpu:1", "--out", str(tmp_path)]) == 0
    )
    tables = {path.stem: bench.load_results(path) for path in tmp_path.glob("*.csv")}
    assert set(tables) == {"results", "stages", "sweep_batch_size", "sweep_threads", "feeding"}
    assert len(list(tmp_path.glob("*.png"))) == 5 and "the model waits" in capsys.readouterr().out
    assert all((table["file_mb"] >= 0.5).all() for table in tables.values())
    assert {"queue_up_to", "limit"} < set(tables["results"]["reader"])
    assert set(tables["feeding"]["device"]) == {"CPU:1"}


@pytest.mark.parametrize(
    "words, said",
    [
        (["nothing.tfrecords"], "no such file"),
        (["x", "--layout", "minst"], 'Did you mean "mnist"'),
        (["x", "--layout", "labelled(2)"], "labelled(height, width, channels)"),
        (["x", "--layout", "labelled(print(1), 2, 3)"], "plain values"),
        (["--device", "GPU:9"], "is not present"),
        (["--megabytes", "-1"], "above 0"),
        (["--out", __file__], "cannot be written"),
    ],
)
def test_mistakes_get_one_line_and_status_1(words, said, tmp_path, capsys):
    assert cli.main(["bench", "--out", str(tmp_path), *words]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert said in line


def test_lab_never_overwrites(tmp_path):
    notebook = lab.prepare(tmp_path / "work") / "00_start.ipynb"
    assert notebook.read_bytes() == (ROOT / "notebooks" / notebook.name).read_bytes()
    notebook.write_text("mine")
    lab.prepare(tmp_path / "work")
    assert notebook.read_text() == "mine"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment of a process that finds tfrkit in an unpacked wheel."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True, timeout=120)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    environment = fresh_environment() | {"PYTHONPATH": str(folder / "site")}
    where = [sys.executable, "-c", "import tfrkit; print(tfrkit.samples.path('mnist'))"]
    assert str(folder) in subprocess.check_output(where, cwd=folder, env=environment, text=True)
    return environment


def test_the_wheel_races_its_own_samples(installed, tmp_path):
    command = [sys.executable, "-m", "tfrkit", "bench", "--quick", "--out", "out"]
    done = subprocess.run(
        command, cwd=tmp_path, env=installed, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0 and "tensorflow" not in done.stderr.lower(), done.stderr
    table = pd.read_csv(tmp_path / "out" / "results.csv")
    devices = 1 + len(tf.config.get_visible_devices("GPU"))
    assert table.groupby(["workload", "reader", "device"]).size().tolist() == [3] * 20 * devices
    assert (table["examples_per_s"] > 0).all()
    with Image.open(tmp_path / "out" / "throughput.png") as plot:
        assert plot.format == "PNG"


def test_the_wheel_serves_its_notebooks(installed, tmp_path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with (
        jupyterlab(tmp_path, environment=installed) as address,
        opener.open(f"{address}/api/contents?token=t", None, 60) as reply,
    ):
        served = sorted(entry["name"] for entry in json.load(reply)["content"])
    assert served == sorted(path.name for path in (ROOT / "notebooks").glob("*.ipynb"))
    assert (tmp_path / "tfrkit-notebooks" / "00_start.ipynb").is_file()
