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


@pytest.mark.parametrize("start", [0, 40, 80])
def test_a_sum_of_ranges_holds_all_but_one_fold(files, start, reader):
    fold = read(files[0], f"[{start}%:{start + 20}%]")
    rest = f"whole[:{start}%] + whole[{start + 20}%:]"
    found = read(files[0], rest, reader=reader, threads=1)
    assert found == sorted(set(range(1037)) - set(fold))


def test_a_recipe_takes_a_sum_of_ranges():
    batches = recipes.labelled("mnist", split="train[:10%]+train[85%:]", epochs=1)
    assert len(labels(batches)) == 1000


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
        ("[:30%]+[20%:]", "holds 20% to 30% twice"),
        ("cats_train[:5%]+dogs_train[5%:]", "different names"),
        ("[:20%]+", "range of percentages"),
        ("[:0%]+[100%:]", "is no range"),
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


def folder_of(tmp_path, names):
    """Each file holds one record, labelled with the file's place among the names."""
    for number, name in enumerate(names.split(",")):
        write_records(tmp_path / f"{name}.tfrecords", numbered(1, number))
    return tmp_path


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "names, split, expected",
    [
        ("train,train_val,val", "val", [2]),
        ("train,train_val,val", "train_val", [1]),
        ("test,test2015,train", "test", [0]),
        ("test,test2015,train", "test2015", [1]),
        ("coco_test,coco_test2015", "test", [0]),
        ("test-dev2017,test2017,val2017", "test", [1]),
        ("train2014,val2014", "val", [1]),
        ("val2014-0,val2014-1,val2017-0", "val2014", [0, 1]),
        ("train_0,train_1,train_2015,val_0", "train", [0, 1, 2]),
        ("test set,train set", "train", [1]),
        ("test set,train set", "Train Set[:100%]", [1]),
    ],
)
def test_an_exact_name_wins(tmp_path, names, split, expected):
    assert read(folder_of(tmp_path, names), split) == expected


@pytest.mark.parametrize(
    "names, split, listed",
    [
        ("train,train_val,test", "val", '"test", "train", "train_val"'),
        ("train_val,test", "train", '"test", "train_val"'),
        ("train_val", "val", '"train_val"'),
        ("test2015,test2017,train", "test", '"test_2015", "test_2017"'),
        ("train_v1,train_v2,val", "train", '"train_v_1", "train_v_2"'),
    ],
)
def test_a_doubtful_name_is_an_error_that_lists_names_which_load(tmp_path, names, split, listed):
    with pytest.raises(tfrkit.Error, match=f"there is {listed}"):
        read(folder_of(tmp_path, names), split)
    for name in [*listed.replace('"', "").split(", "), *tfrkit.inspect(tmp_path, TINY).splits]:
        assert len(read(tmp_path, name)) == 1


@pytest.mark.parametrize(
    "names, expected, said",
    [
        ("train,train_1,val", [0], 'leaves out "train_1"'),
        ("train_256,train_512,val_256", [0, 1], 'reads "train_256", "train_512" together'),
        ("fold0_train,fold1_train,fold0_val", [0, 1], "together"),
    ],
)
def test_numbers_that_may_or_may_not_be_shards_get_a_warning(tmp_path, names, expected, said):
    with pytest.warns(UserWarning, match=said):
        assert read(folder_of(tmp_path, names), "train") == expected


def test_a_recipe_does_not_take_a_doubtful_name_for_the_whole_folder(tmp_path):
    with pytest.raises(tfrkit.Error, match="does not name one split"):
        recipes.composite(folder_of(tmp_path, "train_val,test"))


def damage(path, *numbers, length=1):
    """Change bytes in these records, which all have one size."""
    content = bytearray(path.read_bytes())
    size = len(content) // len(read(path, None))
    for number in numbers:
        start = number * size + 20
        content[start : start + length] = bytes(255 - x for x in content[start : start + length])
    path.write_bytes(content)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*Damage is skipped")
@pytest.mark.parametrize("cache", [False, True])
@pytest.mark.parametrize(
    "split, shard", [("[80%:]", None), ("[:80%]", None), ("[:80%]", (1, 3)), (None, (1, 3))]
)
def test_a_lost_record_moves_no_other(tmp_path, reader, cache, split, shard):
    paths = [write_records(tmp_path / f"{n}.tfrecords", numbered(215, 215 * n)) for n in (0, 1)]
    before = read(paths, split, shard=shard)
    lost = {3, before[5], 214, 215, 429}
    damage(paths[0], *(n for n in lost if n < 215))
    damage(paths[1], *(n - 215 for n in lost if n >= 215))
    options = {"reader": reader, "cache": cache, "shard": shard, "skip_damaged": True}
    assert sorted(read(paths, split, **options)) == [n for n in before if n not in lost]


@pytest.mark.filterwarnings("ignore:.*Damage is skipped")
@pytest.mark.parametrize("fault", ["wide", "cut", "whole file"])
def test_a_range_is_refused_where_the_number_lost_is_unknown(tmp_path, fault):
    paths = [write_records(tmp_path / f"{n}.tfrecords", numbered(n, 9)) for n in (1, 200)]
    if fault == "wide":
        damage(paths[1], 7, length=300)
    elif fault == "cut":
        paths[1].write_bytes(paths[1].read_bytes()[:-500])
    else:
        damage(paths[0], 0)
    with pytest.raises(tfrkit.Error, match=r"tfrecords, record \d+: .* other records than before"):
        read(paths, "[80%:]", skip_damaged=True)
    assert len(read(paths, None, skip_damaged=True)) > 180


def test_repair_says_that_its_copy_splits_differently_only_if_it_does(tmp_path):
    path = write_records(tmp_path / "a", numbered(300))
    before = read(path, "[80%:]")
    assert "splits differently" not in str(tfrkit.repair(path, tmp_path / "whole"))
    assert read(tmp_path / "whole", "[80%:]") == before
    damage(path, 3)
    assert "splits differently" in str(tfrkit.repair(path, tmp_path / "copy"))
    assert not set(read(tmp_path / "copy", "[80%:]")) <= set(before)
