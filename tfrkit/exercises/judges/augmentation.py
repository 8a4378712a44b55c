"""Lesson 05. Answers run inside `Dataset.map`, where Python's own randomness freezes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfrkit._tensorflow import ops_in, tf
from tfrkit.errors import times
from tfrkit.exercises.answers import array, kind_of, parts, same, span
from tfrkit.exercises.trials import Trial, Wrong, photo


def never_varies(trial: Trial, inputs: Sequence[Any], observed: str, *settings: Any) -> Wrong:
    """For an answer that always does the same inside `map`. Its graph tells why."""
    tensors = list(map(tf.constant, inputs))
    traced = tf.function(lambda *tensors: trial.answer(*tensors, *settings))
    ops = ops_in(traced.get_concrete_function(*tensors).graph)
    if any(op.startswith("Random") for op in ops):
        return Wrong(
            "draw has no effect",
            f"{observed} It draws a random number, but every draw leads to the same result. Check "
            "the range of the draw, and how you use it.",
        )
    if any(op.startswith("StatelessRandom") for op in ops):
        cause = "A stateless random op always gives the same result for the same seed."
        return Wrong("fixed seed", f"{observed} {cause}")
    if _varies_outside_map(trial, [*tensors, *settings]):
        cause = "Inside `map`, Python and NumPy run only once, during tracing. Use `tf.random`."
        return Wrong("frozen draw", f"{observed} {cause}")
    return Wrong("never random", f"{observed} It runs no op from `tf.random`.")


def _varies_outside_map(trial: Trial, arguments: Sequence[Any]) -> bool:
    def result() -> list[bytes]:
        return [array(x).tobytes() for x in tf.nest.flatten(trial.call(*arguments))]

    first = result()
    return any(result() != first for _ in range(40))


def flipped_apart(flips: np.ndarray, other_flips: np.ndarray, other: str, pictures: Any) -> Wrong:
    """For pairs of an image and its `other`, in some of which only one was flipped."""
    apart = flips != other_flips
    message = (
        f"In {apart.sum():,} of {len(apart):,} pairs, only one of the image and its {other} was "
        "flipped."
    )
    for name, side in ((other, other_flips), ("image", flips)):
        if not side.any() or side.all():
            message += f" The {name} is {'always' if side.all() else 'never'} flipped."
            return Wrong("flipped apart", message, pictures)
    if apart.all():
        return Wrong("flipped apart", message, pictures)
    return Wrong("two coins", f"{message} One random draw must decide for both.", pictures)


def _pair(number: int, height: int, width: int, scale: int) -> list[np.ndarray]:
    """With a little noise, so that no two pixels are equal and a crop can be found again."""
    pair = [photo(number, height * n, width * n) / 260 for n in (1, scale)]
    return [(x + np.random.default_rng(0).random(x.shape) / 255).astype(np.float32) for x in pair]


def _pairs(results: Sequence[Any]) -> list[list[np.ndarray]]:
    return [list(map(array, parts(result, ["image", "label"]))) for result in results]


def _flips(found: list[np.ndarray], pair: list[np.ndarray]) -> list[bool]:
    """Whether the image was flipped, and whether the label was."""
    flipped = [same(x, stored[:, ::-1]) for x, stored in zip(found, pair, strict=True)]
    if not all(f or same(x, stored) for f, x, stored in zip(flipped, found, pair, strict=True)):
        raise Wrong(
            "not a mirror image",
            "Each image should come back unchanged, or flipped left to right, in the order "
            "`(image, label)`.",
            {"yours": found, "target": [x[:, ::-1] if flipped[0] else x for x in pair]},
        )
    return flipped


def flip_pair(trial: Trial) -> None:
    for pair in (_pair(0, 24, 32, 2), _pair(3, 30, 20, 3)):
        results = _pairs(trial.mapped(pair, 200))
        flips, label_flips = np.array([_flips(found, pair) for found in results]).T
        if (apart := np.flatnonzero(flips != label_flips)).size:
            target = [x[:, ::-1] if flips[apart[0]] else x for x in pair]
            pictures = {"yours": results[apart[0]], "target": target}
            raise flipped_apart(flips, label_flips, "label", pictures)
        if len(set(flips)) == 1:
            message = f"{'All' if flips[0] else 'None'} of 200 pairs were flipped."
            raise never_varies(trial, pair, message)
        if not 60 <= sum(flips) <= 140:
            message = f"{sum(flips)} of 200 pairs were flipped. It should be about half."
            raise Wrong("uneven odds", message)


def _corner(window: np.ndarray, whole: np.ndarray) -> tuple[int, int] | None:
    for top, left in np.argwhere((whole == window[0, 0]).all(axis=-1)).tolist():
        if same(window, whole[top : top + len(window), left : left + len(window)]):
            return top, left
    return None


def _offset_mistake(results: list[list[np.ndarray]], image: np.ndarray, label: np.ndarray) -> str:
    """With one draw, the label's corner follows from the image's."""
    pairs = {
        (_corner(x, image), _corner(y, label)) for x, y in results if x.shape[0] == x.shape[1] > 0
    }
    if all(one == other for one, other in pairs):
        return "offset not scaled"
    return "two draws" if len(dict(pairs)) < len(pairs) else "wrong offset"


def crop_pair(trial: Trial) -> None:
    for height, width, size, scale in ((24, 28, 18, 4), (22, 19, 15, 2)):
        image, label = _pair(scale, height, width, scale)
        corners, results = [], _pairs(trial.mapped([image, label], 300, size, scale))
        for found in results:
            wanted = [(n, n, 3) for n in (size, size * scale)]
            if [x.shape for x in found] != wanted:
                raise Wrong(
                    "wrong size",
                    f"With `size={size}` and `scale={scale}`, the crops should be "
                    f"{' and '.join(map(times, wanted))}. Yours are "
                    f"{' and '.join(times(x.shape) for x in found)}.",
                )
            corner, other = _corner(found[0], image), _corner(found[1], label)
            if corner is None or other is None:
                message = "Each result should be a part of its input, with the pixels unchanged."
                raise Wrong("not a crop", message, {"yours": found, "whole": [image, label]})
            top, left = (n * scale for n in corner)
            if other != (top, left):
                message = (
                    f"The image's crop begins at {corner}, so the label's should begin at "
                    f"{(top, left)}. It begins at {other}."
                )
                target = [found[0], label[top : top + size * scale, left : left + size * scale]]
                mistake = _offset_mistake(results, image, label)
                raise Wrong(mistake, message, {"yours": found, "target": target})
            corners.append(corner)
        if len(set(corners)) == 1:
            message = f"All 300 crops begin at {corners[0]}."
            raise never_varies(trial, [image, label], message, size, scale)
        tops, lefts = np.array(corners).T
        if (np.ptp(tops), np.ptp(lefts)) != (height - size, width - size):
            raise Wrong(
                "part never seen",
                f"In an image of {height}×{width}, a crop can begin in rows 0 to {height - size} "
                f"and columns 0 to {width - size}. Yours use rows {span(tops)} and columns "
                f"{span(lefts)}.",
            )


def brighten(trial: Trial) -> None:
    for count, height, width in ((4, 36, 48), (7, 20, 16)):
        images = np.stack([photo(n, height, width) / np.float32(255) for n in range(count)])
        images[:, 0, :3] = [[0.5], [0], [1]]  # To show the change, and any clipping.
        results = list(map(array, trial.mapped([images], 30)))
        for found in results:
            if found.shape != images.shape:
                message = f"The batch is {kind_of(images)}, and yours is {kind_of(found)}."
                raise Wrong("wrong shape", message)
            change = found[:, :1, :1, :1] - 0.5
            target = np.clip(images + change, 0, 1)
            if not same(np.clip(found, 0, 1), target):
                message = "Every pixel and channel of an image should change by the same amount."
                raise Wrong("not one amount", message, {"yours": found, "target": target})
            if not same(found, target):
                message = f"Your values run {span(found)}. They must stay between 0 and 1."
                raise Wrong("not clipped", message)
        changes = np.array([found[:, 0, 0, 0] - 0.5 for found in results])
        if not np.ptp(changes, axis=0).any():
            raise never_varies(trial, [images], "Thirty batches all got the same changes.")
        if not np.ptp(changes, axis=1).any():
            spread = np.linspace(-0.3, 0.3, count)[:, None, None, None]
            strongest = results[int(np.abs(changes[:, 0]).argmax())]
            raise Wrong(
                "one draw for the batch",
                f"All {count} images of a batch changed by the same amount. Each needs its own "
                "random draw.",
                {"yours": strongest, "target": np.clip(images + spread, 0, 1)},
            )
        if not (-0.301 < changes.min() < -0.2 and 0.2 < changes.max() < 0.301):
            message = f"The changes should run from −0.3 to 0.3. Yours run {span(changes)}."
            raise Wrong("wrong amount", message)
    _require_any_batch_size(trial, images)


def _require_any_batch_size(trial: Trial, images: np.ndarray) -> None:
    """The answer has passed with a known batch size, so only the lack of one can fail it here."""
    try:
        trial.map_over(tf.data.Dataset.from_tensor_slices((images,)).batch(4))
    except (TypeError, ValueError, tf.errors.InvalidArgumentError):
        raise Wrong(
            "batch size assumed",
            "It works only if the batch size is known during tracing. After `batch` it is not, "
            "because the last batch may be short, and `images.shape[0]` is `None`. Use "
            "`tf.shape(images)[0]`.",
        ) from None
