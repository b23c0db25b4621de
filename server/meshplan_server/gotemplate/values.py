"""What is known of a value before the template runs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from .kinds import ELEMENTS, Kind
from .nodes import Constant

_KINDS = {bool: Kind.BOOL, int: Kind.INT, float: Kind.FLOAT}


class Sample(str):
    """Stands for a value such as a port: one word, with no `=`, `#`, quote or backslash."""


class Origin:
    """A call or variable that a value came from. A test of the value counts for all behind it."""

    def __init__(self, inputs: Iterable[Value] = ()) -> None:
        self._inputs = [value.origin for value in inputs if value.origin]
        self.tested = False

    def add(self, value: Value) -> None:
        if self.tested:
            value.note_test()
        elif value.origin:
            self._inputs.append(value.origin)

    def note_test(self) -> None:
        pending = [self]
        while pending:
            origin = pending.pop()
            if not origin.tested:
                origin.tested = True
                pending += origin._inputs


class Value(NamedTuple):
    kind: Kind = Kind.ANY
    constant: Constant | None = None
    origin: Origin | None = None
    # Empty while consul-template still fetches it, and never in the file that is finally written.
    awaited: bool = False
    texts: tuple[str, ...] = ()  # every string that it can be, if that is known
    is_filled_map: bool = False
    counts_from: int | None = None  # for a `loop` that has a first round
    # What a list, map or `loop` holds, as plain Python. Only a rehearsal knows it.
    content: Any = None

    @property
    def truth(self) -> bool | None:
        if self.constant is not None:
            return bool(self.constant)
        if self.content is not None:
            return bool(self.content)
        if self.is_filled_map:
            return True
        return False if self.kind is Kind.NOTHING else None

    def at(self, key: Value) -> Value:
        """What a list or map holds at a position or key that it does not refuse."""
        kind, content, at = ELEMENTS.get(self.kind, Kind.ANY), self.content, key.constant
        if isinstance(content, list) and type(at) is int:
            return of_content(content[at], kind)
        if self.kind is Kind.DICT and content is not None and type(at) is str:
            return of_content(content.get(at))
        return Value(kind)

    def note_test(self) -> None:
        if self.origin:
            self.origin.note_test()


UNKNOWN = Value()
NOTHING = Value(Kind.NOTHING)


def constant(value: Constant | None) -> Value:
    if isinstance(value, str):
        return Value(Kind.STRING, value, texts=(value,))
    return NOTHING if value is None else Value(_KINDS.get(type(value), Kind.ANY), value)


def of_content(plain: Any, kind: Kind = Kind.ANY) -> Value:
    """The value of plain Python. Unless `kind` says otherwise, a list or map is one from JSON."""
    if isinstance(plain, list | dict):
        value = Value(Kind.LIST if isinstance(plain, list) else Kind.DICT, content=plain)
    else:
        value = constant(plain)
    return value if kind is Kind.ANY else value._replace(kind=kind)
