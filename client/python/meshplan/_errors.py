"""The client's exceptions."""

from collections.abc import Iterable

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, Diagnostic


class MeshplanError(Exception):
    """The base of every exception that the client raises for a call."""


class InvalidInputError(MeshplanError):
    """The request cannot be answered. `diagnostics` says where and why, warnings included."""

    def __init__(self, diagnostics: Iterable[Diagnostic], omitted: int = 0) -> None:
        self.diagnostics = list(diagnostics)
        self.omitted = omitted  # how many more there are than fit in a gRPC status
        super().__init__(self.diagnostics, omitted)

    def __str__(self) -> str:
        errors = [one for one in self.diagnostics if one.severity == SEVERITY_ERROR]
        if not errors:
            return "invalid input"
        first, at = errors[0], errors[0].range
        place = f"{at.file}:{at.line}:{at.column}" if at.line else first.path.text or first.input
        more = f" (and {len(errors) - 1} more)" if errors[1:] else ""
        return f"{place}: {first.message}{more}"


class ServiceError(MeshplanError):
    """The call failed for another reason. `code` is gRPC's name for it, such as "UNAVAILABLE"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
