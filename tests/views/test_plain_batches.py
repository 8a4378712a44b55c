"""`views.show` of batches that come without a layout."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from drawing import rendered, rows, words

import tfrkit
from tfrkit import views

pytestmark = pytest.mark.filterwarnings("error")
PIXELS = np.random.default_rng(0).integers(0, 256, (4, 9, 7, 3), np.uint8)
PIXELS[0, 0, :2] = [[0], [255]]
LABELS = np.array([0, 0, 1, 1])


def drawn(figure):
    assert rendered(figure).size
    return [picture for row in rows(figure).values() for picture in row]


@pytest.mark.parametrize(
    "batch",
    [
        PIXELS,
        PIXELS / 255,
        PIXELS / 127.5 - 1,
        PIXELS - 120.0,
        tf.constant(PIXELS),
        tf.cast(PIXELS, tf.bfloat16),
        list(PIXELS),
        PIXELS.transpose(0, 3, 1, 2),
        (PIXELS, LABELS),
        [PIXELS, np.eye(2)[LABELS]],
        (None, PIXELS, LABELS[:, None], 4000, ["cat", "dog"]),
        ({"$x^$": PIXELS, "boxes": np.zeros((4, 2, 4))}, tf.ragged.constant([[1], [], [], []])),
        {0: PIXELS, "name": np.array([b"a", b"b", b"c", b"d"], object)},
        tf.data.Dataset.from_tensors((PIXELS, LABELS)).repeat(),
        itertools.repeat(PIXELS),
    ],
    ids=lambda batch: type(batch).__name__,
)
def test_any_batch_is_drawn_from_black_to_white(batch):
    np.testing.assert_allclose(drawn(views.show(batch)), PIXELS / 255, atol=1e-6)


def test_grey_images_single_ones_and_those_of_several_sizes():
    np.testing.assert_allclose(drawn(views.show(PIXELS[..., 0])), PIXELS[..., 0] / 255, atol=1e-6)
    np.testing.assert_allclose(drawn(views.show((PIXELS[0], 3))), PIXELS[:1] / 255, atol=1e-6)
    sizes = [x.shape for x in drawn(views.show([PIXELS[0], PIXELS[1, :5], PIXELS[2]], count=2))]
    assert sizes == [(9, 7, 3), (5, 7, 3)]


def test_the_figure_names_its_scale_its_classes_and_what_it_leaves_out():
    figure = views.show((PIXELS / 127.5 - 1, LABELS, np.ones((4, 10))), class_names=["cat", "dog"])
    assert list(rows(figure)) == ["cat", "dog"]
    assert "black is -1, and white 1" in words(figure) and "4×10, is not drawn" in words(figure)


def test_two_images_are_not_taken_for_a_pair():
    assert list(rows(views.show({"a": PIXELS, "b": PIXELS[::-1]}))) == ["a", "b"]


@pytest.mark.parametrize("value", [0, np.nan, np.inf, True])
def test_images_without_contrast_are_drawn(value):
    assert len(drawn(views.show(np.full((2, 5, 5, 1), value)))) == 2


@pytest.mark.parametrize("batch", [(np.zeros((8, 784)), LABELS), (), PIXELS[:0], "a.png", None])
def test_what_holds_no_image_is_refused(batch):
    with pytest.raises(tfrkit.Error, match=r"no batch of images .* Reshape"):
        views.show(batch)
