"""Literals, collections, loops and templates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from . import limits
from .context import Expression, Scope
from .conversion import mismatch, to_bool, to_string
from .problems import HclError, error
from .text import normalized
from .values import Keyed, Object, Series, Tuple, Value, entries, size_of

_T = TypeVar("_T")


def evaluate_as(convert: Callable[[Value], _T], expression: Expression, scope: Scope) -> _T:
    """Evaluates and converts, blaming the expression if the conversion fails."""
    value = expression.evaluate(scope)
    try:
        scope.context.spend(size_of(value))
        return convert(value)
    except HclError as failure:
        raise failure.at(scope.span(expression)) from None


class Literal(Expression):
    def __init__(self, start: int, end: int, value: Value) -> None:
        self.start = start
        self.end = end
        self.value = value

    def evaluate(self, scope: Scope) -> Value:
        return self.value


class Wrapped(Expression):
    """`(x)` or `"${x}"`: the same value, but no longer a bare name or a literal."""

    def __init__(self, start: int, end: int, inner: Expression) -> None:
        self.start, self.end, self.inner = start, end, inner

    def evaluate(self, scope: Scope) -> Value:
        scope.context.spend(1)
        return self.inner.evaluate(scope)


class Invalid(Expression):
    """A mistake that Nomad notices only if it evaluates the expression."""

    def __init__(self, start: int, end: int, message: str, fix: str) -> None:
        self.start, self.end, self.message, self.fix = start, end, message, fix

    def evaluate(self, scope: Scope) -> Value:
        raise error("syntax", self.message, scope.span(self), self.fix)


class TupleLiteral(Expression):
    def __init__(self, start: int, end: int, items: list[Expression]) -> None:
        self.start, self.end, self.items = start, end, items

    def evaluate(self, scope: Scope) -> Value:
        scope.context.spend(4 + len(self.items))
        return Tuple([item.evaluate(scope) for item in self.items])


class ObjectLiteral(Expression):
    def __init__(self, start: int, end: int, pairs: list[tuple[Expression, Expression]]) -> None:
        self.start, self.end, self.pairs = start, end, pairs

    def evaluate(self, scope: Scope) -> Value:
        scope.context.spend(5 + 2 * len(self.pairs))
        return Object(
            {evaluate_as(to_string, key, scope): item.evaluate(scope) for key, item in self.pairs}
        )


class Loop:
    """The `for key, value in collection` that begins a for expression or directive."""

    def __init__(self, key_name: str | None, value_name: str, collection: Expression) -> None:
        self.key_name, self.value_name, self.collection = key_name, value_name, collection

    def scopes(self, outer: Scope) -> Iterator[Scope]:
        """One scope, bound to each element in turn."""
        collection = self.collection.evaluate(outer)
        if not isinstance(collection, (Series, Keyed)):
            raise mismatch("a collection to loop over", collection).at(outer.span(self.collection))
        outer.context.spend(8 + 2 * len(collection))
        scope = outer.child()
        for key, value in entries(collection):
            if self.key_name:
                scope.names[self.key_name] = key
            scope.names[self.value_name] = value
            yield scope


@dataclass(eq=False, repr=False)
class For(Expression):
    """`[for ... : item if condition]`, or with a `key`, `{for ... : key => item}`."""

    start: int
    end: int
    loop: Loop
    key: Expression | None
    item: Expression
    groups: bool
    condition: Expression | None

    def evaluate(self, scope: Scope) -> Value:
        scopes = self.loop.scopes(scope)
        if condition := self.condition:
            scopes = (inner for inner in scopes if evaluate_as(to_bool, condition, inner))
        if self.key is None:
            return Tuple([self.item.evaluate(inner) for inner in scopes])
        found: dict[str, list[Value]] = {}
        for inner in scopes:
            group = found.setdefault(evaluate_as(to_string, self.key, inner), [])
            if group and not self.groups:
                fix = 'write "..." after the value to group the values of one key'
                raise error("duplicate-key", "two elements have one key", scope.span(self.key), fix)
            group.append(self.item.evaluate(inner))
        scope.context.spend(4 * len(found))
        return Object({key: Tuple(all_) if self.groups else all_[0] for key, all_ in found.items()})


class Template(Expression):
    """Text with interpolations and directives. Its value is always a string."""

    def __init__(self, start: int, end: int, parts: list[str | Expression]) -> None:
        self.start, self.end, self.parts = start, end, parts

    def evaluate(self, scope: Scope) -> str:
        scope.context.spend(3 + len(self.parts))
        pieces = [
            part if isinstance(part, str) else evaluate_as(to_string, part, scope)
            for part in self.parts
        ]
        return _joined(pieces, scope)


class ForDirective(Expression):
    def __init__(self, start: int, end: int, loop: Loop, content: Template) -> None:
        self.start, self.end, self.loop, self.content = start, end, loop, content

    def evaluate(self, scope: Scope) -> Value:
        return _joined([self.content.evaluate(inner) for inner in self.loop.scopes(scope)], scope)


class IfDirective(Expression):
    def __init__(
        self, start: int, end: int, condition: Expression, then: Template, otherwise: Template
    ) -> None:
        self.start, self.end = start, end
        self.condition, self.then, self.otherwise = condition, then, otherwise

    def evaluate(self, scope: Scope) -> Value:
        chosen = self.then if evaluate_as(to_bool, self.condition, scope) else self.otherwise
        return chosen.evaluate(scope)


def _joined(pieces: list[str], scope: Scope) -> str:
    limits.check_string_length(sum(map(len, pieces)))
    text = "".join(pieces)
    scope.context.spend(size_of(text))
    return normalized(text)
