"""What a rule is, and what it yields."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING, Severity
from meshplan.v1.plan_pb2 import REMEDY_EDIT_FIRST, REMEDY_UNSPECIFIED, Remedy
from meshplan_server.base.problems import Problem
from meshplan_server.diff import Difference
from meshplan_server.schema.paths import Path

_Check = TypeVar("_Check", bound=Callable[..., object], covariant=True)


class Fix(NamedTuple):
    text: str
    command: str = ""
    remedy: Remedy.ValueType = REMEDY_UNSPECIFIED

    def after(self, opening: str) -> Fix:
        return self._replace(text=opening + self.text)


class At(NamedTuple):
    """A field of the desired job, or of the current one if the desired job lacks it."""

    path: Path
    in_current: bool = False
    offset: int | None = None  # of a character within the field's text

    @classmethod
    def of(cls, difference: Difference) -> At:
        return cls(difference.path, difference.new_path is None)


class Concern(NamedTuple):
    """A finding, before it is given its rule's code and its place in a file."""

    at: At
    message: str
    fix: Fix
    details: Sequence[str] = ()
    severity: int = 0  # unset: the rule's usual one

    @classmethod
    def of(cls, problem: Problem[Path]) -> Concern:
        at, fix = At(problem.at), Fix(problem.fix)
        return cls(at, problem.message, fix, problem.details, problem.severity)


class Rule(NamedTuple, Generic[_Check]):
    """It runs only if `catalog.py` lists it."""

    code: str
    severities: tuple[Severity.ValueType, ...]  # the usual one first
    check: _Check  # its docstring explains the code: one line, and then the details
    # Whether its warnings mean that data is lost or that a start fails, as any error does.
    does_harm: bool = False

    def remedy(self, severity: int, fix: Fix) -> Remedy.ValueType:
        """What a finding of this rule asks for, unless its fix says that itself."""
        stops = severity == SEVERITY_ERROR or (severity == SEVERITY_WARNING and self.does_harm)
        return fix.remedy or (REMEDY_EDIT_FIRST if stops else REMEDY_UNSPECIFIED)


def rule(
    code: str, *severities: Severity.ValueType, does_harm: bool = False
) -> Callable[[_Check], Rule[_Check]]:
    return lambda check: Rule(code, severities, check, does_harm)
