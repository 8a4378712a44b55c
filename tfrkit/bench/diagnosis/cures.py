"""The speed cures that may suit a pipeline, each as an edit of its stages."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Any

import psutil

from tfrkit._tensorflow import tf
from tfrkit.bench.diagnosis import adapter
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
_BLOCK, _OPEN_FILES = 256, 4


@dataclass(frozen=True)
class Cure:
    finding: Finding
    apply: Callable[[Stage], Stage]
    first: Stage | None
    last: Stage
    """The ends of the part that it changes. No `first` if it only adds a cache or a prefetch."""
    changes_order: bool = False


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
    if stage.runs_python:
        message += " Its Python code must be safe to call from several threads."
    fix = f".{stage.name[:-1]}, num_parallel_calls=tf.data.AUTOTUNE)"
    finding = Finding("serial_map", stage.number, message, fix)
    yield Cure(finding, lambda root: root.changed(stage.number, _parallel), stage, stage)


def serial_shards(stage: Stage, profile: Profile) -> Iterator[Cure]:
    if stage.op not in ("flat_map", "interleave") or not _is_serial(stage):
        return
    if stage.inputs[0].cardinality == 1 or not profile.shares[stage.number] >= _WORTH_TRYING:
        return
    message = f"{stage.name} reads from one of its inputs at a time."
    fix = f".{stage.name[:-1]}, ..., num_parallel_calls=tf.data.AUTOTUNE)"
    edit = _parallel
    if stage.op == "flat_map":
        # Reading several files at once changes the order, which only a shuffle makes harmless.
        later = [x.op for x in profile.root.after(stage)]
        if "shuffle" not in later or set(later) & {*CUTTING, "zip", "enumerate", "scan", "window"}:
            return
        if "batch" in later[: later.index("shuffle")] or stage.inputs[0].spec != tf.TensorSpec(
            [], tf.string
        ):
            return
        edit = _interleaved
        message += " Reading several changes the order in which the shuffle gets them."
        fix = f".interleave({stage.name[9:-1]}, {_OPEN_FILES}, num_parallel_calls=tf.data.AUTOTUNE)"
    if not stage.name.startswith(stage.op):
        fix = f"tf.data.{stage.name}(files, num_parallel_reads={_OPEN_FILES})"
    finding = Finding("serial_shards", stage.number, message, fix)
    yield Cure(
        finding, lambda root: root.changed(stage.number, edit), stage, stage, stage.op == "flat_map"
    )


def _is_serial(stage: Stage) -> bool:
    return stage.arguments.get("num_parallel_calls", 1) == 1


def _parallel(stage: Stage) -> Stage:
    return stage.with_arguments(num_parallel_calls=AUTOTUNE, deterministic=True)


def _interleaved(stage: Stage) -> Stage:
    return _parallel(replace(stage, op="interleave").with_arguments(cycle_length=_OPEN_FILES))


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
    yield Cure(finding, partial(_vectorized, maps=maps, batch=batch), maps[0], last)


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
        yield Cure(Finding("no_prefetch", root.number, message, ".prefetch(2)"), add, None, root)


def no_cache(profile: Profile) -> Iterator[Cure]:
    root = profile.root
    if any(stage.op == "cache" for stage in root.walk()):
        return

    def is_fixed(stage: Stage) -> bool:
        """Whether it does the same in every epoch, to input that is the same."""
        if stage.op in ("shuffle", "repeat", "random", "sample_from_datasets"):
            return False
        return not any("Shuffle" in op for op in stage.ops) and profile.varies(stage) is False

    chain = [root, *root.before()]
    base = next((x for x in chain if x.op != "prefetch" and all(map(is_fixed, x.walk()))), None)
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
    yield Cure(
        finding,
        lambda x: x.without(maps).changed(base.number, cached),
        later[0] if maps else None,
        last,
    )
