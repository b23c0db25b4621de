"""Serves the planner's methods, and turns their failures into statuses."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

import grpc
from google.protobuf import message_factory
from google.rpc import code_pb2, status_pb2  # type: ignore[import-untyped]
from grpc_status import rpc_status

from meshplan import InvalidInputError
from meshplan.v1 import plan_service_pb2
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, Diagnostic, InvalidInput
from meshplan_server import planner

SERVICE = plan_service_pb2.DESCRIPTOR.services_by_name["PlanService"]
# A status travels in a header, and clients refuse headers of 8 KiB and more by default.
_DETAIL_BYTES, _MESSAGE_LENGTH = 4500, 300

_log = logging.getLogger("meshplan")


def handler() -> grpc.GenericRpcHandler:
    methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
        method.name: (
            grpc.stream_stream_rpc_method_handler
            if method.server_streaming
            else grpc.unary_unary_rpc_method_handler
        )(
            (_streamed if method.server_streaming else _guarded)(
                method.name, planner.METHODS[method.name]
            ),
            request_deserializer=message_factory.GetMessageClass(method.input_type).FromString,
            response_serializer=lambda reply: reply.SerializeToString(deterministic=True),
        )
        for method in SERVICE.methods
    }
    return grpc.method_handlers_generic_handler(SERVICE.full_name, methods)


def _guarded(name: str, method: Callable[[Any], Any]) -> Callable[[Any, grpc.ServicerContext], Any]:
    def call(request: Any, context: grpc.ServicerContext) -> Any:
        try:
            return method(request)
        except InvalidInputError as error:
            context.abort_with_status(rpc_status.to_status(_status_of(error)))
        except Exception as error:
            # The exception's text may quote the job, so only its type is logged.
            _log.error("%s failed with %s", name, type(error).__name__)
            context.abort(grpc.StatusCode.INTERNAL, "meshplan failed; this is a bug in it")

    return call


def _streamed(
    name: str, method: Callable[[Any], Any]
) -> Callable[[Any, grpc.ServicerContext], Any]:
    def call(requests: Any, context: grpc.ServicerContext) -> Any:
        replies = iter(_guarded(name, method)(requests, context))
        advance = _guarded(name, lambda _: next(replies, None))
        while (reply := advance(None, context)) is not None:
            yield reply

    return call


def _status_of(error: InvalidInputError) -> status_pb2.Status:
    detail = InvalidInput()
    ordered = sorted(error.diagnostics, key=lambda one: one.severity != SEVERITY_ERROR)
    for diagnostic in map(_shortened, ordered):
        if detail.diagnostics and detail.ByteSize() + diagnostic.ByteSize() > _DETAIL_BYTES:
            detail.omitted = len(ordered) - len(detail.diagnostics)
            break
        detail.diagnostics.append(diagnostic)
    status = status_pb2.Status(code=code_pb2.INVALID_ARGUMENT, message=_cut(str(error)))
    status.details.add().Pack(detail)
    return status


def _shortened(diagnostic: Diagnostic) -> Diagnostic:
    if diagnostic.ByteSize() > _DETAIL_BYTES // 2:
        diagnostic.message, diagnostic.fix = _cut(diagnostic.message), _cut(diagnostic.fix)
        diagnostic.range.file = _cut(diagnostic.range.file)
        diagnostic.ClearField("path")
    return diagnostic


def _cut(text: str) -> str:
    data = text.encode()
    return (
        text
        if len(data) <= _MESSAGE_LENGTH
        else data[:_MESSAGE_LENGTH].decode(errors="ignore") + "..."
    )
