"""What a rule is, what it needs, and what it yields."""

from collections.abc import Callable, Iterable, Sequence
from types import UnionType
from typing import Any, Generic, NamedTuple, Self, TypeVar, get_args, get_type_hints

from meshplan.v1.conclusion_pb2 import NotChecked
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING, Severity
from meshplan.v1.plan_pb2 import REMEDY_EDIT_FIRST, REMEDY_UNSPECIFIED, Remedy
from meshplan_server.callers.model import JobKey, Site
from meshplan_server.diff import Difference
from meshplan_server.schema.paths import Path
from meshplan_server.task_start.templates import TemplateFault

# What a rule looks at, such as one group of an update or the mesh.
Subject = TypeVar("Subject")


class Fix(NamedTuple):
    text: str
    command: str = ""
    remedy: Remedy.ValueType = REMEDY_UNSPECIFIED

    def after(self, opening: str) -> Self:
        return self._replace(text=opening + self.text)


class At(NamedTuple):
    """A field of the desired job, or of the current one if the desired job lacks it."""

    path: Path
    in_current: bool = False
    offset: int | None = None  # of a character within the field's text

    @classmethod
    def of(cls, difference: Difference) -> Self:
        return cls(difference.path, difference.new_path is None)


class Concern(NamedTuple):
    """What every rule yields: a finding, before it is given its rule's code."""

    at: At | Site  # a rule about several jobs gives a site, which also names the job
    message: str
    fix: Fix
    details: Sequence[str] = ()
    severity: int = 0  # unset: the rule's usual one
    related_jobs: Sequence[JobKey] = ()
    related_sites: Sequence[Site] = ()
    rests_on: Path | None = None  # the field that must be known, if that is not the one at fault

    @classmethod
    def of(cls, fault: TemplateFault) -> Self:
        at = At(fault.at, offset=fault.offset)
        return cls(
            at,
            fault.message,
            Fix(fault.fix),
            fault.details,
            fault.severity,
            rests_on=fault.rests_on,
        )

    @property
    def field(self) -> At:
        """Where a concern about one job is."""
        assert isinstance(self.at, At)
        return self.at

    @property
    def site(self) -> Site:
        """Where a concern about several jobs is."""
        assert isinstance(self.at, Site)
        return self.at


# Something that a rule needs and a request may lack. Given the rule's subject, it tells what of it
# is missing and bears on the change. `inputs.py` has them all.
Input = Callable[[Subject], Iterable[NotChecked]]


class Rule(NamedTuple, Generic[Subject]):
    """A check with a code. The type of the check's one parameter is the rule's subject.

    A union there makes it a rule about each of those subjects.
    """

    code: str
    severities: tuple[Severity.ValueType, ...]  # the usual one first
    # Its docstring explains the code: one line, and then the details.
    check: Callable[[Subject], Iterable[Concern]]
    inputs: tuple[Input[Subject], ...]
    # Whether its warnings mean that data is lost or that a start fails, as any error does.
    does_harm: bool

    def is_about(self, subject: object) -> bool:
        hints = get_type_hints(self.check).values()
        unions = (get_args(hint) for hint in hints if isinstance(hint, UnionType))
        return subject in hints or any(subject in members for members in unions)

    def remedy(self, severity: int, fix: Fix) -> Remedy.ValueType:
        """What a finding of this rule asks for, unless its fix says that itself."""
        stops = severity == SEVERITY_ERROR or (severity == SEVERITY_WARNING and self.does_harm)
        return fix.remedy or (REMEDY_EDIT_FIRST if stops else REMEDY_UNSPECIFIED)


def rule(
    code: str,
    *severities: Severity.ValueType,
    inputs: Iterable[Input[Any]] = (),
    does_harm: bool = False,
) -> Callable[[Callable[[Subject], Iterable[Concern]]], Rule[Subject]]:
    return lambda check: Rule(code, severities, check, tuple(inputs), does_harm)
