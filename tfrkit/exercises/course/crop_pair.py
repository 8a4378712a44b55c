"""Crop a pair."""

from typing import Any

import numpy as np

from tfrkit._util.errors import times
from tfrkit._util.tensorflow import tf
from tfrkit.exercises import draws, mistakes
from tfrkit.exercises.comparisons import pairs, same, take
from tfrkit.exercises.descriptions import describe
from tfrkit.exercises.fixtures import float_photo, photo
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import Wrong


def crop_pair(image: tf.Tensor, label: tf.Tensor, size: int, scale: int) -> tuple:
    top = tf.random.uniform([], 0, tf.shape(image)[0] - size + 1, tf.int32)
    left = tf.random.uniform([], 0, tf.shape(image)[1] - size + 1, tf.int32)
    image = image[top : top + size, left : left + size]
    label = label[top * scale : (top + size) * scale, left * scale : (left + size) * scale]
    return image, label


_TOP = "tf.random.uniform([], 0, tf.shape(image)[0] - size + 1, tf.int32)"
_LEFT = "tf.random.uniform([], 0, tf.shape(image)[1] - size + 1, tf.int32)"
_LABEL = "label[top * scale : (top + size) * scale, left * scale : (left + size) * scale]"
MISTAKES = [
    KnownMistake(
        "offset not scaled",
        "the label is cropped at the image's own corner, which is not multiplied by `scale`",
        {_LABEL: "label[top : top + size * scale, left : left + size * scale]"},
    ),
    KnownMistake(
        "size not scaled",
        "the side of the label's crop is not multiplied by `scale`",
        {_LABEL: "label[top * scale : top * scale + size, left * scale : left * scale + size]"},
    ),
    mistakes.two_coins({_LABEL: "tf.image.random_crop(label, [size * scale, size * scale, 3])"}),
    KnownMistake(
        "part never seen",
        "the draw's upper limit is the last position that fits. A draw never reaches its limit",
        {" + 1,": ","},
    ),
    mistakes.frozen_draw({_TOP: "np.random.randint(4)", _LEFT: "np.random.randint(4)"}),
]
_COPIES = 800
Corner = tuple[int, int]


def sample(trial: Trial) -> dict[str, Any]:
    image, label = float_photo(0, 24, 32), float_photo(0, 48, 64)
    return {"image": tf.constant(image), "label": tf.constant(label), "size": 16, "scale": 2}


def judge(trial: Trial) -> None:
    _judge(trial, 18, 20, 15, 4)
    _judge(trial, 19, 16, 14, 3)


def _photo(height: int, width: int) -> np.ndarray:
    """A little noise makes every pixel different, so that a crop can be found again."""
    noise = np.random.default_rng(0).random((height, width, 3), np.float32)
    return (photo(4, height, width) + noise) / 256


def _judge(trial: Trial, height: int, width: int, size: int, scale: int) -> None:
    image, label = _photo(height, width), _photo(height * scale, width * scale)
    trial.case(
        f"{_COPIES} copies of one pair, inside `map`. The image is {times(image.shape)} and the "
        f"label {times(label.shape)}. `size` is {size}, and `scale` is {scale}.",
        f"Crops of {size}×{size} and {size * scale}×{size * scale}. The image's begins anywhere in "
        f"rows 0 to {height - size} and columns 0 to {width - size}, and the label's at {scale} "
        "times that.",
    )
    dataset = trial.mapped_copies([image, label], _COPIES, size, scale)
    results = pairs(take(dataset, _COPIES), "image", "label")
    shapes = sorted({(x.shape, y.shape) for x, y in results})
    if shapes != [((size, size, 3), (size * scale, size * scale, 3))]:
        found = "\n".join(f"Crops of {times(x)} and {times(y)}." for x, y in shapes[:3])
        raise Wrong("wrong size", found, shapes)
    different = {x.tobytes() + y.tobytes(): (x, y) for x, y in results}.values()
    crops = {(_corner(x, image), _corner(y, label)): (x, y) for x, y in different}
    for ((top, left), other), crop in crops.items():
        if other != (top * scale, left * scale):
            window = label[top * scale : (top + size) * scale, left * scale : (left + size) * scale]
            raise Wrong(
                "misaligned",
                f"The image's crop begins at {(top, left)}, and the label's at {other}.",
                measured=draws.has_separate_draws(dataset, 0, 1) or sorted(crops),
                pictures={"expected": [crop[0], window], "yours": crop},
            )
    corners = sorted(corner for corner, _ in crops)
    if len(corners) == 1:
        found = f"All {_COPIES} crops begin at {corners[0]}."
        raise draws.no_variation(trial, dataset, [image, label, size, scale], found)
    if unused := sorted(set(np.ndindex(height - size + 1, width - size + 1)) - set(corners)):
        found = f"No crop of the image begins at {', '.join(map(str, unused))}."
        raise Wrong("part never seen", found)
    draws.require_one_draw(draws.has_separate_draws(dataset, 0, 1), "label")


def _corner(crop: np.ndarray, whole: np.ndarray) -> Corner:
    for top, left in np.argwhere(np.abs(whole[..., 0] - crop[0, 0, 0]) < 1e-5).tolist():
        if same(crop, whole[top : top + len(crop), left : left + len(crop)]):
            return top, left
    found = f"This crop is not a part of its input, with the same pixels: {describe(crop)}"
    raise Wrong("not a crop", found, pictures={"input": [whole], "yours": [crop]})
