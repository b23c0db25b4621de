"""Which files a plan of many jobs is about, and where each side of them is read."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from meshplan import InvalidInputError
from meshplan_cli import config, output
from meshplan_cli.config import Config
from meshplan_cli.exits import UsageError
from meshplan_cli.inputs import JobLoader
from meshplan_cli.repository.sniffing import SUFFIXES
from meshplan_cli.repository.trees import DiskTree, OtherFolder, Tree, files_below, is_inside


class Side(NamedTuple):
    tree: Tree
    config: Config
    var_files: Sequence[str]  # those of -var-file
    working_directory: str


class Comparison(NamedTuple):
    old: Side | None
    new: Side
    paths: list[str]  # the files that may be jobs on either side


def of_folders(
    old_root: str | None, new_root: str, given: Config, var_files: Sequence[str], jobs: JobLoader
) -> Comparison:
    new_root = os.path.normpath(new_root)
    if not is_inside(new_root, given.folder) or not given.file:
        given = dataclasses.replace(given, folder=new_root)
    roots = [root for root in (old_root, new_root) if root]
    found = {os.path.normpath(os.path.join(new_root, p)) for r in roots for p in files_below(r)}
    wanted = [path for path in map(given.resolve, given.paths) if is_inside(path, new_root)]
    paths = _selected(found, wanted or [new_root], given)

    def in_the_folders(path: str) -> bool:
        return not os.path.isabs(path) and any(os.path.isfile(f"{root}/{path}") for root in roots)

    own = [os.path.join(new_root, path) if in_the_folders(path) else path for path in var_files]
    new = Side(DiskTree(jobs.folder), given, own, new_root)
    if old_root is None:
        return Comparison(None, new, paths)
    tree = OtherFolder(jobs.folder, old_root, new_root, given.folder)
    return Comparison(new._replace(tree=tree, config=_config_of(tree, given)), new, paths)


def against_revision(
    reference: str, named: Sequence[str], given: Config, var_files: Sequence[str], jobs: JobLoader
) -> Comparison:
    from meshplan_cli.repository.git import Revision

    revision = Revision(_existing_folder(named[0]) if named else ".", reference, jobs.folder)
    old_config = _config_of(revision, given)
    configured = [*map(given.resolve, given.paths)]
    if configured and old_config.paths:
        configured += map(old_config.resolve, old_config.paths)
    wanted = [revision.physical(path) for path in named or configured or ["."]]
    found = revision.paths() | {path for path in wanted if os.path.isfile(path)}
    for path in wanted:
        if not is_inside(path, revision.root):
            raise UsageError(f"{os.path.relpath(path)} is outside the repository")
        if not os.path.exists(path) and not any(is_inside(one, path) for one in found):
            raise UsageError(f"{os.path.relpath(path)} is neither here nor in {reference}")
    if named:
        # A job that was moved into or out of the selection is neither new nor removed.
        moves = [move for move in revision.moves() if _any_inside(move, wanted)]
        wanted += [path for move in moves for path in move if path.endswith(SUFFIXES)]
    paths = [os.path.relpath(path) for path in _selected(found, wanted, given)]
    new = Side(DiskTree(jobs.folder), given, var_files, ".")
    return Comparison(new._replace(tree=revision, config=old_config), new, paths)


def _selected(found: Iterable[str], wanted: Sequence[str], given: Config) -> list[str]:
    """A file that is named outright may have any suffix."""
    named = {os.path.abspath(path) for path in wanted}
    folders = [path for path in wanted if not os.path.isfile(path)]
    return sorted(
        path
        for path in found
        if os.path.abspath(path) in named
        or (path.endswith(SUFFIXES) and _any_inside([path], folders) and not given.excludes(path))
    )


def _any_inside(paths: Iterable[str], folders: Sequence[str]) -> bool:
    return any(is_inside(path, folder) for path in paths for folder in folders)


def _existing_folder(path: str) -> str:
    path = os.path.abspath(path)
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return path


def _config_of(tree: Tree, new: Config) -> Config:
    """The old side's own settings, since another var file for a job is a change to that job."""
    if not new.file or (data := tree.read(new.file)) is None:
        return new
    try:
        return dataclasses.replace(config.parse(data, new.file), folder=new.folder)
    except InvalidInputError:
        output.complain(f"warning: {tree.name(new.file)} has errors, so {new.file} is used for it")
        return new
