"""Moves between messages and plain Python values."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from google.protobuf.message import Message

from meshplan.v1.value_pb2 import Value
from meshplan_server.schema import durations
from meshplan_server.schema.table import Block, Field, Kind

Plain: TypeAlias = Any  # None, bool, int, float, str, or a list or dict of these

# Protobuf refuses messages nested 100 deep, and each level of a value takes up to three.
MAX_DEPTH = 24
_EXACT_IN_A_DOUBLE = 2**53


def store(value: Value, plain: Plain) -> None:
    if isinstance(plain, str):
        value.string_value = plain
    elif isinstance(plain, bool):
        value.bool_value = plain
    elif isinstance(plain, list):
        value.list_value.SetInParent()
        for item in plain:
            store(value.list_value.values.add(), item)
    elif isinstance(plain, dict):
        value.map_value.SetInParent()
        store_all(value.map_value.entries, plain)
    elif plain is None:
        value.null_value = 0  # type: ignore[assignment]
    elif -(2**63) <= plain < 2**63 and plain == int(plain):
        value.int_value = int(plain)
    else:
        value.double_value = plain


def store_all(entries: Mapping[str, Value], plain: Mapping[str, Plain]) -> None:
    for key, item in plain.items():
        store(entries[key], item)


def load(value: Value) -> Plain:
    """The value as a server holds it: Nomad's HTTP API reads every number as a double."""
    kind = value.WhichOneof("kind")
    if kind == "list_value":
        return [load(item) for item in value.list_value.values]
    if kind == "map_value":
        return load_all(value.map_value.entries)
    if kind == "int_value" and abs(value.int_value) > _EXACT_IN_A_DOUBLE:
        return float(value.int_value)
    return None if kind in (None, "null_value") else getattr(value, str(kind))


def load_all(entries: Mapping[str, Value]) -> dict[str, Plain]:
    return {key: load(entries[key]) for key in sorted(entries)}


def same(a: Plain, b: Plain) -> bool:
    """Equality that, unlike Python's, does not take True for 1."""
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(item, b[key]) for key, item in a.items())
    return bool(a == b) and isinstance(a, bool) == isinstance(b, bool)


def describe(field: Field, value: Any) -> Plain:
    """One of a field's values in a job file's words."""
    if field.is_block:
        return describe_block(field.block, value)
    if field.kind is Kind.DURATION:
        return durations.text(value)
    if field.kind is Kind.FREE_FORM:
        return load(value)
    return list(value.values) if field.kind is Kind.STRING_LIST else value


def describe_whole(field: Field, value: Any) -> Plain:
    if field.is_list:
        return [describe(field, item) for item in value]
    if field.is_map:
        return {key: describe(field, value[key]) for key in sorted(value)}
    return describe(field, value)


def describe_block(block: Block, message: Message) -> dict[str, Plain]:
    return {
        block.titles[descriptor.name]: describe_whole(block.by_name[descriptor.name], value)
        for descriptor, value in message.ListFields()
    }


def fill(message: Message, source: Message) -> None:
    """Gives a block of scalars and durations whatever `source` sets and it does not."""
    message.SetInParent()
    for descriptor, value in source.ListFields():
        if not descriptor.is_repeated and not message.HasField(name := descriptor.name):
            if descriptor.message_type:
                getattr(message, name).CopyFrom(value)
            else:
                setattr(message, name, value)
