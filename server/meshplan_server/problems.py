"""What is wrong with a request, on its way to becoming diagnostics."""

from collections.abc import Iterable
from typing import NamedTuple

from meshplan import InvalidInputError
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, Diagnostic
from meshplan_server.schema.paths import Path


class Flaw(NamedTuple):
    """A problem with a field of a job. Its position is looked up from the path."""

    code: str
    path: Path
    message: str
    fix: str = ""
    is_error: bool = True


def bad_input(request_field: str, code: str, message: str, fix: str = "") -> InvalidInputError:
    """For a problem that has no place in a file."""
    diagnostic = Diagnostic(
        severity=SEVERITY_ERROR, code=code, message=message, fix=fix, input=request_field
    )
    return InvalidInputError([diagnostic])


def has_errors(diagnostics: Iterable[Diagnostic]) -> bool:
    return any(diagnostic.severity == SEVERITY_ERROR for diagnostic in diagnostics)
