"""`tf.train.Example` and its relatives, without TensorFlow.

The messages are declared in a private pool, so they cannot clash with another package's copies.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from tfrkit._util.errors import Error

Field = descriptor_pb2.FieldDescriptorProto


class Stored(NamedTuple):
    """One feature of a record. `dtype` is "string", "float32", "int64", or None when unset."""

    dtype: str | None
    values: Sequence[Any]


Record = Mapping[str, Stored]

LIST_NAMES = {"string": "bytes_list", "float32": "float_list", "int64": "int64_list"}
_DTYPES = {field: dtype for dtype, field in LIST_NAMES.items()}


def message_class(name: str, messages: Mapping[str, Mapping[str, tuple[int, Any]]]) -> Any:
    """A field is (number, type). A type is a message's name or a number; in a list, it repeats."""
    file = descriptor_pb2.FileDescriptorProto(name="private.proto", syntax="proto3")
    for title, fields in messages.items():
        declared = file.message_type.add(name=title)
        one_of = {"oneof_index": 0} if title == "Feature" else {}
        if one_of:
            declared.oneof_decl.add(name="kind")
        for field, (number, kind) in fields.items():
            repeats = {"label": Field.LABEL_REPEATED} if isinstance(kind, list) else {}
            kind = kind[0] if repeats else kind
            typed = {"type_name": f".{kind}"} if isinstance(kind, str) else {"type": kind}
            declared.field.add(name=field, number=number, **typed, **repeats, **one_of)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


# A SequenceExample is an Example with a second field. On the wire, a map is a list of entries.
_Example = message_class(
    "Example",
    {
        "Bytes": {"value": (1, [Field.TYPE_BYTES])},
        "Floats": {"value": (1, [Field.TYPE_FLOAT])},
        "Ints": {"value": (1, [Field.TYPE_INT64])},
        "Feature": {
            "bytes_list": (1, "Bytes"),
            "float_list": (2, "Floats"),
            "int64_list": (3, "Ints"),
        },
        "Entry": {"key": (1, Field.TYPE_BYTES), "value": (2, "Feature")},
        "Features": {"entry": (1, ["Entry"])},
        "Steps": {"feature": (1, ["Feature"])},
        "ListEntry": {"key": (1, Field.TYPE_BYTES), "value": (2, "Steps")},
        "Lists": {"entry": (1, ["ListEntry"])},
        "Example": {"features": (1, "Features"), "lists": (2, "Lists")},
    },
)


def serialize(features: Record) -> bytes:
    example = _Example()
    for key, (dtype, values) in features.items():
        feature = example.features.entry.add(key=key.encode()).value
        getattr(feature, LIST_NAMES[str(dtype)]).value.extend(values)
    return example.SerializeToString()


def parse(payload: bytes) -> dict[str, Stored]:
    features, lists = parse_any(payload)
    if lists:
        cause = "the record is a tf.train.SequenceExample, whose feature lists no layout can read."
        cure = "Use tf.io.parse_sequence_example; `tfrkit inspect` lists its keys."
        raise Error(cause, cure=cure)
    if not features:
        raise Error(
            f"the record is not a tf.train.Example with features but {describe(payload)}, so no "
            "layout can read it.",
            cure="Check that this is the right file.",
        )
    return features


def parse_any(payload: bytes) -> tuple[dict[str, Stored], dict[str, Stored]]:
    """The features, and a `SequenceExample`'s lists with their steps joined. Else, nothing."""
    try:
        example = _Example.FromString(payload)
    except message.DecodeError:
        return {}, {}
    features, lists, typed = {}, {}, False
    for entry in example.features.entry:
        features[entry.key.decode(errors="backslashreplace")] = stored = _stored(entry.value)
        typed = typed or stored.dtype is not None
    for entry in example.lists.entry if example.HasField("lists") else ():
        steps = [step for step in map(_stored, entry.value.feature) if step.dtype]
        dtype = steps[0].dtype if steps else None
        values = [value for step in steps if step.dtype == dtype for value in step.values]
        lists[entry.key.decode(errors="backslashreplace")] = Stored(dtype, values)
        typed = typed or bool(steps)
    # Many other messages parse without an error, but not down to a typed list.
    return (features, lists) if typed else ({}, {})


def values_of(record: Record, key: str) -> Sequence[Any]:
    return record[key].values if key in record else []


def _stored(feature: Any) -> Stored:
    kind = feature.WhichOneof("kind")
    return Stored(_DTYPES[kind], getattr(feature, kind).value) if kind else Stored(None, [])


def describe(payload: bytes) -> str:
    """What a payload is that has no features."""
    if payload in (b"", b"\n\0"):
        return "an empty message"
    if is_text(payload):
        return f'text ("{payload.decode()[:40]}")'
    if payload.startswith((b"\xff\xd8\xff", b"\x89PNG")):
        return "a bare image file, for tf.io.decode_image"
    if payload[0] == 0x09 and len(payload) > 9 and payload[8] == 0x41:  # A time, as a double.
        return "an entry of a TensorBoard event log"
    if payload[0] == 0x08 and payload[2:3] == b"\x12":
        return "a serialized tensor, for tf.io.parse_tensor"
    return "another protocol buffer, or bytes of some other kind"


def is_text(data: bytes) -> bool:
    try:
        return "".join(data.decode().split()).isprintable()
    except UnicodeDecodeError:
        return False


class MissingKey(Error):
    pass
