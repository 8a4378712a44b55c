"""Readings from what the folder says, which come before any guess."""

from collections.abc import Sequence
from typing import Any

from tfrkit._inference.earth_engine import band_reading
from tfrkit._inference.named_layouts import holds
from tfrkit._inference.recognition import LIST_ENCODINGS, KeyReading
from tfrkit._inference.sidecars import Sidecars
from tfrkit._records.example import Record
from tfrkit.layouts import Encoded, Layout, Mask, Picture, Raw
from tfrkit.layouts.packing import RAW_DTYPES


def declared_reading(key: str, records: Sequence[Record], sidecars: Sidecars) -> KeyReading | None:
    """None if the folder says nothing of an image under this key, or the records contradict it."""
    records = [record for record in records if key in record]
    array = sidecars.arrays.get(key)
    if array and array.storage == "zlib":
        doubt = f"is a {array.dtype} tensor that TFDS compressed"
        cure = 'Read it with TFDS, or with tf.io.decode_compressed(value, "ZLIB") and decode_raw.'
        return KeyReading(key, "zlib", doubt=doubt, cure=cure)
    if sidecars.patch and (reading := band_reading(key, records, sidecars.patch)):
        return reading
    picture = _picture(key, records[0], sidecars)
    if not picture or not holds(Layout([picture]), records):
        return None
    encoding = LIST_ENCODINGS[picture.dtype] if picture.format == "list" else picture.format
    return KeyReading(key, encoding.replace("float_png", "png"), [picture], certain=True)


def _picture(key: str, record: Record, sidecars: Sidecars) -> Picture | None:
    stored = record[key].dtype
    if not (array := sidecars.arrays.get(key)):
        return None
    if array.storage == "mask":
        dtype = "uint16" if array.dtype == "uint16" else "uint8"
        return Mask(key, (None, None, 1), format="png", dtype=dtype)
    if array.storage == "image":
        is_float = array.dtype == "float32"
        return (
            Encoded(key, (None, None, 1), format="float_png", dtype="float32") if is_float else None
        )
    shape: Any = (*array.shape, 1) if len(array.shape) == 2 else array.shape
    if len(shape) != 3 or None in shape or min(shape[:2]) <= 4:
        return None
    if stored != "string":
        kind: Any = Mask if array.dtype == "bool" else Raw
        return kind(key, shape, format="list", dtype=stored)
    return Raw(key, shape, dtype=array.dtype) if array.dtype in RAW_DTYPES else None
