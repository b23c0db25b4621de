"""Goes through all the values of a job."""

import functools
from collections.abc import Iterator
from typing import Any

from meshplan.options.v1.options_pb2 import SENSITIVITY_PAYLOAD, SENSITIVITY_SECRET
from meshplan.v1.job_pb2 import Job
from meshplan_server.schema import JOB, Block, Field, Kind, values
from meshplan_server.schema.values import Plain

FieldValue = tuple[Field, Plain, Any]

# These blocks are often the same in both versions of a job, or in each of its groups.
_OFTEN_REPEATED = frozenset({"Group", "Task", "Template", "Constraint", "Connect", "Check"})


class FieldWalk:
    """A walk over any number of jobs, which passes over the blocks that it has already seen."""

    def __init__(self, *, only_payloads: bool) -> None:
        self._only_payloads = only_payloads
        self._seen: set[tuple[str, bytes]] = set()

    def of(self, job: Job) -> list[FieldValue]:
        """Each text and number that is set, with its field and the block that holds it."""
        found: list[FieldValue] = []
        self._walk(JOB, job, found)
        return found

    def _walk(self, block: Block, message: Any, found: list[FieldValue]) -> None:
        if not (wanted := _wanted_fields(block, self._only_payloads)):
            return
        if block.name in _OFTEN_REPEATED:
            if (key := (block.name, message.SerializeToString())) in self._seen:
                return
            self._seen.add(key)
        for descriptor, value in message.ListFields():
            if descriptor.name not in wanted:
                continue
            if (field := wanted[descriptor.name]).is_block:
                inner = (value,) if field.is_single else value.values() if field.is_map else value
                for one in inner:
                    self._walk(field.block, one, found)
            else:
                plain = value if type(value) in (str, int) else values.describe_whole(field, value)
                found += [(field, plain, message)]


@functools.cache
def _wanted_fields(block: Block, only_payloads: bool) -> dict[str, Field]:
    def is_wanted(field: Field) -> bool:
        if only_payloads and not field.is_block:
            return field.sensitivity in (SENSITIVITY_PAYLOAD, SENSITIVITY_SECRET)
        return field.kind not in (Kind.BOOL, Kind.DURATION)

    return {name: field for name, field in block.by_name.items() if is_wanted(field)}


def texts_in(value: Plain) -> Iterator[str]:
    """The strings in a value at any depth, but not the keys of its maps."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, (list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)
