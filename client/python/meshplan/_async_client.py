"""The asyncio client."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import grpc
import grpc.aio

from meshplan import _calls
from meshplan._confinement import Bounds, ConfinedFolder
from meshplan._connection import Attempts, Connection
from meshplan._files import Gatherer, StrPath, load_job
from meshplan.v1.fleet_pb2 import FleetFile, FleetOptions
from meshplan.v1.input_pb2 import JobInput
from meshplan.v1.live_pb2 import Live
from meshplan.v1.plan_service_pb2 import (
    FleetNotes,
    GetVersionRequest,
    PlanFleetRequest,
    PlanFleetResponse,
)

_P = ParamSpec("_P")
_Reply = TypeVar("_Reply")
# grpc.aio puts this in the place of a stream's status, if that arrives during a write.
_STATUS_LOST = (grpc.StatusCode.INTERNAL, "Internal error from Core")


def _method(
    build: Callable[_P, _calls.Call[_Reply]],
) -> Callable[Concatenate[AsyncClient, _P], Coroutine[Any, Any, _Reply]]:
    async def method(self: AsyncClient, /, *args: _P.args, **kwargs: _P.kwargs) -> Any:
        call = build(*args, **kwargs)
        return await self.call(call.method, call.request, timeout=call.timeout)

    _calls.document(method, build)
    return method


class AsyncClient(Connection):
    """Client for asyncio. Make it in the loop that uses it; close it, or use it in `async with`."""

    _grpc = grpc.aio

    parse_job = _method(_calls.parse_job)
    plan_update = _method(_calls.plan_update)
    plan_nodes = _method(_calls.plan_nodes)
    list_registrations = _method(_calls.list_registrations)
    diff_registrations = _method(_calls.diff_registrations)
    audit_registrations = _method(_calls.audit_registrations)
    explain_finding = _method(_calls.explain_finding)
    get_version = _method(_calls.get_version)

    def plan_fleet(
        self,
        files: Iterable[FleetFile],
        *,
        live: Live | bool = False,
        options: FleetOptions | None = None,
        notes: FleetNotes | None = None,
        timeout: float | None = None,
    ) -> AsyncIterator[PlanFleetResponse]:
        """As `Client.plan_fleet`, for `async for`."""
        requests = _calls.fleet_requests(files, options, notes, live)
        return self._stream(self._attempts("PlanFleet", timeout), requests)

    async def load_job(
        self,
        path: StrPath,
        *,
        variables: Mapping[str, str] | None = None,
        variable_files: Iterable[StrPath] = (),
        environment: Mapping[str, str] | None = None,
        working_directory: StrPath = ".",
        may_read: Iterable[StrPath] = (),
    ) -> JobInput:
        """As `Client.load_job`. Files are read in a thread."""
        job = await asyncio.to_thread(
            load_job,
            path,
            variables=variables,
            variable_files=variable_files,
            environment=environment,
        )
        folder = ConfinedFolder(working_directory, Bounds([working_directory, *may_read]))
        gatherer = await asyncio.to_thread(Gatherer, job, folder)
        while gatherer.wants_probe:
            reply = await self.parse_job(job)
            await asyncio.to_thread(gatherer.add, reply.file_queries)
        return job

    def call(self, method: str, request: Any, *, timeout: float | None = None) -> Any:
        """As `Client.call`. Await the result, or for PlanFleet use it in `async for`."""
        if method == "PlanFleet":
            requests = list(request)
            return self._stream(self._attempts(method, timeout), requests)
        return self._unary(self._attempts(method, timeout), request)

    async def _unary(self, attempts: Attempts, request: object) -> Any:
        while True:
            try:
                return await attempts.start(request)
            except grpc.RpcError as error:
                await asyncio.sleep(attempts.pause_after(error))

    async def _stream(
        self, attempts: Attempts, requests: list[PlanFleetRequest]
    ) -> AsyncIterator[Any]:
        while True:
            replies = attempts.start(iter(requests))
            try:
                async for reply in replies:
                    attempts.retries_left = 0  # the caller would see this reply twice
                    yield reply
                return
            except grpc.RpcError as error:
                if (error.code(), error.details()) == _STATUS_LOST:
                    await self._raise_refusal(requests)
                await asyncio.sleep(attempts.pause_after(error))
            finally:
                replies.cancel()

    async def _raise_refusal(self, requests: list[PlanFleetRequest]) -> None:
        """Asks why a stream was refused, in calls that have written all before any answer."""
        # GetVersion ignores what it is sent, so this tries only the token and the size.
        largest = max((one.SerializeToString() for one in requests), key=len, default=b"")
        await self.call("GetVersion", GetVersionRequest.FromString(largest))
        if len(requests) > 1 and requests[0].HasField("options"):
            async for _ in self.call("PlanFleet", requests[:1]):
                pass

    async def close(self) -> None:
        if self._owns_channel:
            await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
