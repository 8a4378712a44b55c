"""Keras on another backend. Only the backend's name is changed, so JAX need not be installed."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfrkit
from tfrkit import bench, samples

QUICK = {"repeats": 1, "seconds": 0.01}


@pytest.fixture(params=["jax", "torch"])
def refusal(request, monkeypatch):
    """Sets the backend, and returns a pattern for the message that names it and the cure."""
    monkeypatch.setattr(tf.keras.backend, "backend", lambda: request.param)
    return f'backend is "{request.param}".*KERAS_BACKEND=tensorflow'


def batches():
    return tf.data.Dataset.from_tensor_slices((np.ones((8, 2)), np.ones((8, 1)))).batch(4)


@pytest.mark.parametrize("options", [{}, {"accelerator": 10_000, "devices": ["CPU"]}])
def test_feeding_the_real_model_names_the_backend_and_the_cure(refusal, options):
    with pytest.raises(tfrkit.Error, match=f"{refusal}.*accelerator="):
        bench.feeding(samples.path("mnist"), **options, **QUICK)


def test_emulated_feeding_works_on_any_backend(refusal):
    steps = bench.feeding(samples.path("mnist"), accelerator=10_000, **QUICK)
    assert set(steps["accelerator"]) == {10_000}


@pytest.mark.parametrize("form", ["model", "method", "function"])
def test_diagnosing_a_keras_model_names_the_backend_and_the_cure(refusal, form):
    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    forms = {
        "model": model,
        "method": model.train_on_batch,
        "function": lambda batch: model.train_on_batch(*batch),
    }
    with pytest.raises(tfrkit.Error, match=f"{refusal}.*leave model out"):
        bench.diagnose(batches(), model=forms[form])


@pytest.mark.slow
def test_a_function_without_keras_is_trained_on_any_backend(refusal):
    seen = []
    bench.diagnose(batches(), model=lambda batch: seen.append(batch[0].shape))
    assert seen[0] == (4, 2)
