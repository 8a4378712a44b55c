"""Requirements on an answer's random draws inside `Dataset.map`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfrkit._graphs.functions import Node
from tfrkit._graphs.stage import Stage
from tfrkit._graphs.stage_reader import read_pipeline
from tfrkit._util.tensorflow import tf
from tfrkit.exercises.comparisons import same
from tfrkit.exercises.descriptions import describe, first_values, images_in
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import Wrong

Pair = Sequence[np.ndarray]


def no_variation(
    trial: Trial, mapped: tf.data.Dataset, arguments: Sequence[Any], found: str
) -> Wrong:
    """Return the verdict on an answer that gave the same result for every element."""
    stage = read_pipeline(mapped)
    has_stateless_draws = any(op.startswith("StatelessRandom") for op in stage.ops)
    arguments = [tf.constant(x) if isinstance(x, np.ndarray) else x for x in arguments]
    first = trial.call(*arguments)
    varies_outside_map = any(not same(trial.call(*arguments), first) for _ in range(40))
    if varies_outside_map:
        found += "\nCalled directly, outside `map`, your function does give different results."
    return Wrong("no variation", found, (stage.is_random, has_stateless_draws, varies_outside_map))


def has_separate_draws(dataset: tf.data.Dataset, one: Any, other: Any) -> bool:
    """Whether two parts of an element each depend on a stateful draw that the other does not.

    Two such draws with one seed agree only while one thread runs them, so no sample can be trusted.
    """
    draws = tf.nest.pack_sequence_as(dataset.element_spec, _draws_behind(read_pipeline(dataset)))
    return bool(draws[one] - draws[other]) and bool(draws[other] - draws[one])


def _draws_behind(stage: Stage) -> list[frozenset[Node]]:
    """Return, for each tensor of the stage's elements, the draws that it depends on."""
    earlier = [draws for source in stage.inputs for draws in _draws_behind(source)]
    if stage.op != "map" or stage.function is None:
        tensors = len(tf.nest.flatten(stage.spec))
        return earlier if len(earlier) == tensors else [frozenset()] * tensors
    graph, result = stage.function.graph, []
    fresh = graph.fresh_draws()
    for output in graph.outputs:
        needed = graph.needed_for([output])
        draws = needed & fresh
        for argument, inherited in zip(graph.arguments, earlier, strict=False):
            if argument.node in needed:
                draws |= inherited
        result.append(frozenset(draws))
    return result


def require_one_draw(has_own_draws: bool, noun: str) -> None:
    """Require it of pairs that did come out aligned. `noun` is the image's partner."""
    if has_own_draws:
        raise Wrong(
            "separate draws",
            f"These pairs were aligned, but in the traced graph the image and the {noun} each "
            "depend on a random draw of their own. When `map` runs in parallel, two draws are "
            "made in no fixed order.",
            expected=f"The image and the {noun} stay aligned, in a parallel `map` too.",
        )


def require_flipped_together(
    found: Sequence[Pair], stored: Sequence[Pair], noun: str, observation: str, has_own_draws: bool
) -> np.ndarray:
    """Return which pairs were flipped. `observation` is for pixels that no flip explains."""
    flips = np.array([_flips(x, y, noun, observation) for x, y in zip(found, stored, strict=True)])
    apart = flips[:, 0] != flips[:, 1]
    if apart.any():
        image, other = (first_values(side.astype(int), 16) for side in flips.T)
        first = int(apart.argmax())
        aligned = [x[:, ::-1] if flips[first, 0] else x for x in stored[first]]
        raise Wrong(
            "flipped apart",
            f"In {apart.sum():,} of {len(flips):,} pairs, only one of the two is flipped (1).\n"
            f"Images: {image}\n{f'{noun.capitalize()}s:':8}{other}",
            measured=(flips.any(axis=0), has_own_draws),
            pictures={"expected": images_in(aligned), "yours": images_in(found[first])},
        )
    return flips[:, 0]


def _flips(found: Pair, stored: Pair, noun: str, observation: str) -> list[bool]:
    """Return whether the image was flipped, and whether its partner was."""
    flips = []
    for name, yours, given in zip(("image", noun), found, stored, strict=True):
        flips.append(_is_close(yours, given[:, ::-1]))
        if not (flips[-1] or _is_close(yours, given)):
            raise Wrong(
                observation,
                f"This {name} is neither the given one nor its mirror image: {describe(yours)}",
                measured=found,
                expected=f"This {name}, or its mirror image: {describe(given)}",
                pictures={
                    "input": images_in(stored),
                    "expected": images_in([x[:, ::-1] for x in stored]),
                    "yours": images_in(found),
                },
            )
    return flips


def _is_close(one: np.ndarray, other: np.ndarray) -> bool:
    """As `same`, which is too slow for thousands of images."""
    return one.shape == other.shape and np.abs(one - other).max() < 1e-4


def require_even_odds(flips: np.ndarray) -> None:
    """A fair coin fails this less than once in a million tries."""
    if abs(flips.mean() - 0.5) > 5.3 * 0.5 / len(flips) ** 0.5:
        found = f"{flips.sum():,} of {len(flips):,} pairs were flipped ({flips.mean():.0%})."
        raise Wrong("uneven odds", found)
