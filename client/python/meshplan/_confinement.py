"""A job or a server says which files are needed. This keeps it from asking for just any."""

import errno
import os
from collections.abc import Iterable

from meshplan._files import DiskFolder, StrPath

_NOT_FOR_A_SERVER = (
    "the server asks for this, and it is outside the working directory or in .git; if the job"
    " needs it, name its folder in may_read"
)


class OutOfBoundsError(PermissionError):
    """A path leads to where nothing may be read."""


class Bounds:
    """The folders in which files may be read, less any `.git` in them, which can hold a token.

    Links are followed first. Whether a file exists makes no difference to any answer.
    """

    def __init__(self, folders: Iterable[StrPath], refusal: str = _NOT_FOR_A_SERVER) -> None:
        self._folders = [os.path.join(os.path.realpath(one), "") for one in folders]
        self._refusal = refusal

    def allow(self, path: str) -> bool:
        return "\0" not in path and self._hold(os.path.realpath(path))

    def resolve(self, path: str, name: str) -> str:
        """The path with its links followed. If it is not allowed, raises an error about `name`.

        A link may pass through an outside folder and come back. Opening the path that is returned
        does not show whether that folder exists.
        """
        if "\0" in path or not self._hold(real := os.path.realpath(path)):
            raise OutOfBoundsError(errno.EACCES, self._refusal, name)
        return real

    def _hold(self, real: str) -> bool:
        # Before Python 3.13, realpath gives up at a loop of links, and follows none after it. What
        # it then makes of `loop/../link` can be opened, and can lead anywhere.
        if os.path.realpath(real) != real:
            return False
        real = os.path.join(real, "")
        return any(
            real.startswith(folder) and ".git" not in real[len(folder) :].lower().split(os.sep)
            for folder in self._folders
        )


class ConfinedFolder(DiskFolder):
    """Raises OutOfBoundsError for a path that any of the bounds do not allow.

    To pass such a file over would make `fileexists()` lie.
    """

    def __init__(self, root: StrPath, *bounds: Bounds) -> None:
        super().__init__(root)
        self._bounds = bounds

    def allows(self, path: str) -> bool:
        full = self._joined(path)
        return all(bounds.allow(full) for bounds in self._bounds)

    def _resolve(self, path: str) -> str:
        full = self._joined(path)
        for bounds in self._bounds:
            full = bounds.resolve(full, path)
        return full

    def _hide(self, folder: str, below: list[str], names: list[str], follows_links: bool) -> None:
        """A link that leads outside is listed as a file, whatever is there, so reading it fails."""
        paths = {name: os.path.join(folder, name) for name in (*below, *names)}
        links = (name for name, path in paths.items() if os.path.islink(path))
        stray = {name for name in links if not self.allows(paths[name])}
        if stray and follows_links:
            self._resolve(os.path.relpath(paths[min(stray)], self.absolute()))  # which raises
        of_git = {".git"} if self._bounds else set()
        below[:] = set(below) - stray - of_git
        names[:] = (set(names) | stray) - of_git
