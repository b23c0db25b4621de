"""What the evictions by one displaced group do to the others.

A replay leaves what is evicted where it is. In truth that leaves its own group short, may free more
room than was needed, and gets a successor that wants room in its turn.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from meshplan_server.displacement.contest import Contest, Settled
from meshplan_server.displacement.demands import Demand, Displaced, by_chance
from meshplan_server.fit.layout import Layout
from meshplan_server.fit.outcome import Evicted
from meshplan_server.fit.resources import ResourceAsk, Usage, minus, plus, total
from meshplan_server.fit.room import NodeRoom

_MOVES_ON = by_chance("what another group evicts wants room in its turn")


class EvictionsByOthers(NamedTuple):
    """The evictions that one group has to reckon with."""

    displaced: Displaced
    contest: Contest
    settled: Settled

    def _evicted(self) -> Iterator[tuple[Demand, Evicted]]:
        for demand, outcome in self.settled.outcomes.items():
            if demand.group is not self.displaced.group:
                yield from ((demand, one) for one in outcome.evictions)

    def own_victims(self) -> list[Evicted]:
        own = {allocation.id for allocation in self.displaced.staying}
        return list(
            {a.allocation.id: a for _, a in self._evicted() if a.allocation.id in own}.values()
        )

    def may_leave_room(self, demand: Demand) -> bool:
        """Whether the group may fit into what an eviction frees beyond its own need."""
        victims: dict[NodeRoom, dict[str, Usage]] = {}
        for _, one in self._evicted():
            victims.setdefault(one.room, {})[one.allocation.id] = _usage(one)
        fitter = self.settled.fitters[demand]
        for evictor, room in {(evictor, one.room) for evictor, one in self._evicted()}:
            ask = evictor.work.ask
            load = minus(room.load, total(victims[room].values()))
            layout = Layout([], {room: plus(load, Usage(ask.cpu, ask.memory, ask.disk, 1))})
            tries = (fitter.try_on(layout, room, n, evicting=False) for n in demand.work.missing)
            if any(placement.usage for placement in tries):
                return True
        return False

    def may_take_its_room(self, demands: Sequence[Demand]) -> bool:
        """Whether a group that fits may not, once all that may be evicted has moved."""
        displaced, group, own = self.displaced, self.displaced.group, self.own_victims()
        if own and (not displaced.successors or group.has_canaries or group.is_halted):
            return True
        asked, added = [], list[Demand]()
        for demand in displaced.placements:
            added += self._stand_ins(demand)
            if demand is displaced.successors:
                missing = (*demand.work.missing, *(one.allocation.index for one in own))
                demand = replace(demand, work=demand.work._replace(missing=missing))
            asked.append(demand)
        if not (own or added) or group.is_on_every_node:
            return False
        others = [one for one in demands if one not in displaced.placements]
        # What was evicted has changed the loads, and so the scores.
        others, asked = ([one.on_any_node() for one in each] for each in (others, asked))
        contest = replace(self.contest, budget=self.contest.budget // 10)
        return not contest.all_fit([*others, *asked, *added], asked)

    def _stand_ins(self, demand: Demand) -> Iterator[Demand]:
        """A placement for each victim of another group, on any node that this demand wants.

        One that the group itself has the priority to evict cannot get in its way.
        """
        group, ask, evictions = (
            demand.group,
            demand.work.ask,
            self.settled.fitters[demand].evictions,
        )
        own = {allocation.id for allocation in group.live}
        for victim_id, one in {one.allocation.id: one for _, one in self._evicted()}.items():
            usage = _usage(one)
            rooms = tuple(room for room in demand.work.rooms or () if room.has_amounts_for(usage))
            evictable = (victim.allocation for victim in evictions.victims_on(one.room))
            if rooms and victim_id not in own and one.allocation not in evictable:
                held = {port.number for port in usage.ports}
                ports = tuple(port for port in ask.ports if port.number in held)
                devices, cores = ask.devices if usage.devices else (), len(usage.cores)
                cpu = 0 if cores else usage.cpu
                work = demand.work._replace(
                    name=victim_id,
                    ask=ResourceAsk(cpu, usage.memory, usage.disk, cores, ports, devices),
                    missing=demand.work.missing[:1],
                    rooms=rooms,
                    doubt=_MOVES_ON,
                    scoring=None,
                )
                yield replace(demand, work=work)


def _usage(evicted: Evicted) -> Usage:
    return evicted.room.usages[evicted.allocation.id]
