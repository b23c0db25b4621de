"""Finds the files that hold Consul's config entries."""

import os
from collections.abc import Iterable, Iterator

from meshplan._text import decoded_text
from meshplan.v1.consul_pb2 import ConfigEntryText, ConsulKnowledge
from meshplan_cli.config import Config
from meshplan_cli.disk import Disk
from meshplan_cli.exits import UsageError
from meshplan_cli.repository.comparison import Comparison
from meshplan_cli.repository.sniffing import NAMED_AS_A_JOB, SUFFIXES
from meshplan_cli.repository.trees import DiskTree, Tree, files_below
from meshplan_server.api.config_entries import holds_config_entries


def add_configured(settings: Config, disk: Disk, known: ConsulKnowledge) -> None:
    """Adds the entries that the settings name, which the two versions of one job share."""
    paths = [one for one in _configured(settings, disk) if _is_for(settings, one)]
    for _, text in _entries(DiskTree(disk), paths, known):
        known.current_entries.append(text)
        known.desired_entries.append(text)


class RepositoryEntries:
    """The config entries of each side of a comparison, found by their content."""

    def __init__(self, compared: Comparison) -> None:
        old, new, self._known = compared.old, compared.new, ConsulKnowledge()
        found = [path for path in (*compared.paths, *compared.others) if _may_be_one(path)]
        found += _configured(new.config, compared.disk)
        paths = sorted(set(map(os.path.relpath, found)))
        self._desired = dict(_entries(new.tree, paths, self._known))
        # With no old side the jobs are new, but what Consul holds need not be.
        changed = {p for p in paths if compared.changed is None or p in compared.changed}
        changed = changed if old else set()
        self._current = {path: text for path, text in self._desired.items() if path not in changed}
        if old:
            self._current.update(_entries(old.tree, sorted(changed), self._known))

    def of(self, settings: Config) -> ConsulKnowledge:
        """For one environment."""
        current, desired = (
            [side[path] for path in sorted(side) if _is_for(settings, path)]
            for side in (self._current, self._desired)
        )
        unread = self._known.unread
        return ConsulKnowledge(current_entries=current, desired_entries=desired, unread=unread)


def _is_for(settings: Config, path: str) -> bool:
    """A file that is in no environment counts for all."""
    environments = settings.environments_of(path)
    return not environments or settings.environment in environments


def _may_be_one(path: str) -> bool:
    return path.endswith(SUFFIXES) and not path.endswith(NAMED_AS_A_JOB)


def _configured(settings: Config, disk: Disk) -> Iterator[str]:
    for path in map(settings.resolve, settings.consul_config_entries):
        if os.path.isdir(disk.resolve(path)):
            below = (os.path.join(path, name) for name, _ in files_below(path, disk.allows))
            yield from sorted(filter(_may_be_one, below))
        elif os.path.exists(path):
            yield path
        else:
            raise UsageError(f"{path}, which consul_config_entries names, does not exist")


def _entries(
    tree: Tree, paths: Iterable[str], known: ConsulKnowledge
) -> Iterator[tuple[str, ConfigEntryText]]:
    """Notes in `known` the files that cannot be read."""
    for path in paths:
        try:
            text = decoded_text(tree.read(path) or b"")
        except (OSError, UsageError):
            known.unread.append(f"{tree.name(path)} (the file cannot be read)")
            continue
        if holds_config_entries(text):
            yield path, ConfigEntryText(name=tree.name(path), text=text)
