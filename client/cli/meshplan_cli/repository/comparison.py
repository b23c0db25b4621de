"""Which files a plan of many jobs is about, and where each side of them is read."""

import os
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from meshplan.v1.fleet_pb2 import PassedOver
from meshplan_cli.config import Config
from meshplan_cli.disk import Disk
from meshplan_cli.exits import UsageError
from meshplan_cli.repository.sniffing import SUFFIXES
from meshplan_cli.repository.trees import Tree


class Side(NamedTuple):
    tree: Tree
    config: Config
    var_files: Sequence[str]  # those of -var-file
    working_directory: str


class Base(NamedTuple):
    """The revision from which a change starts, in a plan that does not compare with it."""

    tree: Tree
    config: Config


class Comparison(NamedTuple):
    old: Side | None
    new: Side
    disk: Disk
    root: str  # the new side's top folder
    paths: list[str]  # the files that may be jobs on either side
    others: list[str]  # the rest of those that were asked about, and that are not excluded
    # Those of both lists that differ between the sides, at least. None: any may.
    changed: Container[str] | None = None
    borrowed: Container[str] = ()  # those that are in a submodule, or behind a link
    passed_over: Sequence[PassedOver] = ()
    former: Config | None = None  # the settings that a plan had before the change
    dropped: Sequence[str] = ()  # the files that only those settings plan
    base: Base | None = None  # with no old side, it tells which of those the change touches

    def contents(self, path: str) -> tuple[bytes, bytes]:
        """A file's old and new bytes. Empty where it cannot be read, which must not fail a plan."""

        def content(side: Side | None) -> bytes:
            with suppress(OSError, UsageError):
                return (side and side.tree.read(path)) or b""
            return b""

        new = content(self.new)
        is_the_same = self.changed is not None and path not in self.changed
        return new if self.old and is_the_same else content(self.old), new


def sorted_out(
    found: Iterable[str], wanted: Sequence[str], asked: Sequence[str], configs: Sequence[Config]
) -> tuple[list[str], list[str]]:
    """The files to plan, and the others. One that is named outright may have any suffix.

    The first of the `configs` says what is excluded, and each may include more.
    """
    named = {os.path.abspath(path) for path in wanted}
    folders, around = (
        tuple(os.path.join(os.path.abspath(path), "") for path in paths)
        for paths in (wanted, asked)
    )
    paths, others = [], []
    for path in sorted(found):
        full = os.path.abspath(path)
        if full in named:
            paths.append(path)
        elif not full.startswith(folders + around) or configs[0].excludes(path):
            continue
        elif full.startswith(folders) and (
            path.endswith(SUFFIXES) or any(one.includes(path) for one in configs)
        ):
            paths.append(path)
        else:
            others.append(path)
    return paths, others


def no_longer_planned(
    found: Iterable[str], wanted: Sequence[str], former: Config, paths: Sequence[str]
) -> list[str]:
    """The files that the former settings plan in `wanted`, and that are not among the `paths`."""
    left, _ = sorted_out(set(found) - set(paths), wanted, (), [former])
    planned = set(map(os.path.realpath, paths))  # a link may lead to one under another name
    return [path for path in left if os.path.realpath(path) not in planned]
