"""Several workers under `tf.distribute`: each record goes to one of them, once an epoch."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest
import tensorflow as tf
from helpers import TINY, fresh_environment, labels, needs_consent, numbered, write_records
from tensorflow.python.distribute.input_ops import auto_shard_dataset

import tfrkit
from tfrkit import augment, recipes

SETTINGS = {
    "plain": {},
    "shuffled": {"shuffle": 50},
    "seeded": {"shuffle": 50, "seed": 0},
    "augmented": {"augment": augment.flip_rotate},
    "shuffled and augmented": {"shuffle": 50, "augment": augment.flip_rotate},
}


def write_files(folder, count, compression=""):
    size = 60 // count
    return [
        write_records(folder / f"{n}.tfrecords", numbered(size, n * size), compression)
        for n in range(count)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("source", ["one file", "four files", "cache"])
def test_automatic_sharding_is_right_or_refused(tmp_path, reader, source, settings):
    files = write_files(tmp_path, 1 if source == "one file" else 4)
    options = {"reader": reader, "cache": source == "cache", "batch_size": 4, **SETTINGS[settings]}
    datasets = [tfrkit.load(files, TINY, threads=2, **options).as_dataset() for _ in range(3)]
    shares = [auto_shard_dataset(dataset, 3, index) for index, dataset in enumerate(datasets)]

    by_file = source == "four files" and reader in ("tf_data", "batch_first")
    is_refused = "shuffled" in settings and not (by_file and settings == "shuffled")
    if is_refused or (reader == "queue" and source != "cache"):
        for share in shares:
            with pytest.raises(tf.errors.OpError, match=r"Pass shard=\(index, count\)"):
                next(iter(share))
        return
    for _ in range(2):
        assert sorted(number for share in shares for number in labels(share)) == list(range(60))


@pytest.mark.parametrize("reader", ["tf_data", "batch_first"])
@pytest.mark.parametrize("shuffle", [0, 50])
def test_more_workers_than_files_are_all_told_to_pass_shard(tmp_path, reader, shuffle):
    files, options = write_files(tmp_path, 2), {"reader": reader, "shuffle": shuffle}

    def part(count, index, **more):
        dataset = tfrkit.load(files, TINY, **options, **more).as_dataset()
        return labels(auto_shard_dataset(dataset, count, index))

    assert sorted([sorted(part(2, 0)), sorted(part(2, 1))]) == [[*range(30)], [*range(30, 60)]]
    for index in range(3):
        with pytest.raises(tf.errors.OpError, match=r"than the 2 files.*shard=\(index, count\)"):
            part(3, index)
    parts = [part(3, index, shard=(index, 3)) for index in range(3)]
    assert list(map(len, parts)) == [20] * 3 and set().union(*parts) == set(range(60))


def test_a_source_that_is_zipped_on_is_refused_where_it_would_halve_the_records(tmp_path):
    files = write_files(tmp_path, 2)

    def part(count, index, **more):
        dataset = tfrkit.load(files, TINY, batch_size=4, **more).as_dataset()
        zipped = tf.data.Dataset.zip(dataset, tf.data.Dataset.range(100))
        return labels(batch for batch, _ in auto_shard_dataset(zipped, count, index))

    assert sorted(part(1, 0)) == list(range(60))
    with pytest.raises(tf.errors.OpError, match="unshardable source"):
        part(2, 0)
    assert sorted(part(2, 0, shard=(0, 2)) + part(2, 1, shard=(1, 2))) == list(range(60))


def test_a_share_is_not_divided_again(tmp_path, reader):
    options = {"reader": reader, "shuffle": 50, "batch_size": 4, "shard": (1, 2)}
    dataset = tfrkit.load(write_files(tmp_path, 1), TINY, **options).as_dataset()
    assert sorted(labels(auto_shard_dataset(dataset, 2, 1))) == list(range(1, 60, 2))


def test_one_worker_with_several_devices_needs_no_seed(tmp_path, reader):
    batches = tfrkit.load(write_files(tmp_path, 1), TINY, reader=reader, shuffle=50)
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    steps = strategy.experimental_distribute_dataset(batches.as_dataset().rebatch(10))
    found = [int(number) for step in steps for number in strategy.gather(step["label"], 0)]
    assert sorted(found) == list(range(60))


def test_unpaired_domains_have_no_epochs_to_keep_apart():
    dataset = recipes.domains(height=8, width=8, shuffle=5).as_dataset()
    assert next(iter(auto_shard_dataset(dataset, 2, 1)))["a"].shape == (1, 8, 8, 3)


WORKER = """
import json, sys
import tfrkit
from tfrkit import augment, tf

strategy = tf.distribute.MultiWorkerMirroredStrategy()
layout = tfrkit.layouts.labelled(2, 3, 1)


def train(distributed):
    with strategy.scope():
        weight = tf.Variable(0.0, aggregation=tf.VariableAggregation.SUM)

    def step(images, labels):
        with tf.GradientTape() as tape:
            guesses = weight * tf.reduce_mean(images, [1, 2, 3])
            loss = tf.reduce_sum(tf.square(guesses - labels))
        weight.assign_sub(0.5 * tape.gradient(loss, weight))
        return labels

    run = tf.function(lambda batch: strategy.run(step, args=batch))
    epochs = [[int(x) for batch in distributed for x in run(batch)] for _ in range(3)]
    return {"epochs": epochs, "weight": float(weight.numpy())}


def load(**options):
    options |= {"batch_size": 8, "shuffle": 100, "augment": augment.flip_rotate}
    return tfrkit.load(sys.argv[1:], layout, **options).as_dataset("image", "label")


def shares(**options):
    def dataset_for(context):
        return load(shard=(context.input_pipeline_id, context.num_input_pipelines), **options)

    return strategy.distribute_datasets_from_function(dataset_for)


results = {}
for name in ("queue", "tf_data", "batch_first", "indexed", "cache"):
    options = {"cache": True} if name == "cache" else {"reader": name}
    results[f"{name}, shard"] = train(shares(**options))
    if name != "queue":
        automatic = strategy.experimental_distribute_dataset(load(seed=0, **options))
        results[f"{name}, seed"] = train(automatic)
try:
    train(strategy.experimental_distribute_dataset(load(cache=True)))
except tf.errors.OpError as error:
    print(json.dumps({"results": results, "refusal": error.message}), flush=True)
"""


@pytest.mark.slow
@needs_consent
def test_two_worker_processes_train_on_each_record_once_an_epoch(tmp_path):
    files = [write_records(tmp_path / str(n), numbered(17, 17 * n)) for n in range(3)]
    (tmp_path / "worker.py").write_text(WORKER)
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        cluster = {"worker": [f"localhost:{probe.getsockname()[1]}" for probe in probes]}

    workers = []
    try:
        for index in range(2):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            command = [sys.executable, tmp_path / "worker.py", *files]
            environment = fresh_environment() | {"TF_CONFIG": config}
            workers.append(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE))
        first, second = [json.loads(worker.communicate(timeout=200)[0]) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
            worker.communicate()

    assert "shard=" in first["refusal"] and "shard=" in second["refusal"]
    assert len(first["results"]) == 9
    for name, mine in first["results"].items():
        theirs = second["results"][name]
        for my_epoch, their_epoch in zip(mine["epochs"], theirs["epochs"], strict=True):
            assert sorted(my_epoch + their_epoch) == list(range(51)), name
            assert min(len(my_epoch), len(their_epoch)) > 20, name
        assert mine["epochs"][0] != mine["epochs"][1], name
        assert mine["weight"] == theirs["weight"] > 100, name  # A label is 255 times its pixels.


def test_the_check_for_too_many_workers_does_not_change_a_diagnosis(tmp_path):
    paths = [write_records(tmp_path / f"{n}", numbered(40, 40 * n)) for n in range(3)]
    train = tfrkit.load(paths[0], TINY, shuffle=40, seed=0).as_dataset("image", "label")
    for source in (paths[1], paths[1:]):
        validation = tfrkit.load(source, TINY).as_dataset("image", "label")
        sound = tfrkit.bench.diagnose(train, validation=validation).sound
        assert "The start of the validation data was the same in 2 passes." in sound
