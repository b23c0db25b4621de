"""Which items of two sequences are the same ones, in time close to linear."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_STEPS_PER_ITEM, _STEPS_PER_LEG = 20, 2_000


class Edit(NamedTuple):
    """`old[old_start:old_end]` gives way to `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def edits(old: Sequence[str], new: Sequence[str]) -> Iterator[Edit]:
    """In order. In a stretch that is very tangled they may not be the fewest."""
    i = j = 0
    for next_i, next_j in [*_matches(old, new), (len(old), len(new))]:
        if (i, j) != (next_i, next_j):
            yield Edit(i, next_i, j, next_j)
        i, j = next_i + 1, next_j + 1


def _matches(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
    i = j = 0
    for next_i, next_j in [*_anchors(old, new), (len(old), len(new))]:
        if i < next_i and j < next_j:
            yield from ((i + x, j + y) for x, y in _between(old[i:next_i], new[j:next_j]))
        if next_i < len(old):
            yield next_i, next_j
        i, j = next_i + 1, next_j + 1


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The most items that occur once on each side, and in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {item: j for j, item in enumerate(new) if in_new[item] == in_old[item] == 1}
    pairs = [(i, places[item]) for i, item in enumerate(old) if item in places]
    ends: list[int] = []  # for each length, the least place in `new` at which such a run ends
    lengths = []
    for _, j in pairs:
        lengths.append(length := bisect_left(ends, j))
        ends[length : length + 1] = [j]
    chosen, wanted = [], len(ends) - 1
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == wanted:
            chosen.append(pair)
            wanted -= 1
    return chosen[::-1]


def _between(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The matches between two anchors. If one search runs out of steps, short ones carry on."""
    common = set(old).intersection(new)
    old_places, new_places = ([n for n, one in enumerate(s) if one in common] for s in (old, new))
    old, new = [old[n] for n in old_places], [new[n] for n in new_places]
    i = j = 0
    steps = _STEPS_PER_LEG + _STEPS_PER_ITEM * (len(old) + len(new))
    while i < len(old) and j < len(new):
        rounds, diagonal = _search(old, new, i, j, steps)
        yield from ((old_places[x], new_places[y]) for x, y in _way_back(rounds, diagonal))
        i, j, steps = rounds[-1][diagonal], rounds[-1][diagonal] - diagonal, _STEPS_PER_LEG


def _search(
    old: Sequence[str], new: Sequence[str], i: int, j: int, steps: int
) -> tuple[list[dict[int, int]], int]:
    """Myers' search from (i, j), and the diagonal on which it ended or got the furthest.

    Each round holds how far into `old` one more edit leads on each diagonal.
    """
    rounds: list[dict[int, int]] = [{i - j + 1: i}]
    old_end, new_end = len(old), len(new)
    while steps > 0:
        last, distance = rounds[-1], len(rounds) - 1
        rounds.append(reached := {})
        for diagonal in range(i - j - distance, i - j + distance + 1, 2):
            x = start = _entry(last, diagonal)[0]
            while x < old_end and x - diagonal < new_end and old[x] == new[x - diagonal]:
                x += 1
            reached[diagonal] = x
            steps -= 1 + x - start
            if x >= old_end and x - diagonal >= new_end:
                return rounds, diagonal

    def progress(diagonal: int) -> tuple[int, int]:
        x = rounds[-1][diagonal]
        return min(x, old_end) + min(x - diagonal, new_end), -abs(diagonal - old_end + new_end)

    return rounds, max(rounds[-1], key=progress)


def _entry(last: dict[int, int], diagonal: int) -> tuple[int, int]:
    """Where the best way enters a diagonal, and from which one."""
    adding, removing = last.get(diagonal + 1, -1), last.get(diagonal - 1, -2) + 1
    return (adding, diagonal + 1) if adding >= removing else (removing, diagonal - 1)


def _way_back(rounds: list[dict[int, int]], diagonal: int) -> list[tuple[int, int]]:
    matches: list[tuple[int, int]] = []
    for index in range(len(rounds) - 1, 0, -1):
        start, came_from = _entry(rounds[index - 1], diagonal)
        matches += ((x, x - diagonal) for x in reversed(range(start, rounds[index][diagonal])))
        diagonal = came_from
    return matches[::-1]
