"""A figure is of what its name says, and a verdict claims no more than its runs show."""

import platform

import pandas as pd
import pytest
from helpers import ROOT, run_python

import tfrkit
from tfrkit import bench, samples, tf, views

QUICK = {"repeats": 1, "seconds": 0.001, "batch_size": 4, "shuffle": 0}
NUMBERS = tf.data.Dataset.range(64).batch(8)


def runs(**rates):
    rows = [(name, rate) for name in rates for rate in rates[name]]
    table = pd.DataFrame(rows, columns=["reader", "examples_per_s"])
    return table.assign(workload="w", device="CPU", batch_size=4)


def test_a_bars_speed_up_and_its_tie_have_one_baseline():
    table = runs(first=[100] * 3, level=[101] * 3, slow=[50] * 3, fast=[300] * 3, too=[301] * 3)
    labels = [text.get_text() for text in views.throughput(table).axes[0].texts]
    assert labels == ["100 (1.0×)", "101 (1.0×, tie)", "50 (0.5×)", "300 (3.0×)", "301 (3.0×)"]


@pytest.mark.parametrize(
    "waits, verdict",
    [
        ([0.01, 0.02, 0.015], "yes"),
        ([3, 3.1, 3.2], "no"),
        ([0, 0, 3], "cannot tell"),
        ([0], "cannot tell"),
    ],
)
def test_a_busy_share_is_judged_by_its_whole_interval(waits, verdict):
    step = bench.load_results(ROOT / "tests" / "stored" / "feeding_v2_emulated.csv").iloc[[0]]
    steps = pd.concat(step.assign(repeat=n, wait_s=x, step_s=1) for n, x in enumerate(waits))
    assert bench.summarise_feeding(steps)["enough"].tolist() == [verdict]
    assert f"At least 90%? {verdict.capitalize()} with" in bench.advice(steps)


@pytest.mark.parametrize("column", ["cores", "memory_gb"])
@pytest.mark.parametrize(
    "name, summarise",
    [("results_v2", bench.summarise), ("feeding_v2_emulated", bench.summarise_feeding)],
)
def test_machines_with_one_processor_name_are_kept_apart(name, summarise, column):
    one = bench.load_results(ROOT / "tests" / "stored" / f"{name}.csv")
    assert len(summarise(pd.concat([one, one.assign(**{column: 64})]))) == 2 * len(summarise(one))


@pytest.mark.parametrize(
    "keywords",
    [
        {"resize": (8, 8), "resize_mode": "random_crop", "seed": 1},
        {"resize": (8, 8), "resize_mode": "random_window", "cache": True},
        {"value_range": "uint8", "drop_remainder": True, "epochs": 3},
        {"transfer": "uint8", "skip_damaged": True},
    ],
)
def test_benchmark_takes_loads_keywords_and_keeps_their_runs_apart(keywords):
    path = samples.path("composite", "test")
    results = tfrkit.benchmark(
        path, split="[:50%]", shard=(0, 2), device="CPU", **keywords, **QUICK
    )
    assert results["examples_compared"].tolist() == [5] * 4
    plain = tfrkit.benchmark(path, reader="queue", device="CPU", **QUICK)
    assert len(bench.summarise(pd.concat([results, plain]))) == 5


def test_own_pipelines_may_have_the_readers_names():
    results = tfrkit.benchmark({"queue": NUMBERS, "tf_data": NUMBERS}, repeats=1, seconds=0.001)
    assert results["reader"].tolist() == ["queue", "tf_data"]
    results = tfrkit.benchmark(samples.path("composite"), pipelines={"queue": NUMBERS}, **QUICK)
    assert {"queue", "queue (yours)"} < set(results["reader"])


def test_a_sweep_refuses_datasets_and_says_when_it_measures_copies():
    with pytest.raises(tfrkit.Error, match="needs files, but this is a dataset"):
        bench.sweep("threads", source={"mine": NUMBERS})
    path = samples.path("composite")
    results = bench.sweep("encoding", ["raw", "png"], path, readers=["tf_data"], **QUICK)
    assert bench.advice(results).startswith("64×64 copies of train.tfrecords: ")


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="this is glibc's allocator")
@pytest.mark.parametrize(
    "setting, is_mapped",
    [
        ({}, False),
        ({"MALLOC_MMAP_THRESHOLD_": "65536"}, True),
        ({"GLIBC_TUNABLES": "glibc.malloc.mmap_threshold=0x10000"}, True),
    ],
)
def test_every_entrant_is_timed_with_one_allocator_and_the_users_setting_stands(setting, is_mapped):
    program = """
import ctypes, itertools
from tfrkit.bench.timer import time_run
libc, seen = ctypes.CDLL(None), []
libc.malloc.restype = ctypes.c_void_p
libc.mallopt(-3, 2**17)  # As an earlier entrant's from_generator does.

def size(batch):
    if not seen:  # The second bit of a block's size says that it was mapped by itself.
        seen.append(ctypes.c_size_t.from_address(libc.malloc(30_000_000) - 8).value & 2)
    return 1

time_run(itertools.count(), 0.001, size)
print(bool(seen[0]))
"""
    assert run_python(program, **setting).stdout.split()[-1] == str(is_mapped)
