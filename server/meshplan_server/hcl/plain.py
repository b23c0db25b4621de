"""Values as plain Python data, converted as Nomad converts them for the fields of a job."""

from typing import TypeAlias

from . import limits, numbers
from .conversion import mismatch, to_int, to_string
from .problems import limit_exceeded
from .values import Keyed, Series, Value

Plain: TypeAlias = "bool | int | float | str | list[Plain] | dict[str, Plain] | None"


def to_string_list(value: Value) -> list[str]:
    return [to_string(item) for item in _series(value, "a list of strings")]


def to_int_list(value: Value) -> list[int]:
    return [to_int(item) for item in _series(value, "a list of numbers")]


def to_string_map(value: Value) -> dict[str, str]:
    if not isinstance(value, Keyed):
        raise mismatch("a map of strings", value)
    return {key: to_string(value[key]) for key in sorted(value)}


def to_plain(value: Value) -> Plain:
    """A free-form value. A number is an `int` if it is whole and fits in 64 bits."""
    if value is None or isinstance(value, (str, bool)):
        return value
    if isinstance(value, (Series, Keyed)):
        if value.depth > limits.FREE_FORM_NESTING:
            raise limit_exceeded(
                f"a free-form value is nested deeper than {limits.FREE_FORM_NESTING} levels"
            )
        if isinstance(value, Series):
            return [to_plain(item) for item in value]
        return {key: to_plain(value[key]) for key in sorted(value)}
    whole = numbers.whole(value)
    if whole is not None and -(1 << 63) <= whole < 1 << 63:
        return whole
    return numbers.to_float(value)


def _series(value: Value, wanted: str) -> Series:
    if not isinstance(value, Series):
        is_single = value is not None and not isinstance(value, Keyed)
        raise mismatch(wanted, value, "put the value in square brackets" if is_single else "")
    return value
