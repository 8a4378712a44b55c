"""Gathered bytes to finished arrays. NumPy does the arithmetic; TensorFlow decodes and resizes."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tfrkit._tensorflow import HOST, start_runtime, tf
from tfrkit._util.threads import CORES
from tfrkit.decode import decode_batch, resize, unpack
from tfrkit.layouts import Image, Layout, Mask, Picture, Scalar
from tfrkit.layouts.features import Feature
from tfrkit.layouts.images import Unscaled, fits_int32
from tfrkit.readers.failures import explain_records
from tfrkit.readers.hand_over import Buffers, shared_array
from tfrkit.readers.index.gatherer import Gatherer
from tfrkit.readers.index.offsets import WHOLE, Index
from tfrkit.readers.plan import Plan
from tfrkit.records.value_offsets import Columns

_A_JOB = 2**21
"""Values that are worth handing to a thread. Much more, and they fall out of the cache."""
SEEDS = "\0seeds"
_DECODED_AT_ONCE, _LARGE = 2**22, 2**17


class Converter:
    """Gives the very bits that `tfrkit.decode` gives."""

    def __init__(self, index: Index) -> None:
        self._index, self._buffers = index, Buffers()
        self._steps: dict[str, Callable[[Columns], np.ndarray]] = {}
        layout = index.layout
        crops = layout.resize_mode != "stretch"
        self.crops_at_random = layout.resize_mode == "random_crop"
        self.all_raw = not crops and all(picture.key in index.shapes for picture in layout.pictures)
        self._values = 1 + sum(
            max(math.prod(index.shapes[p.key]), math.prod(n or 1 for n in p.output_shape))
            for p in index.layout.pictures
            if self.all_raw
        )
        parsed = [f for f in layout.outputs if f.lengths or crops]
        self._parse = _parser(replace(layout, features=parsed)) if parsed else lambda gathered: {}
        for f in layout.outputs:
            dtype = f.output_dtype
            if f in parsed:
                continue
            if isinstance(f, Scalar):
                self._steps[f.name] = partial(self._scalar, f, dtype)
            elif isinstance(f, Picture) and f.key in index.shapes:
                self._steps[f.name] = partial(self._raw, f, dtype)
            elif isinstance(f, Picture):
                self._steps[f.name] = partial(self._decoded, f, dtype, _decoder(f))

    def workers(self, plan: Plan) -> int:
        if self.all_raw and all(isinstance(p, Unscaled) for p in self._index.layout.pictures):
            return 0  # The gathered bytes are the result.
        if plan.threads:
            return 0 if plan.threads == 1 else plan.threads
        if not self.all_raw:
            return min(CORES + 2, 16)
        # A small job is converted as fast as the caller can gather the next.
        return 1 if plan.batch_size * self._values <= _A_JOB else min(CORES, 8)

    def batches_at_once(self, plan: Plan) -> int:
        if plan.threads == 1 or not self.all_raw:
            return 1
        return min(max(_A_JOB // (plan.batch_size * self._values), 1), 32)

    def __call__(self, numbers: np.ndarray, gathered: Columns) -> tuple[np.ndarray, Columns]:
        try:
            arrays = {name: step(gathered) for name, step in self._steps.items()}
            return numbers, arrays | self._parse(gathered)
        except tf.errors.OpError as error:
            gather, index = Gatherer(self._index), self._index
            records = ((index.location(n), gather.record(n)) for n in sorted(numbers.tolist()))
            raise explain_records(error, records, index.layout) from None

    def _scalar(self, feature: Scalar, dtype: Any, gathered: Columns) -> np.ndarray:
        values = gathered[feature.key]
        if feature.dtype == "string":
            return values
        return scale_into(feature, values, self._buffers.empty(values.shape, dtype))

    def _raw(self, feature: Picture, dtype: Any, gathered: Columns) -> np.ndarray:
        shape = self._index.shapes[feature.key]
        pixels = gathered[feature.key].view(feature.dtype).reshape(-1, *shape)
        if isinstance(feature, Mask) and feature.may_not_fit and not fits_int32(pixels).all():
            raise tf.errors.InvalidArgumentError(None, None, "Not exact as int32")
        if feature.resize:
            pixels = _resized(feature, pixels, *feature.resize)
        elif isinstance(feature, Unscaled):
            return pixels
        return scale_into(feature, pixels, self._buffers.empty(pixels.shape, dtype))

    def _decoded(self, feature: Picture, dtype: Any, decode: Any, gathered: Columns) -> np.ndarray:
        start_runtime()
        count, shape = len(gathered[feature.key]), [n or 0 for n in feature.output_shape]
        # In parts: TensorFlow would take fresh memory for each whole batch of photos.
        step = max(_DECODED_AT_ONCE // math.prod(shape), 1) if all(shape) else count
        for start in range(0, count, step):
            part = slice(start, start + step)
            with tf.device(HOST):
                pixels = np.asarray(decode({key: gathered[key][part] for key in feature.stored}))
            if not start:
                result = self._buffers.empty((count, *pixels.shape[1:]), dtype)
            scale_into(feature, pixels, result[part])
        return result


def scale_into(feature: Feature, values: np.ndarray, result: np.ndarray) -> np.ndarray:
    """`decode.scale`, in NumPy."""
    if not isinstance(feature, Image):
        result[:] = values
        return result
    zero, step = feature.scaling
    if not zero:
        return np.multiply(values, step, out=result, dtype=np.float32)
    # This takes two passes, so large images go one by one, and stay in the processor's cache.
    count = 1 if values[0].size >= _LARGE else len(values)
    for start in range(0, len(values), count):
        part = result[start : start + count]
        np.subtract(values[start : start + count], zero, out=part, dtype=np.float32)
        part *= step
    return result


def _resized(feature: Picture, pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    down, rows = divmod(pixels.shape[1], height)
    across, columns = divmod(pixels.shape[2], width)
    if rows or columns or feature.half_pixel or pixels.dtype.kind == "f":
        start_runtime()
        with tf.device(HOST):
            return np.asarray(resize(feature, pixels))
    # By a whole factor, TensorFlow 1's convention keeps every n-th pixel.
    kept = np.empty((len(pixels), height, width, pixels.shape[3]), pixels.dtype)
    for channel in range(pixels.shape[3]):  # Or NumPy's inner loop would be the few channels.
        kept[..., channel] = pixels[:, ::down, ::across, channel]
    return kept


def _parser(layout: Layout) -> Callable[[Columns], Columns]:
    """For lists, which the index does not locate, and for crops, which need the whole example."""
    decode = tf.function(lambda *inputs: decode_batch(layout, *inputs), autograph=False)
    records, seeds = tf.TensorSpec([None], tf.string), tf.TensorSpec([None, 2], tf.int64)
    traced: dict[tuple[str, ...], Any] = {(WHOLE,): decode.get_concrete_function(records)}
    if layout.resize_mode == "random_crop":
        traced[WHOLE, SEEDS] = decode.get_concrete_function(records, seeds)

    def parse(gathered: Columns) -> Columns:
        start_runtime()
        keys = (WHOLE, SEEDS) if SEEDS in gathered else (WHOLE,)
        with tf.device(HOST):
            batch = traced[keys](*(tf.constant(gathered[key]) for key in keys))
        return {name: shared_array(x) for name, x in batch.items()}

    return parse


def with_seeds(
    gathered: Iterable[tuple[np.ndarray, Columns]], plan: Plan
) -> Iterator[tuple[np.ndarray, Columns]]:
    """For runs of one batch each: the seeds that the `tf.data` readers give their records."""
    start_runtime()
    seeds = plan.seeds("crop").batch(plan.batch_size).as_numpy_iterator()
    for (run, columns), its_seeds in zip(gathered, seeds, strict=False):
        yield run, columns | {SEEDS: its_seeds[: len(run)]}


def _decoder(feature: Picture) -> Any:
    """For any image that is not plain raw bytes of one size: the usual decoder, unscaled."""
    spec = {key: tf.TensorSpec([None], dtype) for key, dtype in feature.stored.items()}
    as_stored = not feature.holds_classes and not feature.resize
    dtype = feature.dtype if as_stored else feature.output_dtype
    one = tf.autograph.experimental.do_not_convert(partial(unpack, feature))
    if feature.format == "raw" and not feature.resize:
        each = one
    else:
        each = partial(tf.map_fn, one, fn_output_signature=dtype)
    traced = tf.function(lambda parsed: each(parsed), autograph=False).get_concrete_function(spec)
    return lambda columns: traced({key: tf.constant(columns[key], spec[key].dtype) for key in spec})
