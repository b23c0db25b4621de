"""Which files a plan of many jobs is about, and where each side of them is read."""

import os
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from meshplan import InvalidInputError
from meshplan._confinement import OutOfBoundsError
from meshplan._files import display_name
from meshplan.v1.fleet_pb2 import PassedOver
from meshplan_cli import config, output
from meshplan_cli.config import Config
from meshplan_cli.disk import Disk, Disks
from meshplan_cli.exits import UsageError
from meshplan_cli.paths import is_inside
from meshplan_cli.repository.sniffing import SUFFIXES
from meshplan_cli.repository.trees import (
    STRAY_LINK,
    DiskTree,
    OtherFolder,
    Tree,
    files_below,
    mirror_of,
)


class Side(NamedTuple):
    tree: Tree
    config: Config
    var_files: Sequence[str]  # those of -var-file
    working_directory: str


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


def of_folders(
    old_root: str | None,
    new_root: str,
    given: Config,
    var_files: Sequence[str],
    disks: Disks,
    homes: Sequence[str] = (),
) -> Comparison:
    """`homes` are further folders from which the jobs are run."""
    new_root = os.path.normpath(new_root)
    if not is_inside(new_root, given.folder) or not given.file:
        given = given.replaced(folder=new_root)
    roots = [root for root in (old_root, new_root) if root]
    if is_inside(given.folder, "."):
        mirror = mirror_of(given.folder, old_root, new_root) if old_root else None
        homes = [*homes, given.folder, mirror or given.folder]
    disk = disks.for_folders(*roots, homes=homes)
    found = {
        os.path.normpath(os.path.join(new_root, path)): is_linked
        for root in roots
        for path, is_linked in files_below(root, disk.allows)
    }
    wanted = [path for path in map(given.resolve, given.paths) if is_inside(path, new_root)]

    def in_the_folders(path: str) -> bool:
        return not os.path.isabs(path) and any(os.path.lexists(f"{root}/{path}") for root in roots)

    own = [os.path.join(new_root, path) if in_the_folders(path) else path for path in var_files]
    new, old = Side(DiskTree(disk), given, own, new_root), None
    if old_root is not None:
        tree = OtherFolder(disk, old_root, new_root, given.folder)
        old = new._replace(tree=tree, config=_config_of(tree, given))
    paths, others = _sorted_out(found, wanted or [new_root], [new_root], new, old)
    linked = {path for path, is_linked in found.items() if is_linked}
    stray = _stray_links([*paths, *others], new, old, disk)
    return Comparison(old, new, disk, new_root, paths, others, None, linked, stray)


def of_paths(
    named: Sequence[str], given: Config, var_files: Sequence[str], disks: Disks
) -> Comparison:
    """With no old side. A lone folder elsewhere is its jobs' working directory."""
    named = [os.path.normpath(path) for path in named]
    is_elsewhere = len(named) == 1 and os.path.isdir(named[0]) and not is_inside(named[0], ".")
    root = named[0] if is_elsewhere else "."
    folders = (path if os.path.isdir(path) else os.path.dirname(path) for path in named)
    disk = disks.for_folders(*folders, homes=[root])
    found: set[str] = set()
    wanted: list[str] = []
    for path in named:
        os.stat(path)
        found.update(_not_ignored(path, disk) if os.path.isdir(path) else [path])
        configured = [one for one in map(given.resolve, given.paths) if is_inside(one, path)]
        wanted += configured or [path]
    new = Side(DiskTree(disk), given, var_files, root)
    paths, others = _sorted_out(found, wanted, named, new, None)
    stray = _stray_links([*paths, *others], new, None, disk)
    return Comparison(None, new, disk, root, paths, others, passed_over=stray)


def _not_ignored(folder: str, disk: Disk) -> list[str]:
    """Its files, less those that git ignores, unless it ignores them all."""
    found = files_below(folder, disk.allows)
    paths = {os.path.normpath(os.path.join(folder, path)): is_linked for path, is_linked in found}
    kept = [path for path, is_linked in paths.items() if is_linked or not disk.ignores(path)]
    return kept or list(paths)


def _stray_links(paths: Iterable[str], new: Side, old: Side | None, disk: Disk) -> list[PassedOver]:
    """The links that may not be followed. One hides no change if it leads both sides alike."""
    trees = [side.tree for side in (new, old) if side]
    found = []
    for path in paths:
        places = [tree.locate(path) for tree in trees if isinstance(tree, DiskTree)]
        links = filter(os.path.islink, places)
        if any(not disk.allows(link) and not disk.ignores(link) for link in links):
            one = PassedOver(name=display_name(path), code="linked-folder", message=STRAY_LINK)
            one.may_hide_changes = len(set(map(os.path.realpath, places))) == len(places)
            found.append(one)
    return found


def against_revision(
    reference: str, named: Sequence[str], given: Config, var_files: Sequence[str], disks: Disks
) -> Comparison:
    from meshplan_cli.repository.git import Revision
    from meshplan_cli.repository.listing import Listing, WorkTree

    start = _existing_folder(named[0]) if named else "."
    disk = disks.for_folders(start)
    revision = Revision(start, reference, disk)
    old_config = _config_of(revision, given)
    configured = [*map(given.resolve, given.paths)]
    for path in () if named else configured:
        disk.resolve(path)  # which raises for one that may not be read
    if configured and old_config.paths:
        configured += filter(disk.allows, map(old_config.resolve, old_config.paths))
    wanted = [revision.physical(path) for path in named or configured or ["."]]
    listing = Listing()
    listing.add(revision.root, revision)
    listing.follow_links(
        revision, disk, lambda to: _any_inside([to], wanted) and not given.excludes(to)
    )
    found = listing.files | {path for path in wanted if os.path.isfile(path)}
    for path in wanted:
        if not is_inside(path, revision.root):
            raise UsageError(f"{os.path.relpath(path)} is outside the repository")
        if not os.path.exists(path) and not any(is_inside(one, path) for one in found):
            raise UsageError(f"{os.path.relpath(path)} is neither here nor in {reference}")
    asked = [*wanted] if named else [*wanted, revision.physical(".")]
    if named:
        # A job that was moved into or out of the selection is neither new nor removed.
        moves = [move for move in revision.moves() if _any_inside(move, wanted)]
        wanted += [p for move in moves for p in move if p.endswith(SUFFIXES) or given.includes(p)]
    new = Side(WorkTree(disk, listing), given, var_files, ".")
    old = new._replace(tree=revision, config=old_config)
    paths, others = _sorted_out(found, wanted, asked, new, old)
    here = os.path.join(os.getcwd(), "")

    def relative(absolute: Iterable[str]) -> list[str]:
        return [
            p.removeprefix(here) if p.startswith(here) else os.path.relpath(p) for p in absolute
        ]

    passed_over = [
        one
        for path, one in sorted(listing.passed_over.items())
        if not given.excludes(path)
        and (_any_inside([path], wanted) or any(is_inside(own, path) for own in wanted))
    ]
    changed, borrowed = set(relative(listing.changed)), set(relative(listing.borrowed))
    return Comparison(
        old,
        new,
        disk,
        revision.root,
        relative(paths),
        relative(others),
        changed,
        borrowed,
        passed_over,
    )


def _sorted_out(
    found: Iterable[str], wanted: Sequence[str], asked: Sequence[str], new: Side, old: Side | None
) -> tuple[list[str], list[str]]:
    """The files to plan, and the others. One that is named outright may have any suffix."""
    named = {os.path.abspath(path) for path in wanted}
    folders, around = (
        tuple(os.path.join(os.path.abspath(path), "") for path in paths)
        for paths in (wanted, asked)
    )
    configs = [side.config for side in (new, old) if side]
    paths, others = [], []
    for path in sorted(found):
        full = os.path.abspath(path)
        if full in named:
            paths.append(path)
        elif not full.startswith(folders + around) or new.config.excludes(path):
            continue
        elif full.startswith(folders) and (
            path.endswith(SUFFIXES) or any(one.includes(path) for one in configs)
        ):
            paths.append(path)
        else:
            others.append(path)
    return paths, others


def _any_inside(paths: Iterable[str], folders: Sequence[str]) -> bool:
    return any(is_inside(path, folder) for path in paths for folder in folders)


def _existing_folder(path: str) -> str:
    path = os.path.abspath(path)
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return path


def _config_of(tree: Tree, new: Config) -> Config:
    """The old side's own settings, since another var file for a job is a change to that job."""
    try:
        data = tree.read(new.file) if new.file else None
    except OutOfBoundsError:
        data = None
    if data is None:
        return new
    try:
        return config.parse(data, new.file).replaced(folder=new.folder)
    except InvalidInputError:
        output.complain(f"warning: {tree.name(new.file)} has errors, so {new.file} is used for it")
        return new
