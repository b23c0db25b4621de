"""Replays a system or sysbatch rollout.

Each node is decided on its own, and an old allocation stops whether or not its successor fits.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Container
from itertools import permutations
from typing import NamedTuple

from meshplan.v1.fit_pb2 import (
    FIT_STEP_PLACE,
    FIT_STEP_REPLACE,
    FIT_VERDICT_FITS,
)
from meshplan_server.cluster.refusals import Certainty, Refusal
from meshplan_server.fit.layout import Layout
from meshplan_server.fit.outcome import GroupFit, tally
from meshplan_server.fit.placing import GroupFitter, fitters_of, layout_of
from meshplan_server.fit.preemption import MadeRoom, Victim
from meshplan_server.fit.resources import ResourceAsk, Usage
from meshplan_server.fit.room import NodeRoom, rooms_of
from meshplan_server.fit.stopping import Stopping, stopping_by_room
from meshplan_server.fit.victims import can_be_named, listed
from meshplan_server.fit.work import JobWork, Running
from meshplan_server.nomad.versions import Trait

_MOST_ORDERED = 5  # allocations on one node, of which every order is tried
_OF_ROOM = ("ports", "cores", "node_max_allocs", "cpu", "memory", "disk")
_COMPETING = Refusal(
    "memory", "the job's groups compete for the room on a node", certainty=Certainty.CHANCE
)
_PAST_THE_LIMIT = Refusal(
    "distinct_property",
    "it may move to other nodes, and a later evaluation may then exceed distinct_property",
    certainty=Certainty.CHANCE,
)
_OVERCOUNTED = Refusal(
    "distinct_property",
    "distinct_property counts too many where several allocations are updated in one pass, and with"
    " no deployment only another evaluation makes up for that",
    certainty=Certainty.CHANCE,
)
_WRITER_IS_STOPPING = Refusal(
    "volume",
    "a stopping allocation still writes to its single-writer volume, and Nomad passes over such a"
    " node until something evaluates the job again",
    certainty=Certainty.CHANCE,
)
_STALLING = Refusal(
    "max_parallel",
    "if every node that a pass picks no longer qualifies, Nomad starts no further pass",
    certainty=Certainty.CHANCE,
)


class _SystemGroup:
    def __init__(self, fitter: GroupFitter) -> None:
        self.fitter, self.outcome = fitter, GroupFit()
        self.olds: dict[NodeRoom | None, list[Running]] = defaultdict(list)
        self.currents: dict[NodeRoom | None, list[Running]] = defaultdict(list)
        for one in fitter.work.outdated:
            self.olds[one.room].append(one)
        for one in fitter.work.current:
            self.currents[one.room].append(one)
        self.short: list[tuple[NodeRoom, Refusal]] = []  # these qualify, but lack room
        self.unqualified: list[tuple[NodeRoom, Refusal]] = []
        self.running_on: set[NodeRoom] = set()
        self.contested: set[NodeRoom] = set()  # where other allocations decide who is evicted
        self.waits: list[tuple[NodeRoom, Refusal]] = []  # these lack room in the first pass
        self.doubts: dict[Refusal, None] = {}
        self.is_anywhere = False  # some node surely qualifies
        self.replaced = self.dropped = 0  # old allocations with and without a successor
        # Each placement that evicts, and whether it is certain to be made.
        self.evictions: list[tuple[NodeRoom, MadeRoom, bool]] = []

    @property
    def by_property(self) -> bool:
        """Whether distinct_property lets Nomad choose other nodes than the replay did."""
        return any(refusal.kind == "distinct_property" for _, refusal in self.unqualified)

    def runs(self, room: NodeRoom, doubt: Refusal | None = None) -> None:
        self.outcome.reached += 1
        self.running_on.add(room)
        self.is_anywhere |= not doubt
        if doubt:
            self.doubts[doubt] = None


class _Pending(NamedTuple):
    """An allocation that is still to be placed on a node."""

    group: _SystemGroup
    number: int
    old: Running | None


def outcomes(job: JobWork, loads: dict[NodeRoom, Usage] | None = None) -> dict[str, GroupFit]:
    fitters = fitters_of(job)
    layout = layout_of(job, fitters, {} if loads is None else loads)
    groups = [_SystemGroup(one) for one in fitters]
    for work in job.groups:
        for one in work.surplus:
            layout.stop(work.name, one)
    rooms = rooms_of(job.cluster, job.target).values()
    waiting = [
        (room, [pending for g in groups for pending in _still_to_place(layout, g, room)])
        for room in rooms
    ]
    for _, found in waiting:
        for group, _, old in found:
            if old:
                layout.stop(group.fitter.name, old)
    stopping = stopping_by_room(job)
    for room, found in waiting:
        if room in stopping:
            _try_beside_the_stopping(layout, room, stopping[room], found)
        _place(layout, room, found)
    for group in groups:
        if _may_be_overcounted(job, layout, group.fitter):
            group.doubts[_OVERCOUNTED] = None
    concluded = {one.fitter.name: _concluded(job, one) for one in groups}
    if job.is_whole and any(group.evictions or group.contested for group in groups):
        _name_evictions(groups)
    return concluded


def _still_to_place(layout: Layout, group: _SystemGroup, room: NodeRoom) -> list[_Pending]:
    """Makes the group's updates in place on the node, and returns what is left to place there."""
    fitter = group.fitter
    olds, taken = group.olds.get(room, []), set()
    waiting = []
    for one in group.currents.get(room, ()):
        taken.add(one.number)
        group.runs(room)
    for old in olds:
        taken.add(old.number)
        placement = fitter.in_place(layout, old) if old.in_place else None
        if placement and placement.usage:
            layout.remove(fitter.name, old)
            layout.add(fitter.name, room, placement.usage)
            group.runs(room, placement.refusal)
        else:
            waiting.append(_Pending(group, old.number, old))
    if room.node.id in fitter.work.finished:
        group.is_anywhere = True
        return waiting
    return waiting + [_Pending(group, one, None) for one in fitter.work.missing if one not in taken]


def _try_beside_the_stopping(
    layout: Layout, room: NodeRoom, stopping: Stopping, waiting: list[_Pending]
) -> None:
    """Notes where the first pass waits for what is still stopping, or evicts rather than wait."""
    layout.stopping = {room: stopping}
    for group, number, old in waiting:
        usage, refusal, evicts = group.fitter.try_on(layout, room, number, old)
        if refusal and not usage and refusal.kind in _OF_ROOM:
            group.waits.append((room, refusal))
        lacks_volume = refusal and not usage and refusal.kind == "volume"
        if lacks_volume and group.fitter.try_on(layout.once_stopped(), room, number, old).usage:
            group.doubts[_WRITER_IS_STOPPING] = None
        if evicts:
            group.contested.add(room)
    layout.stopping = {}


def _place(layout: Layout, room: NodeRoom, waiting: list[_Pending]) -> None:
    at_risk = _left_to_chance(layout, room, waiting) if len(waiting) > 1 else []
    for pending in waiting:
        group, number, old = pending
        usage, refusal, evicts = group.fitter.try_on(layout, room, number, old)
        is_short = not usage and refusal and (refusal.kind in _OF_ROOM or refusal.needed)
        if pending in at_risk:
            group.doubts[_COMPETING] = None
            group.contested.add(room)
        if usage:
            layout.add(group.fitter.name, room, usage)
            group.runs(room, refusal)
            if evicts:
                group.evictions.append((room, evicts, not refusal and not at_risk))
        elif refusal and is_short:
            # On a node that may not qualify, the lack of room may never be met.
            doubt = (
                _COMPETING if pending in at_risk else group.fitter.disqualification(room, number)
            )
            if doubt:
                group.doubts[doubt] = None
            refusal = group.fitter.explained(layout, room, refusal)
            group.short.append((room, refusal._replace(certainty=(doubt or refusal).certainty)))
        elif refusal:
            group.unqualified.append((room, refusal))
            if refusal.kind == "distinct_property" and _may_evict_instead(layout, room, pending):
                group.contested.add(room)
            # Nomad stops those outside its nodes at once, and only the others take a turn.
            group.dropped += bool(old) and refusal.kind not in ("status", "datacenter", "pool")
        if old and (usage or is_short):
            group.replaced += 1
            group.outcome.step = FIT_STEP_REPLACE if is_short else group.outcome.step


def _may_evict_instead(layout: Layout, room: NodeRoom, pending: _Pending) -> bool:
    """Whether Nomad evicts on this node, should it pick it before another with the same value."""
    fitter = pending.group.fitter
    staying = (*fitter.work.current, *(one for one in fitter.work.outdated if one.in_place))
    trial = Layout(fitter.limits, {room: layout.load(room)})
    for one in staying:
        trial.count(fitter.name, one.room, 1)
    return bool(fitter.try_on(trial, room, pending.number, pending.old).evicts)


def counted_twice(job: JobWork, fitters: list[GroupFitter], refused: Container[str]) -> list[str]:
    """The IDs of allocations that are replaced only because distinct_property counts too many.

    Each update in place counts as one more for the rest of its pass. Which come first is chance.
    """
    layout, found = layout_of(job, fitters, {}), []
    for fitter in fitters:
        work, updated, own = fitter.work, Counter[object](), []
        limits = [one for one in fitter.limits if one.refusal.kind == "distinct_property"]
        for old in work.outdated if limits else ():
            if not (old.in_place and old.room) or old.has_ended or old.id in refused:
                continue
            keys = {limit.key(old.room): limit.most for limit in limits}
            if any(layout.counts.get(key, 0) + updated[key] > most for key, most in keys.items()):
                own.append(old.id)
            else:
                updated.update(keys.keys())
        # Those whose turn does not come in this pass are updated in place by a later one.
        turns = math.ceil(len(own) * work.canaries / 100) if work.canaries else len(own)
        found += own[: min(turns, work.max_parallel or turns)]
    return found


def _left_to_chance(layout: Layout, room: NodeRoom, waiting: list[_Pending]) -> list[_Pending]:
    """The allocations that fit on the node in some orders of placing them, and not in others."""

    def failing(order: tuple[_Pending, ...]) -> list[_Pending]:
        trial, failed = Layout([], {room: layout.load(room)}), []
        trial.counts, trial.vacated = layout.counts, layout.vacated
        for pending in order:
            if usage := pending.group.fitter.try_on(trial, room, pending.number, pending.old).usage:
                trial.add(pending.group.fitter.name, room, usage)
            else:
                failed.append(pending)
        return failed

    able = tuple(pending for pending in waiting if not failing((pending,)))
    if len({pending.group for pending in able}) < 2 or not failing(able):
        return []
    if len(able) > _MOST_ORDERED:
        return list(able)
    return [pending for order in permutations(able) for pending in failing(order)]


def _may_be_overcounted(job: JobWork, layout: Layout, fitter: GroupFitter) -> bool:
    """Whether Nomad may count too many for distinct_property, and never correct that.

    A node that a constraint rules out leaves no blocked evaluation, so only a deployment makes
    Nomad try again.
    """
    if fitter.work.max_parallel and job.target.has(Trait.SYSTEM_DEPLOYMENTS):
        return False
    for limit in fitter.limits:
        counted = (work for work in job.groups if work.name in limit.groups)
        updated: dict[object, list[Running]] = defaultdict(list)
        for old in (old for work in counted for old in work.outdated):
            if old.room and limit.refusal.kind == "distinct_property":
                updated[limit.key(old.room)].append(old)
        for key, olds in updated.items():
            extra = max(1, sum(old.in_place for old in olds) - 1)
            if len(olds) > 1 and layout.counts.get(key, 0) + extra > limit.most:
                return True
    return False


def _concluded(job: JobWork, group: _SystemGroup) -> GroupFit:
    outcome, work = group.outcome, group.fitter.work
    outcome.wanted = outcome.reached + len(group.short)
    before = {one.room for one in (*work.outdated, *work.current) if one.room}
    outcome.nodes_before, outcome.nodes_after = len(before), len(group.running_on)
    outcome.left = tally(pair for pair in group.unqualified if pair[0] in before)
    is_nowhere = not outcome.wanted and not group.is_anywhere
    if is_nowhere or group.short:
        outcome.ruled_out = tally(group.unqualified if is_nowhere else group.short)
        outcome.step = outcome.step or (
            FIT_STEP_REPLACE if is_nowhere and before else FIT_STEP_PLACE
        )

    limit, updates = work.max_parallel, group.replaced + group.dropped
    if (
        job.target.has(Trait.SYSTEM_DEPLOYMENTS)
        and not work.canaries
        and 0 < limit <= group.dropped
    ):
        if is_nowhere:
            outcome.nodes_after = outcome.old_running = group.dropped - limit
        elif updates > limit:
            group.doubts[_STALLING] = None
    if group.by_property and job.job.type == "sysbatch" and work.outdated:
        group.doubts[_PAST_THE_LIMIT] = None
    is_short = any(refusal.is_certain for _, refusal in group.short)
    outcome.decide(
        job,
        may_finish=not is_nowhere and (not is_short or group.by_property),
        may_block=bool(group.doubts or group.short),
        doubts=group.doubts,
    )
    if outcome.verdict == FIT_VERDICT_FITS:
        outcome.waits = tally(group.waits)
    return outcome


def _name_evictions(groups: list[_SystemGroup]) -> None:
    """Writes what each group evicts. It does so even if it finds no room on other nodes."""
    victims = (v for one in groups for _, made, _ in one.evictions for v in made.possible)
    moving = Counter(Usage(one.usage.cpu, one.usage.memory, one.usage.disk) for one in victims)
    for group in groups:
        work, outcome = group.fitter.work, group.outcome
        if not can_be_named(group.fitter.job, group.doubts):
            continue
        # Between two passes, what was evicted may move to a node that is still to be updated.
        takes_passes = work.canaries or 0 < work.max_parallel < group.replaced + group.dropped
        open_rooms = group.contested | {
            room
            for room in (group.running_on if takes_passes else ())
            if room in group.olds and _may_fill(room, moving, group.fitter.ask)
        }
        if group.by_property:
            open_rooms.update(r for r, why in group.unqualified if why.kind == "distinct_property")
        may_stop = _STALLING in group.doubts or _OVERCOUNTED in group.doubts or group.by_property
        possible = {room: list(group.fitter.evictions.victims_on(room)) for room in open_rooms}
        certain: list[Victim] = []
        for room, made, is_made in group.evictions:
            possible.setdefault(room, []).extend(made.possible)
            if is_made and not may_stop:
                outcome.evicts = True
                has_no_choice = room not in open_rooms or all(
                    one in made.possible for one in possible[room]
                )
                certain += made.certain if has_no_choice else ()
        outcome.evictions = listed(possible, certain)


def _may_fill(room: NodeRoom, moving: Counter[Usage], ask: ResourceAsk) -> bool:
    """Whether the evicted allocations that fit on the node could leave too little for the group."""
    landing = [(usage, count) for usage, count in moving.items() if room.has_amounts_for(usage)]
    taken = Usage(
        ask.cpu + sum(usage.cpu * count for usage, count in landing),
        ask.memory + sum(usage.memory * count for usage, count in landing),
        ask.disk + sum(usage.disk * count for usage, count in landing),
    )
    is_divisible = ask.is_divisible and not room.node.node_max_allocs
    return bool(landing) and not (is_divisible and room.has_amounts_for(taken))
