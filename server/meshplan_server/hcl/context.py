"""The state of one document's evaluation, and the names in scope at a place in it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan_server.base.problems import FileProblem, Problem
from meshplan_server.base.source import Source, Span
from meshplan_server.base.spelling import did_you_mean

from . import limits
from .files import Files
from .limits import Budget
from .problems import HclError, LimitError
from .values import Value, equal, size_of

if TYPE_CHECKING:
    from .body_parser import BlockNode
    from .origins import Origins
    from .references import Step
    from .stand_ins import Guess, StandIns

_SUGGESTIONS = 25  # each can take milliseconds


@dataclass(eq=False, repr=False)
class Varying:
    """A value that may be another when the job is submitted, as it came out in two trial runs.

    It differs from run to run, or it rests on stand-ins, or both.
    """

    first: Value
    second: Value
    guess: Guess | None = None
    is_random: bool = True


class Context(Budget):
    """What all the expressions of a document share."""

    def __init__(self, files: Files) -> None:
        super().__init__()
        self.files: Files | None = files  # None while a validation rule runs
        self.problems: list[FileProblem] = []
        self.has_errors = False
        self.unfinished_sentences: list[FileProblem] = []  # errors only to some releases
        self.variables: dict[str, Value | Varying] = {}
        self.locals: dict[str, Value | Varying] = {}
        self.evaluated: list[tuple[Expression, Scope, Value]] = []  # whole attributes, in order
        self.calls: list[tuple[str, str, Value]] = []  # each function of a string, with its result
        self.unsettled_locals: set[str] = set()
        self.missed_locals: list[tuple[str, Span | None]] = []  # with a span if `try` hid it
        self.runtime_references: set[str] = set()
        self.depends_on_machine = False  # set by a function that lacked a directory's name
        self.attempts = 0  # enclosing calls of `try` and `can`
        self.discarding = 0  # enclosing branches whose value is not used
        self.random_values = 0  # stand-ins handed out so far
        self.random_uses = 0  # those, and reads of names that hold one
        self.saw_volatile = False  # whether an attribute has differed between the two runs
        self.is_second_run = False
        self.is_later_submission = False
        self.stand_ins: StandIns | None = None
        self._suggestions_left = _SUGGESTIONS
        self._reported: set[FileProblem] = set()
        self._room = {True: limits.PROBLEMS, False: limits.PROBLEMS}

    @cached_property
    def origins(self) -> Origins:
        from .origins import Origins  # which imports this module

        return Origins(self)

    def report(self, problem: FileProblem) -> None:
        """Keeps a problem once, however often a loop meets it."""
        self.has_errors |= problem.is_error
        if self._room[problem.is_error] and problem not in self._reported:
            self._room[problem.is_error] -= 1
            self._reported.add(problem)
            self.problems.append(problem)

    def error(self, code: str, message: str, span: Span | None, fix: str = "") -> None:
        self.report(Problem(code, span, message, fix))

    def warn(self, code: str, message: str, span: Span, fix: str) -> None:
        if not self.discarding:
            self.spend(8)
            self.report(Problem(code, span, message, fix, SEVERITY_WARNING))

    def did_you_mean(self, word: str, choices: Iterable[str]) -> str:
        if self.attempts or self.discarding or not self._suggestions_left:
            return ""
        self._suggestions_left -= 1
        return did_you_mean(word, choices)

    def resolve(self, binding: Value | Varying) -> Value:
        if self.stand_ins:
            self.stand_ins.reads.append(binding)
        if not isinstance(binding, Varying):
            return binding
        self.random_uses += binding.is_random
        return binding.second if self.is_second_run else binding.first


class Scope:
    """Where an expression stands: its file, and the iterators around it.

    A constant scope, such as that of a variable's default, has no functions and no other names.
    """

    def __init__(self, context: Context, source: Source, *, is_constant: bool = False) -> None:
        self.context = context
        self.source = source
        self.is_constant = is_constant
        self.names: dict[str, Value | Varying] = {}

    def child(self) -> Scope:
        scope = Scope(self.context, self.source, is_constant=self.is_constant)
        scope.names.update(self.names)
        return scope

    def span(self, node: Expression | Step | BlockNode) -> Span:
        return Span(self.source, node.start, node.end)


class Expression:
    """A node of the syntax tree that has a value."""

    start: int
    end: int

    def evaluate(self, scope: Scope) -> Value:
        raise NotImplementedError


def members_of(node: object) -> list[object]:
    """What a node of the syntax tree is made of, without its place, its spelling and its caches."""
    passed_over = ("start", "end", "written", "members", "_template")
    return [member for name, member in sorted(vars(node).items()) if name not in passed_over]


def evaluate(expression: Expression, scope: Scope) -> Value | Varying:
    """Evaluates a whole attribute."""
    if stand_ins := scope.context.stand_ins:
        return stand_ins.evaluate(expression, scope)
    return try_out(expression, scope)


def try_out(expression: Expression, scope: Scope) -> Value | Varying:
    """If chance had a part, a second run tells whether it shows."""
    context = scope.context
    handed_out, uses = context.random_values, context.random_uses
    try:
        first = expression.evaluate(scope)
        context.spend(2 * size_of(first))
        context.evaluated.append((expression, scope, first))
        if context.random_uses == uses:
            return first
        second = _second_run(expression, scope, handed_out)
        return first if equal(first, second) else Varying(first, second)
    except HclError as failure:
        if isinstance(failure, LimitError):
            context.too_large()
        raise failure.at(scope.span(expression)) from None


def _second_run(expression: Expression, scope: Scope, handed_out: int) -> Value:
    context = scope.context
    context.random_values, handed_out = handed_out, context.random_values
    context.is_second_run = True
    try:
        return expression.evaluate(scope)
    except LimitError:
        raise
    except HclError:
        return None  # it fails on some runs only, which is one way to differ
    finally:
        context.is_second_run = False
        context.random_values = handed_out
