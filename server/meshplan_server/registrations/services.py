"""Builds the services, sidecars and checks that one allocation registers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from meshplan.v1.registration_pb2 import (
    REGISTRATION_KIND_NOMAD_SERVICE,
    REGISTRATION_KIND_SERVICE,
    REGISTRATION_KIND_SIDECAR,
)
from meshplan.v1.service_pb2 import Service
from meshplan.v1.task_pb2 import Task
from meshplan_server import mesh
from meshplan_server.registrations import addresses, checks, proxies
from meshplan_server.registrations.entry import Entry, body_of
from meshplan_server.registrations.placement import Placement, Scope, unknown
from meshplan_server.schema.paths import Path
from meshplan_server.target import Target

SIDECAR_SUFFIX = "-sidecar-proxy"


class Unit(NamedTuple):
    """A service with its sidecar and checks, which Nomad sends to Consul in one piece."""

    service: Entry
    sidecar: Entry | None
    checks: list[Entry]
    spec: Service
    scope: Scope

    @property
    def entries(self) -> list[Entry]:
        """What is registered. Nomad runs the checks of its own services and registers none."""
        if self.service.kind == REGISTRATION_KIND_NOMAD_SERVICE:
            return [self.service]
        return [self.service, *([self.sidecar] if self.sidecar else ()), *self.checks]


def runs_to_completion(task: Task) -> bool:
    lifecycle = task.lifecycle
    return lifecycle.hook == "poststop" or (bool(lifecycle.hook) and not lifecycle.sidecar)


def units_of(
    placement: Placement,
    at: Path,
    target: Target,
    started_as: Placement | None = None,
    *,
    with_short_lived: bool = False,
) -> dict[object, Unit]:
    """By key. `at` is the group's path.

    `started_as` is the allocation as it started, if it has been updated in place since. Its tasks
    keep that environment, and their services are filled in from it. `with_short_lived` adds the
    services of tasks that run to completion.
    """
    units = [
        _unit(placement, None, placement.scope(), service, (*at, "services", index), target)
        for index, service in enumerate(placement.group.services)
    ]
    for position, task in enumerate(placement.group.tasks):
        if not task.services or (runs_to_completion(task) and not with_short_lived):
            continue
        scope = placement.scope(task)
        if started_as:
            started = (old for old in started_as.group.tasks if old.name == task.name)
            scope = started_as.scope(next(started, task))
        units += [
            _unit(
                placement, task, scope, service, (*at, "tasks", position, "services", index), target
            )
            for index, service in enumerate(task.services)
        ]
    return {unit.service.key: unit for unit in units}


def _unit(
    placement: Placement, task: Task | None, scope: Scope, spec: Service, at: Path, target: Target
) -> Unit:
    fill, group = scope.fill, placement.group
    name, label, address = fill(spec.name), fill(spec.port), fill(spec.address)
    owner = task.name if task else f"group-{group.name}"
    id_ = f"_nomad-task-{placement.id}-{owner}-{name}-{label}"
    endpoint = addresses.endpoint(placement, task, address, spec.address_mode or "auto", label)
    tags = spec.canary_tags if placement.is_canary and spec.canary_tags else spec.tags
    body = body_of(address=endpoint.address, port=endpoint.port, tags=[fill(tag) for tag in tags])
    in_nomad = spec.provider == "nomad"
    kind = REGISTRATION_KIND_NOMAD_SERVICE if in_nomad else REGISTRATION_KIND_SERVICE
    service = Entry(kind, (kind, id_), id_, name, body, group.name, at, task.name if task else "")

    sidecar = None
    if in_nomad:
        service.namespace = placement.job.namespace
        node = placement.node
        datacenter = node["Datacenter"] if node else unknown("NOMAD_DC")
        service.client_side = {"job_id": placement.job.id, "datacenter": datacenter}
    else:
        consul = task.consul if task and task.HasField("consul") else group.consul
        service.namespace = consul.namespace if target.enterprise else ""
        service.partition = consul.partition
        _add_consul_fields(service, placement, scope, spec, endpoint)
        if spec.connect.HasField("sidecar_service"):
            sidecar = _sidecar(service, placement, scope, spec)
    own_checks = checks.checks_of(service, spec, placement, task, scope, target)
    unit = Unit(service, sidecar, own_checks, spec, scope)
    for entry in unit.entries:
        entry.filled_from = scope.own_values_read
    return unit


def filled_map(entries: Mapping[str, str], scope: Scope) -> dict[str, str]:
    return {scope.fill(key): scope.fill(entries[key]) for key in sorted(entries)}


def _add_consul_fields(
    service: Entry, placement: Placement, scope: Scope, spec: Service, endpoint: addresses.Endpoint
) -> None:
    meta = spec.canary_meta if placement.is_canary and spec.canary_meta else spec.meta
    tagged = {
        tag: body_of(**addresses.tagged(text, endpoint.port)._asdict())
        for tag, text in filled_map(spec.tagged_addresses, scope).items()
    }
    gateway = mesh.gateway_kind(spec)
    service.body |= body_of(
        kind=f"{gateway}-gateway" if gateway else spec.kind,
        meta=filled_map(meta, scope) | {"external-source": "nomad"},
        tagged_addresses=tagged,
        weights=body_of(passing=spec.weights.passing, warning=spec.weights.warning),
        enable_tag_override=spec.enable_tag_override,
        native=spec.connect.native,
        proxy=gateway and proxies.gateway_proxy(service.name, spec, placement, scope),
    )


def _sidecar(service: Entry, placement: Placement, scope: Scope, spec: Service) -> Entry:
    id_ = service.id + SIDECAR_SUFFIX
    return Entry(
        REGISTRATION_KIND_SIDECAR,
        (REGISTRATION_KIND_SIDECAR, id_),
        id_,
        service.name + SIDECAR_SUFFIX,
        proxies.sidecar_body(service, spec, placement, scope),
        service.group,
        (*service.path, "connect", "sidecar_service"),
        namespace=service.namespace,
        partition=service.partition,
        service=service,
    )
