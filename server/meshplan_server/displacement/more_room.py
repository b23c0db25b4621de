"""What an operator can do to the cluster so that a group fits. Each way is replayed first."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import chain, islice

from msgspec import structs

from meshplan.v1.fit_pb2 import FIT_VERDICT_FITS
from meshplan_server.cluster.node_classes import without_unique_keys
from meshplan_server.cluster.records import Node
from meshplan_server.displacement.demands import Demand
from meshplan_server.displacement.forecast import Forecast
from meshplan_server.displacement.group_forecast import GroupForecast
from meshplan_server.fit.outcome import GroupFit
from meshplan_server.fit.resources import ResourceAsk
from meshplan_server.fit.room import NodeRoom

_MOST_TRIES = 3  # of each kind of way
_AMOUNTS = {"cpu": "MHz of CPU", "memory": "MB of memory", "disk": "MB of disk"}


def ways_to_fit(forecast: Forecast, group: GroupForecast) -> list[str]:
    short = [pair for pair in group.outcomes if pair[1].verdict != FIT_VERDICT_FITS]
    if not short or group.displaced.not_replaced:
        return []
    trials = _Trials(forecast, group, *short[0])
    kinds = (trials.eligible_nodes(), trials.freed_room(), trials.new_nodes())
    return [way for ways in kinds for way in islice(ways, 1)]


class _Trials:
    def __init__(
        self, forecast: Forecast, group: GroupForecast, demand: Demand, outcome: GroupFit
    ) -> None:
        self._forecast, self._group, self._demand, self._outcome = forecast, group, demand, outcome
        self._rooms = group.group.job.rooms

    def _fits_with(self, added: Sequence[NodeRoom], instead_of: NodeRoom | None = None) -> bool:
        def with_them(demand: Demand) -> Demand:
            kept = (room for room in demand.work.rooms or () if room is not instead_of)
            return replace(demand, work=demand.work._replace(rooms=(*kept, *added), scoring=None))

        demands = {demand: with_them(demand) for demand in self._forecast.demands}
        asked = [demands[demand] for demand, _ in self._group.outcomes]
        contest = replace(self._forecast.contest, budget=self._forecast.contest.budget // 100)
        return contest.all_fit(list(demands.values()), asked)

    def eligible_nodes(self) -> Iterator[str]:
        closed = [
            room
            for room in self._rooms.values()
            if (room.node.availability, room.node.status) == ("ineligible", "ready")
            and room not in self._forecast.contest.leaving
        ]
        closed.sort(key=lambda room: room.load.memory - room.memory)
        for room in closed[:_MOST_TRIES]:
            opened = copy(room)
            opened.node = room.node.as_ready()
            if self._fits_with([opened]):
                yield f"make node {room.node.label} eligible"

    def freed_room(self) -> Iterator[str]:
        """Frees enough for those that lack room, or else for more of those that may go there."""
        work = self._demand.work
        lacking = [work.ask] * (len(work.missing) - work.spare - self._outcome.reached)
        rivals = [
            one for one in self._forecast.settled.rivals[self._demand] if one.work is not work
        ]
        others = [one.work.ask for one in rivals for _ in one.work.missing]
        own = [work.ask] * len(work.missing)
        full = (one.rooms for one in self._outcome.ruled_out if one.refusal.kind in _AMOUNTS)
        rooms = sorted(chain(*full), key=lambda room: room.load.memory - room.memory)
        for asks in (lacking, lacking + others, own, own + others):
            for room in rooms[:_MOST_TRIES]:
                larger, freed = _enlarged(room, asks)
                if freed and self._fits_with([larger], instead_of=room):
                    yield f"free {' and '.join(freed)} on node {room.node.label}"

    def new_nodes(self) -> Iterator[str]:
        """A new node gets the system jobs of the one that it is like."""
        model = self._rooms[self._group.on_the_nodes[0].node_id]
        displaced = self._forecast.contest.displaced
        of_system_jobs = {
            allocation.id
            for one in displaced
            if one.group.job.job.type == "system"
            for allocation in one.group.live
        }
        load = [one for one in model.allocations if one.id in of_system_jobs]
        added = []
        for number in range(1, _MOST_TRIES + 1):
            added.append(model.like(_another(model.node, number), load))
            if self._fits_with(added):
                nodes = "a node" if number == 1 else f"{number} nodes"
                volumes = self._demand.side.group.volumes.values()
                has_volumes = any(volume.type == "host" for volume in volumes)
                rest = ", with its host volumes" if has_volumes else ""
                yield f"add {nodes} like {model.node.label}{rest}"


def _enlarged(room: NodeRoom, asks: list[ResourceAsk]) -> tuple[NodeRoom, list[str]]:
    """The node with just enough for the asks, and what that takes. Nothing, if it is too small."""
    larger, freed = copy(room), []
    for name, unit in _AMOUNTS.items():
        asked, has = sum(getattr(ask, name) for ask in asks), getattr(room, name)
        if asked > has:
            return room, []
        if (more := getattr(room.load, name) + asked - has) > 0:
            setattr(larger, name, has + more)
            freed.append(f"{more} {unit}")
    return larger, freed


def _another(node: Node, number: int) -> Node:
    """A new node of the same kind. It has the static host volumes, and none of the dynamic ones."""
    name = f"{node.id}+{number}"
    return structs.replace(
        node.as_ready(),
        id=name,
        name=name,
        attributes=without_unique_keys(node.attributes),
        meta=without_unique_keys(node.meta),
        host_volumes={name: one for name, one in (node.host_volumes or {}).items() if not one.id},
    )
