"""Turns the bytes of a call into messages and back: protobuf's binary form, or its JSON."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError, Message

from meshplan import InvalidInputError
from meshplan_server.base.problems import bad_input
from meshplan_server.base.spelling import did_you_mean
from meshplan_server.base.text import quote

_BASE64 = re.compile(r"[\w+/\r\n-]*[=\r\n]*", re.ASCII)
_TOO_DEEP = "the JSON is nested too deeply"


class Encoding(NamedTuple):
    decode: Callable[[bytes, type[Message]], Iterator[Message]]
    encode: Callable[[Iterator[Message]], Iterator[bytes]]


def _malformed(cause: str, place: str = "request") -> InvalidInputError:
    # JSON can spell half of a surrogate pair, which no message can hold.
    place, cause = (text.encode(errors="backslashreplace").decode() for text in (place, cause))
    return bad_input(place, "malformed-request", cause)


def _from_binary(data: bytes, kind: type[Message]) -> Iterator[Message]:
    try:
        yield kind.FromString(data)
    except DecodeError:
        raise _malformed(f"the message is not a {kind.__name__}, or is nested too deeply") from None


def _to_binary(replies: Iterator[Message]) -> Iterator[bytes]:
    return (reply.SerializeToString(deterministic=True) for reply in replies)


def _from_json(data: bytes, kind: type[Message]) -> Iterator[Message]:
    yield _message_from(_loaded(data), kind, "request")


def _from_json_array(data: bytes, kind: type[Message]) -> Iterator[Message]:
    if not isinstance(values := _loaded(data), list):
        raise _malformed(f"the body must be a JSON array, with a {kind.__name__} in each place")
    for number, value in enumerate(values):
        yield _message_from(value, kind, f"request[{number}]")


def _to_json(replies: Iterator[Message]) -> Iterator[bytes]:
    for reply in replies:
        fields = json_format.MessageToDict(reply, preserving_proto_field_name=True)
        yield f"{json.dumps(fields, ensure_ascii=False)}\n".encode()


def _to_merged_json(replies: Iterator[Message]) -> Iterator[bytes]:
    whole = next(replies)
    for reply in replies:
        whole.MergeFrom(reply)
    yield from _to_json(iter([whole]))


def _loaded(data: bytes) -> object:
    try:
        return json.loads(data, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise _malformed(_TOO_DEEP) from None
    except ValueError as error:
        raise _malformed(f"the body is not JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members: dict[str, object] = {}
    for key, value in pairs:
        if key in members:
            raise _malformed(f"an object has the key {quote(key)} twice")
        members[key] = value
    return members


def _message_from(value: Any, kind: type[Message], place: str) -> Message:
    message = kind()
    try:
        _check_object(value, message.DESCRIPTOR, place)
        return json_format.ParseDict(value, message)
    except RecursionError:
        raise _malformed(_TOO_DEEP) from None
    except (json_format.ParseError, ArithmeticError, TypeError, ValueError) as error:
        raise _malformed(str(error).rstrip("."), place) from None


def _check_object(value: object, descriptor: Any, place: str) -> None:
    """Refuses what protobuf's parser would pass over, or would refuse by quoting a secret.

    That parser takes `[]` or `""` for an empty message, lets a field's two spellings overwrite each
    other, drops from base64 whatever does not belong there, and quotes a value that is no list.
    """
    if not isinstance(value, dict):
        raise _malformed(f"a {descriptor.name} must be a JSON object", place)
    seen = set()
    for key, member in value.items():
        if not (field := _fields_by_spelling(descriptor).get(key)):
            guess = did_you_mean(key, descriptor.fields_by_name)
            cause = f"a {descriptor.name} has no field {quote(key)}"
            raise _malformed(f"{cause}; {guess}" if guess else cause, place)
        if field.name in seen:
            raise _malformed(f"the field {quote(field.name)} is given twice", place)
        seen.add(field.name)
        if member is not None:
            _check_field(member, field, f"{place}.{key}")


@cache
def _fields_by_spelling(descriptor: Descriptor) -> dict[str, Any]:
    return {name: field for field in descriptor.fields for name in (field.name, field.json_name)}


def _check_field(value: object, field: Any, place: str) -> None:
    if _is_map(field.message_type):
        if not isinstance(value, dict):
            raise _malformed("it must be a JSON object", place)
        for key, item in value.items():
            _check_item(item, field.message_type.fields_by_name["value"], f"{place}[{quote(key)}]")
    elif field.is_repeated:
        if not isinstance(value, list):
            raise _malformed("it must be a JSON array", place)
        for number, item in enumerate(value):
            _check_item(item, field, f"{place}[{number}]")
    else:
        _check_item(value, field, place)


def _check_item(value: object, field: Any, place: str) -> None:
    # Protobuf's own types, such as Duration, have forms of their own in JSON.
    if field.message_type and field.message_type.file.package != "google.protobuf":
        _check_object(value, field.message_type, place)
    elif field.type == FieldDescriptor.TYPE_STRING and not isinstance(value, str):
        raise _malformed("it must be a string", place)
    elif field.type == FieldDescriptor.TYPE_BYTES and not (
        isinstance(value, str) and _BASE64.fullmatch(value)
    ):
        raise _malformed("it must be a string in base64", place)


def _is_map(descriptor: Descriptor | None) -> bool:
    return descriptor is not None and descriptor.GetOptions().map_entry


BINARY = Encoding(_from_binary, _to_binary)
JSON = Encoding(_from_json, _to_json)
# For a stream in one piece: the requests are an array, and the replies are merged into one.
WHOLE_STREAM_JSON = Encoding(_from_json_array, _to_merged_json)
