"""The room that a job may take from others of lower priority, on one node.

Nomad evicts the holders of a static port or a device that it needs. For CPU, memory and disk it
starts at the lowest priority, and goes no higher than it must. Which allocations it picks among
those is its own choice, and is not copied here.
"""

from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from operator import add, attrgetter
from typing import NamedTuple

from meshplan.v1.job_pb2 import Job
from meshplan_server.cluster.records import Allocation, Preemption
from meshplan_server.cluster.refusals import Certainty, Refusal, not_given
from meshplan_server.fit.resources import ResourceAsk, Usage, minus, plus, total
from meshplan_server.fit.room import NodeRoom
from meshplan_server.fit.work import JobWork

PRIORITY_GAP = 10
_BY_CHANCE = Refusal(
    "preemption",
    "it fits only if Nomad finds allocations of lower priority to evict",
    certainty=Certainty.CHANCE,
)
TOO_FEW = Refusal(
    "preemption",
    "when Nomad evicts it overlooks the job's own allocations on the node, and may evict too few",
    certainty=Certainty.CHANCE,
)


class Victim(NamedTuple):
    """Something on a node that the job has the priority to evict."""

    allocation: Allocation | None  # None stands for all that another replayed job holds there
    priority: int
    usage: Usage


class MadeRoom(NamedTuple):
    """What evicting achieves for one allocation on one node.

    `usage` and `refusal` are as in a `TrialPlacement`.
    """

    usage: Usage | None
    refusal: Refusal | None
    possible: Sequence[Victim] = ()  # Nomad evicts some of these, and nothing else
    certain: Sequence[Victim] = ()  # those of them that it cannot spare


class _Candidates(NamedTuple):
    victims: list[Victim]  # lowest priority first
    others: int  # how many allocations of other jobs the node has
    unknown: Refusal | None = None  # what the request leaves out, if that may spare them


class Evictions:
    def __init__(self, work: JobWork, evictable: Collection[str] | None = None) -> None:
        """If `evictable` is given, only the allocations with those IDs may be evicted."""
        self._job, self._cluster, self._moved_on = work.job, work.cluster, work.moved_on
        self._evictable = evictable
        self._is_known = work.cluster.preemption is not None
        self._is_on = getattr(work.cluster.preemption or Preemption(), work.job.type, False)
        self._found: dict[NodeRoom, _Candidates] = {}
        self.are_possible = (self._is_on or not self._is_known) and (
            work.job.priority > PRIORITY_GAP
        )

    def victims_on(self, room: NodeRoom) -> list[Victim]:
        """All that the job has the priority to evict from the node."""
        return self._candidates(room).victims

    def make_room(
        self, room: NodeRoom, load: Usage, ask: ResourceAsk, gone: Collection[str] = ()
    ) -> MadeRoom | None:
        """What Nomad evicts so that `ask` fits beside `load`. None if it may evict nothing there.

        Call it only if `ask` does not fit as things are. `gone` has the IDs of allocations that the
        caller has taken out of the load. Victims that it has left in are named again, so that the
        answer covers the earlier placements on the node too.
        """
        victims, others, unknown = self._candidates(room)
        if gone:
            left = [v for v in victims if not (v.allocation and v.allocation.id in gone)]
            victims, others = left, others - len(victims) + len(left)
        if not victims:
            return None
        usage, refusal = room.try_beside(_without(load, victims), ask)
        if not usage:
            return MadeRoom(None, refusal)
        holders, needed, doubt = _holders(room, load, ask, victims)
        usage, refusal = room.try_beside(_amounts_free(_without(load, holders)), ask)
        if not usage:
            # Nomad evicts nobody for cores or a dynamic port, but an earlier victim may free one.
            if not any(_excess(room, load, Usage())):
                return MadeRoom(None, refusal)
            usage, _ = room.try_beside(_without(load, victims), ask)
            return MadeRoom(usage, unknown or _BY_CHANCE, victims)

        rest = _without(load, needed)
        short = _excess(room, rest, usage)
        lowest = lowest_that_cover(short, [one for one in victims if one not in needed])
        possible = [one for one in victims if one in holders or one in lowest]
        spare = amounts_of(total(one.usage for one in possible if one not in needed))
        certain = [
            one
            for one in possible
            if one in needed or not _covers(_less(spare, amounts_of(one.usage)), short)
        ]
        has_own = load.allocations > others
        if (has_own or short[-1]) and not _any_one_is_enough(room, rest, usage, lowest):
            doubt = TOO_FEW
        return MadeRoom(usage, unknown or refusal or doubt, possible, certain)

    def may_miscount(self, room: NodeRoom, load: Usage, ask: ResourceAsk) -> bool:
        """Whether Nomad may evict too few from the node, and then reject its own plan for it.

        `load` differs from the node's present one only in the job's own allocations.
        """
        if room.try_beside(load, ask)[0] or not (made := self.make_room(room, load, ask)):
            return False
        if made.usage:
            return made.refusal is TOO_FEW
        seen = self._overlooking(room, load, Usage())
        return bool(room.try_beside(_without(seen, self.victims_on(room)), ask)[0])

    def _overlooking(self, room: NodeRoom, load: Usage, stopping: Usage) -> Usage:
        """The load with the CPU, memory and disk of other jobs alone, as Nomad counts it."""
        others = plus(minus(room.load, room.held_by(self._job)), stopping)
        return load._replace(cpu=others.cpu, memory=others.memory, disk=others.disk)

    def sees_room(
        self, room: NodeRoom, load: Usage, ask: ResourceAsk, stopping: Sequence[Allocation]
    ) -> MadeRoom | None:
        """Whether Nomad takes evicting to be enough, when `load` has the `stopping` allocations.

        It counts those of lower priority among its victims, and overlooks the job's own.
        """
        if not self.are_possible:
            return None
        job, (victims, _, unknown) = self._job, self._candidates(room)
        others = [one for one in stopping if not one.is_of(job.namespace, job.id)]
        freed = [one.usage for one in victims] + [
            room.usage_of(one)
            for one in others
            if (self._priority_of(one) or job.priority) <= job.priority - PRIORITY_GAP
        ]
        seen = self._overlooking(room, load, total(map(room.usage_of, others)))
        usage, doubt = room.try_beside(minus(seen, total(freed)), ask)
        return MadeRoom(usage, unknown or doubt, victims) if freed and usage else None

    def _priority_of(self, allocation: Allocation) -> int | None:
        return self._cluster.priorities.get((allocation.namespace or "default", allocation.job_id))

    def _candidates(self, room: NodeRoom) -> _Candidates:
        if not self.are_possible:
            return _Candidates([], 0)
        if moved := self._moved_on(room):
            return self._candidates_beside(room, moved)
        if room not in self._found:
            self._found[room] = self._candidates_beside(room, ())
        return self._found[room]

    def _candidates_beside(self, room: NodeRoom, moved: Sequence[tuple[Job, Usage]]) -> _Candidates:
        """What the `moved` jobs hold now counts, and not their allocations as they were read."""
        job = self._job
        highest = job.priority - PRIORITY_GAP
        victims = [
            Victim(None, other.priority, held)
            for other, held in moved
            if held.allocations and other.priority <= highest
        ]
        others = sum(held.allocations for other, held in moved if other is not job)
        settled = [job, *(other for other, _ in moved)]
        unknown = None if self._is_known else not_given("preemption", "the scheduler's settings")
        for allocation in room.allocations:
            if any(allocation.is_of(one.namespace, one.id) for one in settled):
                continue
            others += 1
            if self._evictable is not None and allocation.id not in self._evictable:
                continue
            priority = self._priority_of(allocation)
            if priority is None and self._is_on:
                unknown = not_given(
                    "preemption", "the priorities of the jobs that might be evicted"
                )
            elif priority is None or priority > highest:
                continue
            victims.append(Victim(allocation, priority or 0, room.usages[allocation.id]))
        return _Candidates(sorted(victims, key=attrgetter("priority")), others, unknown)


def _holders(
    room: NodeRoom, load: Usage, ask: ResourceAsk, victims: list[Victim]
) -> tuple[list[Victim], list[Victim], Refusal | None]:
    """The victims that hold a port or device that is lacking, those that must go, and any doubt."""
    holders: list[Victim] = []
    needed: list[Victim] = []
    doubt = None
    if ask.ports and _is_lacking(room, load, ask._replace(devices=())):
        numbers = {port.number for port in ask.ports if port.number}
        holders = [v for v in victims if any(port.number in numbers for port in v.usage.ports)]
        # Nomad goes by the number alone, and spares a holder that was given it as a dynamic port.
        if room.has_only_one_address and not any(map(room.may_be_dynamic, numbers)):
            needed = list(holders)
        else:
            doubt = _BY_CHANCE
    devices = ask._replace(ports=())
    if ask.devices and _is_lacking(room, _without(load, needed), devices):
        users = [one for one in victims if one.usage.devices and one not in needed]
        freed = _without(load, [*needed, *users])
        needed += [
            one
            for one in users
            if _is_lacking(room, freed._replace(devices=freed.devices + one.usage.devices), devices)
        ]
        holders += [one for one in users if one not in holders]
        if len(ask.devices) > 1:
            doubt = _BY_CHANCE
    return holders, needed, doubt


def _is_lacking(room: NodeRoom, load: Usage, ask: ResourceAsk) -> bool:
    """Whether the node lacks one of the ports or devices, whatever else it lacks."""
    _, refusal = room.try_beside(load, ask)
    return bool(refusal and refusal.is_certain and refusal.kind in ("ports", "devices"))


def lowest_that_cover(short: Sequence[int], victims: list[Victim]) -> list[Victim]:
    """The victims of the lowest priorities, up to the first at which they hold enough together."""
    found: list[Victim] = []
    for _, of_one_priority in groupby(victims, attrgetter("priority")):
        if _covers(amounts_of(total(one.usage for one in found)), short):
            break
        found += of_one_priority
    return found


def _any_one_is_enough(room: NodeRoom, load: Usage, usage: Usage, victims: list[Victim]) -> bool:
    """Whether the allocation fits after any one eviction. Nomad makes one even if it miscounts."""
    if not victims:
        return True
    sizes = [amounts_of(one.usage) for one in victims]
    least = [min(amounts) for amounts in zip(*sizes, strict=True)]
    short, over = _excess(room, load, usage), _excess(room, load, Usage())
    if any(over) and not any(_excess(room, room.load, Usage())):
        # An earlier placement has evicted at least one, and at least what it lacked.
        short = _less(short, list(map(max, over, least)))
    return _covers(least, short)


def amounts_of(usage: Usage) -> tuple[int, ...]:
    return usage.cpu, usage.memory, usage.disk, usage.allocations


def _amounts_free(load: Usage) -> Usage:
    """The load with only its ports, cores and devices."""
    return load._replace(cpu=0, memory=0, disk=0, allocations=0)


def _excess(room: NodeRoom, load: Usage, usage: Usage) -> list[int]:
    """By how much each amount of the load and the usage together exceeds what the node has."""
    capacity = room.cpu, room.memory, room.disk, room.most_allocations
    return _less(list(map(add, amounts_of(load), amounts_of(usage))), capacity)


def _less(amounts: Sequence[int], taken: Sequence[int]) -> list[int]:
    return [max(amount - part, 0) for amount, part in zip(amounts, taken, strict=True)]


def _covers(amounts: Sequence[int], short: Sequence[int]) -> bool:
    return not any(_less(short, amounts))


def _without(load: Usage, victims: Iterable[Victim]) -> Usage:
    return minus(load, total(one.usage for one in victims))
