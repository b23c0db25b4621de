"""What is wrong with a file, a job or a request."""

from collections.abc import Iterable, Sequence
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from meshplan import InvalidInputError
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, Diagnostic, Severity
from meshplan_server.base.source import Span

_Place = TypeVar("_Place", bound=Span | tuple[str | int, ...] | None, covariant=True)


class Problem(NamedTuple, Generic[_Place]):
    """An error or warning. `at` is a span while a file is read, and a path once there is a job."""

    code: str
    at: _Place
    message: str
    fix: str = ""
    severity: Severity.ValueType = SEVERITY_ERROR
    details: Sequence[str] = ()

    @property
    def is_error(self) -> bool:
        return self.severity == SEVERITY_ERROR


FileProblem: TypeAlias = Problem[Span | None]


def bad_input(request_field: str, code: str, message: str, fix: str = "") -> InvalidInputError:
    """The error for a mistake in a field of the request, which has no place in a file."""
    diagnostic = Diagnostic(
        severity=SEVERITY_ERROR, code=code, message=message, fix=fix, input=request_field
    )
    return InvalidInputError([diagnostic])


def has_errors(diagnostics: Iterable[Diagnostic]) -> bool:
    return any(diagnostic.severity == SEVERITY_ERROR for diagnostic in diagnostics)
