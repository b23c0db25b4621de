"""The methods about one job, as views of the pipeline."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from meshplan.v1 import plan_service_pb2 as api
from meshplan.v1.conclusion_pb2 import CONCLUSION_INCOMPLETE
from meshplan.v1.plan_pb2 import JobSummary
from meshplan_server import render
from meshplan_server.base.cancellation import stop_if_cancelled
from meshplan_server.base.problems import has_errors
from meshplan_server.callers.entries import Consul
from meshplan_server.cluster import ClusterState
from meshplan_server.cluster.history import History
from meshplan_server.cluster.inventory import Inventory
from meshplan_server.findings import inputs, of_a_job
from meshplan_server.findings.loop import RuleLoop
from meshplan_server.intake import Intake, updates
from meshplan_server.intake.others import Decoded, OtherJob, refuse_live
from meshplan_server.intake.reverts import revert_of
from meshplan_server.intake.traefik import stated_settings
from meshplan_server.masking import Masker
from meshplan_server.nomad.target import Target
from meshplan_server.pipeline import assumptions, not_checked, routes
from meshplan_server.pipeline.gate import Gate, Tally
from meshplan_server.pipeline.job import Context, plan_job
from meshplan_server.pipeline.mesh import plan_mesh, with_findings_across
from meshplan_server.pipeline.plan import Plan, summary_of
from meshplan_server.pipeline.roster import Roster, SeenJob
from meshplan_server.pipeline.unknown_counts import at_any_count
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.assumptions import assumptions_of
from meshplan_server.plan.registration_changes import RegistrationChanges, standing
from meshplan_server.registrations.delta import in_safe_order
from meshplan_server.reply.plan import write_plan
from meshplan_server.reply.registrations import export_deltas, export_entry


def parse_job(request: api.ParseJobRequest) -> api.ParseJobResponse:
    """Raises InvalidInputError only for a bad target or options."""
    gate = Gate(request.gate, request.suppressions)
    masker = Masker(request.show_secrets, request.masking).of_desired
    target, intake = Target(request.target), Intake(masker)
    traefik = stated_settings(request.traefik)
    written = intake.read(request.job, "job")
    if written.is_stored:
        target = Target(request.target, written.job)
    admitted = intake.submitted(written, target, "job")
    reply = api.ParseJobResponse(diagnostics=intake.diagnostics, file_queries=written.file_queries)
    target.export(reply.target)
    reply.assumptions.extend(written.assumptions)
    if written.unknowns and written.has_stand_ins:
        reply.stand_ins.CopyFrom(written.unknowns.used)
    if unfollowed := not_checked.of_unfollowed_template(intake.diagnostics):
        del reply.diagnostics[:], reply.assumptions[:]
        concluded = gate.conclude(Tally(), gate.marked([unfollowed], JobSummary()))
        reply.MergeFrom(api.ParseJobResponse(**concluded._asdict()))
        return reply
    if not admitted or has_errors(intake.diagnostics):
        reply.conclusion = CONCLUSION_INCOMPLETE
        reply.conclusion_reasons.append("incomplete: the job has errors")
        return reply

    job, loop, tally = summary_of(admitted.job), RuleLoop(), Tally()
    if admitted.groups_of_unknown_count:
        [found] = at_any_count(
            [admitted], lambda jobs: [of_a_job.in_job(loop, j) for j in jobs if j]
        )
    else:
        found = of_a_job.in_job(loop, admitted)
    findings, suppressed = gate.sift([*found, *routes.in_job(loop, admitted, traefik)], job)
    tally.add_findings(findings)
    entries = gate.marked([*loop.not_checked, *not_checked.of_stand_ins(admitted)], job)
    reply.MergeFrom(
        api.ParseJobResponse(
            findings=findings,
            suppressed=suppressed,
            assumptions=assumptions.of_drivers(admitted.job.groups),
            **gate.conclude(tally, entries)._asdict(),
        )
    )
    masker.scrub(reply)
    reply.job.CopyFrom(written.job)
    if not written.has_stand_ins:
        from meshplan_server.jobspec.to_json import to_json

        reply.nomad_json = to_json(admitted.job, target)
    return reply


def plan_update(
    request: api.PlanUpdateRequest, decoded: Decoded | None = None
) -> api.PlanUpdateResponse:
    refuse_live(request)
    inventory, other_jobs = decoded or Decoded()
    gate = Gate(request.gate, request.suppressions)
    render.check_options(request.render)
    masker = Masker(request.show_secrets, request.masking)
    intake = Intake(masker, revert=revert_of(request))
    consul = Consul(request.consul, request.cluster.unread)
    context = Context(gate, consul, stated_settings(request.traefik))
    masker.meet_names(context.consul.names())
    masker.meet_callers_own(one.message for one in request.assumptions)
    masker.meet_callers_own(text for one in request.not_checked for text in (one.what, one.why))
    plan = plan_job(_update(request, intake, inventory), context)
    plan = _in_its_mesh(plan, request, context, other_jobs, masker)
    reply, tally = write_plan(plan, intake.diagnostics, masker), Tally()
    tally.add_plan(plan)
    concluded = gate.conclude(tally, reply.not_checked)
    reply.conclusion, reply.cluster_index = concluded.conclusion, request.cluster.index
    reply.conclusion_reasons.extend(concluded.conclusion_reasons)
    if request.HasField("submission") and not request.submission.without_commands:
        from meshplan_server.reply.runbook import Runbook, alarms_among
        from meshplan_server.reply.submitting import Submitting

        file, masking = request.desired.file, request.masking
        submitting = Submitting(plan.update, reply, request.submission, file, masking)
        runbook = Runbook.of(submitting, masker)
        reply.runbook.extend(runbook.steps(alarms_among(reply.findings), reply.conclusion))
    reply.rendered = render.render_plan(reply, request.render)
    return reply


def list_registrations(request: api.ListRegistrationsRequest) -> api.ListRegistrationsResponse:
    masker = Masker(request.show_secrets, request.masking)
    intake = Intake(masker)
    running = intake.one_running(request.job, request.target, "job")
    reply = api.ListRegistrationsResponse(
        job=summary_of(running.job), diagnostics=intake.diagnostics
    )
    running.target.export(reply.target)
    reply.assumptions.extend([*running.target.assumptions(), *running.written.assumptions])
    registered = list(standing(history := History(running, ClusterState(request.cluster))))
    masker.learn_versions(history)
    for entry, allocation, instances in registered:
        export_entry(entry, allocation, masker, reply.registrations.add(instances=instances))
    masker.scrub(reply)
    return reply


def diff_registrations(request: api.DiffRegistrationsRequest) -> api.DiffRegistrationsResponse:
    """The pipeline as far as the registrations. Its reply has no findings, so no rule runs."""
    masker = Masker(request.show_secrets, request.masking)
    intake = Intake(masker)
    update = _update(request, intake)
    registrations = RegistrationChanges(update)
    deltas_of = (
        registrations.of_allocations if update.cluster.has_allocations else registrations.of_group
    )
    deltas = in_safe_order(delta for group in update.of_every_version for delta in deltas_of(group))
    masker.learn_versions(update.history)
    reply = api.DiffRegistrationsResponse(
        job=summary_of(update.job),
        diagnostics=intake.diagnostics,
        assumptions=[*assumptions_of(update, deltas), *assumptions.of_reading(update)],
    )
    update.target.export(reply.target)
    export_deltas(deltas, masker, reply.changes)
    masker.scrub(reply)
    return reply


def _update(
    request: api.PlanUpdateRequest | api.DiffRegistrationsRequest,
    intake: Intake,
    inventory: Inventory | None = None,
) -> JobUpdate:
    pair = intake.pair(
        request.current if request.HasField("current") else None,
        request.desired if request.HasField("desired") else None,
        request.target,
    )
    cluster = ClusterState(request.cluster, inventory)
    return updates.plan(
        *pair,
        cluster,
        preserve_counts=request.preserve_counts,
        cluster_is_private=request.masking.cluster_is_private,
    )


def _in_its_mesh(
    plan: Plan,
    request: api.PlanUpdateRequest,
    context: Context,
    decoded: Sequence[OtherJob],
    masker: Masker,
) -> Plan:
    """The plan, with all that the end of a fleet's plan would add for this one job."""
    update, cluster, roster = plan.update, request.cluster, Roster()
    if plan.job_changes:
        old, new = (SeenJob.of(one) if one else None for one in (update.before, update.after))
        roster.add_submitted(old, new, plan, was_stopped=update.was_stopped)
    elif running := update.after or update.before:
        roster.add_running(SeenJob.of(running), is_stopped=update.was_stopped, plan=plan)
    others = _add_other_jobs(roster, request, decoded)
    across = plan_mesh(
        roster, context, update.target, cluster, consul_datacenters=request.consul_datacenters
    )
    said_across = [*(found.finding for found in across.findings), *across.routes]
    if said_across and masker.private:  # it scrubs them with the rest of the reply
        _meet(others, masker)
    elif said_across and others:
        masker_of_others = _masker_of_others(request, update, others)
        for message in said_across:
            masker_of_others.scrub(message)
    entries = [
        *inputs.whatever_the_change(cluster.unread),
        *across.not_checked,
        *request.not_checked,
    ]
    return replace(
        with_findings_across(plan, across.findings),
        routes=across.routes,
        not_checked=context.gate.marked([*plan.not_checked, *entries], plan.job),
        assumptions=[
            *plan.assumptions,
            *context.consul.assumptions(),
            *assumptions.of_the_cluster(cluster),
            *request.assumptions,
        ],
    )


def _add_other_jobs(
    roster: Roster, request: api.PlanUpdateRequest, decoded: Sequence[OtherJob]
) -> list[OtherJob]:
    """Adds the other jobs to the roster, and returns those that it has added."""
    added, planned = [], set(roster.members)
    in_request = (OtherJob.of(given, request.target) for given in request.other_jobs)
    for other in itertools.chain(decoded, in_request):
        stop_if_cancelled()
        roster.has_unreadable_jobs |= other.is_broken
        if other.seen and other.seen.key not in planned:
            added.append(other)
            roster.add_running(other.seen, is_unmanaged=True)
    return added


def _masker_of_others(
    request: api.PlanUpdateRequest, update: JobUpdate, others: list[OtherJob]
) -> Masker:
    masker = Masker(request.show_secrets, request.masking)
    for version in filter(None, (update.before, update.after)):
        masker.learn(version.written)
    _meet(others, masker)
    return masker


def _meet(others: list[OtherJob], masker: Masker) -> None:
    for other in others:
        if other.routed:
            masker.meet(other.routed)
        elif other.words:
            masker.meet_words(other.words)
