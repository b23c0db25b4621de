"""Runs a template with true values, and passes over what needs one that only the cluster knows.

The trace covers every way through a template, and so must often say "may". What this run meets is
certain. It never shows that a template is sound.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from ..base.cancellation import stop_if_cancelled
from ..nomad.versions import holds
from . import catalogue, checks
from .env_lines import read_line
from .errors import ANSWERS_COME_LATER, Refusal, named
from .evaluator import is_awaited
from .folding import fold
from .functions import functions_of
from .kinds import ELEMENTS, FIELDS, LISTS, MAPS, Kind
from .known_functions import UnknownError, apply, written
from .lookups import LOOKUPS, Source
from .nodes import (
    MAIN,
    Action,
    Body,
    Choice,
    Command,
    Dot,
    Function,
    Include,
    Literal,
    Node,
    Operand,
    Parentheses,
    Pipeline,
    Range,
    Text,
    Variable,
)
from .records import Call, Failure
from .template import Template
from .values import NOTHING, UNKNOWN, Origin, Sample, Value, constant, of_content

# A variable's value, or None if it is not set. Raises UnknownError.
Environment: TypeAlias = Callable[[str], str | None]

_MOST_STEPS = 5_000
_MOST_WRITTEN = 200_000
_DEEPEST = 40
GAP = -1  # in place of an offset: output that is not known
# These change a list or map in place, so in a template that calls one its content is not followed.
_CHANGE_IN_PLACE = frozenset(
    """scratch mergeMap mergeMapWithOverride sprig_set sprig_unset sprig_merge sprig_mustMerge
    sprig_mergeOverwrite sprig_mustMergeOverwrite sprig_sortAlpha""".split()  # noqa: SIM905
)


def failure(
    template: Template, environment: Environment, *, error_on_missing_key: bool = False
) -> Failure | None:
    """What fails in the first rendering, before anything is looked up, or else in the last."""
    trace = template.trace
    if not (trace.failures or error_on_missing_key) and all(map(_is_plain_lookup, trace.calls)):
        return None
    found = Run(template, environment, True, error_on_missing_key).failure
    if not found and any(call.function in ("secret", "nomadVar") for call in trace.calls):
        return Run(template, environment, False, error_on_missing_key).failure
    return found


def _is_plain_lookup(call: Call) -> bool:
    """The trace has checked all that can be wrong with such a call."""
    may_be_nil = call.function == "nomadVar" and not call.handles_empty
    return call.function in LOOKUPS and None not in call.arguments and not may_be_nil


def env_refusal(template: Template, environment: Environment) -> Failure | None:
    """Of the first line that `env = true` cannot read."""
    run = Run(template, environment)
    pieces = [] if run.failure else [*run.pieces, (0, "\n")]
    allows_slash = holds(catalogue.SLASH_IN_ENV_NAME, template.version)
    for offset, text, has_sample in _whole_lines(pieces):
        line = read_line(text, is_whole=True, allows_slash=allows_slash)
        # Whether a sample makes a good name says nothing of the true value.
        if line.refusal and (not has_sample or line.name or "=" not in text):
            return Failure(offset, line.refusal, line.fix, True)
    return None


def _whole_lines(pieces: list[tuple[int, str]]) -> Iterator[tuple[int, str, bool]]:
    """Each with no gap in it, the offset of what starts it, and whether it holds a sample."""
    start, begun, has_sample, has_gap = 0, "", False, False
    for offset, piece in pieces:
        has_gap |= offset == GAP
        for number, part in enumerate(piece.split("\n")):
            if number:
                if not has_gap:
                    yield start, begun, has_sample
                begun, has_sample, has_gap = "", False, False
            start = start if begun.strip() else offset
            begun, has_sample = begun + part, has_sample or isinstance(piece, Sample)


class _FailedError(Exception):
    """Its argument is the Failure that the run has met."""


class _JumpError(Exception):
    """Its argument is "break" or "continue"."""


class Run:
    """One rendering of a template.

    In the first rendering a lookup gives the empty answer that it really gives then. That rendering
    can fail, but its output is thrown away if it looks anything up.
    """

    def __init__(
        self,
        template: Template,
        environment: Environment,
        is_first: bool = False,
        error_on_missing_key: bool = False,
    ) -> None:
        self._is_first, self._is_strict = is_first, error_on_missing_key
        self._bodies, self._environment = template.tree.bodies, environment
        self._version, self._reassigned = template.version, template.tree.reassigned
        self._faults = {failure.offset: failure for failure in template.trace.failures}
        self._calls = {call.offset: call for call in template.trace.calls}
        called = (call.function for call in template.trace.calls)
        self._follows_content = _CHANGE_IN_PLACE.isdisjoint(called)
        self._variables: list[list[Any]] = [["$", NOTHING]]  # each name, and its value
        self._steps = self._written = self._depth = 0
        # A value that comes from an empty answer has an origin, by which this has the lookup.
        self._lookups: dict[Origin | None, Call | None] = {}
        self._chose_branch: Origin | None = None  # such a value, in the current top-level node
        self.pieces: list[tuple[int, str]] = []
        self.files: dict[int, str] = {}  # the path that each call of `file` is given, by offset
        self.failure: Failure | None = None
        variables = self._variables
        for node in self._bodies[MAIN]:
            self._chose_branch = None
            try:
                self._body((node,), NOTHING)
            except _FailedError as error:
                self.failure = error.args[0]
                return
            except (UnknownError, RecursionError):
                self.pieces.append((GAP, ""))
                if self._steps > _MOST_STEPS:
                    return
                self._variables, self._depth = variables, 0
                self._forget_what_may_have_changed(node)

    def _forget_what_may_have_changed(self, unfinished: Node) -> None:
        """Every rendering goes on after a node that this run could not finish."""
        may_declare = isinstance(unfinished, Action | Include)
        self._variables[:] = (
            [name, value]
            for name, value in (() if may_declare else self._variables)
            if name not in self._reassigned and value.kind is not Kind.LOOP
        )
        self._steps += len(self._variables) // 100

    def _body(self, body: Body, dot: Value) -> None:
        for node in body:
            if isinstance(node, Text):
                self._write_text(node)
            elif isinstance(node, Action):
                self._action(node, dot)
            elif isinstance(node, Choice | Range):
                variables, outer = self._variables, len(self._variables)
                try:
                    self._choice(node, dot) if isinstance(node, Choice) else self._range(node, dot)
                finally:
                    del variables[outer:]
            elif isinstance(node, Include):
                self._include(node, dot)
            else:
                raise _JumpError(node.keyword)

    def _step(self) -> None:
        stop_if_cancelled()
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise UnknownError

    def _refuse(self, offset: int, refusal: Refusal | None, *values: Value) -> None:
        """Ends the run if there is a refusal of these values."""
        if refusal:
            origin = None if offset in self._faults else _origin_of(values)
            lookup = self._lookups.get(origin or self._chose_branch)
            fix = refusal.fix if lookup is None else ANSWERS_COME_LATER
            raise _FailedError(Failure(offset, refusal.message, fix, True, lookup))

    def _meet_traced_fault(self, offset: int) -> None:
        """For what fails whatever the values are, such as arguments that no function takes."""
        if fault := self._faults.get(offset):
            self._refuse(offset, Refusal(fault.message, fault.fix))

    def _action(self, node: Action, dot: Value) -> None:
        value = self._pipeline(node.pipeline, dot)
        if node.pipeline.variables:
            return
        self._refuse(node.offset, checks.wrong_output(value.kind))
        if isinstance(text := value.constant, str | int):
            self._write(node.offset, text if isinstance(text, str) else written(text))
        else:
            self._write(GAP, "")

    def _write(self, offset: int, text: str) -> None:
        self._written += len(text) + 1
        if self._written > _MOST_WRITTEN:
            raise UnknownError
        self.pieces.append((offset, text))

    def _write_text(self, node: Text) -> None:
        offset = node.offset
        for line in node.text[: _MOST_WRITTEN + 1].splitlines(keepends=True):
            self._write(offset, line)
            offset += len(line)

    def _truth(self, value: Value) -> bool:
        if value.truth is None and not value.awaited:
            raise UnknownError
        self._chose_branch = value.origin or self._chose_branch
        return value.truth is not False

    def _choice(self, node: Choice, dot: Value) -> None:
        for arm in node.arms:
            if self._truth(value := self._pipeline(arm.condition, dot)):
                return self._body(arm.body, value if node.keyword == "with" else dot)
        return self._body(node.otherwise, dot)

    def _range(self, node: Range, dot: Value) -> None:
        names = node.pipeline.variables
        whole = self._pipeline(node.pipeline._replace(variables=()), dot)
        self._refuse(node.offset, checks.wrong_range(whole.kind, len(names), self._version), whole)
        if node.pipeline.assigns or (whole.kind is Kind.LOOP and len(names) > 1):
            raise UnknownError
        self._chose_branch = whole.origin or self._chose_branch
        outer, is_empty = len(self._variables), True
        for pair in _pairs(whole):
            self._step()
            is_empty = False
            self._variables[outer:] = map(list, zip(names[::-1], pair[::-1], strict=False))
            try:
                self._body(node.body, pair[1])
            except _JumpError as jump:
                if jump.args[0] == "break":
                    break
        if is_empty:
            self._variables += ([name, whole] for name in names)
            self._body(node.otherwise, dot)

    def _include(self, node: Include, dot: Value) -> None:
        data = self._pipeline(node.pipeline, dot) if node.pipeline else NOTHING
        self._step()
        if node.name not in self._bodies:
            self._meet_traced_fault(node.offset)
        if self._depth == _DEEPEST or node.name not in self._bodies:
            raise UnknownError
        outer, self._variables = self._variables, [["$", data]]
        self._depth += 1
        self._body(self._bodies[node.name], data)
        self._depth -= 1
        self._variables = outer

    def _pipeline(self, pipeline: Pipeline, dot: Value) -> Value:
        piped: list[Value] = []
        for command in pipeline.commands:
            piped = [self._command(command, piped, dot)]
        for name in pipeline.variables:
            if pipeline.assigns:
                self._variable(name)[1] = piped[0]
            else:
                self._variables.append([name, piped[0]])
        return piped[0]

    def _variable(self, name: str) -> list[Any]:
        for variable in self._variables[::-1]:
            if variable[0] == name:
                return variable
        raise UnknownError

    def _command(self, command: Command, piped: list[Value], dot: Value) -> Value:
        head, rest = command[0], command[1:]
        if isinstance(head, Function) and not head.fields:
            return self._call(head, rest, piped, dot)
        if isinstance(head, Literal) or not head.fields:
            if rest or piped or (isinstance(head, Literal) and head.value is None):
                self._meet_traced_fault(head.offset)
                raise UnknownError
        elif rest or piped:
            # A method of nothing is skipped together with its arguments.
            if self._receiver(head, dot).kind is not Kind.SCRATCH or len(head.fields) > 1:
                raise UnknownError
            self._meet_traced_fault(head.offset)
            for operand in rest:
                self._operand(operand, dot)
            return UNKNOWN
        return self._operand(head, dot)

    def _operand(self, operand: Operand, dot: Value) -> Value:
        self._step()
        if isinstance(operand, Literal):
            return constant(operand.value)
        value = self._receiver(operand, dot)
        for count, name in enumerate(operand.fields):
            if value.kind is Kind.NOTHING and not (count or self._is_strict):
                return value
            value = self._field(operand.offset, value, name)
        return value

    def _receiver(self, operand: Dot | Variable | Function | Parentheses, dot: Value) -> Value:
        if isinstance(operand, Dot):
            return dot
        if isinstance(operand, Variable):
            value: Value = self._variable(operand.name)[1]
            return value
        if isinstance(operand, Function):
            return self._call(operand, (), [], dot)
        return self._pipeline(operand.pipeline, dot)

    def _field(self, offset: int, whole: Value, name: str) -> Value:
        found = checks.field(whole.kind, (name,))
        if isinstance(found, Refusal):
            self._refuse(offset, found, whole)
        if whole.kind not in MAPS or whole.content is None or name in FIELDS.get(whole.kind, ()):
            return Value(found) if isinstance(found, Kind) else UNKNOWN
        if self._is_strict and name not in whole.content:
            message = f"{named('field', f'.{name}')} is missing, and error_on_missing_key is set"
            self._refuse(offset, Refusal(message), whole)
        return whole.at(constant(name))._replace(origin=whole.origin)

    def _call(
        self, head: Function, operands: Sequence[Operand], piped: list[Value], dot: Value
    ) -> Value:
        self._step()
        name, arguments = head.name, []
        for operand in operands:
            arguments.append(self._operand(operand, dot))
            is_last = len(arguments) == len(operands) + len(piped)
            if name in ("and", "or") and (is_last or self._truth(arguments[-1]) == (name == "or")):
                return arguments[-1]
        arguments += piped
        refusal = checks.wrong_call(name, operands, arguments, self._version)
        self._refuse(head.offset, refusal, *arguments)
        if name in ("and", "or"):
            return arguments[-1]
        result = Value(functions_of(self._version)[name].result)
        result = Value(fold(name, arguments, result).kind)
        if name in LOOKUPS:
            return self._looked_up(head, arguments, result)
        with suppress(UnknownError):
            result = _computed(name, arguments, result.kind)
        if not self._follows_content and (result.content or result.kind is Kind.DICT):
            result = Value(result.kind)
        return result._replace(origin=_origin_of(arguments))

    def _looked_up(self, head: Function, arguments: list[Value], result: Value) -> Value:
        name, source = head.name, LOOKUPS[head.name].source
        if source is Source.ENV:
            with suppress(UnknownError):
                return self._env(name, *arguments)
            return result
        if source is Source.FILE and type(path := arguments[0].constant) is str:
            self.files[head.offset] = path
        if not self._is_first:
            return result._replace(awaited=is_awaited(name, arguments))
        empty = arguments[1] if name == "keyOrDefault" else _empty_answer(result.kind)
        if name == "nomadVar" and holds(catalogue.UNREAD_VARIABLE_IS_NIL, self._version):
            empty = empty._replace(kind=Kind.UNREAD_VARIABLE)
        self._lookups[origin := Origin()] = self._calls.get(head.offset)
        return empty._replace(origin=origin)

    def _env(self, function: str, name: Value, default: Value | None = None) -> Value:
        if type(name.constant) is not str:
            raise UnknownError
        value = self._environment(name.constant)
        if not value and function == "mustEnv":
            raise UnknownError  # the client's own environment is asked next
        return (default or constant("")) if value is None else constant(value)


def _origin_of(values: Sequence[Value]) -> Origin | None:
    return next((one.origin for one in values if one.origin), None)


def _empty_answer(kind: Kind) -> Value:
    if kind in ELEMENTS:
        return Value(kind, content=[] if kind in LISTS else {})
    return {Kind.STRING: constant(""), Kind.BOOL: constant(False)}.get(kind, NOTHING)


def _pairs(whole: Value) -> Iterator[tuple[Value, Value]]:
    """The position or key of each element that `range` goes through, and the element."""
    if whole.kind is Kind.NOTHING:
        return
    if whole.content is None:
        raise UnknownError
    is_map = isinstance(whole.content, dict)
    for key, element in sorted(whole.content.items()) if is_map else enumerate(whole.content):
        yield constant(key), of_content(element, ELEMENTS[whole.kind])


def _computed(name: str, arguments: list[Value], kind: Kind) -> Value:
    """What a function gives, whose result is of that kind. Raises UnknownError."""
    if name == "index":
        return functools.reduce(Value.at, arguments)
    plain = [one.constant if one.content is None else one.content for one in arguments]
    for value, argument in zip(plain, arguments, strict=True):
        if value is None and argument.kind is not Kind.NOTHING:
            raise UnknownError
    result = apply(name, plain)
    if kind is Kind.LOOP:
        return Value(kind, content=result)
    # A function such as `sprig_default` hands on one of its arguments, which keeps its kind.
    handed_on = (one for one in arguments if kind is Kind.ANY and one.content is not None)
    return next((one for one in handed_on if one.content is result), of_content(result, kind))
