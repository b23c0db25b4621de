"""The syntax tree. Offsets count characters from the start of the template."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

Constant: TypeAlias = str | bool | int | float | complex


class Literal(NamedTuple):
    offset: int
    spelling: str
    value: Constant | None  # None is `nil`


class Dot(NamedTuple):
    """`.`, or with fields `.Data.name`."""

    offset: int
    fields: tuple[str, ...]


class Variable(NamedTuple):
    offset: int
    name: str  # with its `$`
    fields: tuple[str, ...]


class Function(NamedTuple):
    """A function's name. With fields, as in `scratch.Get`, it is called without arguments."""

    offset: int
    name: str
    fields: tuple[str, ...]


class Parentheses(NamedTuple):
    offset: int
    pipeline: Pipeline
    fields: tuple[str, ...]


Operand: TypeAlias = Literal | Dot | Variable | Function | Parentheses
Command: TypeAlias = tuple[Operand, ...]


class Pipeline(NamedTuple):
    offset: int
    variables: tuple[str, ...]
    assigns: bool  # `=` rather than `:=`
    commands: tuple[Command, ...]


class Text(NamedTuple):
    """Literal text, less what trim markers remove."""

    offset: int
    text: str


class Action(NamedTuple):
    offset: int
    pipeline: Pipeline


class Arm(NamedTuple):
    offset: int
    condition: Pipeline
    body: Body


class Choice(NamedTuple):
    """`if` or `with`. Each `else if` or `else with` is a further arm."""

    offset: int
    keyword: str
    arms: tuple[Arm, ...]
    otherwise: Body


class Range(NamedTuple):
    offset: int
    pipeline: Pipeline
    body: Body
    otherwise: Body


class Jump(NamedTuple):
    """`break` or `continue`."""

    offset: int
    keyword: str


class Include(NamedTuple):
    """`template`, or the use of a `block`."""

    offset: int
    name: str
    pipeline: Pipeline | None


Node: TypeAlias = Text | Action | Choice | Range | Jump | Include
Body: TypeAlias = tuple[Node, ...]

MAIN = ""  # the name that consul-template gives to the template itself


class Tree(NamedTuple):
    bodies: Mapping[str, Body]  # MAIN, and each `define` and `block`
    reassigned: frozenset[str]  # the variables that some `=` changes
