"""The types of values."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Type(NamedTuple):
    kind: str
    parts: tuple["Type", ...] = ()  # a collection's element type; a tuple's or object's members
    names: tuple[str, ...] = ()  # an object's attributes, sorted, in step with `parts`
    size: int = 1
    depth: int = 0
    is_exact: bool = True  # false if ANY occurs at any depth

    @property
    def element(self) -> "Type":
        return self.parts[0]


STRING = Type("string")
NUMBER = Type("number")
BOOL = Type("bool")
ANY = Type("any", is_exact=False)  # also the type of null

PRIMITIVE_KINDS = ("string", "number", "bool")
COLLECTION_KINDS = ("list", "set", "map")


def composite(kind: str, parts: Iterable[Type], names: tuple[str, ...] = ()) -> Type:
    parts = tuple(parts)
    size = 1 + sum(part.size for part in parts)
    depth = 1 + max((part.depth for part in parts), default=0)
    return Type(kind, parts, names, size, depth, all(part.is_exact for part in parts))


def list_of(element: Type) -> Type:
    return composite("list", (element,))


def set_of(element: Type) -> Type:
    return composite("set", (element,))


def map_of(element: Type) -> Type:
    return composite("map", (element,))


def object_of(attributes: Mapping[str, Type]) -> Type:
    names = tuple(sorted(attributes))
    return composite("object", [attributes[name] for name in names], names)


def describe_type(type_: Type) -> str:
    """A short name with its article, such as "a list of string"."""
    if type_.kind in COLLECTION_KINDS and type_.element != ANY:
        return f"a {type_.kind} of {type_.element.kind}"
    return {"object": "an object", "any": "null"}.get(type_.kind, f"a {type_.kind}")
