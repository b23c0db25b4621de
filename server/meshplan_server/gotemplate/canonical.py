"""A template's meaning without its comments, delimiters and the layout of its actions."""

from itertools import groupby
from typing import Any

from .nodes import Literal, Text
from .template import Template


def canonical(template: Template) -> str:
    """Equal for templates that differ only in those. For comparing: it holds their secrets."""
    return _spelt(tuple(sorted(template.tree.bodies.items())))


def _spelt(node: Any) -> str:
    """A node with all that is in it but the offsets, or a tuple of nodes, or a name."""
    if isinstance(node, Literal):
        return repr(node.spelling)
    if not isinstance(node, tuple):
        return repr(node)
    if hasattr(node, "offset"):
        return type(node).__name__ + _spelt(tuple(node._replace(offset=0)))  # type: ignore[attr-defined]
    parts: list[str] = []
    # A comment splits text in two, so neighbouring pieces are joined.
    for is_text, run in groupby(node, lambda member: isinstance(member, Text)):
        if is_text:
            parts.append(repr("".join(piece.text for piece in run)))
        else:
            parts += map(_spelt, run)
    return f"({','.join(parts)})"
