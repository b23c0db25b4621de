"""Makes patterns that match some job files, and the files that will later be added beside them."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import pairwise

from meshplan_cli.config.settings import matches
from meshplan_server.base.file_names import GENERIC_NAMES

# Words in the names of files and folders that tell nothing of which job is meant.
SAY_NOTHING = frozenset(
    ("env", "envs", "environments", "hcl", "job", "jobs", "json", "nomad", "nomadvars")
) | {"values", "var", "variables", "vars"}
_MANY_PLACES = 4


class Layout:
    """The job files of a repository, by their paths from its top, which is the folder ""."""

    def __init__(self, jobs: Collection[str]) -> None:
        self._jobs, self._counts = jobs, _counts_by_folder(jobs)

    def patterns_like(self, members: Collection[str]) -> list[str]:
        """The folders in which jobs like the `members` are kept.

        A folder stands for several below it if most of its jobs are members, or if members are
        kept in many places there.
        """
        homes = {self.home_of(path) for path in members}
        like, places = _counts_by_folder(members), _counts_by_folder(map(_inside, homes))
        chosen = set()
        for home in homes:
            way = folders_of(_inside(home))
            shared = (outer for outer, inner in pairwise(way) if places[outer] > places[inner])
            usual = (
                one
                for one in shared
                if 2 * like[one] > self._counts[one] or places[one] >= _MANY_PLACES
            )
            chosen.add(next(usual, home))
        outermost = (one for one in chosen if not one or chosen.isdisjoint(folders_of(one)))
        return [pattern_of(folder) for folder in sorted(outermost)]

    def widest_like(self, members: Collection[str]) -> list[str]:
        """Like `patterns_like`, but matches every file if those folders hold all the jobs.

        A job then keeps its settings when it moves to a new folder, such as an archive.
        """
        patterns = self.patterns_like(members)
        holds_all = patterns and len(self.matched_by(patterns)) == len(self._jobs)
        return [pattern_of("")] if holds_all else patterns

    def folders_or_files(self, members: Collection[str], never: Collection[str] = ()) -> list[str]:
        """The members' folders if most jobs there are members and none is in `never`.

        Otherwise the patterns match only the members themselves.
        """
        around = self.matched_by(folders := self.patterns_like(members))
        is_the_habit = 2 * len(members) > len(around) and set(never).isdisjoint(around)
        return folders if is_the_habit else [pattern_of(path) for path in members]

    def home_of(self, job: str) -> str:
        """The folder in which the next such job will be put, or will get a folder of its own."""
        return posixpath.dirname(self.own_folder_of(job) or job)

    def own_folder_of(self, job: str) -> str:
        """The folder that is named after the job and holds no other, as `packs/web` may."""
        own = (one for one in folders_of(job) if one and self._counts[one] == 1)
        return next((one for one in own if mentions(posixpath.basename(one), name_of(job))), "")

    def matched_by(self, patterns: list[str]) -> list[str]:
        return [job for job in self._jobs if matches(patterns, job)]


def pattern_of(path: str) -> str:
    """The pattern that matches just this file or folder."""
    if not path:
        return "**"
    return path if "/" in path else f"/{path}"


def folders_of(path: str) -> list[str]:
    """The folders that hold a path, the outermost first."""
    steps = path.split("/")
    return ["/".join(steps[:depth]) for depth in range(len(steps))]


def words_of(path: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", path.lower())


def name_of(job: str) -> tuple[str, ...]:
    """A job in a file that is called no more than `job.nomad` goes by its folder's name."""
    folder, file = posixpath.split(job)
    words = words_of(file.partition(".")[0])
    own = [word for word in words if word not in GENERIC_NAMES | SAY_NOTHING]
    return tuple(own or words_of(posixpath.basename(folder)))


def mentions(path: str, name: tuple[str, ...]) -> bool:
    return bool(name) and f" {' '.join(name)} " in f" {' '.join(words_of(path))} "


def _inside(folder: str) -> str:
    """A path whose innermost folder is this one."""
    return posixpath.join(folder, "")


def _counts_by_folder(paths: Iterable[str]) -> Counter[str]:
    return Counter(folder for path in paths for folder in folders_of(path))
