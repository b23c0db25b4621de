"""Finds a template's actions, and sorts their strings into names and values that may be secret."""

from collections.abc import Iterator
from typing import NamedTuple

from meshplan_server.gotemplate.errors import TemplateError
from meshplan_server.gotemplate.lexer import Lexer, Tokens
from meshplan_server.gotemplate.lookups import LOOKUPS
from meshplan_server.masking.spans import Span

# Beside the lookups, these functions take a key or a format as their first string.
_TAKE_A_KEY = ("index", "eq", "ne", "printf")


class Action(NamedTuple):
    span: Span
    names: list[str]  # its variables, fields and keys, and what it looks up
    lookups: list[str]  # the paths and keys that it looks up
    values: list[Span]  # its other strings, without their quotes


def actions(text: str, left: str = "", right: str = "") -> Iterator[Action]:
    """Yields a template's actions, up to the first that cannot be read. The rest counts as text."""
    left, right = left or "{{", right or "}}"
    if left not in text:
        return
    try:
        for piece in Lexer(text, left, right).pieces():
            if not isinstance(piece, Tokens):
                continue
            if piece.error:
                return
            end = text.index(right, piece.tokens[-1].offset) + len(right)
            action, function = Action((piece.offset, end), [], [], []), ""
            for token in piece.tokens:
                if token.kind in ("variable", "field"):
                    action.names.append(token.text)
                elif token.text in LOOKUPS or (token.text in _TAKE_A_KEY and not function):
                    function = token.text
                elif token.kind in ("|", ")"):
                    function = ""
                elif isinstance(token.value, str):
                    if function in LOOKUPS:
                        action.lookups.append(token.value)
                    if function and (function != "printf" or "%" in token.value):
                        action.names.append(token.value.rpartition("/")[2])
                    else:
                        action.values.append((token.offset + 1, token.offset + len(token.text) - 1))
                    function = ""
            yield action
    except TemplateError:
        return


def looked_up(text: str, left: str, right: str) -> Iterator[str]:
    """The paths and keys that a template looks up."""
    return (path for action in actions(text, left, right) for path in action.lookups)
