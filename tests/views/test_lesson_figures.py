"""The learning curves and the pipeline diagram."""

import math

import pytest
from drawing import rendered, words

import tfrkit
from tfrkit import views

pytestmark = pytest.mark.filterwarnings("error")


def test_curves_draws_each_run_by_epoch_and_each_baseline_as_a_level():
    runs = {"$x^$": [0.5, 0.75, 0.875], "_short": [0.25]}
    figure = views.curves(runs, metric="PSNR (dB)", baselines={"guessing": 0.1})
    first, second, level = figure.axes[0].lines
    assert first.get_xydata().tolist() == [[1, 0.5], [2, 0.75], [3, 0.875]]
    assert second.get_xydata().tolist() == [[1, 0.25]]
    assert list(level.get_ydata()) == [0.1, 0.1]
    assert first.get_color() != second.get_color()
    for text in ("$x^$: 0.8750", "_short: 0.2500", "guessing: 0.1000", "PSNR (dB)"):
        assert text in words(figure)
    assert rendered(figure).size


def test_curves_says_when_training_diverged():
    figure = views.curves({"loss": [1, math.nan]})
    assert "loss: a score that is NaN or infinite is not drawn." in words(figure)
    assert rendered(figure).size


@pytest.mark.parametrize("runs", [{}, [0.5], {"a": []}, {"a": 0.5}, {"a": ["high"]}, {"a": [[1]]}])
def test_curves_names_the_form_of_its_runs(runs):
    with pytest.raises(tfrkit.Error, match="runs must be a dict of scores"):
        views.curves(runs)


def test_curves_names_the_form_of_its_baselines():
    with pytest.raises(tfrkit.Error, match="baselines must be a dict of numbers"):
        views.curves({"a": [1]}, baselines={"b": [1, 2]})


def test_pipeline_draws_the_stages_from_left_to_right_as_text():
    figure = views.pipeline({"read": "$x^$", "batch": "32", "fit": ""})
    (ax,) = figure.axes
    places = {text.get_text(): text.get_position()[0] for text in ax.texts}
    assert places["read"] < places["batch"] < places["fit"]
    assert places["$x^$"] == places["read"] and len(ax.patches) == 3
    assert rendered(figure).size


@pytest.mark.parametrize("stages", [{}, ["read", "batch"]])
def test_pipeline_names_the_form_of_its_stages(stages):
    with pytest.raises(tfrkit.Error, match="stages must be a dict"):
        views.pipeline(stages)
