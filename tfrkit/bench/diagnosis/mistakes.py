"""The correctness and memory rules that follow from the order of the stages."""

from collections.abc import Iterator
from itertools import takewhile

import numpy as np
import psutil

from tfrkit._tensorflow import tf
from tfrkit.bench.diagnosis.pipeline import BATCHING, CUTTING, Stage
from tfrkit.bench.diagnosis.profile import Profile
from tfrkit.bench.diagnosis.rules import Finding, size_text
from tfrkit.bench.diagnosis.sampling import alone

_MOST_TRIED = 20_000
"""Evidence comes from the same calls on element numbers. Larger data is scaled down to this."""
_REGROUPING = ("unbatch", "flat_map", "interleave", "window", "group_by_window")


def find_mistakes(profile: Profile) -> Iterator[Finding]:
    rules = {
        "shuffle": (repeat_before_shuffle, shuffle_after_batch, large_shuffle_buffer),
        "cache": (cache_after_random, cache_after_repeat),
        **dict.fromkeys(CUTTING, (split_after_reshuffle,)),
    }
    for stage in profile.root.walk():
        for rule in rules.get(stage.op, ()):
            if advice := rule(stage, profile):
                yield Finding(rule.__name__, stage.number, *advice)


Advice = tuple[str, str] | None
"""What happens, and the corrected line."""


def repeat_before_shuffle(shuffle: Stage, profile: Profile) -> Advice:
    repeat = _repeat_before(shuffle)
    size = shuffle.arguments["buffer_size"]
    if not repeat or repeat.inputs[0].cardinality == 1 or size == 1:
        return None
    message = (
        "repeat comes before shuffle, so the buffer mixes the end of one epoch with the start of "
        "the next. Some examples come twice before others have come once."
    )
    count = profile.count(repeat.inputs[0]) if _in_same_units(shuffle, repeat) else None
    if count and size > 0:
        scale = min(_MOST_TRIED / max(count, size), 1)
        count, scaled = max(int(count * scale), 1), max(int(size * scale), 1)
        numbers = tf.data.Dataset.range(count).repeat(repeat.arguments["count"])
        missed = 1 - len(set(_pass_over(numbers.shuffle(scaled, seed=0), count))) / count
        if missed >= 0.005:
            message += f" Tried on element numbers, {missed:.0%} missed the first epoch."
    return message, f".{shuffle.name}.{repeat.name}"


def shuffle_after_batch(shuffle: Stage, profile: Profile) -> Advice:
    since = takewhile(lambda stage: stage.op not in _REGROUPING, shuffle.before())
    batch = next((stage for stage in since if stage.op in BATCHING), None)
    if not batch or batch.arguments["batch_size"] == 1:
        return None
    # If they are batched again, these are sequences. If they are taken apart, blocks.
    if any(stage.op in (*BATCHING, *_REGROUPING) for stage in profile.root.after(shuffle)):
        return None
    for stage in batch.walk():
        if stage.op in ("shuffle", "random", "sample_from_datasets") or not stage.is_known:
            return None
        if stage.op != "map" and (
            "ShuffleDatasetV3" in stage.ops or profile.varies(stage) is not False
        ):
            return None  # It may shuffle in its own way.
    size = batch.arguments["batch_size"]
    message = (
        f"shuffle comes after batch, so it only moves whole batches: the same {size:,} neighbours "
        "are together in every epoch. If the data is sorted, a batch holds one class."
    )
    buffer = shuffle.arguments["buffer_size"] * size
    known = [n for n in (buffer, batch.inputs[0].cardinality) if n > 0]
    return message, f".shuffle({min(known) if known else 'number_of_examples'}).{batch.name}"


def cache_after_random(cache: Stage, profile: Profile) -> Advice:
    if any(stage.op == "cache" for stage in cache.before()):
        earlier = list(takewhile(lambda stage: stage.op != "cache", cache.before()))
    else:
        earlier = list(cache.inputs[0].walk())
    for stage in earlier:
        draws_seeds = stage.op == "random" and stage.arguments["rerandomize_each_iteration"]
        if draws_seeds or (stage.op in ("map", "filter") and profile.varies(stage)):
            if stage.random_ops:
                evidence = f"draws random numbers ({', '.join(stage.random_ops)})"
            else:
                evidence = "draws new seeds" if draws_seeds else "gave two results for one input"
            message = (
                f"{stage.name} {evidence}, and cache keeps its first results. Every epoch then "
                "gets the same augmentation."
            )
            return (
                message,
                ".cache(), then the random steps" if draws_seeds else f".cache().{stage.name}",
            )
    if any(stage.reshuffles for stage in profile.root.after(cache)):
        return None
    for stage in earlier:
        if stage.reshuffles and not _shuffles_file_names(stage):
            message = (
                f"cache keeps the order that {stage.name} gave in the first epoch. Every later "
                "epoch has the same order and the same batches."
            )
            return message, f".cache().{stage.name}"
    return None


def split_after_reshuffle(cut: Stage, profile: Profile) -> Advice:
    since = list(takewhile(lambda stage: stage.op != "cache", cut.before()))
    shuffle = next((stage for stage in since if stage.reshuffles), None)
    if not shuffle or _cuts_nothing(cut):
        return None
    between = since[: since.index(shuffle)]
    if any(stage.op in CUTTING and split_after_reshuffle(stage, profile) for stage in between):
        return None  # It was reported there.
    # On a repeated dataset, take and skip count training steps.
    if cut.op != "shard" and any(stage.op == "repeat" for stage in since):
        return None
    effect = f"{shuffle.name} draws a new order on each pass, so {cut.name} keeps other examples"
    count = profile.count(shuffle.inputs[0]) if _in_same_units(cut, shuffle) else None
    if count and (changed := _share_changed(cut, shuffle, count)) >= 0.005:
        effect += f" (tried on element numbers, {changed:.0%} of them changed)"
    if cut.op == "skip":
        message = f"{effect}. Validation examples are then trained on, and their score is too good."
    elif cut.op == "shard" and shuffle.arguments["seed"] is None:
        message = f"{effect}. Each worker has its own order, so shards overlap, and miss examples."
    else:
        message = f"{effect}. Is this a split? If so, it shares examples with the other part."
    if cut.op == "shard":
        return message, f".{cut.name}.{shuffle.name}"
    size = shuffle.arguments["buffer_size"]
    return message, f".shuffle({size}, seed=0, reshuffle_each_iteration=False).{cut.name}"


def cache_after_repeat(cache: Stage, profile: Profile) -> Advice:
    repeat = _repeat_before(cache)
    if not repeat or (repeat.inputs[0].cardinality == 1 and repeat.arguments["count"] > 0):
        return None
    if (times := repeat.arguments["count"]) > 0:
        message = f"cache comes after {repeat.name}, so it holds {times:,} copies of the data."
    else:
        place = "the disk is full" if cache.arguments["filename"] else "memory runs out"
        message = (
            f"cache comes after an endless repeat, so it saves no work and grows until {place}"
        )
        if sample := profile.samples.get(cache.number):
            message += f", by {size_text(1000 * sample.bytes_each)} for every 1,000 elements"
        message += "."
    return message, f".cache().{repeat.name}"


def large_shuffle_buffer(shuffle: Stage, profile: Profile) -> Advice:
    sample, free = profile.samples.get(shuffle.inputs[0].number), psutil.virtual_memory().available
    size = shuffle.arguments["buffer_size"]
    # A buffer shares its elements with a cache in memory that feeds it.
    fed_by = next(x for x in shuffle.before() if x.op not in ("repeat", "prefetch") or not x.inputs)
    if not sample or (fed_by.op == "cache" and not fed_by.arguments["filename"]):
        return None
    if 0 < size * sample.bytes_each < free / 2:
        return None
    count = profile.count(shuffle.inputs[0])
    held = min((n for n in (size, count) if n and n > 0), default=0)
    if held * sample.bytes_each < free / 2:
        return None
    message = (
        f"The buffer holds {held:,} elements of {size_text(sample.bytes_each)}, which is "
        f"{size_text(held * sample.bytes_each)}. This machine has {size_text(free)} free."
    )
    if count is None and shuffle.inputs[0].cardinality != tf.data.INFINITE_CARDINALITY:
        message += " Does the data have that many elements?"
    maps = list(takewhile(lambda stage: stage.op == "map", shuffle.before()))
    if maps and profile.samples[maps[-1].inputs[0].number].bytes_each < sample.bytes_each / 2:
        fix = f".{shuffle.name}" + "".join(f".{stage.name}" for stage in reversed(maps))
        return f"{message} Shuffle before decoding, while the elements are small.", fix
    return message, f".shuffle({max(int(free / 8 / sample.bytes_each), 2)})"


def _repeat_before(stage: Stage) -> Stage | None:
    """The nearest repeat, unless a take has made its output one epoch again."""
    since = takewhile(lambda x: x.op not in ("take", "take_while"), stage.before())
    return next((x for x in since if x.op == "repeat" and x.arguments["count"] not in (0, 1)), None)


def _in_same_units(stage: Stage, earlier: Stage) -> bool:
    """Whether nothing between the two groups, splits or drops elements."""
    between = takewhile(lambda x: x is not earlier, stage.before())
    return all(x.op in ("map", "prefetch", "assert_cardinality") for x in between)


def _shuffles_file_names(shuffle: Stage) -> bool:
    """As `list_files` does unasked, for validation data too."""
    source = shuffle.inputs[0]
    is_names = source.op == "from_tensor_slices" and source.spec == tf.TensorSpec([], tf.string)
    return is_names and shuffle.arguments["buffer_size"] == source.cardinality


def _cuts_nothing(cut: Stage) -> bool:
    if cut.op == "shard":
        return cut.arguments["num_shards"] == 1
    count, available = cut.arguments["count"], cut.inputs[0].cardinality
    return count <= 0 or 0 <= available <= count


def _share_changed(cut: Stage, shuffle: Stage, count: int) -> float:
    scale = min(_MOST_TRIED / count, 1)
    size = shuffle.arguments["buffer_size"]
    count = int(count * scale)
    numbers = tf.data.Dataset.range(count).shuffle(
        max(int(size * scale), 1) if size > 0 else count, seed=0
    )
    if cut.op != "shard":
        cut = cut.with_arguments(count=int(cut.arguments["count"] * scale))
    one, other = (set(_pass_over(cut.on(numbers), count)) for _ in range(2))
    return len(other - one) / max(len(other), 1)


def _pass_over(numbers: tf.data.Dataset, most: int) -> np.ndarray:
    return np.asarray(next(iter(alone(numbers.batch(most))), []))
