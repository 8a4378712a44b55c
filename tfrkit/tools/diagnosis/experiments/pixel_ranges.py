"""The range of the pixels, at the end of the pipeline and at the model's first weights."""

from contextlib import suppress
from typing import Any

import numpy as np

from tfrkit._graphs.stage import Stage
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis import edits
from tfrkit.tools.diagnosis.experiments.image_measures import range_of, span, thumbnail
from tfrkit.tools.diagnosis.experiments.lab import Lab, NotReached, Unsuited
from tfrkit.tools.diagnosis.experiments.miniature import first_map_where, maps_of, watch
from tfrkit.tools.diagnosis.rules import (
    Finding,
    Illustration,
    Outcomes,
    Sound,
)

_FAINT = 0.025
"""After two scalings, the pixels of an image differ by 1/255, or a few times that."""
_SCALED = 10
_WITH_WEIGHTS = ("Conv2D", "DepthwiseConv2dNative", "MatMul", "BatchMatMulV2", "Einsum")


def range_text(images: list[np.ndarray]) -> str:
    low, high = range_of(images)
    return f"{low:.3g} to {high:.3g}"


def are_faint(images: list[np.ndarray]) -> bool:
    """Whether the pixels hardly differ, by themselves or beside a large offset."""
    spans = [span(image) / max(abs(float(image.mean())), 1) for image in images]
    return 0 < float(np.percentile(spans, 90)) < _FAINT


def have_same_ranges(lab: Lab, other: Lab) -> bool:
    """Whether two versions of the pipelines give pixels of about one size, as far as is known."""
    with suppress(NotReached):
        for root, other_root in zip(lab.roots, other.roots, strict=True):
            both = watch(lab, root).images, watch(other, other_root).images
            if all(both):
                small, large = sorted(np.ptp(range_of(images)) for images in both)
                if large > 3 * small:
                    return False
    return True


def pixel_range(lab: Lab) -> Outcomes:
    for root in lab.roots:
        run = watch(lab, root)
        if not (images := run.images):
            continue
        stored = run.stored or images
        if mistake := _blank(lab, root, stored, images) or _scaled_twice(lab, root, stored, images):
            yield mistake


def _scaled_twice(
    lab: Lab, root: Stage, stored: list[np.ndarray], images: list[np.ndarray]
) -> Finding | None:
    if not are_faint(images) or max(float(np.abs(x).max()) for x in stored) > 255:
        return None
    message = f"The pixels of {len(images)} images ran from only {range_text(images)}."
    shrinkage = np.median([span(x) for x in stored]) / np.median([span(x) for x in images])
    is_sure = bool(shrinkage >= 100) and not are_faint(stored)
    if is_sure:
        message += f" They were stored as {range_text(stored)}, and have been scaled twice."
    else:
        message += " Have they been scaled twice?"
    low, _ = range_of(images)
    rows, scales = {"stored": stored, "delivered": images}, {"delivered": (low, low + 1)}
    picture = Illustration("The delivered images are nearly flat, on a scale of 1", rows, scales)
    stage, advice = first_map_where(lab, root, are_faint), "Scale the pixels only once."
    return Finding("scaled_twice", stage, message, advice, (), not is_sure, picture)


def _is_blank(image: np.ndarray, share: float) -> bool:
    """Whether that share of the pixels have one and the same colour."""
    pixels = thumbnail(image, 48).reshape(-1, image.shape[-1])
    return bool(np.unique(pixels, axis=0, return_counts=True)[1].max() >= share * len(pixels))


def _contrast(images: list[np.ndarray]) -> float:
    """Return the share of all the images' range that a typical one covers."""
    return float(np.median([span(image) for image in images]) / (np.ptp(range_of(images)) or 1))


def _why_blank(root: Stage, stored: list[np.ndarray], images: list[np.ndarray]) -> str:
    if broken := sum(not np.isfinite(image).all() for image in images):
        return f"{broken} of {len(images)} images hold NaN or infinite values."
    blank = sum(_is_blank(image, 0.95) for image in images)
    # Small crops of an image that is mostly background are blank too.
    is_cropped = any("Slice" in x.ops and x.random_ops for x in maps_of(root))
    have_detail = np.mean([_is_blank(image, 0.7) for image in stored]) < 0.2
    if have_detail and blank >= (0.9 if is_cropped else 0.5) * len(images):
        return f"{blank} of {len(images)} images come out blank, but are not stored so."
    if _contrast(stored) > 0.3 and _contrast(images) < 0.05 and not are_faint(images):
        return f"A typical image covers only {_contrast(images):.0%} of the range of them all."
    return ""


def _blank(
    lab: Lab, root: Stage, stored: list[np.ndarray], images: list[np.ndarray]
) -> Finding | None:
    if not (message := _why_blank(root, stored, images)):
        return None
    stage = first_map_where(lab, root, lambda x: _why_blank(root, stored, x))
    message += f" Pixels of {range_text(stored)} have become {range_text(images)}."
    advice = "Check that its limits, amounts, casts and divisors suit the range of its pixels."
    picture = Illustration("The images come out blank", {"stored": stored, "delivered": images})
    return Finding("blank_images", stage, message, advice, picture=picture)


def range_in_the_model(lab: Lab) -> Outcomes:
    images = watch(lab, lab.train).images
    if not images or are_faint(images):
        return
    batch = np.stack([image for image in images[:8] if image.shape == images[0].shape])
    before_weights = lab.remembered(("model", batch.shape[1:], batch.dtype), _start, lab, batch)
    seen = [np.atleast_3d(image) for image in before_weights(tf.constant(batch)).numpy()]
    if not are_faint(seen):
        yield Sound(f"For {len(seen)} images, the model's first weights got {range_text(seen)}.")
        return
    message = (
        f"The model scales its input itself. The pipeline gives {range_text(images)}, so the "
        f"model's first weights get only {range_text(seen)}."
    )
    advice = (
        "Leave the pixels from 0 to 255 in both pipelines, or take the scaling out of the model."
    )
    stage = first_map_where(lab, lab.train, lambda x: np.ptp(range_of(x)) < _SCALED)
    yield Finding("scaled_twice", stage, message, advice)


def _start(lab: Lab, batch: np.ndarray) -> Any:
    """Return the part of the model that comes before its first convolution or dense layer."""
    if len(getattr(lab.model, "inputs", None) or [None]) > 1:
        raise Unsuited("the model has several inputs")
    spec = tf.TensorSpec([None, *batch.shape[1:]], batch.dtype)
    shape = getattr(lab.model, "input_shape", spec.shape)
    axes = [3] if len(shape) == 3 else []  # Grey images without a channel.
    graph = edits.traced(
        lambda x: lab.model(tf.squeeze(x, axes) if axes else x, training=False), spec
    ).graph
    of_input = graph.after([graph.arguments[0].node])
    layer = next((x for x in graph.nodes if x in of_input and x.type in _WITH_WEIGHTS), None)
    if layer is None:
        raise Unsuited("the model has no convolution or dense layer")
    value = layer.inputs[0]
    while value.node.type in ("Pad", "PadV2", "Reshape") and value.node.inputs[0].node in of_input:
        value = value.node.inputs[0]
    start = tf.function(lambda x: graph.run({graph.arguments[0]: x}, [value])[0], autograph=False)
    return start.get_concrete_function(spec)
