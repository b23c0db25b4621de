"""Unary, binary and conditional operators."""

import operator
from collections.abc import Callable

from meshplan_server.base.source import Span

from . import numbers
from .context import Expression, Scope
from .conversion import convert, paid_type_of, to_bool, to_number, to_string
from .expressions import ObjectLiteral, Template, TupleLiteral, Wrapped, evaluate_as
from .numbers import Number
from .problems import HclError, LimitError, error
from .runtime_references import references_in, warn_computed
from .unification import unify
from .values import Object, Tuple, Value, describe, equal, size_of

PRECEDENCE = {
    symbol: level
    for level, symbols in enumerate(("||", "&&", "== !=", "< <= > >=", "+ -", "* / %"), start=1)
    for symbol in symbols.split()
}

_ARITHMETIC: dict[str, Callable[[Number, Number], Number]] = {
    "+": numbers.add,
    "-": numbers.subtract,
    "*": numbers.multiply,
    "/": numbers.divide,
    "%": numbers.modulo,
}
_ORDERINGS: dict[str, Callable[[int, int], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_LOGIC: dict[str, Callable[[bool, bool], bool]] = {"&&": operator.and_, "||": operator.or_}
STEPS_PER_FAILURE = 20


class Unary(Expression):
    def __init__(self, start: int, symbol: str, operand: Expression) -> None:
        self.start, self.end, self.symbol, self.operand = start, operand.end, symbol, operand

    def evaluate(self, scope: Scope) -> Value:
        scope.context.spend(2)
        if self.symbol == "!":
            return not evaluate_as(to_bool, self.operand, scope)
        return numbers.negate(evaluate_as(to_number, self.operand, scope))


class Chain(Expression):
    """Binary operators applied from left to right. Being flat, a long sum needs no recursion."""

    def __init__(self, first: Expression, rest: list[tuple[str, Expression]]) -> None:
        self.start, self.end, self.first, self.rest = first.start, rest[-1][1].end, first, rest

    def evaluate(self, scope: Scope) -> Value:
        left = self.first.evaluate(scope)
        for symbol, operand in self.rest:
            right = operand.evaluate(scope)  # even after a false `&&` or a true `||`
            try:
                left = self._apply(symbol, left, right, scope)
            except HclError as failure:
                raise failure.at(Span(scope.source, self.start, operand.end)) from None
        return left

    def _apply(self, symbol: str, left: Value, right: Value, scope: Scope) -> Value:
        if symbol == "==" or symbol == "!=":
            scope.context.spend(3 * (size_of(left) + size_of(right)))
            same = equal(left, right)
            # Comparing with "" or null only asks whether something was given.
            is_a_choice = not same and left and right
            if is_a_choice and (references_in(left, scope) or references_in(right, scope)):
                warn_computed("this comparison", self, scope)
            return same == (symbol == "==")
        if symbol in _LOGIC:
            scope.context.spend(2)
            return _LOGIC[symbol](to_bool(left), to_bool(right))
        first, second = to_number(left), to_number(right)
        is_cheap = type(left) is int and type(right) is int and symbol != "/"
        scope.context.spend(5 if is_cheap else 25 + (size_of(first) + size_of(second)) // 2)
        if symbol in _ORDERINGS:
            return _ORDERINGS[symbol](numbers.compare(first, second), 0)
        return _ARITHMETIC[symbol](first, second)


class Conditional(Expression):
    def __init__(self, condition: Expression, then: Expression, otherwise: Expression) -> None:
        self.start, self.end = condition.start, otherwise.end
        self.condition, self.then, self.otherwise = condition, then, otherwise

    def evaluate(self, scope: Scope) -> Value:
        context = scope.context
        context.spend(5)
        taken, other = self.then, self.otherwise
        if not evaluate_as(to_bool, self.condition, scope):
            taken, other = other, taken
        value = taken.evaluate(scope)
        # The branch not taken has a say in the result's type, but its errors do not count.
        other_value = _evaluate_for_type(other, scope)
        if value is None or other_value is None:
            return value
        own_type, other_type = paid_type_of(value, context), paid_type_of(other_value, context)
        if own_type == other_type:
            return value
        context.spend(30)
        common = unify([own_type, other_type])
        if common is None:
            kinds = f"{describe(value)} and {describe(other_value)}"
            message = f"the two results of a conditional have no type in common: {kinds}"
            raise error("wrong-type", message, scope.span(self))
        try:
            return convert(value, common, context)
        except HclError as failure:
            raise failure.at(scope.span(taken)) from None


def _evaluate_for_type(branch: Expression, scope: Scope) -> Value:
    """A value of the branch's type, or None if that cannot be known."""
    context = scope.context
    context.spend(2)
    # For these the type is known even if a part of them fails.
    if isinstance(branch, Template):
        return ""
    if isinstance(branch, Unary):
        return 0 if branch.symbol == "-" else False
    if isinstance(branch, Chain):
        return 0 if branch.rest[-1][0] in _ARITHMETIC else False
    if isinstance(branch, Wrapped):
        return _evaluate_for_type(branch.inner, scope)
    context.discarding += 1
    try:
        if isinstance(branch, TupleLiteral):
            return Tuple([_evaluate_for_type(item, scope) for item in branch.items])
        if isinstance(branch, ObjectLiteral):
            names = [evaluate_as(to_string, key, scope) for key, _ in branch.pairs]
            items = [_evaluate_for_type(item, scope) for _, item in branch.pairs]
            return Object(dict(zip(names, items, strict=True)))
        return branch.evaluate(scope)
    except LimitError:
        raise
    except HclError:
        context.spend(STEPS_PER_FAILURE)
        return None
    finally:
        context.discarding -= 1
