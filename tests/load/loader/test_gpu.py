"""What only a GPU shows. `make test-gpu` runs these on a stand-in, whose speed means nothing."""

import ctypes
import os
import re

import numpy as np
import pytest
import tensorflow as tf
from helpers import TINY, numbered, reference, run_python, write_records
from PIL import Image

import tfrkit
from tfrkit import augment, bench, samples, views
from tfrkit.layouts import Layout, Mask, Raw
from tfrkit.tools import cli
from tfrkit.tools.cli import bench_report

pytestmark = pytest.mark.gpu

LIBRARY = os.environ.get("TF_PLUGGABLE_DEVICE_LIBRARY_PATH", "")
ON_STAND_IN = "stand_in" in LIBRARY
needs_stand_in = pytest.mark.skipif(not ON_STAND_IN, reason="reads the stand-in's counters")
needs_cuda = pytest.mark.skipif(
    ON_STAND_IN, reason="needs CUDA's kernels, which the stand-in lacks"
)
READERS = ["queue", "tf_data", "batch_first", "indexed"]


def bytes_copied(batches):
    """To the device and back, for one pass."""
    library = ctypes.CDLL(LIBRARY)
    counters = library.bytes_to_device, library.bytes_to_host
    for counter in counters:
        counter.restype = ctypes.c_long
    before = np.array([counter() for counter in counters])
    kept = list(batches)
    assert kept
    return np.array([counter() for counter in counters]) - before


def devices_of(batches):
    tensors = [x for x in tf.nest.flatten(list(batches)) if x.dtype != tf.int32]
    return {tensor.backing_device.rpartition("device:")[2] for tensor in tensors}


@pytest.mark.parametrize("device", [None, "CPU"])
def test_augmented_batches_stay_on_the_cpu_unless_sent(reader, device):
    path, layout, _ = reference("superres")
    batches = tfrkit.load(path, layout, reader=reader, augment=augment.flip_rotate, device=device)
    assert devices_of(batches) == devices_of(batches.as_dataset()) == {"CPU:0"}


def test_single_records_and_batches_of_mixed_files_stay_on_the_cpu(tmp_path):
    paths = [write_records(tmp_path / f"x{kind}", numbered(5), kind) for kind in ("", "GZIP")]
    assert devices_of(tfrkit.load(paths, TINY, reader="queue", batch_size=4)) == {"CPU:0"}
    batches = tfrkit.load(paths[0], TINY, reader="indexed", device="GPU", transfer="uint8")
    assert devices_of(batches.records) == {"CPU:0"}


def test_a_data_set_that_ends_in_another_thread_does_not_abort_the_copy_of_a_mask(tmp_path):
    layout = Layout([Mask("mask", (2, 3, 1))])
    path = write_records(tmp_path / "masks", [{"mask": bytes(6)}] * 3000)
    ended = iter(tf.data.Dataset.range(0))
    count = 0
    for _ in tfrkit.load(path, layout, reader="indexed", batch_size=1, device="GPU"):
        count += 1
        for _ in range(3):  # Meanwhile, the next batch is being copied.
            assert next(ended, None) is None
    assert count == 3000


@needs_stand_in
@pytest.mark.parametrize("transfer, bytes_per_value", [("uint8", 1), ("float32", 4)])
@pytest.mark.parametrize("name", ["photos", "composite"])
def test_each_pixel_crosses_once_as_the_type_asked_for(name, reader, transfer, bytes_per_value):
    source = samples.path(name), samples.layout(name)
    values = sum(
        x.shape.num_elements() for b in tfrkit.load(*source) for x in b.values() if x.ndim == 4
    )
    batches = tfrkit.load(*source, reader=reader, device="GPU", transfer=transfer, batch_size=64)
    to_device, to_host = bytes_copied(batches)
    assert to_device == pytest.approx(values * bytes_per_value, rel=0.01)  # Labels cross too.
    assert to_host < 1000


@pytest.fixture
def segmented(tmp_path):
    """20 images of 32×32×3, each with a mask."""
    layout = Layout([Raw("image", (32, 32, 3)), Mask("mask", (32, 32, 1))])
    records = [{"image": bytes(3072), "mask": bytes([n]) * 1024} for n in range(20)]
    return write_records(tmp_path / "masks", records), layout


@needs_stand_in
@pytest.mark.parametrize("names", [(), ("image", "mask")])
def test_a_dataset_leaves_masks_on_the_host_and_its_images_cross_once(segmented, reader, names):
    dataset = tfrkit.load(*segmented, reader=reader, device="GPU", batch_size=4).as_dataset(*names)

    @tf.function
    def step(batch):
        images, masks = tf.nest.flatten(batch)
        with tf.device("/device:GPU:0"):
            return images * 2.0, masks

    to_device, to_host = bytes_copied(map(step, dataset))
    assert to_device == pytest.approx(20 * 32 * 32 * 3 * 4, rel=0.01)
    assert to_host < 1000
    masks = tf.concat([tf.nest.flatten(batch)[1] for batch in dataset], 0)
    assert masks.dtype == tf.int32 and sorted(masks.numpy()[:, 0, 0, 0]) == list(range(20))


def test_a_dataset_that_leaves_its_masks_out_is_copied_ahead(segmented):
    assert devices_of(tfrkit.load(*segmented, device="GPU").as_dataset("image")) == {"GPU:0"}


@needs_stand_in
def test_no_pixel_crosses_without_a_device(reader):
    options = {"reader": reader, "augment": augment.flip_rotate, "shuffle": 100}
    assert bytes_copied(tfrkit.load(samples.path("photos"), **options)).sum() < 1000


RESERVED = """
    import ctypes, os
    {before}
    import tfrkit
    from tfrkit import tf
    {after}
    for reader in ("queue", "tf_data", "batch_first", "indexed"):
        path = tfrkit.samples.path("photos")
        list(tfrkit.load(path, reader=reader, augment=tfrkit.augment.flip_rotate))
    library = ctypes.CDLL(os.environ["TF_PLUGGABLE_DEVICE_LIBRARY_PATH"])
    library.bytes_reserved.restype = ctypes.c_long
    print(library.bytes_reserved())
    next(iter(tfrkit.load(path, device="GPU")))
    print(library.bytes_reserved())
"""
NO_GROWTH = (
    "tf.config.experimental.set_memory_growth(tf.config.get_visible_devices('GPU')[0], False)"
)


def megabytes_reserved(before="", after="", **environment):
    done = run_python(RESERVED.format(before=before, after=after), **environment)
    assert done.returncode == 0, done.stderr
    return [int(line) / 1e6 for line in done.stdout.split()], done.stderr


@needs_stand_in
def test_memory_is_reserved_only_as_it_is_needed():
    (on_cpu, on_gpu), log = megabytes_reserved()
    assert on_cpu <= on_gpu < 100 and on_gpu > 0
    assert log == ""


@needs_stand_in
@pytest.mark.parametrize("start", ["tf.constant(0)", "tf.compat.v1.Session()"])
def test_memory_grows_too_if_the_users_own_code_starts_tensorflow(start):
    (_, on_gpu), _ = megabytes_reserved(after=start)
    assert 0 < on_gpu < 100


@needs_stand_in
@pytest.mark.parametrize(
    "choice",
    [
        {"before": f"import tensorflow as tf; {NO_GROWTH}"},
        {"after": NO_GROWTH},
        {"TF_FORCE_GPU_ALLOW_GROWTH": "false"},
    ],
    ids=["before the import", "after the import", "in the environment"],
)
def test_a_user_who_asks_for_all_the_memory_gets_it(choice):
    (_, on_gpu), _ = megabytes_reserved(**choice)
    assert on_gpu > 2000


def test_the_benchmark_augments_on_every_device_and_plots_them_all():
    path, layout, _ = reference("superres")
    effort = {"repeats": 1, "seconds": 0.01, "batch_size": 4}
    table = tfrkit.benchmark(path, layout, augment=augment.flip_rotate, **effort)
    drawn = {label.get_text() for label in views.throughput(table).axes[0].get_yticklabels()}
    assert drawn >= {f"{reader} on {device}" for reader in READERS for device in ("CPU", "GPU")}
    assert "not measured" not in bench.advice(table)


def test_one_command_writes_the_table_and_plot_of_every_reader_on_every_device(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(bench_report, "QUICK", {"repeats": 2, "seconds": 0.01})
    assert cli.main(["bench", str(reference("mnist")[0]), "--quick", "--out", str(tmp_path)]) == 0
    page = (tmp_path / "throughput.md").read_text(encoding="utf-8")
    assert " | ".join(["Device", *READERS]) in page and "GPU: not measured" not in page
    for device in ("CPU", "GPU"):
        assert re.search(rf"\| {device} \|( [\d,]+ \([\d,]+ to [\d,]+\) \|){{4}}\n", page), page
    with Image.open(tmp_path / re.search(r"!\[.*\]\((.*)\)", page)[1]) as plot:
        assert plot.format == "PNG"


def doctor_on_the_gpu(capsys):
    status = cli.main(["doctor"])
    return status, re.search(r"^\w+ +GPU .*(\n {17}.*)*", capsys.readouterr().out, re.MULTILINE)[0]


@needs_stand_in
@pytest.mark.parametrize("megabytes, cause", [("4096", "no kernels"), ("0", "memory is full")])
def test_the_doctor_says_why_a_gpu_cannot_convolve(megabytes, cause, capsys, monkeypatch):
    monkeypatch.setenv("STAND_IN_MEGABYTES", megabytes)
    status, said = doctor_on_the_gpu(capsys)
    assert status == 1 and said.startswith("FAIL") and cause in said and "install" not in said


@needs_cuda
def test_the_doctor_passes_a_gpu_that_convolves(capsys):
    _, said = doctor_on_the_gpu(capsys)
    assert said.startswith("ok") and "runs a convolution" in said


@needs_cuda
def test_flips_and_rotations_run_on_the_gpu_itself():
    with tf.device("GPU:0"):
        batch = augment.flip_rotate({"image": tf.zeros([2, 4, 4, 3])}, tf.constant([0, 0]))
    assert devices_of([batch]) == {"GPU:0"}


@pytest.mark.gpu
def test_a_pipeline_is_diagnosed_beside_a_gpu():
    batches = tfrkit.load(samples.path("photos"), shuffle=1000, device="GPU")
    diagnosis = tfrkit.bench.diagnose(batches.as_dataset("image", "label"), 10)
    timed = diagnosis.stages.dropna(subset="share")
    assert {"TFRecordDataset", "map", "batch"} <= set(timed["op"]), diagnosis
    assert not [note for note in diagnosis.notes if "failed" in note], diagnosis
