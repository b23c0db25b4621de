"""Finds whether each group of a service or batch rollout can finish, and whether it can block.

If only one group moves, the choice of nodes does not matter, and one replay is exact. Otherwise the
proofs of bounds.py are tried, and then every order and choice of nodes, within a budget.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from meshplan_server.fit.amounts import exceed_the_room
from meshplan_server.fit.bounds import surely_finishes
from meshplan_server.fit.placing import GroupFitter
from meshplan_server.fit.replay import Replay
from meshplan_server.fit.work import JobWork

# How many tries on a node a search may make. That takes about half a second, and is spent only on
# tight rollouts of several groups.
BUDGET = 60_000
_MOST_PROMOTIONS = 20


class EndSearch:
    """Collects for each group a replay in which it finishes and one in which it blocks, if any.

    A group is known by its position among the fitters.
    """

    def __init__(
        self, job: JobWork, fitters: list[GroupFitter], budget: int, asked: Iterable[int]
    ) -> None:
        """`asked` are the positions of the groups that the caller asks about."""
        self._job, self._budget = job, budget
        self.fitters = fitters
        self.finishing: dict[int, Replay] = {}
        self.blocking: dict[int, Replay] = {}
        self.undecided: set[int] = set()  # the groups for which not every end was seen
        self.evicting: set[int] = set()  # the groups that were seen to evict
        self._asked = list(asked)
        self.start = Replay(job, self.fitters, optimistic=True)
        self.doubts = self.start.doubts
        self._starts = starts = [self.start]
        if self.doubts and job.is_whole:
            starts.append(Replay(job, self.fitters, optimistic=False))
            starts[1].doubts = self.doubts
        for start in starts:
            self._settle(start)

    def _note(self, end: Replay) -> None:
        for position, group in enumerate(end.groups):
            (self.finishing if group.has_enough else self.blocking).setdefault(position, end)
            if group.evicted:
                self.evicting.add(position)

    def may_evict(self) -> bool:
        """Whether some choice of Nomad's leads to an eviction, or there are too many to tell."""
        if self.evicting:
            return True
        for start in self._starts:
            movers = {
                position
                for position, group in enumerate(() if is_exact(start) else start.groups)
                if group.fitter.has_victims and not surely_finishes(start, group)
            }
            if self._search(start, movers, lambda _: not self.evicting) or self.evicting:
                return True
        return False

    def cannot_all_finish(self, positions: Sequence[int], budget: int) -> bool:
        """Whether it is proved that one of these groups blocks, whatever Nomad chooses."""

        def has_all(replay: Replay) -> bool:
            return all(replay.groups[position].has_enough for position in positions)

        if any(map(has_all, self.finishing.values())):
            return False
        if exceed_the_room(self.start, [self.start.groups[one] for one in positions]):
            return True
        self._budget = budget
        pending, seen = [iter([self.start.copy()])], set()
        while pending and self._budget > 0:
            if not (replay := next(pending[-1], None)):
                pending.pop()
                continue
            if has_all(replay):
                return False
            self._budget -= self._cost_of(replay)
            if (key := replay.key()) not in seen:
                seen.add(key)
                pending.append(self._successors(replay))
        return not pending

    def _settle(self, start: Replay) -> None:
        has_one_end = self._note_examples(start)
        unsettled = {i for i in self._asked if not has_one_end and self._has_one_end(i)}
        if not self._job.is_whole:  # what is not known may stand in any group's way
            blocked = unsettled - self.finishing.keys()
            self.undecided |= {i for i in blocked if not self._surely_blocks(start, i)}
            return
        unsettled = {
            i
            for i in unsettled
            if not (
                surely_finishes(start, start.groups[i])
                if i in self.finishing
                else self._surely_blocks(start, i)
            )
        }
        for position in sorted(unsettled & self.finishing.keys()):
            if self._has_one_end(position) and self._budget > 0:
                self._note(self.with_its_turn_last(start, position))
        unsettled = set(filter(self._has_one_end, unsettled))
        self.undecided |= self._search(start, unsettled, self._has_one_end)

    def with_its_turn_last(self, start: Replay, position: int) -> Replay:
        """The order that is likeliest to block a group, which a search among many may not reach."""
        replay = start.copy()
        self._budget -= sum(group.placements_left for group in replay.groups)
        for other in replay.groups:
            if other is not replay.groups[position]:
                replay.advance(other)
        return replay.run()

    def _has_one_end(self, position: int) -> bool:
        return (position in self.finishing) != (position in self.blocking)

    def _note_examples(self, start: Replay) -> bool:
        """Runs a few replays to their ends, and tells whether no other end is possible."""
        is_only = is_exact(start)
        for optimistic in (True, False):
            replay = start.copy()
            replay.optimistic = optimistic
            ends = _after_each_promotion(replay, _MOST_PROMOTIONS + 1 if is_only else 1)
            is_only &= len(ends) <= _MOST_PROMOTIONS
            for end in ends:
                self._note(end)
            if not self.doubts or not self._job.is_whole:
                break
        return is_only

    def _surely_blocks(self, start: Replay, position: int) -> bool:
        group = start.groups[position]
        if group.is_canarying:
            for index, other in enumerate(start.groups):
                if other.canaries_due and self._blocks_alone(start, index, at_a_canary=True):
                    return True
        return self._blocks_alone(start, position, at_a_canary=False)

    def _blocks_alone(self, start: Replay, position: int, *, at_a_canary: bool) -> bool:
        """Whether the group blocks even if the others give up all their room and take none."""
        alone = start.copy()
        alone.optimistic = True
        group = alone.groups[position]
        for other in alone.groups:
            # While one canary is missing, no group with canaries stops anything.
            if other is not group and not (at_a_canary and other.is_canarying):
                for old in other.olds:
                    alone.layout.stop(other.fitter.name, old)
        alone.groups = [group]
        if not is_exact(alone):
            return False
        if at_a_canary:
            return bool(alone.run(promoting=False).groups[0].canaries_due)
        ends = _after_each_promotion(alone, _MOST_PROMOTIONS + 1)
        return len(ends) <= _MOST_PROMOTIONS and not any(end.groups[0].has_enough for end in ends)

    def _search(
        self, start: Replay, unsettled: set[int], is_open: Callable[[int], bool]
    ) -> set[int]:
        """Tries every order and choice of nodes, while the question about some group `is_open`.

        Returns the groups for which the budget left it open.
        """
        pending, seen = [iter([start.copy()])], set()
        while pending and unsettled:
            if self._budget <= 0:
                return unsettled
            if not (replay := next(pending[-1], None)):
                pending.pop()
                continue
            self._budget -= self._cost_of(replay)
            if (key := replay.key()) in seen:
                continue
            seen.add(key)
            if not all(self._stays_as_seen(replay, position) for position in unsettled):
                pending.append(self._successors(replay))
            unsettled = set(filter(is_open, unsettled))
        return set(filter(is_open, unsettled)) if pending else set()

    def _cost_of(self, replay: Replay) -> int:
        """What making a copy of it took, as tries on a node."""
        return max(len(replay.groups) - 1, 1) + len(replay.layout.loads) // 4

    def _stays_as_seen(self, replay: Replay, position: int) -> bool:
        fitter = self.fitters[position]
        self._budget -= len(fitter.work.rooms or fitter.rooms) * max(len(self.fitters) // 2, 1)
        return position in self.finishing and surely_finishes(replay, replay.groups[position])

    def _successors(self, replay: Replay) -> Iterator[Replay]:
        """Yields each state that is one move after `replay`.

        If no move is certain to be made, the rollout may stop here, so `replay` is noted as an end.
        """
        goes_on, moves, restarts = False, [], []
        for position, group in enumerate(replay.groups):
            if not (turn := group.turn()):
                continue
            placements = replay.try_turn(group.fitter, turn, group.fitter.candidates(turn.number))
            self._budget -= len(placements)
            possible = [(room, placement) for room, placement in placements if placement.usage]
            self.doubts |= {
                placement.refusal: None for _, placement in possible if placement.refusal
            }
            if any(placement.evicts for _, placement in possible):
                self.evicting.add(position)
            moves += [(position, turn, room, placement) for room, placement in possible]
            if any(not placement.refusal for _, placement in possible):
                goes_on = True
            elif (clone := replay.copy()).try_again(clone.groups[position]):
                restarts.append(clone)
        if not (goes_on or restarts or any(islice(replay.promotions(), 1))):
            self._note(replay)
        yield from restarts
        for promotion in replay.promotions():
            clone = replay.copy()
            clone.promote(promotion)
            yield clone
        # The examples took the first group and the first node, so other ends lie the other way.
        for position, turn, room, placement in reversed(moves):
            clone = replay.copy()
            clone.move(clone.groups[position], turn, room, placement)
            yield clone


def is_exact(replay: Replay) -> bool:
    """Whether one replay shows the only end, because the choice of nodes cannot matter."""
    movers = [one for one in replay.groups if not one.is_done]
    return len(movers) < 2 and all(one.fitter.is_any_node_as_good for one in movers)


def _after_each_promotion(replay: Replay, most: int) -> list[Replay]:
    ends = []
    for promotion in list(islice(replay.run(promoting=False).promotions(), most)):
        ends.append(end := replay.copy())
        end.promote(promotion)
        end.run()
    return ends or [replay]
