"""How large a job may be, in whichever form it comes. `hcl/limits.py` has the language's limits."""

from collections.abc import Iterator
from typing import Any

from meshplan.v1.job_pb2 import Job
from meshplan_server.base.problems import FileProblem, Problem
from meshplan_server.base.source import Span
from meshplan_server.hcl import Block
from meshplan_server.hcl.limits import FILE_BYTES
from meshplan_server.schema.table import UNRECOGNIZED

MAX_FILE_BYTES = FILE_BYTES
# Of JSON, and of a typed job.
MAX_VALUES = 300_000
MAX_OBJECTS = 30_000
# Groups, tasks, proxies, services and checks. A plan needs up to 30 KiB for each.
MAX_PARTS = 15_000
# What a job or group says for all its tasks, counted once for each of them.
MAX_INHERITED = 2_000_000

_TOO_MANY_PARTS = f"the job has more than {MAX_PARTS:,} groups, tasks, proxies, services and checks"
_PART_BLOCKS = ("group", "task", "service", "check", "sidecar_service", "gateway")
_AROUND_PARTS = ("group", "task", "service", "connect")


def excess_of_message(job: Job) -> str:
    """Holds a typed job to what its JSON could hold. Empty if it is within that."""
    if (size := job.ByteSize()) > MAX_FILE_BYTES:
        return f"the job is larger than {MAX_FILE_BYTES // 2**20} MiB"
    values = objects = 0
    # Each value takes at least two bytes, so a small job need not be counted.
    pending: list[Any] = [job] if size > 2 * MAX_OBJECTS else []
    while pending:
        for count, blocks, are_objects in _fields(pending.pop()):
            values += count
            objects += count * are_objects
            if values > MAX_VALUES or objects > MAX_OBJECTS:
                return f"the job has more than {MAX_VALUES:,} values or {MAX_OBJECTS:,} blocks"
            pending += blocks
    return ""


def _fields(message: Any) -> Iterator[tuple[int, Any, bool]]:
    """For each, how many values it has, those that are messages, and whether they are blocks."""
    for field, value in message.ListFields():
        inner, items = field.message_type, value if field.is_repeated else (value,)
        if inner and inner.GetOptions().map_entry:
            inner, items = inner.fields_by_name["value"].message_type, value.values()
        is_block = bool(inner) and UNRECOGNIZED in inner.fields_by_name
        is_wrapped = message.DESCRIPTOR.name == "Value"  # and so has been counted
        yield 0 if is_wrapped else len(items), items if inner else (), is_block


def excess_of_text(job: Block) -> str:
    """Counts the parts that are written out, in a fraction of the time that reading them takes."""
    is_long = len(job.span.source.text) > MAX_PARTS * len("check{}")
    parts, pending = 0, [job] if is_long and not job.body.is_json else []
    while pending and parts <= MAX_PARTS:
        _, blocks = pending.pop().body.written({})
        parts += sum(block.type in _PART_BLOCKS for block in blocks)
        pending += (block for block in blocks if block.type in _AROUND_PARTS)
    return _TOO_MANY_PARTS if parts > MAX_PARTS else ""


def excess_of_plan(job: Job) -> str:
    """What would make the job too costly to plan. Empty if nothing does."""
    parts, inherited = len(job.groups), 0
    of_job = _for_every_task(job) + len(job.datacenters)
    for group in job.groups:
        tasks = len(group.tasks)
        for services in (group.services, *[task.services for task in group.tasks]):
            for service in services:
                parts += 1 + len(service.checks)
                tasks += service.HasField("connect") and not service.connect.native
        parts += tasks
        inherited += max(tasks, 1) * (of_job + _for_every_task(group))
        if parts > MAX_PARTS:
            return _TOO_MANY_PARTS
    if inherited > MAX_INHERITED:
        return (
            f"the job's tasks inherit more than {MAX_INHERITED:,} meta keys, constraints,"
            " affinities, spreads and datacenters in all"
        )
    return ""


def refusal(excess: str, at: Span | None) -> FileProblem:
    return Problem("limit-exceeded", at, excess, "split the job")


def _for_every_task(owner: Any) -> int:
    return len(owner.meta) + len(owner.constraints) + len(owner.affinities) + len(owner.spreads)
