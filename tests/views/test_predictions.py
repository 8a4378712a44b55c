import numpy as np
import pytest
from helpers import noise

import tfrkit
from tfrkit import layouts, views
from tfrkit.layouts import Layout, Mask, Raw

LABELLED = layouts.labelled(4, 4, 3)
IMAGES = noise(4, 4, 4, 3, dtype=np.float32)


def words(figure):
    return [x.get_text() for ax in figure.axes for x in ax.texts] + [figure.get_supxlabel()]


@pytest.mark.parametrize("labels", [np.array([0.0, 1, 2, 1]), np.eye(3)[[0, 1, 2, 1]]])
@pytest.mark.parametrize("predictions", [np.eye(3)[[0, 2, 2, 1]] * 5 - 1, {"label": [0, 2, 2, 1]}])
def test_each_predicted_class_stands_under_its_target(labels, predictions):
    batch = {"image": IMAGES, "label": labels}
    found = words(views.show(batch, LABELLED, predictions=predictions, class_names=list("abc")))
    assert found[:4] == ["a\n→ a", "b\n→ c", "c\n→ c", "b\n→ b"] and "3 of 4" in found[-1]


@pytest.mark.parametrize(
    "labels, predictions, note",
    [
        ([0, 1, 1, 0], [0.1, 0.9, 0.4, 0.3], "3 of 4"),
        ([0, 1, 1, 0], [-2.1, 0.2, 3.0, -0.3], "4 of 4"),
        ([1.5, 2, 3, 4], [1.0, 2.5, 3.5, 3.5], "Mean absolute error in the batch: 0.5"),
    ],
)
def test_one_output_is_a_probability_a_logit_or_a_quantity(labels, predictions, note):
    batch = {"image": IMAGES, "label": np.array(labels)}
    assert note in words(views.show(batch, LABELLED, predictions=np.c_[predictions]))[-1]


def test_a_predicted_image_is_drawn_between_input_and_target_with_its_psnr():
    batch = {"image": IMAGES[:, :2, :2], "label": IMAGES * 0.8}
    figure = views.show(batch, layouts.super_resolution(4, 4, 2), predictions=IMAGES * 0.8 + 0.1)
    assert words(figure).count("PSNR 20.0 dB") == 4
    drawn = [ax.images[0].get_array() for ax in figure.axes]
    np.testing.assert_allclose(drawn[1:], [IMAGES[0] * 0.8 + 0.1, IMAGES[0] * 0.8], atol=1e-6)


def test_mask_scores_become_classes():
    masks = noise(4, 4, 4, 1) % 3
    scores = np.eye(3)[masks[..., 0]]
    scores[:, 0] = np.roll(scores[:, 0], 1, axis=-1)
    layout = Layout([Raw("image", (4, 4, 3)), Mask("mask", (4, 4, 1))])
    figure = views.show({"image": IMAGES, "mask": masks}, layout, predictions=scores)
    assert words(figure).count("75% correct") == 4


@pytest.mark.parametrize(
    "predictions, message",
    [
        (np.eye(3), "4 examples"),
        (np.zeros((4, 9, 9, 3)), "fit no label"),
        ({"y": [1] * 4}, "must be one of"),
    ],
)
def test_predictions_that_do_not_fit_are_refused(predictions, message):
    with pytest.raises(tfrkit.Error, match=message):
        views.show({"image": IMAGES, "label": np.arange(4)}, LABELLED, predictions=predictions)
