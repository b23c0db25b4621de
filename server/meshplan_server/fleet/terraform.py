"""Plans a job whose change Terraform carries out."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from meshplan.v1 import plan_pb2 as pb
from meshplan.v1.fleet_pb2 import MeshFinding
from meshplan.v1.input_pb2 import Cluster
from meshplan_server.callers.model import Site
from meshplan_server.findings import catalog
from meshplan_server.findings.loop import RuleLoop
from meshplan_server.findings.of_a_job import worst_first
from meshplan_server.findings.remedies import costs
from meshplan_server.fleet.pairing import PairedVersions
from meshplan_server.pipeline.plan import Plan, PlannedGroup
from meshplan_server.plan.terraform import Apply, ApplyEffect, Resource


def apply_of(pair: PairedVersions) -> Apply:
    old, new = (
        Resource(one.given.file.name, one.terraform) if one and one.terraform else None
        for one in (pair.current, pair.desired)
    )
    seen = pair.current.seen if pair.current else None
    return Apply(seen.summary if seen else pb.JobSummary(), old, new)


def as_carried_out(pair: PairedVersions) -> PairedVersions:
    """The versions that run before and after, as far as that is known."""
    outcome = apply_of(pair).effect
    if outcome in (ApplyEffect.KEPT, ApplyEffect.ORPHANED, ApplyEffect.UNKNOWN):
        return pair._replace(desired=pair.current)
    return pair._replace(desired=None) if outcome is ApplyEffect.ENDS_STOPPED else pair


def plan_of(
    outcome: ApplyEffect, pair: PairedVersions, plan: Callable[[PairedVersions], Plan]
) -> Plan | None:
    """For versions as they are carried out. None where their texts alone decide."""
    if outcome is ApplyEffect.SUBMITTED_AGAIN:
        return plan(pair)
    if outcome is ApplyEffect.UNKNOWN:
        stop = plan(pair._replace(desired=None))  # it names the groups that run
        return Plan(
            job=stop.job, update=stop.update, job_changes=True, groups=stop.groups
        ).without_a_verdict()
    if outcome in (ApplyEffect.RECREATED, ApplyEffect.UNORDERED):
        stopped = Cluster(node_count=pair.cluster.node_count, job_stopped=True)
        return _one_after_the_other(
            plan(pair._replace(desired=None)), plan(pair._replace(cluster=stopped))
        )
    return None


def findings_of(pair: PairedVersions) -> Iterator[MeshFinding]:
    if not ((old := pair.current) and (seen := old.seen) and old.terraform):
        return
    the_job = Site(seen.key, "", b"", seen.at.SerializeToString())
    for raised in RuleLoop().run(catalog.TERRAFORM_RULES, apply_of(pair)):
        fix = costs.weighed(raised.concern.fix.text, seen.footprint.stakes)
        placed = raised._replace(concern=raised.concern._replace(at=the_job))
        yield MeshFinding(finding=placed.with_fix_text(fix).at_site(), job=seen.summary)


def _one_after_the_other(stop: Plan, start: Plan) -> Plan:
    """The plan of the start, with what the stop before it does.

    The config entries that the stop leaves behind are written again, so they are not mentioned.
    """
    stopped = {group.update.name: group for group in stop.groups if group.update.allocs.running}
    return replace(
        start,
        groups=[_after_a_stop(group, stopped.get(group.update.name)) for group in start.groups],
        differences=[one for one in start.differences if one.path != ("stop",)],
        findings=worst_first([*start.findings, *stop.findings]),
        suppressed=[*start.suppressed, *stop.suppressed],
    )


def _after_a_stop(group: PlannedGroup, stop: PlannedGroup | None) -> PlannedGroup:
    if not stop:
        return group
    action = pb.ACTION_REPLACE if group.update.allocs.wanted else pb.ACTION_STOP
    return replace(group, action=action, is_unchanged=False, stopped_first=stop)
