"""Goes through all the values of a job."""

from collections.abc import Iterator
from typing import Any

from meshplan.v1.job_pb2 import Job
from meshplan_server.schema import JOB, Block, Field, Kind, values
from meshplan_server.schema.values import Plain

FieldValue = tuple[Field, Plain, Any]


def field_values(job: Job) -> list[FieldValue]:
    """Each text and number that is set at any depth, with its field and the block that holds it."""
    found: list[FieldValue] = []

    def walk(block: Block, message: Any) -> None:
        for descriptor, value in message.ListFields():
            field = block.by_name[descriptor.name]
            if field.is_block and field.is_single:
                walk(field.block, value)
            elif field.is_block:
                for inner in value.values() if field.is_map else value:
                    walk(field.block, inner)
            elif type(value) is str:
                found.append((field, value, message))
            elif field.kind not in (Kind.BOOL, Kind.DURATION):
                found.append((field, values.describe_whole(field, value), message))

    walk(JOB, job)
    return found


def texts_in(value: Plain) -> Iterator[str]:
    """The strings in a value at any depth, but not the keys of its maps."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, (list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def keys_in(value: Plain) -> Iterator[str]:
    """The keys of the maps in a value, at any depth."""
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from keys_in(item)
