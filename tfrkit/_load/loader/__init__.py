"""`load`, from top to bottom: open the files, build a pipeline, and run a pass of it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from tfrkit._load.devices import device_step, left_unscaled, placed
from tfrkit._load.loader import cache, checks, passes
from tfrkit._load.loader.batches import Batches, Pipeline
from tfrkit._load.readers import reader_for
from tfrkit._load.readers.feeds import feed_of
from tfrkit._load.readers.hand_over import with_tensors
from tfrkit._load.readers.outer_stages import finishing_step
from tfrkit._load.readers.plan import Pass, Plan
from tfrkit._load.readers.protocol import Reader
from tfrkit._load.readers.sampler import Sampler, choose_records
from tfrkit._load.readers.service import require_listening
from tfrkit._load.source import OpenSource, open_source
from tfrkit._records.paths import Source
from tfrkit._records.shards import first_records
from tfrkit._records.split_files import files_of_split
from tfrkit._records.splits import parse_split
from tfrkit._util.errors import located
from tfrkit._util.tensorflow import start_runtime
from tfrkit.augment import Augmentation
from tfrkit.layouts import Layout
from tfrkit.layouts.resize_checks import check_resizing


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
    value_range: tuple[float, float] | str | None = None,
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
        seed: fixes the order and the augmentation of every pass, whatever `threads` is. The queue
            cannot promise that: it repeats only with `threads=1, shuffle=0`.
        threads: None is tuned; 1 means no parallelism and no prefetch.
        drop_remainder: leave out a last batch that is short.
        augment: a function `(batch, seed) -> batch` of TensorFlow ops; see `tfrkit.augment`.
        device: such as "GPU". Records are always parsed on the CPU; batches are then copied to
            the device ahead of time, and augmented there.
        transfer: "uint8" copies the stored bytes to the device, and makes floats of them there.
        shard: (index, count), for one of `count` disjoint partitions of the records. They are
            whole files if `count` divides their number, and otherwise differ by one record at most.
        service: the address of a tf.data service's dispatcher, whose workers run the reader.
        resize: (height, width) for every image, with half-pixel centres and antialiasing. Of a
            super-resolution pair, it is that of the larger image, and the other keeps its scale.
        skip_damaged: check the files first, and read repaired copies of any that are damaged.
            `batches.skipped` lists what was lost. The other records keep their `split` and `shard`.
        split: a split's name in a folder of several, a range of the records, or both: "train",
            "[80%:]", "train[:80%]". A range is the same for every reader, seed and run. Ranges
            can be added, for cross-validation: "train[:20%]+train[40%:]". Without a name, files of
            several splits are read together only if they are listed, and never for a range.
        resize_mode: how images reach the size of `resize`: "stretch", "center_crop", "pad",
            "random_crop", the usual random-resized crop, or "random_window", which cuts without
            scaling. Masks, paired images and boxes follow. Keypoints cannot, and are an error.
        cache: keep the decoded, unscaled pixels in memory. Each epoch is still shuffled, cropped
            and augmented afresh, and any `shuffle` shuffles all of the examples.
        value_range: what black and white become in every photo, such as (0, 255) or (-1, 1).
            "uint8" keeps the stored bytes, and rounds resized ones. None follows the layout.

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
        value_range=value_range,
    )
    return load_with_plan(
        source,
        layout,
        plan,
        resize=resize,
        resize_mode=resize_mode,
        split=split,
        skip_damaged=skip_damaged,
    )


def load_with_plan(
    source: Source, layout: Layout | str | None, plan: Plan, **for_source: Any
) -> Batches:
    """`Batches` calls `build_pipeline`, below."""
    return batches_of(*open_for_plan(source, layout, plan, **for_source))


def open_for_plan(
    source: Source,
    layout: Layout | str | None,
    plan: Plan,
    *,
    resize: tuple[int, int] | None = None,
    skip_damaged: bool = False,
    split: str | None = None,
    resize_mode: str = "stretch",
    to_time: bool = False,
) -> tuple[OpenSource, Plan]:
    """Find the files, settle their layout, and add the split's ranges to the plan.

    `to_time` is for benchmarks, which train nothing: they may mix splits, and read in any order.
    """
    reader_type = reader_for(plan)
    split_name, percentages = parse_split(split)
    files = source
    if split or not to_time:
        files = files_of_split(source, split_name, bool(percentages))
    shuffles_all = plan.shuffle and (reader_type.random_access or plan.cache)
    buffer = math.inf if shuffles_all else plan.shuffle
    cuts_windows = resize_mode == "random_window"
    shards, stored, skipped = open_source(
        files,
        layout,
        None if cuts_windows else resize,
        skip_damaged=skip_damaged,
        shuffle=None if to_time else buffer,
        one_size=to_time and not cuts_windows,
    )
    with located(shards[0].name):
        window = resize or max((x.resize for x in stored.pictures if x.resize), default=None)
        if cuts_windows and window:
            stored = stored.resized(window, [shards[0].first_record()], as_windows=True)
        if plan.value_range:
            stored = stored.with_value_range(plan.value_range)
        resized = stored.with_resize_mode(resize_mode)
        check_resizing(resized, lambda: (record for _, record in first_records(shards)))
    if percentages:
        checks.require_known_losses(shards, skipped)
    checks.warn_of_annotations(shards, stored)

    return OpenSource(shards, resized, skipped), replace(plan, percentages=percentages)


def batches_of(source: OpenSource, plan: Plan) -> Batches:
    return Batches(source, plan, partial(build_pipeline, reader_for(plan)))


def build_pipeline(
    reader_type: type[Reader], source: OpenSource, asked: Plan, sampler: Sampler
) -> Pipeline:
    """Build every stage, in order: check, read, cache, augment, and copy to a device."""
    runs_ops = reader_type.always_runs_ops or bool(asked.augment or asked.device or asked.cache)
    if runs_ops:
        start_runtime()

    # Choose the records of the split and the partition, and check the layout and plan on them.
    shards = choose_records(source.shards, asked)
    stored = checks.fit_layout(shards, source.layout)
    plan = checks.fit_plan(shards, asked, reader_type)
    checks.require_room(shards, stored, plan)
    if plan.service:
        require_listening(plan.service)

    # Read them. Images stay bytes if a later stage can scale them along with its own work.
    contents = cache.contents_of(shards, stored) if plan.cache else None
    layout = contents.delivered if contents else stored
    unscaled = left_unscaled(layout, plan)
    if contents:  # A plain pass of the reader fills the cache, which then takes its place.
        build = partial(build_pipeline, reader_type, sampler=Sampler(None))
        reader: Reader = cache.CachedReader(shards, unscaled, plan, contents, build)
    else:
        reader = reader_type(shards, unscaled, plan)

    # Augment them: on the device if there is one, and otherwise on the host.
    on_device = device_step(layout, unscaled, plan) if plan.device else None
    on_host = finishing_step(layout, plan) if plan.augment and not plan.device else None
    feed = feed_of(reader, on_host, sampler)

    def run(convert: Callable[[Pass], Pass] = with_tensors, joined: bool = False) -> Pass:
        if runs_ops:
            start_runtime()  # This may be a forked process by now.
        seeds = sampler.next_seeds(uses_tensorflow=runs_ops or layout.crops_at_random)
        batches = feed.read(seeds, joined)
        if on_device:
            batches = placed(with_tensors(batches), on_device, plan, seeds)
        batches = passes.with_file_checks(convert(batches), shards, plan)
        return passes.with_explained_errors(batches, shards, unscaled, plan)

    return Pipeline(reader, feed, run)
