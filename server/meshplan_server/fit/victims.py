"""Names the allocations that a service or batch rollout evicts, over all of Nomad's choices."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from meshplan.v1.fit_pb2 import FIT_VERDICT_BLOCKS, FIT_VERDICT_DEPENDS, FIT_VERDICT_FITS
from meshplan_server.cluster.refusals import Certainty, Refusal
from meshplan_server.fit.bounds import surely_finishes
from meshplan_server.fit.layout import Layout
from meshplan_server.fit.outcome import Evicted, GroupFit
from meshplan_server.fit.passes import Passes
from meshplan_server.fit.preemption import TOO_FEW, Victim
from meshplan_server.fit.replay import GroupReplay, Replay
from meshplan_server.fit.resources import Usage, minus, plus
from meshplan_server.fit.room import NodeRoom
from meshplan_server.fit.search import BUDGET, EndSearch, is_exact
from meshplan_server.fit.stopping import stopping_by_room
from meshplan_server.fit.work import JobWork

# How many tries on a node may go into proving that evictions are certain. The rest stay possible.
_PROVING_BUDGET = 10_000
_REJECTED = (
    "it then drops all of that pass's work on the node, and may still stop an old allocation on"
    " another"
)


def name_evictions(job: JobWork, search: EndSearch, outcomes: dict[int, GroupFit]) -> None:
    """Writes each group's evictions into its outcome, which is under the group's position.

    An allocation is certain to go if the group gets less far when that one is spared.
    """
    start, may_evict, hurried = search.start, search.may_evict(), _hurried(job, search)
    if not (may_evict or hurried) or not can_be_named(job, search.doubts):
        return
    possible = {
        position: _at_risk(start, group, is_hurried=position in hurried)
        for position, group in enumerate(start.groups)
        if position in outcomes
        and (
            position in (*search.evicting, *hurried)
            or (may_evict and not _has_room_at_once(start, group))
        )
    }
    every_id = frozenset(
        victim_id
        for found in possible.values()
        for one in found.values()
        for victim_id in _ids(one)
    )
    for position, at_risk in possible.items():
        fitter = search.fitters[position]
        outcome, certain = outcomes[position], []
        end = search.finishing.get(position) or search.blocking[position]
        evicted = end.groups[position].evicted
        if evicted and TOO_FEW.text not in outcome.notes:  # a rejected plan evicts nothing
            outcome.evicts = (is_exact(start) and not search.doubts) or _gets_less_far(
                job, search, position, outcome, evictable=()
            )
        suspects = [one for made in evicted.values() for one in made.certain]
        most = _PROVING_BUDGET // (len(fitter.rooms) + fitter.work.wanted) // len(start.groups)
        for victim in suspects[: most if outcome.evicts else 0]:
            if _gets_less_far(job, search, position, outcome, every_id.difference(_ids([victim]))):
                certain.append(victim)
        outcome.evictions = listed(at_risk, certain)
        outcome.none_evicted = position not in (*search.evicting, *hurried)


def weigh_miscounts(job: JobWork, search: EndSearch, outcomes: dict[int, GroupFit]) -> None:
    """Takes back what is not certain if Nomad may evict too few from a node that the job is on.

    It then rejects all that the pass does on that node, for every group, and keeps the rest.
    """
    start, rooms = search.start, set()
    own = {one.room for work in job.groups for one in (*work.outdated, *work.current) if one.room}
    for position, outcome in outcomes.items():
        group = start.groups[position]
        fitter, turn = group.fitter, group.turn()
        lacks_room = position in search.evicting or position in search.blocking
        if not (turn and lacks_room and fitter.evictions.are_possible):
            continue
        layout = start.layout.copy()
        if turn.old:
            layout.remove(fitter.name, turn.old)
        loads = [(room, layout.load(room)) for room in own]
        in_one_pass = list(_after_an_earlier_successor(start, outcomes, group))
        for room, load in (*loads, *in_one_pass):
            against = fitter.disqualification(room, turn.number) or fitter.of_limits(layout, room)
            if not against and fitter.evictions.may_miscount(room, load, fitter.ask):
                rooms.add(room)
                outcome.is_a_ceiling |= outcome.verdict == FIT_VERDICT_BLOCKS
                if outcome.verdict == FIT_VERDICT_BLOCKS and (room, load) in in_one_pass:
                    outcome.reached = 0  # the earlier successor is rejected too
    for position, outcome in outcomes.items() if rooms else ():
        group = start.groups[position]
        is_touched = not group.is_done or any(
            old.room in rooms for old in group.fitter.work.outdated
        )
        # Nomad may pick that node at each attempt, even if another would do.
        if outcome.verdict == FIT_VERDICT_FITS and is_touched:
            outcome.verdict, outcome.none_blocked = FIT_VERDICT_DEPENDS, group.is_done
        if is_touched and outcome.verdict in (FIT_VERDICT_BLOCKS, FIT_VERDICT_DEPENDS):
            outcome.notes = [*dict.fromkeys([*outcome.notes, TOO_FEW.text, _REJECTED])]


def _after_an_earlier_successor(
    start: Replay, positions: Iterable[int], group: GroupReplay
) -> Iterator[tuple[NodeRoom, Usage]]:
    """Each node's load once the same pass has placed another displaced allocation of the job."""
    for other in (start.groups[position] for position in positions):
        fitter, turn = other.fitter, other.turn()
        if turn and (other is not group or other.placements_left > 1):
            for room in fitter.work.rooms or ():
                if usage := fitter.try_on(start.layout, room, turn.number, evicting=False).usage:
                    yield room, plus(start.layout.load(room), usage)


def can_be_named(job: JobWork, doubts: Iterable[Refusal]) -> bool:
    """Whether it is known what runs where, and what the job may evict."""
    return job.cluster.has_every_node and not any(
        one.kind == "preemption" and one.certainty is Certainty.UNKNOWN for one in doubts
    )


def listed(
    possible: Mapping[NodeRoom, Sequence[Victim]], certain: Iterable[Victim]
) -> list[Evicted]:
    """Each of the `possible` victims once, in the order of their nodes' names."""
    certain_ids = set(_ids(certain))
    found = {
        allocation.id: Evicted(allocation, room, allocation.id in certain_ids)
        for room in sorted(possible, key=lambda room: (room.node.label, room.node.id))
        for victim in possible[room]
        if (allocation := victim.allocation)
    }
    return list(found.values())


def _ids(victims: Iterable[Victim]) -> list[str]:
    return [one.allocation.id for one in victims if one.allocation]


def _takes_one_pass(group: GroupReplay) -> bool:
    """Whether it makes all its placements before anything that was evicted can move."""
    return group.placements_left == 1 or not (group.olds or group.is_canarying)


def _has_room_at_once(start: Replay, group: GroupReplay) -> bool:
    return group.is_done or (_takes_one_pass(group) and surely_finishes(start, group))


def _hurried(job: JobWork, search: EndSearch) -> set[int]:
    """The groups that evict in the first pass, rather than wait for what is still stopping."""
    if not stopping_by_room(job) or not any(one.has_victims for one in search.fitters):
        return set()
    first = Passes(job, search.fitters)
    first.play_one()
    return {position for position, group in enumerate(first.groups) if group.evicted}


def _at_risk(
    start: Replay, group: GroupReplay, *, is_hurried: bool
) -> dict[NodeRoom, Sequence[Victim]]:
    """On each node that the group might go to, all that it might evict there."""
    fitter = group.fitter
    is_alone = is_exact(start) and _takes_one_pass(group) and not is_hurried
    emptied = Layout([], dict(start.layout.loads))
    for other in start.groups:
        for old in other.olds:
            if old.room and not (is_alone and group.is_canarying):
                emptied.loads[old.room] = minus(emptied.load(old.room), old.usage)
    numbers = {*group.canaries_due, *group.missing, *(one.number for one in group.olds)}
    found: dict[NodeRoom, Sequence[Victim]] = {}
    for number in numbers if fitter.differs_by_index else (0,):
        for room in fitter.candidates(number):
            if not fitter.evictions.victims_on(room):
                continue
            if is_alone:
                found[room] = _when_filled(start, group, emptied, room)
            elif fitter.try_on(emptied, room, number).usage:
                found[room] = fitter.evictions.victims_on(room)
    return found


def _when_filled(
    start: Replay, group: GroupReplay, emptied: Layout, room: NodeRoom
) -> Sequence[Victim]:
    """What the group may evict from the node if it puts there all that it can."""
    fitter = group.fitter
    layout = Layout(fitter.limits, {room: emptied.load(room)})
    keys = (limit.key(room) for limit in fitter.limits)
    layout.counts = {key: start.layout.counts.get(key, 0) for key in keys}
    for old in () if group.is_canarying else group.olds:
        layout.count(fitter.name, old.room, -1)
    victims: Sequence[Victim] = ()
    for _ in range(group.placements_left):
        usage, _, made = fitter.try_on(layout, room, 0)
        if not usage:
            break
        layout.add(fitter.name, room, usage)
        victims = [*victims, *(made.possible if made else ())]
    return victims


def _gets_less_far(
    job: JobWork, search: EndSearch, position: int, outcome: GroupFit, evictable: Collection[str]
) -> bool:
    """Whether the group certainly ends with fewer new allocations if only some may be evicted."""
    fitters = [one.evicting_only(evictable) for one in search.fitters]
    spared = EndSearch(job, fitters, BUDGET // 100, [position])
    if position in spared.finishing or position in spared.undecided:
        return False
    if outcome.verdict == FIT_VERDICT_FITS:
        return True
    reached = spared.blocking[position].groups[position].reached
    return is_exact(search.start) and not search.doubts and reached < outcome.reached
