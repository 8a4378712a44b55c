"""The speed cures that may suit a pipeline, each as an edit of its stages."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, takewhile
from typing import Any

import psutil

from tfrkit._tensorflow import tf
from tfrkit.bench.diagnosis import adapter, safety
from tfrkit.bench.diagnosis.effects import HIDDEN, RANDOM
from tfrkit.bench.diagnosis.pipeline import CUTTING, Stage
from tfrkit.bench.diagnosis.profile import Profile
from tfrkit.bench.diagnosis.rules import Finding, size_text

AUTOTUNE = tf.data.AUTOTUNE
ADDED = -1
"""The number of any stage that a cure adds."""
_WORTH_TRYING = 0.1
"""The least share of the time that a cure must concern."""
_REORDERING = ("assert_cardinality", "prefetch", "repeat", "shuffle")
"""A map without randomness gives the same elements before and after these."""
_ANY_SIZE = ("DecodeJpeg", "DecodePng", "DecodeImage", "DecodeAndCropJpeg", "DecodeGif", "ReadFile")
_TOO_QUICK_TO_WAIT_FOR = 2e-4
_BLOCK, _OPEN_FILES, _MOST_CORES = 256, 4, 4096


@dataclass(frozen=True)
class Cure:
    finding: Finding
    apply: Callable[[Stage], Stage]
    first: Stage | None
    last: Stage
    """The ends of the part that it changes. No `first` if it only adds a cache or a prefetch."""
    rebuilt: Sequence[Stage]
    """The stages that it makes anew."""
    conditions: Sequence[str]
    """What must be true for it to be safe, although the graph does not show it."""
    changes_order: bool = False


def _conditions(root: Stage, rebuilt: Sequence[Stage], *own: Iterable[str]) -> list[str]:
    """A cure's own conditions and that for rebuilding, each once."""
    return list(dict.fromkeys(chain(*own, safety.for_rebuilding(rebuilt, root))))


def with_cures(root: Stage, cures: Sequence[Cure]) -> tf.data.Dataset:
    """The cured pipeline. Up to the first stage that a cure changes, it is the user's own."""
    rebuilt = {stage.number for cure in cures for stage in cure.rebuilt}
    kept = {stage.number: stage.original for stage in root.walk() if stage.number not in rebuilt}
    for cure in cures:
        root = cure.apply(root)
    return root.build(kept)


def find_cures(profile: Profile) -> list[Cure]:
    """In the order in which they can be applied, one after another."""
    stages = list(profile.root.walk())
    cures = list(no_cache(profile))
    for rule in (map_before_batch, serial_map, serial_shards):
        cures += [cure for stage in stages for cure in rule(stage, profile)]
    return cures + list(no_prefetch(profile))


def python_in_map(profile: Profile) -> Iterator[Finding]:
    """Only the user can cure this one."""
    for stage in profile.root.walk():
        share = profile.shares[stage.number]
        if stage.runs_python and stage.inputs and share >= _WORTH_TRYING:
            message = (
                f"{stage.name} calls Python, and takes {share:.0%} of the time. Only one thread "
                "can run Python code at once, and each call has a large overhead."
            )
            fix = "Write it with TensorFlow ops, or call it once for each batch."
            yield Finding("python_in_map", stage.number, message, fix)


def serial_map(stage: Stage, profile: Profile) -> Iterator[Cure]:
    if (
        stage.op != "map"
        or not _is_serial(stage)
        or not profile.shares[stage.number] >= _WORTH_TRYING
    ):
        return
    message = f"{stage.name} handles one element at a time."
    fix = f".{stage.name[:-1]}, num_parallel_calls=tf.data.AUTOTUNE)"
    finding = Finding("serial_map", stage.number, message, fix)
    yield _parallel_cure(finding, stage, _parallel, profile.root)


def serial_shards(stage: Stage, profile: Profile) -> Iterator[Cure]:
    if stage.op not in ("flat_map", "interleave") or not _is_serial(stage):
        return
    if stage.inputs[0].cardinality == 1 or not profile.shares[stage.number] >= _WORTH_TRYING:
        return
    message = f"{stage.name} reads from one of its inputs at a time."
    if stage.op == "interleave":
        # With AUTOTUNE, the default is a shorter cycle, which gives another order.
        cycle_length = int(stage.arguments["cycle_length"])
        if cycle_length == AUTOTUNE:
            cycle_length = _serial_cycle_length()
        arguments = f"cycle_length={cycle_length}"
        if (block_length := int(stage.arguments["block_length"])) != 1:
            arguments += f", block_length={block_length}"
        fix = f".{stage.name[:-1]}, {arguments}, num_parallel_calls=tf.data.AUTOTUNE)"
    else:
        # Reading several files at once changes the order, which only a shuffle makes harmless.
        later = [x.op for x in profile.root.after(stage)]
        if "shuffle" not in later or set(later) & {*CUTTING, "zip", "enumerate", "scan", "window"}:
            return
        if "batch" in later[: later.index("shuffle")] or stage.inputs[0].spec != tf.TensorSpec(
            [], tf.string
        ):
            return
        cycle_length = _OPEN_FILES
        message += " Reading several changes the order in which the shuffle gets them."
        fix = f".interleave({stage.name[9:-1]}, {_OPEN_FILES}, num_parallel_calls=tf.data.AUTOTUNE)"
    if not stage.name.startswith(stage.op):
        fix = f"tf.data.{stage.name}(files, num_parallel_reads={_OPEN_FILES})"
    finding = Finding("serial_shards", stage.number, message, fix)
    edit = partial(_interleaved, cycle_length=cycle_length)
    cure = _parallel_cure(finding, stage, edit, profile.root)
    if stage.op == "flat_map":
        conditions = ["nothing depends on the order of the records", *cure.conditions]
        cure = replace(cure, conditions=conditions, changes_order=True)
    yield cure


def _parallel_cure(
    finding: Finding, stage: Stage, edit: Callable[[Stage], Stage], root: Stage
) -> Cure:
    rebuilt = [stage, *root.after(stage)]
    conditions = _conditions(root, rebuilt, safety.for_parallel_calls(stage, root))
    return Cure(finding, lambda x: x.changed(stage.number, edit), stage, stage, rebuilt, conditions)


def _serial_cycle_length() -> int:
    """How many inputs a serial `interleave` opens by default, on this machine."""
    numbers = tf.data.Dataset.range(_MOST_CORES)
    each_twice = numbers.interleave(lambda number: tf.data.Dataset.from_tensors(number).repeat(2))
    seen = set()
    for number in each_twice.as_numpy_iterator():
        if number in seen:
            break
        seen.add(number)
    return len(seen)


def _is_serial(stage: Stage) -> bool:
    return stage.arguments.get("num_parallel_calls", 1) == 1


def _parallel(stage: Stage) -> Stage:
    return stage.with_arguments(num_parallel_calls=AUTOTUNE, deterministic=True)


def _interleaved(stage: Stage, cycle_length: int) -> Stage:
    return _parallel(replace(stage, op="interleave").with_arguments(cycle_length=cycle_length))


def map_before_batch(batch: Stage, profile: Profile) -> Iterator[Cure]:
    if batch.op != "batch" or batch.arguments["batch_size"] == 1:
        return
    examples = takewhile(
        lambda x: x.op in (*_REORDERING, *CUTTING, "cache", "filter", "map"), batch.before()
    )
    maps: list[Stage] = []
    for stage in examples:
        if stage.op == "map" and _can_vectorize(stage, profile):
            maps.insert(0, stage)
        elif maps and stage.op not in _REORDERING:
            break
    if not maps or sum(profile.shares[stage.number] for stage in maps) < 2 * _WORTH_TRYING:
        return
    names = ", ".join(stage.name for stage in maps)
    message = (
        f"{names} is called once for each example, and a call can cost more than its work. Write "
        "it for a whole batch, as with tf.io.parse_example in place of parse_single_example."
    )
    calls = "".join(f".map({stage.name[4:-1]}_batch)" for stage in maps)
    if _can_follow(batch, maps):
        fix, last = f".{batch.name}{calls}", batch
    else:
        fix, last = f".batch({_BLOCK}){calls}.unbatch()", maps[-1]
    finding = Finding("map_before_batch", maps[-1].number, message, fix)
    root = profile.root
    rebuilt = [maps[0], *root.after(maps[0])]
    conditions = _conditions(
        root,
        rebuilt,
        safety.for_reusing_results(maps),
        safety.for_reading_ahead(maps[0].inputs[0], root),
        safety.for_regrouping(maps[0], root),
    )
    apply = partial(_vectorized, maps=maps, batch=batch)
    yield Cure(finding, apply, maps[0], last, rebuilt, conditions)


def _can_vectorize(stage: Stage, profile: Profile) -> bool:
    specs = tf.nest.flatten([stage.inputs[0].spec, stage.spec])
    is_fixed = all(isinstance(x, tf.TensorSpec) and x.shape.is_fully_defined() for x in specs)
    if not is_fixed or stage.runs_python or stage.ops.intersection(_ANY_SIZE):
        return False
    return profile.varies(stage) is False


def _can_follow(batch: Stage, maps: list[Stage]) -> bool:
    """Whether the maps can move to the other side of the batch."""
    numbers = {stage.number for stage in maps}
    between = batch.after(maps[0])[:-1]
    return all(x.number in numbers or x.op in (*_REORDERING, *CUTTING) for x in between)


def _vectorized(root: Stage, maps: list[Stage], batch: Stage) -> Stage:
    @tf.autograph.experimental.do_not_convert
    def each(element: Any) -> Any:
        for stage in maps:
            element = adapter.call(stage.arguments["map_func"], element)
        return element

    def vectorized(elements: Any) -> Any:
        with adapter.batched_decode_raw():
            return tf.vectorized_map(each, elements, warn=False)

    def mapped(stage: Stage) -> Stage:
        function = adapter.for_map(vectorized, maps[0].inputs[0].spec)
        return _parallel(Stage(ADDED, "map", "", (stage,), {"map_func": function}))

    def in_blocks(stage: Stage) -> Stage:
        blocks = Stage(ADDED, "batch", "", stage.inputs, {"batch_size": _BLOCK})
        return Stage(ADDED, "unbatch", "", (mapped(blocks),))

    # The batch as it is in this tree, where another cure may have put a cache before it.
    found = next((stage for stage in root.walk() if stage.number == batch.number), None)
    if found and _can_follow(found, maps):
        return root.without(maps).changed(batch.number, mapped)
    return root.without(maps[:-1]).changed(maps[-1].number, in_blocks)


def no_prefetch(profile: Profile) -> Iterator[Cure]:
    def add(stage: Stage) -> Stage:
        return Stage(ADDED, "prefetch", "", (stage,), {"buffer_size": 2})

    root = profile.root
    if sum(profile.seconds.values()) < _TOO_QUICK_TO_WAIT_FOR:
        return
    ending = takewhile(lambda stage: stage.op != "prefetch", [root, *root.before()])
    has_one = any(stage.op == "prefetch" for stage in [root, *root.before()])
    if not has_one or sum(profile.shares[stage.number] for stage in ending) >= 3 * _WORTH_TRYING:
        message = (
            "Nothing prepares the next batch during a training step. Here a pause as long as one "
            "batch takes stood in for the step."
        )
        finding = Finding("no_prefetch", root.number, message, ".prefetch(2)")
        conditions = _conditions(root, [], safety.for_reading_ahead(root, root))
        yield Cure(finding, add, None, root, [], conditions)


def no_cache(profile: Profile) -> Iterator[Cure]:
    """A cache as late as is provably safe. One that seems safe and saves more is advice."""
    if any(stage.op == "cache" for stage in profile.root.walk()):
        return

    def seems_fixed(stage: Stage) -> bool:
        """Whether it did the same twice, to input that was the same."""
        if stage.op in ("repeat", "random", "sample_from_datasets"):
            return False
        if stage.effects & RANDOM:
            return False
        return profile.varies(stage) is False

    def is_fixed(stage: Stage) -> bool:
        return not stage.effects & HIDDEN and seems_fixed(stage)

    safe = list(_cache_after(is_fixed, profile))
    yield from safe
    for cure in _cache_after(seems_fixed, profile):
        if not safe or cure.last is not safe[0].last:
            yield cure


def _cache_after(is_fixed: Callable[[Stage], bool], profile: Profile) -> Iterator[Cure]:
    root = profile.root
    line = [root, *root.before()]
    base = next((x for x in line if x.op != "prefetch" and all(map(is_fixed, x.walk()))), None)
    if not base:
        return
    later = root.after(base)
    movable = takewhile(lambda x: x.op in _REORDERING or (x.op == "map" and is_fixed(x)), later)
    maps = [stage for stage in movable if stage.op == "map"]
    saved = sum(profile.shares[stage.number] for stage in (*base.walk(), *maps))
    # A cache is only kept once a pass has reached its end.
    before_repeat = takewhile(lambda x: x.op != "repeat", later)
    if not saved >= 3 * _WORTH_TRYING or any(
        x.op in ("take", "take_while", "zip") for x in before_repeat
    ):
        return
    last = maps[-1] if maps else base
    if not last.inputs and not last.runs_python:
        return  # The data is in memory already.
    if (count := profile.count(base)) is None:
        if base.cardinality != tf.data.INFINITE_CARDINALITY:
            profile.notes.append("A cache was not tried: the data could not be counted in time.")
        return
    size = count * profile.samples[last.number].bytes_each
    if size > psutil.virtual_memory().available / 2:
        profile.notes.append(f"A cache was not tried: it would take {size_text(size)}.")
        return

    def cached(stage: Stage) -> Stage:
        for step in maps:
            stage = replace(step, inputs=(stage,))
        return Stage(ADDED, "cache", "", (stage,), {"filename": b""})

    message = (
        f"Every epoch repeats the same work up to {last.name}. A cache takes {size_text(size)} of "
        "memory, and saves that work from the second epoch on."
    )
    fix = f".cache() after {last.name}, and before any shuffle, repeat or random step"
    finding = Finding("no_cache", last.number, message, fix)
    conditions = _conditions(
        root,
        later,
        safety.for_reusing_results([*base.walk(), *maps]),
        safety.for_regrouping(last, root),
    )
    yield Cure(
        finding,
        lambda x: x.without(maps).changed(base.number, cached),
        later[0] if maps else None,
        last,
        later,
        conditions,
    )
