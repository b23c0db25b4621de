"""Runs the rules that span jobs, over the roster of a plan."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from meshplan.v1.conclusion_pb2 import NotChecked
from meshplan.v1.diagnostic_pb2 import SourceRange
from meshplan.v1.fleet_pb2 import MeshFinding
from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.report_pb2 import SuppressedFinding
from meshplan.v1.route_pb2 import RouteChange
from meshplan_server.callers.graph import Mesh
from meshplan_server.callers.model import Claim
from meshplan_server.findings import catalog
from meshplan_server.findings.loop import Raised, RuleLoop
from meshplan_server.findings.of_a_job import worst_first
from meshplan_server.nomad.target import Target
from meshplan_server.pipeline import routes
from meshplan_server.pipeline.job import Context
from meshplan_server.pipeline.plan import Plan
from meshplan_server.pipeline.roster import Roster


class MeshPlan(NamedTuple):
    """What a change does across its jobs."""

    mesh: Mesh
    # The worst come first, and those that are set aside have their `suppression_reason`.
    findings: list[MeshFinding]
    not_checked: list[NotChecked]
    routes: Sequence[RouteChange]


def plan_mesh(
    roster: Roster,
    context: Context,
    target: Target,
    cluster: Cluster,
    *,
    consul_datacenters: Mapping[str, str],
    of_terraform: Iterable[MeshFinding] = (),
    of_the_room: Iterable[Raised] = (),
) -> MeshPlan:
    """The last two are findings of other rules about whole jobs, which are listed with these."""
    loop = RuleLoop()
    of_routes = routes.of_the_change(loop, roster, context.traefik, cluster, consul_datacenters)
    mesh = Mesh(
        roster.members,
        context.consul,
        consul_datacenters=consul_datacenters,
        enterprise=target.enterprise,
        is_whole_cluster=cluster.whole_cluster,
        unread=cluster.unread,
        has_unreadable_jobs=roster.has_unreadable_jobs,
        waits_for_routes=of_routes.waits,
    )
    raised = loop.run(
        catalog.MESH_RULES,
        mesh,
        rests_on_a_stand_in=lambda concern: (
            not roster.in_doubt.isdisjoint([concern.site.job, *concern.related_jobs])
        ),
    )
    findings = [
        *of_terraform,
        *(_mesh_finding(one, roster) for one in (*raised, *of_routes.raised, *of_the_room)),
        *_entries_left_unused(roster, mesh),
    ]
    return MeshPlan(mesh, context.gate.weighed(findings), loop.not_checked, of_routes.changes)


def with_findings_across(plan: Plan, across: Iterable[MeshFinding]) -> Plan:
    """The plan of a job that is planned alone, which has no other list for these findings."""
    findings, suppressed = list(plan.findings), list(plan.suppressed)
    for found in across:
        if found.job != plan.job:
            found.finding.group = ""  # it is a group of another job
        if reason := found.suppression_reason:
            suppressed.append(SuppressedFinding(finding=found.finding, reason=reason))
        else:
            findings.append(found.finding)
    return replace(plan, findings=worst_first(findings), suppressed=suppressed)


def _mesh_finding(raised: Raised, roster: Roster) -> MeshFinding:
    concern, site = raised.concern, raised.concern.site
    found = MeshFinding(
        finding=raised.at_site(),
        job=roster.members[site.job].summary,
        related_jobs=[roster.members[key].summary for key in concern.related_jobs],
        related_ranges=[SourceRange.FromString(s.range) for s in concern.related_sites if s.range],
    )
    # A finding about a new job as a whole points at the job.
    if site.job in roster.added_at and not found.finding.range.line:
        found.finding.range.CopyFrom(roster.added_at[site.job])
    return found


def _entries_left_unused(roster: Roster, mesh: Mesh) -> Iterator[MeshFinding]:
    """Another job may have taken a gateway over, and then its config entry must not be deleted."""
    written: dict[str, list[Claim]] = defaultdict(list)
    for member in mesh.members.values():
        for claim in member.after.claims if member.after and not member.after.is_stopped else ():
            written[claim.id].append(claim)
    for job, finding, claims in roster.entries_left:
        rivals = ((old, new) for old in claims for new in written[old.id])
        if not any(mesh.same_tenancy(old.tenancy, new.tenancy) for old, new in rivals):
            yield MeshFinding(finding=finding, job=job)
