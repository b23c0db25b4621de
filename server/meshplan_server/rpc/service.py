"""Serves the planner's methods, each with the same authentication, limits, log and metrics."""

from __future__ import annotations

import itertools
import os
import re
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from types import TracebackType
from typing import Any, Self

import grpc
from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError

from meshplan import InvalidInputError
from meshplan.v1 import plan_service_pb2
from meshplan_server.base.cancellation import Cancelled, is_cancelled
from meshplan_server.base.problems import bad_input
from meshplan_server.rpc import statuses
from meshplan_server.rpc.access import Access
from meshplan_server.rpc.counters import Counters
from meshplan_server.rpc.logs import Log
from meshplan_server.rpc.slots import Hold, RefusedError, Slots
from meshplan_server.rpc.turns import CALLS_COMPUTING, Turn

SERVICE = plan_service_pb2.DESCRIPTOR.services_by_name["PlanService"]
NEEDS_TOKEN = "this server needs a valid bearer token"
Methods = Mapping[str, Callable[[Any], Any]]

_REQUEST_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII)
_LEVELS = {"INTERNAL": "error", "UNAUTHENTICATED": "warning", "RESOURCE_EXHAUSTED": "warning"}
# A client's own timer can cancel the call just before the server's copy of the deadline.
_DEADLINE_SLACK_SECONDS = 0.05


class Service:
    def __init__(
        self, methods: Methods, access: Access, slots: Slots, counters: Counters, log: Log
    ) -> None:
        self.access, self.slots, self.counters, self.log = access, slots, counters, log
        self.free_turns = threading.Semaphore(CALLS_COMPUTING)
        self.request_ids = map(f"{os.urandom(6).hex()}-{{}}".format, itertools.count(1))
        self.handlers = {one.name: self._handler(one, methods[one.name]) for one in SERVICE.methods}

    def _handler(
        self, descriptor: MethodDescriptor, method: Callable[[Any], Any]
    ) -> grpc.RpcMethodHandler[Any, Any]:
        name, request_type = descriptor.name, message_factory.GetMessageClass(descriptor.input_type)

        def decode(data: bytes) -> Any:
            try:
                return request_type.FromString(data)
            except DecodeError:
                cause = f"the message is not a {request_type.__name__}, or is nested too deeply"
                raise bad_input("request", "malformed-request", cause) from None

        def unary(messages: Iterator[bytes], context: grpc.ServicerContext) -> Any:
            with _Call(self, name, context) as call:
                call.admit()
                if (data := next(call.received(messages), None)) is None:
                    raise RefusedError("CANCELLED", "the call ended with no request")
                return method(decode(data)).SerializeToString(deterministic=True)

        def streaming(messages: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[Any]:
            with _Call(self, name, context) as call:
                call.admit()
                for reply in method(map(decode, call.received(messages))):
                    data = reply.SerializeToString(deterministic=True)
                    call.turn.give_back()
                    call.hold.idle()
                    yield data
                    call.hold.busy()
                    call.turn.take()

        if descriptor.server_streaming:
            return grpc.stream_stream_rpc_method_handler(streaming)
        # The same on the wire as a unary handler, but it can refuse a call before reading it.
        return grpc.stream_unary_rpc_method_handler(unary)


class _Call:
    """Admits one call, and on the way out counts it, logs it and sets its status."""

    def __init__(self, service: Service, method: str, context: grpc.ServicerContext) -> None:
        self._started = time.perf_counter()
        self._service, self._method, self._context = service, method, context
        self._headers: dict[str, Any] = dict(context.invocation_metadata())
        given = self._headers.get("x-request-id")
        self._id = given if given and _REQUEST_ID.fullmatch(given) else next(service.request_ids)
        self._peer = context.peer()  # gRPC forgets it once the call is cancelled
        self._admitted = False
        self._request_bytes = 0
        self.hold = Hold(context)
        self._has_ended = threading.Event()
        self.turn = Turn(service.free_turns)

    def __enter__(self) -> Self:
        is_cancelled.set(self._has_ended.is_set)  # gRPC runs each call in a context of its own
        return self

    def admit(self) -> None:
        service = self._service
        if not service.access.accepts(self._headers.get("authorization", "")):
            raise RefusedError("UNAUTHENTICATED", NEEDS_TOKEN)
        service.slots.take(self.hold)
        service.counters.admit()
        self._admitted = True
        if not self._context.add_callback(self._ended):
            self._ended()

    def received(self, messages: Iterator[bytes]) -> Iterator[bytes]:
        """Yields the caller's messages. The call has a turn unless it is waiting for one."""
        self.turn.give_back()
        for data in self.hold.received(messages):
            self._request_bytes += len(data)
            self.turn.take()
            yield data
            self.turn.give_back()
        self.turn.take()

    def _ended(self) -> None:
        """gRPC calls this on completion, on cancellation, at the deadline and at shutdown."""
        self._service.slots.open.discard(self.hold)
        self._has_ended.set()

    def __exit__(self, _: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self.turn.give_back()
        self._service.slots.give_back(self.hold)
        self.hold.idle()  # until the caller has read the reply
        code, message, fault = "OK", "", {}
        trailers: tuple[tuple[str, str | bytes], ...] = (("x-request-id", self._id),)
        if self.hold.dismissal:
            code, message = self.hold.dismissal
        elif error is None:
            pass
        elif isinstance(error, InvalidInputError):
            status = statuses.invalid_argument(error)
            code, message = status.code.name, status.details
            trailers += status.trailing_metadata
        elif isinstance(error, RefusedError):
            code, message = error.args
        elif isinstance(error, Cancelled | GeneratorExit):
            is_late = self._context.time_remaining() < _DEADLINE_SLACK_SECONDS
            code = "DEADLINE_EXCEEDED" if is_late else "CANCELLED"
        else:
            code, message = "INTERNAL", f"meshplan failed on request {self._id}; this is a bug"
            # The exception's text may quote the job, so only its type and place are logged.
            fault = {"fault": type(error).__name__, "at": _places(trace)}

        seconds = time.perf_counter() - self._started
        self._service.counters.record(self._method, code, seconds, admitted=self._admitted)
        self._service.log.write(
            _LEVELS.get(code, "info"),
            "call",
            request_id=self._id,
            method=self._method,
            code=code,
            ms=round(seconds * 1000, 2),
            request_bytes=self._request_bytes,
            peer=self._peer,
            **fault,
        )
        self._context.set_trailing_metadata(trailers)
        if error is not None and not isinstance(error, GeneratorExit):
            self._context.abort(grpc.StatusCode[code], message)


def _places(trace: TracebackType | None) -> list[str]:
    frames = list(traceback.walk_tb(trace))[-5:]
    return [f"{frame.f_globals.get('__name__')}:{line}" for frame, line in frames]
