"""The emulated accelerator. Where a time matters, the clock is a fake one."""

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, TINY, numbered, write_records
from PIL import Image

import tfrkit
from tfrkit import bench, read, tf, views
from tfrkit.bench import emulation, timer
from tfrkit.decode import decode_example
from tfrkit.tools import cli
from tfrkit.tools.cli import bench_report

QUICK = {"repeats": 2, "seconds": 0.01, "batch_size": 4, "shuffle": 0}


@pytest.fixture
def file(tmp_path):
    return write_records(tmp_path / "numbers", numbered(20))


@pytest.fixture
def clock(monkeypatch):
    """Each sleep ends 0.3 ms late."""
    now = [0.0]

    def sleep(seconds):
        now[0] += seconds + 0.0003

    for module in (emulation, timer):
        monkeypatch.setattr(module, "perf_counter", lambda: now[0])
    monkeypatch.setattr(emulation, "sleep", sleep)
    return now


def words_in(figure):
    return " ".join(text.get_text() for text in figure.findobj(lambda x: hasattr(x, "get_text")))


@pytest.mark.parametrize("sizes", [[50], [64, 64, 22]], ids=["full", "a short batch"])
@pytest.mark.parametrize("speed", [500, 5000, 500_000])
def test_the_busy_share_is_that_of_the_arithmetic_although_sleeps_end_late(clock, speed, sizes):
    def pipeline():
        for size in sizes:
            clock[0] += 0.01
            yield np.zeros((size, 2))

    steps = bench.feeding({"mine": pipeline}, accelerator=speed, repeats=2, seconds=10)
    (row,) = bench.summarise_feeding(steps).to_dict("records")
    step_s = 50 / speed
    assert row["busy"] == pytest.approx(step_s / (step_s + 0.01), rel=0.01)
    assert row["examples_per_s"] == pytest.approx(50 / (step_s + 0.01), rel=0.01)
    assert (row["speed"], row["emulated"]) == (speed, True)


def test_every_reader_feeds_every_speed_and_the_figure_has_a_curve_for_each(file):
    readers = ["queue", "tf_data", "batch_first"]
    steps = bench.feeding(file, TINY, accelerator=[4000, 920], reader=readers, **QUICK)
    summary = bench.summarise_feeding(steps).set_index(["reader", "speed"])["busy"]
    figure = views.utilisation(steps)
    curves = [line for line in figure.axes[0].lines if line.get_marker() != "None"]
    assert [line.get_xydata().tolist() for line in curves] == [
        [[speed, summary[reader, speed]] for speed in (920, 4000)] for reader in readers
    ]
    marks = {line.get_xdata()[0] for line in figure.axes[0].lines if line.get_linestyle() == ":"}
    assert marks == {round(400 / 0.435), round(400 / 0.224)}
    assert "MLPerf Storage" in words_in(figure)


def test_a_reader_of_tfrkit_read_can_be_fed(file):
    batches = read.queue(file, lambda x: decode_example(TINY, x), batch_size=5, epochs=None)
    steps = bench.feeding(batches, accelerator=1786, repeats=1, seconds=0.01)
    assert set(steps["examples"]) == {5}


def test_emulated_runs_say_so_everywhere_and_stay_apart_from_real_ones(file, tmp_path):
    steps = bench.feeding(file, TINY, accelerator=[920, 1786], devices=["CPU"], **QUICK)
    bench.save_results(steps, tmp_path / "steps.csv")
    devices = ["emulated 920/s", "emulated 1786/s", "CPU"]
    assert pd.read_csv(tmp_path / "steps.csv")["device"].unique().tolist() == devices
    loaded = bench.load_results(tmp_path / "steps.csv")
    summary = bench.summarise_feeding(loaded)
    assert summary["device"].tolist() == devices and summary["workload"].nunique() == 1
    assert summary["emulated"].tolist() == [True, True, False]
    for words in (bench.advice(loaded), words_in(views.timeline(loaded))):
        assert "emulated" in words and "Emulated: each training step is a sleep" in words

    figure, real = views.utilisation(loaded), steps[steps["device"] == "CPU"]
    (star,) = figure.axes[0].collections
    speed, busy = star.get_offsets()[0]
    assert speed == pytest.approx(4 * len(real) / real["step_s"].sum())
    assert busy == summary["busy"].iloc[-1] and "batch_first on CPU" in words_in(figure)


def test_runs_with_and_without_prefetch_share_a_workload(file):
    steps = bench.feeding(file, TINY, accelerator=920, prefetch=["none", "host"], **QUICK)
    summary = bench.summarise_feeding(steps)
    assert summary[["workload", "prefetch"]].to_numpy().tolist() == [
        ["numbers", "none"],
        ["numbers", "host"],
    ]
    assert "batch_first (prefetch none, one thread)" in bench.advice(steps)


def test_a_stored_file_of_emulated_runs_opens_whole():
    path = ROOT / "tests" / "stored" / "feeding_v2_emulated.csv"
    steps, plain = bench.load_results(path), pd.read_csv(path)
    assert list(steps) == list(plain)[:-1] and len(steps) == len(plain)
    assert bench.summarise_feeding(steps)["speed"].tolist() == [920, 1786]
    assert views.utilisation(steps)._repr_png_()


def test_the_command_writes_the_table_and_the_figure(file, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(bench_report, "QUICK", {"repeats": 1, "seconds": 0.001})
    words = ["bench", str(file), "--layout", "labelled(2,3,1)", "--quick", "--device", "CPU"]
    assert cli.main([*words, "--accelerator", "5e4", "--out", str(tmp_path)]) == 0
    assert "an emulated accelerator of 50,000 examples per second" in capsys.readouterr().out
    steps = bench.load_results(tmp_path / "emulated.csv")
    assert set(steps["accelerator"]) == {50_000} and steps["reader"].nunique() == 4
    with Image.open(tmp_path / "utilisation.png") as plot:
        assert plot.format == "PNG"


@pytest.mark.parametrize("speed", ["1,786", "0", "nan", "H100"])
def test_the_command_refuses_what_is_no_speed(speed, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["bench", "--accelerator", speed, "--out", str(tmp_path)])
    assert "such as 1786" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options, said",
    [
        *(({"accelerator": x}, "above 0") for x in (0, -1, True, "H100", [], np.inf, [9, None])),
        ({"accelerator": [9, 9]}, "twice"),
        ({"accelerator": 0.224}, "would take 18 seconds"),
        ({"accelerator": 920, "transfers": ["uint8"]}, "makes no copy"),
        ({"accelerator": 920, "prefetch": ["device"]}, "makes no copy"),
        ({"accelerator": 920, "reader": "limit"}, "must be one of"),
        ({"accelerator": 920, "prefetch": []}, "at least one"),
    ],
)
def test_mistakes_are_named(file, options, said):
    with pytest.raises(tfrkit.Error, match=said):
        bench.feeding(file, TINY, **QUICK, **options)


@pytest.mark.parametrize(
    "options, said",
    [
        ({}, "Pass accelerator="),
        ({"accelerator": 920, "batch_size": 4}, "timed as it is"),
        ({"accelerator": 920, "devices": ["CPU"]}, "timed as it is"),
    ],
)
def test_settings_that_cannot_reach_a_dataset_are_refused(options, said):
    with pytest.raises(tfrkit.Error, match=said):
        bench.feeding(tf.data.Dataset.range(9).batch(3), **options)
