"""The one path of a call, over gRPC or HTTP: authentication, limits, turns, log and metrics."""

from __future__ import annotations

import itertools
import os
import re
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:  # a server without --live never loads the reader
    from meshplan_server.rpc.live import LiveCluster

SERVICE = plan_service_pb2.DESCRIPTOR.services_by_name["PlanService"]
NEEDS_TOKEN = "this server needs a valid bearer token"
REQUEST_ID = "x-request-id"
Methods = Mapping[str, Callable[[Any], Any]]

_PLAIN_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII)
# A proxy or a library may join repeated headers with a comma.
_NOMAD_TOKEN = re.compile(r"(?!.*,)[!-~]+")
_LEVELS = {
    "INTERNAL": "error",
    **dict.fromkeys(("UNAUTHENTICATED", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED"), "warning"),
}


class Service:
    """What the calls of one worker share."""

    def __init__(
        self,
        methods: Methods,
        settings: Settings,
        access: Access,
        counters: Counters,
        log: Log,
        cluster: LiveCluster | None = None,
    ) -> None:
        self.methods, self.settings, self.access = methods, settings, access
        self.counters, self.log, self.cluster = counters, log, cluster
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
        self._nomad_token: str | None = None

    def admit(self) -> None:
        """Takes a slot before the request is read, or raises ServiceError. It never waits."""
        service = self._service
        if not service.access.accepts(self._wire.last_value_of("authorization")):
            raise ServiceError("UNAUTHENTICATED", NEEDS_TOKEN)
        self._nomad_token = _nomad_token_in(self._wire)
        service.slots.take(self.hold)
        service.counters.admit()
        self._admitted = True

    def replies(self, messages: Iterator[bytes], encoding: Encoding) -> Iterator[bytes]:
        """Computes the replies. Iterate in a context that is the call's own, as gRPC does."""
        is_cancelled.set(lambda: self._turn.is_abandoned)
        requests = self._read(messages, encoding)
        if self._method.server_streaming:
            replies = self._answer(requests)
        elif (request := next(requests, None)) is None:
            raise ServiceError("CANCELLED", "the call ended with no request")
        else:
            replies = iter([self._answer(request)])
        for data in encoding.encode(replies):
            self._turn.give_back()
            self.hold.idle()
            yield data
            if self._method.server_streaming:
                self.hold.busy()
                self._turn.take()

    def _answer(self, request: Any) -> Any:
        name = self._method.name
        if cluster := self._service.cluster:
            return cluster.call(name, request, self._nomad_token, self._turn.given_back)
        return self._service.methods[name](request)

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
        self._turn.is_abandoned = True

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


def _nomad_token_in(wire: Wire) -> str | None:
    """None only without the header: a caller whose token got lost must not get the server's."""
    tokens = wire.values_of("x-nomad-token")
    if len(tokens) > 1 or not all(map(_NOMAD_TOKEN.fullmatch, tokens)):
        raise ServiceError(
            "INVALID_ARGUMENT",
            "the header x-nomad-token must hold one token, and be sent once or not at all",
        )
    return tokens[0] if tokens else None


def _type_and_place(fault: BaseException) -> dict[str, object]:
    """All that may be logged of an exception, since its text may quote the job."""
    frames = list(traceback.walk_tb(fault.__traceback__))[-5:]
    places = [f"{frame.f_globals.get('__name__')}:{line}" for frame, line in frames]
    return {"fault": type(fault).__name__, "at": places}
