"""Placement, on a second logical CPU and on a GPU wherever there is one. And shares."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import TINY, joined, labels, numbered, reference, write_records
from numpy.testing import assert_allclose

import tfrkit
from tfrkit import augment, bench, layouts, recipes, samples, views
from tfrkit._load import devices
from tfrkit.layouts import Encoded, Layout, Mask, Scalar

HAS_GPU = bool(tf.config.get_visible_devices("GPU"))


@pytest.fixture(params=["CPU:1", pytest.param("GPU:0", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def placed(batches, device):
    batches = list(batches)
    for batch in batches:
        for tensor in tf.nest.flatten(batch):
            # TensorFlow keeps text, and the memory of an int32, on the host.
            where = tensor.device if tensor.dtype == tf.int32 else tensor.backing_device
            assert where.endswith("CPU:0" if tensor.dtype == tf.string else device)
    return batches


@pytest.mark.parametrize("transfer", ["float32", "uint8"])
@pytest.mark.parametrize("name", ["composite", "cifar10"])
def test_batches_arrive_on_the_device_with_the_original_pixels(name, reader, transfer, device):
    path, layout, expected = reference(name)
    threads = 1 if reader == "queue" else None
    options = {"device": device, "transfer": transfer, "batch_size": 3, "threads": threads}
    found = joined(placed(tfrkit.load(path, layout, reader=reader, **options), device))
    for key in expected:
        assert_allclose(found[key], expected[key], atol=1e-6, strict=True)


def test_bytes_cross_and_the_device_makes_floats_of_them(tmp_path, reader, device, monkeypatch):
    layout = Layout(
        [Encoded("png", (2, 3, 1), format="png"), Mask("m", (2, 3, 1)), Scalar("s", "string")]
    )
    pixels = np.full((2, 3, 1), 51, np.uint8)
    tfrkit.write(tmp_path / "a", layout, [{"png": pixels, "m": pixels, "s": "x"}])
    crossed, copy = [], devices._copy

    def spy(tensor):
        crossed.append(tensor.dtype.name)
        return copy(tensor)

    monkeypatch.setattr(devices, "_copy", spy)
    batches = tfrkit.load(tmp_path / "a", layout, reader=reader, device=device, transfer="uint8")
    (batch,) = placed(batches, device)
    assert sorted(crossed) == ["int32", "uint8"]
    assert_allclose(batch["png"], 0.2)
    assert batch["m"].numpy().max() == 51 and batch["s"].numpy().tolist() == [b"x"]


def test_augmentation_runs_on_the_device_and_draws_as_on_the_host(reader, device):
    path, layout, _ = reference("superres")
    ran_on = []

    def turn(batch, seed):
        batch = augment.flip_rotate(batch, seed)
        ran_on.append(batch["label"].device)
        return batch

    options = {"augment": turn, "seed": 1, "batch_size": 3, "threads": 1}
    found = joined(
        placed(tfrkit.load(path, layout, reader=reader, device=device, **options), device)
    )
    assert ran_on[0].endswith(device)
    assert_allclose(
        found["label"], joined(tfrkit.load(path, layout, **options))["label"], atol=1e-6
    )


def test_data_sets_and_recipes_take_a_device(tmp_path, reader, device):
    path = write_records(tmp_path / "a", numbered(10))
    options = {"reader": reader, "device": device, "threads": 1}
    dataset = tfrkit.load(path, TINY, batch_size=4, **options).as_dataset("image", "label")
    assert [x for _, y in placed(dataset, device) for x in y.numpy()] == list(range(10))
    assert placed([next(iter(recipes.domains(height=8, width=8, **options)))], device)


def test_a_fault_is_named_on_the_way_to_a_device(tmp_path, reader, device):
    path = write_records(tmp_path / "a", [*numbered(40), {"image": b"short", "label": 0.0}])
    with pytest.raises(tfrkit.Error, match="record 40"):
        list(tfrkit.load(path, TINY, reader=reader, device=device, transfer="uint8"))


def test_every_reader_races_on_every_device_and_the_plot_shows_them(tmp_path):
    path = write_records(tmp_path / "a", numbered(50))
    table = tfrkit.benchmark(path, TINY, repeats=2, seconds=0.01, batch_size=8)
    present = ["CPU", "CPU:1"] + ["GPU"] * HAS_GPU
    readers = ["queue", "tf_data", "batch_first", "indexed"]
    drawn = {label.get_text() for label in views.throughput(table).axes[0].get_yticklabels()}
    assert drawn >= {f"{reader} on {device}" for reader in readers for device in present}
    assert ("GPU: not measured: " in bench.advice(table)) != HAS_GPU


def test_a_batch_in_the_wrong_place_stops_the_race(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "copied", lambda batch, device: batch)
    with pytest.raises(tfrkit.Error, match="was sent to CPU:1, but a batch came on"):
        tfrkit.benchmark(
            write_records(tmp_path / "a", numbered(50)), TINY, readers=["indexed"], seconds=0.01
        )


def test_feeding_trains_a_model_on_the_device_and_accounts_for_all_the_time(device):
    options = {"devices": [device], "repeats": 1, "seconds": 0.2, "batch_size": 32}
    steps = bench.feeding(samples.path("mnist"), layouts.mnist(), **options)
    ways = steps.groupby(["transfer", "prefetch"], sort=False)
    assert len(ways) == 6 and set(steps["device"]) == {device.removesuffix(":0")}
    for _, way in ways:
        assert_allclose((way["wait_s"] + way["step_s"]).cumsum()[:-1], way["start_s"][1:])
    assert steps["loss"].tail(5).mean() < np.log(10)  # Better than a guess.


def test_feeding_a_layout_with_no_label_and_nothing_to_send_as_bytes():
    options = {"devices": ["CPU"], "prefetch": ["none"], "repeats": 1, "seconds": 0.01}
    steps = bench.feeding(samples.path("triplets"), layouts.triplets(), **options)
    assert set(steps["transfer"]) == {"float32"} and np.isfinite(steps["loss"]).all()


@pytest.mark.skipif(HAS_GPU, reason="there is a GPU")
def test_asking_for_an_absent_gpu_says_why():
    path = samples.path("mnist")
    with pytest.raises(tfrkit.Error, match=r"There is no GPU: \w+"):
        tfrkit.load(path, layouts.mnist(), device="/gpu:0")
    with pytest.raises(tfrkit.Error, match="There is no GPU"):
        tfrkit.benchmark(path, layouts.mnist(), devices=["GPU"])


@pytest.mark.parametrize("sizes", [[23], [9, 1, 13], [9, 2, 7, 5]], ids=len)
@pytest.mark.parametrize("count", [2, 3])
def test_shares_are_disjoint_complete_and_the_same_for_every_reader(tmp_path, reader, sizes, count):
    numbers = np.split(np.arange(23), np.cumsum(sizes)[:-1])
    paths = [write_records(tmp_path / f"{x[0]}", numbered(len(x), x[0])) for x in numbers]
    for index in range(count):
        whole_files = len(sizes) % count == 0
        parts = numbers[index::count] if whole_files else [np.arange(23)[index::count]]
        options = {"shard": (index, count), "shuffle": 5, "epochs": 2, "batch_size": 4}
        found = labels(tfrkit.load(paths, TINY, reader=reader, **options))
        assert sorted(found) == sorted(np.concatenate(parts * 2))


def test_a_share_feeds_tf_distribute(tmp_path):
    path = write_records(tmp_path / "a", numbered(20))

    def dataset(context):
        share = context.input_pipeline_id, context.num_input_pipelines
        return tfrkit.load(path, TINY, shard=share, batch_size=5).as_dataset()

    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    steps = strategy.distribute_datasets_from_function(dataset)
    found = [strategy.gather(step["label"], 0).numpy() for step in steps]
    assert np.concatenate(found).tolist() == list(range(20))


@pytest.mark.parametrize(
    "options, said",
    [
        ({"device": "TPU"}, '"CPU:1"'),
        ({"device": 0}, "not present"),
        ({"transfer": "uint8"}, "Name one"),
        ({"transfer": "uint8", "device": "CPU", "layout": layouts.triplets()}, "nothing to act on"),
        ({"shard": 2}, "must be .index, count"),
        ({"shard": (2, 2)}, "index below its count"),
        ({"shard": (200, 300)}, "would get no records"),
        ({"service": "nowhere"}, "host:port"),
    ],
)
def test_mistakes_are_named(options, said, reader):
    options = {"layout": Layout([layouts.Raw("image", (64, 64, 3))]), **options}
    with pytest.raises(tfrkit.Error, match=said):
        tfrkit.load(samples.path("triplets"), reader=reader, **options)
