"""The shuffle explorer."""

from functools import partial

import ipywidgets
import numpy as np
from matplotlib.figure import Figure

from tfrkit import samples
from tfrkit._load.loader import load
from tfrkit._records.shards import open_shards
from tfrkit._util.tensorflow import tf
from tfrkit.views.order import shuffle_quality
from tfrkit.widgets.panel import Panel, sized, slider

_ORDERS = ("shuffle, then repeat", "repeat, then shuffle")


def shuffle_explorer() -> Panel:
    """Two epochs of the sample digits, sorted by class, through a real `tf.data` pipeline."""
    path = samples.path("mnist")
    digits = next(iter(load(path, samples.layout("mnist"), batch_size=10_000, threads=1)))
    labels = np.sort(digits["label"])
    sizes = open_shards(path)[0].record_bytes, digits["image"][0].numpy().nbytes
    buffers = [size for size in (1, 10, 30, 100, 300, 1000, 2000) if size < len(labels)]
    controls = {
        "buffer": ipywidgets.SelectionSlider(
            options=[*buffers, len(labels)], value=300, description="Buffer size", **slider(300, 75)
        ),
        "shards": ipywidgets.SelectionSlider(
            options=[1, 2, 4, 8, 16], description="Shards", **slider(230)
        ),
        "order": ipywidgets.Dropdown(options=_ORDERS, description="Order", **sized(250)),
    }
    return Panel(controls, partial(_draw, labels, sizes))


def arrival_order(count: int, buffer: int, shards: int, shuffle_first: bool) -> np.ndarray:
    """Record numbers stand in for the records: `tf.data` treats both alike."""
    edges = np.linspace(0, count, shards + 1).astype(np.int64)
    files = tf.data.Dataset.from_tensor_slices((edges[:-1], edges[1:])).shuffle(shards, seed=0)
    numbers = files.interleave(_numbers_between, cycle_length=shards)
    if shuffle_first:
        numbers = numbers.shuffle(buffer, seed=0).repeat(2)
    else:
        numbers = numbers.repeat(2).shuffle(buffer, seed=0)
    options = tf.data.Options()
    options.autotune.enabled = False  # It would time every element.
    return numbers.batch(2 * count).with_options(options).get_single_element().numpy()


@tf.autograph.experimental.do_not_convert
def _numbers_between(start: tf.Tensor, stop: tf.Tensor) -> tf.data.Dataset:
    return tf.data.Dataset.range(start, stop)


def _draw(
    labels: np.ndarray, sizes: tuple[int, int], buffer: int, shards: int, order: str
) -> Figure:
    files = "one file" if shards == 1 else f"{shards} interleaved shards"
    return shuffle_quality(
        arrival_order(len(labels), buffer, shards, shuffle_first=order == _ORDERS[0]),
        labels,
        buffer=buffer,
        record_bytes=sizes[0],
        decoded_bytes=sizes[1],
        title=f"{len(labels):,} sorted digits in {files}: {order}",
    )
