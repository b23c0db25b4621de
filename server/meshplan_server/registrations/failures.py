"""Which of an allocation's registration changes are lost to a fault in one of its services."""

from collections.abc import Iterable
from dataclasses import replace

from meshplan.v1.registration_pb2 import REGISTRATION_KIND_CHECK
from meshplan_server.nomad.target import Target
from meshplan_server.nomad.versions import Trait
from meshplan_server.registrations import comparisons
from meshplan_server.registrations.client_faults import client_faults, name_fault
from meshplan_server.registrations.consul_faults import consul_faults
from meshplan_server.registrations.delta import (
    CLIENT_CANNOT_REGISTER,
    REFUSED_BY_CONSUL,
    Delta,
    WorkloadServices,
)
from meshplan_server.registrations.entry import Entry
from meshplan_server.registrations.services import WorkloadService


class Failures:
    """`held` is what the allocation had before an update in place, and None for a new one."""

    def __init__(
        self, units: WorkloadServices, held: WorkloadServices | None, target: Target
    ) -> None:
        self._held, self._target = held or {}, target
        self._owners: set[str] = set()  # tasks, and "" for the group
        self._refused: set[object] = set()
        self._allocation_fails = False
        for key, unit in units.items():
            declared, owner = unit.declared, unit.service.task
            if _client_fails(unit, self._held.get(key)):
                self._owners.add(owner)
            if any(consul_faults(declared, as_canary=declared.placement.is_canary)):
                self._refused.add(key)
            if held is None and ("" in self._owners or name_fault(declared)):
                self._allocation_fails = True

    def concern(self, entry: Entry) -> bool:
        """Whether a restart would leave it unregistered."""
        return entry.task in self._owners or (entry.service or entry).key in self._refused

    def _reason(self, delta: Delta) -> str:
        """Why the change never arrives, if it does not."""
        entry = delta.entry
        if self._allocation_fails or entry.task in self._owners:
            return CLIENT_CANNOT_REGISTER
        key = (entry.service or entry).key
        if key not in self._refused:
            return ""
        # The checks of a service that Consul already has are sent by themselves, after it.
        goes_alone = entry.kind == REGISTRATION_KIND_CHECK and key in self._held
        if goes_alone and self._target.has(Trait.CONSUL_SYNC_OUTLIVES_A_REFUSAL):
            return ""
        return REFUSED_BY_CONSUL

    def marked(self, deltas: Iterable[Delta]) -> list[Delta]:
        return [
            replace(delta, skipped=reason) if (reason := self._reason(delta)) else delta
            for delta in deltas
        ]


def _client_fails(new: WorkloadService, old: WorkloadService | None) -> bool:
    """In place, the client builds every check again, and a service only if it sees a change."""
    return any(
        not old or "checks" in fault.at or comparisons.client_sees_change(old, new)
        for fault in client_faults(new.declared)
    )
