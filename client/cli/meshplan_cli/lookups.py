"""Remembers which files jobs looked for, to tell what none of them reads and why one is missing."""

import os
import posixpath
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from meshplan import InvalidInputError
from meshplan._confinement import OutOfBoundsError
from meshplan._files import Folder, display_name
from meshplan.v1.diagnostic_pb2 import Diagnostic
from meshplan_cli.disk import Disks

_STAND_IN = "; for a file that is kept outside the repository, set stand_in_files in meshplan.toml"
_UNKNOWN_VARIABLE = "; to leave it unknown, name it in stand_in_vars in meshplan.toml"


class Lookups:
    def __init__(self, disks: Disks, offers_stand_ins: bool) -> None:
        self._disks, self._offers_stand_ins = disks, offers_stand_ins
        self.paths: set[str] = set()  # absolute, whether found or not
        self.missing: dict[str, list[str]] = {}  # as written, by the name of the job's file

    def advise(self, diagnostics: Iterable[Diagnostic]) -> None:
        """Adds to each error's fix what only the disk tells, such as where a missing file is."""
        for one in diagnostics:
            if one.code == "missing-file" and (missing := self.missing.get(one.range.file)):
                own = [path for path in missing if path in one.source_line] or missing
                if elsewhere := _where_it_is(one.range.file, own, self._disks.allow):
                    one.fix = elsewhere
                elif self._offers_stand_ins:
                    one.fix += _STAND_IN
            elif one.code == "unset-variable" and self._offers_stand_ins:
                one.fix += _UNKNOWN_VARIABLE

    @contextmanager
    def advising(self) -> Iterator[None]:
        try:
            yield
        except InvalidInputError as error:
            self.advise(error.diagnostics)
            raise


class Watched:
    """A folder in which a path that may not be read is noted, and counts as missing."""

    def __init__(self, folder: Folder, lookups: Lookups, job_name: str) -> None:
        self._folder, self._lookups, self._job_name = folder, lookups, job_name
        self.refused: dict[str, str] = {}  # the cause, by the path as the job gives it

    def read(self, path: str) -> bytes | None:
        try:
            data = self._folder.read(path)
        except OutOfBoundsError as error:
            self.refused[path], data = str(error.strerror), None
        self._lookups.paths.add(os.path.normpath(os.path.join(self.absolute(), path)))
        if data is None:
            self._lookups.missing.setdefault(self._job_name, []).append(path)
        return data

    def walk(self, path: str, depth: int | None) -> Iterable[str]:
        try:
            return list(self._folder.walk(path, depth))
        except OutOfBoundsError as error:
            self.refused[posixpath.join(path, "*")] = str(error.strerror)
            return ()

    def absolute(self) -> str:
        return self._folder.absolute()


def _where_it_is(job_file: str, missing: list[str], allows: Callable[[str], bool]) -> str:
    """Looks beside the job, and in the folders above it. Empty if it is in none."""
    folder, setting = os.path.dirname(job_file), "{dir}"
    for _ in range(job_file.count(os.sep) + 2):
        places = (os.path.join(folder, path) for path in missing)
        if any(map(os.path.isfile, filter(allows, places))):
            return (
                "paths are relative to the working directory, and this one is found from"
                f" {display_name(os.path.normpath(folder))}: run from there, or set"
                f' working_directory = "{setting}" for this job in meshplan.toml'
            )
        folder, setting = os.path.join(folder, ".."), f"{setting}/.."
    return ""
