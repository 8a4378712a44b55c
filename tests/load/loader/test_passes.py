"""Which records a pass holds and which seeds it uses, for every reader and every route."""

import random
from collections import Counter
from functools import partial
from itertools import islice

import numpy as np
import pytest
import tensorflow as tf
from helpers import TINY, eight_ways, joined, labels, noise, numbered, picture_file, write_records

import tfrkit
from tfrkit import augment
from tfrkit.layouts import Encoded, Layout, Scalar

ROUTES = {
    "iterated": lambda batches: batches,
    "as_dataset": lambda batches: batches.as_dataset(),
    "as_numpy": lambda batches: batches.as_numpy(),
}
RANGES = {None: (0, 100), "[:70%]": (0, 70), "[80%:]": (80, 100), "[15%:62.5%]": (15, 62.5)}
PIXELS = noise(400, 2, 3, 1)
JPEGS = Layout([Encoded("image"), Scalar("label")])


def percentiles(count):
    """Where each record lies from 0 to 100, as the manual describes. It must never change."""
    generator, places = np.random.RandomState(0), []
    for start in range(0, count, 100):
        draws, length = generator.random_sample(101), min(count - start, 100)
        ranks = np.argsort(draws[:length])
        places += list(ranks + draws[100] if length == 100 else (ranks + 0.5) * 100 / length)
    return np.array(places)


def expected_numbers(sizes, split, shard):
    index, workers = shard or (0, 1)
    numbers = np.arange(sum(sizes))
    if not split and len(sizes) % workers == 0:
        return np.concatenate(np.split(numbers, np.cumsum(sizes)[:-1])[index::workers])
    low, high = RANGES[split]
    places = percentiles(len(numbers))
    return numbers[(low <= places) & (places < high)][index::workers]


def write_files(folder, sizes, compression=""):
    records = [{"image": PIXELS[n].tobytes(), "label": float(n)} for n in range(sum(sizes))]
    ends = np.cumsum([0, *sizes])
    return [
        write_records(folder / f"{n:03}", records[ends[n] : ends[n + 1]], compression)
        for n in range(len(sizes))
    ]


@pytest.mark.slow
@pytest.mark.parametrize("case", range(120))
def test_three_passes_hold_the_examples_that_numpy_expects(tmp_path, case):
    draw = random.Random(case).choice
    reader = ["queue", "tf_data", "batch_first", "indexed"][case % 4]
    sizes = draw([[130], [61, 75], [3, 90, 1, 47], [37, 2, 50], [20] * 6, [7] * 17])
    options = {
        "split": draw([None, *RANGES]),
        "shard": draw([None, (0, 2), (1, 2), (2, 3), (4, 5)]),
        "cache": draw([False, False, True]),
        "shuffle": draw([0, 20, 1000]),
        "epochs": draw([1, 2, 3]),
        "batch_size": draw([1, 7, 64]),
        "seed": draw([None, 0, 5]),
        "threads": draw([None, 1, 3]),
        "augment": draw([None, None, augment.flip_rotate]),
    }
    files = write_files(tmp_path, sizes, "" if reader == "indexed" else draw(["", "", "GZIP"]))
    batches = tfrkit.load(files, TINY, reader=reader, **options)
    route = ROUTES[draw(list(ROUTES))](batches)
    expected = expected_numbers(sizes, options["split"], options["shard"]).tolist()
    keeps_order = reader != "queue" or options["cache"]

    for _ in range(3):
        delivered = list(route)
        found = joined(delivered)
        numbers = found["label"].astype(int)
        assert Counter(numbers.tolist()) == dict.fromkeys(expected, options["epochs"]), options
        assert len(delivered) == len(batches)
        assert {len(batch["label"]) for batch in delivered[:-1]} <= {options["batch_size"]}
        for epoch in np.split(numbers, options["epochs"]) if keeps_order else ():
            assert sorted(epoch) == expected
            assert options["shuffle"] or epoch.tolist() == expected
        for number, image in zip(numbers, np.rint(255 * found["image"]), strict=True):
            ways = eight_ways(PIXELS[number]) if options["augment"] else [PIXELS[number]]
            assert any(np.array_equal(image, way) for way in ways), number


@pytest.mark.parametrize("files, each, workers", [(101, 3, 8), (10, 3, 4), (3, 1, 2)])
def test_shares_differ_by_one_record_at_most(tmp_path, reader, files, each, workers):
    paths = write_files(tmp_path, [each] * files)
    load = partial(tfrkit.load, paths, TINY, reader=reader, shuffle=5)
    shares = [labels(load(shard=(index, workers))) for index in range(workers)]
    assert sorted(np.concatenate(shares)) == list(range(files * each))
    assert np.ptp([len(share) for share in shares]) <= 1


def test_shares_of_a_file_that_is_named_twice_hold_each_record_twice(tmp_path, reader):
    first, second = write_files(tmp_path, [5, 2])
    load = partial(tfrkit.load, [first, second, first], TINY, reader=reader)
    found = labels(load(shard=(0, 2))) + labels(load(shard=(1, 2)))
    assert sorted(found) == sorted([*range(7), *range(5)])


def passes(source, batches_of_each=(5, 5, 5)):
    """The first five batches of each pass, as bytes. Some passes are read further."""
    found = []
    for count in batches_of_each:
        entries = joined(list(islice(source, count))[:5])
        found.append(entries["image"].tobytes() + entries["label"].tobytes())
    return found


@pytest.fixture(params=[None, 0])
def global_seed(request):
    tf.random.set_seed(request.param)


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [[100], [30, 30, 40]], ids=len)
@pytest.mark.parametrize("epochs", [1, 40, None])
def test_a_seed_fixes_every_pass_however_far_it_is_read(tmp_path, global_seed, sizes, epochs):
    options = {"seed": 0, "shuffle": 100, "epochs": epochs, "batch_size": 20}
    load = partial(tfrkit.load, write_files(tmp_path, sizes), TINY, **options)
    expected = passes(load(threads=1))
    assert len(set(expected)) == 3
    for route in ROUTES.values():
        assert passes(route(load(threads=3)), (60, 5, 11)) == expected
    assert passes(load(reader="tf_data").as_dataset()) == expected


@pytest.fixture
def jpegs(tmp_path):
    records = [
        {"image": picture_file(noise(12, 16, 3, seed=n), "jpeg"), "label": float(n)}
        for n in range(20)
    ]
    return write_records(tmp_path / "jpegs", records)


@pytest.mark.slow
@pytest.mark.parametrize("route", ["iterated", "as_dataset"])
@pytest.mark.parametrize("randomness", ["augment", "crop", "on a device"])
def test_readers_that_agree_on_one_pass_agree_on_all(jpegs, global_seed, route, randomness):
    options = {"seed": 1, "batch_size": 4, "resize": (8, 8), "threads": 1}
    if randomness == "crop":
        options["resize_mode"] = "random_crop"
    else:
        options["augment"] = augment.flip_rotate
    load = partial(tfrkit.load, jpegs, JPEGS, **options)
    expected = passes(load())
    assert len(set(expected)) == 3
    device = "CPU" if randomness == "on a device" else None
    for reader in ("queue", "tf_data", "indexed"):
        assert passes(ROUTES[route](load(reader=reader, device=device))) == expected, reader


def test_a_cache_shuffles_every_pass_as_the_indexed_reader_does(tmp_path, reader):
    options = {"seed": 1, "shuffle": 1, "batch_size": 4, "augment": augment.flip_rotate}
    load = partial(tfrkit.load, write_files(tmp_path, [50]), TINY, **options)
    assert passes(load(reader=reader, cache=True).as_dataset()) == passes(load(reader="indexed"))


@pytest.mark.parametrize("reader", ["batch_first", "indexed"])
def test_routes_share_one_count_of_passes_and_an_unused_iterator_is_not_counted(tmp_path, reader):
    options = {"seed": 2, "shuffle": 50, "batch_size": 4, "reader": reader}
    load = partial(tfrkit.load, write_files(tmp_path, [50]), TINY, **options)
    batches, found = load(), []
    for route in ("as_dataset", "iterated", "as_numpy", "as_dataset"):
        source = ROUTES[route](batches)
        iter(source)  # Keras makes one of these after each epoch.
        found += passes(source, [5])
    assert found == passes(load(), [5] * 4)


@pytest.mark.parametrize("seed", [None, 4])
def test_an_iterator_of_a_tf_data_reader_can_be_saved_in_a_checkpoint(tmp_path, seed):
    options = {"seed": seed, "shuffle": 50, "batch_size": 5, "augment": augment.flip_rotate}
    load = partial(tfrkit.load, write_files(tmp_path, [50]), TINY, **options)
    dataset, again = load().as_dataset(), load().as_dataset()
    list(dataset)
    iterator, restored = iter(dataset), iter(again)
    next(iterator)
    saved = tf.train.Checkpoint(iterator=iterator).save(tmp_path / "checkpoint")
    tf.train.Checkpoint(iterator=restored).restore(saved)
    assert labels(restored) == labels(iterator)
    assert seed is None or labels(again) == labels(dataset)  # So is the next pass.


@pytest.mark.parametrize("cache", [False, True])
@pytest.mark.parametrize("fault", ["not an image", "no label"])
@pytest.mark.parametrize("choice", [{"split": "[80%:]"}, {"shard": (2, 3)}], ids=str)
def test_only_a_record_that_is_read_is_blamed(tmp_path, reader, cache, fault, choice):
    good = {"image": picture_file(noise(8, 8, 3), "jpeg"), "label": 1.0}
    bad = good | {"image": b"<html>"} if fault == "not an image" else {"image": good["image"]}
    chosen = expected_numbers([100], choice.get("split"), choice.get("shard"))
    assert 41 in chosen and 1 not in chosen
    unread = {0, 1} - set(chosen)
    load = partial(tfrkit.load, layout=JPEGS, reader=reader, cache=cache, **choice)

    path = write_records(tmp_path / "a", [bad if n in {*unread, 41} else good for n in range(100)])
    with pytest.raises(tfrkit.Error, match="record 41:"):
        list(load(path))
    path = write_records(tmp_path / "b", [bad if n in unread else good for n in range(100)])
    assert len(labels(load(path))) == len(chosen)


@pytest.mark.parametrize("options", [{}, {"seed": 1}, {"cache": True}, {"device": "CPU"}], ids=str)
def test_a_failed_step_is_reported_in_one_sentence(tmp_path, reader, options):
    def out_of_range(batch, seed):
        return {"label": tf.gather([1, 2], tf.cast(batch["label"], tf.int32))}

    path = write_records(tmp_path / "a", numbered(1, -1))
    causes = {
        partial(augment.one_hot, classes=3): (
            'one_hot: "label" must be whole numbers from 0 to 2, but holds [-1]'
        ),
        out_of_range: "indices[0] = -1 is not in [0, 2)",
    }
    for step, cause in causes.items():
        with pytest.raises(tfrkit.Error) as caught:
            list(tfrkit.load(path, TINY, reader=reader, augment=step, **options))
        assert str(caught.value) == f"augment failed on batch 0 of {path}: {cause}"


def test_equal_steps_share_a_compiled_program_and_different_ones_do_not(tmp_path):
    path = write_records(tmp_path / "a", numbered(1, 51))

    def compiled_and_result(mean):
        step = augment.chain(augment.flip_rotate, partial(augment.normalize, mean=mean, std=1))
        dataset = tfrkit.load(path, TINY, augment=step).as_dataset()
        graph = v1_graph(dataset)
        names = {x.signature.name for x in graph.library.function if "_XlaMustCompile" in x.attr}
        return names, float(next(iter(dataset))["image"][0, 0, 0, 0])

    first, again, other = map(compiled_and_result, (0.1, 0.1, 0.15))
    assert first == again and len(first[0]) == 2 and len(first[0] & other[0]) == 1
    np.testing.assert_allclose([first[1], other[1]], [0.1, 0.05], atol=1e-6)


def v1_graph(dataset):
    return tf.compat.v1.GraphDef.FromString(dataset._as_serialized_graph().numpy())


def test_a_dataset_knows_its_length_unless_it_is_copied_to_another_device(tmp_path):
    """As the manual says."""
    load = partial(tfrkit.load, write_records(tmp_path / "a", numbered(10)), TINY, batch_size=4)
    assert load(device="CPU").as_dataset().cardinality() == 3
    copied = load(device="CPU:1").as_dataset()
    assert copied.cardinality() == tf.data.UNKNOWN_CARDINALITY and len(list(copied)) == 3
