"""Decodes meshplan.toml with msgspec, and puts what msgspec refuses into plain words.

msgspec stops at the first mistake, may quote the value, which can be a secret, and leaves the
user's own keys out of its path. So a refused table or list is asked about entry by entry.
"""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import msgspec

from meshplan_cli.config import schema
from meshplan_cli.config.settings import Text
from meshplan_server.base.spelling import did_you_mean
from meshplan_server.schema import durations
from meshplan_server.schema.paths import member

Keys = tuple[str | int, ...]

_EXPECTED: dict[object, str] = {
    str: "a string",
    bool: "true or false",
    int: "a number from 1 to 9999999",
    Text: "a string with no null character",
    schema.Duration: 'a duration such as "1h"',
    schema.Release: 'a version such as "3.7"',
    schema.Folders: "a folder, or a list of folders",
    Sequence: "a list",
}


class Mistake(NamedTuple):
    keys: Keys
    cause: str
    fix: str = ""


def decode(value: object, declared: Any) -> Any:
    """Raises msgspec.ValidationError."""
    return msgspec.convert(value, declared, dec_hook=_of_our_own_type)


def _of_our_own_type(kind: Any, value: object) -> object:
    if kind is schema.Release and type(value) in (int, Decimal):
        value = str(value)
    if kind is not schema.Folders:
        return _checked_string(kind, value)
    folders = value if value and isinstance(value, list) else [value]
    return schema.Folders(_checked_string(Text, folder) for folder in folders)


def _checked_string(kind: type[str], value: object) -> str:
    """Decodes a `Text`, a `Duration` or a `Release`."""
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError
    if kind is schema.Duration:
        durations.parse(value)
    return kind(value.strip())


def mistakes_in(value: Any, declared: Any, keys: Keys = ()) -> list[Mistake]:
    try:
        decode(value, declared)
    except msgspec.ValidationError:
        while get_origin(declared) in (Annotated, Union, UnionType):
            declared = get_args(declared)[0]
        return list(_in_entries(value, declared, keys)) or [_of_value(value, declared, keys)]
    return []


def _in_entries(value: Any, declared: Any, keys: Keys) -> Iterator[Mistake]:
    if isinstance(value, list) and get_origin(declared) is Sequence:
        for index, entry in enumerate(value):
            yield from mistakes_in(entry, get_args(declared)[0], (*keys, index))
    elif isinstance(value, dict) and get_origin(declared) is Mapping:
        for key, entry in value.items():
            yield from mistakes_in(entry, get_args(declared)[1], (*keys, key))
    elif isinstance(value, dict) and isinstance(declared, type(schema.Table)):
        fields = {field.name: field for field in msgspec.structs.fields(declared)}
        for key, field in fields.items():
            if field.required and key not in value:
                yield _missing((*keys, key))
        for key, entry in value.items():
            if key in fields:
                yield from mistakes_in(entry, fields[key].type, (*keys, key))
            else:
                fix = did_you_mean(key, fields) or f"the keys here are {', '.join(fields)}"
                yield Mistake((*keys, key), f"there is no key {_name((*keys, key))}", fix)


def _of_value(value: object, declared: Any, keys: Keys) -> Mistake:
    kind = get_origin(declared) or declared
    is_blank = isinstance(value, str) and not value.strip()
    if (kind is Sequence and value == []) or (kind is Text and is_blank):
        return _missing(keys)
    if kind is Literal:
        *others, last = map(repr, get_args(declared))
        expected = f"{', '.join(others)} or {last}"
    else:
        expected = _EXPECTED.get(kind, "a table")
    return Mistake(keys, f"{_name(keys)} must be {expected}")


def _missing(keys: Keys) -> Mistake:
    return Mistake(keys, f"{_name(keys)} is required, and cannot be empty")


def _name(keys: Keys) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else member(key) for key in keys).lstrip(".")
