"""Allocations that the scheduler cannot tell apart but by name, and ways to pick among them."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from meshplan.v1.plan_pb2 import FATE_UNSPECIFIED, FATE_UNTOUCHED, Fate
from meshplan_server.cluster import Allocation
from meshplan_server.cluster.statuses import LIVE
from meshplan_server.cluster.timing import Retry
from meshplan_server.plan.hosts import Host
from meshplan_server.plan.reasons import Reason


class Condition(NamedTuple):
    """All that the scheduler asks about an allocation. The defaults are those of a healthy one."""

    version: int | None
    host: Host
    status: str = "running"  # its ClientStatus, or "stopped" if Nomad no longer wants it to run
    healthy: bool | None = True  # None: its deployment has not heard yet
    canary: bool = False  # placed as one by the latest deployment
    in_deployment: bool = False  # the latest one
    # Of a system or sysbatch job: whether the desired job has no allocation of its name.
    unwanted_name: bool = False
    refusal: str = ""  # why its node, with what else runs there, refuses an update in place
    migrates: bool = False  # it is marked to
    leaves_no_heir: bool = False  # a batch allocation that is not placed again as it migrates
    # Of one that has failed or is going silent. None if its version cannot be had.
    retry: Retry | None = None
    released: bool = False  # its deployment lets it be rescheduled
    expired: bool = False  # it has been silent for too long
    lost: bool = False  # that, or its node is gone and it is not kept all the same
    reconnects: bool = False  # its node is back, and the scheduler has not seen that yet
    # Of one that reconnects and the one placed for it: whether it gives way. None: either may.
    gives_way: bool | None = False

    @property
    def is_live(self) -> bool:
        return self.status in LIVE


class Cohort(NamedTuple):
    """Allocations of one group in one condition, and once it is decided, with one fate."""

    condition: Condition
    # The numbers in their names, in order. Imagined allocations have a range, however many.
    indexes: Sequence[int]
    members: Sequence[Allocation] = ()  # in the same order; none if they are imagined
    fate: Fate.ValueType = FATE_UNSPECIFIED
    reason: Reason = Reason.UP_TO_DATE
    first_pass: bool = False
    by_chance: bool = False

    @property
    def size(self) -> int:
        return len(self.indexes)

    def meets(self, fate: Fate.ValueType, reason: Reason) -> Cohort:
        """In the first pass, until the rollout says otherwise."""
        return self._replace(fate=fate, reason=reason, first_pass=fate != FATE_UNTOUCHED)

    def part(self, start: int, end: int | None = None) -> Cohort:
        return self._replace(indexes=self.indexes[start:end], members=self.members[start:end])


Split = tuple[list[Cohort], list[Cohort]]  # those that are picked, and the others


def total(cohorts: Iterable[Cohort]) -> int:
    count = 0
    for cohort in cohorts:  # mostly none or one, for which `sum` is slow to start
        count += len(cohort.indexes)
    return count


def where(cohorts: list[Cohort], test: Callable[[Condition], bool]) -> Split:
    split: Split = [], []
    for cohort in cohorts:
        split[not test(cohort.condition)].append(cohort)
    return split


def any_of(cohorts: list[Cohort], count: int) -> Split:
    """Where Nomad takes whichever come first out of a Go map."""
    if count <= 0 or count >= total(cohorts):
        return (cohorts, []) if count > 0 else ([], cohorts)
    picked, others = [], []
    for cohort in cohorts:
        marked, taken = cohort._replace(by_chance=True), min(count, cohort.size)
        picked.append(marked.part(0, taken))
        others.append(marked.part(taken))
        count -= taken
    return _filled(picked), _filled(others)


def below(cohorts: list[Cohort], index: int) -> Split:
    cuts = [(cohort, bisect_left(cohort.indexes, index)) for cohort in cohorts]
    return _filled(c.part(0, cut) for c, cut in cuts), _filled(c.part(cut) for c, cut in cuts)


def lowest(cohorts: list[Cohort], count: int) -> Split:
    """By name, and by chance among those that share the last name to be picked."""
    if count <= 0 or count >= total(cohorts):
        return any_of(cohorts, count)
    last = names_of(cohorts)[count - 1]
    picked, rest = below(cohorts, last)
    tied, others = below(rest, last + 1)
    lucky, unlucky = any_of(tied, count - total(picked))
    return picked + lucky, unlucky + others


def named(cohorts: list[Cohort], indexes: Collection[int]) -> Split:
    """For allocations that are given."""
    split: Split = [], []
    for cohort in cohorts:
        for side, wanted in zip(split, (True, False), strict=True):
            pairs = zip(cohort.indexes, cohort.members, strict=True)
            if chosen := [pair for pair in pairs if (pair[0] in indexes) == wanted]:
                numbers, members = zip(*chosen, strict=True)
                side.append(cohort._replace(indexes=numbers, members=members))
    return split


def names_of(cohorts: list[Cohort], *, distinct: bool = False) -> Sequence[int]:
    """In order."""
    if len(cohorts) == 1 and not cohorts[0].members:
        return cohorts[0].indexes
    every = [index for cohort in cohorts for index in cohort.indexes]
    return sorted(set(every) if distinct else every)


def _filled(cohorts: Iterable[Cohort]) -> list[Cohort]:
    return [cohort for cohort in cohorts if cohort.indexes]
