"""A reply's shape says both how the reply is decoded and what may be saved of it."""

import json
from collections.abc import Callable
from functools import cached_property
from types import UnionType
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from meshplan.options.v1.options_pb2 import READ_NEVER, SENSITIVITY_SECRET
from meshplan_server.cluster.allow_list import AllowList, KeptBy
from meshplan_server.schema.table import JOB

_Value = TypeVar("_Value")

DECODING_ERRORS = (msgspec.DecodeError, RecursionError, UnicodeError)


class Shape(Generic[_Value]):
    def __init__(self, decoded_as: type[_Value] | UnionType, *also_read_as: object) -> None:
        """`also_read_as` are the types by which the planner or another command reads the reply."""
        self._decoded_as: Any = decoded_as
        self._also_read_as = also_read_as

    @cached_property
    def decode(self) -> Callable[[bytes | str], _Value]:
        """Raises one of DECODING_ERRORS."""
        return msgspec.json.Decoder(self._decoded_as).decode

    @cached_property
    def allowed(self) -> AllowList:
        return AllowList(self._decoded_as, *self._also_read_as)

    def kept(self, body: bytes) -> bytes:
        """A body that `decode` has accepted, with only the fields that are read."""
        value = self.allowed.kept(json.loads(body.decode(errors="replace")))
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="backslashreplace")  # half of a surrogate pair stays escaped


def or_null(decoded_as: type[_Value], *also_read_as: object) -> Shape[_Value | None]:
    """The shape of a reply that can also be null, as Go writes an empty list."""
    return Shape(decoded_as | None, *also_read_as)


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
