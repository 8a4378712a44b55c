"""The rule `small_shuffle_buffer`: the classes in a batch, beside those in the data."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tfrkit._tensorflow import tf
from tfrkit.bench.diagnosis import adapter
from tfrkit.bench.diagnosis.pipeline import BATCHING, CUTTING, Stage
from tfrkit.bench.diagnosis.profile import Profile
from tfrkit.bench.diagnosis.reading import Budget, read
from tfrkit.bench.diagnosis.rules import Finding
from tfrkit.bench.diagnosis.sampling import alone

_SPREAD_OVER_DATA, _MOST_BATCHES, _USUAL_BATCH = 256, 100, 32


def small_shuffle_buffer(profile: Profile, seconds: float) -> Iterator[Finding]:
    root = profile.root
    shuffle = next((stage for stage in (root, *root.before()) if stage.op == "shuffle"), None)
    label = _label(root.spec)
    if not shuffle or not profile.is_whole or not all(stage.is_known for stage in root.walk()):
        return
    if not isinstance(label, tf.TensorSpec) or label.shape.rank not in (0, 1, 2, None):
        return
    batches = [stage for stage in root.after(shuffle) if stage.op in BATCHING]
    if len(batches) > 1 or any(stage.op in BATCHING for stage in shuffle.before()):
        return
    examples = next(stage for stage in shuffle.before() if stage.op not in ("map", "repeat"))
    size, count = shuffle.arguments["buffer_size"], profile.count(examples)
    if size < 0 or (count and size >= count):
        return

    batch_size = batches[0].arguments["batch_size"] if batches else _USUAL_BATCH
    own_size = None if batches else batch_size
    in_batches = _classes(root, own_size, Budget(seconds / 2), seconds / 10)
    in_data = _classes(_spread(root, shuffle, count), own_size, Budget(seconds / 2), seconds)
    if in_batches is None or in_data is None:
        return
    in_batches = [classes for classes in in_batches if len(classes) == batch_size]
    if len(in_batches) < 2 or not in_data:
        if not count or count >= 2 * batch_size:
            profile.notes.append("There was no time to count the classes in a batch.")
        return

    _, counts = np.unique(np.concatenate(in_data), return_counts=True)
    expected = np.sum(1 - (1 - counts / counts.sum()) ** batch_size)
    found = np.mean([len(np.unique(classes)) for classes in in_batches])
    if expected >= 1.5 and found - 1 < (expected - 1) / 2:
        message = (
            f"The first {len(in_batches):,} batches of {batch_size:,} held {found:.1f} classes "
            f"each, where a full shuffle would give {expected:.1f}. The data is sorted by class, "
            f"and a buffer of {size:,} only mixes neighbours. Use a buffer as large as the data, "
            "or shuffle once when you write the files."
        )
        fix = f".shuffle({count or 'number_of_examples'})"
        yield Finding("small_shuffle_buffer", shuffle.number, message, fix)


def _label(element: Any) -> Any:
    """The second of `(inputs, targets)`, or the entry of a dict that is named like a label."""
    if isinstance(element, tuple) and len(element) in (2, 3):
        element = element[1]
    if isinstance(element, dict):
        names = [key for key in element if re.search("label|class|target|^y$", str(key), re.I)]
        return element[names[0]] if names else None
    return element


def _classes(
    root: Stage, batch_size: int | None, budget: Budget, seconds: float
) -> list[np.ndarray] | None:
    """Those of each batch of one epoch, as far as time allows. None for other labels."""
    left_out = [x for x in (root, *root.before()) if x.op in ("assert_cardinality", "repeat")]
    dataset = root.without(left_out).without_caches().build()
    labels = dataset.map(adapter.for_map(_label, dataset.element_spec))
    labels = labels.batch(batch_size) if batch_size else labels
    most = _MOST_BATCHES
    reading = read(alone(labels), budget, seconds=seconds, least=4, most=most, keep=most)
    batches = [x.numpy().reshape(len(x), -1) for x in reading.elements]
    if reading.error or any(x.dtype.kind == "f" and np.any(x % 1) for x in batches):
        return None  # The targets of a regression, or labels that were mixed.
    if all(x.shape[1] == 1 for x in batches):
        return [x[:, 0] for x in batches]
    are_one_hot = all(x.dtype != object and np.all(np.abs(x).sum(1) == 1) for x in batches)
    return [x.argmax(1) for x in batches] if are_one_hot else None


def _spread(root: Stage, shuffle: Stage, count: int | None) -> Stage:
    """The pipeline on every n-th example, taken before any map so that the others cost little."""
    place = next(x for x in shuffle.before() if x.op not in ("map", "cache", "prefetch", "repeat"))
    step = max(count // _SPREAD_OVER_DATA, 1) if count else 101
    every = Stage(-1, "shard", "", arguments={"num_shards": step, "index": 0})
    root = root.without([x for x in root.after(place) if x.op in ("shuffle", *CUTTING)])
    root = root.edited(lambda x: x.with_arguments(drop_remainder=False) if x.op in BATCHING else x)
    return root.changed(place.number, lambda stage: replace(every, inputs=(stage,)))
