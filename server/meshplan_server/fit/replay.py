"""A service or batch rollout as a series of moves, each of which places one allocation.

Groups move in any order, since they turn healthy at their own pace. One that cannot move is tried
again whenever another has, as Nomad's blocked evaluations are.
"""

import copy
from collections.abc import Iterator
from itertools import chain, combinations, count, islice
from typing import NamedTuple, Self

from meshplan.v1.fit_pb2 import FIT_STEP_CANARY, FIT_STEP_PLACE, FIT_STEP_REPLACE, FitStep
from meshplan_server.cluster.refusals import Refusal
from meshplan_server.fit.layout import Layout
from meshplan_server.fit.placing import GroupFitter, TrialPlacement, layout_of
from meshplan_server.fit.preemption import MadeRoom
from meshplan_server.fit.resources import Usage
from meshplan_server.fit.room import PLENTY, NodeRoom
from meshplan_server.fit.scoring import without_the_outscored
from meshplan_server.fit.stopping import stopping_by_room
from meshplan_server.fit.work import JobWork, Running

# For each group that has canaries, the old allocations that stop when they are promoted.
Promotion = tuple[tuple[Running, ...], ...]


class Turn(NamedTuple):
    """The next placement that a group has to make."""

    step: FitStep.ValueType
    number: int
    old: Running | None = None


class Untried(NamedTuple):
    """The nodes that may still take a group's allocation. Each list is a stack."""

    for_room: list[NodeRoom]
    for_evicting: list[NodeRoom] | None  # None if the job evicts nothing

    @classmethod
    def at_first(cls, fitter: GroupFitter, turn: Turn) -> Self:
        rooms = fitter.candidates(turn.number)[::-1]
        return cls(rooms, list(rooms) if fitter.evictions.are_possible else None)


class GroupReplay:
    """The state of one group's rollout. Each list is a stack, with the next entry at its end."""

    def __init__(self, fitter: GroupFitter) -> None:
        self.fitter = fitter
        self.olds: list[Running] = []  # still to be replaced
        self.missing = list(reversed(fitter.work.missing))  # the indexes still to be placed
        self.canaries_due: list[int] = []  # the indexes of the canaries still to be placed
        self.canaries = list(fitter.work.placed_canaries)  # placed, and not yet promoted
        self.reached = len(fitter.work.current) + len(self.canaries)  # those on the new version
        self.quota = 0  # how many replacements this pass may still make
        # Whether some of `olds` are there only because their node refused an update in place.
        self.may_yet_stay = False
        self.slated = 0  # how many of the next `olds` the first pass replaces before it tries again
        self.evicted: dict[NodeRoom, MadeRoom] = {}  # the latest eviction on each node

    def copy(self) -> Self:
        clone = copy.copy(self)
        clone.olds, clone.missing = list(self.olds), list(self.missing)
        clone.canaries_due, clone.canaries = list(self.canaries_due), list(self.canaries)
        clone.evicted = dict(self.evicted)
        return clone

    @property
    def is_done(self) -> bool:
        return not (self.olds or self.missing or self.is_canarying)

    @property
    def has_enough(self) -> bool:
        """Whether it is done, but for the missing allocations that it can do without."""
        return len(self.missing) <= self.fitter.work.spare and not (self.olds or self.is_canarying)

    @property
    def is_canarying(self) -> bool:
        return bool(self.canaries_due or self.canaries)

    @property
    def placements_left(self) -> int:
        """The most placements that the group may still make."""
        places, due = len(self.olds) + len(self.missing), len(self.canaries_due)
        return max(places - len(self.canaries), due)

    def turn(self) -> Turn | None:
        if self.is_canarying:
            return Turn(FIT_STEP_CANARY, self.canaries_due[-1]) if self.canaries_due else None
        if self.olds and (self.quota > 0 or not self.missing):
            return Turn(FIT_STEP_REPLACE, self.olds[-1].number, self.olds[-1])
        return Turn(FIT_STEP_PLACE, self.missing[-1]) if self.missing else None

    def begin_pass(self) -> bool:
        """Starts another scheduling pass, and tells whether that changed the `quota`.

        Missing allocations use up `max_parallel` before any replacement does.
        """
        before, limit = self.quota, self.fitter.work.max_parallel or PLENTY
        self.quota = min(max(limit - len(self.missing), 0), len(self.olds)) if self.missing else 0
        return self.quota != before


class Replay:
    def __init__(
        self,
        job: JobWork,
        fitters: list[GroupFitter],
        *,
        optimistic: bool,
        loads: dict[NodeRoom, Usage] | None = None,
    ) -> None:
        """Plays the first pass up to its placements.

        If `optimistic`, a placement that Nomad may or may not make is taken to succeed.
        """
        self.optimistic = optimistic
        self.layout: Layout = layout_of(job, fitters, {} if loads is None else loads)
        self.groups = [GroupReplay(one) for one in fitters]
        self.doubts: dict[Refusal, None] = {}  # the copies of a replay share this
        # Nomad tries every update in place before it stops or resizes anything.
        self.layout.stopping = stopping_by_room(job)
        tried = [
            (group, old, placement)
            for group in self.groups
            for old, placement in reversed(group.fitter.first_tries(self.layout))
        ]
        self.layout.stopping = {}
        for group, old, placement in tried:
            if not (placement and self._update(group, old, placement)):
                group.olds.append(old)
                group.may_yet_stay |= old.in_place
        for work in job.groups:
            for one in work.surplus:
                self.layout.stop(work.name, one)
        for group in self.groups:
            if group.olds and (canaries := group.fitter.work.canaries):
                numbers = chain(
                    (one.number for one in reversed(group.olds)),
                    group.fitter.work.missing,
                    count(group.fitter.work.wanted),
                )
                placed = {one.number for one in group.canaries}
                free = (number for number in numbers if number not in placed)
                group.canaries_due = list(islice(free, max(canaries - len(placed), 0)))[::-1]
            group.begin_pass()
            # For a group alone it comes to the same whether one stays or moves.
            if group.may_yet_stay and not group.is_canarying and len(self.groups) > 1:
                limit = group.fitter.work.max_parallel or PLENTY
                group.slated = max(min(limit - len(group.missing), len(group.olds)), 0)
        for group in self.groups:
            self._retry_in_place(group)

    def copy(self) -> Self:
        clone = copy.copy(self)
        clone.layout, clone.groups = self.layout.copy(), [one.copy() for one in self.groups]
        return clone

    def key(self) -> object:
        """A value that is equal for two replays only if they have the same possible futures."""
        progress = tuple(
            (
                *(o.id for o in one.olds),
                len(one.missing),
                len(one.canaries_due),
                tuple(canary.room for canary in one.canaries),
                one.quota,
                one.slated,
            )
            for one in self.groups
        )
        return progress, frozenset(self.layout.loads.items()), frozenset(self.layout.counts.items())

    def accepts(self, placement: TrialPlacement) -> bool:
        if placement.usage and placement.refusal:
            self.doubts[placement.refusal] = None
        return bool(placement.usage and (self.optimistic or not placement.refusal))

    def _update(self, group: GroupReplay, old: Running, placement: TrialPlacement) -> bool:
        if not self.accepts(placement) or not placement.usage:
            return False
        if placement.usage != old.usage:
            self.layout.resize(old, placement.usage)
        group.reached += 1
        return True

    def _retry_in_place(self, group: GroupReplay, left: NodeRoom | None = None) -> None:
        """Retries the refused updates in place, as after an allocation has `left` a node."""
        if not group.may_yet_stay:
            return
        fitter = group.fitter
        near = left and [one.key(left) for one in fitter.limits if not one.is_per_node]
        stayed = set()
        for old in group.olds[: len(group.olds) - group.slated]:
            is_affected = not left or old.room is left or (near and old.room)
            placement = fitter.in_place(self.layout, old) if is_affected and old.in_place else None
            if placement and self._update(group, old, placement):
                stayed.add(old.id)
        if stayed:
            group.olds = [one for one in group.olds if one.id not in stayed]

    def try_again(self, group: GroupReplay) -> bool:
        """Gives the group another pass after a failure, and tells whether that changed anything."""
        if was_slated := group.slated:
            group.slated = 0
            self._retry_in_place(group)
        return group.begin_pass() or bool(was_slated)

    def try_turn(
        self, fitter: GroupFitter, turn: Turn, rooms: list[NodeRoom]
    ) -> list[tuple[NodeRoom, TrialPlacement]]:
        """Each node's answer. Nomad evicts only if no node has room."""
        layout, old = self.layout, turn.old
        if old and old.room:
            layout = layout.copy()
            layout.remove(fitter.name, old)

        def tried(*, evicting: bool) -> list[tuple[NodeRoom, TrialPlacement]]:
            return [
                (room, fitter.try_on(layout, room, turn.number, old, evicting=evicting))
                for room in rooms
            ]

        answers = tried(evicting=False)
        if fitter.evictions.are_possible and all(one.refusal for _, one in answers):
            return tried(evicting=True)
        return without_the_outscored(fitter, layout, answers) if self._scores(fitter) else answers

    def _scores(self, fitter: GroupFitter) -> bool:
        """Scores are known only while every node's load is, and no load can have shrunk."""
        return bool(fitter.work.scoring) and not any(
            group.evicted or group.fitter.work.outdated for group in self.groups
        )

    def move(
        self, group: GroupReplay, turn: Turn, room: NodeRoom, placement: TrialPlacement
    ) -> None:
        assert placement.usage
        name = group.fitter.name
        if turn.old:
            self.layout.stop(name, group.olds.pop())
            group.quota, group.slated = max(group.quota - 1, 0), max(group.slated - 1, 0)
        elif turn.step == FIT_STEP_CANARY:
            group.canaries.append(Running("", group.canaries_due.pop(), room, placement.usage))
        else:
            group.missing.pop()
            if not group.missing:
                group.quota = 0
        self.layout.add(name, room, placement.usage)
        group.reached += 1
        if placement.evicts:
            group.evicted[room] = placement.evicts
        if turn.old and turn.old.room:
            for one in self.groups:
                self._retry_in_place(one, turn.old.room)

    def promotions(self) -> Iterator[Promotion]:
        """Each choice of old allocations that a promotion may stop, group by group.

        There is none until every canary is placed.
        """
        waiting = [group for group in self.groups if group.canaries]
        if waiting and not any(group.canaries_due for group in self.groups):
            yield from _promotions_of(waiting)

    def promote(self, promotion: Promotion) -> None:
        waiting = [group for group in self.groups if group.canaries]
        for group, stopped in zip(waiting, promotion, strict=True):
            filled = min(len(group.canaries), len(group.missing))
            extra = len(group.canaries) - filled - len(stopped)
            for one in (*stopped, *group.canaries[len(group.canaries) - extra :]):
                self.layout.stop(group.fitter.name, one)
            gone = {one.id for one in stopped}
            group.olds = [one for one in group.olds if one.id not in gone]
            del group.missing[len(group.missing) - filled :]
            group.reached -= extra
            group.canaries = []
            self._retry_in_place(group)
            group.begin_pass()

    def advance(self, group: GroupReplay) -> bool:
        """Moves one group as far as it can go, each time to the first node that fits."""
        moved, fitter = False, group.fitter
        untried: Untried | None = None
        while turn := group.turn():
            if untried is None or fitter.differs_by_index:
                untried = Untried.at_first(fitter, turn)
            if found := self._first_placement(fitter, turn, untried):
                self.move(group, turn, *found)
                moved = True
            elif not self.try_again(group):
                break
            else:
                untried = None
        return moved

    def _first_placement(
        self, fitter: GroupFitter, turn: Turn, untried: Untried
    ) -> tuple[NodeRoom, TrialPlacement] | None:
        """Finds the first node that has room for the allocation, or else the first that evicts."""
        old, (for_room, for_evicting) = turn.old, untried
        if self._scores(fitter):
            answers = self.try_turn(fitter, turn, fitter.candidates(turn.number))
            return next((pair for pair in answers if self.accepts(pair[1])), None)
        if old and old.room:
            self.layout.remove(fitter.name, old)
            for_room.append(old.room)
            if for_evicting is not None:
                for_evicting.append(old.room)
        found = self._first_of(for_room, fitter, turn, evicting=False)
        if not found and for_evicting is not None:
            found = self._first_of(for_evicting, fitter, turn, evicting=True)
        if old and old.room:
            self.layout.add(fitter.name, old.room, old.usage)
        return found

    def _first_of(
        self, untried: list[NodeRoom], fitter: GroupFitter, turn: Turn, *, evicting: bool
    ) -> tuple[NodeRoom, TrialPlacement] | None:
        """Finds the first node in `untried` that takes the allocation.

        A node that refuses is dropped from the list. It would refuse again until an allocation
        leaves it, and it is then put back.
        """
        # An allocation that left may have freed a whole rack, or a volume.
        frees_more = (turn.old or self.layout.vacated) and (
            fitter.qualification.volumes or not all(one.is_per_node for one in fitter.limits)
        )
        for attempt in range(2 if frees_more else 1):
            if attempt:
                untried += fitter.candidates(turn.number)[::-1]
            while untried:
                room = untried[-1]
                placed = fitter.try_on(self.layout, room, turn.number, turn.old, evicting=evicting)
                if self.accepts(placed):
                    return room, placed
                untried.pop()
        return None

    def run(self, *, promoting: bool = True) -> Self:
        """Runs the replay to one of its possible ends, or only up to the promotion."""
        while True:
            moved = [self.advance(group) for group in self.groups]
            if promoting and (promotion := next(self.promotions(), None)):
                self.promote(promotion)
            elif not any(moved) or len(self.groups) == 1:
                return self


def _promotions_of(groups: list[GroupReplay]) -> Iterator[Promotion]:
    """The choices can be very many, so they are made one by one, which `product` does not do."""
    if not groups:
        yield ()
        return
    group = groups[0]
    numbers = {canary.number for canary in group.canaries}
    namesakes = [old for old in reversed(group.olds) if old.number in numbers]
    excess = max(len(group.canaries) - len(group.missing), 0)
    # If the count grows, only some of the canaries' namesakes stop, and Nomad picks any.
    for chosen in combinations(namesakes, min(excess, len(namesakes))):
        yield from ((chosen, *rest) for rest in _promotions_of(groups[1:]))
