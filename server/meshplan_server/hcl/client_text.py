"""A string of a driver's `config`, which the client reads once more as an HCL template."""

from collections.abc import Iterator
from typing import NamedTuple

from meshplan_server.base.source import Source

from . import calls, expressions, operators, references
from .context import Expression
from .expression_parser import ExpressionParser
from .limits import Budget

Name = tuple[str, ...]  # a.b["c"] is ("a", "b", "c")


class ClientText(NamedTuple):
    # Literal text and the names between it; None if it computes anything.
    parts: list[str | Name] | None
    # What is looked up and called whatever the values are, so not in a branch or a loop.
    names: list[Name]
    functions: list[str]


def parse_client_text(text: str) -> ClientText:
    """Raises HclError."""
    tree = ExpressionParser(Source("", text), Budget(), text, 0).bare_template()
    nodes = list(_always_evaluated(tree))
    return ClientText(
        _parts(tree),
        [_name(node) for node in nodes if isinstance(node, references.Reference)],
        [node.name for node in nodes if isinstance(node, calls.Call)],
    )


def _name(reference: references.Reference) -> Name:
    """As far as its steps are names."""
    name = [reference.root]
    for step in reference.steps:
        if isinstance(step, references.GetAttribute):
            name.append(step.name)
        elif isinstance(step, references.Index) and isinstance(step.key, expressions.Literal):
            name.append(str(step.key.value))
        else:
            break
    return tuple(name)


def _parts(tree: Expression) -> list[str | Name] | None:
    parts: list[str | Name] = []
    for part in tree.parts if isinstance(tree, expressions.Template) else [tree]:
        while isinstance(part, expressions.Wrapped):
            part = part.inner
        if isinstance(part, references.Reference) and len(_name(part)) > len(part.steps):
            parts.append(_name(part))
        elif isinstance(text := getattr(part, "value", part), str):
            parts.append(text)
        else:
            return None
    return parts


def _always_evaluated(node: Expression) -> Iterator[Expression]:
    yield node
    inner: list[str | Expression] = []
    match node:
        case expressions.Template():
            inner += node.parts
        case expressions.Wrapped():
            inner = [node.inner]
        case expressions.TupleLiteral():
            inner += node.items
        case expressions.IfDirective() | operators.Conditional():
            inner = [node.condition]
        case operators.Unary():
            inner = [node.operand]
        case operators.Chain():
            inner = [node.first, *(operand for _, operand in node.rest)]
        case references.Traversal():
            inner = [node.target]
        case calls.Call():
            inner += node.arguments
    for one in inner:
        if not isinstance(one, str):
            yield from _always_evaluated(one)
