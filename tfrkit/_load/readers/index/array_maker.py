"""Turning gathered bytes into arrays. NumPy scales them, and TensorFlow decodes and resizes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tfrkit._load.readers import joining
from tfrkit._load.readers.failures import explain_records
from tfrkit._load.readers.hand_over import Buffers, hand_over, shared_array
from tfrkit._load.readers.index.gatherer import Gatherer
from tfrkit._load.readers.index.offsets import WHOLE, Index
from tfrkit._load.readers.plan import Plan
from tfrkit._load.readers.scaling import is_scaled, scale_into, values_in
from tfrkit._records.value_offsets import Columns
from tfrkit._util.tensorflow import HOST, Batch, start_runtime, tf
from tfrkit.decode import decode_batch, decode_example, resize
from tfrkit.layouts import Feature, Layout, Mask, Picture
from tfrkit.layouts.images import fits_int32


class ArrayMaker:
    """Converts gathered records to the very bits that `tfrkit.decode` gives."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._buffers = Buffers()
        layout = index.layout
        self.crops_at_random = layout.crops_at_random
        self._all_raw = not any(picture in index.parsed for picture in layout.pictures)

        self._values_per_example = 1
        for picture in layout.pictures:
            stored = math.prod(index.shapes.get(picture.key, ()))
            delivered = math.prod(side or 1 for side in picture.output_shape)
            self._values_per_example += max(stored, delivered)

        self._located: list[Any] = [x for x in layout.outputs if x not in index.parsed]
        self._parse = _parser(replace(layout, features=index.parsed)) if index.parsed else None

    def workers(self, plan: Plan) -> int:
        if not self._all_raw:
            return joining.workers_for(plan, "decode")
        if all(map(_is_delivered_as_stored, self._index.layout.pictures)):
            return 0  # The gathered bytes are the result.
        is_small = plan.batch_size * self._values_per_example <= joining.VALUES_TO_SCALE
        return joining.workers_for(plan, "small" if is_small else "scale")

    def batches_at_once(self, plan: Plan) -> int:
        if self._index.layout.of_any_size and not self._all_raw:
            return 1
        return joining.batches_at_once(plan, self._values_per_example, joining.VALUES_TO_SCALE)

    def __call__(
        self, numbers: np.ndarray, gathered: Columns, *seeds: np.ndarray
    ) -> tuple[np.ndarray, Columns]:
        try:
            arrays = self._parse(gathered[WHOLE], *seeds) if self._parse else {}
            for feature in self._located:
                make = self._raw if isinstance(feature, Picture) else self._scaled
                arrays[feature.name] = make(feature, gathered[feature.key])
            return numbers, arrays
        except tf.errors.OpError as error:
            gather, index = Gatherer(self._index), self._index
            records = ((index.location(n), gather.record(n)) for n in sorted(numbers.tolist()))
            raise explain_records(error, records, index.layout) from None

    def _scaled(self, feature: Feature, values: np.ndarray) -> np.ndarray:
        return scale_into(feature, values, self._buffers.empty(values.shape, feature.output_dtype))

    def _raw(self, feature: Picture, rows: np.ndarray) -> np.ndarray:
        pixels = rows.view(feature.dtype).reshape(-1, *self._index.shapes[feature.key])
        if isinstance(feature, Mask) and feature.may_not_fit and not fits_int32(pixels).all():
            raise tf.errors.InvalidArgumentError(None, None, "Not exact as int32")
        if _is_delivered_as_stored(feature):
            return pixels
        if not (size := feature.resize):
            return self._scaled(feature, pixels)

        def resized(rows: slice) -> Columns:
            return {feature.name: _resized(feature, pixels[rows], *size)}

        step = max(joining.VALUES_TO_SCALE // self._values_per_example, 1)
        return _scaled_in_parts([feature], resized, len(pixels), step, self._buffers)[feature.name]


def _scaled_in_parts(
    features: Sequence[Feature],
    make_part: Callable[[slice], Columns],
    count: int,
    step: int,
    buffers: Buffers,
) -> Columns:
    """Make a batch of `count` examples, `step` at a time, and scale each part into a buffer.

    TensorFlow takes fresh memory for every tensor of 32 MB or more, and its page faults cost more
    than resizing does.
    """
    batch = {}
    for start in range(0, count, step):
        rows = slice(start, start + step)
        part = make_part(rows)
        for feature in features:
            unscaled = part[feature.name]
            if start == 0:
                shape = (count, *unscaled.shape[1:])
                batch[feature.name] = buffers.empty(shape, feature.output_dtype)
            scale_into(feature, unscaled, batch[feature.name][rows])
    return batch


def _is_delivered_as_stored(picture: Picture) -> bool:
    return not is_scaled(picture) and not picture.resize


def _resized(feature: Picture, pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    down, spare_rows = divmod(pixels.shape[1], height)
    across, spare_columns = divmod(pixels.shape[2], width)
    if spare_rows or spare_columns or feature.half_pixel or pixels.dtype.kind == "f":
        start_runtime()
        with tf.device(HOST):
            return shared_array(resize(feature, hand_over(pixels)))
    # By a whole factor, TensorFlow 1's convention keeps every n-th pixel.
    kept = np.empty((len(pixels), height, width, pixels.shape[3]), pixels.dtype)
    for channel in range(pixels.shape[3]):  # Or NumPy's inner loop would be the few channels.
        kept[..., channel] = pixels[:, ::down, ::across, channel]
    return kept


def _decode_each(layout: Layout, *inputs: tf.Tensor) -> Batch:
    """Keep each op to one thread, as `tf.data` does. Sharing out such small ops costs a third."""
    specs = [tf.TensorSpec(x.shape[1:], x.dtype) for x in inputs]
    decode = tf.function(lambda *one: decode_example(layout, *one), autograph=False)
    traced = decode.get_concrete_function(*specs)
    outputs = tf.nest.flatten(traced.structured_outputs)
    results = tf.raw_ops.MapDefun(
        arguments=inputs,
        captured_inputs=traced.captured_inputs,
        output_types=[x.dtype for x in outputs],
        output_shapes=[x.shape for x in outputs],
        f=traced,
    )
    return tf.nest.pack_sequence_as(traced.structured_outputs, results)


def _parser(layout: Layout) -> Callable[..., Columns]:
    """Return a parser of whole records, which may be given the seeds of their crops."""
    way = _decode_each if any(x.one_at_a_time for x in layout.pictures) else decode_batch
    decode = tf.function(lambda *inputs: way(layout.unscaled(), *inputs), autograph=False)
    spec = tf.TensorSpec([None], tf.string), tf.TensorSpec([None, 2], tf.int64)
    central = decode.get_concrete_function(spec[0])
    at_random = decode.get_concrete_function(*spec) if layout.crops_at_random else central
    fitting, buffers = max(joining.VALUES_TO_SCALE // values_in(layout.outputs), 1), Buffers()

    def parse(records: np.ndarray, *seeds: np.ndarray) -> Columns:
        def decoded(rows: slice) -> Columns:
            with tf.device(HOST):
                inputs = [tf.constant(x[rows]) for x in (records, *seeds)]
                part = (at_random if seeds else central)(*inputs)
            return {name: shared_array(values) for name, values in part.items()}

        start_runtime()
        # Images of any size go together, so that a mix of sizes is an error.
        step = len(records) if layout.of_any_size else fitting
        return _scaled_in_parts(layout.outputs, decoded, len(records), step, buffers)

    return parse
