"""The room that allocations hold after they were told to stop, until their clients are done.

The first pass of a rollout still finds it taken. Later passes are taken to find it free.
"""

from collections.abc import Mapping
from typing import NamedTuple

from meshplan_server.cluster.records import Allocation
from meshplan_server.cluster.refusals import Refusal
from meshplan_server.fit.resources import Usage, total
from meshplan_server.fit.room import NodeRoom, rooms_of
from meshplan_server.fit.work import JobWork


class Stopping(NamedTuple):
    """What is stopping on one node."""

    allocations: list[Allocation]
    usage: Usage


def stopping_by_room(job: JobWork) -> Mapping[NodeRoom, Stopping]:
    """It is worked out once for a cluster, however many jobs are replayed."""
    cluster, rooms = job.cluster, rooms_of(job.cluster, job.target)
    if (key := (Stopping, id(rooms))) not in cluster.answers:
        on_room: dict[NodeRoom, list[Allocation]] = {}
        for allocation in (one for of_job in cluster.load.stopping.values() for one in of_job):
            if room := rooms.get(allocation.node_id):
                on_room.setdefault(room, []).append(allocation)
        cluster.answers[key] = {
            room: Stopping(found, total(map(room.usage_of, found)))
            for room, found in on_room.items()
        }
    by_room: Mapping[NodeRoom, Stopping] = cluster.answers[key]
    return by_room


def clash_in(load: Usage) -> Refusal | None:
    """Tells if a successor shares a port or core with its stopping predecessor.

    Nomad then refuses the node to every job, whatever that asks for.
    """
    ports = [port for port in load.ports if port.number and not port.ignores_collision]
    if len(set(ports)) < len(ports):
        return Refusal("ports", "two allocations hold the same port")
    if len(set(load.cores)) < len(load.cores):
        return Refusal("cores", "two allocations hold the same core")
    return None
