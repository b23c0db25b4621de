"""Tells whether Nomad's choice among the nodes for a successor is known well enough to be used."""

import math
from collections.abc import Sequence

from meshplan_server.cluster import Allocation
from meshplan_server.cluster.node_filter import NodeFilter
from meshplan_server.displacement.change import NodeChange
from meshplan_server.displacement.standing import StandingGroup
from meshplan_server.fit.room import NodeRoom
from meshplan_server.fit.work import Scoring

# Among more nodes than this, ruling out the few that score lowest decides next to nothing.
_MOST_NODES = 12
_FEWEST_DRAWN = 2


def scoring_of(
    group: StandingGroup, gone: Sequence[Allocation], rooms: Sequence[NodeRoom], change: NodeChange
) -> Scoring | None:
    """None if anything but the loads and the group's own allocations goes into a node's score."""
    cluster, job, side = group.job.cluster, group.job.job, group.side
    algorithm = cluster.scheduler.scheduler_algorithm if cluster.scheduler else None
    # In Nomad Enterprise a node pool may have an algorithm of its own.
    if algorithm not in ("binpack", "spread") or side.target.enterprise:
        return None
    if not 1 < len(rooms) <= _MOST_NODES or any(room.doubt for room in rooms):
        return None
    devices = [device for task in side.group.tasks for device in task.resources.devices]
    affinities = [job.affinities, side.group.affinities, *(one.affinities for one in devices)]
    affinities += [task.affinities for task in side.group.tasks]
    if job.spreads or side.group.spreads or any(affinities):
        return None
    # A successor avoids the nodes on which its predecessors failed.
    has_failed = group.owed or any(one.reschedule_tracker for one in gone)
    stopping = {one.node_id for of_job in cluster.load.stopping.values() for one in of_job}
    if has_failed or group.has_canaries or any(room.node.id in stopping for room in rooms):
        return None
    reach, named = NodeFilter(job, side.target), change.named
    ready = (node for node in cluster.nodes.values() if node.availability == "ready")
    nodes = sum(node.id not in named and not reach.excludes(node) for node in ready)
    drawn = math.ceil(math.log2(max(nodes, 1))) if job.type == "service" else 0
    return Scoring(max(drawn, _FEWEST_DRAWN), algorithm == "spread", group.count)
