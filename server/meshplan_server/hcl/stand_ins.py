"""Stand-ins for variables and files whose values are not known, and what is computed from them.

A stand-in is an ordinary value of the right type, so the rest of the language needs to know
nothing of it. What matters is kept beside the values: which attributes have read one.
"""

from __future__ import annotations

import enum
import hashlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from meshplan_server.base import wildcards
from meshplan_server.base.source import Span

from .context import Expression, Scope, Varying, members_of, try_out
from .conversion import to_string
from .expressions import Literal, Loop, ObjectLiteral, Template, TupleLiteral, Wrapped
from .json_parser import JsonString
from .problems import HclError
from .references import Reference, Step
from .types import Type
from .unrendered.filling import Filled, Spot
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
_A_BRANCH = "<a branch of the template>"


class Basis(enum.IntEnum):
    """What a value rests on. Of several, the highest counts."""

    EMPTY_DEFAULT = enum.auto()  # the value is as written, but the deploy may well set another
    BRANCH = enum.auto()  # the value is as written in one branch of a template
    STAND_IN = enum.auto()  # the value is made up


class Guess(NamedTuple):
    """How a value rests on what is not known."""

    shown: str  # the first of its stand-ins
    # Differs if the value may. Empty if the value itself would show that.
    recipe: str = ""
    basis: Basis = Basis.STAND_IN


class StandIns:
    def __init__(self, variables: Sequence[str], files: Sequence[str], undeclared: bool) -> None:
        self._names, self._files = set(variables), files
        self._patterns = [one for one in variables if "*" in one]
        self._unknown_defaults: dict[str, str] = {}  # the recipe of each, by its variable
        self.variables_used: dict[str, None] = {}
        self.files_used: dict[str, None] = {}
        # Those that are not named in full: "variable" or "file" and the name, by the shown text.
        self.covered_by_a_pattern: dict[str, tuple[str, str]] = {}
        self.empty_defaults: dict[str, str] = {}  # those variables, by the text that shows each
        self.shown: set[str] = set()  # the text by which each stand-in appears in values
        self.reads: list[Value | Varying] = []  # the names that the current attribute has read
        # By the offset at which an attribute, or the header of a dynamic block, ends.
        self.guesses: dict[int, Guess] = {}
        self.guessed_spans: set[Span] = set()
        self.template: Filled | None = None
        self.may_lack_declarations = undeclared
        self.undeclared_used: dict[str, None] = {}  # such as "var.tag" and "local.ports"
        self._spots: list[Spot] = []  # those within an attribute or the header of a block

    def read_as(self, template: Filled) -> None:
        """Tells that the job file is what was made of a template."""
        self.template = template
        self._spots = [spot for spot in template.spots if not spot.is_between_items]
        self.shown.update(spot.word for spot in template.spots if spot.word)

    def note_job(self, job: Span | None) -> None:
        """What a template leaves out beside the job block may declare variables and locals."""
        self.may_lack_declarations |= any(
            (spot.writers or spot.left_out) and not (job and job.start in spot.headers)
            for spot in (self.template.spots if self.template else ())
        )

    def set_default_aside(self, variable: str, default: Span) -> bool:
        """Does so if a template fills in the default, and returns whether it does."""
        if guess := self._of_the_template(default):
            text = default.source.text[default.start : default.end]
            self._unknown_defaults[variable] = _digest([*text.split(), guess.recipe])
        return bool(guess)

    def covers(self, variable: str, has_default: bool) -> bool:
        if variable in self._names or variable in self._unknown_defaults:
            return True
        if has_default or not any(wildcards.matches(p, variable) for p in self._patterns):
            return False
        self.covered_by_a_pattern[f"<var.{variable}>"] = "variable", variable
        return True

    def for_variable(self, name: str, type_: Type | None) -> Varying:
        shown = f"<var.{name}>"
        self.variables_used[name] = None
        self.shown.add(shown)
        value = _of_type(type_, shown) if type_ else shown
        recipe = self._unknown_defaults.get(name, "" if value == shown else shown)
        return Varying(value, value, Guess(shown, recipe), False)

    def for_undeclared(self, root: str, name: str) -> Varying:
        """For a variable or local that another file, or an unread part of a template, declares."""
        shown = f"<{root}.{name}>"
        self.undeclared_used[f"{root}.{name}"] = None
        self.shown.add(shown)
        return Varying(shown, shown, Guess(shown), False)

    def for_empty_default(self, name: str) -> Varying:
        shown = f"<var.{name}>"
        self.empty_defaults[shown] = name
        return Varying("", "", Guess(shown, basis=Basis.EMPTY_DEFAULT), False)

    def for_file(self, path: str) -> bytes | None:
        """None unless it is declared, or its very path is not known."""
        is_declared = any(wildcards.matches(pattern, path) for pattern in self._files)
        if not is_declared and not self.appear_in(path):
            return None
        if is_declared and path not in self._files:
            self.covered_by_a_pattern[f"<file {path}>"] = "file", path
        return self._file(path)

    def for_file_of_an_empty_default(self, path: str) -> bytes | None:
        """None unless the current attribute has read one, which may be a part of the path."""
        empty = [one for one in self._guesses_read() if one.basis is Basis.EMPTY_DEFAULT]
        if not empty:
            return None
        self._blamed(empty[0])
        return self._file(path)

    def appear_in(self, text: str) -> bool:
        return ("<" in text or "__" in text) and any(shown in text for shown in self.shown)

    def at(self, span: Span) -> Guess | None:
        """For an attribute that has been read, or a block."""
        return self.guesses.get(span.end) or self._of_the_template(span)

    def evaluate(self, expression: Expression, scope: Scope) -> Value | Varying:
        """What fails with a stand-in may work with the true value, and is unknown in its turn."""
        self.reads.clear()
        failure = None
        try:
            result = try_out(expression, scope)
        except HclError as error:
            result, failure = None, error
        span = scope.span(expression)
        guesses = [*self._guesses_read(), *filter(None, [self._of_the_template(span)])]
        if failure and (not guesses or failure.problem.code in _NEVER_EXCUSED):
            raise failure
        if not guesses:
            return result
        first = max(guesses, key=lambda one: one.basis)
        parts = sorted({one.recipe for one in guesses} - {""})
        if failure:
            first = self._blamed(first)
        is_made_up = first.basis is Basis.STAND_IN
        is_opaque = not all(isinstance(one, _TRANSPARENT) for one in _expressions(expression))
        if failure or (is_made_up and is_opaque):
            parts += self._ingredients(expression, scope)
        guess = self._note(span, first, parts)
        if isinstance(result, Varying):
            return Varying(result.first, result.second, guess)
        value = guess.shown if failure else result
        return Varying(value, value, guess, False)

    def excuses(self, failure: HclError, expression: Expression, scope: Scope) -> bool:
        """For the attribute that was evaluated last. Its field then stays unset."""
        span = scope.span(expression)
        if failure.problem.code in _NEVER_EXCUSED or not (guess := self.at(span)):
            return False
        self._note(span, self._blamed(guess), [guess.recipe, *self._ingredients(expression, scope)])
        return True

    def to_iterate(self, collection: Varying, dynamic: Span) -> Varying:
        """A dynamic block is generated at least once, so that an edit to its content shows."""
        guess = collection.guess
        assert guess
        if guess.basis is Basis.EMPTY_DEFAULT:
            return collection
        self._note(dynamic, guess, [guess.recipe] if guess.recipe else [])
        if isinstance(collection.first, (Series, Keyed)) and collection.first:
            return collection
        one = Object({guess.shown: guess.shown})
        return Varying(one, one, guess, False)

    def _file(self, path: str) -> bytes:
        shown = f"<file {path}>"
        self.files_used[path] = None
        self.shown.add(shown)
        self.reads.append(Varying(shown, shown, Guess(shown), False))
        return shown.encode()

    def _guesses_read(self) -> list[Guess]:
        return [one.guess for one in self.reads if isinstance(one, Varying) and one.guess]

    def _blamed(self, guess: Guess) -> Guess:
        """The guess, once it has made an attribute fail, whose value is then made up."""
        if name := self.empty_defaults.get(guess.shown):
            self.variables_used[name] = None
        self.shown.add(guess.shown)
        return guess._replace(basis=Basis.STAND_IN)

    def _note(self, span: Span, first: Guess, parts: list[str]) -> Guess:
        guess = self.guesses[span.end] = first._replace(recipe=_digest(parts))
        if guess.basis is not Basis.EMPTY_DEFAULT:
            self.guessed_spans.add(span)
        return guess

    def _ingredients(self, expression: Expression, scope: Scope) -> list[str]:
        values = [one.first if isinstance(one, Varying) else one for one in self.reads]
        words = list(_words(expression))
        scope.context.spend(len(words) + sum(map(size_of, values)))
        return words + [word for value in values for word in _words(value)]

    def _of_the_template(self, span: Span) -> Guess | None:
        """How the placeholders and directives in this part of the file bear on it."""
        if span.source is not self.template:
            return None
        first, last = (bisect_left(self._spots, at, key=lambda s: s.start) for at in span[1:])
        if not (spots := self._spots[first:last]):
            return None
        recipe = _digest([spot.recipe for spot in spots if spot.recipe])
        word = next((spot.word for spot in spots if spot.word), "")
        return Guess(word, recipe) if word else Guess(_A_BRANCH, recipe, Basis.BRANCH)


def _digest(parts: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest() if parts else ""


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
