"""Audits Nomad's own catalog, which holds the services with `provider = "nomad"`."""

from __future__ import annotations

from collections import defaultdict

from meshplan.v1.registration_pb2 import REGISTRATION_KIND_NOMAD_SERVICE
from meshplan_server.audit import compare, records
from meshplan_server.audit.allocations import Presence, presence_of
from meshplan_server.audit.consul_state import parsed
from meshplan_server.audit.records import NomadService
from meshplan_server.audit.report import DriftReport, Owner
from meshplan_server.registrations.entry import Entry, body_of
from meshplan_server.registrations.placement import Placement, has_unknown
from meshplan_server.registrations.services import WorkloadService
from meshplan_server.schema.paths import ROOT


def by_allocation(services_json: str) -> dict[str, list[NomadService]]:
    shape, name = records.NOMAD_SERVICES, "nomad_services_json"
    found = defaultdict(list)
    for service in parsed(shape, services_json or "[]", name, source="Nomad"):
        found[service.alloc_id].append(service)
    return found


def report_leaks(report: DriftReport, owner: Owner, services: list[NomadService]) -> None:
    for service in services:
        whose = owner._replace(job_namespace=service.namespace, job_id=service.job_id)
        report.drift("nomad-service-leaked", whose, held=_held(service, owner))


def audit_nomad_services(
    report: DriftReport,
    owner: Owner,
    placement: Placement,
    units: list[WorkloadService],
    held: list[NomadService],
) -> None:
    """Holds what Nomad's catalog has for one running allocation against what that calls for."""
    left = {service.id: service for service in held}
    # An ID that is only partly known must not take a service that another names exactly.
    for unit in sorted(units, key=lambda unit: compare.is_open(unit.service.id)):
        presence, wanted = presence_of(placement, unit), unit.service
        if presence is Presence.OVER:
            continue
        service = compare.take(left, wanted.id)
        if not service and presence is Presence.OPTIONAL:
            continue
        report.audited.services += 1
        if not service:
            report.drift("nomad-service-missing", owner, expected=wanted)
            continue
        entry = _held(service, owner)
        if has_unknown(wanted.body):
            report.omit("values-not-known", [entry.id])
        sides = compare.nomad_service_sides(wanted, entry.body)
        if sides[0] != sides[1]:
            code = "frozen-task-environment" if compare.is_frozen(unit) else "nomad-service-stale"
            report.drift(code, owner, expected=wanted, held=entry, sides=sides)
    report_leaks(report, owner, list(left.values()))


def _held(service: NomadService, owner: Owner) -> Entry:
    return Entry(
        REGISTRATION_KIND_NOMAD_SERVICE,
        service.id,
        service.id,
        service.service_name,
        body_of(address=service.address, port=service.port, tags=service.tags),
        owner.allocation.task_group if owner.allocation else "",
        ROOT,
        namespace=service.namespace,
        client_side={"job_id": service.job_id, "datacenter": service.datacenter},
    )
