"""The files that a job may read."""

import posixpath
from collections.abc import Iterable, Mapping


def clean_path(path: str) -> str:
    """The shortest spelling of a path. A leading `~` is a root that `..` does not cancel."""
    if path.startswith("~/"):
        rest = posixpath.normpath(path[2:].lstrip("/"))
        return "~" if rest == "." else f"~/{rest}"
    cleaned = posixpath.normpath(path)
    return cleaned[1:] if cleaned.startswith("//") else cleaned


class Files:
    """All that the file functions can see, and a record of what they looked for.

    Names are relative to the working directory, absolute, or begin with `~/`. A caller that has
    a disk evaluates once, adds what was wanted, and repeats until nothing new is wanted.
    The two directories serve only `abspath` and `pathexpand`, which warn if they lack them.
    """

    def __init__(
        self,
        contents: Mapping[str, bytes] | None = None,
        *,
        working_directory: str | None = None,
        home_directory: str | None = None,
    ) -> None:
        self.working_directory = working_directory
        self.home_directory = home_directory
        self._contents = {clean_path(name): data for name, data in (contents or {}).items()}
        self.paths_wanted: dict[str, None] = {}
        self.globs_wanted: dict[tuple[str, str], None] = {}

    def read(self, path: str) -> bytes | None:
        self.paths_wanted[clean_path(path)] = None
        return self._contents.get(clean_path(path))

    def candidates(self, folder: str, pattern: str) -> Iterable[str]:
        """Notes a `fileset` call and gives every name that there is to match."""
        self.globs_wanted[clean_path(folder), pattern] = None
        return self._contents.keys()
