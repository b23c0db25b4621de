"""Chooses which of the job's own differences each group is judged by.

That is all of them, unless they are so many, in a job of so many groups, that the plan would grow
with the product of the two. Then some of each sort stand for the rest, which do the same.
"""

from collections import defaultdict
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from meshplan_server.diff import Difference
from meshplan_server.diff.difference import only_line_endings_differ
from meshplan_server.plan.group_version import GroupVersion

# Of one sort: in all groups together, and in any one group.
MOST_IN_ALL, FEWEST_IN_A_GROUP = 1_000, 5


class LeftOut(NamedTuple):
    """Differences that do to a group what one that is judged does."""

    like: Difference
    size: int
    sort: Collection[Difference]  # with those that are judged


class JobEdits:
    def __init__(self, differences: list[Difference], groups: int) -> None:
        self._all, self._most = differences, max(MOST_IN_ALL // max(groups, 1), FEWEST_IN_A_GROUP)
        # Within a sort, by the key of meta or else by place.
        self._sorts: dict[object, dict[object, Difference]] = defaultdict(dict)
        self._places: dict[int, int] = {}
        for place, one in enumerate(differences if len(differences) > self._most else ()):
            sort = one.path[:1], one.field, one.kind, one.reason, only_line_endings_differ(one)
            self._sorts[sort][one.keys[0] if one.declared.rule == "meta" else place] = one
            self._places[id(one)] = place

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
        return sorted(chosen, key=lambda one: self._places[id(one)]), left_out
