"""What the stages say about a dataset is what running it shows."""

import numpy as np
import pytest

import tfrkit
from tfrkit import tf
from tfrkit._graphs.stage_reader import read_pipeline

Dataset = tf.data.Dataset
IMAGE = tf.reshape(tf.range(300.0), [10, 10, 3])


def distorted_box():
    no_boxes = tf.zeros([1, 0, 4])
    draw = tf.image.sample_distorted_bounding_box
    return lambda x: draw([99, 99, 3], no_boxes, use_image_if_no_bounding_boxes=True)[0]


def generator():
    numbers = tf.random.Generator.from_seed(0)
    return lambda x: numbers.normal([])


def constant_variable():
    gain = tf.Variable(2.0)
    return lambda x: gain * x


FUNCTIONS = {
    "uniform": lambda: lambda x: tf.random.uniform([]),
    "truncated normal": lambda: lambda x: tf.random.truncated_normal([]),
    "categorical": lambda: lambda x: tf.random.categorical([[0.0] * 99], 9),
    "distorted box": distorted_box,
    "generator": generator,
    "layer": lambda: tf.keras.layers.RandomBrightness(0.5),
    "stateless": lambda: lambda x: tf.random.stateless_uniform([], [1, 2]),
    "constant variable": constant_variable,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_map_is_random_if_its_results_vary(name):
    dataset = Dataset.from_tensors(IMAGE).repeat(20).map(FUNCTIONS[name]())
    varies = len({np.asarray(x).tobytes() for x in dataset}) > 1
    stage = read_pipeline(dataset)
    assert stage.is_random == bool(stage.function.graph.fresh_draws()) == varies


def test_a_private_attribute_that_has_moved_is_named():
    dataset = Dataset.zip(Dataset.range(3), Dataset.range(3))
    del dataset._datasets
    with pytest.raises(tfrkit.Error, match=r"private parts of TensorFlow.*_datasets"):
        read_pipeline(dataset)
