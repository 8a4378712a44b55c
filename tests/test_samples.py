import numpy as np
import pytest
from helpers import ROOT, joined

import tfrkit
from tfrkit import samples


def whole(name, split=None):
    return joined(tfrkit.load(samples.path(name, split), samples.layout(name)))


def test_the_samples_are_small_and_credited():
    folder = ROOT / "data_samples"
    assert sum(path.stat().st_size for path in folder.rglob("*")) < 21_000_000
    credits = (folder / "CREDITS.md").read_text(encoding="utf-8")
    assert all(f"`{path.parent.name}/" in credits for path in folder.rglob("*.tfrecords"))


@pytest.mark.parametrize("name", samples.NAMES)
def test_samples_are_pictures_not_noise(name):
    pixels = next(x for x in whole(name).values() if x.ndim == 4)
    assert np.corrcoef(pixels[:, 1:].ravel(), pixels[:, :-1].ravel())[0, 1] > 0.6


@pytest.mark.parametrize("name", ["mnist", "photos"])
def test_splits_are_balanced_and_share_no_picture(name):
    train, test = whole(name, "train"), whole(name, "test")
    for split in (train, test):
        assert np.bincount(split["label"].astype(int)).tolist() == [len(split["label"]) / 10] * 10
    assert not {x.tobytes() for x in train["image"]} & {x.tobytes() for x in test["image"]}


def test_matching_patches_really_match():
    anchor, match, other = np.moveaxis(whole("triplets")["image"], -1, 0)
    nearer = np.abs(anchor - match).mean((1, 2)) < np.abs(anchor - other).mean((1, 2))
    assert nearer.mean() > 0.9
    pairs = whole("patch_pairs")
    distances = np.abs(np.diff(pairs["image"])).mean((1, 2, 3))
    assert distances[pairs["label"] == 1].mean() < distances[pairs["label"] == 0].mean() / 2


def test_hard_patches_match_but_raw_pixels_often_cannot_tell():
    anchor, match, other = np.moveaxis(whole("hard_triplets")["image"], -1, 0)
    nearer = np.abs(anchor - match).mean((1, 2)) < np.abs(anchor - other).mean((1, 2))
    assert 0.6 < nearer.mean() < 0.9
    pairs = whole("hard_pairs")
    distances = np.abs(np.diff(pairs["image"])).mean((1, 2, 3))
    assert distances[pairs["label"] == 1].mean() < distances[pairs["label"] == 0].mean()
    assert pairs["label"].mean() == 0.5
