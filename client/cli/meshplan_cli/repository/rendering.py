"""`--render-with`: runs the user's command in a copy of each side, and finds the jobs it writes."""

import os
import subprocess
import sys
from collections.abc import Iterable, Set

from meshplan._files import read_file
from meshplan_cli.disk import Disk
from meshplan_cli.exits import UsageError
from meshplan_cli.paths import is_inside
from meshplan_cli.publicity import SideFolder
from meshplan_cli.repository import git_commands
from meshplan_cli.repository.comparison import Comparison, Side
from meshplan_cli.repository.leftovers import unplanned_jobs
from meshplan_cli.repository.sniffing import looks_like_a_job, may_be_a_job
from meshplan_cli.repository.trees import Standing, Tree, files_below

_PRINTED = "rendered.nomad.hcl"  # the name of a job that the command prints
_NOT_WRITTEN = "a job that changed, and that the command of --render-with did not write"
# The time of every file before the command runs. Not 0, which some archivers refuse.
_LONG_AGO = 10**18


def rendered(compared: Comparison, command: str, within: list[str], scratch: str) -> Comparison:
    """The same comparison, of the job files that are written. `within` limits them, if given."""
    jobs: set[str] = set()
    sides: list[Side | None] = []
    for label, side in (("old", compared.old), ("new", compared.new)):
        if side:
            # Both run at one path, which a command may well write into its jobs.
            work, kept = (os.path.join(scratch, name) for name in ("tree", label))
            side.tree.copy(compared.root, work)
            start = os.path.relpath(side.working_directory, compared.root)
            written = _run(command, work, os.path.normpath(os.path.join(work, start)), label)
            os.rename(work, kept)
            jobs.update(os.path.relpath(os.path.join(compared.root, path)) for path in written)
            tree = _Rendered(side.tree, compared.root, kept, jobs, compared.disk)
        sides.append(side._replace(tree=tree) if side else None)
    old, new = sides
    assert new
    paths = sorted(
        path
        for path in jobs
        if not new.config.excludes(path) and any(is_inside(path, one) for one in within or [path])
    )
    if not paths:
        raise UsageError("the command of --render-with wrote no job file, and printed no job")
    unwritten = [p for p in (*compared.paths, *compared.others) if os.path.relpath(p) not in jobs]
    left = unplanned_jobs(compared._replace(others=unwritten), _NOT_WRITTEN)
    return Comparison(
        old, new, compared.disk, compared.root, paths, [], (), (), [*compared.passed_over, *left]
    )


def _run(command: str, top: str, start: str, side: str) -> list[str]:
    """The job files that it writes, relative to `top`."""
    os.makedirs(start, exist_ok=True)
    for path, is_linked in files_below(top):
        if not is_linked and not os.path.islink(full := os.path.join(top, path)):
            os.utime(full, ns=(_LONG_AGO, _LONG_AGO))
    before = _stamps(top)
    done = subprocess.run(
        ["/bin/sh", "-c", command],
        cwd=start,
        env=git_commands.environment() | {"PWD": start},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    if done.returncode:
        # Its standard output may be a job, with its secrets.
        sys.stderr.write(done.stderr.decode(errors="replace"))
        cause = f"failed on the {side} side, with exit code {done.returncode}"
        raise UsageError(f"the command of --render-with {cause}")
    written = [
        path
        for path, stamp in _stamps(top).items()
        if stamp != before.get(path)
        and may_be_a_job(path)
        and looks_like_a_job(path, read_file(os.path.join(top, path)))
    ]
    if not written and looks_like_a_job("", done.stdout):
        with open(printed := os.path.join(start, _PRINTED), "wb") as file:
            file.write(done.stdout)
        return [os.path.relpath(printed, top)]
    return written


def _stamps(top: str) -> dict[str, tuple[int, int]]:
    found = ((path, os.stat(os.path.join(top, path))) for path, _ in files_below(top))
    return {path: (status.st_mtime_ns, status.st_ino) for path, status in found}


class _Rendered:
    """A Tree. What is not in the copy, such as a var file that git ignores, is as it was."""

    def __init__(self, source: Tree, root: str, copy: str, jobs: set[str], disk: Disk) -> None:
        self._source, self._root, self._copy = source, root, copy
        self._jobs, self._disk = jobs, disk
        self.name, self.copy = source.name, source.copy

    def read(self, path: str) -> bytes | None:
        if is_inside(path, self._root) and os.path.isfile(place := self._place(path)):
            return read_file(place)
        # What an earlier run left in the work tree is no job of this side.
        return None if os.path.relpath(path) in self._jobs else self._source.read(path)

    def folder(self, path: str) -> SideFolder:
        if not is_inside(path, self._root):
            return self._source.folder(path)
        copy = Standing(self._disk.folder(self._place(path)), os.path.abspath(path))
        return _RenderedFolder(copy, self._source.folder(path))

    def is_public(self, path: str) -> bool:
        """The command may have written a secret into a tracked file."""
        return self._source.is_public(path) and self._source.read(path) == self.read(path)

    def is_public_job(self, path: str) -> bool:
        return False

    @property
    def public_words(self) -> Set[str]:
        return self._source.public_words

    def _place(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._copy, os.path.relpath(path, self._root)))


class _RenderedFolder:
    """A working directory in the copy. Its reader has the tracked files that are as they were."""

    def __init__(self, copy: SideFolder, source: SideFolder) -> None:
        self._copy, self._source = copy, source

    def read(self, path: str) -> bytes | None:
        return self._copy.read(path)

    def walk(self, path: str, depth: int | None) -> Iterable[str]:
        return self._copy.walk(path, depth)

    def is_public(self, path: str) -> bool:
        return self._source.is_public(path) and self._source.read(path) == self.read(path)

    def absolute(self) -> str:
        return self._copy.absolute()
