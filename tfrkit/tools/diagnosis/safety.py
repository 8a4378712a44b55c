"""Whether a pipeline's graph shows a speed cure to be safe.

Running a few elements can reveal a mistake, but cannot prove that a rewrite is safe. Each function
here returns the conditions that only the user can check, as clauses that follow "only if". A cure
goes into `tuned` if it has none.
"""

from collections.abc import Iterable, Iterator

from tfrkit._graphs.effects import HIDDEN, RANDOM, Effect
from tfrkit._graphs.stage import BATCHING, CUTTING, Stage
from tfrkit.tools.diagnosis.experiments.map_graphs import has_twin_draws


def must_stay_serial(stage: Stage, root: Stage) -> bool:
    """Random ops that share a seed, as for an image and its mask, agree only in a serial map."""
    is_seeded = Effect.SEEDED in stage.effects or stage.changes_variables
    return has_twin_draws(stage) or (is_seeded and _is_joined(stage, root))


def for_parallel_calls(stage: Stage, root: Stage) -> Iterator[str]:
    if Effect.PYTHON in stage.effects:
        yield "its Python code can run in several threads at once, and in any order"
    if Effect.STATE in stage.effects:
        yield "its variables can be used in any order"
    if Effect.SEEDED in stage.effects:
        yield "its seeded random numbers can go to any element"
    yield from for_reading_ahead(stage.inputs[0], root)
    yield from for_regrouping(stage, root)


def for_reading_ahead(source: Stage, root: Stage) -> Iterator[str]:
    """The elements of `source` would be made before they are asked for, and some never used."""
    is_joined = _is_joined(source, root)
    for stage in source.walk():
        if stage.effects & HIDDEN:
            yield f"{stage.name} can run a few elements early"
        elif Effect.SEEDED in stage.effects and is_joined:
            yield f"{stage.name} need not stay in step with the dataset that it is joined to"


def for_reusing_results(stages: Iterable[Stage]) -> Iterator[str]:
    """These stages would run once for all epochs."""
    for stage in stages:
        if stage.effects & HIDDEN:
            yield f"{stage.name} always gives the same results"
        elif stage.effects & RANDOM:
            yield f"{stage.name} need not draw new random numbers"


def for_batching(maps: Iterable[Stage]) -> Iterator[str]:
    for stage in maps:
        if stage.effects & HIDDEN:
            yield from for_reusing_results([stage])
        elif stage.effects & RANDOM:
            yield "each example still gets its own draw (random_crop draws once for a batch)"


def for_regrouping(stage: Stage, root: Stage) -> Iterator[str]:
    """A batch that fails is dropped whole, so what is lost depends on how it was put together."""
    is_batched = False
    for later in [stage, *root.after(stage)]:
        is_batched = is_batched or later.op in BATCHING
        if is_batched and later.op == "ignore_errors":
            yield "no element fails, since ignore_errors could then drop other examples"


def for_rebuilding(stages: Iterable[Stage], root: Stage) -> Iterator[str]:
    """These stages would be made anew, while the user's other datasets keep the old ones."""
    for stage in stages:
        holds_one_draw = stage.op == "cache" and any(x.effects for x in stage.walk())
        follows_a_seed = Effect.SEEDED in stage.effects and _is_joined(stage, root)
        is_unique = holds_one_draw or follows_a_seed or Effect.UNCOPYABLE in stage.effects
        if stage.op in CUTTING or is_unique:
            yield f"you make it in your own code: .tuned cannot copy {stage.name}"
            return


def _is_joined(stage: Stage, root: Stage) -> bool:
    return any(len(later.inputs) > 1 for later in root.after(stage))
