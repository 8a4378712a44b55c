"""The five classic pipelines, one call each, with their originals' settings.

Without a source, each reads the kit's samples. Any keyword of `tfrkit.load` overrides a setting:
`recipes.labelled("mnist", reader="batch_first", epochs=1)`.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

from tfrkit import layouts, samples
from tfrkit._load.loader import load_with_plan
from tfrkit._load.loader.batches import Batches
from tfrkit._load.loader.unpaired import Unpaired
from tfrkit._load.readers.plan import INTERNAL, Plan
from tfrkit._load.readers.sampler import split_seed
from tfrkit._records.paths import Source, find_files, is_folder_or_pattern
from tfrkit._records.split_files import NoSuchSplit, files_of_split, split_words, splits_among
from tfrkit._records.splits import parse_split, ranges_text
from tfrkit._util import shipped
from tfrkit._util.errors import Error, one_of
from tfrkit._util.tensorflow import Batch, tf
from tfrkit.augment import Augmentation, chain, flip_rotate
from tfrkit.layouts import Layout

__all__ = ["DATASETS", "composite", "domains", "labelled", "patches", "super_resolution"]

Hook = Callable[[Batch], Batch]
_SOURCE_OPTIONS = ("resize", "resize_mode", "skip_damaged", "split")
"""The keywords of `load` that are not part of a plan."""


@dataclass(frozen=True)
class DataSet:
    """A labelled dataset: its images' shape, and its files below a root folder."""

    shape: tuple[int, int, int]
    train: str
    test: str
    classes: int = 10


DATASETS: Mapping[str, DataSet] = MappingProxyType(
    {
        name: DataSet(shape, f"{folder}/train_{name}.tfrecords", f"{folder}/test_{name}.tfrecords")
        for name, folder, shape in (
            ("mnist", "mnist", (28, 28, 1)),
            ("cifar10", "cifar", (32, 32, 3)),
            ("photos", "photos", (32, 32, 3)),
        )
    }
)


def composite(
    source: Source | None = None,
    *,
    split: str = "train",
    preprocess: Hook | None = None,
    normalize: Hook | None = None,
    scale: bool = True,
    resize: tuple[int, int] | None = None,
    **options: Any,
) -> Batches:
    """Composite and background pairs, parsed batch-first. Train repeats for ever, test runs once.

    `preprocess`, then `normalize`, each take and return a batch (a dict) of 0–255 floats. The
    scaling x/127.5 − 1 comes after both: if `normalize` scales too, pass `scale=False`.
    """
    train = _is_train(split)
    hooks = {"preprocess": preprocess, "normalize": normalize}
    hooks = {name: hook for name, hook in hooks.items() if hook is not None}
    for name, hook in hooks.items():
        if not callable(hook):
            raise Error(f"{name} must be a function (batch) -> batch, not {hook!r}.")

    def run_hooks(batch: Batch, seed: tf.Tensor) -> Batch:
        for name, hook in hooks.items():
            batch = hook(batch) if hook else batch
            if not isinstance(batch, Mapping):
                raise Error(f"{name} must return the batch, a dict, not {type(batch).__name__}.")
        if not scale:
            return batch
        pictures = [name for name in ("composite", "background") if name in batch]
        scaled: Batch = {name: tf.cast(batch[name], tf.float32) / 127.5 - 1 for name in pictures}
        return {**batch, **scaled}

    if scale and hooks and options.get("value_range"):
        cause = "value_range cannot apply: the hooks get 0 to 255, and scaling follows them."
        raise Error(cause, cure="Leave it out, or pass scale=False.")
    value_range = (-1, 1) if scale and not hooks else (0, 255)
    layout = layouts.composite(resize=resize, value_range=value_range)
    original = Plan(
        reader="batch_first",
        shuffle=80_000,
        epochs=None if train else 1,
        drop_remainder=train,
        augment=run_hooks if hooks else None,
    )
    batches = _load(source, "composite", layout, original, options, split)
    if scale and hooks:
        batches.layout = layouts.composite(resize=resize)
    return batches


def super_resolution(
    source: Source | None = None,
    *,
    height: int = 96,
    width: int = 96,
    scale: int = 4,
    channels: int = 3,
    flip: bool = True,
    rotate: bool = True,
    **options: Any,
) -> Batches:
    """Low and high resolution pairs, flipped and rotated together, repeated for ever."""
    layout = layouts.super_resolution(height, width, scale, channels)
    augment = partial(flip_rotate, flip=flip, rotate=rotate) if flip or rotate else None
    original = Plan(reader="tf_data", shuffle=1000, epochs=None, augment=augment)
    return _load(source, "super_resolution", layout, original, options)


def patches(
    source: Source | None = None, *, split: str = "train", standardise: bool = False, **options: Any
) -> Batches:
    """Patch triplets for 30 epochs (train), or patch pairs with their labels once (test)."""
    original = Plan(reader="tf_data", batch_size=128, threads=4)
    if _is_train(split):
        layout = layouts.triplets(standardise=standardise)
        original = replace(original, epochs=30, shuffle=100_000)
    else:
        layout = layouts.patch_pairs(standardise=standardise)
        original = replace(original, epochs=1, shuffle=10_000)
    return _load(source, layout.name, layout, original, options, split)


def labelled(
    name: str, root: str | os.PathLike[str] | None = None, *, split: str = "train", **options: Any
) -> Batches:
    """A dataset of `DATASETS` below `root`, through queue runners, repeated for ever.

    Train comes in file order and test shuffled. The samples hold 5,000 of MNIST's digits and
    "photos", which stands in for CIFAR-10.
    """
    data = DATASETS[one_of("name", name, DATASETS)]
    train = _is_train(split)
    if not isinstance(root, str | os.PathLike | None):
        raise Error(f"root must be the folder that holds {data.train}, not {root!r}.")
    path = Path(shipped.SAMPLES if root is None else root, data.train if train else data.test)
    if root is None and name not in samples.NAMES:
        raise Error(
            f'"{name}" does not come with the kit.',
            cure=f'Pass root=, the folder that holds {data.train}, or use "photos", a sample in '
            "the same layout.",
        )
    original = Plan(reader="queue", batch_size=500, threads=2, epochs=None, queue_reserve=1000)
    if not train:
        original = replace(original, shuffle=1000, seed=0)
    layout = replace(layouts.labelled(*data.shape), name=name)
    return _load(path, name, layout, original, options, split)


def domains(
    a: Source | None = None,
    b: Source | None = None,
    *,
    height: int = 256,
    width: int = 256,
    **options: Any,
) -> Unpaired:
    """Two unpaired sets of JPEGs as `{"a": ..., "b": ...}`, through queue runners, for ever."""
    if (a is None) != (b is None):
        raise Error("Pass both domains, a and b, or neither to read the samples.")
    if options.get("epochs") is not None:
        raise Error(
            "Domains of two lengths have no epoch in common, so they repeat for ever.",
            cure="Leave out epochs, and count steps with itertools.islice or Keras's "
            "steps_per_epoch.",
        )
    original = Plan(reader="queue", batch_size=1, threads=8, shuffle=1000, epochs=None)
    plan = _with(original, options)
    layout = layouts.domain(height, width)
    # With one seed for both, files of one length would be shuffled alike, and so paired.
    sides = []
    for name, source in (("domain_a", a), ("domain_b", b)):
        seed = None if plan.seed is None else split_seed(plan.seed, name)
        sides.append(_load(source, name, layout, original, options | {"seed": seed}))
    return Unpaired(*sides)


def _is_train(split: str) -> bool:
    return one_of("split", parse_split(split)[0] or "train", ("train", "test")) == "train"


def _load(
    source: Source | None,
    sample: str,
    layout: Layout,
    original: Plan,
    options: dict[str, Any],
    own_split: str | None = None,
) -> Batches:
    """`own_split` is that of a recipe with settings for train and test."""
    plan = _with(original, options)
    for_source = {name: options[name] for name in _SOURCE_OPTIONS if name in options}
    name, percentages = parse_split(own_split or for_source.get("split"))
    if source is None:
        source = samples.path(sample, name or None)
    elif own_split:
        source = _files_for(source, name) if name else source
    else:
        return load_with_plan(source, layout, plan, **for_source)
    for_source["split"] = percentages and ranges_text(percentages)
    return load_with_plan(source, layout, plan, **for_source)


def _files_for(source: Source, name: str) -> Source:
    """Choose as `load` does. But files of one split need not be named for it, unless in doubt."""
    if isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir():
        try:
            return files_of_split(source, name)
        except NoSuchSplit:
            if name == "test" or any(split_words(Path(x).name) for x in find_files(source)):
                raise
            return source
    is_listed, files = not is_folder_or_pattern(source), find_files(source)
    named = split_words(" ".join(splits_among(files) or map(os.path.basename, files)))
    if name == "train":
        serves = named <= {"tra"} or (is_listed and len(named) == 1)
    else:
        serves = "tra" not in named and (len(named) == 1 or (is_listed and not named))
    return files if serves else files_of_split(files, name)


def _with(original: Plan, options: dict[str, Any]) -> Plan:
    """The original's settings with the caller's on top. Their augment follows the recipe's own."""
    settings = [f.name for f in fields(Plan) if f.name not in INTERNAL]
    for option in options:
        one_of("An option", option, [*settings, *_SOURCE_OPTIONS])
    plan = replace(original, **{name: options[name] for name in settings if name in options})
    theirs: Augmentation | None = options.get("augment")
    if original.augment and theirs:
        return replace(plan, augment=chain(original.augment, theirs))
    return replace(plan, augment=theirs or original.augment)
