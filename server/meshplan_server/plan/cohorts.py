"""Allocations that the scheduler tells apart only by name, and ways to pick among them."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple, Self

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
    healthy: bool | None = True  # None until its deployment has a verdict on it
    canary: bool = False  # the latest deployment placed it as a canary
    in_deployment: bool = False  # it belongs to the latest deployment
    # In a system or sysbatch job, whether the desired job has no allocation of its name.
    unwanted_name: bool = False
    refusal: str = ""  # why its node, with what else runs there, refuses an update in place
    migrates: bool = False  # a drain or an operator has marked it to migrate
    gets_no_successor: bool = False  # it is batch work that is not placed again when it migrates
    # When it gets a successor, if it has failed or has just lost touch and its version is given.
    retry: Retry | None = None
    released: bool = False  # its deployment lets it be rescheduled
    expired: bool = False  # it has been out of touch for too long
    lost: bool = False  # it has expired, or its node is gone and the group does not wait for that
    reconnects: bool = False  # its node is back, and the scheduler has not seen that yet
    # Of a reconnected allocation and its successor, one stops. This is None if either may.
    gives_way: bool | None = False

    @property
    def is_live(self) -> bool:
        return self.status in LIVE


class Cohort(NamedTuple):
    """Allocations of one group that are in the same condition, and so meet the same fate."""

    condition: Condition
    # The numbers in their names, in order. Assumed allocations have a range, to save memory.
    indexes: Sequence[int]
    members: Sequence[Allocation] = ()  # in the same order; empty if they are assumed
    fate: Fate.ValueType = FATE_UNSPECIFIED
    reason: Reason = Reason.UP_TO_DATE
    first_pass: bool = False
    by_chance: bool = False

    @property
    def size(self) -> int:
        return len(self.indexes)

    def meets(self, fate: Fate.ValueType, reason: Reason) -> Self:
        """Gives the cohort its fate. That comes in the first pass, unless turns.py puts it off."""
        return self._replace(fate=fate, reason=reason, first_pass=fate != FATE_UNTOUCHED)

    def part(self, start: int, end: int | None = None) -> Self:
        return self._replace(indexes=self.indexes[start:end], members=self.members[start:end])

    def only(self, test: Callable[[Allocation], bool]) -> Self:
        """The part whose allocations pass the test. They must be given, and not assumed."""
        members = list(filter(test, self.members))
        return self._replace(indexes=[member.index for member in members], members=members)


Split = tuple[list[Cohort], list[Cohort]]  # those that are picked, and the others


def total(cohorts: Iterable[Cohort]) -> int:
    count = 0
    for cohort in cohorts:  # there is mostly none or one, for which `sum` is slower
        count += len(cohort.indexes)
    return count


def where(cohorts: list[Cohort], test: Callable[[Condition], bool]) -> Split:
    split: Split = [], []
    for cohort in cohorts:
        split[not test(cohort.condition)].append(cohort)
    return split


def any_of(cohorts: list[Cohort], count: int) -> Split:
    """Picks `count` allocations at random, as Nomad does when it takes them out of a Go map."""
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
    """Picks the allocations whose names have a lower index than this one."""
    cuts = [(cohort, bisect_left(cohort.indexes, index)) for cohort in cohorts]
    return _filled(c.part(0, cut) for c, cut in cuts), _filled(c.part(cut) for c, cut in cuts)


def lowest(cohorts: list[Cohort], count: int) -> Split:
    """Picks the `count` allocations with the lowest indexes, and at random where indexes tie."""
    if count <= 0 or count >= total(cohorts):
        return any_of(cohorts, count)
    last = names_of(cohorts)[count - 1]
    picked, rest = below(cohorts, last)
    tied, others = below(rest, last + 1)
    lucky, unlucky = any_of(tied, count - total(picked))
    return picked + lucky, unlucky + others


def named(cohorts: list[Cohort], indexes: Collection[int]) -> Split:
    """Picks the allocations that have these indexes. They must be given, and not assumed."""
    picked = (cohort.only(lambda one: one.index in indexes) for cohort in cohorts)
    others = (cohort.only(lambda one: one.index not in indexes) for cohort in cohorts)
    return _filled(picked), _filled(others)


def names_of(cohorts: list[Cohort], *, distinct: bool = False) -> Sequence[int]:
    """The indexes in the allocations' names, in ascending order."""
    if len(cohorts) == 1 and not cohorts[0].members:
        return cohorts[0].indexes
    every = [index for cohort in cohorts for index in cohort.indexes]
    return sorted(set(every) if distinct else every)


def _filled(cohorts: Iterable[Cohort]) -> list[Cohort]:
    return [cohort for cohort in cohorts if cohort.indexes]
