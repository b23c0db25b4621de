"""Where allocations are at one moment of a replay, and the limits that count them."""

import copy
from collections.abc import Mapping
from typing import Self

from meshplan_server.cluster import node_values
from meshplan_server.cluster.refusals import Refusal
from meshplan_server.fit.resources import Usage, minus, plus
from meshplan_server.fit.room import NodeRoom
from meshplan_server.fit.stopping import Stopping
from meshplan_server.fit.work import Running

EACH_NODE = "${node.unique.id}"


class Limit:
    """A cap on how many allocations may run on the nodes that share one value, such as a rack."""

    def __init__(self, groups: frozenset[str], target: str, most: int, refusal: Refusal) -> None:
        """`groups` are those whose allocations count: one, or all of its job."""
        self.groups, self.target, self.most, self.refusal = groups, target, most, refusal
        self.is_per_node = target == EACH_NODE
        self._read = node_values.getter(target)

    def key(self, room: NodeRoom) -> tuple[frozenset[str], str, node_values.Value]:
        return self.groups, self.target, self._read(room.node)


class Layout:
    """The nodes' loads at one moment of a replay. `loads` may be shared with other jobs.

    If it holds the groups of several jobs, no two of those jobs may have a group's name in common,
    unless they are versions of one job.
    """

    def __init__(self, limits: list[Limit], loads: dict[NodeRoom, Usage]) -> None:
        self.loads, self._limits = loads, list({(a.groups, a.target): a for a in limits}.values())
        self.counts: dict[object, int] = {}  # by the key of a limit
        self.vacated: dict[NodeRoom, tuple[str, ...]] = {}  # the IDs of what has stopped there
        self.stopping: Mapping[NodeRoom, Stopping] = {}  # it is set only for the first pass

    def copy(self) -> Self:
        clone = copy.copy(self)
        clone.loads, clone.counts = dict(self.loads), dict(self.counts)
        clone.vacated = dict(self.vacated)
        return clone

    def once_stopped(self) -> Self:
        """A view in which what is stopping has ended. It shares all else with this layout."""
        view = copy.copy(self)
        view.stopping = {}
        return view

    def load(self, room: NodeRoom) -> Usage:
        """What a pass finds taken on the node."""
        if self.stopping and room in self.stopping:
            return plus(self._lasting_load(room), self.stopping[room].usage)
        return self.loads.get(room) or room.load

    def _lasting_load(self, room: NodeRoom) -> Usage:
        return self.loads.get(room) or room.load

    def count(self, group: str, room: NodeRoom | None, change: int) -> None:
        for limit in self._limits:
            if room and group in limit.groups:
                key = limit.key(room)
                self.counts[key] = self.counts.get(key, 0) + change

    def add(self, group: str, room: NodeRoom | None, usage: Usage) -> None:
        if room:
            self.loads[room] = plus(self._lasting_load(room), usage)
            self.count(group, room, 1)

    def remove(self, group: str, running: Running) -> None:
        if running.room:
            self.loads[running.room] = minus(self._lasting_load(running.room), running.usage)
            self.count(group, running.room, -1)

    def resize(self, running: Running, resized: Usage) -> None:
        """Applies an update in place, which changes only CPU, memory and disk."""
        if running.room:
            load, held = self._lasting_load(running.room), running.usage
            self.loads[running.room] = load._replace(
                cpu=load.cpu + resized.cpu - held.cpu,
                memory=load.memory + resized.memory - held.memory,
                disk=load.disk + resized.disk - held.disk,
            )

    def stop(self, group: str, running: Running) -> None:
        self.remove(group, running)
        if running.room:
            self.vacated[running.room] = (*self.vacated.get(running.room, ()), running.id)
