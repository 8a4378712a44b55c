"""Where the values of many `Example`s lie, found for all of them at once with NumPy.

Every message on the way to a value is a tag byte, a length, and that many bytes:
Example{Features{entry{key, Feature{list{value}}}, entry…}}.
"""

from collections.abc import Mapping

import numpy as np

from tfrkit._records.blocks import Block

_FIRST, _SECOND = 0x0A, 0x12
_LIST_TAGS = {"string": _FIRST, "float32": _SECOND, "int64": 0x1A}

Columns = dict[str, np.ndarray]


def locate(block: Block, wanted: Mapping[str, str]) -> tuple[Columns, np.ndarray]:
    """For each key, a number for each record, or (start, length) in the block if it is bytes.

    The second result marks the records for which that holds: those with exactly one value of the
    right type for each key, written in the usual way. The rest need a real parser.
    """
    data, count = np.frombuffer(block.data, np.uint8), len(block.starts)
    places = {key: np.zeros((count, 2), np.int64) for key in wanted}
    found = {key: np.zeros(count, bool) for key in wanted}
    usual, at, stop = _field(data, block.starts, _FIRST)
    usual &= stop == block.stops
    while (rows := np.flatnonzero(usual & (at < block.stops))).size:  # An entry of each record.
        is_entry, entry, end = _field(data, at[rows], _FIRST)
        is_key, name, name_end = _field(data, entry, _FIRST)
        is_feature, feature, stop = _field(data, name_end, _SECOND)
        usual[rows] = is_entry & is_key & is_feature & (stop == end) & (end <= block.stops[rows])
        at[rows] = end
        for key, dtype in wanted.items():
            letters = np.frombuffer(key.encode(), np.uint8)
            hits = np.flatnonzero(name_end - name == len(letters))
            spelled = data.take(name[hits, None] + np.arange(len(letters)), mode="clip")
            if (hits := hits[(spelled == letters).all(axis=1)]).size:
                is_list, items, list_end = _field(data, feature[hits], _LIST_TAGS[dtype])
                is_value, start, stop = _field(data, items, _FIRST)
                alone = (list_end == end[hits]) & (stop == list_end)
                found[key][rows[hits]] = is_list & is_value & alone
                places[key][rows[hits]] = np.stack([start, stop - start], axis=1)

    for key, dtype in wanted.items():
        start, length = places[key].T
        usual &= found[key]
        if dtype == "float32":
            places[key] = data.take(start[:, None] + np.arange(4), mode="clip").view("<f4")[:, 0]
            usual &= length == 4
        elif dtype == "int64":
            places[key], stop = _varint(data, start, 10)
            usual &= stop == start + length
    return places, usual


def _field(data: np.ndarray, at: np.ndarray, tag: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whether the field at each place has this tag, and where its bytes start and stop."""
    length, start = _varint(data, at + 1, 5)
    return (data.take(at, mode="clip") == tag) & (start > at), start, start + length


def _varint(data: np.ndarray, at: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Numbers of seven bits to a byte, and where each stops: at -1 if not within `most` bytes."""
    value, stop, more = np.zeros(len(at), np.int64), at.copy(), np.ones(len(at), bool)
    for shift in range(0, 7 * most, 7):
        byte = data.take(stop, mode="clip") * more
        value |= (byte & 0x7F).astype(np.int64) << shift
        stop += more
        if not (more := byte > 0x7F).any():
            break
    return value, np.where(more, -1, stop)
