"""Keeps a change to `.gitattributes` from starting a program, or from laying a file open."""

import os
import re
import tempfile
from collections.abc import Iterable, Mapping

from meshplan._files import read_file
from meshplan_cli.repository.git_commands import Git

_OF_LFS = ".lfsconfig"  # it names the server from which the filter "lfs" fetches
FILE_NAMES = (".gitattributes", _OF_LFS)
NO_FILTER = ("unspecified", "unset")


def attribute_files(root: str) -> dict[str, bytes]:
    """The work tree's files that steer filters, by path. Git follows no link to one."""
    paths = Git(root).paths("ls-files", "-z", "--", *(f":(glob)**/{name}" for name in FILE_NAMES))
    return {p: read_file(p) for p in paths if os.path.isfile(p) and not os.path.islink(p)}


def settings_without_new_filters(old: Mapping[str, bytes], new: Mapping[str, bytes]) -> list[str]:
    """Git's settings that turn off each filter which the change brings in or redirects."""
    names = filters(new) - filters(old)
    if any(path.endswith(_OF_LFS) and old.get(path) != data for path, data in new.items()):
        names.add("lfs")
    off = ("clean=", "smudge=", "process=", "required=false")
    return [f"filter.{name}.{key}" for name in sorted(names) for key in off]


def filters(files: Mapping[str, bytes]) -> set[str]:
    names = re.findall(rb"\bfilter=([\w.+-]+)", b"\n".join(files.values()))
    return set(map(os.fsdecode, names))


def filtered_in(root: str, commit: str, paths: Iterable[str]) -> set[str]:
    """The paths that have a filter by the commit's own attributes."""
    with tempfile.TemporaryDirectory() as scratch:
        git = Git(root, index=os.path.join(scratch, "index"))
        git.output("read-tree", commit)
        found = git.attributes(paths, "--cached", "filter")
    return {path for path, value in found if value not in NO_FILTER}
