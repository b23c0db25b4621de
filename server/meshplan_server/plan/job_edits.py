"""Chooses which of the job's own differences each group is judged by.

Normally that is all of them. But in a job with very many groups and very many such differences, the
plan would grow with the product of the two. Then a few differences of each sort are judged, and
stand for the rest of that sort, which have the same effect.
"""

from collections import defaultdict
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from meshplan_server.diff import Difference
from meshplan_server.diff.difference import only_line_endings_differ
from meshplan_server.plan.group_version import GroupVersion

# How many differences of one sort are judged in all groups together, and at least in each group.
MOST_IN_ALL, FEWEST_IN_A_GROUP = 1_000, 5


class LeftOut(NamedTuple):
    """Differences that are not judged for a group, because they have the same effect as `like`."""

    like: Difference
    size: int
    sort: Collection[Difference]  # all of this sort, including those that are judged


class JobEdits:
    def __init__(self, differences: list[Difference], groups: int) -> None:
        self._all, self._most = differences, max(MOST_IN_ALL // max(groups, 1), FEWEST_IN_A_GROUP)
        # Within a sort, a difference is keyed by its key in meta, or else by its position.
        self._sorts: dict[object, dict[object, Difference]] = defaultdict(dict)
        self._places: dict[int, int] = {}
        for place, difference in enumerate(differences if len(differences) > self._most else ()):
            sort = (
                difference.path[:1],
                difference.field,
                difference.kind,
                difference.reason,
                only_line_endings_differ(difference),
            )
            self._sorts[sort][
                difference.keys[0] if difference.declared.rule == "meta" else place
            ] = difference
            self._places[id(difference)] = place

    def for_group(self, *sides: GroupVersion | None) -> tuple[list[Difference], list[LeftOut]]:
        if not self._sorts:
            return self._all, []
        # An edit of meta does something else where the group or a task has the same key.
        hidden: set[object] = set()
        for side in filter(None, sides):
            hidden.update(side.group.meta, *(task.meta for task in side.group.tasks))
        chosen, left_out = [], []
        for sort in self._sorts.values():
            plain = list(islice((d for key, d in sort.items() if key not in hidden), self._most))
            special = [sort[key] for key in hidden if key in sort]
            chosen += plain + special
            if rest := len(sort) - len(plain) - len(special):
                left_out.append(LeftOut(plain[0], rest, sort.values()))
        return sorted(chosen, key=lambda difference: self._places[id(difference)]), left_out
