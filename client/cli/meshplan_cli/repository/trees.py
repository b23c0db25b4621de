"""Where one side's files come from. Paths are always spelt as on the new side."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Set
from typing import Protocol

from meshplan._confinement import OutOfBoundsError
from meshplan._files import display_name, read_file
from meshplan_cli.disk import Disk
from meshplan_cli.paths import is_inside
from meshplan_cli.publicity import SideFiles, SideFolder

STRAY_LINK = "a link that leads outside; to follow it, name the folder there in --may-read"
_NEVER_JOBS = frozenset((".git", ".terraform", ".venv", "node_modules"))


class Tree(SideFiles, Protocol):
    def read(self, path: str) -> bytes | None:
        """None if this side has no such file. Raises OutOfBoundsError if it may not be read."""

    def name(self, path: str) -> str:
        """What the file is called in positions."""

    def copy(self, root: str, destination: str) -> None:
        """Writes this side's files under `root` into a new folder."""


def read_if_allowed(tree: Tree, path: str) -> bytes | None:
    """A file that may not be read counts as missing."""
    try:
        return tree.read(path)
    except OutOfBoundsError:
        return None


class DiskTree:
    def __init__(self, disk: Disk) -> None:
        self._disk = disk

    def read(self, path: str) -> bytes | None:
        path = self._disk.resolve(self.locate(path))
        return read_file(path) if os.path.exists(path) and not os.path.isdir(path) else None

    def name(self, path: str) -> str:
        return display_name(self.locate(path))

    def folder(self, path: str) -> SideFolder:
        return self._disk.folder(path)

    def is_public(self, path: str) -> bool:
        return self._disk.is_public(self.locate(path))

    def is_public_job(self, path: str) -> bool:
        return self._disk.is_public_job(self.locate(path))

    @property
    def public_words(self) -> Set[str]:
        return self._disk.public_words

    def copy(self, root: str, destination: str) -> None:
        ignore = shutil.ignore_patterns(".git")
        shutil.copytree(self.locate(root), destination, symlinks=True, ignore=ignore)

    def locate(self, path: str) -> str:
        return path


class OtherFolder(DiskTree):
    """A folder that stands in the place of `new_root`, as do the folders around it up to `top`."""

    def __init__(self, disk: Disk, root: str, new_root: str, top: str) -> None:
        super().__init__(disk)
        self._root, self._new_root = root, new_root
        self._top = top if mirror_of(top, root, new_root) else new_root

    def locate(self, path: str) -> str:
        if not is_inside(path, self._top):
            return path
        return os.path.normpath(os.path.join(self._root, os.path.relpath(path, self._new_root)))

    def folder(self, path: str) -> SideFolder:
        return Standing(self._disk.folder(self.locate(path)), os.path.abspath(path))


def mirror_of(top: str, root: str, new_root: str) -> str | None:
    """The folder that is to `root` what `top` is to `new_root`.

    None if `root` is not in a copy of the whole of `top`. The sides then share the files around.
    """
    mirror = os.path.normpath(os.path.join(root, os.path.relpath(top, new_root)))
    same_place = os.path.abspath(os.path.join(mirror, os.path.relpath(new_root, top)))
    return mirror if same_place == os.path.abspath(root) else None


class Standing:
    """A job is submitted from one place, so `abspath()` must not differ between the sides."""

    def __init__(self, folder: SideFolder, absolute: str) -> None:
        self._folder, self._absolute = folder, absolute

    def read(self, path: str) -> bytes | None:
        return self._folder.read(self._relative(path))

    def walk(self, path: str, depth: int | None) -> Iterable[str]:
        return self._folder.walk(self._relative(path), depth)

    def is_public(self, path: str) -> bool:
        return self._folder.is_public(self._relative(path))

    def absolute(self) -> str:
        return self._absolute

    def _relative(self, path: str) -> str:
        is_own = os.path.isabs(path) and is_inside(path, self._absolute)
        return os.path.relpath(path, self._absolute) if is_own else path


def files_below(top: str, allows: Callable[[str], bool]) -> Iterator[tuple[str, bool]]:
    """Relative to `top`, and whether a link leads there. A folder is entered once, by its own name
    if it has one below `top`. One that cannot be listed raises, lest its jobs look removed.

    A link that may not be followed is listed as a file, whatever it leads to.
    """

    def fail(error: OSError) -> None:
        raise error

    waiting, entered = [top], set()
    for start in waiting:
        real = os.path.realpath(start)
        if start != top and (real in entered or is_inside(os.path.realpath(top), real)):
            continue
        for folder, below, names in os.walk(start, onerror=fail):
            entered.add(os.path.realpath(folder))
            entries = [
                os.path.join(folder, name) for name in sorted({*below, *names} - _NEVER_JOBS)
            ]
            links = list(filter(os.path.islink, entries))
            stray = [link for link in links if not allows(link)]
            below[:] = sorted(set(below) - _NEVER_JOBS)
            waiting += (link for link in links if link not in stray and os.path.isdir(link))
            paths = (path for path in entries if path in stray or os.path.isfile(path))
            yield from ((os.path.relpath(path, top), start != top) for path in paths)
