"""A job or a server says which files are needed. This keeps it from asking for just any."""

import errno
import os
from collections.abc import Iterable

from meshplan._files import DiskFolder, StrPath

_NOT_FOR_A_SERVER = (
    "the server asks for this, and it is outside the working directory; if the job needs it, name"
    " its folder in may_read"
)


class OutOfBoundsError(PermissionError):
    """A path leads to where nothing may be read."""


class Bounds:
    """The folders in which files may be read. `refusal` is what is said of any other path."""

    def __init__(self, folders: Iterable[StrPath], refusal: str = _NOT_FOR_A_SERVER) -> None:
        self._folders = tuple(os.path.join(os.path.realpath(one), "") for one in folders)
        self.refusal = refusal

    def allow(self, path: str) -> bool:
        """Whether the file exists makes no difference."""
        return "\0" not in path and os.path.join(os.path.realpath(path), "").startswith(
            self._folders
        )


class ConfinedFolder(DiskFolder):
    """Raises OutOfBoundsError for a path that any of the bounds do not allow.

    To pass such a file over would make `fileexists()` lie.
    """

    def __init__(self, root: StrPath, *bounds: Bounds) -> None:
        super().__init__(root)
        self._bounds = bounds

    def read(self, path: str) -> bytes | None:
        self._check(path)
        return super().read(path)

    def walk(self, path: str, depth: int | None) -> Iterable[str]:
        self._check(path)
        return super().walk(path, depth)

    def _check(self, path: str) -> None:
        for bounds in self._bounds:
            if not bounds.allow(self._resolve(path)):
                raise OutOfBoundsError(errno.EACCES, bounds.refusal, path)
