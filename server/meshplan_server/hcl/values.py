"""Values. None, str, bool and numbers are themselves; the five containers are defined here.

Containers are never changed once built. Each knows its size and depth, so sharing (`[x, x]`)
cannot hide an exponential value, and a walk can be paid for before it starts.
"""

from collections.abc import Hashable, Iterable, Mapping
from functools import cmp_to_key
from typing import TypeAlias, TypeGuard, cast

from . import limits, numbers
from .numbers import Number, Real
from .text import go_quote
from .types import (
    ANY,
    BOOL,
    NUMBER,
    STRING,
    Type,
    composite,
    describe_type,
    list_of,
    map_of,
    object_of,
    set_of,
)

Value: TypeAlias = "str | bool | Number | Series | Keyed | None"

_REAL_SIZE = 80  # printing one takes as long as this many steps


class Series(list[Value]):
    """A tuple, list or set."""

    def __init__(self, items: Iterable[Value] = (), element: Type = ANY) -> None:
        list.__init__(self, items)
        self.element = element
        self.size, self.depth = _measure(self, element, 1)


class Tuple(Series):
    """What `[...]` makes: each element has a type of its own."""


class List(Series):
    """Elements of one type."""


class Set(Series):
    """Distinct elements of one type, in the order in which they are iterated."""

    def __init__(self, items: Iterable[Value], element: Type) -> None:
        distinct = {identity(item): item for item in items}
        present = [item for item in distinct.values() if item is not None]
        if element == NUMBER:
            _sort_numbers(cast(list[Number], present))
        else:
            present.sort(key=str if element == STRING else _ordering_text)
        super().__init__([*present, None] if None in distinct else present, element)


class Keyed(dict[str, Value]):
    """An object or map. The language iterates these in sorted order, whatever the dict's is."""

    def __init__(self, items: Mapping[str, Value], element: Type = ANY) -> None:
        dict.__init__(self, items)
        self.element = element
        self.size, self.depth = _measure(self.values(), element, 1 + (sum(map(len, self)) >> 5))


class Object(Keyed):
    """What `{...}` makes: each attribute has a type of its own."""


class Map(Keyed):
    """Named elements of one type."""


def size_of(value: Value) -> int:
    """One for each element at any depth, and one more for each 64 bytes of text."""
    if isinstance(value, str):
        return 1 + (len(value) >> (6 if value.isascii() else 3))
    if isinstance(value, (Series, Keyed)):
        return value.size
    if isinstance(value, int):
        return 1 + (value.bit_length() >> 6)
    return _REAL_SIZE if isinstance(value, Real) else 1


def _measure(items: Iterable[Value], element: Type, size: int) -> tuple[int, int]:
    depth = element.depth
    for item in items:
        size += size_of(item)
        if isinstance(item, (Series, Keyed)):
            depth = max(depth, item.depth)
    if depth >= limits.NESTING:
        raise limits.too_deep()
    limits.check_value_size(size)
    return max(size, element.size), depth + 1


def is_number(value: Value) -> TypeGuard[Number]:
    return type(value) in (int, Real, float)


_SCALAR_TYPES = {str: STRING, bool: BOOL, int: NUMBER, Real: NUMBER, float: NUMBER}


def type_of(value: Value) -> Type:
    if isinstance(value, Series):
        if isinstance(value, Tuple):
            return composite("tuple", map(type_of, value))
        return list_of(value.element) if isinstance(value, List) else set_of(value.element)
    if isinstance(value, Keyed):
        if isinstance(value, Map):
            return map_of(value.element)
        return object_of({name: type_of(item) for name, item in value.items()})
    return _SCALAR_TYPES.get(type(value), ANY)


def describe(value: Value) -> str:
    """Names a value's type for a message. The content may be secret, so it is never shown."""
    if isinstance(value, (Tuple, Object)):
        return "a tuple" if isinstance(value, Tuple) else "an object"
    return describe_type(type_of(value))


def entries(collection: Series | Keyed) -> Iterable[tuple[Value, Value]]:
    """Keys and elements in the order of iteration. A set's elements are their own keys."""
    if isinstance(collection, Keyed):
        return [(key, collection[key]) for key in sorted(collection)]
    if isinstance(collection, Set):
        return zip(collection, collection, strict=True)
    return enumerate(collection)


def identity(value: Value) -> Hashable:
    """Something hashable that is equal exactly when the values are, types included."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, Series):
        return type(value), value.element, tuple(map(identity, value))
    if isinstance(value, Keyed):
        items = frozenset((name, identity(item)) for name, item in value.items())
        return type(value), value.element, items
    if isinstance(value, bool):
        return value
    # Fractions are equal if they print alike, whatever their precision. Text also keeps a file
    # from choosing whole numbers whose hashes collide.
    whole = numbers.whole(value)
    return int, numbers.to_text(value) if whole is None else hex(whole)


def equal(left: Value, right: Value) -> bool:
    if type(left) is not type(right) and not (is_number(left) and is_number(right)):
        return False
    return identity(left) == identity(right)


def _sort_numbers(items: list[Number]) -> None:
    if all(type(item) is int for item in items):
        items.sort()
    else:
        items.sort(key=numbers.to_float)  # so that the exact sort has little left to do
        items.sort(key=cmp_to_key(numbers.compare))


def _ordering_text(value: Value) -> str:
    """The text by which Nomad orders the elements of a set of containers."""
    if value is None:
        return "~"
    if isinstance(value, bool):
        return "T" if value else "F"
    if isinstance(value, str):
        return go_quote(value)
    if isinstance(value, Map):
        pairs = (f"{_ordering_text(key)}:{_ordering_text(item)};" for key, item in entries(value))
        return "{" + "".join(pairs) + "}"
    if isinstance(value, (Series, Keyed)):
        inner = "".join(_ordering_text(item) + ";" for _, item in entries(value))
        return f"[{inner}]" if isinstance(value, (List, Set)) else f"<{inner}>"
    return f"{numbers.to_float(value):.10g}"
