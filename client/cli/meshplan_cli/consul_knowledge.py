"""Gathers what a plan is told of Consul: settings, files of config entries, and live entries."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from meshplan.v1.consul_pb2 import ConfigEntryText, ConsulKnowledge
from meshplan.v1.fleet_pb2 import FleetOptions
from meshplan.v1.plan_service_pb2 import PlanUpdateRequest
from meshplan_cli.config import Config
from meshplan_cli.disk import Disk
from meshplan_cli.exits import UsageError

if TYPE_CHECKING:
    from meshplan_cli.repository.comparison import Comparison
    from meshplan_cli.repository.trees import Tree

_SUFFIXES = (".hcl", ".json")
_NAMED_AS_A_JOB = (".nomad.hcl", ".nomad.json")


def is_asked_for(args: argparse.Namespace) -> bool:
    return bool(args.consul or args.consul_address)


def goes_with_nomad(args: argparse.Namespace) -> bool:
    """Whether a command that reads Nomad also reads Consul. No flag need ask for that."""
    if is_asked_for(args):
        return True
    if args.replies:
        return os.path.exists(os.path.join(args.replies, "consul", "config.proxy-defaults.json"))
    return bool(os.environ.get("CONSUL_HTTP_ADDR"))


def gather(args: argparse.Namespace, settings: Config) -> ConsulKnowledge:
    """What the settings say of Consul."""
    if is_asked_for(args) and len(args.environment or settings.environments) > 1:
        raise UsageError("one Consul serves one environment: choose it with --environment")
    return ConsulKnowledge(
        outside_services=settings.outside_services, dns_domains=settings.consul_domains
    )


def add_live_entries(args: argparse.Namespace, request: PlanUpdateRequest | FleetOptions) -> None:
    """Reads Consul for a plan that does not read Nomad, if a flag asks for that."""
    if not is_asked_for(args):
        return
    from meshplan_cli.cluster_reading import reader_settings
    from meshplan_server.reader.reading import read_consul

    with reader_settings(args, with_consul=True) as settings:
        reading = read_consul(settings)
    request.consul.live_entries.extend(reading.config_entries)
    if reading.cluster.ByteSize():
        request.cluster.MergeFrom(reading.cluster)


def for_one_job(args: argparse.Namespace, settings: Config, disk: Disk) -> ConsulKnowledge:
    """Its two versions share the entries that the settings name."""
    known = gather(args, settings)
    if settings.consul_config_entries:
        from meshplan_cli.repository.trees import DiskTree

        paths = [one for one in _configured(settings, disk) if _is_for(settings, one)]
        for _, text in _entries(DiskTree(disk), paths, known):
            known.current_entries.append(text)
            known.desired_entries.append(text)
    return known


class RepositoryEntries:
    """Those of each side, found by their content."""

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
    return path.endswith(_SUFFIXES) and not path.endswith(_NAMED_AS_A_JOB)


def _configured(settings: Config, disk: Disk) -> Iterator[str]:
    from meshplan_cli.repository.trees import files_below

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
    from meshplan._text import decoded_text
    from meshplan_server.api.config_entries import holds_config_entries

    for path in paths:
        try:
            data = tree.read(path) or b""
        except (OSError, UsageError):
            known.unread.append(f"{tree.name(path)} (the file cannot be read)")
            continue
        if b"kind" in data.replace(b"\0", b"").lower() and holds_config_entries(
            text := decoded_text(data)
        ):
            yield path, ConfigEntryText(name=tree.name(path), text=text)
