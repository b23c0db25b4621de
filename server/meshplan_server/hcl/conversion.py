"""Converting a value to a type. Errors have no span; the caller knows the place."""

from collections.abc import Iterable

from . import numbers
from .limits import Budget
from .numbers import Number
from .problems import HclError, error, quoted
from .types import ANY, Type, describe_type
from .unification import common_element, convertible
from .values import (
    Keyed,
    List,
    Map,
    Object,
    Series,
    Set,
    Tuple,
    Value,
    describe,
    is_number,
    size_of,
    type_of,
)

_BOOLS = {"true": True, "1": True, "false": False, "0": False}
_STEPS_PER_ELEMENT = 3
_STEPS_PER_SET_ELEMENT = 8


def mismatch(wanted: str, value: Value, fix: str = "") -> HclError:
    return error("wrong-type", f"expected {wanted}, found {describe(value)}", fix=fix)


def to_string(value: Value) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if is_number(value):
        return numbers.to_text(value)
    raise mismatch("a string", value)


def to_number(value: Value) -> Number:
    if is_number(value):
        return value
    if not isinstance(value, str):
        raise mismatch("a number", value)
    number = numbers.parse(value)
    if number is None:
        raise _unreadable("a number", value, "")
    return number


def to_int(value: Value) -> int:
    """A whole number that fits in 64 bits."""
    whole = value if type(value) is int else numbers.whole(to_number(value))
    if whole is None:
        fix = "round it with floor() or ceil()"
        raise error("wrong-type", "expected a whole number, found a fraction", fix=fix)
    if not -(1 << 63) <= whole < 1 << 63:
        raise error("wrong-type", "the number does not fit in 64 bits")
    return whole


def to_bool(value: Value) -> bool:
    if isinstance(value, bool):
        return value
    if not isinstance(value, str):
        raise mismatch("a bool", value)
    if value not in _BOOLS:
        raise _unreadable("a bool", value, "write true or false")
    return _BOOLS[value]


def _unreadable(wanted: str, text: str, fix: str) -> HclError:
    if "${" in text[:200]:
        fix = "a run-time reference is only text while the job is read; use a variable"
    return error("wrong-type", f"expected {wanted}, found a string that is not one", fix=fix)


def convert(value: Value, target: Type, budget: Budget) -> Value:
    """The value as the target type. Null converts to every type."""
    kind = target.kind
    if value is None or kind == "any":
        return value
    if kind == "string":
        return to_string(value)
    if kind == "number":
        number = to_number(value)
        if number is not value:
            budget.spend(size_of(number))
        return number
    if kind == "bool":
        return to_bool(value)
    budget.spend(_STEPS_PER_ELEMENT)
    if isinstance(value, Series):
        if kind == "list":
            return List(*_elements(value, value, target, budget))
        if kind == "set":
            return make_set(*_elements(value, value, target, budget), budget)
        if kind == "tuple" and isinstance(value, Tuple):
            return _to_tuple(value, target, budget)
    elif isinstance(value, Keyed):
        if kind == "map":
            items, element = _elements(value, value.values(), target, budget)
            return Map(dict(zip(value, items, strict=True)), element)
        if kind == "object":
            return _to_object(value, target, budget)
    raise mismatch(describe_type(target), value)


def make_set(items: list[Value], element: Type, budget: Budget) -> Set:
    budget.spend(20 + _STEPS_PER_SET_ELEMENT * sum(map(size_of, items)))
    return Set(items, element)


def paid_type_of(value: Value, budget: Budget) -> Type:
    """The value's type, with the work of finding and unifying it paid for."""
    if isinstance(value, (Series, Keyed)):
        budget.spend(value.size * (_STEPS_PER_ELEMENT + value.depth))
    return type_of(value)


def _elements(
    source: Series | Keyed, items: Iterable[Value], target: Type, budget: Budget
) -> tuple[list[Value], Type]:
    """The elements of a list, set or map, and the type that they then have."""
    budget.spend(_STEPS_PER_ELEMENT * len(source))
    element = target.element
    if not isinstance(source, (Tuple, Object)):
        budget.spend(source.element.size + element.size)
        if element in (ANY, source.element):
            return list(items), source.element
        if not convertible(source.element, element):
            raise mismatch(describe_type(target), source)
    converted = [convert(item, element, budget) for item in items]
    if element.is_exact or not converted:
        return converted, element
    typed = (item for item in converted if item is not None or element == ANY)
    common = common_element([paid_type_of(item, budget) for item in typed] or [element])
    if common is None:
        raise error("wrong-type", f"the elements of a {target.kind} must all have one type")
    if common == element:
        return converted, common
    return [convert(item, common, budget) for item in converted], common


def _to_tuple(value: Tuple, target: Type, budget: Budget) -> Tuple:
    if len(value) != len(target.parts):
        raise error("wrong-type", f"expected {len(target.parts)} elements, found {len(value)}")
    budget.spend(_STEPS_PER_ELEMENT * len(value))
    pairs = zip(value, target.parts, strict=True)
    return Tuple([convert(item, part, budget) for item, part in pairs])


def _to_object(value: Keyed, target: Type, budget: Budget) -> Object:
    budget.spend(_STEPS_PER_ELEMENT * len(target.names))
    attributes = {}
    for name, part in zip(target.names, target.parts, strict=True):
        if name not in value:
            raise error("wrong-type", f"the object lacks the attribute {quoted(name)}")
        attributes[name] = convert(value[name], part, budget)
    return Object(attributes)
