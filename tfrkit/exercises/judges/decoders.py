"""Lesson 02."""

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
        message = f"The picture is {kind_of(expected)}, and yours is {kind_of(found)}."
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
            message += " They were divided by about 255 once too often."
            raise Wrong("scaled twice", message, pictures)
        if pixels is not full and same(np.array([found.min(), found.max()]), [-1, 1]):
            message += " Use a fixed scale, not the picture's own ends."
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
        if same(np.concatenate([x.ravel() for x in found]), triplet.ravel()):
            message = (
                "Each of yours is a strip of all three patches, woven together: the values are "
                "still in their stored order."
            )
            raise Wrong("reshaped, not split", message, pictures)
        if all(any(same(x, patch) for x in found) for patch in patches):
            message = "These are the patches, but the anchor is channel 0."
            raise Wrong("wrong order", message, pictures)
        raise Wrong(
            "wrong pixels",
            f"The first should be channel 0, {kind_of(patches[0])}. Yours is {kind_of(found[0])}.",
            pictures,
        )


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
                message = f"{sizes} You gave the label's bytes the image's shape."
                raise Wrong("image and label swapped", message) from None
            message = f"{sizes} You reshaped {int(match[1]):,} values to hold {int(match[2]):,}."
            raise Wrong("wrong scale", message) from None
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
            raise Wrong("wrong scale", message, pictures)
        raise Wrong(
            "wrong range",
            f"Both should run from 0 to 1 at most. Yours run {span(found[0])}, and "
            f"{span(found[1])}.",
            pictures,
        )


def pair_domains(trial: Trial) -> None:
    for counts in ((7, 30), (20, 20), (30, 7)):
        pairs = take(trial.call(trial.numbers(counts[0]), trial.numbers(counts[1], 1000)), 900)
        if len(pairs) <= 900:
            mistake = "cut to the shorter" if len(pairs) == min(counts) else "not endless"
            raise Wrong(
                mistake,
                f"Domains of {counts[0]} and {counts[1]} gave {len(pairs)} pairs, and stopped. "
                "`zip` ends when either side does.",
            )
        sides = zip(*(parts(pair, ["a", "b"]) for pair in pairs), strict=True)
        a, b = (joined(side, 0) for side in sides)
        for name, side, count in (("a", a, counts[0]), ("b", b - 1000, counts[1])):
            if not set(side) <= set(range(count)):
                raise Wrong(
                    "wrong elements",
                    f"Each pair should be one of `a`, then one of `b`. In the place of `{name}` "
                    "there is something else.",
                )
            if len(set(side)) < count:
                raise Wrong(
                    "cut to the shorter",
                    f"Only {len(set(side))} of the {count} in `{name}` ever take part. Repeat "
                    "each side before the `zip`.",
                )
        if counts[0] == counts[1] and len(set(zip(a, b, strict=True))) <= counts[0]:
            if np.array_equal(a[:20], range(20)):
                raise Wrong(
                    "not shuffled",
                    "With domains of one length, each element always meets the same partner. "
                    "Shuffle them.",
                )
            raise Wrong(
                "shuffled alike",
                "With domains of one length, each element always meets the same partner: both "
                "are shuffled with one seed, or together after the `zip`.",
            )
