import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, composite_record, labels, numbered, write_records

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
        ("test,test2015,train", "test2015", [1]),
        ("part1,part2,test", "part1", [0]),
        ("testA,testB,trainA,trainB", "trainA", [2]),
        ("test_run-train,test_run-val", "train", [0]),
        ("train_224,train_512,val_224", "train_512", [1]),
        ("train_0,train_1,train_extra_0,val_0", "train", [0, 1]),
        ("train_mnist_1,train_mnist_2,val_x", "train", [0, 1]),
        ("test-dev2017,test2017,val2017", "test", [1]),
        ("train2014,val2014", "val", [1]),
        ("val2014-0,val2014-1,val2017-0", "val2014", [0, 1]),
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
        ("train_v1,train_v2,val", "train", '"train_v1", "train_v2"'),
    ],
)
def test_a_doubtful_name_is_an_error_that_lists_names_which_load(tmp_path, names, split, listed):
    with pytest.raises(tfrkit.Error, match=f"there is {listed}"):
        read(folder_of(tmp_path, names), split)
    for name in [*listed.replace('"', "").split(", "), *tfrkit.inspect(tmp_path, TINY).splits]:
        assert len(read(tmp_path, name)) == 1


@pytest.mark.parametrize(
    "names",
    [
        "train,train_1,train_2",
        "train_224,train_512",
        "train_0,train_1,train_1 (1)",
        "train,train (1)",
        "train_0,train_1,train_3",
        "fold0_train,fold1_train",
        "train_224_0,train_224_1,train_512_0,train_512_1",
        "train_cat,train_dog",
    ],
)
@pytest.mark.parametrize("others", ["", ",val"])
def test_files_that_are_not_the_shards_of_one_set_are_refused(tmp_path, names, others):
    folder, everything = folder_of(tmp_path, names + others), list(range(names.count(",") + 1))
    with pytest.raises(tfrkit.Error, match="does not name one split") as caught:
        read(folder, "train")
    pattern = folder / re.search(r'pattern such as "(.*?)"', caught.value.cure)[1]
    assert sorted(read(pattern, None)) == sorted(read(pattern, "[:99%]")) == everything
    for name in set(re.findall(r'"(.*?)"', caught.value.cause)[1:]):
        assert set(read(folder, name)) < set(everything)


def test_a_range_of_two_sizes_of_one_split_is_refused_without_a_name_too(tmp_path):
    with pytest.raises(tfrkit.Error, match='"train_224", "train_512"'):
        read(folder_of(tmp_path, "train_224,train_512"), "[:80%]")
    assert read(tmp_path, "train_512[:80%]") == [1]


def test_the_exported_program_does_not_choose_among_training_splits(tmp_path):
    folder = folder_of(tmp_path, "train_224,train_512,val")
    with pytest.raises(tfrkit.Error, match='"train_224", "train_512"'):
        tfrkit.inspect(folder, TINY).code()
    assert "train_224" not in tfrkit.inspect(folder / "train_512.tfrecords", TINY).code()


def test_one_split_in_two_forms_is_refused(tmp_path):
    write_records(tmp_path / "train.tfrecords.gz", numbered(1), "GZIP")
    with pytest.raises(tfrkit.Error, match=r"train\.tfrecords\.gz"):
        read(folder_of(tmp_path, "train"), "train")


def test_a_file_that_was_downloaded_twice_is_refused_under_any_name(tmp_path):
    for name in ("cats.tfrecords", "cats (1).tfrecords"):
        write_records(tmp_path / name, numbered(5))
    assert not tfrkit.inspect(tmp_path, TINY).sound
    with pytest.raises(tfrkit.Error, match=r"is a copy of .*cats\.tfrecords") as caught:
        read(tmp_path, "[:80%]")
    Path(caught.value.path).unlink()
    assert read(tmp_path, None) == list(range(5))


@pytest.mark.parametrize("names", ["train,test", "train/0,test/0", "x-train,x-holdout", "train,z"])
def test_splits_are_read_together_only_if_listed_and_never_for_a_range(tmp_path, names):
    files = [tmp_path / "data" / f"{name}.tfrecords" for name in names.split(",")]
    for number, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        write_records(file, numbered(50, 50 * number))
    pattern = tmp_path / "data/**/*.tfrecords"
    sources = [pattern, [pattern], tmp_path.glob("**/*.tfrecords")]
    for source in sources if "/" in names else [*sources, tmp_path / "data"]:
        with pytest.raises(tfrkit.Error, match=r'several splits.*split="train"'):
            read(source, None)
    with pytest.raises(tfrkit.Error, match="several splits"):
        tfrkit.repair(pattern, tmp_path / "all")
    with pytest.raises(tfrkit.Error, match=r'several splits.*split="train\[:80%]"'):
        read(files, "[:80%]")

    assert read(pattern, "train") == list(range(50))
    assert read(files, "train[:80%]") == read(files[0], "[:80%]")
    assert read(files, None) == list(range(100)) and tfrkit.inspect(pattern).records == 100
    assert len(read(tfrkit.repair(files, tmp_path / "all").path, "[:80%]")) == 80


def composites(folder, names):
    """Each file has twice the records of the last, so a count tells which files were read."""
    for number, name in enumerate(names.split(",")):
        (folder / name).parent.mkdir(exist_ok=True)
        write_records(folder / f"{name}.tfrecords", [composite_record(2, 2)] * 2**number)
    return sorted(folder.glob("**/*.tfrecords"))


@pytest.mark.parametrize(
    "names, form, train, test",
    [
        ("train,val", "folder", 1, None),
        ("train,val", "pattern", 1, None),
        ("train,test", "folder", 1, 2),
        ("train,test", "pattern", 1, 2),
        ("train,test", "list", 1, 2),
        ("train/0,test/0", "pattern", 1, 2),
        ("train_val,test", "folder", None, 2),
        ("train", "folder", 1, None),
        ("train", "list", 1, None),
        ("train,extra", "list", 3, None),
        ("train_a,train_b", "pattern", 3, None),
        ("val", "folder", None, None),
        ("val", "list", 1, 1),
        ("a,b", "folder", 3, None),
        ("a,b", "pattern", 3, None),
        ("a,b", "list", 3, 3),
    ],
)
def test_a_recipe_never_gives_one_split_for_another(tmp_path, names, form, train, test):
    files = composites(tmp_path, names)
    source = {"folder": tmp_path, "pattern": tmp_path / "**/*.tfrecords", "list": files}[form]
    options = {"epochs": 1, "drop_remainder": False, "batch_size": 1}
    for split, count in (("train", train), ("test", test)):
        if count:
            assert len(recipes.composite(source, split=split, **options)) == count
        else:
            with pytest.raises(tfrkit.Error, match="does not name one split"):
                recipes.composite(source, split=split, **options)


@pytest.mark.parametrize("compression", ["", "GZIP"])
@pytest.mark.parametrize("damaged", [0, 1, 2])
def test_a_numbered_shard_with_a_damaged_first_byte_is_no_sidecar(tmp_path, damaged, compression):
    paths = [write_records(tmp_path / f"train.{n}", numbered(3), compression) for n in range(3)]
    (tmp_path / "train.0.idx").write_text("0 52\n")
    content = paths[damaged].read_bytes()
    paths[damaged].write_bytes(b"\x07" + content[1:])
    with pytest.raises(tfrkit.Error, match=rf"train\.{damaged}"):
        read(tmp_path, "train")
    report = tfrkit.inspect(tmp_path, TINY)
    assert [x["file"] for x in report.problems if x["severity"] == "error"] == [str(paths[damaged])]
    paths[damaged].write_bytes(content)
    assert len(read(tmp_path, "train")) == 9


@pytest.mark.parametrize("copies, sound", [(10, False), (8, False), (1, True)])
def test_a_validation_split_that_lies_in_the_training_split_is_an_error(tmp_path, copies, sound):
    write_records(tmp_path / "train.tfrecords", numbered(30))
    write_records(tmp_path / "val.tfrecords", numbered(10, 30 - copies))
    report = tfrkit.inspect(tmp_path, TINY)
    (leak,) = [x for x in report.problems if "is also in" in x["message"]]
    assert (report.sound, leak["count"]) == (sound, copies)
    write_records(tmp_path / "val.tfrecords", numbered(10, 30))
    assert tfrkit.inspect(tmp_path, TINY).sound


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
