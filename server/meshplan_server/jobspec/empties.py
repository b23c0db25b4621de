"""Protobuf cannot tell an empty list from none, nor hold a null in a list. Nomad does both."""

from typing import Any

from meshplan.v1.common_pb2 import Identity
from meshplan_server.schema import Field

EMPTY_FIELDS = "empty_fields"
# What a server leaves in a `sidecar_task` when it takes the default identity out of the list.
NULL_IDENTITY = Identity(name="")


def note_if_empty(field: Field, message: Any) -> None:
    """For a list or a map that has just been read."""
    if field.nullable and not getattr(message, field.name):
        names = message.empty_fields
        names[:] = sorted({*names, field.name})


def forget(name: str, message: Any) -> None:
    if name in (names := getattr(message, EMPTY_FIELDS, ())):
        message.empty_fields[:] = [other for other in names if other != name]
