"""Which types convert to which, and the one type that several can share."""

from collections.abc import Iterable

from .types import ANY, COLLECTION_KINDS, PRIMITIVE_KINDS, STRING, Type, composite

_SOURCES = {
    "list": ("list", "set", "tuple"),
    "set": ("list", "set", "tuple"),
    "map": ("map", "object"),
}
_COLLECTION_FOR = {"tuple": "list", "object": "map"}
# Among unlike kinds, the first to which all the others convert is chosen.
_PREFERENCE = ("string", "number", "bool", "list", "tuple", "set", "map", "object", "any")


def convertible(source: Type, target: Type) -> bool:
    """Whether some value of one type converts to the other."""
    if source == target or ANY in (source, target):
        return True
    if target.kind in PRIMITIVE_KINDS:
        return source.kind in PRIMITIVE_KINDS and STRING in (source, target)
    if target.kind in COLLECTION_KINDS:
        if source.kind not in _SOURCES[target.kind]:
            return False
        if target.element == ANY and source.parts:
            return common_element(source.parts) is not None
        return all(convertible(part, target.element) for part in set(source.parts))
    if target.kind == "tuple":
        alike = source.kind == "tuple" and len(source.parts) == len(target.parts)
        return alike and all(map(convertible, source.parts, target.parts))
    if source.kind == "map":
        return all(convertible(source.element, part) for part in target.parts)
    members = dict(zip(source.names, source.parts, strict=False))
    return source.kind == "object" and all(
        name in members and convertible(members[name], part)
        for name, part in zip(target.names, target.parts, strict=True)
    )


def common_element(types: Iterable[Type]) -> Type | None:
    """The element type of a collection made from values of these types."""
    distinct = list(dict.fromkeys(types))
    common = unify(distinct)
    return None if common == ANY and len(distinct) > 1 else common


def unify(types: Iterable[Type]) -> Type | None:
    """The type to which all of these convert, or None."""
    distinct = list(dict.fromkeys(types))
    if len(distinct) <= 1:
        return distinct[0] if distinct else None
    kinds = {type_.kind for type_ in distinct}
    known = kinds - {"any"}
    if len(known) == 1 and known.isdisjoint(PRIMITIVE_KINDS):
        return ANY if "any" in kinds else _unify_one_kind(distinct)
    for structure, collection in _COLLECTION_FOR.items():
        if kinds == {structure, collection}:
            merged = _as_collection([t for t in distinct if t.kind == structure])
            common = merged and unify([merged, *(t for t in distinct if t.kind == collection)])
            if common:
                return common
    if {"object", "tuple"} <= kinds:
        return None
    # Trying one candidate of each kind keeps this linear in the number of types.
    for kind in _PREFERENCE:
        same_kind = [type_ for type_ in distinct if type_.kind == kind]
        candidate = unify(same_kind)
        if candidate in same_kind and all(convertible(type_, candidate) for type_ in distinct):
            return candidate
    return None


def _unify_one_kind(types: list[Type]) -> Type | None:
    first = types[0]
    if any(t.names != first.names or len(t.parts) != len(first.parts) for t in types):
        return _as_collection(types)
    parts = []
    for column in zip(*(type_.parts for type_ in types), strict=True):
        common = unify(column)
        if common is None:
            return None
        parts.append(common)
    return composite(first.kind, parts, first.names)


def _as_collection(structures: list[Type]) -> Type | None:
    """Tuples as one list type, or objects as one map type."""
    element = unify(part for structure in structures for part in structure.parts)
    if element is None:
        return None
    collection = composite(_COLLECTION_FOR[structures[0].kind], (element,))
    if element == ANY and not all(convertible(type_, collection) for type_ in structures):
        return None
    return collection
