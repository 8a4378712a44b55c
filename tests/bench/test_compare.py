"""`bench.compare`. The expected counts come from how the inputs were made."""

import itertools
import threading
from functools import partial

import numpy as np
import pytest
from helpers import TINY, numbered, write_records

import tfrkit
from tfrkit import bench, decode, read, samples, tf
from tfrkit.bench.equivalence import side_by_side

Dataset = tf.data.Dataset
IMAGES = np.random.default_rng(0).random((60, 6, 5, 3), np.float32)
LABELS = np.arange(60) % 4


def batches(images=IMAGES, labels=LABELS, size=8, seed=0):
    order = np.random.default_rng(seed).permutation(len(images))
    parts = (order[start : start + size] for start in range(0, len(order), size))
    return [{"image": images[part], "label": labels[part]} for part in parts]


def counts(comparison):
    return comparison.matched, comparison.changed, comparison.missing, comparison.extra


@pytest.mark.parametrize("seed", range(25))
def test_planted_differences_are_counted_in_any_order_and_batch_size(seed):
    random = np.random.default_rng(seed)
    lost, rescaled, relabelled, repeated, foreign = random.integers(0, 4, 5)
    images = IMAGES + random.uniform(-9e-6, 9e-6, IMAGES.shape).astype(np.float32)
    labels = LABELS.copy()
    images[10 : 10 + rescaled] = 2 * images[10 : 10 + rescaled] - 1
    labels[20 : 20 + relabelled] += 1
    chosen = [*range(lost, 60), *range(30, 30 + repeated)]
    images = np.concatenate([images[chosen], random.random((foreign, 6, 5, 3), np.float32)])
    labels = np.concatenate([labels[chosen], np.zeros(foreign, int)])

    result = bench.compare(batches(), batches(images, labels, random.integers(1, 70), seed + 1))
    changed = rescaled + relabelled
    assert counts(result) == (60 - lost - changed, changed, lost, repeated + foreign), result
    assert result.same == bool(result) == (not (lost or changed or repeated or foreign))


def test_the_readers_and_load_agree_and_leave_no_thread(tmp_path):
    path = str(write_records(tmp_path / "a", numbered(30)))
    queue = read.queue(path, partial(decode.decode_example, TINY), batch_size=7, shuffle=9)
    many = partial(decode.decode_batch, TINY)
    threads = set(threading.enumerate())
    for other in (read.batch_first(path, many), lambda: tfrkit.load(path, TINY, reader="indexed")):
        assert counts(bench.compare(queue, other)) == (30, 0, 0, 0)
    assert set(threading.enumerate()) <= threads


def test_other_digits_are_missing_and_extra_and_not_changed():
    train, test = (samples.path("mnist", split) for split in ("train", "test"))
    result = bench.compare(tfrkit.load(train, split="[:25%]"), tfrkit.load(test))
    assert result.matched == 0 and result.changed < 10 and result.missing > 990, result


@pytest.mark.parametrize("tolerance, same", [(0, False), (0.009, False), (0.011, True), (5, True)])
def test_one_value_decides_by_the_tolerance(tolerance, same):
    images = IMAGES.copy()
    images[7, 2, 3, 1] += 0.01
    result = bench.compare(batches(), batches(images, seed=1), tolerance=tolerance)
    assert result.same == same
    if same:
        assert result.largest_difference == pytest.approx(0.01, rel=1e-3)
    else:
        assert counts(result) == (59, 1, 0, 0) and "up to 0.01" in repr(result)
        np.testing.assert_array_equal(result.example["b"]['["image"]'], images[7])
        assert "<img" in result._repr_html_()


def test_a_tolerance_wider_than_the_data_pairs_everything():
    others = np.random.default_rng(1).random(IMAGES.shape, np.float32)
    assert bench.compare([IMAGES], [others], tolerance=1).same


def test_labels_that_left_their_images_are_found_although_each_column_is_the_same():
    assert counts(bench.compare(batches(), batches(labels=np.roll(LABELS, 1)))) == (0, 60, 0, 0)


def test_a_name_identifies_an_image_that_was_flipped():
    names = [f"<b>{n}\x1b[2J" for n in range(60)]
    result = bench.compare([(IMAGES, names)], [[IMAGES[:, ::-1], tf.constant(names)]])
    assert counts(result) == (0, 60, 0, 0)
    result = bench.compare([(IMAGES, names)], [(IMAGES[1:], names[1:])])
    assert "<b>0" not in result._repr_html_() and "\x1b" not in repr(result)


@pytest.mark.parametrize(
    "a, b, same",
    [
        (np.float32([np.nan, np.inf, 0.5]), np.float64([np.inf, 0.5, np.nan]), True),
        (np.float32([np.nan]), np.float32([0]), False),
        (np.float32([np.inf]), np.float32([-np.inf]), False),
        (np.float32([0.0]), np.float32([-0.0]), True),
        (np.int64([2**60]), np.int64([2**60 + 1]), False),
        (np.uint8([0]), np.uint8([255]), False),
        (np.int32([3]), np.float32([3]), True),
        (np.array([True]), np.array([False]), False),
        (tf.constant([b"a\0"]), tf.constant([b"a"]), False),
        (np.array(["é"]), tf.constant(["é"]), True),
        (tf.constant([1.5], tf.bfloat16), np.float32([1.5]), True),
        (tf.ragged.constant([[1, 2], [3]]), tf.ragged.constant([[3], [1, 2]]), True),
        (tf.ragged.constant([[1, 2], [3]]), tf.ragged.constant([[1], [2, 3]]), False),
        (np.zeros((2, 6, 8, 1)), np.zeros((2, 8, 6, 1)), False),
        (np.zeros((2, 0)), np.zeros((2, 0), int), True),
    ],
)
def test_values_of_every_kind(a, b, same):
    result = bench.compare([a], [b])
    assert result.same == same, result
    assert result._repr_html_()


def test_a_dataset_that_is_not_batched_counts_each_element_once():
    examples = Dataset.from_tensor_slices({"image": IMAGES, "label": LABELS})
    assert counts(bench.compare(examples, batches())) == (60, 0, 0, 0)


def test_a_pipeline_that_writes_over_its_batch_is_read_rightly():
    def reusing():
        batch = np.empty((10, 6, 5, 3), np.float32)
        for start in range(0, 60, 10):
            batch[:] = IMAGES[start : start + 10]
            yield batch

    assert bench.compare(reusing(), [IMAGES[::-1] + 1e-6]).same


def test_other_entries_and_types_are_named():
    result = bench.compare(batches(), [(IMAGES, LABELS)])
    assert not result.same and 'a has ["image"], ["label"], and b has [0], [1]' in repr(result)
    result = bench.compare(batches(), batches(labels=LABELS.astype(np.float32)))
    assert result.same and '["label"] is int64 in a, and float32 in b' in repr(result)


def test_one_empty_side_misses_everything():
    result = bench.compare(batches(), Dataset.range(0).batch(2))
    assert counts(result) == (0, 0, 60, 0) and "b is empty" in repr(result)


@pytest.mark.parametrize("swap", [False, True])
def test_an_endless_side_is_cut_off_once_the_other_has_ended(swap):
    sides = [batches(), itertools.cycle(batches())]
    result = bench.compare(*(reversed(sides) if swap else sides))
    assert not result.same and result.matched == 60
    assert f"{'a' if swap else 'b'} had not ended" in repr(result)


def test_an_endless_queue_is_stopped(tmp_path):
    path = write_records(tmp_path / "a", numbered(5))
    endless = tfrkit.load(path, TINY, reader="queue", epochs=None)
    assert not bench.compare(tfrkit.load(path, TINY), endless).same


def test_a_blocked_pipeline_is_left_behind():
    release = threading.Event()

    def blocked():
        yield batches()[0]
        release.wait()

    with pytest.raises(tfrkit.Error, match="b has not ended after 8 examples"):
        bench.compare(batches(), blocked(), seconds=0.5)
    release.set()


def test_examples_without_partners_cannot_fill_the_memory(monkeypatch):
    def endless():
        while True:
            yield np.random.random((10, 32, 32, 3))

    monkeypatch.setattr(side_by_side, "MOST_BYTES", 10**6)
    with pytest.raises(tfrkit.Error, match=r"fill 0\.001 GB"):
        bench.compare(endless(), endless())


def failing():
    yield batches()[0]
    raise OSError("no disk")


ONCE = iter([IMAGES])


@pytest.mark.parametrize(
    "a, b, options, said",
    [
        ([], [], {}, "Both pipelines are empty"),
        (Dataset.range(3).repeat(), Dataset.range(3).repeat(), {}, "Both pipelines repeat"),
        (itertools.repeat(IMAGES), itertools.repeat(IMAGES), {"seconds": 0.2}, "No answer in 0.2"),
        (batches(), failing, {}, "b failed after 8 examples: OSError: no disk"),
        (tf.data.TFRecordDataset("absent").batch(2), [IMAGES], {}, "a failed .* NotFoundError"),
        ("train.tfrecords", [IMAGES], {}, "a must be an iterable of batches, not a str"),
        ([IMAGES], batches()[0], {}, "not a dict"),
        (ONCE, ONCE, {}, "one iterator"),
        (IMAGES, [IMAGES], {}, "one image, or a batch"),
        ([(IMAGES, LABELS[:5])], [IMAGES], {}, "differ in length"),
        ([[None, None]], [IMAGES], {}, "NoneType, which cannot be compared"),
        ([IMAGES], [IMAGES], {"tolerance": -1}, "tolerance"),
        ([IMAGES], [IMAGES], {"seconds": 0}, "seconds"),
    ],
)
def test_what_cannot_be_decided_is_an_error_that_says_why(a, b, options, said):
    with pytest.raises(tfrkit.Error, match=said):
        bench.compare(a, b, **options)


def drawn(images=IMAGES, seed=0, weights=None):
    """Batches for ever, of examples drawn with replacement, which is the hardest order."""
    random = np.random.default_rng(seed)
    while True:
        yield images[random.choice(len(images), 50, p=weights)]


@pytest.mark.parametrize("seed", range(12))
def test_endless_pipelines_are_compared_as_sets(seed):
    random = np.random.default_rng(seed)
    images = random.random((random.integers(5, 300), 4, 4, 1), np.float32)
    lost, foreign = random.integers(0, 2, 2)
    rounded = images + np.float32(3e-6 * (seed % 2))
    theirs = np.concatenate([rounded[lost:], random.random((foreign, 4, 4, 1), np.float32)])
    result = bench.compare(drawn(images, seed), drawn(theirs, seed + 100), distinct=True)
    assert counts(result) == (len(images) - lost, 0, lost, foreign), result
    assert "does not show how often" in repr(result)


def test_rare_examples_make_it_read_for_longer():
    weights = np.array([1] * 10 + [0.003] * 50)
    uneven = drawn(weights=weights / weights.sum())
    assert counts(bench.compare(uneven, [IMAGES], distinct=True)) == (60, 0, 0, 0)


@pytest.mark.parametrize("swap", [False, True])
def test_one_example_may_come_rounded_in_several_ways(swap):
    sides = [drawn(), drawn(np.concatenate([IMAGES, IMAGES[:9] + np.float32(2e-6)]))]
    result = bench.compare(*(reversed(sides) if swap else sides), distinct=True)
    assert counts(result) == (60, 0, 0, 0) and 1e-6 < result.largest_difference < 3e-6


def test_without_distinct_an_endless_pipeline_is_told_of_it():
    headline = repr(bench.compare(drawn(), [IMAGES])).splitlines()[0]
    assert "distinct=True" in headline and "missing" not in headline
    for endless in (drawn, Dataset.from_tensors(IMAGES).repeat()):
        with pytest.raises(tfrkit.Error, match="distinct=True"):
            bench.compare(endless, endless, seconds=0.2)
    with pytest.raises(tfrkit.Error, match=r"b repeats for ever, and a only .* distinct=True"):
        bench.compare(drawn, endless)


def test_examples_that_never_repeat_are_bounded_in_time_and_memory(monkeypatch):
    def noisy():
        return (images + np.random.random(images.shape) for images in drawn())

    with pytest.raises(tfrkit.Error, match=r"No answer in 0\.2 .* Turn off random augmentation"):
        bench.compare(noisy, drawn, distinct=True, seconds=0.2)
    monkeypatch.setattr(side_by_side, "MOST_BYTES", 10**6)
    with pytest.raises(tfrkit.Error, match=r"fill 0\.001 GB.* Turn off random augmentation"):
        bench.compare(noisy, drawn, distinct=True)


def test_the_result_says_what_to_turn_off():
    flipped = np.concatenate([IMAGES[:30, :, ::-1], IMAGES[30:]])
    dropping = Dataset.from_tensor_slices(IMAGES).shuffle(60, seed=0).batch(8, drop_remainder=True)
    said = {
        "flipped": [
            bench.compare([IMAGES], [flipped + np.float32(1e-6)]),
            bench.compare(drawn(), drawn(np.concatenate([IMAGES, flipped])), distinct=True),
        ],
        "remainder": [bench.compare(dropping, [IMAGES]), bench.compare(dropping, dropping)],
        "augments at random": [bench.compare([IMAGES], [np.roll(IMAGES, 1, axis=1)])],
        "nothing": [
            bench.compare(batches(), batches(IMAGES[1:], LABELS[1:])),
            bench.compare(drawn(), drawn(IMAGES[1:]), distinct=True),
        ],
    }
    for hint, results in said.items():
        for result in results:
            assert not result.same
            assert [x for x in said if x in repr(result)] == [hint] * (hint != "nothing")
