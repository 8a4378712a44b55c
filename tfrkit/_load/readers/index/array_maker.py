"""Turning gathered bytes into arrays. NumPy scales them, and TensorFlow decodes and resizes."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tfrkit._load.readers import joining
from tfrkit._load.readers.failures import explain_records
from tfrkit._load.readers.hand_over import Buffers
from tfrkit._load.readers.index.gatherer import Gatherer
from tfrkit._load.readers.index.offsets import WHOLE, Index
from tfrkit._load.readers.plan import Plan
from tfrkit._load.readers.sampler import Seeds
from tfrkit._load.readers.scaling import decoded_in_parts, scale_into
from tfrkit._records.value_offsets import Columns
from tfrkit._util.tensorflow import HOST, Batch, start_runtime, tf
from tfrkit.decode import decode_batch, resize, unpack
from tfrkit.layouts import Layout, Mask, Picture, Scalar
from tfrkit.layouts.images import Uint8Image, Unscaled, fits_int32

SEEDS = "\0seeds"


class ArrayMaker:
    """Converts gathered records to the very bits that `tfrkit.decode` gives."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._buffers = Buffers()
        layout = index.layout
        crops = layout.resize_mode != "stretch"
        self.crops_at_random = layout.crops_at_random
        self._all_raw = not crops and all(x.key in index.shapes for x in layout.pictures)

        self._values_per_example = 1
        if self._all_raw:
            for picture in layout.pictures:
                stored = math.prod(index.shapes[picture.key])
                delivered = math.prod(side or 1 for side in picture.output_shape)
                self._values_per_example += max(stored, delivered)

        parsed = [feature for feature in layout.outputs if feature.lengths or crops]
        self._parse = _parser(replace(layout, features=parsed), self._buffers) if parsed else None
        self._steps: dict[str, Callable[[Columns], np.ndarray]] = {}
        for feature in layout.outputs:
            name, dtype = feature.name, feature.output_dtype
            if feature in parsed:
                continue
            if isinstance(feature, Scalar):
                self._steps[name] = partial(self._scalar, feature, dtype)
            elif isinstance(feature, Picture) and feature.key in index.shapes:
                self._steps[name] = partial(self._raw, feature, dtype)
            elif isinstance(feature, Picture):
                self._steps[name] = partial(self._decoded, feature, _decoder(feature))

    def workers(self, plan: Plan) -> int:
        if not self._all_raw:
            return joining.workers_for(plan, "decode")
        if all(map(_is_delivered_as_stored, self._index.layout.pictures)):
            return 0  # The gathered bytes are the result.
        is_small = plan.batch_size * self._values_per_example <= joining.VALUES_TO_SCALE
        return joining.workers_for(plan, "small" if is_small else "scale")

    def batches_at_once(self, plan: Plan) -> int:
        if not self._all_raw:
            return 1
        return joining.batches_at_once(plan, self._values_per_example, joining.VALUES_TO_SCALE)

    def __call__(self, numbers: np.ndarray, gathered: Columns) -> tuple[np.ndarray, Columns]:
        try:
            arrays = {name: step(gathered) for name, step in self._steps.items()}
            if self._parse:
                arrays |= self._parse(gathered)
            return numbers, arrays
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
        if _is_delivered_as_stored(feature):
            return pixels
        if feature.resize:
            pixels = _resized(feature, pixels, *feature.resize)
        return scale_into(feature, pixels, self._buffers.empty(pixels.shape, dtype))

    def _decoded(self, feature: Picture, decode: Any, gathered: Columns) -> np.ndarray:
        def decode_part(part: slice) -> Batch:
            return {feature.name: decode({key: gathered[key][part] for key in feature.stored})}

        start_runtime()
        count = len(gathered[feature.key])
        return decoded_in_parts([feature], count, decode_part, self._buffers)[feature.name]


def _is_delivered_as_stored(picture: Picture) -> bool:
    return isinstance(picture, Unscaled | Uint8Image) and not picture.resize


def _resized(feature: Picture, pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    down, spare_rows = divmod(pixels.shape[1], height)
    across, spare_columns = divmod(pixels.shape[2], width)
    if spare_rows or spare_columns or feature.half_pixel or pixels.dtype.kind == "f":
        start_runtime()
        with tf.device(HOST):
            return np.asarray(resize(feature, pixels))
    # By a whole factor, TensorFlow 1's convention keeps every n-th pixel.
    kept = np.empty((len(pixels), height, width, pixels.shape[3]), pixels.dtype)
    for channel in range(pixels.shape[3]):  # Or NumPy's inner loop would be the few channels.
        kept[..., channel] = pixels[:, ::down, ::across, channel]
    return kept


def _parser(layout: Layout, buffers: Buffers) -> Callable[[Columns], Columns]:
    """Return a parser of whole records. The index locates no lists, and crops need them all."""
    unscaled = layout.unscaled()
    decode = tf.function(lambda *inputs: decode_batch(unscaled, *inputs), autograph=False)
    records, seeds = tf.TensorSpec([None], tf.string), tf.TensorSpec([None, 2], tf.int64)
    traced: dict[tuple[str, ...], Any] = {(WHOLE,): decode.get_concrete_function(records)}
    if layout.crops_at_random:
        traced[WHOLE, SEEDS] = decode.get_concrete_function(records, seeds)

    def parse(gathered: Columns) -> Columns:
        keys = (WHOLE, SEEDS) if SEEDS in gathered else (WHOLE,)

        def decode_part(part: slice) -> Batch:
            return traced[keys](*(tf.constant(gathered[key][part]) for key in keys))

        start_runtime()
        return decoded_in_parts(layout.outputs, len(gathered[WHOLE]), decode_part, buffers)

    return parse


def with_seeds(
    gathered: Iterable[tuple[np.ndarray, Columns]], plan: Plan, seeds: Seeds
) -> Iterator[tuple[np.ndarray, Columns]]:
    """Add the seeds that the `tf.data` readers give their records, to runs of one batch each."""
    start_runtime()
    stream = seeds.stream("crop").batch(plan.batch_size).as_numpy_iterator()
    for (run, columns), its_seeds in zip(gathered, stream, strict=False):
        yield run, columns | {SEEDS: its_seeds[: len(run)]}


def _decoder(feature: Picture) -> Any:
    """Return the usual decoder, without scaling, for an image that is not raw and of one size."""
    spec = {key: tf.TensorSpec([None], dtype) for key, dtype in feature.stored.items()}
    dtype = feature.resized_dtype if feature.resize or feature.holds_classes else feature.dtype
    one = tf.autograph.experimental.do_not_convert(partial(unpack, feature))
    if feature.format == "raw" and not feature.resize:
        each = one
    else:
        each = partial(tf.map_fn, one, fn_output_signature=dtype)
    traced = tf.function(lambda parsed: each(parsed), autograph=False).get_concrete_function(spec)

    def decode(columns: Columns) -> tf.Tensor:
        return traced({key: tf.constant(columns[key], spec[key].dtype) for key in spec})

    return decode
