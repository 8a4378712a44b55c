from collections import Counter
from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from helpers import composite_record, joined, reference, way, write_records

import tfrkit
from tfrkit import augment


def pairs(count, height, width, scale=2):
    """No two pixels of `image` are alike, and `label` and `mask` are it, enlarged."""
    image = np.arange(count * height * width * 2, dtype=np.float32).reshape(count, height, width, 2)
    label = image.repeat(scale, 1).repeat(scale, 2)
    mask = label[..., :1].astype(np.int32)
    return {"image": image, "label": label, "mask": mask, "class": np.arange(count)}


@pytest.fixture(params=["eagerly", "in map", "with unknown sizes"])
def apply(request):
    def run(function, batch, seed=(1, 2)):
        if request.param == "eagerly":
            return function(batch, seed)
        if request.param == "in map":
            return next(iter(tf.data.Dataset.from_tensors(batch).map(lambda x: function(x, seed))))
        spec = {name: tf.TensorSpec([None] * x.ndim, x.dtype) for name, x in batch.items()}
        return tf.function(lambda x: function(x, seed), input_signature=[spec])(batch)

    return run


def assert_aligned(batch, scale=2):
    enlarged = np.asarray(batch["image"]).repeat(scale, 1).repeat(scale, 2)
    np.testing.assert_array_equal(batch["label"], enlarged)
    np.testing.assert_array_equal(batch["mask"], enlarged[..., :1])
    assert batch["mask"].dtype == tf.int32
    np.testing.assert_array_equal(batch["class"], np.arange(len(enlarged)))


@pytest.mark.parametrize(
    "width, options, ways",
    [
        (3, {}, range(8)),
        (3, {"flip": False}, [0, 1, 2, 3]),
        (3, {"rotate": False}, [0, 4]),
        (3, {"flip": False, "rotate": False}, [0]),
        (5, {}, [0, 2, 4, 6]),
    ],
)
def test_each_example_gets_its_own_fair_flip_and_turn(apply, width, options, ways):
    before = pairs(800, 3, width)
    after = apply(partial(augment.flip_rotate, **options), before)
    assert_aligned(after)
    counts = Counter(map(way, before["image"], after["image"].numpy()))
    assert set(counts) == set(ways)
    assert min(counts.values()) > 0.7 * 800 / len(ways)


def test_crops_match_across_scales_and_reach_every_offset(apply):
    before = pairs(300, 4, 6, scale=3)
    after = apply(partial(augment.crop, size=(6, 9)), before)
    assert_aligned(after, scale=3)
    offsets = set()
    for whole, part in zip(before["image"], after["image"].numpy(), strict=True):
        top, left = np.argwhere(whole[..., 0] == part[0, 0, 0])[0]
        np.testing.assert_array_equal(part, whole[top : top + 2, left : left + 3])
        offsets.add((top, left))
    assert offsets == {(top, left) for top in range(3) for left in range(4)}


@pytest.mark.parametrize("size", [(3, 4), (4, 14), (1, 2)])
def test_a_crop_that_cannot_match_is_refused(apply, size):
    with pytest.raises((tfrkit.Error, tf.errors.InvalidArgumentError), match="Cannot crop"):
        apply(partial(augment.crop, size=size), pairs(2, 4, 6))


def test_an_unbatched_example_is_refused():
    with pytest.raises(tfrkit.Error, match="after batching"):
        augment.flip_rotate({"image": tf.zeros([4, 4, 3])}, (0, 0))


def test_chained_steps_draw_apart():
    before = pairs(200, 3, 3)
    flip = partial(augment.flip_rotate, rotate=False)
    after = augment.chain(flip, flip)(before, (0, 0))
    assert set(map(way, before["image"], after["image"].numpy())) == {0, 4}


def test_a_seed_fixes_the_draws_whatever_the_threads_and_each_epoch_differs():
    path, layout, _ = reference("superres")
    plain = joined(tfrkit.load(path, layout, epochs=2))

    def draws(batches):
        found = joined(batches)
        ways = list(map(way, plain["label"], found["label"]))
        assert ways == list(map(way, plain["image"], found["image"]))
        return ways

    load = partial(tfrkit.load, path, layout, batch_size=4, epochs=2, augment=augment.flip_rotate)
    expected = draws(load(seed=3))
    assert expected[:8] != expected[8:]
    assert draws(load(seed=4)) != expected
    for reader, threads in [
        ("batch_first", 1),
        ("tf_data", 1),
        ("tf_data", 8),
        ("queue", 1),
        ("indexed", None),
    ]:
        batches = load(seed=3, reader=reader, threads=threads)
        assert draws(batches) == expected
        assert draws(batches) != expected


def test_pictures_of_many_sizes_are_augmented_without_tracing_for_each(tmp_path, reader):
    path = write_records(tmp_path / "x", [composite_record(2, n) for n in range(1, 9)])
    traces = []

    def turn(batch, seed):
        traces.append(None)
        return augment.flip_rotate(batch, seed)

    layout = tfrkit.layouts.composite()
    batches = tfrkit.load(path, layout, reader=reader, batch_size=1, threads=1, augment=turn)
    assert [batch["composite"].shape[2] for batch in batches] == list(range(1, 9))
    assert len(traces) <= 2


def test_shapes_stay_known_for_keras_and_eager_tensors_can_be_used(reader):
    path, layout, _ = reference("superres")
    offset = tf.constant(10.0)

    def brighten(batch, seed):
        return {**batch, "image": batch["image"] + offset}

    steps = augment.chain(partial(augment.crop, size=(8, 12)), augment.flip_rotate, brighten)
    dataset = tfrkit.load(path, layout, reader=reader, augment=steps).as_dataset("image", "label")
    assert [s.shape.as_list() for s in dataset.element_spec] == [[None, 4, 6, 3], [None, 8, 12, 3]]
    ((images, _),) = dataset
    assert images.numpy().min() >= 10
