"""Carries the service's calls over HTTP, by the Connect protocol.

connectrpc frames the messages and the statuses, on the event loop. It passes the messages on as
bytes, so that they are decoded as gRPC's are: on a thread, when the call has its turn.
"""

import asyncio
import contextvars
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import suppress
from typing import Any, NamedTuple

from connectrpc.code import Code
from connectrpc.compression.gzip import GzipCompression
from connectrpc.errors import ConnectError
from connectrpc.method import IdempotencyLevel, MethodInfo, StreamType
from connectrpc.request import RequestContext
from connectrpc.server import ConnectASGIApplication, Endpoint
from protobuf import wkt

from meshplan import ServiceError
from meshplan_server.rpc.http_connections import Connection
from meshplan_server.rpc.http_guard import NoCallError, Route, route_of
from meshplan_server.rpc.service import REQUEST_ID, SERVICE, Call, Service
from meshplan_server.rpc.statuses import Status
from meshplan_server.rpc.wire import Wire

Event = dict[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]

# How long the rest of a refused request is read. Many clients read no answer until all is sent.
_DISCARDING_SECONDS = 5
# How long a caller whose call was cut has to read the status.
_PARTING_SECONDS = 1
_PREFIX_BYTES = 5  # before each message of a stream


async def answer(
    service: Service, threads: Executor, scope: Event, receive: Receive, send: Send
) -> None:
    """The ASGI application, once its first two arguments are bound."""
    exchange = _Exchange(scope, receive, send)
    try:
        route = route_of(scope["method"], scope["path"], exchange.wire, service)
    except NoCallError as error:
        service.log.write("warning", "http-refused", cause=error.message, peer=exchange.wire.peer)
        await exchange.refuse(error)
    else:
        await _ConnectCall(service, threads, route, exchange).run()


class _Exchange:
    """One HTTP request and its response."""

    def __init__(self, scope: Event, receive: Receive, send: Send) -> None:
        self.scope, self._receive, self._send = scope, receive, send
        self.connection: Connection = scope["state"]["connection"]
        # connectrpc reads headers as UTF-8, and would fail on any other bytes.
        headers = [(name.decode(), raw.decode(errors="replace")) for name, raw in scope["headers"]]
        scope["headers"] = [(name.encode(), value.encode()) for name, value in headers]
        peer, certificate = self.connection.peer, self.connection.client_certificate
        self.wire = Wire("http", headers, peer, certificate, self._cut)
        self._loop = asyncio.get_running_loop()
        self.task: asyncio.Task[None] | None = None
        self._is_cut = False
        self._has_body_left = True
        self._waits_for_consent = self.wire.last_value_of("expect").lower() == "100-continue"

    async def receive(self) -> Event:
        self._waits_for_consent = False  # asking for the body gives it
        event = await self._receive()
        self._has_body_left = event.get("more_body", False)
        return event

    async def send(self, event: Event) -> None:
        if event["type"] == "http.response.start":
            if not (self._is_cut or self._waits_for_consent):
                await self._discard_body()
            if self._has_body_left:
                event["headers"].append((b"connection", b"close"))
        await self._send(event)

    async def _discard_body(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_DISCARDING_SECONDS):
                while self._has_body_left:
                    await self.receive()

    async def refuse(self, error: NoCallError) -> None:
        headers = [(b"content-type", b"application/json"), (b"allow", b"POST")]
        await self.send({"type": "http.response.start", "status": error.status, "headers": headers})
        body = json.dumps({"code": error.code, "message": error.message}).encode()
        await self.send({"type": "http.response.body", "body": body})

    def _cut(self, code: str, message: str) -> None:
        """Cancels the task, which then sends the status that the call's Hold has noted."""

        def cancel() -> None:
            if self.task and self.task.cancel():
                self._is_cut = True
                self.connection.shutdown()  # after this response
                self._loop.call_later(_PARTING_SECONDS, self.connection.transport.abort)

        self._loop.call_soon_threadsafe(cancel)


class _Bytes(NamedTuple):
    """A codec for connectrpc that leaves the messages as they are."""

    format: str

    def name(self) -> str:
        return self.format

    def encode(self, message: bytes) -> bytes:
        return message

    def decode(self, data: bytes | bytearray, message_class: Any) -> bytes:
        return bytes(data)


class _ConnectCall(ConnectASGIApplication[None]):
    """One call, as connectrpc's application and as its interceptor."""

    def __init__(
        self, service: Service, threads: Executor, route: Route, exchange: _Exchange
    ) -> None:
        self._shared, self._threads, self._route = service, threads, route
        self._exchange = exchange
        self._call = Call(service, route.method, exchange.wire)
        self._context = contextvars.Context()
        self._step: Future[bytes | BaseException] | None = None
        super().__init__(
            service=None,
            endpoints=lambda _: {self.path: self._endpoint()},
            interceptors=[self],
            read_max_bytes=service.settings.max_message_bytes,
            compressions=[GzipCompression(level=1)],
            codecs=[_Bytes("json"), _Bytes("proto")],
        )

    @property
    def path(self) -> str:
        return str(self._exchange.scope["path"])

    def _endpoint(self) -> Any:
        is_stream = self._route.is_enveloped
        method = MethodInfo(
            name=self._route.method.name,
            service_name=SERVICE.full_name,
            input=bytes,
            output=bytes,
            idempotency_level=IdempotencyLevel.UNKNOWN,  # any other would allow GET
            stream_type=StreamType.BIDI_STREAM if is_stream else StreamType.UNARY,
        )
        if is_stream:
            return Endpoint.bidi_stream(method, self._answer_stream)
        return Endpoint.unary(method, self._answer_one)

    async def run(self) -> None:
        exchange: Any = self._exchange
        exchange.task = asyncio.create_task(self(exchange.scope, exchange.receive, exchange.send))
        try:
            with suppress(asyncio.CancelledError):
                await exchange.task
        finally:
            self._call.ended()

    async def on_start(self, ctx: RequestContext[Any, Any]) -> None:
        """connectrpc calls this before it reads the body."""
        ctx.response_headers[REQUEST_ID] = self._call.id
        try:
            self._call.admit()
            self._exchange.connection.has_call()
            self._call.hold.idle()
            length = int(self._exchange.wire.last_value_of("content-length") or 0)
            if length > self._shared.settings.max_message_bytes:
                raise self._shared.too_large()
        except ServiceError as error:
            await self.on_end(None, ctx, error)

    async def _answer_one(self, request: bytes, _: object) -> bytes:
        return await self._next(self._call.replies(iter([request]), self._route.encoding))

    async def _answer_stream(
        self, requests: AsyncIterator[bytes], _: object
    ) -> AsyncIterator[bytes]:
        """Reads all requests before it replies, as most clients of HTTP/1.1 cannot do both at once.

        The limit on a message therefore holds for their sum.
        """
        messages, size = [], 0
        async for data in requests:
            messages.append(data)
            size += len(data) + _PREFIX_BYTES
            if size > self._shared.settings.max_message_bytes:
                raise self._shared.too_large()
        replies = self._call.replies(iter(messages), self._route.encoding)
        with suppress(StopAsyncIteration):
            while True:
                yield await self._next(replies)

    async def _next(self, replies: Iterator[bytes]) -> bytes:
        """Computes the next reply on a thread. Raises StopAsyncIteration after the last."""

        def step() -> bytes | BaseException:
            try:
                return next(replies)
            except BaseException as error:  # such as SystemExit, which would end the event loop
                return error

        self._call.hold.busy()
        self._step = self._threads.submit(self._context.run, step)
        outcome = await asyncio.wrap_future(self._step)
        if isinstance(outcome, StopIteration):
            raise StopAsyncIteration
        if isinstance(outcome, BaseException):
            raise _WorkError(outcome)
        return outcome

    async def on_end(
        self, token: None, ctx: RequestContext[Any, Any], error: Exception | None
    ) -> None:
        """connectrpc calls this before it sends the status, and sends what this raises."""
        status = self._call.status_after(self._cause_of(error))
        self._exchange.connection.has_no_call()
        if self._step and not self._step.done():
            self._call.ended()
            self._step.add_done_callback(lambda _: self._call.finish(status))
        else:
            self._call.finish(status)
        if status.code != "OK":
            raise _connect_error(status)

    def _cause_of(self, error: Exception | None) -> BaseException | None:
        if isinstance(error, _WorkError):
            return error.cause
        if not isinstance(error, ConnectError):
            return error
        if error.code == Code.RESOURCE_EXHAUSTED:
            return self._shared.too_large()
        # Unless the caller has stopped waiting, it has broken the protocol.
        stopped = {Code.CANCELED: "CANCELLED", Code.DEADLINE_EXCEEDED: "DEADLINE_EXCEEDED"}
        return ServiceError(stopped.get(error.code, "INVALID_ARGUMENT"), error.message)


class _WorkError(Exception):
    """Takes what a call's thread raised through connectrpc, which expects only an Exception."""

    def __init__(self, cause: BaseException) -> None:
        self.cause = cause


def _connect_error(status: Status) -> ConnectError:
    code = Code.CANCELED if status.code == "CANCELLED" else Code[status.code]
    details = []
    if status.detail is not None:
        type_url = f"type.googleapis.com/{status.detail.DESCRIPTOR.full_name}"
        details.append(wkt.Any(type_url=type_url, value=status.detail.SerializeToString()))
    return ConnectError(code, status.message, details)
