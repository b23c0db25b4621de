"""Runs the rules about routes. Their code is loaded only for jobs that have route tags."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.plan_pb2 import Finding
from meshplan.v1.route_pb2 import RouteChange, TraefikSettings
from meshplan_server.admission import AdmittedJob
from meshplan_server.callers.model import Wait
from meshplan_server.findings import catalog
from meshplan_server.findings.loop import Raised, RuleLoop
from meshplan_server.pipeline.roster import Roster
from meshplan_server.routes import is_routed


class RoutePlan(NamedTuple):
    raised: Sequence[Raised] = ()
    changes: Sequence[RouteChange] = ()
    waits: Sequence[Wait] = ()


def of_the_change(
    loop: RuleLoop,
    roster: Roster,
    traefik: TraefikSettings,
    cluster: Cluster,
    consul_datacenters: Mapping[str, str],
) -> RoutePlan:
    if not any(group.touches_routes for job in roster.routed for group in job.groups):
        return RoutePlan()
    from meshplan_server.routes.changes import paired, route_changes
    from meshplan_server.routes.traffic import Traffic
    from meshplan_server.routes.waits import waits_of

    traffic = Traffic(
        roster.routed,
        traefik,
        consul_datacenters,
        is_whole_cluster=cluster.whole_cluster,
        unread=cluster.unread,
        has_unreadable_jobs=roster.has_unreadable_jobs,
    )
    summaries = {key: member.summary for key, member in roster.members.items()}
    pairs = list(paired(traffic.fates))
    return RoutePlan(
        list(loop.run(catalog.route_rules(), traffic)),
        route_changes(pairs, summaries),
        list(waits_of(pairs)),
    )


def in_job(loop: RuleLoop, admitted: AdmittedJob, traefik: TraefikSettings) -> list[Finding]:
    """What the rules say of a job's routes, as if it were new and no other job ran."""
    if not is_routed(admitted.job):
        return []
    from meshplan_server.routes.rollouts import RoutedJob
    from meshplan_server.routes.traffic import Traffic

    traffic = Traffic([RoutedJob.running(admitted).as_new()], traefik, {})
    return [raised.at_site() for raised in loop.run(catalog.route_rules(), traffic)]
