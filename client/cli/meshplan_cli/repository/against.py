"""The comparison for a plan of the work tree, or of what is staged, against a git revision."""

import argparse
import os
from collections.abc import Iterable, Sequence

from meshplan_cli.config import Config
from meshplan_cli.disk import Disks
from meshplan_cli.exits import UsageError
from meshplan_cli.paths import is_inside, repository_top
from meshplan_cli.repository import former as former_settings
from meshplan_cli.repository.comparison import Base, Comparison, Side, no_longer_planned, sorted_out
from meshplan_cli.repository.git import Revision, Staged
from meshplan_cli.repository.listing import Listing, WorkTree
from meshplan_cli.repository.sniffing import SUFFIXES


def against_revision(
    args: argparse.Namespace, named: Sequence[str], given: Config, disks: Disks
) -> Comparison:
    reference: str = args.against
    start = _existing_folder(named[0]) if named else "."
    disk = disks.for_folders(start)
    revision = Revision(start, reference, disk)
    old_config = former_settings.for_reading(revision, given)
    former = former_settings.of_a_revision(revision, old_config, disk)
    for path in () if named else given.paths:
        disk.resolve(given.resolve(path))  # which raises for one that may not be read
    wanted, was_wanted = (
        [revision.physical(path) for path in named or [*map(one.resolve, one.paths)] or ["."]]
        for one in (given, former)
    )
    listing = Listing()
    listing.add(revision.root, revision)
    staged = Staged(start, disk) if args.staged else None
    if staged:
        listing.keep_only_tracked(revision, staged)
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
    new = Side(staged or WorkTree(disk, listing), given, args.var_file, ".")
    old = new._replace(tree=revision, config=old_config)
    paths, others = sorted_out(found, wanted, asked, [given, old_config])
    dropped = no_longer_planned(found, wanted if named else was_wanted, former, paths)
    here = os.path.join(os.getcwd(), "")

    def relative(absolute: Iterable[str]) -> list[str]:
        return [
            p.removeprefix(here) if p.startswith(here) else os.path.relpath(p) for p in absolute
        ]

    passed_over = [
        one
        for path, one in sorted(listing.passed_over.items())
        if _bears_on(path, given, wanted)
        or (one.may_hide_changes and _bears_on(path, former, was_wanted))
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
        former,
        relative(dropped),
    )


def base_revision(args: argparse.Namespace, given: Config, start: str, disks: Disks) -> Base:
    """What --settings-against names. `start` is as for `config.load`."""
    top = repository_top(os.path.realpath(args.config or start)) or "."
    disk = disks.for_folders(top)
    revision = Revision(top, args.settings_against, disk)
    read_with = former_settings.for_reading(revision, given)
    return Base(revision, former_settings.of_a_revision(revision, read_with, disk, start))


def _bears_on(path: str, settings: Config, wanted: Sequence[str]) -> bool:
    is_near = _any_inside([path], wanted) or any(is_inside(own, path) for own in wanted)
    return is_near and not settings.excludes(path)


def _any_inside(paths: Iterable[str], folders: Sequence[str]) -> bool:
    return any(is_inside(path, folder) for path in paths for folder in folders)


def _existing_folder(path: str) -> str:
    path = os.path.abspath(path)
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return path
