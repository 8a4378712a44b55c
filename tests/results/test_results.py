"""Statistics, advice and files."""

import re
from html import escape

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from markdown_it import MarkdownIt
from scipy import stats

import tfrkit
from tfrkit import bench, views
from tfrkit._results import advice
from tfrkit._results.markdown import as_markdown

STORED = ROOT / "tests" / "stored"


def runs(reader, rates, workload="x", **columns):
    about = {"workload": workload, "reader": reader, "device": "CPU", "batch_size": 8}
    return pd.DataFrame({**about, "examples_per_s": rates, **columns})


def test_intervals_and_speed_ups_are_scipys():
    fast, slow = np.array([90.0, 30, 40, 55]), np.array([10.0, 5, 12, 7])
    first, second = bench.summarise(pd.concat([runs("a", fast), runs("b", slow)])).to_dict(
        "records"
    )
    alone = stats.ttest_1samp(np.log(fast), 0).confidence_interval()
    paired = stats.ttest_rel(np.log(fast), np.log(slow)).confidence_interval()
    assert [
        first[key] for key in ("mean", "low", "high", "speed_up_low", "speed_up_high")
    ] == pytest.approx([stats.gmean(fast), *np.exp(alone), *np.exp(paired)])
    assert (first["verdict"], second["verdict"], second["speed_up"]) == ("fastest", "slower", 1)


@pytest.mark.parametrize("lead, ties", [(1, range(190, 201)), (2, range(5))])
def test_equals_tie_and_a_real_lead_shows_through_a_drifting_machine(lead, ties):
    random, tables = np.random.default_rng(0), []
    for trial in range(200):
        drift = random.lognormal(0, 0.5, 5)
        for reader, speed in (("a", 1), ("b", lead)):
            tables.append(runs(reader, speed * drift * random.lognormal(0, 0.1, 5), f"{trial}"))
    assert (bench.summarise(pd.concat(tables))["verdict"] == "tie").sum() // 2 in ties


def test_one_run_decides_nothing():
    table = pd.concat([runs("a", [1]), runs("b", [100])])
    assert set(bench.summarise(table)["verdict"]) == {"too few runs"}
    assert "too few to compare" in bench.advice(table)


def test_runs_with_different_settings_are_not_pooled():
    table = pd.concat([runs("a", [1]), runs("a", [9], batch_size=64), runs("a", [2], "y")])
    expected = ["x, batch_size=8", "x, batch_size=64", "y"]
    assert bench.summarise(table)["workload"].tolist() == expected


def test_advice_follows_the_figures_whoever_wins():
    race = pd.concat(
        [runs("queue", [90, 91]), runs("indexed", [30, 30]), runs("limit", [181, 181])]
    )
    said = bench.advice(race)
    assert (
        "queue is fastest, at 3.0 times the throughput of indexed" in said and "reaches 50%" in said
    )
    assert "ties with" in bench.advice(pd.concat([runs("a", [9, 11]), runs("b", [11, 10])]))
    sweep = pd.concat(
        runs("a", [r, r], threads=t, sweep="threads") for t, r in (("1", 8), ("4", 2))
    )
    assert "4.0 times as fast with threads 1 as with 4" in bench.advice(sweep)
    assert "no effect" in bench.advice(sweep.assign(examples_per_s=[8, 2, 2, 8]))


@pytest.mark.parametrize("name", ["=1+1", "'quoted", " @x", "NA", "007", "", 'é,"x"', "True"])
def test_a_table_comes_back_as_it_was_and_its_names_stay_text(tmp_path, name):
    table = runs(name, [1 / 3, 2e-7], name, threads="2", augmented=True, others_cpu=[np.nan, 0.5])
    bench.save_results(table, tmp_path / "new" / "r.csv")
    pd.testing.assert_frame_equal(
        bench.load_results(tmp_path / "new" / "r.csv"), table, check_exact=True
    )
    cells = pd.read_csv(tmp_path / "new" / "r.csv", dtype=str, keep_default_na=False)
    assert not cells["reader"].str.lstrip().str.startswith(("=", "@")).any()


def test_terminal_escapes_stay_text(tmp_path):
    table = runs("\x1b[2J", [1, 2], "\x1b[2J")
    bench.save_results(table, tmp_path / "r.csv")
    for text in (
        advice.as_text(table),
        bench.advice(pd.concat([table, table.assign(reader="b")])),
        (tmp_path / "r.csv").read_text(),
    ):
        assert r"\x1b[2J" in text and "\x1b" not in text


@pytest.mark.parametrize("path", sorted(STORED.glob("results_v*.csv")), ids=lambda path: path.stem)
def test_files_of_every_version_open_whole(path, tmp_path):
    table, plain = bench.load_results(path), pd.read_csv(path)
    assert list(table) == list(plain)[:-1]
    np.testing.assert_allclose(table["examples_per_s"], plain["examples_per_s"], rtol=1e-12)
    assert views.throughput(table)._repr_png_() and "is fastest" in bench.advice(table)
    (tmp_path / "excel.csv").write_bytes(
        b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n")
    )
    pd.testing.assert_frame_equal(bench.load_results(tmp_path / "excel.csv"), table)


@pytest.mark.parametrize(
    "content, said",
    [
        (b"", "not a results file"),
        (b"\x89PNG\xff", "not a results file"),
        (b"workload,reader,format_version\nx,y,3\n", "Upgrade"),
        (b"workload,reader,format_version\nx,y,2\nx,", "line 3: cut short"),
    ],
)
def test_other_files_are_refused_by_name(tmp_path, content, said):
    (tmp_path / "r.csv").write_bytes(content)
    with pytest.raises(tfrkit.Error, match=rf"r\.csv.*{said}"):
        bench.load_results(tmp_path / "r.csv")


def test_runs_with_and_without_onednn_are_not_pooled():
    table = pd.concat([runs("a", [1], onednn=True), runs("a", [9], onednn=False)])
    assert bench.summarise(table)["workload"].tolist() == ["x, onednn=True", "x, onednn=False"]


def test_a_tensorflow_that_does_not_tell_of_onednn_gives_whole_results(tmp_path, monkeypatch):
    monkeypatch.setattr(bench.runs, "uses_onednn", lambda: None)
    table = tfrkit.benchmark({"a": lambda: [np.zeros((4, 2))]}, repeats=2, seconds=0.001)
    bench.save_results(table, tmp_path / "r.csv")
    for results in (table, bench.load_results(tmp_path / "r.csv")):
        assert results["onednn"].isna().all()
        assert bench.summarise(results)["runs"].tolist() == [2]
        assert "oneDNN" not in as_markdown({"throughput": results}, "")


def test_the_markdown_table_has_each_figure_in_its_cell_and_names_stay_text():
    name = "<b>a|b</b> *$x$* _y_ [z](u)"
    about = {"file_mb": 3.0, "repeat": [0, 1], "cpu": "Some CPU", "cores": 2, "memory_gb": 8}
    about |= dict.fromkeys(["os", "python", "tensorflow", "tfrkit"], "1")
    about |= {"gpu": "Some GPU", "onednn": False}
    rates = {("tf_data", "CPU"): 10, ("tf_data", "GPU"): 2000, ("limit", "CPU"): 30}
    table = pd.concat(
        runs(reader, [rate, rate], name, device=device, **about)
        for (reader, device), rate in rates.items()
    )
    html = MarkdownIt().enable("table").render(as_markdown({"throughput": table}, "-1"))
    cells = [re.findall(r"<t[dh].*?>(.*)</t", row) for row in html.split("<tr>")[1:]]
    assert cells == [
        ["Workload", "MB", "Batch", "Device", "tf_data", "limit"],
        [escape(name), "3.0", "8", "CPU", "10 (10 to 10)", "30 (30 to 30)"],
        [escape(name), "3.0", "8", "GPU", "2,000 (2,000 to 2,000)", ""],
    ]
    assert (
        "GPU: Some GPU" in html and "oneDNN off" in html and '<img src="throughput-1.png"' in html
    )
