"""One pattern given as both image and target: are they moved apart, or is a mask blended?"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tfrkit._graphs.effects import Effect
from tfrkit._graphs.stage import Stage
from tfrkit._graphs.stage_reader import with_function
from tfrkit._util.arrays import turned
from tfrkit.tools.diagnosis import edits, loaders
from tfrkit.tools.diagnosis.experiments import map_graphs
from tfrkit.tools.diagnosis.experiments.image_measures import (
    are_masks,
    blended_pixels,
    fit,
    pattern,
)
from tfrkit.tools.diagnosis.experiments.lab import Lab, NotReached, Unsuited, own_zips
from tfrkit.tools.diagnosis.experiments.miniature import Watch, maps_of, watch
from tfrkit.tools.diagnosis.rules import (
    SHOWN,
    Finding,
    Illustration,
    Outcomes,
    Sound,
    on_both,
)

_POOR_FIT, _GOOD_FIT, _CLOSE_FIT = 0.3, 0.6, 0.8
_MOST_SEARCHED = 24
_APART = "An image and its target are moved apart"
_LEAST_WRONG, _LEAST_WRONG_SHARE = 3, 0.05
_PASSES_FOR_A_RACE, _LARGE_SIDE = 6, 40


@dataclass(frozen=True)
class _Pattern:
    """Paints an image with the pattern, in its own darkest and brightest colour."""

    waves: float

    def __call__(self, image: np.ndarray) -> np.ndarray:
        pixels = image.reshape(-1, image.shape[-1])
        channel = pixels[:, pixels[:: len(pixels) // 1000 + 1].astype(float).std(axis=0).argmax()]
        blobs = pattern(*image.shape[:2], self.waves)[..., None]
        return np.where(blobs, pixels[channel.argmax()], pixels[channel.argmin()])


class _Pair(NamedTuple):
    """Two entries of a pipeline's elements."""

    lab: Lab
    root: Stage
    image: str
    target: str

    def picture(self, title: str, run: Watch, examples: Iterable[int]) -> Illustration:
        rows = {"image": run.outputs[self.image], "target": run.outputs[self.target]}
        shown = [index for index in examples if index < len(rows["image"])]
        return Illustration(title, {name: [x[i] for i in shown] for name, x in rows.items()})


def belong_together(ones: Sequence[np.ndarray], others: Sequence[np.ndarray]) -> bool:
    """Whether stored images are inputs and targets: masks, or the same scenes in the same order."""
    if are_masks(ones) != are_masks(others) or all(map(np.array_equal, ones, others)):
        return True
    matched = _median([fit(a, b) for a, b in zip(ones, others, strict=False)])
    mismatched = _median([fit(a, b) for a, b in zip(ones, others[1:], strict=False)])
    return matched >= 0.5 and matched > mismatched + 0.2


def _median(fits: list[float]) -> float:
    known = [value for value in fits if not np.isnan(value)]
    return float(np.median(known)) if known else 0


def targets_moved(lab: Lab) -> Outcomes:
    for root in lab.roots:
        real = watch(lab, root)
        if len(real.outputs) < 2 or not real.originals:
            continue
        names = list(real.outputs)
        image = next((name for name in names if not are_masks(real.outputs[name])), names[0])
        for target in [name for name in names if name != image]:
            yield from _compare(lab, root, real, image, target)


def _compare(lab: Lab, root: Stage, real: Watch, image: str, target: str) -> Outcomes:
    has_stored_mask = len(real.originals) > 1 and any(map(are_masks, real.originals))
    is_pair = _is_pair(root, real, image, target, has_stored_mask)
    if is_pair is False:
        return
    pair, may_race = _Pair(lab, root, image, target), bool(_racing_maps(root))
    painted, fits = _painted(pair, real, _PASSES_FOR_A_RACE if may_race else 1)
    wrong = np.flatnonzero(fits < _POOR_FIT)
    total = int(np.sum(~np.isnan(fits)))
    if len(wrong) >= max(_LEAST_WRONG, 0 if may_race else _LEAST_WRONG_SHARE * total):
        seen = f"Given one pattern as both, {len(wrong)} of {total} pairs no longer matched."
        # A U-Net without padding has a smaller target, cut from the middle.
        shapes = {painted.outputs[name][0].shape[:2] for name in (image, target)}
        is_cut_to_size = len(shapes) > 1 and not _random_maps(lab, root)
        is_sure = bool(is_pair) and not is_cut_to_size
        yield from _moved_apart(pair, seen, is_sure, pair.picture(_APART, painted, wrong))
    elif is_pair and (mistakes := list(_real_pairs_apart(pair, real))):
        yield from mistakes
    elif is_pair and may_race:
        seen = (
            f"Given one pattern as both, {total - len(wrong)} of {total} pairs matched this time."
        )
        yield from _moved_apart(pair, seen, False, None)
    elif is_pair and total < _LEAST_WRONG:
        raise Unsuited(f"{image} or {target} was blank in nearly every example")
    elif is_pair and not len(wrong):
        yield Sound(
            f"Given one pattern as both, {image} and {target} matched in {total} pairs of "
            f"{lab.name_of(root)}."
        )
    if has_stored_mask and not _is_colour(real.outputs[target]):
        yield from _blended(pair, painted)


def _is_colour(images: list[np.ndarray]) -> bool:
    return images[0].shape[-1] == 3 and not np.allclose(images[0].sum(axis=-1), 1, atol=1e-3)


def _is_pair(root: Stage, real: Watch, image: str, target: str, has_mask: bool) -> bool | None:
    """Whether the two must stay aligned. Two views, triplets and unpaired domains need not."""
    is_target = image.startswith("[0]") and target.startswith("[1]")
    if has_mask or (is_target and are_masks(real.outputs[target])):
        return True
    stored = real.originals
    if len(stored) == 1 and stored[0][0].shape[1] == 2 * stored[0][0].shape[0]:
        stored = [
            list(halves) for halves in zip(*(np.hsplit(x, 2) for x in stored[0]), strict=True)
        ]
    is_joined = bool(own_zips(root))
    if len(stored) == 2 and belong_together(*stored):
        return None if is_joined and all(map(np.array_equal, *stored)) else True
    if is_joined or not is_target or len(real.outputs) > 2:
        return False
    differ_in_shape = real.outputs[image][0].shape != real.outputs[target][0].shape
    return True if differ_in_shape and len(stored) == 2 else None


def _painted(pair: _Pair, real: Watch, passes: int) -> tuple[Watch, np.ndarray]:
    """Return a run on the pattern, and each pair's fit. Small crops need a finer pattern."""
    lab, root, image, target = pair
    side = min(min(real.outputs[name][0].shape[:2]) for name in (image, target))
    waves = _waves_for(side)
    for zoom in (1, 4, 16):
        painted = watch(lab, root, _Pattern(zoom * waves), passes)
        fits = np.array(list(map(fit, painted.outputs[image], painted.outputs[target])))
        if np.isnan(fits).mean() < 0.5:
            break
    return painted, fits


def _waves_for(side: int) -> float:
    """On a few pixels, some patterns resemble their own mirror image, so choose the least alike."""

    def likeness(waves: float) -> float:
        same, *moved = turned(pattern(side, side, waves)[..., None])
        return max(fit(same, other) for other in moved)

    usual = float(np.clip(side / 10, 1.5, 4))
    return usual if side >= _LARGE_SIDE else min(usual + np.arange(4) / 8, key=likeness)


def _real_pairs_apart(pair: _Pair, real: Watch) -> Outcomes:
    """Python that loads the data never sees the pattern, so the real pairs are looked at too."""
    images, targets = real.outputs[pair.image], real.outputs[pair.target]
    least = max(_LEAST_WRONG, 2 * _LEAST_WRONG_SHARE * len(images))
    poor = [index for index, image in enumerate(images) if fit(image, targets[index]) < _POOR_FIT]

    def fitted_by(others: Callable[[int], Iterable[np.ndarray]], limit: float) -> list[int]:
        return [
            i for i in poor[:_MOST_SEARCHED] if any(fit(images[i], x) > limit for x in others(i))
        ]

    if len(wrong := fitted_by(lambda index: turned(targets[index]), _GOOD_FIT)) >= least:
        seen = f"In {len(wrong)} real pairs, the target fits only when it is flipped or turned."
        yield from _moved_apart(pair, seen, True, pair.picture(_APART, real, wrong))
        return
    is_joined = bool(own_zips(pair.root))  # It has its own test.
    if not is_joined and len(wrong := fitted_by(lambda _: targets, _CLOSE_FIT)) >= least:
        message = f"{len(wrong)} images fit another example's target closely, and their own poorly."
        advice = "Put the images and their targets in the same order."
        picture = pair.picture("Images have other examples' targets", real, wrong)
        source = pair.lab.line(pair.root)[-1]
        yield Finding("misaligned_target", source, message, advice, picture=picture)


def _random_maps(lab: Lab, root: Stage) -> list[Stage]:
    return [x for x in maps_of(root) if map_graphs.draws_in(x) or lab.varies(x)]


def _racing_maps(root: Stage) -> list[Stage]:
    """Return the parallel maps in which two random ops follow the same sequence."""
    maps = [x for x in maps_of(root) if x.arguments.get("num_parallel_calls") not in (None, 1)]
    return [x for x in maps if Effect.RESEEDED not in x.effects and map_graphs.has_twin_draws(x)]


def _alone(lab: Lab, stage: Stage) -> tuple[Watch, np.ndarray]:
    """Give the pattern to this map only, so that the others can neither hide nor cause a fault."""
    alone = replace(stage, inputs=(replace(stage.inputs[0], op="source", inputs=()),))
    with suppress(NotReached):  # It may raise errors that a later stage ignores.
        if stage.number >= 0 and len((real := watch(lab, alone)).outputs) == 2:
            return _painted(_Pair(lab, alone, *real.outputs), real, 1)
    return Watch({}, []), np.zeros(0)


def _moved_apart(pair: _Pair, seen: str, is_sure: bool, picture: Illustration | None) -> Outcomes:
    """Name each map that does it, or else the likeliest stage."""
    lab, root, image, target = pair
    maps, racing, random = maps_of(root), _racing_maps(root), _random_maps(lab, root)
    faulty = [x for x in maps if x in racing or sum(_alone(lab, x)[1] < _POOR_FIT) >= _LEAST_WRONG]
    for stage in faulty or (random or maps or [lab.line(root)[-1]])[-1:]:
        if is_sure:
            message = f"{image} and its target, {target}, are moved apart. {seen}"
        else:
            message = f"Must {image} and {target} stay aligned, unlike two views? {seen}"
        advice, fixes = "Find the step that moves or garbles only one of the two.", []
        if stage in racing:
            message += f" In {stage.name}, ops that share a seed agree only in a serial map."
            advice = "Draw once for both, or run this map without num_parallel_calls."
            serial = {"num_parallel_calls": None, "deterministic": None}
            fixes = [on_both(edits.with_arguments, stage, **serial)]
        elif stage in random and is_sure:
            advice = "Apply each crop, flip and rotation to both, with one draw."
        yield Finding("misaligned_target", stage, message, advice, fixes, not is_sure, picture)


def _blended_shares(run: Watch, target: str) -> np.ndarray:
    masks = [mask for mask in run.outputs.get(target, []) if np.ptp(mask.astype(float)) > 0]
    return np.array([blended_pixels(mask).mean() for mask in masks])


def _blended(pair: _Pair, painted: Watch) -> Outcomes:
    lab, root, _, target = pair
    shares = _blended_shares(painted, target)
    if len(shares) and not shares.any():
        yield Sound(
            f"Given a mask of two classes, {target} had no values between them in "
            f"{lab.name_of(root)}."
        )
    if not len(shares) or np.mean(shares > 0) < 0.5:
        return
    message = (
        f"The mask {target} is interpolated. Given a mask of two classes, {shares.mean():.1%} of "
        "its pixels got a value between them. That is no class, or the wrong one."
    )
    advice = 'Resize and rotate the mask with the method "nearest".'
    masks = painted.outputs[target][:SHOWN]
    rows = {"mask": masks, "blended": list(map(blended_pixels, masks))}
    picture = Illustration("Pixels at the edges are of no class", rows)
    maps = [stage for stage in maps_of(root) if map_graphs.interpolates(stage)]
    fixes = [on_both(_loaded_with_nearest, stage) for stage in reversed(maps) if stage.loader]
    faulty = [x for x in maps if _blended_shares(_alone(lab, x)[0], target).any()]
    # Of the two sides of a zip, the mask's usually comes last.
    for stage in faulty or (maps or maps_of(root) or [root])[-1:]:
        yield Finding("blended_mask", stage, message, advice, fixes, picture=picture)


def _loaded_with_nearest(root: Stage, stage: Stage) -> Stage:
    function: Any = stage.function
    nearest = map_graphs.with_nearest(function)
    root = root.changed(stage.number, lambda found: with_function(found, nearest))
    return loaders.with_arguments(root, stage, interpolation="nearest")
