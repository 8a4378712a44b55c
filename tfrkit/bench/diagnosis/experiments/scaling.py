"""The range of the pixels: at the end, at the model's first layer, and in the validation data."""

from dataclasses import replace
from typing import Any

import numpy as np

from tfrkit._tensorflow import tf
from tfrkit.bench.diagnosis import adapter, edits
from tfrkit.bench.diagnosis.experiments import stand_ins
from tfrkit.bench.diagnosis.experiments.images import pattern, span
from tfrkit.bench.diagnosis.experiments.lab import Lab
from tfrkit.bench.diagnosis.experiments.miniature import Watch, maps_of, watch
from tfrkit.bench.diagnosis.experiments.outcomes import (
    Fix,
    Mistake,
    NotReached,
    Outcomes,
    Rewrite,
    Sound,
)
from tfrkit.bench.diagnosis.pipeline import Stage
from tfrkit.bench.diagnosis.rules import Picture, Strip

_FAINT, _SHOWN = 0.025, 5
"""After two scalings, the pixels of an image differ by 1/255, or a few times that."""
_WITH_WEIGHTS = ("Conv2D", "DepthwiseConv2dNative", "MatMul", "BatchMatMulV2", "Einsum")


def _images(run: Watch) -> list[np.ndarray]:
    """Return the model's input: the first entry that holds images."""
    return next(iter(run.outputs.values()), [])


def _range_text(images: list[np.ndarray]) -> str:
    return f"{min(float(x.min()) for x in images):.3g} to {max(float(x.max()) for x in images):.3g}"


def _are_faint(images: list[np.ndarray]) -> bool:
    """Whether the pixels hardly differ, by themselves or beside a large offset."""
    spans = [span(image) / max(abs(float(image.mean())), 1) for image in images]
    return 0 < np.percentile(spans, 90) < _FAINT


def _without_a_scaling(root: Stage) -> tuple[Stage, list[Fix]]:
    """Return the last map that scales, and a fix for each scaling, the last one first."""
    scalings = [(x, node) for x in maps_of(root) for node in stand_ins.scalings_in(x)][::-1]
    change = "without its last division of the pixels"
    fixes = [stand_ins.fix(x, change, stand_ins.without_node(node)) for x, node in scalings]
    return (scalings[0][0] if scalings else (maps_of(root) or [root])[-1]), fixes


def pixel_range(lab: Lab) -> Outcomes:
    for root in lab.roots:
        run = watch(lab, root)
        if not (images := _images(run)):
            continue
        stored = run.originals[0] if run.originals else images
        if mistake := _blank(root, stored, images) or _scaled_twice(root, stored, images):
            yield mistake
            return
        if root is lab.train:
            yield Sound(f"The pixels of {len(images)} images run from {_range_text(images)}.")


def _scaled_twice(
    root: Stage, stored: list[np.ndarray], images: list[np.ndarray]
) -> Mistake | None:
    if not _are_faint(images) or max(float(np.abs(x).max()) for x in stored) > 255:
        return None
    message = f"The pixels run from only {_range_text(images)}."
    stage, fixes = _without_a_scaling(root)
    shrinkage = np.median([span(x) for x in stored]) / np.median([span(x) for x in images])
    if shrinkage >= 100 and not _are_faint(stored):
        message += f" They were stored as {_range_text(stored)}, and have been scaled twice."
        is_question = False
    else:
        message += " Have they been scaled twice?"
        is_question = True
    low = min(float(image.min()) for image in images)
    strips = [
        Strip("stored", stored[:_SHOWN]),
        Strip("delivered", images[:_SHOWN], (), (low, low + 1)),
    ]
    picture = Picture("The delivered images are nearly flat, on a scale of 1", strips)
    return Mistake(
        "scaled_twice", stage, message, fixes, Rewrite("scaling only once"), is_question, picture
    )


def _commonest_share(images: list[np.ndarray]) -> float:
    """Return the share of a typical image's values that equal its commonest one."""
    counts = [np.unique(image[..., 0], return_counts=True)[1] for image in images[:16]]
    return float(np.median([x.max() / x.sum() for x in counts]))


def _blank(root: Stage, stored: list[np.ndarray], images: list[np.ndarray]) -> Mistake | None:
    stage = (maps_of(root) or [root])[-1]
    if broken := sum(not np.isfinite(image).all() for image in images):
        message = f"{broken} of {len(images)} images hold NaN or infinite values."
        return Mistake("blank_images", stage, message, by_hand=Rewrite("giving only finite values"))
    before, after = _commonest_share(stored), _commonest_share(images)
    if after < 0.95 or before > 0.7:
        return None
    message = (
        f"The images are nearly blank: {after:.0%} of their pixels have one value, against "
        f"{before:.0%} as stored. They go from {_range_text(stored)} to {_range_text(images)}. "
        "That happens when they are clipped or cast for another range than they have."
    )
    strips = [Strip("stored", stored[:_SHOWN]), Strip("delivered", images[:_SHOWN])]
    by_hand = Rewrite("clipping and casting for the range that the pixels have there")
    picture = Picture("The images come out blank", strips)
    return Mistake("blank_images", stage, message, (), by_hand, picture=picture)


def range_in_the_model(lab: Lab) -> Outcomes:
    images = _images(watch(lab, lab.train))
    if not hasattr(lab.model, "train_step") or not images or _are_faint(images):
        return
    batch = np.stack([image for image in images[:8] if image.shape == images[0].shape])
    before_weights = lab.remembered(
        ("model", batch.shape[1:], batch.dtype), lambda: _start(lab, batch)
    )
    seen = [np.atleast_3d(image) for image in before_weights(batch).numpy()]
    if not _are_faint(seen):
        yield Sound(f"The model's first weights get values from {_range_text(seen)}.")
        return
    message = (
        f"The model scales its input itself. The pipeline gives {_range_text(images)}, so the "
        f"model's first weights get only {_range_text(seen)}."
    )
    stage, fixes = _without_a_scaling(lab.train)
    yield Mistake(
        "scaled_twice", stage, message, fixes, Rewrite("leaving the pixels from 0 to 255")
    )


def _start(lab: Lab, batch: np.ndarray) -> Any:
    """Return the part of the model that comes before its first convolution or dense layer."""
    if len(getattr(lab.model, "inputs", None) or [None]) > 1:
        raise NotReached("the model has several inputs")
    spec = tf.TensorSpec([None, *batch.shape[1:]], batch.dtype)
    shape = getattr(lab.model, "input_shape", spec.shape)
    axes = [3] if len(shape) == 3 else []  # Grey images without a channel.
    call = adapter.for_map(
        lambda x: lab.model(tf.squeeze(x, axes) if axes else x, training=False), spec
    )
    graph = adapter.trace(call, spec).graph
    of_input = graph.after([graph.arguments[0].node])
    layer = next((x for x in graph.nodes if x in of_input and x.type in _WITH_WEIGHTS), None)
    if layer is None:
        raise NotReached("the model has no convolution or dense layer")
    value = layer.inputs[0]
    while value.node.type in ("Pad", "PadV2", "Reshape") and value.node.inputs[0].node in of_input:
        value = value.node.inputs[0]
    return tf.function(lambda x: graph.run({graph.arguments[0]: x}, [value])[0], autograph=False)


def _two_greys(image: np.ndarray) -> np.ndarray:
    """Paint a quarter and three quarters of the range that the image seems to be stored in."""
    if image.min() < -0.05:
        low, high = -1, 1
    else:
        low, high = 0, (256 if image.dtype.kind in "iu" or image.max() > 2 else 1)
    shares = np.where(pattern(*image.shape[:2], 2), 0.75, 0.25)[..., None]
    return np.broadcast_to(low + shares * (high - low), image.shape)


def ranges_of_both(lab: Lab) -> Outcomes:
    """The same two greys go through both, since real images differ, and are augmented."""
    if lab.validation is None:
        return
    real = [_images(watch(lab, root)) for root in lab.roots]
    if not all(real) or any(map(_are_faint, real)):
        return
    trained, held_out = (
        np.array(
            [
                np.percentile(x.astype(float), [35, 80])
                for x in _images(watch(lab, root, _two_greys))
            ]
        )
        for root in lab.roots
    )
    lowest, highest = np.percentile(trained, [10, 90], axis=0)
    greys = np.median(held_out, axis=0)
    contrast = min(np.ptp(np.median(trained, axis=0)), np.ptp(greys))
    gap = np.maximum(lowest - greys, greys - highest).max()
    ends = np.array(
        [[min(x.min() for x in images), max(x.max() for x in images)] for images in real], float
    )
    real_gap = np.abs(ends[0] - ends[1]).max() / (np.ptp(ends, axis=1).min() or 1)
    if gap <= 0.4 * contrast or real_gap <= 0.2:
        yield Sound(f"The validation pixels, {_range_text(real[1])}, are scaled as in training.")
        return
    message = (
        f"The training pixels run from {_range_text(real[0])}, but the validation pixels from "
        f"{_range_text(real[1])}. Two greys that become {_pair_text(np.median(trained, axis=0))} in "
        f"training become {_pair_text(greys)} here."
    )
    scale = float(ends[0][0]), float(ends[0][1])
    strips = [
        Strip(x, images[:_SHOWN], (), scale)
        for x, images in zip(("train", "validation"), real, strict=True)
    ]
    picture = Picture("Both datasets, drawn on the scale of the training images", strips)
    by_hand = "scale the validation images with the same function as the training images"
    fixes = _with_the_training_scale(lab)
    yield Mistake("validation_scaling", lab.validation, message, fixes, by_hand, picture=picture)


def _pair_text(greys: np.ndarray) -> str:
    return f"{greys[0]:.3g} and {greys[1]:.3g}"


def _with_the_training_scale(lab: Lab) -> list[Fix]:
    """Return a fix for each of the training maps that is not random: to call it on both."""

    def also_on_validation(stage: Stage) -> Fix:
        def fix(root: Stage, is_validation: bool) -> Stage:
            if not is_validation:
                return root
            function: Any = stage.function
            line = [x for x in lab.line(root) if x.op != "prefetch" or x.loader]
            places = [x for x in line if lab.is_batched(x) == lab.is_batched(stage)]
            place = places[0] if places and not _is_inside_loader(root, places[0]) else line[0]
            copy = adapter.with_function(stage, adapter.trace(function.python, place.spec))
            return edits.insert_after(root, place, replace(copy, number=edits.new("map").number))

        return fix

    own = [x for x in maps_of(lab.train) if not x.loader and not lab.varies(x)]
    used = [stage.python for stage in maps_of(lab.validation or lab.train)]
    return [also_on_validation(stage) for stage in reversed(own) if stage.python not in used]


def _is_inside_loader(root: Stage, stage: Stage) -> bool:
    return any(later.loader for later in root.after(stage))
