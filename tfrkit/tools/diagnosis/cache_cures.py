"""Where a cache would save the most work: after the last stage, or part of one, that is fixed."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import takewhile

from tfrkit._graphs.effects import HIDDEN, RANDOM
from tfrkit._graphs.stage import BATCHING, Stage
from tfrkit._util.budget import Budget
from tfrkit._util.memory import free_memory
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis import edits, loaders, safety
from tfrkit.tools.diagnosis.cure import REORDERING, Cure, all_conditions, is_worth_trying
from tfrkit.tools.diagnosis.profile import Profile
from tfrkit.tools.diagnosis.rules import Finding, size_text
from tfrkit.tools.diagnosis.sampling import time_dataset
from tfrkit.tools.diagnosis.splitting import split_at_draws


def no_cache(profile: Profile) -> Iterator[Cure]:
    """A cache as late as is provably safe. One that seems safe, or splits a function, is advice."""

    def seems_fixed(stage: Stage) -> bool:
        """Whether it did the same twice, to input that was the same."""
        if stage.op in ("repeat", "random", "sample_from_datasets"):
            return False
        if stage.effects & RANDOM:
            return False
        return profile.varies(stage) is False

    def is_fixed(stage: Stage) -> bool:
        return not stage.effects & HIDDEN and seems_fixed(stage)

    safe, likely = (_place(x, profile.root) for x in (is_fixed, seems_fixed))
    for place in [safe, likely] if safe != likely else [safe]:
        if place:
            yield from _cure(profile, *place)
    if likely and (random := _next_random_map(profile.root, *likely)):
        yield from _cure(profile, *likely, split=random)


def _place(is_fixed: Callable[[Stage], bool], root: Stage) -> tuple[Stage, list[Stage]] | None:
    """Return the last stage that is the same in each epoch, and the maps that could join it."""
    line = [root, *root.before()]
    base = next((x for x in line if x.op != "prefetch" and all(map(is_fixed, x.walk()))), None)
    if not base:
        return None
    later = root.after(base)
    movable = takewhile(lambda x: x.op in REORDERING or (x.op == "map" and is_fixed(x)), later)
    return base, [stage for stage in movable if stage.op == "map"]


def _next_random_map(root: Stage, base: Stage, maps: list[Stage]) -> Stage | None:
    following = next(
        (x for x in root.after(base) if x.op not in REORDERING and x not in maps), None
    )
    is_graph_only = following and following.op == "map" and not following.runs_python
    return following if is_graph_only else None


def _cure(
    profile: Profile, base: Stage, maps: list[Stage], split: Stage | None = None
) -> Iterator[Cure]:
    """Cache `base` and `maps`, and with `split` the part of that map that is not random."""
    root, later = profile.root, profile.root.after(base)
    last = split or (maps[-1] if maps else base)
    # A cache is only kept once a pass has reached its end.
    before_repeat = takewhile(lambda x: x.op != "repeat", later)
    if any(x.op in ("take", "take_while", "zip") for x in before_repeat):
        return
    if any(stage.op == "cache" for stage in later) or base.op == last.op == "cache":
        return
    if not last.inputs and not last.runs_python:
        return  # The data is in memory already.
    parts = _measured_parts(split, profile) if split else None
    if split and not parts:
        return
    cached = [*maps, parts[0]] if parts else maps
    saved = _share_of_later_epochs([*base.walk(), *maps, *([split] if split else [])], profile)
    if not is_worth_trying("no_cache", last, saved, profile):
        return
    if (count := profile.count(base)) is None:
        if base.cardinality != tf.data.INFINITE_CARDINALITY:
            profile.unpaid.append("A cache was not tried: the data could not be counted in time.")
        return
    size = count * profile.samples[(cached[-1] if cached else base).number].bytes_each
    if size > free_memory() / 2:
        profile.unpaid.append(f"A cache was not tried: it would take {size_text(size)}.")
        return

    cache = edits.new("cache")

    def without_the_cached(root: Stage) -> Stage:
        if split and parts:
            root = root.changed(split.number, lambda x: replace(parts[1], inputs=x.inputs))
        return root.without([stage for stage in maps if not stage.loader])

    def apply(root: Stage) -> Stage:
        return edits.insert_after(without_the_cached(root).without(maps), base, *cached, cache)

    def after_the_loader(root: Stage) -> Stage:
        own = [stage for stage in cached if not stage.loader]
        return _after_loader(without_the_cached(root), base, [*own, cache], count)

    work = f"in {last.label}, before its first random step" if split else f"up to {last.label}"
    message = f"Every epoch repeats the work {work}. A cache of it takes about {size_text(size)}."
    if split:
        advice = "Split the function before its first random step, and cache the first half."
    else:
        advice = f"Put a cache after {last.label}."
    if any(stage.reshuffles for stage in root.walk()):
        advice += " Shuffle the examples after the cache."
    unproved = list(safety.for_reusing_results([*base.walk(), *maps]))
    conditions = all_conditions(
        root,
        later,
        ["every random step comes after the cache"] * bool(split),
        unproved,
        safety.for_regrouping(last, root),
    )
    first = later[0] if cached else None
    in_chain = None if split or unproved else after_the_loader if base.loader else apply
    finding = Finding("no_cache", last, message, advice)
    yield Cure(finding, apply, first, last, later, conditions, in_chain)


def _measured_parts(stage: Stage, profile: Profile) -> tuple[Stage, Stage] | None:
    """Split a map, and give the profile a sample of the first part's output."""
    parts = split_at_draws(stage)
    if parts is None:
        return None
    inputs = profile.samples[stage.inputs[0].number].dataset
    timing = time_dataset(parts[0].on(inputs), 0.01, Budget(profile.budget.seconds / 4))
    if timing.sample is None:
        return None
    profile.samples[parts[0].number] = timing.sample
    return parts


def _share_of_later_epochs(stages: list[Stage], profile: Profile) -> float:
    """Work that lies before one of the user's caches is done only in the first epoch."""
    caches = [stage for stage in profile.root.walk() if stage.op == "cache"]
    done_once = {stage.number for cache in caches for stage in cache.walk()}
    shares = {number: x for number, x in profile.shares.items() if number not in done_once}
    return sum(shares.get(stage.number, 0) for stage in stages) / (sum(shares.values()) or 1)


def _after_loader(root: Stage, member: Stage, stages: list[Stage], count: int) -> Stage:
    """The cache would freeze the loader's shuffle, so another one follows it."""
    end = loaders.last_stage(root, member)
    inner = list(end.walk())
    if not any(stage.reshuffles for stage in inner):
        return edits.insert_after(root, end, *stages)
    batch = next((stage for stage in inner if stage.op in BATCHING), None)
    if batch or not any(stage.reshuffles for stage in root.after(end)):
        stages = [*stages, edits.new("shuffle", buffer_size=count)]
    if batch:
        return edits.insert_before(root, batch, *stages)
    return edits.insert_after(root, end, *stages)
