from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from helpers import TINY, assert_same_batches, joined, labels, noise, numbered, write_records

import tfrkit
from tfrkit import augment, samples
from tfrkit.layouts import Boxes, Encoded, Layout, Mask, Scalar

MIXED = Layout(
    [
        Encoded("image", format="png"),
        Mask("mask", (None, None, 1), format="png"),
        Boxes("boxes", 2),
        Scalar("name", "string"),
    ]
)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    examples = [
        {
            "image": noise(20 + n, 30, 3, seed=n),
            "mask": noise(20 + n, 30, 1) % 5,
            "boxes": [[0.2, 0.2, 0.8, 0.8]],
            "name": f"n{n}",
        }
        for n in range(12)
    ]
    return tfrkit.write(tmp_path_factory.mktemp("cache") / "a", MIXED, examples)[0]


@pytest.mark.parametrize("name", ["mnist", "composite", "triplets"])
def test_a_cache_gives_the_batches_of_the_files(name, reader):
    options = {"batch_size": 50, "split": "[:40%]", "epochs": 2}
    cached = tfrkit.load(samples.path(name), cache=True, reader=reader, **options)
    assert_same_batches(cached, tfrkit.load(samples.path(name), **options))
    assert len(cached) == len(list(cached.as_dataset()))


@pytest.mark.parametrize(
    "mode, levels", [("stretch", 0.501), ("center_crop", 0.501), ("pad", 0.501), ("random_crop", 1)]
)
def test_resized_images_differ_only_by_rounding(mixed, mode, levels):
    options = {
        "resize": (16, 16),
        "resize_mode": mode,
        "seed": 1,
        "batch_size": 5,
        "augment": augment.flip_rotate,
    }
    cached, plain = (joined(tfrkit.load(mixed, MIXED, cache=x, **options)) for x in (True, False))
    np.testing.assert_allclose(cached.pop("image"), plain.pop("image"), atol=levels / 255)
    assert_same_batches([cached], [plain])


def test_later_epochs_read_nothing_and_still_differ(mixed, monkeypatch):
    options = {"resize": (16, 16), "resize_mode": "random_crop", "shuffle": 2, "seed": 0}
    batches = tfrkit.load(mixed, MIXED, cache=True, **options)
    first = joined(batches)
    monkeypatch.setattr("tfrkit._load.readers.feeds.DatasetFeed.read", None)
    second = joined(batches)
    assert sorted(first["name"]) == sorted(second["name"]) and list(first["name"]) != list(
        second["name"]
    )
    assert not {x.tobytes() for x in first["image"]} & {x.tobytes() for x in second["image"]}


def test_a_changed_file_is_cached_again(tmp_path):
    batches = tfrkit.load(write_records(tmp_path / "a", numbered(5)), TINY, cache=True)
    assert labels(batches) == [0, 1, 2, 3, 4]
    write_records(tmp_path / "a", numbered(2, 7))
    assert labels(batches) == [7, 8]


def test_writing_to_a_batch_leaves_the_cache_as_it_was(tmp_path):
    batches = tfrkit.load(write_records(tmp_path / "a", numbered(3)), TINY, cache=True).as_numpy()
    next(iter(batches))["label"][:] = 9
    assert next(iter(batches))["label"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("mode, megabytes", [("stretch", 2), ("random_crop", 8)])
def test_a_cache_that_will_not_fit_is_refused_with_its_size(monkeypatch, mode, megabytes):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**6))
    with pytest.raises(tfrkit.Error, match=f"42 decoded examples takes {megabytes} MB, and 1 MB"):
        tfrkit.load(
            samples.path("domain_a"), batch_size=1, resize=(128, 128), resize_mode=mode, cache=True
        )


def test_a_late_bad_record_is_named_while_the_cache_fills(tmp_path):
    path = write_records(tmp_path / "a", [*numbered(3000), {"image": b"short", "label": 0.0}])
    with pytest.raises(tfrkit.Error, match="record 3000"):
        next(iter(tfrkit.load(path, TINY, cache=True)))


def test_mixed_sizes_need_batches_of_one(mixed):
    assert [
        len(x["image"][0]) for x in tfrkit.load(mixed, MIXED, cache=True, batch_size=1)
    ] == list(range(20, 32))
    with pytest.raises(tfrkit.Error, match="mixed sizes"):
        list(tfrkit.load(mixed, MIXED, cache=True))


@pytest.mark.parametrize("drop_remainder", [False, True])
def test_crops_do_not_depend_on_how_a_pass_is_divided(mixed, monkeypatch, drop_remainder):
    options = {"resize": (16, 16), "resize_mode": "random_crop", "seed": 0, "batch_size": 10}
    options |= {"epochs": 3, "drop_remainder": drop_remainder}
    ways = [{"cache": True}, {"reader": "indexed"}]
    expected = [list(tfrkit.load(mixed, MIXED, **options, **way)) for way in ways]
    monkeypatch.setattr("tfrkit._load.loader.cache._WINDOWS_AT_ONCE", 15)
    monkeypatch.setattr("tfrkit._load.readers.joining.VALUES_TO_SCALE", 3500)  # Three examples.
    for way, batches in zip(ways, expected, strict=True):
        assert_same_batches(tfrkit.load(mixed, MIXED, **options, **way), batches)
