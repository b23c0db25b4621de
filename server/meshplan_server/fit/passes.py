"""Plays a service or batch rollout one scheduling pass at a time.

How a rollout ends does not depend on where its passes end, but two other answers do: whether the
first pass fails a placement, and which allocations are replaced before their node relents.
"""

from meshplan_server.fit.placing import GroupFitter
from meshplan_server.fit.replay import GroupReplay, Replay, Untried
from meshplan_server.fit.room import PLENTY, NodeRoom
from meshplan_server.fit.search import BUDGET
from meshplan_server.fit.stopping import stopping_by_room
from meshplan_server.fit.work import JobWork, Running


class Passes(Replay):
    """A replay that retries updates in place only at the start of a pass, as Nomad does."""

    def __init__(self, job: JobWork, fitters: list[GroupFitter]) -> None:
        super().__init__(job, fitters, optimistic=True)
        self.layout.stopping = stopping_by_room(job)

    def _retry_in_place(self, group: GroupReplay, left: NodeRoom | None = None) -> None:
        """It waits for `_begin_next`."""

    def play_one(self) -> list[GroupReplay]:
        """Makes the placements of one pass, and returns the groups for which one has failed."""
        quotas = [
            0 if one.is_canarying else (one.fitter.work.max_parallel or PLENTY) - len(one.missing)
            for one in self.groups
        ]
        failed = [
            group
            for group, quota in zip(self.groups, quotas, strict=True)
            if not self._make(group, min(quota, len(group.olds)))
        ]
        for group in self.groups:
            # Nomad places canaries only while something is left to replace.
            canaries = group.canaries_due if group.olds else []
            due = canaries if group.is_canarying else group.missing
            if group not in failed and not self._make(group, len(due)):
                failed.append(group)
        return failed

    def _make(self, group: GroupReplay, count: int) -> bool:
        """Makes that many of the group's next placements, and tells whether all succeeded."""
        untried = None
        for _ in range(count):
            turn = group.turn()
            assert turn
            if untried is None or group.fitter.differs_by_index:
                untried = Untried.at_first(group.fitter, turn)
            if not (found := self._first_placement(group.fitter, turn, untried)):
                return False
            self.move(group, turn, *found)
        return True

    def updated_in_place_later(self) -> set[str]:
        """The IDs of the allocations whose nodes refuse an update in place only at first.

        If the budget runs out, the rest count as replaced.
        """
        stayed: dict[GroupReplay, list[Running]] = {one: [] for one in self.groups}
        budget = BUDGET * 5
        while budget > 0 and any(
            any(old.in_place for old in one.olds) or (stayed[one] and one.is_canarying)
            for one in self.groups
        ):
            before = self._progress(), bool(self.layout.stopping)
            self.play_one()
            budget -= sum(len(one.olds) + len(one.fitter.rooms) // 10 for one in self.groups)
            self._begin_next(stayed)
            if (self._progress(), False) == before:
                break
        return {old.id for olds in stayed.values() for old in olds}

    def _progress(self) -> list[tuple[int, ...]]:
        return [(one.reached, len(one.olds), len(one.canaries)) for one in self.groups]

    def _begin_next(self, stayed: dict[GroupReplay, list[Running]]) -> None:
        """Starts a later pass, and adds to `stayed` the allocations that it updates in place."""
        self.layout.stopping = {}
        tried = [
            {old.id: one.fitter.in_place(self.layout, old) for old in one.olds if old.in_place}
            for one in self.groups
        ]
        if promotion := next(self.promotions(), None):
            for group, olds in stayed.items():  # a promoted canary retires its namesake even so
                numbers = {one.number for one in group.canaries[len(group.missing) :]}
                olds[:] = [old for old in olds if old.number not in numbers]
            self.promote(promotion)
        for group, answers in zip(self.groups, tried, strict=True):
            olds, group.olds = group.olds, []
            for old in olds:
                stays = old.id in answers and self._update(group, old, answers[old.id])
                (stayed[group] if stays else group.olds).append(old)
            group.begin_pass()
