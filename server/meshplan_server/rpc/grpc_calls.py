"""Carries the service's calls over gRPC."""

from __future__ import annotations

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.rpc import status_pb2  # type: ignore[import-untyped]
from grpc_status import rpc_status

from meshplan import ServiceError
from meshplan_server.base.cancellation import Cancelled
from meshplan_server.rpc.encodings import BINARY
from meshplan_server.rpc.service import REQUEST_ID, SERVICE, Call, Service
from meshplan_server.rpc.statuses import Status
from meshplan_server.rpc.wire import Wire

_T = TypeVar("_T")
# A client's own timer can cancel the call just before the server's copy of the deadline.
_DEADLINE_SLACK_SECONDS = 0.05


def handlers(service: Service) -> dict[str, grpc.RpcMethodHandler[Any, Any]]:
    return {method.name: _handler(service, method) for method in SERVICE.methods}


def _handler(service: Service, method: MethodDescriptor) -> grpc.RpcMethodHandler[Any, Any]:
    def unary(messages: Iterator[bytes], context: grpc.ServicerContext) -> Any:
        with _served(service, method, context) as call:
            return next(call.replies(until_cancelled(messages), BINARY))

    def streaming(messages: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[Any]:
        with _served(service, method, context) as call:
            yield from call.replies(until_cancelled(messages), BINARY)

    if method.server_streaming:
        return grpc.stream_stream_rpc_method_handler(streaming)
    # The same on the wire as a unary handler, but it can refuse a call before reading it.
    return grpc.stream_unary_rpc_method_handler(unary)


@contextmanager
def _served(
    service: Service, method: MethodDescriptor, context: grpc.ServicerContext
) -> Iterator[Call]:
    """Admits a call, and on the way out finishes it and sets its status."""
    call = Call(service, method, wire_of(context))
    try:
        call.admit()
        # gRPC calls back on completion, on cancellation, at the deadline and at shutdown.
        if not context.add_callback(call.ended):
            call.ended()
        yield call
    except GeneratorExit:  # gRPC has dropped a stream, and takes no status for it
        _finish(call, Cancelled(), context)
    except BaseException as error:
        status = _finish(call, error, context)
        context.abort(grpc.StatusCode[status.code], status.message)
    else:
        _finish(call, None, context)


def _finish(call: Call, error: BaseException | None, context: grpc.ServicerContext) -> Status:
    if isinstance(error, Cancelled) and context.time_remaining() < _DEADLINE_SLACK_SECONDS:
        error = ServiceError("DEADLINE_EXCEEDED", "")
    status = call.status_after(error)
    call.finish(status)
    context.set_trailing_metadata(((REQUEST_ID, call.id), *_detail_trailers(status)))
    return status


def _detail_trailers(status: Status) -> tuple[tuple[str, str | bytes], ...]:
    if status.detail is None:
        return ()
    rich = status_pb2.Status(code=grpc.StatusCode[status.code].value[0], message=status.message)
    rich.details.add().Pack(status.detail)
    return rpc_status.to_status(rich).trailing_metadata


def wire_of(context: grpc.ServicerContext) -> Wire:
    metadata: Any = context.invocation_metadata()
    authentication: Any = context.auth_context()
    pem = b"".join(authentication.get("x509_pem_cert", ()))
    certificate = ssl.PEM_cert_to_DER_cert(pem.decode()) if pem else b""
    return Wire("grpc", metadata, context.peer(), certificate, partial(_cut, context))


def until_cancelled(messages: Iterator[_T]) -> Iterator[_T]:
    try:
        yield from messages
    except grpc.RpcError:
        raise Cancelled from None


def _cut(context: grpc.ServicerContext, code: str, message: str) -> None:
    try:
        # The public `cancel` takes no status, and would leave the caller guessing.
        call = context._rpc_event.call  # type: ignore[attr-defined]
        call.cancel(grpc.StatusCode[code].value[0], message.encode())
    except (AttributeError, TypeError):
        context.cancel()
