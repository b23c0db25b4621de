"""Tells apart the files that share a job ID, so that only a new duplicate is refused."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from meshplan_cli.init.jobs import FoundJob
from meshplan_cli.init.layout import Layout, folders_of, pattern_of, words_of

# One pair of twins is enough to show that such a word in a file's name marks a variant.
_STAGES = frozenset(
    ("dev", "development", "live", "local", "prod", "production", "qa", "sandbox", "stage")
) | {"staging", "test", "testing", "uat"}
_ARCHIVES = frozenset(
    ("archive", "archived", "attic", "deprecated", "disabled", "graveyard", "old", "retired")
) | {"unused"}
# So many files with one ID are no variants of a job. The ID is a dummy, which the deploy replaces.
_FEWEST_WITH_A_DUMMY_ID = 5


class Twins:
    def __init__(self, jobs: Sequence[FoundJob], layout: Layout) -> None:
        self._layout = layout
        self.archives = sorted({one for job in jobs for one in _archives_of(job.path)[:1]})
        jobs = [job for job in jobs if not _archives_of(job.path)]
        by_identity: dict[tuple[str, ...], set[str]] = defaultdict(set)
        self._matched: dict[str, set[str]] = defaultdict(set)  # by a pattern that may be a variant
        for job in jobs:
            for identity in job.identities:
                by_identity[identity].add(job.path)
            for pattern in _patterns_for(job.path):
                self._matched[pattern].add(job.path)
        self._clashes = [paths for paths in by_identity.values() if len(paths) > 1]
        self.paths = set().union(*self._clashes)
        # The pattern of each variant's files, such as a folder that mirrors another.
        self.variants = list(self._find_variants())
        self.apart = self._left_over()

    def _find_variants(self) -> Iterator[str]:
        """Takes the files of each variant that it finds out of the clashes."""
        candidates = sorted(filter(self._is_a_variant, self._matched))
        while candidates:
            best = max(candidates, key=self._merit)
            taken = self._matched[best]
            if not self._merit(best)[0]:
                return
            yield best
            candidates = [one for one in candidates if taken.isdisjoint(self._matched[one])]
            self._clashes = [rest for paths in self._clashes if len(rest := paths - taken) > 1]

    def _is_a_variant(self, pattern: str) -> bool:
        """Whether at least half of the files have a twin, and each twin is elsewhere."""
        files = self._matched[pattern]
        twins = files & self.paths
        if 2 * len(twins) < len(files) or any(len(one & files) > 1 for one in self._clashes):
            return False
        is_a_home = any(pattern == pattern_of(self._layout.home_of(path)) for path in twins)
        is_a_stage = "/" not in pattern and not _STAGES.isdisjoint(words_of(pattern))
        return len(twins) > 1 or is_a_home or is_a_stage

    def _merit(self, pattern: str) -> tuple[int, int, bool, int]:
        """The best settles the most clashes with the fewest files, and has the widest pattern."""
        files = self._matched[pattern]
        settled = sum(not files.isdisjoint(paths) for paths in self._clashes)
        return settled, -len(files), not _STAGES.isdisjoint(words_of(pattern)), -len(pattern)

    def _left_over(self) -> list[str]:
        """One file of each ID is not named, so that a further copy of it is still a duplicate."""
        folders = list(dict.fromkeys(self._folders_with_a_dummy_id()))
        covered = set(self._layout.matched_by(folders))
        rest = (path for paths in self._clashes for path in _all_but_the_plainest(paths - covered))
        return [*folders, *map(pattern_of, dict.fromkeys(rest))]

    def _folders_with_a_dummy_id(self) -> Iterator[str]:
        """Where over a third of the jobs have twins as well, an ID does not tell jobs apart."""
        for paths in (one for one in self._clashes if len(one) >= _FEWEST_WITH_A_DUMMY_ID):
            around = self._layout.matched_by(patterns := self._layout.patterns_like(paths))
            if 3 * len(self.paths.intersection(around)) > len(around):
                yield from patterns


def _archives_of(path: str) -> list[str]:
    """The patterns of the folders around a file that are named as places for retired jobs."""
    names = ((one, posixpath.basename(one).strip("._").lower()) for one in folders_of(path))
    return [pattern_of(folder) for folder, name in names if name in _ARCHIVES]


def _patterns_for(path: str) -> Iterator[str]:
    """For `eu/web.dev.nomad` these are such as `/eu`, `eu`, `*.dev.nomad` and `web.*`."""
    for folder in filter(None, folders_of(path)):
        yield from (pattern_of(folder), posixpath.basename(folder))
    yield (name := posixpath.basename(path))
    for mark in re.finditer(r"(?<=\w)[._-]", name):
        yield from (f"*{name[mark.start() :]}", f"{name[: mark.end()]}*")


def _all_but_the_plainest(paths: Collection[str]) -> list[str]:
    return sorted(sorted(paths, key=lambda path: (len(path), path))[1:])
