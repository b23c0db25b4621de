"""The comparison for a plan of folders, or of paths against the cluster."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from meshplan._files import display_name
from meshplan.v1.fleet_pb2 import PassedOver
from meshplan_cli.config import Config
from meshplan_cli.disk import Disk, Disks
from meshplan_cli.paths import is_inside
from meshplan_cli.repository import former as former_settings
from meshplan_cli.repository.comparison import Base, Comparison, Side, no_longer_planned, sorted_out
from meshplan_cli.repository.trees import (
    STRAY_LINK,
    DiskTree,
    OtherFolder,
    files_below,
    mirror_of,
)


def of_folders(
    old_root: str | None,
    new_root: str,
    given: Config,
    var_files: Sequence[str],
    disks: Disks,
    homes: Sequence[str] = (),
    base: Base | None = None,
) -> Comparison:
    """The comparison of two folders. `homes` are further folders from which the jobs are run."""
    new_root = os.path.normpath(new_root)
    if not is_inside(new_root, given.folder) or not given.file:
        given = replace(given, folder=new_root)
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

    def in_the_folders(path: str) -> bool:
        return not os.path.isabs(path) and any(os.path.lexists(f"{root}/{path}") for root in roots)

    own = [os.path.join(new_root, path) if in_the_folders(path) else path for path in var_files]
    new, old = Side(DiskTree(disk), given, own, new_root), None
    former, dropped = base.config if base else None, []
    if old_root is not None:
        tree = OtherFolder(disk, old_root, new_root, given.folder)
        old = new._replace(tree=tree, config=former_settings.for_reading(tree, given))
        is_named = given.file and disk.is_named(given.file)
        former = (
            former_settings.of_a_named_file(tree, old.config)
            if is_named
            else former_settings.of_a_folder(old_root, new_root, given, disks)
        )
    configs = [side.config for side in (new, old) if side]
    paths, others = sorted_out(found, _wanted(given, new_root), [new_root], configs)
    if former:
        dropped = no_longer_planned(found, _wanted(former, new_root), former, paths)
    linked = {path for path, is_linked in found.items() if is_linked}
    stray = _stray_links([*paths, *others], new, old, disk)
    return Comparison(
        old, new, disk, new_root, paths, others, None, linked, stray, former, dropped, base
    )


def of_paths(
    named: Sequence[str],
    given: Config,
    var_files: Sequence[str],
    disks: Disks,
    base: Base | None = None,
) -> Comparison:
    """The comparison for files and folders that have no old side.

    If the only path is a folder outside the working directory, `file()` resolves against it.
    """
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
        wanted += _wanted(given, path)
    new = Side(DiskTree(disk), given, var_files, root)
    paths, others = sorted_out(found, wanted, named, [given])
    stray = _stray_links([*paths, *others], new, None, disk)
    compared = Comparison(None, new, disk, root, paths, others, passed_over=stray)
    if not base:
        return compared
    was_wanted = [one for path in named for one in _wanted(base.config, path)]
    dropped = no_longer_planned(found, was_wanted, base.config, paths)
    return compared._replace(former=base.config, dropped=dropped, base=base)


def _wanted(settings: Config, folder: str) -> list[str]:
    """Those of the settings' `paths` that are in the folder, or else all of it."""
    paths = map(settings.resolve, settings.paths)
    return [path for path in paths if is_inside(path, folder)] or [folder]


def _not_ignored(folder: str, disk: Disk) -> list[str]:
    """A folder's files, without those that git ignores, unless git ignores them all."""
    found = files_below(folder, disk.allows)
    paths = {os.path.normpath(os.path.join(folder, path)): is_linked for path, is_linked in found}
    kept = [path for path, is_linked in paths.items() if is_linked or not disk.ignores(path)]
    return kept or list(paths)


def _stray_links(paths: Iterable[str], new: Side, old: Side | None, disk: Disk) -> list[PassedOver]:
    """The links that may not be followed. A link with one target on both sides hides no change."""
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
