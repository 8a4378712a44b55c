"""scripts/real_gpu.py on the CPU, and the figures that it has stored from a GPU."""

import csv
from importlib.util import module_from_spec, spec_from_file_location

import pandas as pd
import pytest
import tensorflow as tf
from helpers import ROOT, run_python

import tfrkit

SCRIPT = ROOT / "scripts" / "real_gpu.py"
COLUMNS = ["model", "measurement", "measured", "emulated", "unit", "card", "backend", "versions"]
RUNS = {
    ("fast", "32×32×3"): [1e9, 2e9, 9e9],
    ("slow", "32×32×3"): [4, 5, 60],
    ("fast", "224×224×3"): [3e9],
    ("other", "28×28×1"): [7],
}


@pytest.fixture(scope="module")
def script():
    spec = spec_from_file_location("real_gpu", SCRIPT)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def rates(tmp_path):
    rows = [("w", *key, rate) for key, runs in RUNS.items() for rate in runs]
    table = pd.DataFrame(rows, columns=["workload", "reader", "image_size", "examples_per_s"])
    tfrkit.bench.save_results(table, tmp_path / "rates.csv")
    return tmp_path / "rates.csv"


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_a_trial_measures_both_models_without_tfrkit_and_says_cpu(script, rates, tmp_path):
    program = """
        import runpy, sys
        sys.modules["tfrkit"] = None  # Importing it fails.
        runpy.run_path(sys.argv.pop(1), run_name="__main__")
    """
    out = tmp_path / "trial.csv"
    options = ["--trial-on-cpu", "--rates", rates, "--out", out, "--batch-size", 1, "--seconds", 0]
    done = run_python(program, SCRIPT, *options)
    assert done.returncode == 0, done.stderr
    assert done.stdout == script.markdown(rows_of(out)) + "\n"
    assert "The GPU's side alone, not a reader's throughput" in done.stdout

    table = pd.read_csv(out)
    assert list(table) == COLUMNS
    assert set(table["card"]) == {"CPU (a trial)"} and set(table["backend"]) == {"tensorflow"}
    assert f"tensorflow {tf.__version__}" in table["versions"][0]
    assert table.groupby("model")["unit"].agg(list).to_dict() == {
        "Small model": ["examples/s", "ms", "ms", "%", "%"],
        "ResNet-50 in mixed precision": ["examples/s", "ms", "ms", "%"],
    }
    assert list(table["emulated"].notna()) == list(table["unit"] == "%")
    assert table["measured"].notna().all()


def test_each_model_gets_the_median_rates_for_its_image_size(script, rates):
    assert script.stored_rates(rates, (32, 32, 3)) == {"fast": 2e9, "slow": 5}
    assert script.stored_rates(rates, (224, 224, 3)) == {"fast": 3e9}
    with pytest.raises(SystemExit, match="no run with the image_size 8×8×3"):
        script.stored_rates(rates, (8, 8, 3))


def test_the_figures_are_right_on_a_clock_that_the_test_moves(script, monkeypatch):
    """A step takes 30 ms once it is waited for. A copy takes 2.5 ms for each byte of a value."""
    now = [0.0]

    def sleep(seconds):
        now[0] += seconds

    model = script.small_model((4, 4, 3))
    monkeypatch.setattr(model, "train_on_batch", lambda images, labels: None)
    monkeypatch.setattr(script, "wait_for", lambda tensor: sleep(0.03))
    monkeypatch.setattr(script, "copied", lambda array: sleep(0.0025 * array.itemsize))
    monkeypatch.setattr(script, "perf_counter", lambda: now[0])
    monkeypatch.setattr(script, "sleep", sleep)
    rows = script.measurements(model, {"slow": 20, "fast": 1000}, batch_size=3, seconds=1)
    assert [row[1:] for row in rows] == [
        ("100.0", "", "examples/s"),
        ("10.000", "", "ms"),
        ("2.500", "", "ms"),
        ("20.0", "20.0", "%"),
        ("75.0", "100.0", "%"),  # Only the real device waits for the copy.
    ]


@pytest.mark.slow
def test_the_small_model_is_the_one_that_feeding_trains(script, monkeypatch):
    made, sequential = [], tf.keras.Sequential

    def noted(layers):
        made.append(sequential(layers))
        return made[-1]

    def described(model):
        return [(type(x), x.get_config() | {"name": ""}, x.count_params()) for x in model.layers]

    small = script.small_model((32, 32, 3))
    monkeypatch.setattr(tf.keras, "Sequential", noted)
    ways = {"devices": ["CPU"], "transfers": ["float32"], "prefetch": ["host"]}
    tfrkit.bench.feeding(tfrkit.samples.path("photos"), repeats=1, seconds=0.01, **ways)
    assert described(small) == described(made[0])


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([], "finds no GPU"),
        (["--trial-on-cpu"], "Pass --out"),
        (["--trial-on-cpu", "--out", "x.csv", "--rates", "absent.csv"], "absent.csv is not a file"),
        (["--trial-on-cpu", "--out", "x.csv", "--batch-size", "0"], "must be 1 or more"),
    ],
)
def test_it_refuses_and_says_why(script, arguments, message, monkeypatch, capsys):
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind: [])
    with pytest.raises(SystemExit, match="2"):
        script.checked_options(arguments)
    assert message in capsys.readouterr().err


def test_the_manual_has_the_stored_figures_of_a_gpu_and_no_others(script):
    page = (ROOT / "docs" / "benchmarks.md").read_text("utf-8")
    stored = ROOT / "data_samples" / "real_gpu.csv"
    if stored.exists():
        rows = rows_of(stored)
        assert not [row["card"] for row in rows if "CPU" in row["card"].upper()]
        assert script.markdown(rows) in page
    else:
        assert script.HEADER not in page
