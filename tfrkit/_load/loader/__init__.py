"""`load`, from top to bottom: open the files, build a pipeline, and run a pass of it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tfrkit._load.devices import device_step, left_unscaled
from tfrkit._load.loader import cache, checks, passes
from tfrkit._load.loader.batches import Batches, Pipeline
from tfrkit._load.readers import joining, reader_for
from tfrkit._load.readers.dataset_reader import DatasetReader
from tfrkit._load.readers.outer_stages import finishing_step, with_options
from tfrkit._load.readers.plan import Pass, Plan
from tfrkit._load.readers.protocol import Reader
from tfrkit._load.readers.sampler import Sampler, choose_records
from tfrkit._load.readers.service import read_from_service, require_listening
from tfrkit._load.source import OpenSource, open_source
from tfrkit._records.paths import Source
from tfrkit._records.shards import first_records
from tfrkit._records.split_files import files_of_split
from tfrkit._records.splits import parse_split
from tfrkit._util.errors import located
from tfrkit._util.tensorflow import start_runtime
from tfrkit.augment import Augmentation
from tfrkit.augment.steps import is_per_example
from tfrkit.decode import batch_spec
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
        shard: (index, count), for one of `count` disjoint shares of the records. Shares are whole
            files if `count` divides their number, and otherwise differ by one record at most.
        service: the address of a tf.data service's dispatcher, whose workers run the reader.
        resize: (height, width) for every image. Of a super-resolution pair, it is the size or the
            window of the larger, and the other keeps its scale.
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
    source: Source,
    layout: Layout | str | None,
    plan: Plan,
    *,
    resize: tuple[int, int] | None = None,
    skip_damaged: bool = False,
    split: str | None = None,
    resize_mode: str = "stretch",
) -> Batches:
    """Find the files and settle their layout. `Batches` then calls `build_pipeline`, below."""
    reader_type = reader_for(plan)
    split_name, percentages = parse_split(split)
    files = files_of_split(source, split_name, bool(percentages))
    shuffles_all = plan.shuffle and (reader_type.random_access or plan.cache)
    buffer = math.inf if shuffles_all else plan.shuffle
    cuts_windows = resize_mode == "random_window"
    shards, stored, skipped = open_source(
        files, layout, None if cuts_windows else resize, skip_damaged=skip_damaged, shuffle=buffer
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

    return batches_of(OpenSource(shards, resized, skipped), replace(plan, percentages=percentages))


def batches_of(source: OpenSource, plan: Plan) -> Batches:
    return Batches(source, plan, partial(build_pipeline, reader_for(plan)))


def build_pipeline(
    reader_type: type[Reader], source: OpenSource, asked: Plan, sampler: Sampler
) -> Pipeline:
    """Build every stage, in order: check, read, cache, augment, and copy to a device."""
    runs_ops = reader_type.always_runs_ops or bool(asked.augment or asked.device or asked.cache)
    if runs_ops:
        start_runtime()

    # Choose the records of the split and the share, and check the layout and the plan on them.
    shards = choose_records(source.shards, asked)
    stored = checks.fit_layout(shards, source.layout)
    plan = checks.fit_plan(shards, asked, reader_type)
    checks.require_room(shards, stored, plan)
    if plan.service:
        require_listening(plan.service)

    # Read them. Images stay bytes if a later stage can scale them along with its own work.
    layout = cache.layout_from_cache(stored) if plan.cache else stored
    unscaled = left_unscaled(layout, plan)
    spec = batch_spec(unscaled, plan.known_batch_size)
    if plan.cache:  # A plain pass of the reader fills the cache, which then takes its place.
        to_cache = OpenSource(shards, cache.layout_to_cache(stored), [])
        shapes = cache.shapes_to_cache(shards, stored)
        once = cache.plan_to_fill(plan, to_cache.layout, reader_type)
        filling = build_pipeline(reader_type, to_cache, once, Sampler(None))
        reader: Reader = cache.CachedReader(
            filling.run, to_cache.layout, shapes, shards, unscaled, plan
        )
    else:
        reader = reader_type(shards, unscaled, plan)

    # Augment them: on the device if there is one, else inside the dataset, or else in threads.
    on_device = device_step(layout, plan, spec) if plan.device else None
    on_host = finishing_step(layout, plan) if plan.augment and not plan.device else None
    has_one_size = not layout.of_any_size and not layout.crops_at_random
    at_once = 1
    if reader.joins_batches and has_one_size and (not plan.augment or is_per_example(plan.augment)):
        values = joining.values_per_example(spec)
        at_once = joining.batches_at_once(plan, values, joining.VALUES_TO_AUGMENT)
    dataset, augmenter = None, None
    if isinstance(reader, DatasetReader):
        dataset = sampler.dataset(partial(reader.dataset, augment=on_host))
        dataset = with_options(dataset, unscaled, plan)
    elif on_host:
        augmenter = joining.Augmenter(on_host, spec, plan, at_once)

    def run(convert: Callable[[Pass], Pass] = passes.with_tensors, joined: bool = False) -> Pass:
        """Run one pass. With `joined`, each element may be `at_once` batches."""
        seeds = sampler.next_seeds(uses_tensorflow=runs_ops or layout.crops_at_random)
        if isinstance(reader, DatasetReader) and plan.service:
            batches = read_from_service(reader, on_host, seeds)
        elif dataset is not None:
            batches = passes.of_dataset(dataset)
        elif augmenter:
            batches = joining.read_joined(reader.read, plan, seeds, at_once)
            batches = augmenter(passes.with_tensors(batches), seeds, joined)
        else:
            batches = joining.read_joined(reader.read, plan, seeds, at_once if joined else 1)
        if on_device:
            batches = passes.on_device(passes.with_tensors(batches), on_device, plan, seeds)
        batches = passes.with_file_checks(convert(batches), shards, plan)
        return passes.with_explained_errors(batches, shards, unscaled, plan)

    return Pipeline(plan, reader, run, runs_ops, spec, dataset, augmenter, at_once)
