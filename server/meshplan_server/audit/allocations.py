"""Holds what Consul has for one allocation against what that allocation calls for."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from enum import Enum, auto

from meshplan.v1 import registration_pb2 as kinds
from meshplan_server.audit import compare
from meshplan_server.audit.agents import Agents
from meshplan_server.audit.consul_state import CHECK_PREFIX, AllocRegistrations
from meshplan_server.audit.records import HeldCheck, HeldService
from meshplan_server.audit.report import DriftReport, Owner
from meshplan_server.cluster import Allocation
from meshplan_server.nomad.job_types import is_batch
from meshplan_server.registrations.entry import Body, Entry, body_of
from meshplan_server.registrations.fields import changed_fields
from meshplan_server.registrations.placement import Placement, has_unknown
from meshplan_server.registrations.services import (
    SIDECAR_SUFFIX,
    WorkloadService,
    runs_to_completion,
)
from meshplan_server.schema.paths import ROOT

# A task's services are removed some time before its state shows that it is going down.
_GOING_DOWN = (
    "Restart Signaled",
    "Restarting",
    "Killing",
    "Terminated",
    "Waiting for shutdown delay",
    "Leader Task Dead",
    "Sibling Task Failed",
)
# The fields whose edit does not pass both of Nomad's gates.
_SILENT_IN_A_SERVICE = re.compile(r"native|proxy|tagged_addresses\W+[lw]an_ipv")
_SILENT_IN_A_SIDECAR = re.compile(
    r"meta|checks|proxy\.(?!upstreams)|proxy\.upstreams.*\.(?:mesh_gateway|destination_namespace)"
)
_SIDECAR_CHECKS = "Connect Sidecar "


class Presence(Enum):
    REQUIRED = auto()
    OPTIONAL = auto()
    OVER = auto()


def is_settled(placement: Placement, allocation: Allocation) -> bool:
    """Whether Nomad has nothing under way that registers or removes the group's services."""
    states = allocation.task_states or {}
    for state in filter(None, states.values()):
        if state.state != "dead" and state.events and state.events[-1].type in _GOING_DOWN:
            return False
    main = [states.get(task.name) for task in placement.group.tasks if not task.lifecycle.hook]
    return not all(state and state.state == "dead" for state in main)


def report_all(
    report: DriftReport, code: str, owner: Owner, registered: AllocRegistrations
) -> None:
    """Reports all that Consul holds for an allocation that calls for nothing."""
    for service in _sidecars_first(registered.services):
        report.drift(code, owner, held=_held_service(service, owner))
    for service_id, checks in registered.checks.items():
        if service_id not in registered.services:
            for check in filter(_is_nomads, checks):
                report.drift(code, owner, held=_held_check(check, owner))


class RunningAllocation:
    def __init__(
        self,
        report: DriftReport,
        agents: Agents,
        owner: Owner,
        registered: AllocRegistrations,
        *,
        has_checks: bool,
        once_exposed: Callable[[], set[str]],
    ) -> None:
        """`once_exposed` gives the paths that any version of the job exposes."""
        self._once_exposed = once_exposed
        self._report, self._agents, self._owner = report, agents, owner
        self._has_checks, self._held_checks = has_checks, registered.checks
        self._left = dict(registered.services)
        self._why_missing = (
            "shared-consul-agent" if agents.is_shared(owner.node) else "not-registered"
        )

    def audit(self, placement: Placement, units: list[WorkloadService]) -> None:
        # An ID that is only partly known must not take a service that another names exactly.
        for unit in sorted(units, key=lambda unit: compare.is_open(unit.service.id)):
            self._unit(unit, presence_of(placement, unit))
        for service in _sidecars_first(self._left):
            parent = service.id.removesuffix(SIDECAR_SUFFIX)
            code = "removed-from-job" if parent in self._left else "orphan-sidecar"
            self._report.drift(code, self._owner, held=_held_service(service, self._owner))

    def _unit(self, unit: WorkloadService, presence: Presence) -> None:
        report, service = self._report, unit.service
        if unit.in_nomad:
            return
        held = compare.take(self._left, service.id)
        sidecar_id = (held.id if held else service.id) + SIDECAR_SUFFIX
        held_sidecar = compare.take(self._left, sidecar_id) if unit.sidecar else None
        if presence is Presence.OVER:
            for one in filter(None, (held_sidecar, held)):
                report.drift("task-finished", self._owner, held=_held_service(one, self._owner))
        elif not held and unit.spec.cluster not in ("", "default"):
            report.omit("other-consul-cluster", [service.id])
        elif not held and not self._agents.covers(service.namespace):
            report.omit_for_namespace(service.id)
        elif held or presence is Presence.REQUIRED:
            self._service(unit, service, held)
            if unit.sidecar:
                self._service(unit, unit.sidecar, held_sidecar)
            if held and self._has_checks:
                self._checks(unit, held.id)

    def _service(self, unit: WorkloadService, entry: Entry, service: HeldService | None) -> None:
        report = self._report
        report.audited.services += 1
        if not service:
            report.drift(self._why_missing, self._owner, expected=entry)
            return
        held = _held_service(service, self._owner, entry)
        was, wanted = compare.service_sides(entry, held.body)
        self._allow_central_paths(held, was, wanted)
        if not compare.fits(entry.name, held.name):
            was["name"], wanted["name"] = held.name, entry.name
        if entry.service and self._has_checks:
            self._add_default_checks(entry, held, was, wanted)
        if has_unknown(entry.body):
            report.omit("values-not-known", [held.id])
        if was != wanted:
            code = _why_stale(unit, entry, was, wanted)
            report.drift(code, self._owner, expected=entry, held=held, sides=(was, wanted))

    def _allow_central_paths(self, held: Entry, was: Body, wanted: Body) -> None:
        """A proxy that exposes nothing gets the paths of service-defaults or proxy-defaults."""
        paths = was.get("proxy", {}).get("exposed_paths")
        if not paths or "exposed_paths" in wanted["proxy"]:
            return
        if self._once_exposed().isdisjoint(one.get("path") for one in paths):
            del was["proxy"]["exposed_paths"]
            self._report.omit("maybe-central", [held.id])

    def _add_default_checks(self, sidecar: Entry, held: Entry, was: Body, wanted: Body) -> None:
        """A sidecar's default checks count as one of its fields, since Consul only numbers them."""
        names = [check.name for check in self._held_checks.get(held.id, ())]
        expected = [check["name"] for check in sidecar.body["checks"]]
        self._report.audited.checks += len(expected)
        was["checks"], wanted["checks"] = (
            sorted(" ".join(name.split()[:3]) for name in side if name.startswith(_SIDECAR_CHECKS))
            for side in (names, expected)
        )

    def _checks(self, unit: WorkloadService, service_id: str) -> None:
        report, owner = self._report, self._owner
        report.audited.checks += len(unit.checks)
        held_checks = filter(_is_nomads, self._held_checks.get(service_id, ()))
        left = {check.check_id: check for check in held_checks}
        for entry in [check for check in unit.checks if not left.pop(check.id, None)]:
            namesakes = (id_ for id_, check in left.items() if compare.fits(entry.name, check.name))
            if not (namesake := next(namesakes, None)):
                report.drift(self._why_missing, owner, expected=entry)
                continue
            held = _held_check(left.pop(namesake), owner)
            # The ID is a digest of the check, so it shows a change only if all of that is known.
            if compare.is_open(entry.id) or compare.is_open(str(entry.key)):
                report.omit("values-not-known", [held.id])
            else:
                sides = {"id": held.id}, {"id": entry.id}
                report.drift(
                    _why_stale(unit, entry, *sides), owner, expected=entry, held=held, sides=sides
                )
        for check in left.values():
            report.drift("removed-from-job", owner, held=_held_check(check, owner))


def presence_of(placement: Placement, unit: WorkloadService) -> Presence:
    if not unit.service.task:
        return Presence.REQUIRED
    assert placement.allocation
    if state := (placement.allocation.task_states or {}).get(unit.service.task):
        by_state = {"running": Presence.REQUIRED, "dead": Presence.OVER}
        return by_state.get(state.state, Presence.OPTIONAL)
    task = next(task for task in placement.group.tasks if task.name == unit.service.task)
    may_be_over = runs_to_completion(task) or is_batch(placement.job)
    return Presence.OPTIONAL if may_be_over else Presence.REQUIRED


def _why_stale(unit: WorkloadService, entry: Entry, was: Body, wanted: Body) -> str:
    if compare.is_frozen(unit):
        return "frozen-task-environment"
    silent = _SILENT_IN_A_SIDECAR if entry is unit.sidecar else _SILENT_IN_A_SERVICE
    is_silent = all(
        silent.match(field) or (field == "tags" and "".join(old or ()) == "".join(new or ()))
        for field, _, old, new in changed_fields(was, wanted)
    )
    return "silent-update" if is_silent else "not-synced"


def _is_nomads(check: HeldCheck) -> bool:
    return check.check_id.startswith(CHECK_PREFIX)


def _sidecars_first(services: dict[str, HeldService]) -> Iterator[HeldService]:
    """Removing a service takes its sidecar with it, and the sidecar's command would then fail."""
    return (services[id_] for id_ in sorted(services, reverse=True))


def _held_service(service: HeldService, owner: Owner, expected: Entry | None = None) -> Entry:
    is_sidecar = service.kind == "connect-proxy" and service.id.endswith(SIDECAR_SUFFIX)
    if expected:
        is_sidecar = expected.kind == kinds.REGISTRATION_KIND_SIDECAR
    kind = kinds.REGISTRATION_KIND_SIDECAR if is_sidecar else kinds.REGISTRATION_KIND_SERVICE
    body = compare.service_body(service, is_sidecar=is_sidecar)
    return _held(kind, service.id, service.service, body, service, owner)


def _held_check(check: HeldCheck, owner: Owner) -> Entry:
    kind, of_service = kinds.REGISTRATION_KIND_CHECK, kinds.REGISTRATION_KIND_SERVICE
    entry = _held(kind, check.check_id, check.name, body_of(name=check.name), check, owner)
    entry.service = _held(of_service, check.service_id, check.service_name, {}, check, owner)
    return entry


def _held(
    kind: kinds.RegistrationKind.ValueType,
    id_: str,
    name: str,
    body: Body,
    reply: HeldService | HeldCheck,
    owner: Owner,
) -> Entry:
    group = owner.allocation.task_group if owner.allocation else ""
    namespace, partition = reply.namespace, reply.partition
    return Entry(kind, id_, id_, name, body, group, ROOT, namespace=namespace, partition=partition)
