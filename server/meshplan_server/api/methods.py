"""The service's methods as pure functions, for the gRPC server and for in-process use alike.

They raise InvalidInputError. What only one method needs is imported when it is called.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from meshplan.v1 import plan_service_pb2 as api
from meshplan.v1.audit_pb2 import AuditRegistrationsRequest, AuditRegistrationsResponse
from meshplan.v1.plan_pb2 import JobSummary
from meshplan_server import render
from meshplan_server.base.problems import bad_input, has_errors
from meshplan_server.base.spelling import did_you_mean
from meshplan_server.base.text import quote
from meshplan_server.cluster import ClusterState
from meshplan_server.cluster.history import History
from meshplan_server.findings import catalog
from meshplan_server.findings.running import find_in_job
from meshplan_server.findings.suppressions import Suppressions
from meshplan_server.findings.surroundings import Surroundings
from meshplan_server.intake import Intake, updates
from meshplan_server.masking import Masker
from meshplan_server.nomad import versions
from meshplan_server.nomad.target import Target
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.assumptions import assumptions_of
from meshplan_server.plan.registration_changes import RegistrationChanges, standing
from meshplan_server.registrations.delta import in_safe_order
from meshplan_server.reply.findings import unchecked_drivers
from meshplan_server.reply.plan import plan_reply, summarize
from meshplan_server.reply.registrations import export_deltas, export_entry
from meshplan_server.reply.unknowns import assumed_in_reading

_LONGEST_CODE = 80
_UpdateRequest = api.PlanUpdateRequest | api.DiffRegistrationsRequest


def parse_job(request: api.ParseJobRequest) -> api.ParseJobResponse:
    """Raises InvalidInputError only for a bad target or options."""
    suppressions = Suppressions(request.suppressions)
    masker = Masker(request.show_secrets, request.masking)
    target, intake = Target(request.target), Intake(masker)
    written = intake.read(request.job, "job")
    if written.is_stored:
        target = Target(request.target, written.job)
    admitted = intake.submitted(written, target, "job")
    reply = api.ParseJobResponse(diagnostics=intake.diagnostics, file_queries=written.file_queries)
    target.export(reply.target)
    reply.assumptions.extend(written.assumptions)
    if written.unknowns:
        reply.stand_ins.CopyFrom(written.unknowns.used)
    if admitted and not has_errors(intake.diagnostics):
        summary = JobSummary()
        summarize(admitted.job, summary)
        reply.findings.extend(find_in_job(admitted))
        suppressions.apply(reply, summary)
        reply.assumptions.extend(unchecked_drivers(admitted.job.groups))
        masker.scrub(reply)
        reply.job.CopyFrom(written.job)
        if not written.unknowns:
            from meshplan_server.jobspec.to_json import to_json

            reply.nomad_json = to_json(admitted.job, target)
    return reply


def plan_update(request: api.PlanUpdateRequest) -> api.PlanUpdateResponse:
    suppressions = Suppressions(request.suppressions)
    render.check_options(request.render)
    masker = Masker(request.show_secrets, request.masking)
    intake = Intake(masker)
    update = _update(request, intake)
    around = Surroundings.of(request.consul, is_alone=True)
    reply = plan_reply(update, intake.diagnostics, masker, suppressions, around)
    if request.HasField("submission") and update.after:
        from meshplan_server.reply.runbook import runbook

        reply.runbook.extend(runbook(request, update, reply))
    reply.rendered = render.render_plan(reply, request.render)
    return reply


def list_registrations(request: api.ListRegistrationsRequest) -> api.ListRegistrationsResponse:
    masker = Masker(request.show_secrets, request.masking)
    intake = Intake(masker)
    running = intake.one_running(request.job, request.target, "job")
    reply = api.ListRegistrationsResponse(diagnostics=intake.diagnostics)
    summarize(running.job, reply.job)
    running.target.export(reply.target)
    reply.assumptions.extend([*running.target.assumptions(), *running.written.assumptions])
    cluster = ClusterState(request.cluster)
    registered = list(standing(history := History(running, cluster)))
    masker.learn_versions(history)
    for entry, allocation, instances in registered:
        export_entry(entry, allocation, masker, reply.registrations.add(instances=instances))
    masker.scrub(reply)
    return reply


def diff_registrations(request: api.DiffRegistrationsRequest) -> api.DiffRegistrationsResponse:
    masker = Masker(request.show_secrets, request.masking)
    intake = Intake(masker)
    update = _update(request, intake)
    registrations = RegistrationChanges(update)
    deltas_of = (
        registrations.of_allocations if update.cluster.has_allocations else registrations.of_group
    )
    deltas = in_safe_order(delta for group in update.of_every_version for delta in deltas_of(group))
    masker.learn_versions(update.history)
    reply = api.DiffRegistrationsResponse(diagnostics=intake.diagnostics)
    summarize(update.job, reply.job)
    update.target.export(reply.target)
    reply.assumptions.extend([*assumptions_of(update, deltas), *assumed_in_reading(update)])
    export_deltas(deltas, masker, reply.changes)
    masker.scrub(reply)
    return reply


def audit_registrations(request: AuditRegistrationsRequest) -> AuditRegistrationsResponse:
    from meshplan_server import audit

    render.check_options(request.render)
    reply = audit.audit_registrations(request)
    reply.rendered = render.render_audit(reply, request.render)
    return reply


def plan_fleet(
    requests: Iterable[api.PlanFleetRequest], *, read_ahead: bool = False
) -> Iterator[api.PlanFleetResponse]:
    from meshplan_server import fleet

    return fleet.plan_fleet(requests, read_ahead=read_ahead)


def explain_finding(request: api.ExplainFindingRequest) -> api.ExplainFindingResponse:
    known = catalog.explanations()
    if request.code and request.code not in known:
        cause = f"no finding has the code {quote(request.code[:_LONGEST_CODE])}"
        raise bad_input("code", "unknown-code", cause, did_you_mean(request.code, known))
    chosen = [known[request.code]] if request.code else known.values()
    return api.ExplainFindingResponse(explanations=chosen)


def get_version(request: api.GetVersionRequest) -> api.GetVersionResponse:
    from importlib.metadata import version

    return api.GetVersionResponse(
        version=version("meshplan"),
        default_nomad_version=str(versions.DEFAULT),
        oldest_nomad_version=str(versions.OLDEST),
        newest_nomad_version=str(versions.NEWEST),
        measured_nomad_versions=map(str, versions.MEASURED),
    )


def _update(request: _UpdateRequest, intake: Intake) -> JobUpdate:
    pair = intake.pair(
        request.current if request.HasField("current") else None,
        request.desired if request.HasField("desired") else None,
        request.target,
    )
    cluster = ClusterState(request.cluster)
    return updates.plan(*pair, cluster, preserve_counts=request.preserve_counts)


# By the RPC's name. A streaming method takes an iterator and returns one.
METHODS: dict[str, Callable[[Any], Any]] = {
    "ParseJob": parse_job,
    "PlanUpdate": plan_update,
    "ListRegistrations": list_registrations,
    "DiffRegistrations": diff_registrations,
    "AuditRegistrations": audit_registrations,
    "PlanFleet": plan_fleet,
    "ExplainFinding": explain_finding,
    "GetVersion": get_version,
}
