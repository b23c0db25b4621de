"""Refuses what a typed message can hold but no job file can, since the file readers catch it."""

import binascii
import math
from collections.abc import Iterator
from typing import Any

from meshplan.v1.job_pb2 import Job
from meshplan.v1.value_pb2 import Value
from meshplan_server.base.problems import Problem
from meshplan_server.schema import Field, Kind, block_of, durations
from meshplan_server.schema.paths import ROOT, Path
from meshplan_server.schema.values import MAX_DEPTH
from meshplan_server.validation.report import INVALID, LIMIT_EXCEEDED


def validate_message(job: Job) -> Iterator[Problem[Path]]:
    """The paths are in the job as it was given."""
    yield from _in_block(job, ROOT)
    try:
        binascii.a2b_base64(job.payload, strict_mode=True)
    except ValueError:
        yield Problem(INVALID, ROOT.child("payload"), "the payload is not base64", "encode it")


def _in_block(message: Any, at: Path) -> Iterator[Problem[Path]]:
    for descriptor, value in message.ListFields():
        field, here = block_of(message).by_name[descriptor.name], at.child(descriptor.name)
        if field.is_single:
            yield from _in_value(field, value, here)
        else:
            for key in sorted(value) if field.is_map else range(len(value)):
                yield from _in_value(field, value[key], here.child(key))


def _in_value(field: Field, value: Any, path: Path) -> Iterator[Problem[Path]]:
    if field.is_block:
        yield from _in_block(value, path)
    elif field.kind is Kind.FREE_FORM:
        yield from _in_free_form(value, path)
    elif field.kind is Kind.INT and value not in field.range:
        fix = f"write a number from {field.range[0]} to {field.range.stop - 1}"
        yield Problem(INVALID, path, f"{field.title} is {value}, which Nomad cannot hold", fix)
    elif field.kind is Kind.DURATION:
        if abs(value.nanos) >= durations.SECOND or value.seconds * value.nanos < 0:
            fix = "keep nanos under one second, and of the same sign as seconds"
            yield Problem(INVALID, path, f"{field.title} is not a well-formed duration", fix)
        elif durations.nanoseconds(value) not in durations.RANGE:
            cause = f"{field.title} is longer than Nomad can hold"
            yield Problem(INVALID, path, cause, "keep it under 292 years")


def _in_free_form(value: Value, path: Path) -> Iterator[Problem[Path]]:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        if not all(math.isfinite(item.double_value) for item in level):
            cause = "a number in this value is infinite or NaN, which JSON cannot carry"
            yield Problem(INVALID, path, cause, "write a finite number")
            return
        level = [inner for item in level for inner in _members(item)]
        if not level:
            return
    cause = f"this value is nested more than {MAX_DEPTH} levels deep"
    yield Problem(LIMIT_EXCEEDED, path, cause, "flatten it")


def _members(value: Value) -> list[Value]:
    return [*value.list_value.values, *value.map_value.entries.values()]
