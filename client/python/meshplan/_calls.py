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
from meshplan.v1.live_pb2 import Live, LiveAudit
from meshplan.v1.nodes_pb2 import PlanNodesRequest, PlanNodesResponse, RunningJob
from meshplan.v1.report_pb2 import RenderOptions, Suppression
from meshplan.v1.route_pb2 import TraefikSettings
from meshplan.v1.runbook_pb2 import Revert, Submission

_Reply = TypeVar("_Reply")
_Value = TypeVar("_Value")
_Live = TypeVar("_Live", Live, LiveAudit)


class _Omitted:
    """The default of an argument for which None has a meaning, such as "stop the job"."""

    def __repr__(self) -> str:
        return "<omitted>"


_OMITTED: Any = _Omitted()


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
    traefik: TraefikSettings | None = None,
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
        traefik=traefik,
    )
    return Call("ParseJob", request, timeout)


def plan_update(
    current: JobInput | Job | None = _OMITTED,
    desired: JobInput | Job | None = _OMITTED,
    *,
    live: Live | bool = False,
    revert: Revert | None = None,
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
    traefik: TraefikSettings | None = None,
    timeout: float | None = None,
) -> Call[api.PlanUpdateResponse]:
    """What Nomad will do. If `current` is None the job is new; if `desired` is None it is stopped.

    With `live` the server reads the running job and its cluster:
    `plan_update(desired=job, live=True)`. It also reads the version that a revert goes back to:
    `plan_update(revert=Revert(job_id="web", version=3), live=True)`.
    """
    if desired is _OMITTED and revert is None:
        raise TypeError(
            "plan_update() needs `desired`: write desired=job, or desired=None to plan a stop"
        )
    request = api.PlanUpdateRequest(
        current=_input(_required_unless_live("current", current, live)),
        desired=_input(_required_unless_live("desired", desired, live)),
        live=_live_message(live, Live),
        revert=revert,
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
        traefik=traefik,
    )
    return Call("PlanUpdate", request, timeout)


def plan_nodes(
    *,
    drain: str | Iterable[str] = (),
    lose: str | Iterable[str] = (),
    lose_any: bool = False,
    ignore_system: bool = False,
    live: Live | bool = False,
    jobs: Iterable[RunningJob | JobInput | Job] = _OMITTED,
    cluster: Cluster = _OMITTED,
    target: Target | None = None,
    consul: ConsulKnowledge | None = None,
    consul_datacenters: Mapping[str, str] | None = None,
    show_secrets: bool = False,
    masking: Masking | None = None,
    suppressions: Iterable[Suppression] = (),
    gate: Gate | None = None,
    render: RenderOptions | None = None,
    nomad_address: str = "",
    assumptions: Iterable[Assumption] = (),
    timeout: float | None = None,
) -> Call[PlanNodesResponse]:
    """What becomes of the allocations on nodes that are drained or lost.

    `drain` and `lose` each take one node or several, by name or by the start of the ID. Give `jobs`
    and `cluster`, or have the server read both: `plan_nodes(drain="node-7", live=True)`.
    """
    request = PlanNodesRequest(
        drain=[drain] if isinstance(drain, str) else drain,
        lose=[lose] if isinstance(lose, str) else lose,
        lose_any=lose_any,
        ignore_system=ignore_system,
        live=_live_message(live, Live),
        jobs=[
            job if isinstance(job, RunningJob) else RunningJob(job=_input(job))
            for job in _required_unless_live("jobs", jobs, live) or ()
        ],
        cluster=_required_unless_live("cluster", cluster, live),
        target=target,
        consul=consul,
        consul_datacenters=consul_datacenters,
        show_secrets=show_secrets,
        masking=masking,
        suppressions=suppressions,
        gate=gate,
        render=render,
        nomad_address=nomad_address,
        assumptions=assumptions,
    )
    return Call("PlanNodes", request, timeout)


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
    jobs: Iterable[JobInput | Job] = _OMITTED,
    *,
    cluster: Cluster = _OMITTED,
    consul: audit.ConsulState = _OMITTED,
    live: LiveAudit | bool = False,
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
    """What Consul holds and should not, lacks, or holds with old values.

    Give `jobs`, `cluster` and `consul`, or give `live` to have the server read all three.
    """
    request = audit.AuditRegistrationsRequest(
        jobs=filter(None, map(_input, _required_unless_live("jobs", jobs, live) or ())),
        cluster=_required_unless_live("cluster", cluster, live),
        consul=_required_unless_live("consul", consul, live),
        live=_live_message(live, LiveAudit),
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
    files: Iterable[FleetFile],
    options: FleetOptions | None,
    notes: api.FleetNotes | None,
    live: Live | bool,
) -> list[api.PlanFleetRequest]:
    """A list, so that the call can be tried again, and a failing iterable fails in its caller."""
    first = api.PlanFleetRequest(
        options=options
    )  # a copy, so the caller's options stay as they are
    if live:
        first.options.MergeFrom(FleetOptions(live=_live_message(live, Live)))
    requests = [first] if first.HasField("options") else []
    requests += [api.PlanFleetRequest(file=file) for file in files]
    if notes is not None:
        requests.append(api.PlanFleetRequest(notes=notes))
    return requests


def _live_message(live: _Live | bool, kind: type[_Live]) -> _Live | None:
    if isinstance(live, bool):
        return kind() if live else None
    return live


def _required_unless_live(name: str, value: _Value, live: Message | bool) -> _Value | None:
    if value is not _OMITTED:
        return value
    if not live:
        raise TypeError(f"`{name}` is required, unless `live` has the server read the cluster")
    return None


def _input(job: JobInput | Job | None) -> JobInput | None:
    return JobInput(job=job) if isinstance(job, Job) else job
