"""Lesson 03."""

import re

import numpy as np

from tfrkit._tensorflow import tf
from tfrkit.errors import times
from tfrkit.exercises.answers import array, joined, kind_of, parts, same, span, take
from tfrkit.exercises.trials import Trial, Wrong, photo, record


def decode_picture(trial: Trial) -> None:
    for n, (height, width) in enumerate([(48, 64), (60, 36), (40, 40)]):
        expected = photo(n, height, width)
        found = array(trial.call(tf.constant(record(image=expected, height=height, width=width))))
        if same(found, expected) and found.dtype == np.uint8:
            continue
        message = f"The image is {kind_of(expected)}, and yours is {kind_of(found)}."
        pictures = {"yours": [found] if found.ndim == 3 else [], "target": [expected]}
        if found.shape == (width, height, 3) != expected.shape:
            raise Wrong("sides swapped", f"{message} The height comes first.", pictures)
        if found.shape == expected.shape and found.dtype != np.uint8:
            raise Wrong("wrong dtype", message)
        mistake = "wrong pixels" if found.shape == expected.shape else "wrong shape"
        raise Wrong(mistake, message, pictures)


def normalise(trial: Trial) -> None:
    full = photo(1, 48, 64)
    full[0, :2] = [[0], [255]]
    for pixels in (full, photo(3, 40, 30) // 3 + 60):
        found, expected = array(trial.call(tf.constant(pixels))), pixels / 127.5 - 1
        if same(found, expected) and found.dtype == np.float32:
            continue
        message = f"Pixels {span(pixels)} should run {span(expected)}. Yours run {span(found)}."
        pictures = {"yours": [found], "target": [expected]}
        if found.shape != pixels.shape or found.dtype != np.float32:
            message = f"It should give {times(pixels.shape)} float32, not {kind_of(found)}."
            raise Wrong("wrong dtype or shape", message)
        if 0 < np.ptp(found) < 0.02:
            message += " That range is far too narrow: they were scaled down twice."
            raise Wrong("scaled twice", message, pictures)
        if pixels is not full and same(np.array([found.min(), found.max()]), [-1, 1]):
            message += " Use a fixed scale, not the image's own minimum and maximum."
            raise Wrong("stretched", message, pictures)
        raise Wrong("wrong range", message, pictures)


def split_triplet(trial: Trial) -> None:
    for height, width in ((48, 48), (30, 42)):
        patches = [photo(height + n, height, width)[..., 1:2] for n in range(3)]
        triplet = np.concatenate(patches, axis=-1)
        result = trial.call(tf.constant(triplet))
        result = list(result) if getattr(result, "shape", ())[:1] == (3,) else result
        given = [array(x) for x in parts(result, ["anchor", "match", "other"])]
        if all(map(same, given, patches)):
            continue
        if all(map(same, found := list(map(np.atleast_3d, given)), patches)):
            message = f"The pixels are right, but each should be {kind_of(patches[0])}."
            raise Wrong("channel axis lost", message)
        pictures = {"yours": found, "target": patches}
        if any(x.shape != patches[0].shape for x in found):
            shapes = ", ".join(times(x.shape) for x in given)
            message = f"Each patch should be {times(patches[0].shape)}. Yours are {shapes}."
            raise Wrong("wrong shape", message, pictures)
        if same(np.concatenate([x.ravel() for x in found]), triplet.ravel()):
            message = (
                "Each of your results mixes all three patches. The values are still in their "
                "stored order, as after a reshape."
            )
            raise Wrong("reshaped, not split", message, pictures)
        if all(any(same(x, patch) for x in found) for patch in patches):
            message = (
                "These are the three patches, but they should be in the order of the channels."
            )
            raise Wrong("wrong order", message, pictures)
        index = list(map(same, found, patches)).index(False)
        message = f"Your {('first', 'second', 'third')[index]} patch is not channel {index}."
        raise Wrong("wrong pixels", message, pictures)


def parse_pair(trial: Trial) -> None:
    for height, width, scale in ((48, 64, 4), (54, 36, 3), (40, 48, 2)):
        image, label = photo(scale, height // scale, width // scale), photo(scale, height, width)
        sizes = (
            f"With `scale={scale}`, the image is {times(image.shape)} and the label "
            f"{times(label.shape)}."
        )
        try:
            result = trial.call(tf.constant(record(image=image, label=label)), height, width, scale)
        except tf.errors.InvalidArgumentError as error:
            pattern = r"tensor with (\d+) values, but the requested shape has (\d+)"
            match = re.search(pattern, error.message)
            if not match:
                raise
            if (int(match[1]), int(match[2])) == (label.size, image.size):
                message = f"{sizes} You reshaped the label's bytes to the image's shape."
                raise Wrong("image and label swapped", message) from None
            message = (
                f"{sizes} You reshaped {int(match[1]):,} values to a shape of {int(match[2]):,}."
            )
            other_scales = [(height // n) * (width // n) * 3 for n in range(1, 9)]
            is_scale = int(match[1]) == image.size and int(match[2]) in other_scales
            raise Wrong("wrong scale" if is_scale else "wrong shape", message) from None
        found = list(map(array, parts(result, ["image", "label"])))
        if same(found[0], image / 255) and same(found[1], label / 255):
            continue
        shapes, pictures = (
            [x.shape for x in found],
            {"yours": found, "target": [image / 255, label / 255]},
        )
        message = f"{sizes} Yours are {times(shapes[0])} and {times(shapes[1])}."
        if shapes == [label.shape, image.shape]:
            raise Wrong("image and label swapped", message, pictures)
        if [shape[1::-1] for shape in shapes] == [image.shape[:2], label.shape[:2]]:
            raise Wrong("sides swapped", message, pictures)
        if shapes != [image.shape, label.shape]:
            raise Wrong("wrong shape", message, pictures)
        ends = [np.array([x.min(), x.max()]) for x in (*found, image / 255, label / 255)]
        if all(map(same, ends[:2], ends[2:])):
            message = "The shapes and ranges are right, but the pixels are not in their places."
            raise Wrong("wrong pixels", message, pictures)
        raise Wrong(
            "wrong range",
            f"This image should run {span(image / 255)}, and its label {span(label / 255)}. "
            f"Yours run {span(found[0])}, and {span(found[1])}.",
            pictures,
        )


def pair_domains(trial: Trial) -> None:
    for counts in ((7, 30), (20, 20), (30, 7)):
        pairs = take(trial.call(trial.numbers(counts[0]), trial.numbers(counts[1], 1000)), 900)
        if len(pairs) <= 900:
            mistake = "cut to the shorter" if len(pairs) == min(counts) else "not endless"
            raise Wrong(
                mistake,
                f"Datasets of {counts[0]} and {counts[1]} elements gave {len(pairs)} pairs, and "
                "then ended. `zip` ends when either dataset does.",
            )
        sides = zip(*(parts(pair, ["a", "b"]) for pair in pairs), strict=True)
        a, b = (joined(side, 0) for side in sides)
        for name, side, count in (("a", a, counts[0]), ("b", b - 1000, counts[1])):
            if not set(side) <= set(range(count)):
                raise Wrong(
                    "wrong elements",
                    f"Each pair should be an element of `a`, then an element of `b`. Yours has "
                    f"something else in the place of `{name}`.",
                )
            if len(set(side)) < count:
                raise Wrong(
                    "cut to the shorter",
                    f"Only {len(set(side))} of the {count} elements of `{name}` are ever used. "
                    "Repeat each dataset before the `zip`.",
                )
        if counts[0] == counts[1] and len(set(zip(a, b, strict=True))) <= counts[0]:
            if np.array_equal(a[:20], range(20)) and np.array_equal(a, b - 1000):
                raise Wrong(
                    "not shuffled",
                    "With datasets of equal length, each element always has the same partner. "
                    "Shuffle them.",
                )
            raise Wrong(
                "fixed partners",
                "With datasets of equal length, each element always has the same partner. Look for "
                "two shuffles with the same seed, a shuffle after the `zip`, or an order that "
                "never changes.",
            )
