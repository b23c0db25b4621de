"""Rules for where Nomad does harm to a job that is not settled, or leaves it stuck."""

from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import (
    FATE_REPLACED,
    FATE_STOPPED,
    FATE_UNTOUCHED,
    REMEDY_AFTERWARDS,
    REMEDY_MEND,
    STEP_KIND_MANUAL_PROMOTION,
)
from meshplan_server.base.text import first_few, plural, quote
from meshplan_server.findings import inputs
from meshplan_server.findings.remedies import commands, edits, refreshing, submitting
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.nomad.job_types import runs_on_every_node
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.cohorts import Cohort, total
from meshplan_server.plan.reasons import Reason

_MOST_NODES = 5


@rule("node-loses-system-allocation", SEVERITY_WARNING, SEVERITY_INFO)
def node_loses_system_allocation(group: GroupAnalysis) -> Iterator[Concern]:
    """Submitting a system or sysbatch job stops it on a node, for a reason that is not in the edit.

    From Nomad 1.11, any new version of the job stops its allocation on an ineligible node, and
    places no other. Earlier releases leave that allocation on its old version, which is
    information. Any new version also stops the allocation on a node that no longer meets one of the
    job's constraints, even if the constraint is not edited. A sysbatch allocation stops for good if
    its node is too full for an update in place, while another allocation is still stopping there.
    """
    update, job = group.update, group.job
    if not (job.history.is_given and runs_on_every_node(job.job)):
        return
    name, at = quote(update.name), At(update.side.at)
    if ineligible := update.allocs.because(Reason.NODE_INELIGIBLE):
        nodes = _nodes(group, ineligible)
        fix = Fix(
            "if it is needed there, first make each node eligible with"
            " `nomad node eligibility -enable`; other jobs can then be placed on it too"
        )
        if ineligible[0].fate == FATE_STOPPED:
            message = f"group {name} stops on ineligible {nodes}, and nothing takes its place"
            yield Concern(at, message, fix, ["any new version does it, even one made in place"])
        else:
            message = f"group {name} stays on its old version on ineligible {nodes}"
            yield Concern(at, message, fix, severity=SEVERITY_INFO)
    if refused := [o for o in update.allocs.because(Reason.NODE_REFUSES) if o.fate == FATE_STOPPED]:
        message = f"group {name} stops on {_nodes(group, refused)}, and nothing takes its place"
        why = f"the node cannot update it in place: {refused[0].condition.refusal}"
        yield Concern(at, message, Fix("submit the job once that allocation has ended"), [why])
    for cause, _ in update.judged:
        if cause.reason == "node-infeasible":
            nodes = _nodes(group, update.allocs.because(Reason.NODE_INFEASIBLE))
            message = f"group {name} stops on {nodes}, and nothing takes its place"
            fix = Fix("if it is needed there, mend the node or ask less of it before you submit")
            yield Concern(At.of(cause), message, fix, [cause.note])
            return


@rule("failed-allocation-stays", SEVERITY_WARNING, SEVERITY_INFO)
def failed_allocation_stays(group: GroupAnalysis) -> Iterator[Concern]:
    """Submitting the job does not bring back an allocation that has failed.

    Nomad replaces a failed allocation only when its `reschedule` block allows that. In a service or
    sysbatch job, an edit that replaces the group replaces it at once. In a batch job any edit does.
    It is information if Nomad will reschedule the allocation later.
    """
    update, job = group.update, group.job.job
    if not group.job.history.is_given or not update.allocs.wanted:
        return
    left = [
        one for one in update.allocs.meeting(FATE_UNTOUCHED) if one.condition.status == "failed"
    ]
    spent = [one for one in left if one.reason is Reason.NO_ATTEMPTS_LEFT]
    if job.type == "sysbatch":
        spent = [one for one in left if one.condition.host.takes_allocations]
    name, at = quote(update.name), At(update.side.at)
    if spent:
        message = f"this does not bring back {_failed(spent)} of group {name}"
        why = "no reschedule attempt is left"
        if job.type == "sysbatch":
            why = "a sysbatch job runs again only after an edit that replaces"
        yield Concern(at, message, _revival(group), [why])
    if waiting := [one for one in left if one.reason is Reason.RESCHEDULE_NOT_DUE]:
        message = f"group {name} is short of {_failed(waiting)} until the reschedule delay is over"
        yield Concern(at, message, _revival(group), severity=SEVERITY_INFO)


@rule("deployment-blocks-rollout", SEVERITY_WARNING, inputs=[inputs.deployment])
def deployment_blocks_rollout(group: GroupAnalysis) -> Iterator[Concern]:
    """A paused, failed or cancelled deployment keeps the group from reaching the submitted version.

    An unchanged file makes no new version of the job, so the paused or failed deployment stays in
    charge, and Nomad places and replaces nothing.

    For a system job, even a new version gets no deployment once an earlier one has failed or been
    cancelled, as by `nomad job stop`. Nomad then replaces one batch of `max_parallel` allocations,
    and does not go on to the next.
    """
    update, latest = group.update, group.job.controlling_deployment
    if not latest or not update.allocs.wanted:
        return
    name, at, allocs = quote(update.name), At(update.side.at), update.allocs
    if behind := total(allocs.because(Reason.NO_NEW_DEPLOYMENT)):
        message = f"the rollout of group {name} stops with {behind} still on an old version"
        why = f"its last deployment is {latest.status}, and Nomad starts no other for a system job"
        again = commands.on_job("eval", group.job.job)
        text = f"each time that the new ones are healthy, run `{again}` for the next batch"
        yield Concern(at, message, Fix(text, remedy=REMEDY_AFTERWARDS), [why])
    held = allocs.because(Reason.DEPLOYMENT_PAUSED, Reason.DEPLOYMENT_FAILED)
    is_short = allocs.kept + allocs.place < allocs.wanted
    if runs_on_every_node(group.job.job) or not (held or is_short):
        return
    details = ["the job is unchanged, so Nomad makes no new version and no new deployment"]
    if latest.has_failed:
        message = f"this does not retry the failed deployment of group {name}"
        fix = refreshing.replace_now(group).after(refreshing.UNLESS_GOING_BACK)
        yield Concern(at, message, fix, details)
    elif latest.status == "paused":
        message = f"this does not resume the paused deployment of group {name}"
        yield Concern(at, message, submitting.resume(group.job), details)


@rule("only-canaries-start", SEVERITY_WARNING)
def only_canaries_start(group: GroupAnalysis) -> Iterator[Concern]:
    """Every allocation of a group has failed, and the update starts only canaries.

    Nomad treats the failed allocations like running ones, so it replaces them only after an
    operator has promoted the canaries.
    """
    update = group.update
    if update.allocs.running or not update.allocs.meeting(FATE_REPLACED):
        return
    first = update.steps[0].counts
    waits = any(step.kind == STEP_KIND_MANUAL_PROMOTION for step in update.steps)
    if waits and first.canary and not first.place:
        message = (
            f"nothing of group {quote(update.name)} runs, and only canaries start until they are"
            " promoted"
        )
        fix = Fix(f"promote them as soon as they are healthy, or {edits.canary_off(update.side)}")
        yield Concern(At(update.side.at.child("update", "canary")), message, fix)


def _revival(group: GroupAnalysis) -> Fix:
    policy, edit = group.update.side.group.reschedule, refreshing.replace_now(group)
    # With no attempts in its policy, Nomad refuses to be forced.
    if edit.remedy == REMEDY_MEND or not (policy.attempts or policy.unlimited):
        return edit
    command = commands.on_job("eval -force-reschedule", group.job.job)
    text = f"to run all that has failed in this job again, afterwards run `{command}`"
    return refreshing.or_an_edit(group, Fix(text, remedy=REMEDY_AFTERWARDS))


def _failed(cohorts: list[Cohort]) -> str:
    return plural(total(cohorts), "failed allocation")


def _nodes(group: GroupAnalysis, cohorts: list[Cohort]) -> str:
    known = group.job.cluster.nodes
    ids = {one.node_id for cohort in cohorts for one in cohort.members}
    names = sorted(known[one].name or one for one in ids)
    listed = first_few([quote(name) for name in names], _MOST_NODES)
    return f"nodes {listed}" if len(names) > 1 else f"node {listed}"
