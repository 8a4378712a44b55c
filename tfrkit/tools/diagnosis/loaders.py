"""The stages that Keras, TensorFlow Datasets or `list_files` made, and not the user."""

import functools
import os
from dataclasses import replace
from pathlib import Path

from tfrkit._graphs import adapter
from tfrkit._graphs.stage import Loader, Stage

KERAS = "keras.utils.image_dataset_from_directory"
TFDS = "tfds.load"
LIST_FILES = "tf.data.Dataset.list_files"


def with_loaders(stage: Stage) -> Stage:
    """Return the tree with each loader's stages marked."""
    if stage.reads_files and stage.inputs[0].op == "from_tensor_slices":
        return stage  # The reader has listed its files itself.
    if name := _loader_ending_in(stage):
        loader = Loader(name, id(stage.unwrapped))
        return stage.edited(lambda inner: replace(inner, loader=loader))
    return replace(stage, inputs=tuple(map(with_loaders, stage.inputs)))


def _loader_ending_in(stage: Stage) -> str:
    if hasattr(stage.unwrapped, "file_paths") and any(_is_from("keras", x) for x in stage.walk()):
        return KERAS
    if _ends_tfds(stage):
        return TFDS
    if stage.op == "shuffle" and stage.arguments.get("reshuffle_each_iteration", True):
        files = stage.inputs[0]
        is_whole = stage.arguments["buffer_size"] == files.cardinality
        return LIST_FILES if is_whole and adapter.lists_files(files) else ""
    return LIST_FILES if adapter.lists_files(stage) else ""


def _ends_tfds(stage: Stage) -> bool:
    """After its last function, TFDS may add a cache and a batch, and then adds a prefetch."""
    if stage.op == "prefetch":
        for op in ("padded_batch", "cache"):
            if stage.inputs[0].op == op:
                stage = stage.inputs[0]
        stage = stage.inputs[0]
    is_its_own = [_is_from("tensorflow_datasets", x) for x in stage.walk() if x.function]
    return stage.op == "map" and len(is_its_own) > 1 and all(is_its_own)


def _is_from(library: str, stage: Stage) -> bool:
    return _module(stage).split(".")[0].removeprefix("tf_") == library


def is_the_kits(stage: Stage) -> bool:
    """Whether its function is a private one of `tfrkit.load`, which no chain can name."""
    return _module(stage).startswith("tfrkit._")


def _module(stage: Stage) -> str:
    function = stage.python
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__module__", ""))


def is_in(name: str, stage: Stage) -> bool:
    return stage.loader is not None and stage.loader.name == name


def last_stage(root: Stage, member: Stage) -> Stage:
    """Return the last stage of the loader that `member` belongs to."""
    return [x for x in [member, *root.after(member)] if _are_in_one_loader(x, member)][-1]


def _are_in_one_loader(one: Stage, other: Stage) -> bool:
    return bool(one.loader and other.loader and one.loader.identity == other.loader.identity)


def with_arguments(
    root: Stage, member: Stage, item: int | None = None, **arguments: object
) -> Stage:
    """Return the tree with these arguments in the loader's call. Its stages stay as they are."""

    def edit(stage: Stage) -> Stage:
        old = stage.loader
        if not old or not _are_in_one_loader(stage, member):
            return stage
        merged = tuple({**dict(old.arguments), **arguments}.items())
        new = replace(old, arguments=merged, item=old.item if item is None else item)
        return replace(stage, loader=new)

    return root.edited(edit)


def without_shuffle(root: Stage, shuffle: Stage) -> Stage:
    """Remove a shuffle. One of a loader's is turned off by the loader's own argument."""
    root = root.edited(lambda stage: stage.inputs[0] if stage.is_same(shuffle) else stage)
    argument = "shuffle_files" if is_in(TFDS, shuffle) else "shuffle"
    return with_arguments(root, shuffle, None, **{argument: False})


def reads_a_subset(root: Stage, member: Stage) -> bool:
    """Whether Keras's loader left out some of its folder's images, as `validation_split` does.

    Its `shuffle=False` would then change which images those are.
    """
    stages = [x for x in [member, *root.after(member)] if hasattr(x.unwrapped, "file_paths")]
    if not stages:
        return True  # There is no telling.
    paths = {Path(path) for path in stages[0].unwrapped.file_paths}
    suffixes = {path.suffix for path in paths}
    for folder in {path.parent for path in paths}:
        listed = (folder / name for name in os.listdir(folder))
        if any(path.suffix in suffixes and path not in paths for path in listed):
            return True
    return False
