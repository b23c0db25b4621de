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
    """The settings with which the old side's jobs are read, such as their var files.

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


def of_a_named_file(tree: Tree, read_with: Config) -> Config:
    """The old version of a file that the user chose, so that the change cannot put another first.

    If that version has errors the defaults count, and if there is none the new version does.
    """
    if read_if_allowed(tree, read_with.file) is None:
        return read_with
    is_valid = config.first_of([read_with.file], lambda place: read_if_allowed(tree, place))
    return read_with if is_valid else Config(folder=read_with.folder)


def of_a_revision(tree: Tree, read_with: Config, disk: Disk, start: str = ".") -> Config:
    """The settings that a plan had before the change. With no file, they are the defaults.

    `read_with` is what `for_reading` gave, and `start` is as for `config.load`.
    """
    if read_with.file and (disk.is_named(read_with.file) or not disk.allows(read_with.file)):
        return of_a_named_file(tree, read_with)
    found = config.first_of(config.places(start), lambda place: read_if_allowed(tree, place))
    return found or Config()


def of_a_folder(old_root: str, new_root: str, new: Config, disks: Disks) -> Config:
    """The old folder's settings, with their paths moved to the new side, which names all files."""
    old = Config()
    with suppress(InvalidInputError, OSError):
        old = config.nearest(old_root, disks.may_read)
    if not old.file:
        return replace(old, folder=new_root)
    if new.file and os.path.samefile(old.file, new.file):
        return new
    shared = old.folder if is_inside(new_root, old.folder) else new_root
    return replace(old, folder=mirror_of(old.folder, new_root, old_root) or shared)
