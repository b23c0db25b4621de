"""The one path of a call, over gRPC or HTTP: authentication, limits, turns, log and metrics."""

import itertools
import os
import re
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from meshplan import InvalidInputError, ServiceError
from meshplan.v1 import plan_service_pb2
from meshplan_server.base.cancellation import Cancelled, is_cancelled
from meshplan_server.rpc import statuses
from meshplan_server.rpc.access import Access
from meshplan_server.rpc.counters import CODES, Counters
from meshplan_server.rpc.encodings import Encoding
from meshplan_server.rpc.logs import Log
from meshplan_server.rpc.settings import Settings
from meshplan_server.rpc.shares import circles_of
from meshplan_server.rpc.slots import Hold, Slots
from meshplan_server.rpc.statuses import Status
from meshplan_server.rpc.turns import Turn, Turns
from meshplan_server.rpc.wire import Wire

SERVICE = plan_service_pb2.DESCRIPTOR.services_by_name["PlanService"]
NEEDS_TOKEN = "this server needs a valid bearer token"
REQUEST_ID = "x-request-id"
Methods = Mapping[str, Callable[[Any], Any]]

_PLAIN_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII)
_LEVELS = {
    "INTERNAL": "error",
    **dict.fromkeys(("UNAUTHENTICATED", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED"), "warning"),
}


class Service:
    """What the calls of one worker share."""

    def __init__(
        self, methods: Methods, settings: Settings, access: Access, counters: Counters, log: Log
    ) -> None:
        self.methods, self.settings, self.access = methods, settings, access
        self.counters, self.log = counters, log
        self.slots, self.turns = Slots(settings.max_calls, settings), Turns()
        self.request_ids = map(f"{os.urandom(6).hex()}-{{}}".format, itertools.count(1))

    def too_large(self) -> ServiceError:
        limit = f"--max-message-mib of {self.settings.max_message_mib}"
        return ServiceError(
            "RESOURCE_EXHAUSTED", f"the request is larger than the server's {limit}"
        )


class Call:
    """One call. Its protocol admits it, sends its replies, and finishes it with a status.

    The protocol also calls `ended`, as soon as nobody waits for the call any more.
    """

    def __init__(self, service: Service, method: MethodDescriptor, wire: Wire) -> None:
        self._started = time.perf_counter()
        self._service, self._method, self._wire = service, method, wire
        given = wire.last_value_of(REQUEST_ID)
        self.id = given if _PLAIN_ID.fullmatch(given) else next(service.request_ids)
        self._admitted = False
        self._request_bytes = 0
        self.hold = Hold(circles_of(wire, service.access), wire.cut)
        self._turn = Turn(service.turns, self.hold.circles)
        self._has_ended = threading.Event()

    def admit(self) -> None:
        """Takes a slot before the request is read, or raises ServiceError. It never waits."""
        service = self._service
        if not service.access.accepts(self._wire.last_value_of("authorization")):
            raise ServiceError("UNAUTHENTICATED", NEEDS_TOKEN)
        service.slots.take(self.hold)
        service.counters.admit()
        self._admitted = True

    def replies(self, messages: Iterator[bytes], encoding: Encoding) -> Iterator[bytes]:
        """Computes the replies. Iterate in a context that is the call's own, as gRPC does."""
        is_cancelled.set(self._has_ended.is_set)
        method, requests = self._service.methods[self._method.name], self._read(messages, encoding)
        if self._method.server_streaming:
            replies = method(requests)
        elif (request := next(requests, None)) is None:
            raise ServiceError("CANCELLED", "the call ended with no request")
        else:
            replies = iter([method(request)])
        for data in encoding.encode(replies):
            self._turn.give_back()
            self.hold.idle()
            yield data
            if self._method.server_streaming:
                self.hold.busy()
                self._turn.take()

    def _read(self, messages: Iterator[bytes], encoding: Encoding) -> Iterator[Message]:
        """Yields the caller's requests. The call has a turn unless it is waiting for one."""
        kind = message_factory.GetMessageClass(self._method.input_type)
        self._turn.give_back()
        for data in self.hold.received(messages):
            self._request_bytes += len(data)
            if len(data) > self._service.settings.max_message_bytes:
                raise self._service.too_large()
            self._turn.take()
            for request in encoding.decode(data, kind):
                yield request
                self._turn.give_back()  # so that other calls pass a long fleet
                self._turn.take()
            self._turn.give_back()
        self._turn.take()

    def ended(self) -> None:
        """Notes that the reply was sent, or that the call was cancelled. Any work then stops."""
        self._service.slots.open.discard(self.hold)
        self._has_ended.set()

    def status_after(self, error: BaseException | None) -> Status:
        if self.hold.dismissal:
            return Status(*self.hold.dismissal)
        if error is None:
            return Status("OK")
        if isinstance(error, InvalidInputError):
            return statuses.invalid_argument(error)
        if isinstance(error, ServiceError) and error.code in CODES:
            return statuses.refusal(error.code, error.message)
        if isinstance(error, Cancelled):
            return Status("CANCELLED")
        message = f"meshplan failed on request {self.id}; this is a bug"
        return Status("INTERNAL", message, fault=error)

    def finish(self, status: Status) -> None:
        """Frees the slot once the work has stopped, and counts and logs the call."""
        service, seconds = self._service, time.perf_counter() - self._started
        self._turn.give_back()
        service.slots.give_back(self.hold)
        self.hold.idle()  # until the caller has read the reply
        service.counters.record(self._method.name, status.code, seconds, admitted=self._admitted)
        service.log.write(
            _LEVELS.get(status.code, "info"),
            "call",
            request_id=self.id,
            method=self._method.name,
            code=status.code,
            ms=round(seconds * 1000, 2),
            request_bytes=self._request_bytes,
            peer=self._wire.peer,
            protocol=self._wire.protocol,
            **(_type_and_place(status.fault) if status.fault else {}),
        )


def _type_and_place(fault: BaseException) -> dict[str, object]:
    """All that may be logged of an exception, since its text may quote the job."""
    frames = list(traceback.walk_tb(fault.__traceback__))[-5:]
    places = [f"{frame.f_globals.get('__name__')}:{line}" for frame, line in frames]
    return {"fault": type(fault).__name__, "at": places}
