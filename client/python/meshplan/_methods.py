"""The methods that Client and Planner share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from meshplan import _calls
from meshplan._confinement import Bounds, ConfinedFolder
from meshplan._files import StrPath, gather_files, load_job
from meshplan.v1.fleet_pb2 import FleetFile, FleetOptions
from meshplan.v1.input_pb2 import JobInput
from meshplan.v1.live_pb2 import Live
from meshplan.v1.plan_service_pb2 import FleetNotes, PlanFleetResponse

_P = ParamSpec("_P")
_Reply = TypeVar("_Reply")


def _method(build: Callable[_P, _calls.Call[_Reply]]) -> Callable[Concatenate[Methods, _P], _Reply]:
    def method(self: Methods, /, *args: _P.args, **kwargs: _P.kwargs) -> Any:
        call = build(*args, **kwargs)
        return self.call(call.method, call.request, timeout=call.timeout)

    _calls.document(method, build)
    return method


class Methods(ABC):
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
    ) -> Iterator[PlanFleetResponse]:
        """Plans many jobs. The last reply has the conclusion; a bad job raises no error.

        With `live` the server reads the running jobs and their cluster. It sets `options.live`.
        """
        requests = _calls.fleet_requests(files, options, notes, live)
        replies: Iterator[PlanFleetResponse] = self.call("PlanFleet", requests, timeout=timeout)
        return replies

    def load_job(
        self,
        path: StrPath,
        *,
        variables: Mapping[str, str] | None = None,
        variable_files: Iterable[StrPath] = (),
        environment: Mapping[str, str] | None = None,
        working_directory: StrPath = ".",
        may_read: Iterable[StrPath] = (),
    ) -> JobInput:
        """Like `meshplan.load_job`, and adds the files that the job's file functions read.

        The planner says which those are. One outside `working_directory` and the folders in
        `may_read` raises PermissionError.
        """
        job = load_job(
            path, variables=variables, variable_files=variable_files, environment=environment
        )
        folder = ConfinedFolder(working_directory, Bounds([working_directory, *may_read]))
        gather_files(job, folder, lambda job: self.parse_job(job).file_queries)
        return job

    @abstractmethod
    def call(self, method: str, request: Any, *, timeout: float | None = None) -> Any:
        """Calls an RPC by its name, such as "PlanUpdate", with a request that is already built.

        PlanFleet takes an iterable of requests and gives an iterator of replies.
        """

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
