"""The synchronous client."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeVar

import grpc
from grpc_status import rpc_status

from meshplan._errors import InvalidInputError, MeshplanError, ServiceError
from meshplan._files import DiskFolder, StrPath, gather_files, load_job
from meshplan.v1 import plan_service_pb2 as api
from meshplan.v1.diagnostic_pb2 import InvalidInput
from meshplan.v1.input_pb2 import Cluster, JobInput, Masking, Target
from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_service_pb2_grpc import PlanServiceStub

_Reply = TypeVar("_Reply")
_CHANNEL_OPTIONS = [("grpc.max_receive_message_length", -1)]


class Client:
    """Calls a meshplan server. Safe to share between threads; close it, or use it in `with`.

    A job is a JobInput, as `load_job` gives, or a typed Job. Calls raise InvalidInputError or
    ServiceError.
    """

    def __init__(self, address: str, *, timeout: float = 60.0) -> None:
        """`address` is HOST:PORT, and `timeout` is each call's deadline in seconds."""
        self._channel = grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        self._stub = PlanServiceStub(self._channel)
        self._timeout = timeout

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def load_job(
        self,
        path: StrPath,
        *,
        variables: Mapping[str, str] | None = None,
        variable_files: Iterable[StrPath] = (),
        environment: Mapping[str, str] | None = None,
        working_directory: StrPath = ".",
    ) -> JobInput:
        """Like `meshplan.load_job`, and adds the files that the job's file functions read.

        The server says which those are, so use this only with a server that you trust.
        """
        job = load_job(
            path, variables=variables, variable_files=variable_files, environment=environment
        )
        gather_files(
            job, DiskFolder(working_directory), lambda job: self.parse_job(job).file_queries
        )
        return job

    def parse_job(
        self, job: JobInput | Job, *, target: Target | None = None
    ) -> api.ParseJobResponse:
        """Reads and validates a job. A bad job is no exception: see the reply's diagnostics."""
        return self._call(self._stub.ParseJob, api.ParseJobRequest(job=_input(job), target=target))

    def plan_update(
        self,
        current: JobInput | Job | None,
        desired: JobInput | Job | None,
        *,
        target: Target | None = None,
        cluster: Cluster | None = None,
        preserve_counts: bool = False,
        show_secrets: bool = False,
        masking: Masking | None = None,
    ) -> api.PlanUpdateResponse:
        """What Nomad will do. With no `current` the job is new; with no `desired` it is stopped."""
        request = api.PlanUpdateRequest(
            current=_input(current),
            desired=_input(desired),
            target=target,
            cluster=cluster,
            preserve_counts=preserve_counts,
            show_secrets=show_secrets,
            masking=masking,
        )
        return self._call(self._stub.PlanUpdate, request)

    def list_registrations(
        self,
        job: JobInput | Job,
        *,
        target: Target | None = None,
        cluster: Cluster | None = None,
        show_secrets: bool = False,
        masking: Masking | None = None,
    ) -> api.ListRegistrationsResponse:
        """What stands registered for a running job."""
        request = api.ListRegistrationsRequest(
            job=_input(job),
            target=target,
            cluster=cluster,
            show_secrets=show_secrets,
            masking=masking,
        )
        return self._call(self._stub.ListRegistrations, request)

    def diff_registrations(
        self,
        current: JobInput | Job | None,
        desired: JobInput | Job | None,
        *,
        target: Target | None = None,
        cluster: Cluster | None = None,
        preserve_counts: bool = False,
        show_secrets: bool = False,
        masking: Masking | None = None,
    ) -> api.DiffRegistrationsResponse:
        """Which registrations an update changes, for each allocation if `cluster` has them."""
        request = api.DiffRegistrationsRequest(
            current=_input(current),
            desired=_input(desired),
            target=target,
            cluster=cluster,
            preserve_counts=preserve_counts,
            show_secrets=show_secrets,
            masking=masking,
        )
        return self._call(self._stub.DiffRegistrations, request)

    def call(self, method: str, request: Any) -> Any:
        """Calls an RPC by its name. PlanFleet takes an iterable and gives an iterator."""
        if method == "PlanFleet":
            return self._stream(request)
        return self._call(getattr(self._stub, method), request)

    def _stream(self, requests: Any) -> Any:
        try:
            yield from self._stub.PlanFleet(iter(list(requests)), timeout=self._timeout)
        except grpc.RpcError as error:
            raise _decoded(error) from error

    def _call(self, method: Callable[..., _Reply], request: object) -> _Reply:
        try:
            return method(request, timeout=self._timeout)
        except grpc.RpcError as error:
            raise _decoded(error) from error


def _input(job: JobInput | Job | None) -> JobInput | None:
    return JobInput(job=job) if isinstance(job, Job) else job


def _decoded(error: grpc.RpcError) -> MeshplanError:
    status = rpc_status.from_call(error)  # type: ignore[arg-type]
    for detail in status.details if status else ():
        if detail.Unpack(invalid := InvalidInput()):
            return InvalidInputError(invalid.diagnostics, invalid.omitted)
    return ServiceError(error.code().name, error.details() or "")
