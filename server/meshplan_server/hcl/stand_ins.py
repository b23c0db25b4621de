"""Stand-ins for variables and files whose values are not known, and what is computed from them.

A stand-in is an ordinary value of the right type, so the rest of the language needs to know
nothing of it. What matters is kept beside the values: which attributes have read one.
"""

from __future__ import annotations

import hashlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from meshplan_server.base import wildcards
from meshplan_server.base.source import Source, Span

from . import unrendered
from .context import Expression, Scope, Varying, members_of, try_out
from .conversion import to_string
from .expressions import Literal, Loop, ObjectLiteral, Template, TupleLiteral, Wrapped
from .json_parser import JsonString
from .problems import HclError
from .references import Reference, Step
from .types import Type
from .values import Keyed, List, Map, Object, Series, Set, Tuple, Value, is_number, size_of

# What is wrong whatever the values are.
_NEVER_EXCUSED = frozenset(
    (
        "limit-exceeded",
        "local-cycle",
        "missing-file",
        "not-constant",
        "syntax",
        "unknown-function",
        "unknown-local",
        "unknown-variable",
    )
)
# These pass on all that they are given, so that any edit to them shows in their value.
_TRANSPARENT = (Literal, Wrapped, Template, Reference, TupleLiteral, ObjectLiteral, JsonString)


class Guess(NamedTuple):
    """How a value rests on stand-ins."""

    shown: str  # the first of them
    # Differs if the value may. Empty if the value itself would show that.
    recipe: str = ""


class StandIns:
    def __init__(self, variables: Sequence[str], files: Sequence[str], template: str) -> None:
        self._names, self._files, self._template = set(variables), files, template
        self._patterns = [one for one in variables if "*" in one]
        self.variables_used: list[str] = []
        self.files_used: dict[str, None] = {}
        self.placeholders = unrendered.Placeholders()
        self.shown: set[str] = set()  # the text by which each appears in values
        self.reads: list[Value | Varying] = []  # the names that the current attribute has read
        # By the offset at which an attribute, or the header of a dynamic block, ends.
        self.guesses: dict[int, Guess] = {}
        self.guessed_spans: set[Span] = set()
        self._source: Source | None = None

    def fill_in(self, source: Source) -> Source:
        """The job file, with a stand-in for each placeholder if it is a template."""
        if self._template:
            source, self.placeholders = unrendered.fill_in(source, self._template)
            self.shown.update(self.placeholders.names)
        self._source = source
        return source

    def leave_unknown(self, variable: str) -> None:
        self._names.add(variable)

    def covers(self, variable: str, has_default: bool) -> bool:
        patterns = () if has_default else self._patterns
        return variable in self._names or any(wildcards.matches(p, variable) for p in patterns)

    def for_variable(self, name: str, type_: Type | None) -> Varying:
        shown = f"<var.{name}>"
        self.variables_used.append(name)
        self.shown.add(shown)
        value = _of_type(type_, shown) if type_ else shown
        return Varying(value, value, Guess(shown, "" if value == shown else shown), False)

    def for_file(self, path: str) -> bytes | None:
        """None unless it is declared, or its very path is not known."""
        is_declared = any(wildcards.matches(pattern, path) for pattern in self._files)
        if not is_declared and not self.appear_in(path):
            return None
        shown = f"<file {path}>"
        self.files_used[path] = None
        self.shown.add(shown)
        self.reads.append(Varying(shown, shown, Guess(shown), False))
        return shown.encode()

    def appear_in(self, text: str) -> bool:
        return ("<" in text or "__" in text) and any(shown in text for shown in self.shown)

    def has_placeholder(self, span: Span) -> bool:
        return self._placeholder_in(span) is not None

    def at(self, span: Span) -> Guess | None:
        """For an attribute that has been read, or a block."""
        return self.guesses.get(span.end) or self._placeholder_in(span)

    def evaluate(self, expression: Expression, scope: Scope) -> Value | Varying:
        """What fails with a stand-in may work with the true value, and is unknown in its turn."""
        self.reads.clear()
        failure = None
        try:
            result = try_out(expression, scope)
        except HclError as error:
            result, failure = None, error
        span = scope.span(expression)
        guesses = [one.guess for one in self.reads if isinstance(one, Varying) and one.guess]
        guesses += filter(None, [self._placeholder_in(span)])
        if failure and (not guesses or failure.problem.code in _NEVER_EXCUSED):
            raise failure
        if not guesses:
            return result
        parts = sorted({one.recipe for one in guesses} - {""})
        if failure or not all(isinstance(one, _TRANSPARENT) for one in _expressions(expression)):
            parts += self._ingredients(expression, scope)
        guess = self._note(span, guesses[0].shown, parts)
        if isinstance(result, Varying):
            return Varying(result.first, result.second, guess)
        value = guess.shown if failure else result
        return Varying(value, value, guess, False)

    def excuses(self, failure: HclError, expression: Expression, scope: Scope) -> bool:
        """For the attribute that was evaluated last. Its field then stays unset."""
        span = scope.span(expression)
        if failure.problem.code in _NEVER_EXCUSED or not (guess := self.at(span)):
            return False
        self._note(span, guess.shown, self._ingredients(expression, scope))
        return True

    def to_iterate(self, collection: Varying, dynamic: Span) -> Varying:
        """A dynamic block is generated at least once, so that an edit to its content shows."""
        guess = collection.guess
        assert guess
        self._note(dynamic, guess.shown, [guess.recipe] if guess.recipe else [])
        if isinstance(collection.first, (Series, Keyed)) and collection.first:
            return collection
        one = Object({guess.shown: guess.shown})
        return Varying(one, one, guess, False)

    def _note(self, span: Span, shown: str, parts: list[str]) -> Guess:
        digest = hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()
        guess = self.guesses[span.end] = Guess(shown, digest if parts else "")
        self.guessed_spans.add(span)
        return guess

    def _ingredients(self, expression: Expression, scope: Scope) -> list[str]:
        values = [one.first if isinstance(one, Varying) else one for one in self.reads]
        words = list(_words(expression))
        scope.context.spend(len(words) + sum(map(size_of, values)))
        return words + [word for value in values for word in _words(value)]

    def _placeholder_in(self, span: Span) -> Guess | None:
        offsets = self.placeholders.offsets
        index = bisect_left(offsets, span.start)
        if span.source is self._source and index < len(offsets) and offsets[index] < span.end:
            return Guess(self.placeholders.names[index])
        return None


def _of_type(type_: Type, shown: str) -> Value:
    """A collection has one element, so that what is done with each is read too."""
    parts = [_of_type(part, shown) for part in type_.parts]
    match type_.kind:
        case "number":
            return 1
        case "bool":
            return True
        case "list":
            return List(parts, type_.element)
        case "set":
            return Set(parts, type_.element)
        case "map":
            return Map({shown: parts[0]}, type_.element)
        case "tuple":
            return Tuple(parts)
        case "object":
            return Object(dict(zip(type_.names, parts, strict=True)))
    return shown


def _members(node: object) -> Sequence[object]:
    if isinstance(node, (Expression, Step, Loop)):
        return members_of(node)
    if isinstance(node, dict):
        return sorted(node.items(), key=lambda item: item[0])
    return node if isinstance(node, (list, tuple)) else ()


def _tree(root: object) -> Iterator[object]:
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += _members(node)


def _expressions(root: Expression) -> Iterator[Expression]:
    return (node for node in _tree(root) if isinstance(node, Expression))


def _words(root: object) -> Iterator[str]:
    """An expression or a value, whatever its layout and its place in the file."""
    for node in _tree(root):
        if isinstance(node, (str, bool)) or is_number(node):  # type: ignore[arg-type]
            yield to_string(node)
        else:
            yield f"{type(node).__name__}/{len(_members(node))}"
