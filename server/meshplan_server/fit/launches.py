"""Replays one launch of a periodic or parameterized job.

A launch comes later, and batch work waits its turn. So a lack of room now proves nothing, and a
launch blocks only if not one of its allocations fits on the cluster at its best.
"""

from dataclasses import replace

from msgspec import structs

from meshplan.v1.fit_pb2 import FIT_VERDICT_BLOCKS, FIT_VERDICT_DEPENDS
from meshplan.v1.input_pb2 import Cluster
from meshplan_server.base.remembered import remembered
from meshplan_server.cluster.inventory import Inventory, Load, Nodes
from meshplan_server.cluster.records import Volume
from meshplan_server.cluster.state import ClusterState
from meshplan_server.fit.edits import edits_for
from meshplan_server.fit.outcome import GroupFit
from meshplan_server.fit.resources import ask_of
from meshplan_server.fit.verdicts import outcomes
from meshplan_server.fit.work import GroupWork, JobWork
from meshplan_server.nomad.job_types import runs_on_every_node
from meshplan_server.plan import JobUpdate

_Volumes = dict[tuple[str, str], Volume] | None


def replay_launch(update: JobUpdate) -> dict[str, GroupFit]:
    """The outcome of each group of a child job that is launched now, by the group's name."""
    groups = tuple(
        GroupWork(
            name=side.group.name,
            at=side.at,
            ask=ask_of(side.group, side.at, update.target),
            missing=tuple(range(side.group.count)),
        )
        for one in update.groups
        if (side := one.new) and side.group.count
    )
    cluster = update.cluster
    launch = JobWork(cluster, update.job, update.target, groups, True, cluster.is_whole, {})
    found = outcomes(launch) if groups else {}
    for work in groups:
        if (now := found.get(work.name)) and now.verdict == FIT_VERDICT_BLOCKS:
            waits = replace(now, verdict=FIT_VERDICT_DEPENDS, none_blocked=False)
            found[work.name] = _never_placed(update, launch, work) or waits
    return found


def _never_placed(update: JobUpdate, launch: JobWork, work: GroupWork) -> GroupFit | None:
    """The group's outcome, if its first allocation has no place even when nothing else runs."""
    first = work._replace(missing=(0,))
    alone = launch._replace(cluster=_at_its_best(launch.cluster), groups=(first,))
    outcome = outcomes(alone).get(work.name)
    if not outcome or outcome.verdict != FIT_VERDICT_BLOCKS or outcome.reached:
        return None
    if launch.is_whole and update.after:
        outcome.edits = edits_for(alone, first, outcome, update.after.written.job)
    if not runs_on_every_node(launch.job):
        outcome.wanted = work.wanted
    return outcome


def _at_its_best(cluster: ClusterState) -> ClusterState:
    """The cluster with every node back in service, and with nothing that holds room or a volume."""
    best = ClusterState(Cluster(), Inventory(_all_ready(cluster.nodes), Load()))
    best.is_whole, best.has_every_node = cluster.is_whole, cluster.has_every_node
    best.is_private, best.trusted_tests = cluster.is_private, cluster.trusted_tests
    best.csi_volumes = _unclaimed(cluster.csi_volumes)
    best.host_volumes = _unclaimed(cluster.host_volumes)
    return best


@remembered
def _all_ready(nodes: Nodes) -> Nodes:
    return Nodes(
        node if node.availability == "ready" else node.as_ready() for node in nodes.values()
    )


def _unclaimed(volumes: _Volumes) -> _Volumes:
    return volumes and {
        key: structs.replace(volume, allocations=None, write_allocs=None)
        for key, volume in volumes.items()
    }
