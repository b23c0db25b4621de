"""Derives, from the types that read a reply, which of its fields may be saved.

Nomad and Consul put tokens and logins beside the fields that meshplan reads. A field is therefore
kept only if a type names it, and one that a later release adds is left out with no change here.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, NotRequired, Required, Union, get_args, get_origin

import msgspec
from typing_extensions import get_type_hints, is_typeddict


@dataclass(frozen=True)
class KeptBy:
    """In `Annotated[TYPE, KeptBy(keep)]`, `keep(value)` gives what is saved of the value."""

    keep: Callable[[Any], object]


# For free-form settings, of which any key may be read.
WHOLE = KeptBy(lambda value: value)
# For a value of which the reader only asks whether it is set.
Presence = Annotated[Any, KeptBy(bool)]


class AllowList:
    """The parts of a JSON value that at least one of some types reads.

    A type that names no fields, such as `Any` or `msgspec.Raw`, allows nothing unless it is marked
    with `KeptBy`.
    """

    def __init__(self, *types: object) -> None:
        self.fields: dict[str, AllowList] = defaultdict(AllowList)
        self.of_any_key: AllowList | None = None
        self.of_items: AllowList | None = None
        self._allows_scalar = False
        self._marker: KeptBy | None = None
        for one in types:
            self._add(one)

    def kept(self, value: object) -> object:
        """What is not allowed is left out if it is a field, and otherwise made empty."""
        if self._marker:
            return self._marker.keep(value)
        if isinstance(value, dict):
            return {
                key: allowed.kept(item)
                for key, item in value.items()
                if (allowed := self.fields.get(key, self.of_any_key))
            }
        if isinstance(value, list):
            return list(map(self.of_items.kept, value)) if self.of_items else []
        return value if self._allows_scalar else type(value)()

    def _add(self, declared: Any) -> None:
        origin, arguments = get_origin(declared), get_args(declared)
        if origin is Annotated:
            markers = (one for one in arguments if isinstance(one, KeptBy))
            self._marker = next(markers, self._marker)
            self._add(arguments[0])
        elif origin in (Union, UnionType):
            for member in arguments:
                self._add(member)
        elif origin is list:
            self.of_items = self.of_items or AllowList()
            self.of_items._add(arguments[0])
        elif origin is dict:
            # Values that are only handed on give no reason to keep their keys.
            if arguments[1] not in (Any, msgspec.Raw):
                self.of_any_key = self.of_any_key or AllowList()
                self.of_any_key._add(arguments[1])
        elif declared in (str, int, float, bool):
            self._allows_scalar = True
        else:
            for name, field_type in _fields_of(declared).items():
                self.fields[name]._add(field_type)


def _fields_of(declared: Any) -> dict[str, Any]:
    """The types of a record's fields, by their names in JSON."""
    if is_typeddict(declared):
        hints = get_type_hints(declared, include_extras=True)
        return {name: _without_qualifier(hint) for name, hint in hints.items()}
    if isinstance(declared, type) and issubclass(declared, msgspec.Struct):
        return {field.encode_name: field.type for field in msgspec.structs.fields(declared)}
    return {}


def _without_qualifier(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) in (Required, NotRequired) else hint
