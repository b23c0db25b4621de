"""What an update does to the registrations of one allocation, and to a job's config entries."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from meshplan_server.cluster import Allocation
from meshplan_server.registrations import comparisons
from meshplan_server.registrations.entry import Entry
from meshplan_server.registrations.services import WorkloadService
from meshplan_server.schema.values import same

WorkloadServices = Mapping[object, WorkloadService]

UNSEEN_BY_CLIENT = "unseen-by-client"
UNSEEN_BY_SYNC = "unseen-by-sync"
UNSEEN_BY_SERVER = "unseen-by-server"
FROZEN_ENVIRONMENT = "frozen-task-environment"
CONFIG_ENTRY_KEPT = "config-entry-kept"
CLIENT_CANNOT_REGISTER = "client-cannot-register"
REFUSED_BY_CONSUL = "refused-by-consul"
SKIP_NOTES = {
    UNSEEN_BY_CLIENT: "the Nomad client does not compare these fields, so it sees no change",
    UNSEEN_BY_SYNC: "Nomad does not compare these fields with Consul's copy, so it sends nothing",
    UNSEEN_BY_SERVER: "the Nomad server compares tags in any order, so it keeps the entry it has",
    FROZEN_ENVIRONMENT: "a task's services are filled in from the environment that it started with",
    CONFIG_ENTRY_KEPT: "Nomad never removes a config entry",
    CLIENT_CANNOT_REGISTER: "the Nomad client fails on this service, or on one that goes with it",
    REFUSED_BY_CONSUL: "Consul refuses this service's registration",
}


@dataclass
class Delta:
    before: Entry | None
    after: Entry | None
    skipped: str = ""  # a key of SKIP_NOTES
    instances: int = 1
    allocation: Allocation | None = None
    with_allocation: bool = False
    # It has to go before what is registered, because that takes over its ID.
    goes_first: bool = False

    @property
    def entry(self) -> Entry:
        entry = self.after or self.before
        assert entry
        return entry


def starting(units: WorkloadServices) -> list[Delta]:
    return [Delta(None, entry, with_allocation=True) for entry in _entries(units)]


def stopping(units: WorkloadServices) -> list[Delta]:
    return [Delta(entry, None, with_allocation=True) for entry in _entries(units)]


def in_place(
    held: WorkloadServices, reachable: WorkloadServices, wanted: WorkloadServices
) -> list[Delta]:
    """`reachable` is `wanted` as far as tasks that keep their old environment can take it."""
    deltas = []
    for key, new in reachable.items():
        old = held.get(key)
        changes = _between(old.entries if old else (), new.entries)
        updates = [delta for delta in changes if delta.before and delta.after]
        if old and updates and (reason := _why_not_sent(old, new)):
            for delta in updates:
                delta.skipped = reason
        deltas += changes
    ids = {unit.service.id for unit in reachable.values()}
    for key, old in held.items():
        if key not in reachable:
            deltas += [Delta(e, None, goes_first=old.service.id in ids) for e in old.entries]
    if reachable is not wanted:
        out_of_reach = _between(_entries(reachable), _entries(wanted))
        for delta in out_of_reach:
            delta.skipped = FROZEN_ENVIRONMENT
        deltas += out_of_reach
    return deltas


def of_config_entries(old: Mapping[object, Entry], new: Mapping[object, Entry]) -> list[Delta]:
    deltas = _between(old.values(), new.values())
    for delta in deltas:
        if not delta.after:
            delta.skipped = CONFIG_ENTRY_KEPT
    return deltas


def in_safe_order(deltas: Iterable[Delta]) -> list[Delta]:
    """Nothing is registered before what it depends on, or removed before what depends on it."""
    early: list[Delta] = []
    additions: list[Delta] = []
    removals: list[Delta] = []
    for delta in deltas:
        (additions if delta.after else early if delta.goes_first else removals).append(delta)
    return [*reversed(early), *additions, *reversed(removals)]


def _entries(units: WorkloadServices) -> list[Entry]:
    return [entry for unit in units.values() for entry in unit.entries]


def _between(old: Iterable[Entry], new: Iterable[Entry]) -> list[Delta]:
    left = {entry.key: entry for entry in old}
    deltas = []
    for after in new:
        before = left.pop(after.key, None)
        if not before or bodies_differ(before, after):
            deltas.append(Delta(before, after))
    return deltas + [Delta(before, None) for before in left.values()]


def bodies_differ(before: Entry, after: Entry) -> bool:
    if before.body != after.body:
        return True
    # Python takes True for 1, which matters only in a proxy's free-form settings.
    return "proxy" in before.body and not same(before.body["proxy"], after.body["proxy"])


def _why_not_sent(old: WorkloadService, new: WorkloadService) -> str:
    if new.in_nomad:
        return "" if comparisons.server_sees_change(old, new) else UNSEEN_BY_SERVER
    if not comparisons.client_sees_change(old, new):
        return UNSEEN_BY_CLIENT
    return "" if comparisons.sync_sees_change(old, new) else UNSEEN_BY_SYNC
