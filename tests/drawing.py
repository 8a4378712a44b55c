"""What a figure shows, read back from its axes."""

import io

import numpy as np
from matplotlib.text import Text
from PIL import Image


def rows(figure):
    """Each row's pictures, under the first line of its name."""
    return {
        ax.get_ylabel().split("\n")[0]: [np.asarray(image.get_array()) for image in ax.images]
        for ax in figure.axes
        if ax.images
    }


def captions(ax):
    return [text.get_text() for text in ax.texts]


def words(figure):
    return "\n".join(text.get_text() for text in figure.findobj(Text))


def rendered(figure):
    return np.asarray(Image.open(io.BytesIO(figure._repr_png_())))
