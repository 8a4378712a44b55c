from collections import Counter

import numpy as np
import pytest
from helpers import TINY, labels, numbered, write_records

import tfrkit
from tfrkit import recipes, samples


def read(source, split, **options):
    return labels(tfrkit.load(source, TINY, split=split, batch_size=64, **options))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """1,037 records as one file, and as four uneven ones."""
    folder, records = tmp_path_factory.mktemp("splits"), numbered(1037)
    ends = [(0, 3), (3, 500), (500, 501), (501, 1037)]
    shards = [write_records(folder / f"part{a:03}", records[a:b]) for a, b in ends]
    return write_records(folder / "whole", records), shards


def test_ranges_are_disjoint_complete_and_the_right_size(files):
    parts = [read(files[0], split) for split in ("[:12.5%]", "[12.5%:80%]", "[-20%:]")]
    assert sorted(np.concatenate(parts)) == list(range(1037))
    assert np.allclose([len(part) / 1037 for part in parts], [0.125, 0.675, 0.2], atol=0.003)
    assert all(part == sorted(part) for part in parts)


def test_a_range_never_changes(files):
    """Users' saved models were validated on these very records."""
    assert read(files[0], "[:5%]")[:8] == [43, 54, 55, 62, 77, 121, 123, 151]


def test_a_range_is_the_same_for_every_reader_seed_and_set_of_files(files, reader):
    expected = read(files[0], "[70%:]")
    for source, seed in zip(files, (1, 2), strict=True):
        batches = tfrkit.load(
            source, TINY, split="[70%:]", reader=reader, shuffle=50, seed=seed, epochs=2
        )
        assert sorted(labels(batches)) == sorted(2 * expected)
        assert len(batches) == -(-2 * len(expected) // 32)


def test_compressed_files_and_partitions_get_the_same_records(files, tmp_path, streaming_reader):
    packed = write_records(tmp_path / "a", numbered(1037), "GZIP")
    parts = [read(packed, "[:30%]", reader=streaming_reader, shard=(i, 2)) for i in (0, 1)]
    assert sorted(parts[0] + parts[1]) == read(files[0], "[:30%]")
    assert abs(len(parts[0]) - len(parts[1])) <= 1


def test_a_file_sorted_by_class_splits_fairly(files):
    classes = Counter(number // 150 for number in read(files[0], "[80%:]") if number < 900)
    assert len(classes) == 6 and all(24 <= count <= 36 for count in classes.values())


@pytest.mark.parametrize(
    "train, others",
    [
        (["train.tfrecords"], ["test.tfrecords", "trainval.tfrecords"]),
        (["Train_mnist.tfrecords"], ["Test_mnist.tfrecords"]),
        (["x-train.tfrecord-00000-of-00001"], ["x-train_extra.tfrecord-00000-of-00001"]),
        (["x-train.tfrec"], ["x-train_extra.tfrec", "x-test.tfrec"]),
        (["train00-2071.tfrec", "train01-2071.tfrec"], ["test00-687.tfrec"]),
        (["train/0.tfrecords", "train/1.tfrecords"], ["val/0.tfrecords"]),
        (["train-00000-of-00001"], ["test-00000-of-00002"]),
        (["train.tfrecords"], []),
    ],
)
def test_a_name_picks_its_files(tmp_path, train, others):
    for number, name in enumerate(train + others):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write_records(tmp_path / name, numbered(10, 10 * number))
    assert read(tmp_path, "train") == list(range(10 * len(train)))
    assert sorted(read(tmp_path, "TRAIN[:50%]") + read(tmp_path, " train[50% :]")) == list(
        range(10 * len(train))
    )


@pytest.mark.parametrize(
    "split, message",
    [
        ("trian", 'there is .*"cats_train"'),
        ("train", 'not name one split here; there is "cats_train", "dogs_train"'),
        ("val", "val-00001-of-00002: this shard is missing"),
        ("[:80]", "range of percentages"),
        ("train+test", "range of percentages"),
        (0.8, "range of percentages"),
        ("[80%:20%]", "from low to high"),
        ("[:120%]", "within 0% to 100%"),
        ("cats_train[:1%]", "of 10 records is none"),
    ],
)
def test_a_bad_split_says_why(tmp_path, split, message):
    for name in ("cats_train.tfrec", "dogs_train.tfrec", "val-00000-of-00002"):
        write_records(tmp_path / name, numbered(10))
    with pytest.raises(tfrkit.Error, match=message):
        read(tmp_path, split)


def test_a_file_named_twice_would_leak_and_is_refused(files):
    with pytest.raises(tfrkit.Error, match="twice"):
        read([files[0], files[0]], "[:50%]")


def test_a_bad_record_in_a_small_range_is_named(tmp_path, files, reader):
    last, records = read(files[0], "[:2%]")[-1], numbered(1037)
    records[last]["image"] = b"short"
    with pytest.raises(tfrkit.Error, match=f"record {last}:"):
        read(write_records(tmp_path / "a", records), "[:2%]", reader=reader)


def test_the_recipes_take_a_range_and_a_folder_of_splits():
    def count(batches):
        return sum(len(next(iter(batch.values()))) for batch in batches)

    assert count(recipes.labelled("photos", split="train[:80%]", epochs=1)) == 400
    assert count(recipes.labelled("photos", split="test[-10%:]", epochs=1)) == 10
    assert count(recipes.super_resolution(split="train[:25%]", epochs=1)) == 16
    assert count(recipes.patches(split="[:50%]", epochs=1)) == 64
    assert count(recipes.composite(samples.path("composite").parent, split="test[:50%]")) == 10
    assert next(iter(recipes.domains(split="train[:50%]", shuffle=0)))["b"].shape[0] == 1
