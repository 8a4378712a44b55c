"""The kit on a TensorFlow whose private modules have all moved."""

import shutil

import pytest
from helpers import ROOT, run_python

pytestmark = pytest.mark.slow

PROGRAM = """
import os, pytest, tfrkit
from tfrkit import augment, bench, exercises, read, samples, tf, views, widgets
from tfrkit.exercises.course import code_of

assert tfrkit.__file__.startswith(os.getcwd())
path, numbers = samples.path("photos"), tf.data.Dataset.from_tensor_slices(tf.zeros([64, 5]))
for function in (read.queue, read.tf_data, read.batch_first):
    assert sum(len(batch) for batch in function(path, tf.strings.length)) == 500
for reader in ("queue", "tf_data", "batch_first", "indexed"):
    batches = tfrkit.load(path, reader=reader, shuffle=100, seed=0, augment=augment.flip_rotate)
    assert sum(len(batch["label"]) for batch in batches.as_dataset()) == 500
views.show(next(iter(batches)), batches.layout).savefig("batch.png")
widgets.record_browser(path)

quick = {"repeats": 2, "seconds": 0.01}
results = tfrkit.benchmark(path, pipelines={"mine": numbers.batch(8)}, **quick)
assert set(results.query("reader == 'mine'")["batch_size"]) == {8}
bench.save_results(results, "results.csv")
views.throughput(bench.load_results("results.csv")).savefig("throughput.png")
with pytest.raises(tfrkit.Error, match="does not tell whether .* gives batches"):
    tfrkit.benchmark({"vectors": numbers}, **quick)
fixed = numbers.batch(8, drop_remainder=True)
cured = tfrkit.benchmark({"one": numbers.batch(1), "eight": lambda: iter(fixed)}, **quick)
assert dict(zip(cured["reader"], cured["batch_size"])) == {"one": 1, "eight": 8}

tf.random.set_seed(7)
assert exercises.check("normalise", code_of("normalise").normalise)
assert exercises.check("normalise", lambda pixels: pixels).status == "wrong"
assert tf.compat.v1.get_seed(1) == (7, 1)
assert "shuffle" in exercises.solution("mix_digits")
with pytest.raises(tfrkit.Error, match="private parts of TensorFlow"):
    exercises.check("mix_digits", code_of("mix_digits").mix_digits)
with pytest.raises(tfrkit.Error, match="private parts of TensorFlow"):
    bench.diagnose(numbers)
"""


def test_only_diagnose_and_some_checks_stop_and_they_say_why(tmp_path):
    shutil.copytree(ROOT / "tfrkit", tmp_path / "tfrkit")
    (tmp_path / "data_samples").symlink_to(ROOT / "data_samples")
    for file in (tmp_path / "tfrkit").rglob("*.py"):
        source = file.read_text("utf-8")
        file.write_text(source.replace("tensorflow.python", "tensorflow.moved"), "utf-8")
    done = run_python(PROGRAM, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
