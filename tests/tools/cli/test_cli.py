import subprocess
import sys

import pandas as pd
import pytest
from helpers import ROOT, reference

from tfrkit import bench, tf
from tfrkit.tools import cli
from tfrkit.tools.cli import bench_report
from tfrkit.tools.workshop import jupyter_lab


def test_help_and_writing_do_not_import_tensorflow():
    program = (
        "import contextlib, sys, tfrkit, tfrkit.tools.cli\n"
        "tfrkit.write, tfrkit.layouts, tfrkit.samples, tfrkit.views\n"
        "with contextlib.suppress(SystemExit): tfrkit.tools.cli.main(['--help'])\n"
        "print('tensorflow' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=120)
    assert "benchmark the readers" in output and output.endswith("False\n")


def test_bench_times_a_file_in_a_layout_that_is_spelled_out(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(bench_report, "QUICK", {"repeats": 1, "seconds": 0.01})
    words = ["bench", str(reference("superres")[0]), "--quick", "--out", str(tmp_path)]
    assert cli.main(words) == 1
    assert "--layout" in capsys.readouterr().err
    assert cli.main([*words, "--layout", "super_resolution(32, 32, scale=2)"]) == 0
    assert "batch_first" in capsys.readouterr().out
    workloads = pd.read_csv(tmp_path / "results.csv")["workload"].tolist()
    assert workloads == ["superres.tfrecords"] * 4 * len(tf.config.list_logical_devices())


@pytest.mark.slow
def test_bench_explains_and_feeds(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(bench_report, "QUICK", {"repeats": 1, "seconds": 0.01})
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
    notebook = jupyter_lab.prepare(tmp_path / "work") / "00_start.ipynb"
    assert notebook.read_bytes() == (ROOT / "notebooks" / notebook.name).read_bytes()
    notebook.write_text("mine")
    jupyter_lab.prepare(tmp_path / "work")
    assert notebook.read_text() == "mine"
