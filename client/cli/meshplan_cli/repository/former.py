"""Finds the old side's meshplan.toml, even if the change moves it, deletes it or adds another."""

import os
from contextlib import suppress
from dataclasses import replace

from meshplan import InvalidInputError
from meshplan_cli import config, output
from meshplan_cli.config import Config
from meshplan_cli.disk import Disk, Disks
from meshplan_cli.paths import is_inside
from meshplan_cli.repository.trees import Tree, mirror_of, read_if_allowed


def for_reading(tree: Tree, new: Config) -> Config:
    """How the old side's jobs are read, since another var file for a job is a change to that job.

    If the old side lacks the new side's file, it is read with the new settings.
    """
    if not new.file or (data := read_if_allowed(tree, new.file)) is None:
        return new
    try:
        return replace(config.parse(data, new.file), folder=new.folder)
    except InvalidInputError:
        result = f"its jobs are read with {new.file}, and its gate is the default one"
        output.complain(f"warning: {tree.name(new.file)} has errors, so {result}")
        return new


def of_a_revision(tree: Tree, read_with: Config, disk: Disk, start: str = ".") -> Config:
    """The settings that a plan had before the change. With no file, they are the defaults.

    `read_with` is what `for_reading` gave, and `start` is as for `config.load`.
    """
    if read_with.file and (disk.is_named(read_with.file) or not disk.allows(read_with.file)):
        return read_with  # the change cannot have put another file in this one's place
    found = config.first_of(config.places(start), lambda place: read_if_allowed(tree, place))
    return found or Config()


def of_a_folder(old_root: str, new_root: str, new: Config, disks: Disks) -> Config:
    """As for a revision. Its paths are moved to the new side, by which all files are named."""
    old = Config()
    with suppress(InvalidInputError, OSError):
        old = config.nearest(old_root, disks.may_read)
    if not old.file:
        return replace(old, folder=new_root)
    if new.file and os.path.samefile(old.file, new.file):
        return new
    shared = old.folder if is_inside(new_root, old.folder) else new_root
    return replace(old, folder=mirror_of(old.folder, new_root, old_root) or shared)
