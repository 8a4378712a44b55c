"""`load`: files, a layout and a reader, joined into batches."""

import math
from dataclasses import replace
from typing import Any

from tfrkit.augment import Augmentation
from tfrkit.errors import one_of
from tfrkit.layouts import Layout
from tfrkit.layouts.layout import RESIZE_MODES
from tfrkit.loader.batches import Batches
from tfrkit.loader.checks import require_known_losses, warn_of_annotations
from tfrkit.loader.resize_checks import check_resizing
from tfrkit.readers import reader_for
from tfrkit.readers.plan import Plan
from tfrkit.records.paths import Source
from tfrkit.records.split_files import files_of_split
from tfrkit.records.splits import parse_split
from tfrkit.source import open_source


def load(
    source: Source,
    layout: Layout | str | None = None,
    *,
    reader: str = "batch_first",
    batch_size: int = 32,
    epochs: int | None = 1,
    shuffle: int = 0,
    seed: int | None = None,
    threads: int | None = None,
    drop_remainder: bool = False,
    augment: Augmentation | None = None,
    device: str | None = None,
    transfer: str = "float32",
    shard: tuple[int, int] | None = None,
    service: str | None = None,
    resize: tuple[int, int] | None = None,
    skip_damaged: bool = False,
    split: str | None = None,
    resize_mode: str = "stretch",
    cache: bool = False,
) -> Batches:
    """Read TFRecord files as batches: dicts of tensors, named as in the layout.

    Args:
        source: a path, a glob, a folder, or a list of them. Compression is detected.
        layout: what a record holds; see `tfrkit.layouts`. Left out, it is inferred from the first
            records; where they do not tell, the error offers guesses to pass here, as text.
        reader: "queue", "tf_data", "batch_first" or "indexed". All give the same examples.
            The last reads uncompressed files through once, and then offers `batches.records[i]`.
        epochs: how often each record is delivered. None repeats for ever.
        shuffle: the size of the shuffle buffer, in records. 0 keeps file order. "indexed" needs
            no buffer, and shuffles the whole set for any other value.
        seed: fixes order and augmentation, whatever `threads` is. The queue cannot promise that:
            its totals are exact, but it repeats only with `threads=1, shuffle=0`.
        threads: None is tuned; 1 means no parallelism and no prefetch.
        drop_remainder: leave out a last batch that is short.
        augment: a function `(batch, seed) -> batch` of TensorFlow ops; see `tfrkit.augment`.
        device: such as "GPU". Records are always parsed on the CPU; batches are then copied to
            the device ahead of time, and augmented there.
        transfer: "uint8" copies the stored bytes to the device, and makes floats of them there.
        shard: (index, count), for one of `count` disjoint shares of the records.
        service: the address of a tf.data service's dispatcher, whose workers run the reader.
        resize: (height, width) for every image, even for both of a super-resolution pair.
        skip_damaged: check the files first, and read repaired copies of any that are damaged.
            `batches.skipped` lists what was lost. The other records keep their `split` and `shard`.
        split: a split's name in a folder of several, a range of the records, or both: "train",
            "[80%:]", "train[:80%]". A range is the same for every reader, seed and run.
        resize_mode: how images reach the size of `resize`: "stretch", "center_crop", "pad", or
            "random_crop", the usual random-resized crop. Masks, paired images and boxes follow.
            Keypoints cannot, and are an error.
        cache: keep the decoded, unscaled pixels in memory. Each epoch is still shuffled, cropped
            and augmented afresh, and any `shuffle` shuffles all of the examples.

    Raises:
        Error: for any fault of a file, the layout or an argument, here or while iterating.
    """
    plan = Plan(
        reader=reader,
        batch_size=batch_size,
        epochs=epochs,
        shuffle=shuffle,
        seed=seed,
        threads=threads,
        drop_remainder=drop_remainder,
        augment=augment,
        device=device,
        transfer=transfer,
        shard=shard,
        service=service,
        cache=cache,
    )
    options: dict[str, Any] = {"resize": resize, "resize_mode": resize_mode, "split": split}
    return load_with_plan(source, layout, plan, skip_damaged=skip_damaged, **options)


def load_with_plan(
    source: Source,
    layout: Layout | str | None,
    plan: Plan,
    *,
    resize: tuple[int, int] | None = None,
    skip_damaged: bool = False,
    split: str | None = None,
    resize_mode: str = "stretch",
) -> Batches:
    """`load`, with the reader's settings in a plan."""
    reader = reader_for(plan)
    one_of("resize_mode", resize_mode, RESIZE_MODES)
    name, percentages = parse_split(split)
    if name:
        source = files_of_split(source, name)
    buffer = math.inf if plan.shuffle and (reader.random_access or plan.cache) else plan.shuffle
    opened = open_source(source, layout, resize, skip_damaged=skip_damaged, shuffle=buffer)
    if percentages:
        require_known_losses(opened.shards, opened.skipped)
    warn_of_annotations(opened.shards, opened.layout)
    opened = opened._replace(layout=opened.layout.with_resize_mode(resize_mode))
    check_resizing(opened.shards, opened.layout)
    return Batches(opened, replace(plan, percentages=percentages), reader)
