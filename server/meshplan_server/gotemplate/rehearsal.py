"""Runs a template with true values, and passes over what needs one that only the cluster knows.

The trace covers every way through a template, and so must often say "may". What this run meets is
certain. It never shows that a template is sound.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from ..base.cancellation import stop_if_cancelled
from ..nomad.versions import holds
from . import catalogue
from .env_lines import read_line
from .folding import RefusedError
from .known_functions import ARITHMETIC, PARSERS, Sample, UnknownError, apply, truth, written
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
    Operand,
    Pipeline,
    Range,
    Text,
    Variable,
)
from .records import Failure
from .template import Template

# A variable's value, or None if it is not set. Raises UnknownError.
Environment: TypeAlias = Callable[[str], str | None]

_MOST_STEPS = 5_000
_MOST_WRITTEN = 200_000
_DEEPEST = 40
_NOTHING = object()
# The instances of a service in the first rendering. There are none yet, but only `index` is held
# to that. Whatever else uses the list is passed over, and left to the trace.
_NOT_YET_LISTED = object()
_LIST_INSTANCES = ("service", "connect", "nomadService")
GAP = -1  # in place of an offset: output that is not known
# The trace cannot check what goes into these, or what comes out.
_NOT_TRACED = frozenset(
    (*ARITHMETIC, *PARSERS, "index", "and", "or", "sprig_default", "sprig_ternary")
)
_LIST_COMES_LATER = (
    'test the list with "with" or "if", or use "range"; Nomad first renders with no instances,'
    " even if the service has some"
)
_DEFAULT_COMES_FIRST = (
    'correct it; Nomad first renders with the default of "keyOrDefault", even if the key exists'
)


def failure(template: Template, environment: Environment) -> Failure | None:
    """The first failure of the first rendering, which Nomad makes before it looks anything up."""
    trace = template.trace
    if not trace.failures and all(call.function not in _NOT_TRACED for call in trace.calls):
        return None
    return Run(template, environment, is_first=True).failure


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
    def __init__(
        self, template: Template, environment: Environment, is_first: bool = False
    ) -> None:
        """The first rendering can fail, but its output is thrown away if it looks anything up."""
        self._is_first, self._took_a_default = is_first, False
        self.pieces: list[tuple[int, str]] = []
        self._bodies, self._environment = template.tree.bodies, environment
        self._faults = {failure.offset: failure for failure in template.trace.failures}
        self._variables: list[list[Any]] = [["$", _NOTHING]]
        self._steps = self._written = self._depth = 0
        self.failure: Failure | None = None
        for node in self._bodies[MAIN]:
            try:
                self._body((node,), _NOTHING)
            except _FailedError as error:
                met = error.args[0]
                fix = met.fix or (_DEFAULT_COMES_FIRST if self._took_a_default else "")
                self.failure = met._replace(fix=fix, certain=True)
                return
            except (UnknownError, RecursionError):
                # Every rendering goes on from here, but may have assigned to any variable.
                self.pieces.append((GAP, ""))
                self._variables, self._depth = [], 0

    def _body(self, body: Body, dot: Any) -> None:
        for node in body:
            if isinstance(node, Text):
                self._write_text(node)
            elif isinstance(node, Action):
                value = self._pipeline(node.pipeline, dot)
                if not node.pipeline.variables:
                    self._write(node.offset, value if isinstance(value, str) else written(value))
            elif isinstance(node, Choice | Range):
                outer = len(self._variables)
                try:
                    self._choice(node, dot) if isinstance(node, Choice) else self._range(node, dot)
                finally:
                    del self._variables[outer:]
            elif isinstance(node, Include):
                self._include(node, dot)
            else:
                raise _JumpError(node.keyword)

    def _reach(self, offset: int) -> None:
        stop_if_cancelled()
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise UnknownError
        if fault := self._faults.get(offset):
            # A fault in a named template may hold for only some of the data that it is given.
            raise UnknownError if self._depth else _FailedError(fault)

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

    def _choice(self, node: Choice, dot: Any) -> None:
        for arm in node.arms:
            if truth(value := self._pipeline(arm.condition, dot)):
                return self._body(arm.body, value if node.keyword == "with" else dot)
        return self._body(node.otherwise, dot)

    def _range(self, node: Range, dot: Any) -> None:
        names = node.pipeline.variables
        items = self._pipeline(node.pipeline._replace(variables=()), dot)
        self._reach(node.offset)
        if isinstance(items, str | bool):
            message = '"range" cannot loop over a single value'
            raise _FailedError(Failure(node.offset, message, 'make a list with "split"', True))
        is_channel = isinstance(items, Iterator) and len(names) < 2
        if node.pipeline.assigns or not (is_channel or isinstance(items, list)):
            raise UnknownError
        outer, is_empty = len(self._variables), True
        for pair in enumerate(items):
            self._reach(node.offset)
            is_empty = False
            self._variables[outer:] = map(list, zip(names[::-1], pair[::-1], strict=False))
            try:
                self._body(node.body, pair[1])
            except _JumpError as jump:
                if jump.args[0] == "break":
                    break
        if is_empty:
            self._variables += ([name, items] for name in names)
            self._body(node.otherwise, dot)

    def _include(self, node: Include, dot: Any) -> None:
        data = self._pipeline(node.pipeline, dot) if node.pipeline else _NOTHING
        self._reach(node.offset)
        if self._depth == _DEEPEST or node.name not in self._bodies:
            raise UnknownError
        outer, self._variables = self._variables, [["$", data]]
        self._depth += 1
        self._body(self._bodies[node.name], data)
        self._depth -= 1
        self._variables = outer

    def _pipeline(self, pipeline: Pipeline, dot: Any) -> Any:
        piped: list[Any] = []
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

    def _command(self, command: Command, piped: list[Any], dot: Any) -> Any:
        head = command[0]
        if isinstance(head, Function):
            return self._call(head, command[1:], piped, dot)
        value = self._operand(head, dot)
        if command[1:] or piped:
            raise UnknownError
        return value

    def _operand(self, operand: Operand, dot: Any) -> Any:
        if isinstance(operand, Function):
            return self._call(operand, (), [], dot)
        self._reach(operand.offset)
        if isinstance(operand, Literal):
            return operand.value
        if isinstance(operand, Dot):
            value = dot
        elif isinstance(operand, Variable):
            value = self._variable(operand.name)[1]
        else:
            value = self._pipeline(operand.pipeline, dot)
        if operand.fields:
            raise UnknownError
        return value

    def _call(self, head: Function, operands: Sequence[Operand], piped: list[Any], dot: Any) -> Any:
        self._reach(head.offset)
        if head.fields:
            raise UnknownError
        arguments = []
        for operand in operands:
            arguments.append(self._operand(operand, dot))
            if head.name in ("and", "or") and truth(arguments[-1]) == (head.name == "or"):
                return arguments[-1]
        arguments += piped
        if head.name in ("and", "or"):
            return arguments[-1]
        if head.name in ("env", "envOrDefault"):
            return self._env(*arguments)
        if head.name == "keyOrDefault" and self._is_first:
            self._took_a_default = True
            return arguments[-1]
        if head.name in _LIST_INSTANCES and self._is_first:
            return _NOT_YET_LISTED
        if head.name == "index" and arguments[1:] and arguments[0] is _NOT_YET_LISTED:
            message = '"index" is given a list of instances that is still empty'
            raise _FailedError(Failure(head.offset, message, _LIST_COMES_LATER, True))
        try:
            return apply(head.name, arguments)
        except RefusedError as refusal:
            raise _FailedError(Failure(head.offset, str(refusal), "", True)) from None

    def _env(self, name: Any, default: Any = "") -> Any:
        if type(name) is not str:
            raise UnknownError
        value = self._environment(name)
        return default if value is None else value
