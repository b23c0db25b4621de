"""Finds and loads meshplan.toml."""

import argparse
import os
from collections.abc import Callable, Iterable, Sequence

from meshplan import InvalidInputError
from meshplan._files import read_file
from meshplan_cli.config.settings import Config, JobSettings
from meshplan_cli.disk import refuse_committed_links
from meshplan_cli.exits import UsageError
from meshplan_cli.paths import ancestry, is_inside, repository_top

__all__ = ["Config", "JobSettings"]

FILE_NAME = "meshplan.toml"


def load(args: argparse.Namespace, start: str = ".") -> Config:
    """The settings of the file that --config names, or else of the nearest meshplan.toml."""
    if not args.config:
        return nearest(start, args.may_read)
    refuse_committed_links([args.config], args.may_read)
    return parse(read_file(args.config), args.config)


def nearest(start: str, may_read: Sequence[str]) -> Config:
    # A link is checked before it is followed, so that no error shows whether its target exists.
    for place in filter(os.path.lexists, places(start)):
        refuse_committed_links([place], may_read)
        if os.path.isfile(place):
            return parse(read_file(place), place)
    return Config()


def places(start: str) -> list[str]:
    """Where the file is looked for: from `start` up to the top of its git repository."""
    # Outside a repository, a file further up than the working directory may be anybody's.
    top = repository_top(start) or ("." if is_inside(start, ".") else start)
    folders = [one for one in ancestry(os.path.abspath(start)) if is_inside(one, top)]
    return [os.path.relpath(os.path.join(one, FILE_NAME)) for one in reversed(folders)]


def first_of(paths: Iterable[str], read: Callable[[str], bytes | None]) -> Config | None:
    """The settings of the first file that `read` finds, or None if there is no valid one."""
    for path in paths:
        if (data := read(path)) is not None:
            try:
                return parse(data, path)
            except InvalidInputError:
                return None
    return None


def chosen(config: Config, wanted: Sequence[str]) -> list[str]:
    """The environments that `--environment` names, or else all, after "" for the jobs in none."""
    for name in wanted:
        if name not in config.environments:
            known = f"; it has {', '.join(config.environments)}" if config.environments else ""
            raise UsageError(f"{config.file or FILE_NAME} has no environment {name}{known}")
    return list(dict.fromkeys(wanted)) or ["", *config.environments]


def for_one_job(config: Config, wanted: Sequence[str], path: str) -> Config:
    """The settings for a command about one job file, which must be in at most one environment."""
    if not wanted and path == "-":
        return config
    names = chosen(config, wanted) if wanted else config.environments_of(path)
    if len(names) > 1:
        raise UsageError(f"choose one environment with --environment: {', '.join(names)}")
    return config.in_environment(names[0]) if names else config


def parse(data: bytes, path: str) -> Config:
    from meshplan_cli.config.reading import read_config

    return read_config(data, path)
