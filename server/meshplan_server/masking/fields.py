"""Goes through all the values of a job."""

from collections.abc import Iterator
from typing import Any

from meshplan_server.schema import Field, Kind, block_of, values
from meshplan_server.schema.values import Plain

FieldValue = tuple[Field, Plain, Any]


def field_values(message: Any) -> Iterator[FieldValue]:
    """Each text and number that is set at any depth, with its field and the block that holds it."""
    block = block_of(message)
    for descriptor, value in message.ListFields():
        field = block.by_name[descriptor.name]
        if field.is_block:
            for inner in [value] if field.is_single else value.values() if field.is_map else value:
                yield from field_values(inner)
        elif field.kind not in (Kind.BOOL, Kind.DURATION):
            yield field, values.describe_whole(field, value), message


def texts_in(value: Plain) -> Iterator[str]:
    """The strings in a value at any depth, but not the keys of its maps."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, (list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)
