"""What the evictions by one displaced group do to the others.

A replay leaves what is evicted where it is. In truth that leaves its own group short, may free more
room than was needed, and gets a successor that wants room in its turn.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from meshplan_server.displacement.contest import Contest, Settled
from meshplan_server.displacement.demands import Demand, Displaced, by_chance
from meshplan_server.fit.outcome import Evicted
from meshplan_server.fit.placing import layout_of
from meshplan_server.fit.preemption import amounts_of, lowest_that_cover
from meshplan_server.fit.resources import ResourceAsk, Usage, minus, plus, total
from meshplan_server.fit.room import NodeRoom

# Beyond this many possible victims, it is not worked out which groups they leave alone.
_MOST_VICTIMS = 200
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
        if _are_too_many(self.settled):
            return self.settled.fitters[demand].qualifies_somewhere(demand.work.missing[0])
        victims: dict[NodeRoom, dict[str, Usage]] = {}
        for _, one in self._evicted():
            victims.setdefault(one.room, {})[one.allocation.id] = _usage(one)
        fitter = self.settled.fitters[demand]
        for evictor, room in {(evictor, one.room) for evictor, one in self._evicted()}:
            ask, usages = evictor.work.ask, victims[room].values()
            # Nomad stops evicting once it has enough. So of an amount that ran out, it leaves less
            # free than the largest victim held.
            short = _may_run_out(room, evictor, self.settled)
            is_left = (
                lacks and wanted < max(amounts_of(usage)[kind] for usage in usages)
                for kind, (lacks, wanted) in enumerate(zip(short, _amounts(demand), strict=True))
            )
            if ask.is_divisible and demand.work.ask.is_divisible and not any(is_left):
                continue
            load = plus(minus(room.load, total(usages)), Usage(*_amounts(evictor)))
            layout = layout_of(fitter.job, [fitter], {room: load})
            tries = (fitter.try_on(layout, room, n, evicting=False) for n in demand.work.missing)
            if any(placement.usage for placement in tries):
                return True
        return False

    def may_take_its_room(self, demands: Sequence[Demand]) -> bool:
        """Whether a group that fits may not, once all that may be evicted has moved."""
        displaced, group, own = self.displaced, self.displaced.group, self.own_victims()
        if own and (not displaced.successors or group.has_canaries or group.is_halted):
            return True
        if _are_too_many(self.settled):
            return bool(displaced.placements) and not group.is_on_every_node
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
        group, ask = demand.group, demand.work.ask
        evictions = self.settled.fitters[demand].evictions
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


def spare_the_higher_priorities(settled: Settled) -> None:
    """Keeps of the possible victims on each node those that Nomad may need to reach.

    It starts at the lowest priority, and goes higher only if that does not free enough.
    """
    if _are_too_many(settled):
        return
    evictors: dict[NodeRoom, dict[Demand, None]] = {}
    for demand, outcome in settled.outcomes.items():
        for one in outcome.evictions:
            evictors.setdefault(one.room, {})[demand] = None
    for room, demands in evictors.items():
        if not all(demand.work.ask.is_divisible for demand in demands):
            continue  # whoever holds a port or a device goes, whatever its priority
        placements = sum(demand.work.wanted for demand in demands)
        for demand in demands:
            victims = settled.fitters[demand].evictions.victims_on(room)
            outcome = settled.outcomes[demand]
            # What one eviction frees beyond its need, another group may take before the next.
            needed = [
                sum(_amounts(one)[kind] * one.work.wanted for one in demands)
                + (placements - 1) * max(amounts_of(victim.usage)[kind] for victim in victims)
                if lacks
                else 0
                for kind, lacks in enumerate(_may_run_out(room, demand, settled))
            ]
            reached = [victim.allocation for victim in lowest_that_cover(needed, victims)]
            outcome.evictions = [
                one
                for one in outcome.evictions
                if one.room is not room or one.is_certain or one.allocation in reached
            ]


def _are_too_many(settled: Settled) -> bool:
    return sum(len(outcome.evictions) for outcome in settled.outcomes.values()) > _MOST_VICTIMS


def _amounts(demand: Demand) -> tuple[int, int, int, int]:
    """What one placement takes, in the order of a Usage."""
    return demand.work.ask.cpu, demand.work.ask.memory, demand.work.ask.disk, 1


def _may_run_out(room: NodeRoom, evictor: Demand, settled: Settled) -> list[bool]:
    """For each of those amounts, whether the node may run out of it.

    What is evicted from other nodes may come to it, and so may all that competes with the evictor.
    """
    there = [one for one in settled.rivals[evictor] if _may_go_to(room, one)]
    evicted = (one for outcome in settled.outcomes.values() for one in outcome.evictions)
    moving = {one.allocation.id: _usage(one) for one in evicted if one.room is not room}
    load = amounts_of(total([room.load, *moving.values()]))
    has = room.cpu, room.memory, room.disk, room.most_allocations
    return [
        load[kind] + sum(_amounts(one)[kind] * one.work.wanted for one in there) > has[kind]
        or (kind == 0 and any(one.work.ask.cores for one in there))
        for kind in range(len(has))
    ]


def _may_go_to(room: NodeRoom, demand: Demand) -> bool:
    return bool(demand.work.outdated) or room in (demand.work.rooms or ())


def _usage(evicted: Evicted) -> Usage:
    return evicted.room.usages[evicted.allocation.id]
