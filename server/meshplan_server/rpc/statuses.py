"""How a call ends, in a form that every client can receive."""

from typing import NamedTuple

from meshplan import InvalidInputError
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, Diagnostic, InvalidInput

# A status travels in headers, in base64, and clients refuse 8 KiB of those by default.
_DETAIL_BYTES, _TEXT_BYTES = 4400, 300
_MESSAGE_BYTES = 2000  # of a status with no detail; each byte may take three in a header


class Status(NamedTuple):
    code: str  # gRPC's name for it
    message: str = ""
    detail: InvalidInput | None = None
    fault: BaseException | None = None  # the bug behind INTERNAL, which is only for the log


def refusal(code: str, message: str) -> Status:
    return Status(code, _cut(message, _MESSAGE_BYTES))


def invalid_argument(error: InvalidInputError) -> Status:
    detail = InvalidInput(omitted=error.omitted)
    ordered = sorted(error.diagnostics, key=lambda one: one.severity != SEVERITY_ERROR)
    for diagnostic in ordered:
        detail.diagnostics.append(_shortened(diagnostic))
        if detail.ByteSize() > _DETAIL_BYTES:
            del detail.diagnostics[-1]
            break
    detail.omitted += len(ordered) - len(detail.diagnostics)
    return Status("INVALID_ARGUMENT", _cut(str(error)), detail)


def _shortened(diagnostic: Diagnostic) -> Diagnostic:
    if diagnostic.ByteSize() <= _DETAIL_BYTES // 2:
        return diagnostic
    short = Diagnostic(
        severity=diagnostic.severity,
        code=diagnostic.code,
        message=_cut(diagnostic.message),
        fix=_cut(diagnostic.fix),
        input=_cut(diagnostic.input),
    )
    if diagnostic.HasField("range"):
        short.range.CopyFrom(diagnostic.range)
        short.range.file = _cut(diagnostic.range.file)
    if diagnostic.HasField("path"):
        short.path.text = _cut(diagnostic.path.text)
    return short


def _cut(text: str, most: int = _TEXT_BYTES) -> str:
    data = text.encode()
    return text if len(data) <= most else data[:most].decode(errors="ignore") + "..."
