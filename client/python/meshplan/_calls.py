"""The clients' methods, each written once: arguments in, a request out."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from google.protobuf.message import Message

from meshplan.v1 import audit_pb2 as audit
from meshplan.v1 import plan_service_pb2 as api
from meshplan.v1.conclusion_pb2 import Gate, NotChecked
from meshplan.v1.consul_pb2 import ConsulKnowledge
from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan.v1.fleet_pb2 import FleetFile, FleetOptions
from meshplan.v1.input_pb2 import Cluster, JobInput, Masking, Target
from meshplan.v1.job_pb2 import Job
from meshplan.v1.report_pb2 import RenderOptions, Suppression
from meshplan.v1.runbook_pb2 import Submission

_Reply = TypeVar("_Reply")


class Call(NamedTuple, Generic[_Reply]):
    method: str
    request: Message
    timeout: float | None


def document(method: Any, build: Callable[..., Any]) -> None:
    """Makes `help()` show a client's method with the name, text and arguments of its builder."""
    signature = inspect.signature(build)
    client = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    method.__name__ = method.__qualname__ = build.__name__
    method.__doc__ = build.__doc__
    method.__signature__ = signature.replace(
        parameters=[client, *signature.parameters.values()],
        return_annotation=signature.return_annotation.__args__[0],
    )


def parse_job(
    job: JobInput | Job,
    *,
    target: Target | None = None,
    show_secrets: bool = False,
    masking: Masking | None = None,
    suppressions: Iterable[Suppression] = (),
    gate: Gate | None = None,
    timeout: float | None = None,
) -> Call[api.ParseJobResponse]:
    """Reads and validates a job. A bad job is no exception: see the reply's diagnostics."""
    request = api.ParseJobRequest(
        job=_input(job),
        target=target,
        show_secrets=show_secrets,
        masking=masking,
        suppressions=suppressions,
        gate=gate,
    )
    return Call("ParseJob", request, timeout)


def plan_update(
    current: JobInput | Job | None,
    desired: JobInput | Job | None,
    *,
    target: Target | None = None,
    cluster: Cluster | None = None,
    preserve_counts: bool = False,
    show_secrets: bool = False,
    masking: Masking | None = None,
    render: RenderOptions | None = None,
    suppressions: Iterable[Suppression] = (),
    submission: Submission | None = None,
    consul: ConsulKnowledge | None = None,
    gate: Gate | None = None,
    other_jobs: Iterable[JobInput | Job] = (),
    consul_datacenters: Mapping[str, str] | None = None,
    assumptions: Iterable[Assumption] = (),
    not_checked: Iterable[NotChecked] = (),
    timeout: float | None = None,
) -> Call[api.PlanUpdateResponse]:
    """What Nomad will do. With no `current` the job is new; with no `desired` it is stopped."""
    request = api.PlanUpdateRequest(
        current=_input(current),
        desired=_input(desired),
        target=target,
        cluster=cluster,
        preserve_counts=preserve_counts,
        show_secrets=show_secrets,
        masking=masking,
        render=render,
        suppressions=suppressions,
        submission=submission,
        consul=consul,
        gate=gate,
        other_jobs=filter(None, map(_input, other_jobs)),
        consul_datacenters=consul_datacenters,
        assumptions=assumptions,
        not_checked=not_checked,
    )
    return Call("PlanUpdate", request, timeout)


def list_registrations(
    job: JobInput | Job,
    *,
    target: Target | None = None,
    cluster: Cluster | None = None,
    show_secrets: bool = False,
    masking: Masking | None = None,
    timeout: float | None = None,
) -> Call[api.ListRegistrationsResponse]:
    """What stands registered for a running job."""
    request = api.ListRegistrationsRequest(
        job=_input(job), target=target, cluster=cluster, show_secrets=show_secrets, masking=masking
    )
    return Call("ListRegistrations", request, timeout)


def diff_registrations(
    current: JobInput | Job | None,
    desired: JobInput | Job | None,
    *,
    target: Target | None = None,
    cluster: Cluster | None = None,
    preserve_counts: bool = False,
    show_secrets: bool = False,
    masking: Masking | None = None,
    timeout: float | None = None,
) -> Call[api.DiffRegistrationsResponse]:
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
    return Call("DiffRegistrations", request, timeout)


def audit_registrations(
    jobs: Iterable[JobInput | Job],
    *,
    cluster: Cluster,
    consul: audit.ConsulState,
    scope: audit.AllocationScope.ValueType = audit.ALLOCATION_SCOPE_UNSPECIFIED,
    nomad_address: str = "",
    nomad_services_json: str = "",
    first_look_drifts: Iterable[audit.Drift] = (),
    suppressions: Iterable[Suppression] = (),
    target: Target | None = None,
    show_secrets: bool = False,
    masking: Masking | None = None,
    render: RenderOptions | None = None,
    gate: Gate | None = None,
    timeout: float | None = None,
) -> Call[audit.AuditRegistrationsResponse]:
    """What Consul holds and should not, lacks, or holds with old values."""
    request = audit.AuditRegistrationsRequest(
        jobs=filter(None, map(_input, jobs)),
        cluster=cluster,
        consul=consul,
        scope=scope,
        nomad_address=nomad_address,
        nomad_services_json=nomad_services_json,
        first_look_drifts=first_look_drifts,
        suppressions=suppressions,
        target=target,
        show_secrets=show_secrets,
        masking=masking,
        render=render,
        gate=gate,
    )
    return Call("AuditRegistrations", request, timeout)


def explain_finding(
    code: str = "", *, timeout: float | None = None
) -> Call[api.ExplainFindingResponse]:
    """What a finding's code means. With no code, what every one means."""
    return Call("ExplainFinding", api.ExplainFindingRequest(code=code), timeout)


def get_version(*, timeout: float | None = None) -> Call[api.GetVersionResponse]:
    """Which meshplan answers, and which releases of Nomad it knows."""
    return Call("GetVersion", api.GetVersionRequest(), timeout)


def fleet_requests(
    files: Iterable[FleetFile], options: FleetOptions | None, notes: api.FleetNotes | None
) -> list[api.PlanFleetRequest]:
    """A list, so that the call can be tried again, and a failing iterable fails in its caller."""
    requests = [] if options is None else [api.PlanFleetRequest(options=options)]
    requests += [api.PlanFleetRequest(file=file) for file in files]
    if notes is not None:
        requests.append(api.PlanFleetRequest(notes=notes))
    return requests


def _input(job: JobInput | Job | None) -> JobInput | None:
    return JobInput(job=job) if isinstance(job, Job) else job
