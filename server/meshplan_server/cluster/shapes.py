"""A reply's shape says both how the reply is decoded and what may be saved of it."""

import json
from collections.abc import Callable
from functools import cached_property
from types import UnionType
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from pydantic import TypeAdapter

from meshplan.options.v1.options_pb2 import READ_NEVER, SENSITIVITY_SECRET
from meshplan_server.cluster.allow_list import AllowList, KeptBy
from meshplan_server.schema.table import JOB

_Value = TypeVar("_Value")


class Shape(Generic[_Value]):
    def __init__(
        self, decoded_as: type[_Value] | UnionType, *also_read_as: object, is_long: bool = False
    ) -> None:
        """`also_read_as` are the types by which the planner or another command reads the reply.

        A long reply is decoded by msgspec, which can hand its parts on as they are. Any other is
        decoded by pydantic, which words its errors better.
        """
        self._decoded_as: Any = decoded_as
        self._also_read_as, self._is_long = also_read_as, is_long

    @cached_property
    def decode(self) -> Callable[[bytes | str], _Value]:
        """Raises pydantic's ValidationError or msgspec's DecodeError."""
        if self._is_long:
            return msgspec.json.Decoder(self._decoded_as).decode
        return TypeAdapter(self._decoded_as).validate_json

    @cached_property
    def allowed(self) -> AllowList:
        return AllowList(self._decoded_as, *self._also_read_as)

    def kept(self, body: bytes) -> bytes:
        """A body that `decode` has accepted, with only the fields that are read."""
        value = self.allowed.kept(json.loads(body.decode(errors="replace")))
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="backslashreplace")  # half of a surrogate pair stays escaped


# These are the submitter's tokens, and the payload and token that a dispatch was given.
_SECRETS_OF_A_JOB = frozenset(
    name
    for name, field in JOB.by_json.items()
    if field.sensitivity == SENSITIVITY_SECRET and field.read == READ_NEVER
)


def _without_unread_secrets(job: object) -> object:
    if not isinstance(job, dict):
        return None
    return {name: value for name, value in job.items() if name.lower() not in _SECRETS_OF_A_JOB}


# A job is compared whole, with the fields that meshplan does not know.
WholeJob = Annotated[dict[str, Any], KeptBy(_without_unread_secrets)]
