"""The files on the disk as one plan sees them: which it may read, and which its reader has."""

from __future__ import annotations

import argparse
import errno
import functools
import os
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import suppress
from typing import TYPE_CHECKING

from meshplan._confinement import Bounds, ConfinedFolder, OutOfBoundsError
from meshplan._files import read_file
from meshplan_cli.exits import UsageError
from meshplan_cli.paths import ancestry, is_inside, links_on_the_way, repository_top
from meshplan_cli.publicity import words_of_files

if TYPE_CHECKING:
    from meshplan_cli.repository.checkout import Checkout

_REMEDY = "to allow it, name its folder in --may-read"
_NOT_FOR_A_SERVER = (
    "the server asks for this, and it is outside the working directory; if the job needs it, name"
    " its folder in --server-may-read"
)
_COMMITTED_LINK = f"a committed link leads it out of the repository, or into .git; {_REMEDY}"


def refuse_committed_links(paths: Iterable[str], may_read: Sequence[str]) -> None:
    """A path that the user names may be anywhere, unless a change has made it lead there."""
    for path in paths:
        for link in links_on_the_way(path):
            top = repository_top(os.path.dirname(link))
            is_stray = top and _leaves(path, top) and not Bounds(may_read).allow(path)
            if top and is_stray and _checkout(top).tracks(link):
                raise OutOfBoundsError(errno.EACCES, _COMMITTED_LINK, path)


def _leaves(path: str, top: str) -> bool:
    """Another repository is outside even if it lies inside this one, unless it is a submodule."""
    tops = _repositories([top])
    if not Bounds(tops).allow(path):
        return True
    nearest = repository_top(os.path.realpath(path)) or top
    return nearest not in tops and not any(_checkout(one).tracks(nearest) for one in tops)


class Disks:
    """Gives each plan of a command its Disk, and asks git about each repository only once."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.may_read: Sequence[str] = args.may_read
        self.calls_a_server = bool(args.server)
        named = [*([args.file] if "file" in args else args.files), *args.var_file]
        named += filter(None, (args.config, getattr(args, "terraform", None)))
        refuse_committed_links(named, self.may_read)
        self.named = {os.path.abspath(path) for path in named}
        self.checkout = functools.cache(_checkout)
        self._made: dict[tuple[Sequence[str], Sequence[str]], Disk] = {}

    def for_files(self, *paths: str) -> Disk:
        """Files that are in no repository belong to that of the working directory, if any."""
        tops = _repositories(os.path.dirname(path) for path in paths) or _repositories(["."])
        return self._disk(tops, ())

    def for_folders(self, *folders: str, homes: Sequence[str] = ()) -> Disk:
        """With a folder that is in no repository come the `homes` from which its jobs are run."""
        if not all(_repositories([one]) for one in folders):
            folders = (*folders, *homes)
        outside = (os.path.realpath(one) for one in folders if not _repositories([one]))
        return self._disk(_repositories(folders), tuple(outside))

    def allow(self, path: str) -> bool:
        """Whether every plan of the command so far may read the path."""
        return all(disk.allows(path) for disk in self._made.values())

    def _disk(self, tops: Sequence[str], folders: Sequence[str]) -> Disk:
        if (tops, folders) not in self._made:
            self._made[tops, folders] = Disk(self, tops, folders)
        return self._made[tops, folders]


class Disk:
    """The repositories that hold a plan's jobs, and the folders of those that are in none.

    With neither, the plan is of the user's own loose files, which may read anything.
    """

    def __init__(self, disks: Disks, tops: Sequence[str], folders: Sequence[str]) -> None:
        self._disks, self._tops, self._folders = disks, tops, folders
        outside = "the repository, or in .git" if tops else "the folder that is planned"
        bounds = Bounds([*tops, *folders, *disks.may_read], f"it is outside {outside}; {_REMEDY}")
        self._bounds = [bounds] if tops or folders else []
        self.filtered_before: set[str] = set()  # they may still be decrypted on the disk

    def with_folder(self, path: str) -> Disk:
        return Disk(self._disks, self._tops, [*self._folders, os.path.realpath(path)])

    def allows(self, path: str) -> bool:
        return self.is_named(path) or all(bounds.allow(path) for bounds in self._bounds)

    def resolve(self, path: str, name: str = "") -> str:
        """The path to open. Raises OutOfBoundsError for one that may not be read."""
        if self.is_named(path) or not self._bounds:
            return path
        return self._bounds[0].resolve(path, name or path)

    def is_named(self, path: str) -> bool:
        """Whether the user gave this path on the command line."""
        return os.path.abspath(path) in self._disks.named

    def folder(self, path: str) -> WorkingFolder:
        """A working directory. A server gets files only from where it is allowed to."""
        bounds = list(self._bounds)
        if self._disks.calls_a_server:
            bounds.append(Bounds([path, ".", *self._disks.may_read], _NOT_FOR_A_SERVER))
        return WorkingFolder(self, path, *bounds)

    def is_public(self, path: str) -> bool:
        """Whether git tracks the file that the path leads to, and stores it as it is."""
        real = os.path.realpath(path)
        is_tracked = os.path.isfile(real) and any(one.tracks(real) for one in self._checkouts(real))
        return is_tracked and not self.is_filtered(real)

    def is_public_job(self, path: str) -> bool:
        """A job file need not be tracked yet. It is enough that it was named, or could be added."""
        real = os.path.realpath(path)
        if real != os.path.abspath(path) and self._follows_a_link_of_a_repository(path):
            return self.is_public(real)
        if self.is_named(path):
            may_be_filtered = self.filtered_before or _may_have_a_filter(real)
            return not (may_be_filtered and self.is_filtered(real))
        if checkout := next(self._checkouts(real), None):
            return not (checkout.ignores(real) or self.is_filtered(real))
        return any(is_inside(real, folder) for folder in self._folders)

    def ignores(self, path: str) -> bool:
        """Whether git ignores the path itself, whatever it is a link to."""
        folder, name = os.path.split(path)
        own = os.path.join(os.path.realpath(folder), name)
        return next((one.ignores(own) for one in self._checkouts(own)), False)

    def is_filtered(self, real: str) -> bool:
        try:
            is_so_now = any(one.filters(real) for one in self._checkouts(real))
        except UsageError:
            is_so_now = _may_have_a_filter(real)  # git is missing, or refuses the repository
        return is_so_now or real in self.filtered_before

    @functools.cached_property
    def public_words(self) -> Set[str]:
        files = (path for top in self._tops for path in self._disks.checkout(top).files())
        return words_of_files(content(path) for path in files if self._is_plain(path))

    def committed(self, path: str) -> bytes | None:
        """The file as HEAD has it."""
        real = os.path.realpath(path)
        return next((one.committed(real) for one in self._checkouts(real)), None)

    def _is_plain(self, path: str) -> bool:
        """Whether a tracked path is still a file that is what it seems."""
        return os.path.realpath(path) == path and self.is_public(path)

    def _checkouts(self, real: str) -> Iterator[Checkout]:
        around = (top for top in self._tops if real.startswith(top.rstrip(os.sep) + os.sep))
        return map(self._disks.checkout, around)

    def _follows_a_link_of_a_repository(self, path: str) -> bool:
        return any(is_inside(link, top) for link in links_on_the_way(path) for top in self._tops)


class WorkingFolder(ConfinedFolder):
    def __init__(self, disk: Disk, root: str, *bounds: Bounds) -> None:
        super().__init__(root, *bounds)
        self._disk = disk

    def is_public(self, path: str) -> bool:
        return self._disk.is_public(self._joined(path))


def _checkout(top: str) -> Checkout:
    from meshplan_cli.repository.checkout import Checkout

    return Checkout(top)


def _repositories(folders: Iterable[str]) -> tuple[str, ...]:
    """The nearest of each folder, and the working directory's too if that one lies around it."""
    nearest = [top for one in folders if (top := repository_top(os.path.realpath(one)))]
    here = repository_top(".")
    around = [here] if here and any(is_inside(top, here) for top in nearest) else []
    return tuple(dict.fromkeys(nearest + around))


def _may_have_a_filter(path: str) -> bool:
    """A look at the files of attributes, which spares most plans of a file the start of git."""
    return any(
        b"filter=" in content(os.path.join(folder, name))
        for folder in ancestry(os.path.dirname(path))
        for name in (".gitattributes", ".git/info/attributes")
    )


def content(path: str) -> bytes:
    """A file's bytes, which are empty if it cannot be read."""
    with suppress(OSError):
        return read_file(path) if os.path.isfile(path) else b""
    return b""
