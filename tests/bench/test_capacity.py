"""`capacity`. Where a time matters, the runs are given, so that no test depends on the clock."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, TINY, joined, numbered, photo, read_records, snapshot, write_records
from PIL import Image

import tfrkit
from tfrkit import bench, tf, views
from tfrkit._records import sampling
from tfrkit._records.shards import open_shards
from tfrkit._results.cores import size_text
from tfrkit.bench import changes, cores, throughput
from tfrkit.bench.timer import Run
from tfrkit.layouts import Encoded, Layout, Scalar
from tfrkit.tools import cli
from tfrkit.tools.cli import bench_report

PHOTOS = Layout([Encoded("image"), Scalar("label", "int64")])
CROPS = {"resize": (28, 28), "resize_mode": "random_crop", "batch_size": 4}
READERS = ["queue", "tf_data", "batch_first"]


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = [{"image": photo(90, 120 + n, seed=n), "label": n} for n in range(12)]
    return tfrkit.write("it's.tfrecords", PHOTOS, examples)[0]


@pytest.fixture
def costs(monkeypatch):
    """Milliseconds of CPU time for each change, on 2 cores. The default is 2, or 1,000 a second."""
    given = {"in use": 1.0, "others": 0.0, "noise": 0.01}

    def run(entrant, repeat, seconds):
        ms = given.get(entrant.settings.get("change"), 2) * (1 + given["noise"]) ** (-1) ** repeat
        figures = Run(1000, ms / 2 / given["in use"], 0, 0, 0, ms, 0, given["others"], 0)
        names = {"reader": entrant.reader, "device": "CPU", "repeat": repeat}
        yield names | vars(figures) | entrant.settings | {"examples_per_s": figures.examples_per_s}

    monkeypatch.setattr(throughput, "_run", run)
    monkeypatch.setattr(cores, "CORES", 2)
    monkeypatch.setattr("tfrkit.bench.runs.CORES", 2)
    return given


def words_in(figure):
    return [text.get_text() for text in figure.findobj(lambda x: hasattr(x, "get_text"))]


def test_cores_are_cpu_time_times_speed_and_the_cheapest_change_that_fits_is_advised(photos, costs):
    costs |= {"uint8": 1.5, "cache": 0.5, "raw": 0.1}
    table = bench.capacity(photos, accelerator=1786, repeats=4, **CROPS)
    assert table["reader"][:3].tolist() == READERS
    rows = table.set_index("change").loc[["uint8", "cache"]]
    assert rows["cpu_ms"].tolist() == pytest.approx([1.5, 0.5])
    assert rows["cores_needed"].tolist() == pytest.approx([2.679, 0.893])
    assert rows["enough"].tolist() == ["no", "yes"]
    said = bench.advice(table)
    assert 'fits is "cache"' in said and "4.0 times as fast" in said and "cannot keep up" in said
    assert "0.89 (0.88 to 0.91)" in said and "0.89 (0.88 to 0.91)" in words_in(
        views.capacity(table)
    )


def test_a_cache_that_has_no_room_is_not_advised(photos, costs, monkeypatch):
    costs |= {"cache": 0.5, "smaller": 0.8}
    monkeypatch.setattr(changes, "free_memory", lambda: 400_000)
    table = bench.capacity(photos, accelerator=1786, **CROPS)
    pixels = sum(90 * (120 + n) * 3 for n in range(12))
    assert table.set_index("change").loc["cache", "memory_mb"] == pytest.approx(pixels / 1e6)
    assert 'fits is "smaller"' in bench.advice(table)


@pytest.mark.parametrize(
    "runs, speed, said",
    [
        ({}, 500, "With batch_first, this machine's 2 cores can keep up."),
        ({}, 5000, "No change that was tried gains much"),
        ({"index": 1}, 5000, 'comes closest is "index"'),
        ({"noise": 0.3}, 900, "cannot tell"),
        ({"in use": 0.5, "others": 0.5}, 500, "cannot tell"),
        ({"in use": 0.4}, 500, "cannot keep up"),
        ({"in use": 0.4}, 500, "left cores idle, so more cores may not help: queue gave 399"),
    ],
)
def test_the_verdict_follows_the_runs(runs, speed, said, costs, tmp_path, recwarn):
    costs |= runs
    file = write_records(tmp_path / "numbers", numbered(20))
    assert said in bench.advice(bench.capacity(file, TINY, accelerator=speed))


@pytest.mark.parametrize("mode", ["random_crop", "center_crop"])
def test_every_printed_line_runs_and_takes_the_promised_disk(mode, photos, costs, tmp_path):
    before = snapshot(tmp_path)
    table = bench.capacity(photos, PHOTOS, accelerator=1786, **CROPS | {"resize_mode": mode})
    assert snapshot(tmp_path) == before and len(table) == 11
    for row in table.itertuples():
        names = {"tfrkit": tfrkit, "source": photos, "layout": PHOTOS}
        exec(f"{row.convert_line}\n{row.load_line}", names)
        delivered = joined(names["batches"])
        assert sorted(delivered["label"]) == list(range(12))
        assert delivered["image"].shape == (12, 28, 28, 3)
        assert (delivered["image"].dtype == np.uint8) == ("uint8" in row.change)
        file = names["copy"].files[0] if row.convert_line else photos
        assert row.disk_mb == pytest.approx(file.stat().st_size / 1e6)
        if mode == "center_crop":
            original = joined(tfrkit.load(photos, PHOTOS, resize=(28, 28), resize_mode=mode))
            scale = 1 if "uint8" in row.change else 255
            error = scale * delivered["image"] - 255 * original["image"][delivered["label"]]
            worst = np.abs(error).max()
            assert row.pixels == (
                "same" if worst < 0.01 else "rounded" if worst < 0.51 else "changed"
            )
        for name in ("smaller", "raw"):
            (tmp_path / f"{name}.tfrecords").unlink(missing_ok=True)


def test_the_advice_runs_as_printed_but_a_saved_table_names_no_folder(photos, costs, tmp_path):
    costs["smaller"] = 0.5
    table = bench.capacity(tmp_path / photos, accelerator=1786, **CROPS)
    code = [line for line in bench.advice(table).splitlines() if re.match(r"\w+ = ", line)]
    exec("\n".join(code), names := {"tfrkit": tfrkit})
    assert len(joined(names["batches"])["label"]) == 12
    bench.save_results(table, "saved.csv")
    assert tmp_path.name not in (tmp_path / "saved.csv").read_text("utf-8")
    assert code[1] in bench.advice(bench.load_results("saved.csv")).splitlines()


def test_a_stored_table_opens_whole():
    path = ROOT / "tests" / "stored" / "capacity_v2.csv"
    table, plain = bench.load_results(path), pd.read_csv(path)
    assert list(table) == list(plain)[:-1] and len(table) == len(plain)
    assert "tfrkit.load(source" in bench.advice(table) and views.capacity(table)._repr_png_()


def test_what_cannot_be_tried_is_named(tmp_path, costs):
    def halved(batch, seed):
        return {"depth": batch["depth"] * 0.5}

    layout = Layout([Encoded("depth", (9, 9, 1), format="png", dtype="uint16")])
    examples = [{"depth": np.ones((9, 9), np.uint16)}] * 4
    files = tfrkit.write(tmp_path / "deep", layout, examples, compression="GZIP")
    table = bench.capacity(files, layout, accelerator=9, batch_size=2, augment=halved)
    assert set(table["change"]) == {"as stored", "cache"}
    said = 'Not tried: other storage: "depth".* uint8: augment .* index: .*GZIP'
    assert re.search(said, bench.advice(table))


def test_datasets_of_ones_own_are_measured_as_they_are():
    dataset = tf.data.Dataset.range(64).batch(8)
    table = bench.capacity({"queue": dataset, "$x^$": dataset}, accelerator=[9, 90], seconds=0.01)
    assert table["reader"].tolist() == ["queue", "$x^$"] * 2 and (table["cpu_ms"] > 0).all()
    assert "with $x^$" in bench.advice(table) and views.capacity(table)._repr_png_()


def test_a_fault_in_the_sample_names_the_users_file(tmp_path):
    records = [*numbered(3000), *[b""] * 3000]
    file = write_records(tmp_path / "numbers", records)
    with pytest.raises(tfrkit.Error, match=r"numbers, in a sample of the source: .* empty message"):
        bench.capacity(file, TINY, accelerator=9)


@pytest.mark.parametrize(
    "options, said",
    [({"accelerator": "H100"}, "above 0"), ({"resise": 1}, "resize"), ({"readers": []}, "Leave")],
)
def test_mistakes_are_named(options, said):
    with pytest.raises(tfrkit.Error, match=said):
        bench.capacity(tfrkit.samples.path("mnist"), **{"accelerator": 9} | options)


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_a_large_source_is_sampled_and_its_count_estimated(compression, tmp_path):
    random = np.random.default_rng(0)
    records = [n.to_bytes(4) + random.bytes(random.integers(200)) for n in range(40_000)]
    shards = open_shards(write_records(tmp_path / "large", records, compression))
    sample = sampling.sample_of(shards)
    assert len(set(sample)) == 2048 and set(sample) < set(records)
    assert compression or {int.from_bytes(x[:4]) // 4000 for x in sample} == set(range(10))
    assert sampling.estimated_count(shards, sample) == pytest.approx(40_000, rel=0.05)


def test_a_small_source_is_its_own_sample(photos):
    assert sampling.sample_of(open_shards(photos)) == read_records(photos)


def test_the_report_has_every_part_and_only_the_speed_asked_for(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(bench_report, "QUICK", {"repeats": 2, "seconds": 0.001})
    words = ["bench", str(tmp_path / photos), "--resize", "28", "--resize-mode", "random_crop"]
    assert cli.main([*words, "--batch-size", "4", "--quick", "--accelerator", "1e7"]) == 0
    out = tmp_path / "tfrkit-output" / "bench"
    report = (out / "throughput.md").read_text("utf-8")
    titles = ["Cores needed", "The race", "An emulated accelerator", "What was not measured"]
    assert re.findall("## (.*)", report) == titles and tmp_path.name not in report
    assert set(re.findall(r"emulated (\d+)/s", report)) == {"10000000"}
    assert "| smaller |" in report
    for name in re.findall(r"\]\((.*)\)", report):
        assert Image.open(io.BytesIO((out / name).read_bytes())).format == "PNG"


def test_the_command_names_the_file_of_a_fault_in_its_sample(tmp_path, capsys):
    file = write_records(tmp_path / "numbers", [*numbered(3000), *[b""] * 3000])
    words = ["bench", str(file), "--layout", "labelled(2,3,1)", "--out", str(tmp_path)]
    assert cli.main(words) == 1
    assert "numbers, in a sample of the source: " in capsys.readouterr().err


def test_a_size_just_under_a_gigabyte_has_no_exponent():
    assert [size_text(x) for x in (999.4, 999.7)] == ["999 MB", "1.0 GB"]
