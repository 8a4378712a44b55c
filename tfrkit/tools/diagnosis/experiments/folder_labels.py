"""A list of labels, beside the class folders that its files lie in."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfrkit._graphs import adapter
from tfrkit._graphs.stage import Stage
from tfrkit._util.errors import listing
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis.experiments.epoch_labels import EpochLabels
from tfrkit.tools.diagnosis.experiments.lab import Lab, path_lists
from tfrkit.tools.diagnosis.rules import Finding, Outcomes, Sound

_LEAST_WRONG_SHARE = 0.25
"""Below this, someone may have corrected a few labels in the table."""


def labels_apart(lab: Lab) -> Outcomes:
    for stage, _ in lab.stages("zip", "from_tensor_slices"):
        sources = [lab.line(side)[-1] for side in stage.inputs] or [stage]
        lists = [paths for source in sources for paths in path_lists(source)]
        if len(lists) != 1:
            continue
        folders = [Path(path).parent.name for path in lists[0]]
        for source in sources:
            for classes in _class_lists(source):
                yield from _compare(stage, folders, classes)


def _class_lists(source: Stage) -> Iterator[list[object]]:
    if source.op == "from_tensor_slices":
        for tensor in adapter.sliced_tensors(source):
            if tensor.shape.rank in (1, 2) and tensor.dtype != tf.variant:  # Not a ragged one.
                rows = tensor.numpy().reshape(len(tensor), -1)
                classes = EpochLabels(rows, are_all=True).classes
                if classes is not None:
                    yield classes.tolist()


def _compare(stage: Stage, folders: list[str], classes: Sequence[object]) -> Outcomes:
    """The folders are taken for classes only if each has exactly the size of one."""
    sizes = Counter(folders)
    if len(sizes) < 2 or sorted(sizes.values()) != sorted(Counter(classes).values()):
        return
    commonest = dict.fromkeys(sizes, 0)
    for (folder, _), count in Counter(zip(folders, classes, strict=True)).items():
        commonest[folder] = max(commonest[folder], count)
    wrong = len(folders) - sum(commonest.values())
    if not wrong:
        yield Sound(f"In the list of {len(folders):,} files, each folder has one label.")
    if wrong < _LEAST_WRONG_SHARE * len(folders):
        return
    names = sorted(sizes)
    message = (
        f"The {len(names)} folders, {listing(names, 4)}, have exactly the sizes of the classes, "
        f"but {wrong:,} of {len(folders):,} files lack their folder's commonest label. The labels "
        "are in another order than the files."
    )
    # Equal parts, such as part_1 and part_2, have the sizes of balanced classes by chance.
    beginnings = {name[:2] for name in names}
    are_parts = len(beginnings) == 1 and len(set(sizes.values())) == 1
    if are_parts:
        message += " Or are those folders no classes?"
    if stage.loader:
        advice = 'Pass labels="inferred", or sort the labels by their files\' paths.'
    else:
        advice = "Make both lists in one loop, and sort or shuffle them only together."
    yield Finding("misaligned_labels", stage, message, advice, is_question=are_parts)
