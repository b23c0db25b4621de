"""Stands in for the evictions that `--lose any` has no time to follow on a large cluster.

Each loss is replayed as if services and batch jobs could not evict. Nomad evicts only when no node
has room, so that is exact unless a group that may evict lacks room.
"""

from copy import copy

from msgspec import structs

from meshplan.v1.fit_pb2 import FIT_VERDICT_BLOCKS, FIT_VERDICT_DEPENDS, FIT_VERDICT_FITS
from meshplan_server.cluster import ClusterState
from meshplan_server.cluster.records import Preemption
from meshplan_server.displacement.forecast import Forecast
from meshplan_server.displacement.group_forecast import GroupForecast
from meshplan_server.fit.preemption import PRIORITY_GAP

_MOST_NODES_FOLLOWED = 30
_NOT_FOLLOWED = "evictions may change that, and only a plan that loses this node alone follows them"


def as_lose_any_replays_it(cluster: ClusterState) -> ClusterState:
    if len(cluster.nodes) <= _MOST_NODES_FOLLOWED:
        return cluster
    without = copy(cluster)
    known = cluster.preemption or Preemption()
    without.preemption = structs.replace(known, service=False, batch=False)
    return without


def doubt_what_evictions_may_change(
    forecast: Forecast, cluster: ClusterState
) -> list[GroupForecast]:
    """Gives the groups that may evict, although the forecast was made as if they could not."""
    if len(cluster.nodes) <= _MOST_NODES_FOLLOWED:
        return []
    short = (one for one in forecast.groups if one.verdict != FIT_VERDICT_FITS)
    lacking_room = [one for one in short if _lacks_only_room(one, forecast)]
    evicting = [one for one in lacking_room if _may_evict(one, cluster)]
    for one in lacking_room if evicting else ():
        one.verdict = FIT_VERDICT_DEPENDS if one.verdict == FIT_VERDICT_BLOCKS else one.verdict
        one.notes.append(_NOT_FOLLOWED)
    return evicting


def _lacks_only_room(group: GroupForecast, forecast: Forecast) -> bool:
    if group.displaced.not_replaced or not group.outcomes:
        return False
    demand = group.outcomes[0][0]
    return forecast.settled.fitters[demand].qualifies_somewhere(demand.work.missing[0])


def _may_evict(group: GroupForecast, cluster: ClusterState) -> bool:
    job = group.group.job.job
    if cluster.preemption and not getattr(cluster.preemption, job.type):
        return False
    priorities = (cluster.priorities.get(name) or 1 for name in cluster.load.of_job)
    return any(priority <= job.priority - PRIORITY_GAP for priority in priorities)
