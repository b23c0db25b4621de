"""Asks git which files of a work tree everyone who has the repository can read."""

import functools
import os
from collections.abc import Iterator
from contextlib import suppress

from meshplan_cli.exits import UsageError
from meshplan_cli.paths import is_inside
from meshplan_cli.repository.filters import NO_FILTER
from meshplan_cli.repository.git_commands import LINK, SUBMODULE, Blobs, Dialogue, Git, native_path


class Checkout:
    """A work tree with its submodules. Paths are absolute, with their links already followed.

    If git is not installed or refuses the repository, no file counts as tracked or as ignored.
    """

    def __init__(self, top: str) -> None:
        self.top = top
        self._attributes = Dialogue(top, "check-attr", "-z", "--stdin", "filter")
        self._ignore_rules = Dialogue(top, "check-ignore", "-z", "--stdin", "-v", "-n")
        self._blobs = Blobs(top)

    def tracks(self, path: str) -> bool:
        return path in self._owner(path)._modes

    def filters(self, path: str) -> bool:
        """Whether git stores the file through a filter, which may well encrypt it.

        Raises UsageError if git cannot tell.
        """
        if path in (owner := self._owner(path))._modes:
            return path in owner._filtered
        return owner._attributes.fields(path, 3)[2] not in NO_FILTER

    def ignores(self, path: str) -> bool:
        if self.tracks(path):
            return False
        try:
            _, _, pattern, _ = self._owner(path)._ignore_rules.fields(path, 4)
        except UsageError:
            return False
        return bool(pattern) and not pattern.startswith("!")

    def committed(self, path: str) -> bytes | None:
        """The file as HEAD stores it. None if HEAD lacks it, or if there is no commit yet."""
        owner = self._owner(path)
        inside = os.path.relpath(path, owner.top).replace(os.sep, "/")
        try:
            return owner._blobs.read(f"HEAD:{inside}") if inside.isprintable() else None
        except UsageError:
            return None

    def files(self) -> Iterator[str]:
        """The tracked files, without the links."""
        yield from (path for path, mode in self._modes.items() if mode not in (LINK, SUBMODULE))
        for submodule in self._submodules:
            yield from submodule.files()

    def _owner(self, path: str) -> "Checkout":
        inner = (one for one in self._submodules if is_inside(os.path.dirname(path), one.top))
        return next((one._owner(path) for one in inner), self)

    @functools.cached_property
    def _filtered(self) -> set[str]:
        """Those of the tracked files that have a filter."""
        without = (":(exclude,attr:!filter)", ":(exclude,attr:-filter)")
        return set(Git(self.top).paths("ls-files", "-z", "--", ".", *without))

    @functools.cached_property
    def _modes(self) -> dict[str, str]:
        with suppress(UsageError):
            entries = (one.partition("\t") for one in Git(self.top).records("ls-files", "-z", "-s"))
            return {native_path(self.top, path): facts.split()[0] for facts, _, path in entries}
        return {}

    @functools.cached_property
    def _submodules(self) -> list["Checkout"]:
        tops = (path for path, mode in self._modes.items() if mode == SUBMODULE)
        return [Checkout(top) for top in tops if os.path.exists(os.path.join(top, ".git"))]
