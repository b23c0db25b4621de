"""`--render-with`: gives each side a copy of itself, with the jobs that the command writes."""

import argparse
import os
import re
import tempfile
from collections.abc import Iterable, Set
from contextlib import ExitStack

from meshplan._files import read_file
from meshplan_cli.disk import Disk
from meshplan_cli.exits import UsageError
from meshplan_cli.paths import is_inside
from meshplan_cli.publicity import SideFolder
from meshplan_cli.repository.comparison import Comparison, Side
from meshplan_cli.repository.leftovers import unplanned_jobs
from meshplan_cli.repository.render_command import Command
from meshplan_cli.repository.trees import Standing, Tree
from meshplan_server.base.file_names import GENERIC_NAMES

_NOT_WRITTEN = "a job that changed, and that the command of --render-with did not write"


def rendered(compared: Comparison, args: argparse.Namespace, cleanup: ExitStack) -> Comparison:
    """The same comparison, of the job files that are written. `cleanup` removes the copies."""
    scratch = cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
    within = args.files if args.against is not None else []
    disk = compared.disk.with_folder(scratch)
    jobs: set[str] = set()
    sides: list[Side | None] = []
    for label, side in (("old", compared.old), ("new", compared.new)):
        if side:
            # Both run at one path, which a command may well write into its jobs.
            work, kept = (os.path.join(scratch, name) for name in ("tree", label))
            side.tree.copy(compared.root, work)
            start = os.path.relpath(side.working_directory, compared.root)
            start = os.path.normpath(os.path.join(work, start))
            written = Command(args).run(work, start, disk, side.tree, label)
            os.rename(work, kept)
            jobs.update(os.path.relpath(os.path.join(compared.root, path)) for path in written)
            tree = _Rendered(side.tree, compared.root, kept, jobs, disk)
        sides.append(side._replace(tree=tree) if side else None)
    old, new = sides
    assert new
    asked = [path for path in sorted(jobs) if any(is_inside(path, one) for one in within or [path])]
    paths = [path for path in asked if not new.config.excludes(path)]
    former, excluded = compared.former, filter(new.config.excludes, asked)
    dropped = [path for path in excluded if former and not former.excludes(path)]
    if not paths and not dropped:
        raise UsageError("the command of --render-with wrote no job file, and printed no job")
    # A file that the command names, or after which a written job is named, is that job's source.
    sources = {*map(_stem, jobs), *map(_stem, re.findall(r"[^\s<>'\"=]+\.\w+", args.render_with))}
    unwritten = [
        path
        for path in (*compared.paths, *compared.others)
        if os.path.relpath(path) not in jobs and _stem(path) not in sources
    ]
    left = unplanned_jobs(compared._replace(others=unwritten), _NOT_WRITTEN)
    passed_over = [*compared.passed_over, *left]
    return Comparison(
        old, new, compared.disk, compared.root, paths, [], (), (), passed_over, former, dropped
    )


def _stem(path: str) -> str:
    """What a job's file is called. A name that any job's file may have goes with its folder."""
    folder, name = os.path.split(path)
    stem = name.partition(".")[0]
    return f"{os.path.basename(folder)}/{stem}" if stem in GENERIC_NAMES else stem


class _Rendered:
    """A Tree. What is not in the copy, such as a var file that git ignores, is as it was."""

    def __init__(self, source: Tree, root: str, copy: str, jobs: set[str], disk: Disk) -> None:
        self._source, self._root, self._copy = source, root, copy
        self._jobs, self._disk = jobs, disk
        self.name, self.copy = source.name, source.copy

    def read(self, path: str) -> bytes | None:
        is_copied = is_inside(path, self._root) and self._disk.allows(self._place(path))
        if is_copied and os.path.isfile(real := self._disk.resolve(self._place(path))):
            return read_file(real)
        # What an earlier run left in the work tree is no job of this side.
        return None if os.path.relpath(path) in self._jobs else self._source.read(path)

    def folder(self, path: str) -> SideFolder:
        if not is_inside(path, self._root):
            return self._source.folder(path)
        copy = Standing(self._disk.folder(self._place(path)), os.path.abspath(path))
        return _RenderedFolder(copy, self._source.folder(path), self._root)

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

    def __init__(self, copy: SideFolder, source: SideFolder, root: str) -> None:
        self._copy, self._source, self._root = copy, source, root

    def read(self, path: str) -> bytes | None:
        return self._holder(path).read(path)

    def walk(self, path: str, depth: int | None) -> Iterable[str]:
        return self._holder(path).walk(path, depth)

    def is_public(self, path: str) -> bool:
        return self._source.is_public(path) and self._source.read(path) == self.read(path)

    def absolute(self) -> str:
        return self._copy.absolute()

    def _holder(self, path: str) -> SideFolder:
        """What lies around the copied folder is read where it is."""
        full = os.path.join(self.absolute(), os.path.expanduser(path))
        return self._copy if is_inside(full, self._root) else self._source
