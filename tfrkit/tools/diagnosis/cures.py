"""The speed cures that may suit a pipeline, each as an edit of its stages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

from tfrkit._graphs import adapter
from tfrkit._graphs.stage import CUTTING, READING, Stage
from tfrkit._util.budget import Budget
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis import edits, safety
from tfrkit.tools.diagnosis.cache_cures import no_cache
from tfrkit.tools.diagnosis.cure import REORDERING, Cure, all_conditions, is_large, is_worth_trying
from tfrkit.tools.diagnosis.profile import Profile
from tfrkit.tools.diagnosis.reading import read
from tfrkit.tools.diagnosis.rules import Finding
from tfrkit.tools.diagnosis.sampling import alone, window_length

AUTOTUNE = tf.data.AUTOTUNE
_ANY_SIZE = ("DecodeJpeg", "DecodePng", "DecodeImage", "DecodeAndCropJpeg", "DecodeGif", "ReadFile")
_IN_PARALLEL = "Give it num_parallel_calls=tf.data.AUTOTUNE."
_TOO_QUICK_TO_WAIT_FOR = 2e-4
_BLOCK, _OPEN_FILES, _MOST_CORES = 256, 4, 4096


def with_cures(root: Stage, cures: Sequence[Cure]) -> tf.data.Dataset:
    """The cured pipeline. Up to the first stage that a cure changes, it is the user's own."""
    rebuilt = {stage.number for cure in cures for stage in cure.rebuilt}
    kept = {stage.number: stage.original for stage in root.walk() if stage.number not in rebuilt}
    for cure in cures:
        root = cure.apply(root)
    return root.edited(_with_its_own_buffer).build(kept)


def _with_its_own_buffer(stage: Stage) -> Stage:
    """Any other copy of a shuffle has a limit."""
    if stage.op != "shuffle":
        return stage
    return replace(stage, make=lambda source: source.shuffle(**stage.arguments))


def find_cures(profile: Profile, mistakes: Sequence[Finding]) -> list[Cure]:
    """In the order in which they can be applied, one after another. None builds on a mistake."""
    faults = [x for x in mistakes if not x.is_question or x.rule == "frozen_augmentation"]
    stages = [stage for stage in profile.root.walk() if not stage.loader]
    if faults:
        profile.unpaid.append(
            "no_cache was skipped: a cache could keep a mistake, or undo its fix."
        )
    cures = [] if faults else list(no_cache(profile))
    for rule in (map_before_batch, serial_map, serial_shards):
        cures += [cure for stage in stages for cure in rule(stage, profile)]
    frozen = [x for fault in faults if fault.stage.op == "cache" for x in fault.stage.walk()]
    faulty = {x.number for x in frozen if x.is_random} | {fault.stage.number for fault in faults}
    return [cure for cure in [*cures, *no_prefetch(profile)] if not cure.functions & faulty]


def python_in_map(profile: Profile) -> Iterator[Finding]:
    """Only the user can cure this one."""
    for stage in profile.root.walk():
        share = profile.shares[stage.number]
        if stage.runs_python and is_large(share) and _calls_python(stage, profile):
            message = (
                f"{stage.name} calls Python, and takes {share:.0%} of the time. Only one thread "
                "can run Python code at once, and each call has a large overhead."
            )
            advice = "Write it with TensorFlow ops, or call it once for each batch."
            yield Finding("python_in_map", stage, message, advice)


def _calls_python(stage: Stage, profile: Profile) -> bool:
    """Whether it did on its sample. The call may lie in a branch that only bad data takes."""
    calls: list[str] = []
    if stage.function:
        dataset = alone(stage.on(profile.samples[stage.inputs[0].number].dataset))
        with adapter.python_calls_noted(stage.function, calls):
            read(dataset, Budget(profile.budget.seconds / 4), seconds=0.05, most=16)
    return bool(calls)


def serial_map(stage: Stage, profile: Profile) -> Iterator[Cure]:
    if stage.op != "map" or not _is_serial(stage):
        return
    if safety.must_stay_serial(stage, profile.root):
        profile.unpaid.append(
            f"serial_map at {stage.name} was skipped: its random ops may have to agree with others."
        )
    elif is_worth_trying("serial_map", stage, profile.shares[stage.number], profile):
        finding = Finding("serial_map", stage, "It handles one element at a time.", _IN_PARALLEL)
        yield _parallel_cure(finding, _parallel, profile.root)


def serial_shards(stage: Stage, profile: Profile) -> Iterator[Cure]:
    if stage.op not in READING or not _is_serial(stage) or stage.inputs[0].cardinality == 1:
        return
    if not is_worth_trying("serial_shards", stage, profile.shares[stage.number], profile):
        return
    message = "It reads from one of its inputs at a time."
    if stage.op == "interleave":
        # With AUTOTUNE, the default is a shorter cycle, which gives another order.
        cycle_length = int(stage.arguments["cycle_length"])
        if cycle_length == AUTOTUNE:
            cycle_length = _serial_cycle_length()
        advice = f"{_IN_PARALLEL} A cycle_length of {cycle_length} keeps its order."
    else:
        # Reading several files at once changes the order, which only a shuffle makes harmless.
        later = [x.op for x in profile.root.after(stage)]
        if "shuffle" not in later or set(later) & {*CUTTING, "zip", "enumerate", "scan", "window"}:
            return
        gets_files = stage.inputs[0].spec == tf.TensorSpec([], tf.string)
        if "batch" in later[: later.index("shuffle")] or not gets_files:
            return
        cycle_length = _OPEN_FILES
        advice = f"Read {_OPEN_FILES} at once, with num_parallel_reads or a parallel interleave."
    edit = partial(_interleaved, cycle_length=cycle_length)
    cure = _parallel_cure(Finding("serial_shards", stage, message, advice), edit, profile.root)
    if stage.op == "flat_map":
        conditions = ["nothing depends on the order of the records", *cure.conditions]
        cure = replace(cure, conditions=conditions)
    yield cure


def _parallel_cure(finding: Finding, edit: Callable[[Stage], Stage], root: Stage) -> Cure:
    stage = finding.stage
    rebuilt = [stage, *root.after(stage)]
    conditions = all_conditions(root, rebuilt, safety.for_parallel_calls(stage, root))
    apply = partial(Stage.changed, number=stage.number, edit=edit)
    return Cure(finding, apply, stage, stage, rebuilt, conditions, apply)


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
    """One cure for the maps without randomness, and one for all, which only the user can apply."""
    if batch.op != "batch" or batch.arguments["batch_size"] == 1:
        return
    fixed = _vectorizable(batch, profile, with_random=False)
    every = _vectorizable(batch, profile, with_random=True)
    for maps in [fixed, every] if every != fixed else [fixed]:
        share = sum(profile.shares[stage.number] for stage in maps)
        if maps and is_worth_trying("map_before_batch", maps[-1], share, profile, tenths=2):
            yield _vectorizing_cure(maps, batch, profile)
    if not every and (maps := [x for x in batch.before() if x.op == "map" and not x.loader]):
        profile.unpaid.append(
            f"map_before_batch at {maps[0].name} was skipped: it decodes or reads files, calls "
            "Python, keeps a state, or has no fixed shapes."
        )


def _vectorizable(batch: Stage, profile: Profile, with_random: bool) -> list[Stage]:
    """Return the last run of maps before the batch that could take a batch."""
    passed = (*REORDERING, *CUTTING, "cache", "filter", "map")
    maps: list[Stage] = []
    for stage in takewhile(lambda x: x.op in passed and not x.loader, batch.before()):
        if stage.op == "map" and _can_vectorize(stage, profile, with_random):
            maps.insert(0, stage)
        elif maps and stage.op not in REORDERING:
            break
    return maps


def _vectorizing_cure(maps: list[Stage], batch: Stage, profile: Profile) -> Cure:
    root = profile.root
    names = " and ".join(stage.name for stage in maps)
    message = (
        f"{names} {'are' if maps[1:] else 'is'} called once for each example, and a call can cost "
        "more than its work."
    )
    can_follow = _can_follow(batch, maps)
    place = "after batch" if can_follow else "between an extra batch and unbatch"
    advice = f"Write that code for a whole batch, and map it {place}."
    if any(op.startswith("Parse") for stage in maps for op in stage.ops):
        advice += " tf.io.parse_example parses a batch."
    finding = Finding("map_before_batch", maps[-1], message, advice)
    rebuilt = [maps[0], *root.after(maps[0])]
    conditions = all_conditions(
        root,
        rebuilt,
        safety.for_batching(maps),
        safety.for_reading_ahead(maps[0].inputs[0], root),
        safety.for_regrouping(maps[0], root),
    )
    block = window_length(0, profile.samples[maps[-1].number].bytes_each, _BLOCK)
    apply = partial(_vectorized, maps=maps, batch=batch, block=block)
    last = batch if can_follow else maps[-1]
    return Cure(finding, apply, maps[0], last, rebuilt, conditions, None)


def _can_vectorize(stage: Stage, profile: Profile, with_random: bool) -> bool:
    specs = tf.nest.flatten([stage.inputs[0].spec, stage.spec])
    is_fixed = all(isinstance(x, tf.TensorSpec) and x.shape.is_fully_defined() for x in specs)
    if not is_fixed or stage.runs_python or stage.ops.intersection(_ANY_SIZE):
        return False
    if with_random and stage.random_ops and not stage.changes_variables:
        return True
    return profile.varies(stage) is False


def _can_follow(batch: Stage, maps: list[Stage]) -> bool:
    """Whether the maps can move to the other side of the batch."""
    numbers = {stage.number for stage in maps}
    between = batch.after(maps[0])[:-1]
    return all(x.number in numbers or x.op in (*REORDERING, *CUTTING) for x in between)


def _vectorized(root: Stage, maps: list[Stage], batch: Stage, block: int) -> Stage:
    @tf.autograph.experimental.do_not_convert
    def each(element: Any) -> Any:
        for stage in maps:
            element = adapter.call(stage.arguments["map_func"], element)
        return element

    def vectorized(elements: Any) -> Any:
        with adapter.batched_decode_raw():
            return tf.vectorized_map(each, elements, warn=False)

    mapped = _parallel(
        edits.new("map", map_func=adapter.for_map(vectorized, maps[0].inputs[0].spec))
    )
    # The batch as it is in this tree, where another cure may have put a cache before it.
    found = next((stage for stage in root.walk() if stage.number == batch.number), None)
    if found and _can_follow(found, maps):
        return edits.insert_after(root, batch, mapped).without(maps)
    in_blocks = [edits.new("batch", batch_size=block), mapped, edits.new("unbatch")]
    return edits.insert_after(root, maps[-1], *in_blocks).without(maps)


def no_prefetch(profile: Profile) -> Iterator[Cure]:
    root = profile.root
    if sum(profile.seconds.values()) < _TOO_QUICK_TO_WAIT_FOR:
        return
    ending = takewhile(lambda stage: stage.op != "prefetch", [root, *root.before()])
    has_one = any(stage.op == "prefetch" for stage in [root, *root.before()])
    if not has_one or is_large(sum(profile.shares[stage.number] for stage in ending), tenths=3):
        message = "Nothing prepares the next batch during a step, for which a pause stood in."
        finding = Finding("no_prefetch", root, message, "End the pipeline with prefetch.")
        conditions = all_conditions(root, [], safety.for_reading_ahead(root, root))
        add = partial(edits.chained, stages=[edits.new("prefetch", buffer_size=2)])
        yield Cure(finding, add, None, root, [], conditions, add)
