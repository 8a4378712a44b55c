"""The start of two passes, for a generator or a shuffle inside a function: is the order new?"""

from collections import defaultdict

import numpy as np

from tfrkit._graphs.stage import Stage
from tfrkit.tools.diagnosis.experiments.image_measures import digest
from tfrkit.tools.diagnosis.experiments.lab import Lab, NotReached, entries
from tfrkit.tools.diagnosis.sampling import window_length

_MOST_ELEMENTS = 256


def shuffles_inside(stage: Stage) -> bool:
    return any(op.startswith("Shuffle") for op in stage.ops)


def has_new_order(lab: Lab, stage: Stage) -> bool | None:
    """Whether its own code reorders on each pass. None if it may only be augmenting."""
    if shuffles_inside(stage) or (stage.op == "from_generator" and lab.varies(stage)):
        return lab.remembered(("order", stage.key), _compare_passes, lab, stage)
    return False


def doubtful_source(lab: Lab, stage: Stage) -> Stage | None:
    """Return an earlier stage of which that could not be told."""
    return next((x for x in stage.walk() if has_new_order(lab, x) is None), None)


def _compare_passes(lab: Lab, stage: Stage) -> bool | None:
    try:
        first, second = _start(lab, stage), _start(lab, stage)
    except NotReached:
        return None
    for name in first:
        pairs = list(zip(first[name], second[name], strict=False))
        changed = {new for old, new in pairs if new != old}
        if not changed and len(set(pairs)) > 1:
            return False  # These entries, such as the labels, kept their places.
        if changed.intersection(first[name]) or (changed and not lab.varies(stage)):
            return True  # Some came in another place, or nothing but the order can change.
    return None


def _start(lab: Lab, stage: Stage) -> dict[str, list[bytes]]:
    """Return a digest for each of the first examples, by entry."""
    lab.check_whole_copy(stage)
    most = window_length(0, lab.bytes_each(stage), _MOST_ELEMENTS)
    digests: dict[str, list[bytes]] = defaultdict(list)
    for element in lab.read(stage.without_caches().build(), most, least=1, share=0.05).elements:
        for name, values in entries(stage.spec, element).items():
            rows = np.atleast_1d(values) if lab.is_batched(stage) else [values]
            digests[name] += [digest([np.asarray(row, values.dtype)]) for row in rows]
    return digests
