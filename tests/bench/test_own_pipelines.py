"""Benchmarks of the user's own pipelines, and figures that must not mislead."""

import itertools
import sys
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, composite_record, numbered, photo, write_records
from pipelines import IMAGES, MIXED, Dataset, dicts, generated, pairs

import tfrkit
from tfrkit import bench, layouts, read, tf, views
from tfrkit._graphs import internals
from tfrkit.bench import own_pipelines, runs
from tfrkit.layouts import Encoded, Layout

QUICK = {"repeats": 2, "seconds": 0.01}


@pytest.fixture
def file(tmp_path):
    return write_records(tmp_path / "numbers", numbered(50))


def texts(figure):
    return [text.get_text() for ax in figure.axes for text in (*ax.texts, *ax.get_yticklabels())]


def test_an_endless_dataset_or_a_dict_of_datasets_is_benchmarked(tmp_path):
    table = tfrkit.benchmark(pairs().repeat().batch(7), **QUICK)
    assert table[["reader", "batch_size"]].to_numpy().tolist() == [["dataset", 7]] * 2
    assert not (table["examples"] % 7).any()
    table = tfrkit.benchmark({"a": pairs().batch(5), "b": dicts().batch(20)}, **QUICK)
    bench.save_results(table, tmp_path / "a.csv")
    loaded = bench.load_results(tmp_path / "a.csv")
    assert bench.summarise(loaded, "a")["workload"].tolist() == ["your pipelines"] * 2
    assert {"a (batch 5)", "b (batch 20)"} <= set(texts(views.throughput(loaded)))


def test_datasets_and_queues_are_delivered_to_the_devices_that_are_named(file):
    def decode(record):
        return {"record": record, "length": tf.cast(tf.strings.length(record), tf.float32)}

    mine = {"read.queue": read.queue(file, decode), "read.tf_data": read.tf_data(file, decode)}
    table = tfrkit.benchmark(mine, devices=["CPU", "CPU:1"], **QUICK)
    assert table.groupby(["reader", "device"]).size().tolist() == [2] * 4
    assert set(tfrkit.benchmark(mine, **QUICK)["device"]) == {"CPU"}
    placed = tfrkit.load(file, TINY, device="CPU:1")
    with pytest.raises(tfrkit.Error, match="already delivers to CPU:1"):
        tfrkit.benchmark(placed, devices=["CPU"])


@pytest.mark.parametrize(
    "call, said",
    [
        (lambda x: tfrkit.load(x), "this is a dataset"),
        (lambda x: bench.stages(x), "diagnose take a dataset"),
        (lambda x: tfrkit.benchmark(x, batch_size=4), "timed as it is"),
        (lambda x: tfrkit.benchmark({}), "is empty"),
        (lambda x: tfrkit.benchmark({"a": lambda: IMAGES}), "one image, or a batch"),
    ],
)
def test_mistakes_are_named(call, said):
    with pytest.raises(tfrkit.Error, match=said):
        call(pairs().repeat())


@pytest.mark.parametrize(
    "make, size",
    [
        (pairs, 1),
        (generated, 1),
        (lambda: Dataset.from_tensor_slices(IMAGES), 1),
        (lambda: Dataset.from_tensor_slices((IMAGES, IMAGES)).batch(3).unbatch(), 1),
        (lambda: zip(IMAGES, MIXED, strict=True), 1),
        (lambda: zip(IMAGES, np.eye(10)[MIXED], strict=True), 1),
        (lambda: Dataset.from_tensor_slices(IMAGES[..., 0]).batch(6), 6),
        (lambda: Dataset.range(2).interleave(lambda _: dicts().batch(6)), 6),
        (lambda: Dataset.from_tensors((IMAGES[:6, 0], MIXED[:6])), 6),
        (lambda: [{"epoch": np.int64(1), "image": IMAGES[:6]}], 6),
    ],
)
def test_examples_are_counted_rightly(make, size):
    table = tfrkit.benchmark({"mine": make}, repeats=1, seconds=1e-9)
    assert table[["batch_size", "examples"]].to_numpy().tolist() == [[size, size]]


def test_datasets_are_counted_without_tensorflows_internals(monkeypatch):
    def read_pipeline(dataset):
        raise internals.missing("a module has moved")

    monkeypatch.setattr(own_pipelines, "read_pipeline", read_pipeline)
    table = tfrkit.benchmark({"single": pairs(), "batched": pairs().batch(5)}, **QUICK)
    assert table["batch_size"].tolist()[:2] == [1, 5]
    rows = Dataset.from_tensor_slices(MIXED).batch(6, drop_remainder=True)
    with pytest.raises(tfrkit.Error, match=r"pass lambda: iter\(dataset\)"):
        tfrkit.benchmark(rows)
    assert set(tfrkit.benchmark({"a": lambda: iter(rows)}, **QUICK)["batch_size"]) == {6}


def test_advice_starts_with_the_users_pipeline_whatever_its_batch_size(file):
    options = {"readers": ["indexed"], "batch_size": 8, "devices": ["CPU"], **QUICK}
    table = tfrkit.benchmark(file, TINY, pipelines={"mine": pairs().batch(3)}, **options)
    table["examples_per_s"] = table["reader"].map({"mine": 100, "indexed": 250})
    stages = bench.stages(file, TINY, readers=["indexed"], **QUICK)
    assert bench.advice(stages, table).startswith(
        'numbers: your pipeline "mine" gives 100 examples per second, and indexed is 2.5 times'
    )


def table_of(rates, **columns):
    about = {"workload": "x", "device": "CPU", "batch_size": 8, **columns}
    return pd.DataFrame([{**about, "reader": name, "examples_per_s": x} for name, x in rates])


def test_a_stopped_benchmark_counts_whole_rounds_only():
    rates = [("a", 450), ("b", 300), ("a", 200)]
    stopped = table_of(rates, interrupted=True)
    summary = bench.summarise(stopped)
    assert summary["mean"].tolist() == pytest.approx([450, 300])
    for figure in (views.throughput(stopped), views.speed_up(stopped)):
        assert sum("too few runs" in text for text in texts(figure)) == 2
        assert not figure.axes[0].collections  # No whiskers.
    assert bench.summarise(table_of(rates))["speed_up"].tolist() == pytest.approx([1, 1])


def test_runs_with_other_sizes_are_kept_apart(file, tmp_path):
    (tmp_path / "larger").mkdir()
    larger = write_records(tmp_path / "larger" / "numbers", numbered(500))
    settings = [(file, {}), (larger, {}), (file, {"resize": (4, 4)}), (file, {"batch_size": 4})]
    options = {"readers": ["indexed"], "repeats": 1, "seconds": 0.001}
    for measure, summarise, rows in [
        (tfrkit.benchmark, bench.summarise, 1),
        (bench.stages, bench.summarise_stages, 5),
    ]:
        table = pd.concat([measure(path, TINY, **options, **other) for path, other in settings])
        table = table[table["device"] == "CPU"]
        assert summarise(table).groupby("workload").size().tolist() == [rows] * 4
    steps = table_of([("a", 1)] * 2, transfer="t", prefetch="p", repeat=0, start_s=0, wait_s=1)
    steps = steps.assign(step_s=1, batch_size=[8, 16])
    assert bench.summarise_feeding(steps)["examples_per_s"].tolist() == pytest.approx([4, 8])
    assert len(views.timeline(steps).axes[0].get_yticks()) == 2


@pytest.mark.filterwarnings("ignore:.*mixed sizes")
@pytest.mark.parametrize("kind", ["jpeg", "raw"])
def test_stages_works_on_mixed_sizes(tmp_path, kind):
    sizes = list(itertools.islice(itertools.cycle([(8, 8), (12, 6)]), 20))
    if kind == "jpeg":
        layout = Layout([Encoded("image")])
        path = tfrkit.write(tmp_path / "a", layout, [{"image": photo(*size)} for size in sizes])
    else:
        layout = layouts.composite()
        path = write_records(tmp_path / "a", [composite_record(*size) for size in sizes])
    options = {"batch_size": 4, "repeats": 1, "seconds": 0.001}
    with pytest.raises(tfrkit.Error, match=r"record 1: .*Pass resize="):
        bench.stages(path, layout, **options)
    for table in (
        bench.stages(path, layout, resize=(5, 5), **options),
        bench.stages(path, **options),
    ):
        assert set(table["reader"]) == {"tf_data", "batch_first", "indexed"}


def test_a_sweep_without_a_source_uses_the_layout():
    options = {"readers": ["indexed"], "devices": ["CPU"], "repeats": 1, "seconds": 0.001}
    table = bench.sweep("batch_size", [2], layout=layouts.cifar10().resized((8, 8)), **options)
    assert table[["workload", "image_size"]].to_numpy().tolist() == [["photos", "8×8×3"]]
    with pytest.raises(tfrkit.Error, match="No sample fits"):
        bench.sweep("batch_size", [2], layout=TINY, **options)


def test_in_a_notebook_a_busy_machine_is_a_note_and_no_warning(monkeypatch):
    notebook = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=object()))
    monkeypatch.setitem(sys.modules, "IPython", notebook)
    rows = table_of([("a", 1)], others_cpu=0.9).to_dict("records")
    with warnings.catch_warnings(action="error"):
        table = runs.collect(row for row in rows)
    assert "The machine was busy" in bench.advice(table)
