"""Caches and shuffle buffers, beside the memory that is free."""

import os
from itertools import takewhile

from tfrkit._graphs import adapter
from tfrkit._graphs.stage import Stage
from tfrkit._util.memory import free_memory
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis import edits
from tfrkit.tools.diagnosis.experiments import order_fixes
from tfrkit.tools.diagnosis.experiments.lab import Lab
from tfrkit.tools.diagnosis.profile import count_from_input
from tfrkit.tools.diagnosis.rules import Finding, Outcomes, Sound, on_both, size_text

_BYTES_OF_A_PLACE, _MOST_RESERVED = 24, 1e9


def caches(lab: Lab) -> Outcomes:
    for cache, _ in lab.stages("cache"):
        repeat = lab.repeat_before(cache)
        if repeat and (repeat.inputs[0].cardinality != 1 or repeat.arguments["count"] < 0):
            yield _after_repeat(lab, cache, repeat)
        elif not cache.arguments.get("filename") and not cache.loader:
            yield from _too_large(lab, cache)


def _after_repeat(lab: Lab, cache: Stage, repeat: Stage) -> Finding:
    if (times := repeat.arguments["count"]) > 0:
        message = f"cache comes after {repeat.name}, so it holds {times:,} copies of the data."
    else:
        place = "the disk is full" if cache.arguments.get("filename") else "memory runs out"
        message = (
            f"cache comes after an endless repeat, so it saves no work and grows until {place}, "
            f"by {size_text(1000 * lab.bytes_each(cache))} for every 1,000 elements."
        )
    advice = "Put the cache before repeat, and before any shuffle or random step."
    fixes = order_fixes.for_cache(lab, cache, [repeat])
    return Finding("cache_after_repeat", cache, message, advice, fixes)


def _too_large(lab: Lab, cache: Stage) -> Outcomes:
    count, free = lab.count(cache) or _estimated_count(lab, cache), free_memory()
    if not count:
        return
    size = count * lab.bytes_each(cache)
    if size < free:
        if not lab.nearest(cache, "repeat"):  # It could hold more than the one epoch counted.
            takes = size_text(size)
            yield Sound(f"Judging by a sample, a cache takes {takes}, which fits in memory.")
        return
    message = (
        f"The cache would hold {count:,} elements of {size_text(lab.bytes_each(cache))}, which is "
        f"{size_text(size)}. This machine has {size_text(free)} free."
    )
    fixes = [on_both(Stage.without, [cache])]
    yield Finding(
        "large_cache", cache, message, "Leave the cache out, or give it a file name.", fixes
    )


def _estimated_count(lab: Lab, stage: Stage) -> int | None:
    """Files that are too large to count in time are measured in their first records."""
    if stage.reads_files and stage.inputs[0].op == "from_tensor_slices":
        paths = adapter.sliced_tensors(stage.inputs[0])[0].numpy().ravel()
        size = sum(os.path.getsize(path) for path in paths if os.path.isfile(path))
        return int(size / (lab.bytes_each(stage) + 16))  # A record's frame has 16 bytes.
    count = _estimated_count(lab, stage.inputs[0]) if len(stage.inputs) == 1 else None
    return count and count_from_input(stage, count)


def shuffle_buffers(lab: Lab) -> Outcomes:
    for shuffle, _ in lab.stages("shuffle"):
        size = shuffle.arguments["buffer_size"]
        is_endless = shuffle.inputs[0].cardinality == tf.data.INFINITE_CARDINALITY
        if size * _BYTES_OF_A_PLACE > _MOST_RESERVED:
            yield _reserves_too_much(lab, shuffle)
            continue
        # A buffer shares its elements with a cache in memory that feeds it.
        fed_by = next(
            x for x in shuffle.before() if x.op not in ("repeat", "prefetch") or not x.inputs
        )
        if fed_by.op == "cache" and not fed_by.arguments.get("filename"):
            continue
        each, free = lab.bytes_each(shuffle), free_memory()
        if 0 < size * each < free / 2:
            continue
        count = (
            None if is_endless else lab.count(shuffle.inputs[0]) or _estimated_count(lab, shuffle)
        )
        if count and (repeat := lab.repeat_before(shuffle)):
            count *= repeat.arguments["count"]
        held = min((n for n in (size, count) if n and n > 0), default=0)
        if held * each < free / 2:
            continue
        message = (
            f"The buffer holds {held:,} elements of {size_text(each)}, which is "
            f"{size_text(held * each)}. This machine has {size_text(free)} free."
        )
        is_question = count is None and not is_endless
        if is_question:
            message += " Does the data have that many elements?"
        advice = "Use a smaller buffer."
        fixes = [on_both(edits.with_arguments, shuffle, buffer_size=max(int(free / 8 / each), 2))]
        maps = list(
            takewhile(lambda x: x.op in ("map", "prefetch") and not x.loader, shuffle.before())
        )
        if maps and lab.bytes_each(maps[-1].inputs[0]) < each / 2:
            advice = "Shuffle before decoding, while the elements are small."
            fixes.insert(0, on_both(edits.moved_before, shuffle, maps[-1]))
        yield Finding("large_shuffle_buffer", shuffle, message, advice, fixes, is_question)


def _reserves_too_much(lab: Lab, shuffle: Stage) -> Finding:
    reserved = size_text(shuffle.arguments["buffer_size"] * _BYTES_OF_A_PLACE)
    message = f"TensorFlow reserves {reserved} for this buffer, however few elements it gets."
    advice = "Make the buffer no larger than the number of examples."
    enough = order_fixes.new_shuffle(lab, shuffle.inputs[0]).arguments["buffer_size"]
    fixes = [on_both(edits.with_arguments, shuffle, buffer_size=enough)]
    return Finding("large_shuffle_buffer", shuffle, message, advice, fixes)
