"""Serves health checks and reflection, with slots of their own so that they crowd out no plan."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1 import health
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_reflection.v1alpha import reflection

from meshplan import ServiceError
from meshplan_server.base.cancellation import Cancelled
from meshplan_server.rpc.access import Access
from meshplan_server.rpc.counters import Counters
from meshplan_server.rpc.grpc_calls import until_cancelled, wire_of
from meshplan_server.rpc.service import NEEDS_TOKEN, SERVICE
from meshplan_server.rpc.shares import circles_of
from meshplan_server.rpc.slots import Hold, Slots

# The health of this name says only that the process works. Restarting it would not mend Nomad.
LIVENESS = "liveness"


@contextmanager
def _held(slots: Slots, context: grpc.ServicerContext) -> Iterator[Hold]:
    wire = wire_of(context)
    hold = Hold(circles_of(wire, Access()), wire.cut)  # a token that nobody checks marks no caller
    try:
        slots.take(hold)
        if not context.add_callback(lambda: slots.open.discard(hold)):
            slots.open.discard(hold)
        yield hold
    except ServiceError as error:
        context.abort(grpc.StatusCode[error.code], error.message)
    except Cancelled:
        context.abort(grpc.StatusCode.CANCELLED, "")
    finally:
        hold.idle()
        slots.give_back(hold)


class Health:
    """The standard health service.

    gRPC's own servicer is not used: it waits for a request where no deadline reaches it, and it
    writes to watchers under the lock that every check needs.
    """

    def __init__(self, checks: Slots, watches: Slots, counters: Counters) -> None:
        self._checks, self._watches, self._counters = checks, watches, counters
        self._lock = threading.Lock()
        self._is_ready = self._is_draining = False
        self._watchers: set[threading.Event] = set()
        encode = HealthCheckResponse.SerializeToString
        self.handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            "Check": grpc.stream_unary_rpc_method_handler(self._check, None, encode),
            "Watch": grpc.stream_stream_rpc_method_handler(self._watch, None, encode),
        }

    def say_ready(self, is_ready: bool) -> None:
        self._is_ready = is_ready
        self._announce()

    def say_draining(self) -> None:
        self._is_draining = True
        self._announce()

    def _announce(self) -> None:
        with self._lock:
            self._counters.set(serving=self._is_ready and not self._is_draining)
        for news in self._watchers.copy():
            news.set()

    def _status_of(self, name: str) -> Any:
        if name not in ("", SERVICE.full_name, LIVENESS):
            return HealthCheckResponse.SERVICE_UNKNOWN
        if name == LIVENESS or self._counters.get("serving"):
            return HealthCheckResponse.SERVING
        return HealthCheckResponse.NOT_SERVING

    def _check(self, requests: Iterator[Any], context: grpc.ServicerContext) -> HealthCheckResponse:
        with _held(self._checks, context) as hold:
            status = self._status_of(_name_asked(hold, requests))
            if status == HealthCheckResponse.SERVICE_UNKNOWN:
                raise ServiceError("NOT_FOUND", "")
            return HealthCheckResponse(status=status)

    def _watch(
        self, requests: Iterator[Any], context: grpc.ServicerContext
    ) -> Iterator[HealthCheckResponse]:
        with _held(self._watches, context) as hold:
            name, news = _name_asked(hold, requests), threading.Event()
            hold.may_idle = True
            hold.idle()
            self._watchers.add(news)
            try:
                context.add_callback(news.set)
                said = None
                while context.is_active():
                    status = self._status_of(name)
                    if status != said:
                        yield HealthCheckResponse(status=(said := status))
                    news.wait()
                    news.clear()
            finally:
                self._watchers.discard(news)


def _name_asked(hold: Hold, requests: Iterator[bytes]) -> str:
    if (data := next(hold.received(until_cancelled(requests)), None)) is None:
        raise Cancelled
    try:
        return HealthCheckRequest.FromString(data).service
    except DecodeError:
        raise ServiceError("INVALID_ARGUMENT", "the message is not a HealthCheckRequest") from None


class Reflection(reflection.ReflectionServicer):
    def __init__(self, access: Callable[[], Access], slots: Slots) -> None:
        super().__init__([SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME])
        self._access, self._slots = access, slots

    def ServerReflectionInfo(self, requests: Any, context: Any) -> Iterator[Any]:
        if not self._access().accepts(dict(context.invocation_metadata()).get("authorization", "")):
            context.abort(grpc.StatusCode.UNAUTHENTICATED, NEEDS_TOKEN)
        with _held(self._slots, context) as hold:
            received = hold.received(until_cancelled(requests))
            for reply in super().ServerReflectionInfo(received, context):
                hold.idle()
                yield reply
