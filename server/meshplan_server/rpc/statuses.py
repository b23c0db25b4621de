"""Turns bad input into a status that every client can receive."""

import grpc
from google.rpc import code_pb2, status_pb2  # type: ignore[import-untyped]
from grpc_status import rpc_status

from meshplan import InvalidInputError
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, Diagnostic, InvalidInput

# A status travels in headers, in base64, and clients refuse 8 KiB of those by default.
_DETAIL_BYTES, _TEXT_BYTES = 4400, 300


def invalid_argument(error: InvalidInputError) -> grpc.Status:
    detail = InvalidInput(omitted=error.omitted)
    ordered = sorted(error.diagnostics, key=lambda one: one.severity != SEVERITY_ERROR)
    for diagnostic in ordered:
        detail.diagnostics.append(_shortened(diagnostic))
        if detail.ByteSize() > _DETAIL_BYTES:
            del detail.diagnostics[-1]
            break
    detail.omitted += len(ordered) - len(detail.diagnostics)
    status = status_pb2.Status(code=code_pb2.INVALID_ARGUMENT, message=_cut(str(error)))
    status.details.add().Pack(detail)
    return rpc_status.to_status(status)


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


def _cut(text: str) -> str:
    data = text.encode()
    return text if len(data) <= _TEXT_BYTES else data[:_TEXT_BYTES].decode(errors="ignore") + "..."
