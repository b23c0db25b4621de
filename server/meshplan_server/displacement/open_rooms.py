"""Narrows the nodes that a replay tries for a group, so that a large cluster is searched once."""

from collections.abc import Collection

from meshplan_server.fit.layout import Layout
from meshplan_server.fit.placing import GroupFitter
from meshplan_server.fit.room import NodeRoom


def open_rooms(fitter: GroupFitter, numbers: Collection[int]) -> tuple[NodeRoom, ...]:
    """The nodes that may take one of the allocations with these indexes, as the load is now.

    No other node can later, unless a rollout gives up room on it. The group's own limits are left
    out, since they loosen as its allocations stop.
    """
    ask, empty = fitter.ask, Layout([], {})
    if fitter.qualification.volumes:
        tries = [(room, number) for number in numbers for room in fitter.candidates(number)]
        return tuple({room: None for room, n in tries if fitter.try_on(empty, room, n).usage})
    rooms = _qualifying(fitter)
    if not fitter.evictions.are_possible:
        rooms = [
            room
            for room in rooms
            if ask.memory <= room.memory - room.load.memory and ask.cpu <= room.cpu - room.load.cpu
        ]
        if ask.is_divisible:
            return tuple(rooms)
    return tuple(room for room in rooms if fitter.try_on(empty, room, 0).usage)


def _qualifying(fitter: GroupFitter) -> list[NodeRoom]:
    """Most groups of a cluster ask the same of a node, and so share one list."""
    shared = fitter.job.cluster.answers.setdefault(_qualifying, {})
    if (key := (id(fitter.rooms), fitter.qualification.key)) not in shared:
        refusals = (
            (room, fitter.qualification.for_new(room.node)) for room in fitter.rooms.values()
        )
        shared[key] = [room for room, refusal in refusals if not (refusal and refusal.is_certain)]
    rooms: list[NodeRoom] = shared[key]
    return rooms
