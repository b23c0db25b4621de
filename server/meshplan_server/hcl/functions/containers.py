"""Functions on lists, sets and maps."""

import itertools
from collections.abc import Iterator
from typing import cast

from .. import limits, numbers
from ..context import Context
from ..conversion import convert, make_set, mismatch, paid_type_of, to_int, to_string
from ..numbers import Number
from ..types import ANY, NUMBER, STRING, composite, list_of, set_of
from ..unification import unify
from ..values import (
    Keyed,
    List,
    Map,
    Object,
    Series,
    Set,
    Tuple,
    Value,
    identity,
    is_number,
    size_of,
)
from . import Function, invalid

_LONGEST_RANGE = 1024  # Nomad's own limit


def _ordered(value: Value) -> Tuple | List:
    if not isinstance(value, (Tuple, List)):
        raise mismatch("a list or a tuple", value)
    return value


def _series(value: Value) -> Series:
    if not isinstance(value, Series):
        raise mismatch("a list, a set or a tuple", value)
    return value


def _keyed(value: Value) -> Keyed:
    if not isinstance(value, Keyed):
        raise mismatch("a map or an object", value)
    return value


def length(value: Value) -> int:
    if not isinstance(value, (Series, Map)):
        fix = "for a string use strlen(), and for an object length(keys(...))"
        raise mismatch("a list, a set, a tuple or a map", value, fix)
    return len(value)


def element(items: Value, position: Number) -> Value:
    items = _ordered(items)
    if not items:
        raise invalid("the list is empty")
    return items[to_int(position) % len(items)]


def index(collection: Value, key: Value) -> Value:
    if isinstance(collection, Map):
        if isinstance(key, str) and key in collection:
            return collection[key]
    elif is_number(key) and 0 <= to_int(key) < len(_ordered(collection)):
        return _ordered(collection)[to_int(key)]
    fix = "unlike Terraform's, this function returns the element at a position"
    raise invalid("the collection has no element with this index", fix)


def lookup(context: Context, collection: Value, key: str, default: Value) -> Value:
    collection = _keyed(collection)
    context.spend(size_of(key))
    return collection.get(key, convert(default, collection.element, context))


def contains(items: Value, wanted: Value) -> bool:
    return identity(wanted) in map(identity, _series(items))


def keys(collection: Value) -> Series:
    names = sorted(_keyed(collection))
    return List(names, STRING) if isinstance(collection, Map) else Tuple(names)


def values(collection: Value) -> Series:
    collection = _keyed(collection)
    items = [collection[name] for name in sorted(collection)]
    return List(items, collection.element) if isinstance(collection, Map) else Tuple(items)


def zipmap(names: List, items: Value) -> Keyed:
    items = _ordered(items)
    if len(names) != len(items):
        raise invalid(f"there are {len(names)} keys for {len(items)} values")
    pairs = dict(zip(map(to_string, names), items, strict=True))
    return Map(pairs, items.element) if isinstance(items, List) else Object(pairs)


def merge(*arguments: Value) -> Keyed:
    parts = [_keyed(argument) for argument in arguments if argument is not None]
    merged = {name: item for part in parts for name, item in part.items()}
    if parts and all(type(part) is Map and part.element == parts[0].element for part in arguments):
        return Map(merged, parts[0].element)
    return Object(merged)


def coalesce(context: Context, *arguments: Value) -> Value:
    common = unify(paid_type_of(argument, context) for argument in arguments)
    if arguments and common is None:
        raise invalid("the arguments have no type in common")
    for argument in arguments:
        if common and argument is not None:
            return convert(argument, common, context)
    raise invalid("there is no argument that is not null")


def coalescelist(*arguments: Value) -> Value:
    for items in [_ordered(argument) for argument in arguments]:
        if items:
            return items
    raise invalid("there is no argument that is not empty")


def compact(items: List) -> List:
    return List(filter(None, items), STRING)


def distinct(items: List) -> List:
    first_seen: dict[object, Value] = {}
    for item in items:
        first_seen.setdefault(identity(item), item)
    return List(first_seen.values(), items.element)


def sort(items: List) -> List:
    return List(sorted(map(to_string, items)), STRING)


def slice_(items: Value, first: Number, last: Number) -> Series:
    items, start, end = _ordered(items), to_int(first), to_int(last)
    if not 0 <= start <= end <= len(items):
        raise invalid(f"the indexes must be in order and from 0 to {len(items)}")
    return type(items)(items[start:end], items.element)


def chunklist(items: List, written_size: Number) -> List:
    size = to_int(written_size)
    if size < 0:
        raise invalid("the size must not be negative")
    size = size or len(items) or 1
    chunks = [List(items[at : at + size], items.element) for at in range(0, len(items), size)]
    return List(chunks, list_of(items.element))


def concat(context: Context, *arguments: Value) -> Series:
    parts = [_ordered(argument) for argument in arguments]
    if not parts:
        raise invalid("at least one list is needed")
    if all(isinstance(part, List) for part in parts):
        common = unify(part.element for part in parts)
        if common is not None:
            items = itertools.chain(*parts)
            return List([convert(item, common, context) for item in items], common)
    return Tuple(itertools.chain(*parts))


def flatten(items: Value) -> Tuple:
    def leaves(series: Series) -> Iterator[Value]:
        for item in series:
            if isinstance(item, Series):
                yield from leaves(item)
            else:
                yield item

    return Tuple(leaves(_series(items)))


def range_(context: Context, *arguments: Number) -> List:
    if not 1 <= len(arguments) <= 3:
        raise invalid("one, two or three numbers are needed")
    current, end = (0, arguments[0]) if len(arguments) == 1 else arguments[:2]
    order = numbers.compare(end, current)
    step = arguments[2] if len(arguments) == 3 else -1 if order < 0 else 1
    direction = -1 if numbers.compare(step, 0) < 0 else 1
    if order * direction < 0:
        raise invalid("the step leads away from the end")
    items: list[Value] = []
    if type(current) is int and type(end) is int and type(step) is int and step:
        items += range(current, end, step)[: _LONGEST_RANGE + 1]
    else:
        while numbers.compare(end, current) * direction > 0 and len(items) <= _LONGEST_RANGE:
            context.spend(20)
            items.append(current)
            current = numbers.add(current, step)
    if len(items) > _LONGEST_RANGE:
        context.spend(100)
        raise invalid(f"Nomad allows a range at most {_LONGEST_RANGE} numbers")
    return List(items, NUMBER)


def _alike(context: Context, sets: tuple[Set, ...]) -> list[Set]:
    common = unify([s.element for s in sets if s or s.element != ANY] or [ANY])
    if common is None:
        raise invalid("the sets have no element type in common")
    return [cast(Set, convert(each, set_of(common), context)) for each in sets]


def setunion(context: Context, *sets: Set) -> Set:
    alike = _alike(context, sets)
    return make_set(list(itertools.chain(*alike)), alike[0].element, context)


def setintersection(context: Context, *sets: Set) -> Set:
    first, *others = _alike(context, sets)
    shared = set(map(identity, first)).intersection(*(map(identity, other) for other in others))
    return make_set([item for item in first if identity(item) in shared], first.element, context)


def setproduct(context: Context, *arguments: Value) -> Series:
    if len(arguments) < 2:
        raise invalid("at least two lists or sets are needed")
    factors = [_series(convert(_series(each), list_of(ANY), context)) for each in arguments]
    context.spend(40)
    count = 0 if not all(factors) else 1
    for factor in factors:
        count *= len(factor)
        limits.check_value_size(count * len(factors))
    context.spend(count * (4 + len(factors)))
    rows: list[Value] = [Tuple(row) for row in itertools.product(*factors)]
    row_type = composite("tuple", [factor.element for factor in factors])
    if any(isinstance(argument, Set) for argument in arguments):
        return make_set(rows, row_type, context)
    return List(rows, row_type)


_ANY_LIST, _ANY_SET, _STRINGS = list_of(ANY), set_of(ANY), list_of(STRING)

FUNCTIONS = {
    "chunklist": Function(chunklist, (_ANY_LIST, NUMBER), cost=4),
    "coalesce": Function(coalesce, (), rest=ANY, takes_null=True, uses_context=True),
    "coalescelist": Function(coalescelist, (), rest=ANY, cost=0, selects=True),
    "compact": Function(compact, (_STRINGS,)),
    "concat": Function(concat, (), rest=ANY, uses_context=True),
    "contains": Function(contains, (ANY, ANY), cost=3, inspects=1),
    "distinct": Function(distinct, (_ANY_LIST,), cost=3),
    "element": Function(element, (ANY, NUMBER), cost=0, selects=True),
    "flatten": Function(flatten, (ANY,), cost=2),
    "index": Function(index, (ANY, ANY), cost=0, selects=True),
    "keys": Function(keys, (ANY,)),
    "length": Function(length, (ANY,), cost=0),
    "lookup": Function(
        lookup, (ANY, STRING, ANY), uses_context=True, cost=0, selects=True, inspects=1
    ),
    "merge": Function(merge, (), rest=ANY, takes_null=True),
    "range": Function(range_, (), rest=NUMBER, uses_context=True),
    "setintersection": Function(setintersection, (_ANY_SET,), rest=_ANY_SET, uses_context=True),
    "setproduct": Function(setproduct, (), rest=ANY, uses_context=True),
    "setunion": Function(setunion, (_ANY_SET,), rest=_ANY_SET, uses_context=True),
    "slice": Function(slice_, (ANY, NUMBER, NUMBER)),
    "sort": Function(sort, (_STRINGS,)),
    "values": Function(values, (ANY,)),
    "zipmap": Function(zipmap, (_STRINGS, ANY)),
}
