"""A service or batch rollout as a series of moves, each of which places one allocation.

Groups move in any order, since they turn healthy at their own pace. One that cannot move is tried
again whenever another has, as Nomad's blocked evaluations are.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from itertools import chain, combinations, count, islice
from typing import NamedTuple

from meshplan.v1.fit_pb2 import FIT_STEP_CANARY, FIT_STEP_PLACE, FIT_STEP_REPLACE, FitStep
from meshplan_server.cluster.refusals import Refusal
from meshplan_server.fit.needs import Holding
from meshplan_server.fit.placing import Layout, Offer, Placer, layout_of
from meshplan_server.fit.room import PLENTY, Site
from meshplan_server.fit.work import JobWork, Running


class Turn(NamedTuple):
    step: FitStep.ValueType
    number: int
    old: Running | None = None


class Progress:
    """One group's. The lists have the next one last."""

    def __init__(self, placer: Placer) -> None:
        self.placer = placer
        self.olds: list[Running] = []
        self.missing = list(reversed(placer.work.missing))
        self.due: list[int] = []  # canaries to place
        self.canaries: list[Running] = []  # placed, and not yet promoted
        self.reached = len(placer.work.current)
        self.quota = 0  # replacements left in this pass
        self.may_yet_stay = False  # some olds are replaced only because their node refused them

    def copy(self) -> Progress:
        twin = copy.copy(self)
        twin.olds, twin.missing = list(self.olds), list(self.missing)
        twin.due, twin.canaries = list(self.due), list(self.canaries)
        return twin

    @property
    def is_done(self) -> bool:
        return not (self.olds or self.missing or self.is_canarying)

    @property
    def is_canarying(self) -> bool:
        return bool(self.due or self.canaries)

    @property
    def placements(self) -> int:
        """At most this many are still to come."""
        return len(self.due) + max(len(self.olds) + len(self.missing) - self._all_canaries(), 0)

    def _all_canaries(self) -> int:
        return len(self.due) + len(self.canaries)

    def turn(self) -> Turn | None:
        if self.is_canarying:
            return Turn(FIT_STEP_CANARY, self.due[-1]) if self.due else None
        if self.olds and (self.quota > 0 or not self.missing):
            return Turn(FIT_STEP_REPLACE, self.olds[-1].number, self.olds[-1])
        return Turn(FIT_STEP_PLACE, self.missing[-1]) if self.missing else None

    def begin_pass(self) -> bool:
        """Whether that changes anything. Missing allocations use up `max_parallel` first."""
        before, limit = self.quota, self.placer.work.max_parallel or PLENTY
        self.quota = min(max(limit - len(self.missing), 0), len(self.olds)) * bool(self.missing)
        return self.quota != before


class Replay:
    def __init__(
        self,
        job: JobWork,
        placers: list[Placer],
        *,
        hopeful: bool,
        loads: dict[Site, Holding] | None = None,
    ) -> None:
        """Takes the first pass up to its placements. If `hopeful`, every doubt goes well."""
        self.hopeful = hopeful
        self.layout: Layout = layout_of(job, placers, {} if loads is None else loads)
        self.groups = [Progress(one) for one in placers]
        self.doubts: dict[Refusal, None] = {}  # shared by its copies
        self.evicts: set[str] = set()
        # All are tried before anything is stopped or resized.
        tried = [
            (group, old, offer)
            for group in self.groups
            for old, offer in reversed(group.placer.first_tries(self.layout))
        ]
        for group, old, offer in tried:
            if not (offer and self._update(group, old, offer)):
                group.olds.append(old)
                group.may_yet_stay |= old.in_place
        for work in job.groups:
            for one in work.surplus:
                self.layout.stop(work.name, one)
        for group in self.groups:
            if group.olds and (canaries := group.placer.work.canaries):
                numbers = chain(
                    (one.number for one in reversed(group.olds)),
                    group.placer.work.missing,
                    count(group.placer.work.wanted),
                )
                group.due = list(islice(numbers, canaries))[::-1]
            group.begin_pass()
        for group in self.groups:
            self._retry_in_place(group)

    def copy(self) -> Replay:
        twin = copy.copy(self)
        twin.layout, twin.groups = self.layout.copy(), [one.copy() for one in self.groups]
        return twin

    def key(self) -> object:
        """Equal for two replays that can only go on alike."""
        progress = tuple(
            (
                *(o.id for o in one.olds),
                len(one.missing),
                len(one.due),
                tuple(canary.site for canary in one.canaries),
                one.quota,
            )
            for one in self.groups
        )
        return progress, frozenset(self.layout.loads.items()), frozenset(self.layout.counts.items())

    def accepts(self, offer: Offer) -> bool:
        if offer.holding and offer.refusal:
            self.doubts[offer.refusal] = None
        return bool(offer.holding and (self.hopeful or not offer.refusal))

    def _update(self, group: Progress, old: Running, offer: Offer) -> bool:
        if not self.accepts(offer) or not offer.holding:
            return False
        if offer.holding != old.holding:
            self.layout.resize(old, offer.holding)
        group.reached += 1
        return True

    def _retry_in_place(self, group: Progress, left: Site | None = None) -> None:
        """A later pass may update in place what an earlier one could not."""
        if not group.may_yet_stay or group.is_canarying:
            return
        placer = group.placer
        near = left and [one.key(left) for one in placer.limits if not one.is_per_node]
        stayed = set()
        for old in group.olds:
            is_affected = not left or old.site is left or (near and old.site)
            offer = placer.in_place(self.layout, old) if is_affected and old.in_place else None
            if offer and self._update(group, old, offer):
                stayed.add(old.id)
        if stayed:
            group.olds = [one for one in group.olds if one.id not in stayed]

    def offers(self, group: Progress, turn: Turn, sites: list[Site]) -> list[tuple[Site, Offer]]:
        placer, layout, old = group.placer, self.layout, turn.old
        if old and old.site:
            layout = layout.copy()
            layout.remove(placer.name, old)
        return [(site, placer.offer(layout, site, turn.number, old)) for site in sites]

    def move(self, group: Progress, turn: Turn, site: Site, offer: Offer) -> None:
        assert offer.holding
        name = group.placer.name
        if turn.old:
            self.layout.stop(name, group.olds.pop())
            group.quota = max(group.quota - 1, 0)
        elif turn.step == FIT_STEP_CANARY:
            group.canaries.append(Running("", group.due.pop(), site, offer.holding))
        else:
            group.missing.pop()
            group.quota *= bool(group.missing)
        self.layout.add(name, site, offer.holding)
        group.reached += 1
        if offer.evicts:
            self.evicts.add(name)
        if turn.old and turn.old.site:
            for one in self.groups:
                self._retry_in_place(one, turn.old.site)

    def promotions(self) -> Iterator[tuple[tuple[Running, ...], ...]]:
        """Once every canary is placed, each way to pick the old allocations that stop, by group."""
        if any(one.canaries for one in self.groups) and not any(one.due for one in self.groups):
            yield from self._ways(0)

    def _ways(self, start: int) -> Iterator[tuple[tuple[Running, ...], ...]]:
        waiting = [one for one in self.groups if one.canaries]
        if start == len(waiting):
            yield ()
            return
        group = waiting[start]
        numbers = {one.number for one in group.canaries}
        twins = [one for one in reversed(group.olds) if one.number in numbers]
        excess = max(len(group.canaries) - len(group.missing), 0)
        # Where the count grows, fewer stop than have a canary, and Nomad takes any of them.
        for chosen in combinations(twins, min(excess, len(twins))):
            for rest in self._ways(start + 1):
                yield (chosen, *rest)

    def promote(self, way: tuple[tuple[Running, ...], ...]) -> None:
        for group, stopped in zip([one for one in self.groups if one.canaries], way, strict=True):
            filled = min(len(group.canaries), len(group.missing))
            extra = len(group.canaries) - filled - len(stopped)
            for one in (*stopped, *group.canaries[len(group.canaries) - extra :]):
                self.layout.stop(group.placer.name, one)
            gone = {one.id for one in stopped}
            group.olds = [one for one in group.olds if one.id not in gone]
            del group.missing[len(group.missing) - filled :]
            group.reached -= extra
            group.canaries = []
            self._retry_in_place(group)
            group.begin_pass()

    def advance(self, group: Progress) -> bool:
        """Moves one group as far as it goes, each time to the first node that fits."""
        moved, placer = False, group.placer
        untried: list[Site] | None = None
        while turn := group.turn():
            if untried is None or placer.differs_by_index:
                untried = placer.candidates(turn.number)[::-1]
            if found := self._first_offer(placer, turn, untried):
                self.move(group, turn, *found)
                moved = True
            elif not group.begin_pass():
                break
            else:
                untried = None
        return moved

    def _first_offer(
        self, placer: Placer, turn: Turn, untried: list[Site]
    ) -> tuple[Site, Offer] | None:
        """A node that has refused is dropped from `untried`, since only a leaver changes that."""
        old, found = turn.old, None
        if old and old.site:
            self.layout.remove(placer.name, old)
            untried.append(old.site)
        for attempt in range(2):
            while untried and not found:
                offer = placer.offer(self.layout, untried[-1], turn.number, old)
                if self.accepts(offer):
                    found = untried[-1], offer
                else:
                    untried.pop()
            if not found and not attempt and (placer.limits or placer.rules.volumes):
                # A leaver may have freed a whole rack, or a volume.
                untried += placer.candidates(turn.number)[::-1]
        if old and old.site:
            self.layout.add(placer.name, old.site, old.holding)
        return found

    def run(self, *, promoting: bool = True) -> Replay:
        """To one possible end, or only up to the promotion."""
        while True:
            moved = [self.advance(group) for group in self.groups]
            if promoting and (way := next(self.promotions(), None)):
                self.promote(way)
            elif not any(moved) or len(self.groups) == 1:
                return self
