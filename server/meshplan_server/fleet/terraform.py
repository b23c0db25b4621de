"""Plans a job whose change Terraform carries out."""

from collections.abc import Callable, Iterator

from meshplan.v1 import plan_pb2 as pb
from meshplan.v1.diagnostic_pb2 import Severity
from meshplan.v1.fleet_pb2 import MeshFinding
from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.plan_service_pb2 import PlanUpdateResponse
from meshplan_server.findings import remedies
from meshplan_server.findings.consul import config_entry_left_behind
from meshplan_server.findings.terraform import RULES
from meshplan_server.fleet.pairing import PairedVersions
from meshplan_server.plan.terraform import Apply, Outcome, Resource

_RECREATED = "Terraform stops the job, and submits it again"


def apply_of(pair: PairedVersions) -> Apply:
    old, new = (
        Resource(one.given.file.name, one.terraform) if one and one.terraform else None
        for one in (pair.current, pair.desired)
    )
    return Apply((pair.current and pair.current.summary) or pb.JobSummary(), old, new)


def as_carried_out(pair: PairedVersions) -> PairedVersions:
    """The versions that run before and after, as far as that is known."""
    outcome = apply_of(pair).outcome
    if outcome in (Outcome.KEPT, Outcome.ORPHANED, Outcome.UNKNOWN):
        return pair._replace(desired=pair.current)
    return pair._replace(desired=None) if outcome is Outcome.ENDS_STOPPED else pair


def plan_of(
    outcome: Outcome, pair: PairedVersions, plan: Callable[[PairedVersions], PlanUpdateResponse]
) -> PlanUpdateResponse | None:
    """For versions as they are carried out. None where their texts alone decide."""
    if outcome is Outcome.SUBMITTED_AGAIN:
        return plan(pair)
    if outcome is Outcome.UNKNOWN:
        return _without_a_verdict(plan(pair._replace(desired=None)))
    if outcome in (Outcome.RECREATED, Outcome.UNORDERED):
        stopped = Cluster(node_count=pair.cluster.node_count, job_stopped=True)
        return _one_after_the_other(
            plan(pair._replace(desired=None)), plan(pair._replace(cluster=stopped))
        )
    return None


def findings_of(pair: PairedVersions) -> Iterator[MeshFinding]:
    if not ((old := pair.current) and old.key and old.terraform):
        return
    apply, stakes = apply_of(pair), old.footprint.stakes if old.footprint else ()
    for rule in RULES:
        for concern in rule.check(apply):
            severity = Severity.ValueType(concern.severity) or rule.severities[0]
            finding = pb.Finding(
                code=rule.code,
                severity=severity,
                message=concern.message,
                details=concern.details,
                fix=remedies.weighed(concern.fix.text, stakes),
                remedy=rule.remedy(severity, concern.fix),
                range=old.at,
            )
            yield MeshFinding(finding=finding, job=old.summary)


def _without_a_verdict(stop: PlanUpdateResponse) -> PlanUpdateResponse:
    """The plan of a stop names the groups that run."""
    groups = [
        pb.GroupPlan(
            name=one.name, action=pb.ACTION_UNKNOWN, needs=pb.ACTION_UNKNOWN, running=one.running
        )
        for one in stop.groups
    ]
    return PlanUpdateResponse(job=stop.job, target=stop.target, job_changes=True, groups=groups)


def _one_after_the_other(stop: PlanUpdateResponse, start: PlanUpdateResponse) -> PlanUpdateResponse:
    """Adds what the stop does to the plan of the start."""
    stopped = {group.name: group for group in stop.groups}
    changes = [change for change in start.changes if change.path.text != "stop"]
    del start.changes[:]
    start.changes.extend(changes)
    # The config entries that a stop leaves behind are written again.
    start.findings.extend(one for one in stop.findings if one.code != config_entry_left_behind.code)
    start.findings.sort(key=lambda finding: -finding.severity)
    for group in start.groups:
        if (was := stopped.get(group.name)) and was.running:
            _add_stop(was, group)
    return start


def _add_stop(stop: pb.GroupPlan, group: pb.GroupPlan) -> None:
    action = pb.ACTION_REPLACE if group.wanted else pb.ACTION_STOP
    group.action, group.unchanged = action, False
    group.running, group.first_pass.stop = stop.running, stop.first_pass.stop
    del group.causes[:]
    group.causes_left_out = 0
    group.causes.add(
        kind=pb.CHANGE_KIND_UNCHANGED, effect=action, reason="recreated", note=_RECREATED
    )
    for step in reversed(stop.rollout):
        group.rollout.insert(0, step)
    for change in reversed([one for one in stop.registrations if one.with_allocation]):
        group.registrations.insert(0, change)
    staying = {task.name for task in stop.tasks}
    for task in group.tasks:
        if task.name in staying:
            task.action = action if task.action == pb.ACTION_CREATE else pb.ACTION_STOP
