"""Measuring. Where a time matters, the clock is a fake one."""

import getpass
import itertools
import socket
from collections import namedtuple

import numpy as np
import psutil
import pytest
import tensorflow as tf
from helpers import TINY, labels, numbered, read_records, write_records

import tfrkit
from tfrkit import bench, decode, samples
from tfrkit._load.readers.index import array_maker
from tfrkit._load.readers.index.gatherer import Gatherer
from tfrkit.bench import agreement, stage_times, timer
from tfrkit.tools import cli

FAST = {"repeats": 3, "seconds": 0.01, "batch_size": 8, "devices": ["CPU"]}
READERS = ["batch_first", "indexed", "queue", "tf_data"]


@pytest.fixture
def file(tmp_path):
    return write_records(tmp_path / "numbers", numbered(50))


def test_a_row_for_each_run_with_the_readers_taking_turns(file):
    table = tfrkit.benchmark(file, TINY, **FAST)
    orders = [tuple(run) for _, run in table.groupby("repeat")["reader"]]
    assert all(sorted(order) == READERS for order in orders)
    assert len({order[0] for order in orders}) == 3 and table["repeat"].is_monotonic_increasing
    assert table["examples_per_s"].tolist() == (table["examples"] / table["seconds"]).tolist()
    fixed = table[["workload", "device", "batch_size", "examples_compared"]].drop_duplicates()
    assert fixed.to_numpy().tolist() == [["numbers", "CPU", 8, 50]]
    assert set(table["tensorflow"]) == {tf.__version__}
    cells = {word for cell in table.astype(str).to_numpy().ravel() for word in str(cell).split()}
    assert not cells & {socket.gethostname(), getpass.getuser()}
    assert str(file.parent) not in table.to_csv()


@pytest.mark.parametrize("compression, racing", [("", 2), ("GZIP", 1)])
def test_the_yardsticks_can_enter(tmp_path, compression, racing):
    path, extras = (
        write_records(tmp_path / "a", numbered(50), compression),
        ["queue_up_to", "limit"],
    )
    assert (
        list(tfrkit.benchmark(path, TINY, readers=extras, **FAST)["reader"].unique())
        == extras[:racing]
    )
    assert ("indexed" in set(tfrkit.benchmark(path, TINY, **FAST)["reader"])) == (not compression)


@pytest.mark.parametrize("most", [5000, 20], ids=["whole", "first examples"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda batches: batches.skip(1),
        lambda batches: batches.map(lambda batch: {**batch, "image": batch["image"] * 0.99}),
        lambda batches: batches.map(lambda batch: {**batch, "label": batch["label"][::-1]}),
    ],
)
def test_a_reader_that_cheats_is_caught_before_any_timing(file, monkeypatch, spoil, most):
    class Cheat(tfrkit._load.readers.READERS["tf_data"]):
        def batches(self, *arguments):
            return spoil(super().batches(*arguments))

    monkeypatch.setitem(tfrkit._load.readers.READERS, "tf_data", Cheat)
    monkeypatch.setattr(agreement, "MOST_EXAMPLES", most)
    monkeypatch.setattr(bench.throughput, "time_run", None)
    with pytest.raises(tfrkit.Error, match='the reader "tf_data"'):
        tfrkit.benchmark(file, TINY, readers=["indexed", "tf_data"], **FAST)


def test_larger_data_is_compared_by_its_first_examples(file, monkeypatch):
    monkeypatch.setattr(agreement, "MOST_EXAMPLES", 20)
    assert set(tfrkit.benchmark(file, TINY, **FAST | {"repeats": 1})["examples_compared"]) == {20}


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    for module in (timer, stage_times):
        monkeypatch.setattr(module, "perf_counter", lambda: now[0])
    return now


def test_set_up_and_warm_up_are_not_timed_but_the_device_is_waited_for(clock, monkeypatch):
    closed = []

    def stream():
        try:
            for cost in itertools.chain([100, 50], itertools.cycle([0.25] * 9 + [1])):
                clock[0] += cost
                yield "batch"
        finally:
            closed.append(True)

    monkeypatch.setattr(timer, "wait_for_devices", lambda: clock.insert(0, clock.pop() + 7))
    run = timer.time_run(stream(), seconds=13, size=len, burst=1)
    assert (run.examples, run.seconds, run.first_batch_s) == (40 * 5, 13 + 7, 100 + 7)
    assert (run.wait_median_ms, run.wait_p99_ms) == (250, 1000) and closed
    assert timer.time_run(stream(), seconds=13, size=len, burst=7).examples % 35 == 0


def test_a_pipeline_of_ones_own_is_counted_by_its_examples_and_started_again(file, clock):
    def mine():
        for size in (3, 5):
            clock[0] += 1
            yield np.zeros((size, 2)), np.zeros(size)

    table = tfrkit.benchmark(file, readers=[], pipelines={"mine": mine}, repeats=2, seconds=8)
    columns = ["reader", "examples_per_s", "examples_compared"]
    assert table[columns].to_numpy().tolist() == [["mine", 4, 0]] * 2


@pytest.mark.parametrize("call", ["benchmark", "samples", "sweep", "command"])
def test_ctrl_c_keeps_the_finished_runs(file, call, monkeypatch, tmp_path):
    calls = itertools.count()

    def run_twice(*arguments):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return timer.time_run(*arguments)

    monkeypatch.setattr(bench.throughput, "time_run", run_twice)
    if call == "command":
        assert (
            cli.main(
                [
                    "bench",
                    str(file),
                    "--layout",
                    "labelled(2,3,1)",
                    "--quick",
                    "--out",
                    str(tmp_path),
                ]
            )
            == 130
        )
        table = bench.load_results(tmp_path / "results.csv")
    else:
        options = FAST | {"readers": ["indexed"]}
        with pytest.warns(RuntimeWarning, match="Interrupted"):
            table = {
                "benchmark": lambda: tfrkit.benchmark(file, TINY, **options),
                "samples": lambda: bench.benchmark_samples(["photos", "mnist"], **options),
                "sweep": lambda: bench.sweep("threads", [1, 2], file, TINY, **options),
            }[call]()
    assert len(table) == 2 and "Interrupted" in bench.advice(table)


@pytest.mark.parametrize("others, busy", [(0, False), (60, True)])
def test_a_busy_machine_is_warned_of(file, monkeypatch, recwarn, others, busy):
    times, ticks = namedtuple("Times", "user idle"), itertools.count()
    monkeypatch.setattr(
        psutil, "cpu_times", lambda: times(*np.multiply([others, 100 - others], next(ticks)))
    )
    table = tfrkit.benchmark(file, TINY, readers=["indexed"], **FAST)
    assert any("other programs used 60%" in str(warning.message) for warning in recwarn) == busy
    assert ("The machine was busy" in bench.advice(table)) == busy


def test_time_that_the_host_took_is_not_blamed_on_other_programs(file, monkeypatch):
    times, ticks = namedtuple("Times", "user idle steal"), itertools.count()
    monkeypatch.setattr(psutil, "cpu_times", lambda: times(*np.multiply([0, 70, 30], next(ticks))))
    table = tfrkit.benchmark(file, TINY, readers=["indexed"], **FAST)
    assert set(table["others_cpu"]) == {0}
    assert "its host took 30%" in bench.advice(table) and "programs" not in bench.advice(table)


@pytest.mark.parametrize(
    "reader, stage",
    [
        *itertools.product(["batch_first"], ["read", "parse", "decode", "augment"]),
        *itertools.product(["tf_data"], ["decode", "augment"]),
        *itertools.product(["indexed"], ["read", "decode", "augment", "hand-over"]),
    ],
)
def test_a_known_delay_is_found_in_its_stage_and_no_other(file, clock, monkeypatch, reader, stage):
    def tick():
        clock[0] += 0.005
        return True

    def slowed(function):
        def slow(*arguments, **options):
            with tf.control_dependencies([tf.numpy_function(tick, [], tf.bool)]):
                return tf.nest.map_structure(tf.identity, function(*arguments, **options))

        return slow

    def delay(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: tick() and function(*arguments))

    augment, calls = None, 1
    if stage == "augment":
        augment = slowed(lambda batch, seed: batch)
    elif reader == "indexed":
        places = {
            "read": (Gatherer, "__call__"),
            "decode": (array_maker.ArrayMaker, "__call__"),
        }
        delay(*places.get(stage, (Gatherer, "require_unchanged")))
    elif stage == "read":
        records, calls = tf.data.TFRecordDataset, 4
        monkeypatch.setattr(
            tf.data, "TFRecordDataset", lambda *a: records(*a).map(slowed(lambda x: x))
        )
    elif stage == "parse":
        monkeypatch.setattr(tf.io, "parse_example", slowed(tf.io.parse_example))
    else:
        monkeypatch.setattr(decode, "stored_pixels", slowed(decode.stored_pixels))
        calls = 4 if reader == "tf_data" else 1
    options = {"batch_size": 4, "shuffle": 0, "repeats": 2, "seconds": 0.04, "augment": augment}
    monkeypatch.setattr(stage_times, "_MOST_BATCHES", 4)
    times = bench.stages(file, TINY, readers=[reader], **options)
    found = bench.summarise_stages(times).set_index("stage")["ms"]
    assert found.pop(stage) == pytest.approx(5 * calls) and np.allclose(found, 0)
    assert f"100% of its time on {stage}" in bench.advice(times)


@pytest.mark.parametrize(
    "over, values, readers",
    [
        ("batch_size", [2, 5], [2, 2]),
        ("picture_size", [4, 9], [2, 2]),
        ("encoding", ["raw", "gzip", "jpeg", "png"], [2, 1, 2, 2]),
    ],
)
def test_a_sweep_runs_each_value_in_each_round(file, over, values, readers):
    options = {"repeats": 2, "seconds": 0.01, "devices": ["CPU"], "megabytes": 0.2}
    table = bench.sweep(over, values, file, TINY, readers=["batch_first", "indexed"], **options)
    assert table.groupby(over, sort=False).size().to_dict() == dict(
        zip(values, 2 * np.array(readers), strict=True)
    )
    assert table["repeat"].is_monotonic_increasing and (table["file_mb"] >= 0.2).all()
    assert bench.summarise(table)["workload"].nunique() == len(values)


def test_a_sample_grows_by_whole_copies(tmp_path):
    small = read_records(samples.path("patch_pairs"))
    path = samples.grow("patch_pairs", tmp_path / "new" / "big", 3)
    assert path.stat().st_size >= 3e6 and read_records(path) == small * 3
    assert len(labels(tfrkit.load(path, samples.layout("patch_pairs")))) == 3 * len(small)
    with pytest.raises(tfrkit.Error, match="will not fit"):
        samples.grow("mnist", path, 1e12)


@pytest.mark.parametrize(
    "options, said",
    [
        ({"readers": "queue"}, "must be a list"),
        ({"readers": ["x"]}, "must be one of"),
        ({"readers": ["queue"] * 2}, "twice"),
        ({"readers": []}, "Select at least one reader"),
        ({"devices": []}, "devices is empty"),
        ({"repeats": 0}, "repeats"),
        ({"seconds": 0}, "seconds"),
        ({"pipelines": [list]}, "dict of functions"),
        ({"pipelines": {7: list}}, "names of its own"),
        ({"pipelines": {"a": list}}, "gave no batch"),
        ({"pipelines": {"a": int}}, "must return an iterable"),
        ({"pipelines": {"a": lambda: [1, 2]}}, "cannot be counted"),
    ],
)
def test_nonsense_arguments(file, options, said):
    with pytest.raises(tfrkit.Error, match=said):
        tfrkit.benchmark(file, TINY, **options)
