"""Requirements on an answer's random draws inside `Dataset.map`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfrkit._graphs.functions import Node
from tfrkit._graphs.stage import Stage
from tfrkit._graphs.stage_reader import read_pipeline
from tfrkit._util.tensorflow import tf
from tfrkit.exercises.comparisons import same
from tfrkit.exercises.descriptions import first_values
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import Wrong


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
    for output in graph.outputs:
        needed = graph.needed_for([output])
        draws = needed & graph.fresh_draws()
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
    flips: np.ndarray, noun: str, has_own_draws: bool, pictures: dict[str, Any]
) -> None:
    """`flips` has a row for each pair: whether its image was flipped, and whether the other was."""
    apart = flips[:, 0] != flips[:, 1]
    if apart.any():
        image, other = (first_values(side.astype(int), 16) for side in flips.T)
        raise Wrong(
            "flipped apart",
            f"In {apart.sum():,} of {len(flips):,} pairs, only one of the two is flipped (1).\n"
            f"Images: {image}\n{f'{noun.capitalize()}s:':8}{other}",
            measured=(flips.any(axis=0), has_own_draws),
            pictures=pictures,
        )


def require_even_odds(flips: np.ndarray) -> None:
    """A fair coin fails this less than once in a million tries."""
    if abs(flips.mean() - 0.5) > 5.3 * 0.5 / len(flips) ** 0.5:
        found = f"{flips.sum():,} of {len(flips):,} pairs were flipped ({flips.mean():.0%})."
        raise Wrong("uneven odds", found)
