"""One pattern given as both image and target: are they moved apart, or is a mask blended?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tfrkit.bench.diagnosis import edits, loaders
from tfrkit.bench.diagnosis.effects import Effect
from tfrkit.bench.diagnosis.experiments import stand_ins
from tfrkit.bench.diagnosis.experiments.images import are_masks, blended_share, fit, pattern
from tfrkit.bench.diagnosis.experiments.lab import Lab
from tfrkit.bench.diagnosis.experiments.miniature import Watch, maps_of, watch
from tfrkit.bench.diagnosis.experiments.outcomes import (
    Fix,
    Mistake,
    NotReached,
    Outcomes,
    Rewrite,
    Sound,
    on_both,
)
from tfrkit.bench.diagnosis.pipeline import Stage
from tfrkit.bench.diagnosis.rules import Picture, Strip

_POOR_FIT, _GOOD_FIT, _SHOWN = 0.3, 0.6, 5
_LEAST_WRONG, _LEAST_WRONG_SHARE = 3, 0.05
_PASSES_FOR_A_RACE = 6
_NEAREST = 'with method="nearest" for the mask'


@dataclass(frozen=True)
class _Pattern:
    """Paints an image with the pattern, in its own darkest and brightest colour."""

    waves: float

    def __call__(self, image: np.ndarray) -> np.ndarray:
        pixels = image.reshape(-1, image.shape[-1])
        channel = pixels[:, pixels[:: len(pixels) // 1000 + 1].astype(float).std(axis=0).argmax()]
        blobs = pattern(*image.shape[:2], self.waves)[..., None]
        return np.where(blobs, pixels[channel.argmax()], pixels[channel.argmin()])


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
    reported = set()
    for root in lab.roots:
        real = watch(lab, root)
        if len(real.outputs) < 2 or not real.originals:
            continue
        names = list(real.outputs)
        image = next((name for name in names if not are_masks(real.outputs[name])), names[0])
        for target in [name for name in names if name != image]:
            for outcome in _compare(lab, root, real, image, target):
                # One function may serve both datasets.
                key = getattr(outcome, "rule", outcome), getattr(outcome, "stage", root).python
                if key not in reported:
                    reported.add(key)
                    yield outcome


def _compare(lab: Lab, root: Stage, real: Watch, image: str, target: str) -> Outcomes:
    has_stored_mask = len(real.originals) > 1 and any(map(are_masks, real.originals))
    is_pair = _is_pair(root, real, image, target, has_stored_mask)
    if is_pair is False:
        return
    may_race = bool(_racing_maps(root))
    painted, fits = _painted(lab, root, real, image, target, _PASSES_FOR_A_RACE if may_race else 1)
    wrong = np.flatnonzero(fits < _POOR_FIT)
    total = int(np.sum(~np.isnan(fits)))
    if len(wrong) >= max(_LEAST_WRONG, 0 if may_race else _LEAST_WRONG_SHARE * total):
        seen = f"Given one pattern as both, {len(wrong)} of {total} pairs no longer matched."
        # A U-Net without padding has a smaller target, cut from the middle.
        shapes = {painted.outputs[name][0].shape[:2] for name in (image, target)}
        is_cut_to_size = len(shapes) > 1 and not _random_maps(lab, root)
        picture = _pair_picture(
            "An image and its target are moved apart", painted, image, target, wrong
        )
        yield _moved_apart(
            lab, root, image, target, seen, bool(is_pair) and not is_cut_to_size, picture
        )
    elif is_pair and len(wrong := _flipped_apart(real, image, target)):
        total = len(real.outputs[image])
        seen = (
            f"In {len(wrong)} of {total} real pairs, the target fits only when flipped or turned."
        )
        picture = _pair_picture(
            "An image and its target are moved apart", real, image, target, wrong
        )
        yield _moved_apart(lab, root, image, target, seen, True, picture)
    elif is_pair and may_race:
        seen = (
            f"All {total} pairs matched this time, but random ops that share a seed agree only if "
            "no call overtakes another."
        )
        yield _moved_apart(lab, root, image, target, seen, False, None)
    elif is_pair and total >= _LEAST_WRONG:
        yield Sound(f"Given one pattern, {image} and {target} stayed aligned in {total} pairs.")
    elif is_pair:
        raise NotReached(f"{image} or {target} was blank in nearly every example")
    if has_stored_mask and not _is_colour(real.outputs[target]):
        yield from _blended(lab, root, painted, real, image, target)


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
    is_joined = any(stage.op == "zip" and not stage.loader for stage in root.walk())
    if len(stored) == 2 and belong_together(*stored):
        return None if is_joined and all(map(np.array_equal, *stored)) else True
    if is_joined or not is_target or len(real.outputs) > 2:
        return False
    differ_in_shape = real.outputs[image][0].shape != real.outputs[target][0].shape
    return True if differ_in_shape and len(stored) == 2 else None


def _painted(
    lab: Lab, root: Stage, real: Watch, image: str, target: str, passes: int
) -> tuple[Watch, np.ndarray]:
    """Return a run on the pattern, and each pair's fit. Small crops need a finer pattern."""
    side = min(min(real.outputs[name][0].shape[:2]) for name in (image, target))
    for zoom in (1, 4, 16):
        painted = watch(lab, root, _Pattern(zoom * float(np.clip(side / 10, 1.5, 4))), passes)
        fits = np.array(list(map(fit, painted.outputs[image], painted.outputs[target])))
        if np.isnan(fits).mean() < 0.5:
            break
    return painted, fits


def _flipped_apart(real: Watch, image: str, target: str) -> np.ndarray:
    """Python that loads and augments in one call never sees the pattern, so look at its results."""
    wrong = []
    for index, pair in enumerate(zip(real.outputs[image], real.outputs[target], strict=True)):
        as_it_is = fit(*pair)
        if as_it_is < _POOR_FIT and any(fit(pair[0], x) > _GOOD_FIT for x in _turned(pair[1])):
            wrong.append(index)
    is_enough = len(wrong) >= max(_LEAST_WRONG, 2 * _LEAST_WRONG_SHARE * len(real.outputs[image]))
    return np.array(wrong if is_enough else [], int)


def _turned(image: np.ndarray) -> Iterator[np.ndarray]:
    for turns in range(4):
        yield np.rot90(image, turns)
        yield np.rot90(image, turns)[:, ::-1]


def _random_maps(lab: Lab, root: Stage) -> list[Stage]:
    return [x for x in maps_of(root) if stand_ins.draws_in(x) or lab.varies(x)]


def _racing_maps(root: Stage) -> list[Stage]:
    """Return the parallel maps in which two random ops follow the same sequence."""
    maps = [x for x in maps_of(root) if x.arguments.get("num_parallel_calls", 1) != 1]
    return [x for x in maps if Effect.RESEEDED not in x.effects and stand_ins.has_twin_draws(x)]


def _moved_apart(
    lab: Lab,
    root: Stage,
    image: str,
    target: str,
    seen: str,
    is_sure: bool,
    picture: Picture | None,
) -> Mistake:
    maps = _random_maps(lab, root)
    stage = (_racing_maps(root) or maps or maps_of(root) or [lab.line(root)[-1]])[-1]
    if is_sure:
        message = f"{image} and its target, {target}, are moved differently. {seen}"
    else:
        message = f"Must {image} and {target} stay aligned? {seen}"
    fixes: list[Fix] = []
    if stage in _racing_maps(root):
        fixes.append(
            on_both(edits.with_arguments, stage, num_parallel_calls=None, deterministic=None)
        )
    change = "drawing one seed, and passing it to tf.image.stateless_random_* for image and target"
    fixes += [stand_ins.fix(x, change, stand_ins.with_one_new_seed) for x in reversed(maps)]
    by_hand = Rewrite("applying each crop, flip and rotation to image and target, with one draw")
    return Mistake("misaligned_target", stage, message, fixes, by_hand, not is_sure, picture)


def _blended(
    lab: Lab, root: Stage, painted: Watch, real: Watch, image: str, target: str
) -> Outcomes:
    shares = np.array([blended_share(mask) for mask in painted.outputs[target]])
    shares = shares[[np.ptp(mask.astype(float)) > 0 for mask in painted.outputs[target]]]
    if not len(shares):
        return
    if np.mean(shares > 0) < 0.5:
        yield Sound(f"The classes of the mask {target} were not blended.")
        return
    values = len(np.unique(painted.outputs[target][0]))
    message = (
        f"The mask {target} is interpolated. Given a mask of two classes, {shares.mean():.1%} of "
        f"its pixels got a value between them, and it came out with {values:,} values. Those are "
        "no class, or the wrong one."
    )
    # Of the two sides of a zip, the mask's usually comes last.
    maps = [stage for stage in reversed(maps_of(root)) if stand_ins.interpolates(stage)]
    fixes = [_without_interpolation(stage) for stage in maps]
    if len(maps) > 1:
        fixes.append(_all_of(list(fixes)))
    stage = (maps or maps_of(root) or [root])[0]
    picture = _pair_picture("A mask's classes are blended", painted, image, target, range(_SHOWN))
    yield Mistake("blended_mask", stage, message, fixes, Rewrite(_NEAREST), picture=picture)


def _without_interpolation(stage: Stage) -> Fix:
    fix = stand_ins.fix(stage, _NEAREST, stand_ins.with_nearest)

    def in_loader(root: Stage, is_validation: bool) -> Stage:
        return loaders.with_arguments(fix(root, is_validation), stage, interpolation="nearest")

    return in_loader


def _all_of(fixes: list[Fix]) -> Fix:
    def fix_all(root: Stage, is_validation: bool) -> Stage:
        for fix in fixes:
            root = fix(root, is_validation)
        return root

    return fix_all


def _pair_picture(
    title: str, run: Watch, image: str, target: str, examples: Sequence[int] | np.ndarray
) -> Picture:
    shown = [index for index in examples if index < len(run.outputs[image])][:_SHOWN]
    return Picture(title, [Strip(x, [run.outputs[x][i] for i in shown]) for x in (image, target)])
