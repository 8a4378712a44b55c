"""Where the stages do not show the order, a verdict agrees with what TensorFlow delivers."""

import re

import numpy as np
import pytest
from photos import COUNT, HELD_OUT, IMAGES, LABELS, MIXED, TRAINED, arrays, parse, paths, records

from tfrkit import tf
from tfrkit.tools.diagnosis.profile import Profile

pytestmark = pytest.mark.slow
Dataset = tf.data.Dataset


def generated(shuffles=False, augments=False, has_labels=True, batch_size=None):
    def examples():
        for numbers in (np.random.permutation(MIXED) if shuffles else MIXED).reshape(-1, size):
            images = IMAGES[numbers].astype("float32")
            images[..., 0] += augments * np.random.uniform()
            element = images, LABELS[numbers]
            element = element if batch_size else tuple(x[0] for x in element)
            yield element if has_labels else element[0]

    size = batch_size or 1
    spec = (arrays().batch(size) if batch_size else arrays()).element_spec
    return Dataset.from_generator(examples, output_signature=spec if has_labels else spec[0])


def shuffled_in_each_file(cycle_length, seed=None):
    files = Dataset.from_tensor_slices(paths("*.tfrecord"))
    shuffled = files.interleave(
        lambda file: tf.data.TFRecordDataset(file).shuffle(50, seed), cycle_length
    )
    return shuffled.map(parse)


def shuffled_in_two_parts():
    return arrays(HELD_OUT).shuffle(COUNT).concatenate(arrays(TRAINED).shuffle(COUNT))


def numbers_in(dataset):
    return {int(x) for images, _ in dataset for x in np.ravel(images[..., 0, 0, 2])}


def messages(table, rule):
    return table.loc[table["rule"] == rule, "message"].tolist()


SPLITS = {
    "a generator that shuffles": lambda: generated(shuffles=True).skip(50),
    "a generator that augments": lambda: generated(augments=True).skip(50),
    "a generator that does both": lambda: generated(shuffles=True, augments=True).skip(50),
    "batches that are shuffled": lambda: generated(shuffles=True, batch_size=10).skip(5),
    "batches that are augmented": lambda: generated(augments=True, batch_size=10).skip(5),
    "a cut through shuffled files": lambda: shuffled_in_each_file(4).skip(50),
    "a cut between shuffled files": lambda: shuffled_in_each_file(1).skip(50),
    "files shuffled with a seed": lambda: shuffled_in_each_file(4, seed=1).skip(50),
    "a cut through a shuffled part": lambda: shuffled_in_two_parts().skip(100),
    "a cut between shuffled parts": lambda: shuffled_in_two_parts().skip(50),
}


@pytest.mark.parametrize("name", SPLITS)
def test_a_split_is_a_mistake_only_if_it_changes_and_gets_no_assumed_figure(diagnose, name):
    dataset = SPLITS[name]()
    changes = numbers_in(dataset) != numbers_in(dataset)
    diagnosis = diagnose(dataset)
    found = messages(diagnosis.findings, "split_after_reshuffle")
    assert len(found) == changes, diagnosis
    assert not messages(diagnosis.questions, "split_after_reshuffle")
    assert "%" not in "".join(found)


def test_a_shuffle_inside_a_function_shows_in_passes_too_short_to_meet(diagnose):
    numbers = Dataset.range(2).flat_map(lambda _: Dataset.range(10**6).shuffle(200_000))
    assert messages(diagnose(numbers.skip(100_000)).findings, "split_after_reshuffle")


def test_both_parts_of_a_changing_split_are_one_mistake(diagnose):
    whole = generated(shuffles=True)
    diagnosis = diagnose(whole.skip(50).batch(10), validation=whole.take(50).batch(10))
    assert len(messages(diagnosis.findings, "split_after_reshuffle")) == 1


def test_images_that_come_in_other_places_are_a_mistake_in_a_zip(diagnose):
    images = generated(shuffles=True, has_labels=False)
    diagnosis = diagnose(Dataset.zip((images, Dataset.from_tensor_slices(LABELS[MIXED]))))
    (message,) = messages(diagnosis.findings, "misaligned_zip")
    assert not re.search(r"\d", message)


@pytest.mark.parametrize("shuffles", [False, True])
def test_augmented_images_alone_do_not_show_their_order(diagnose, shuffles):
    images = generated(shuffles, augments=True, has_labels=False)
    diagnosis = diagnose(Dataset.zip((images, Dataset.from_tensor_slices(LABELS[MIXED]))).skip(50))
    for rule in ("misaligned_zip", "split_after_reshuffle"):
        assert not messages(diagnosis.findings, rule)
        assert "Does from_generator(examples) reshuffle?" in messages(diagnosis.questions, rule)[0]


def test_a_split_of_data_that_could_not_be_counted_is_not_called_fixed(diagnose, monkeypatch):
    count = Profile._count
    monkeypatch.setattr(Profile, "_count", lambda *x: None if x[1].reads_files else count(*x))
    many = tf.data.TFRecordDataset(paths("0.tfrecord")).map(parse).shuffle(1000)
    diagnosis = diagnose(many.take(5000).batch(10), validation=many.skip(5000).batch(10))
    (message,) = messages(diagnosis.findings, "split_after_reshuffle")
    assert "%" not in message and "kept the same" not in " ".join(diagnosis.sound)


@pytest.mark.parametrize("cuts", [("take", 150, "skip"), ("skip", 50, "take")])
def test_a_shuffle_behind_a_cache_is_named_and_the_overlap_is_that_of_training(diagnose, cuts):
    def parts():
        whole, (trained, count, held_out) = records().map(parse).shuffle(COUNT).cache(), cuts
        return getattr(whole, trained)(count), getattr(whole, held_out)(count)

    train, validation = parts()
    diagnosis = diagnose(train.shuffle(COUNT).batch(10), validation=validation.batch(10))
    (message,) = messages(diagnosis.findings, "split_after_reshuffle")
    assert message.startswith("shuffle(200) has a new order on each pass until a whole pass")
    trained, held_out = map(numbers_in, parts())
    assert ("also trained on" in message) == bool(trained & held_out)
