"""Builds the services, sidecars and checks that one allocation registers."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from meshplan.v1.registration_pb2 import (
    REGISTRATION_KIND_NOMAD_SERVICE,
    REGISTRATION_KIND_SERVICE,
    REGISTRATION_KIND_SIDECAR,
)
from meshplan.v1.task_pb2 import Task
from meshplan_server.nomad import mesh
from meshplan_server.nomad.target import Target
from meshplan_server.registrations import addresses, checks, proxies
from meshplan_server.registrations.declared import Declared
from meshplan_server.registrations.entry import Entry, body_of
from meshplan_server.registrations.placement import Placement, unknown
from meshplan_server.registrations.task_env import TaskEnv
from meshplan_server.schema.paths import Path

SIDECAR_SUFFIX = "-sidecar-proxy"


def runs_to_completion(task: Task) -> bool:
    lifecycle = task.lifecycle
    return lifecycle.hook == "poststop" or (bool(lifecycle.hook) and not lifecycle.sidecar)


def has_variables(message: Any) -> bool:
    return b"${" in message.SerializeToString()


def filled_map(entries: Mapping[str, str], env: TaskEnv) -> dict[str, str]:
    return {env.fill(key): env.fill(entries[key]) for key in sorted(entries)}


class WorkloadService:
    """A service with its sidecar and checks, which Nomad sends to Consul in one piece."""

    def __init__(self, declared: Declared, target: Target) -> None:
        self.declared, self.target = declared, target
        self._placement, self._task, self.env, spec, at = declared
        self.spec, self.in_nomad = spec, declared.in_nomad
        self.has_sidecar = not self.in_nomad and spec.connect.HasField("sidecar_service")
        self.service = self._service(at)

    @cached_property
    def sidecar(self) -> Entry | None:
        if not self.has_sidecar:
            return None
        service, id_ = self.service, self.service.id + SIDECAR_SUFFIX
        return replace(
            service,
            kind=REGISTRATION_KIND_SIDECAR,
            key=(REGISTRATION_KIND_SIDECAR, id_),
            id=id_,
            name=service.name + SIDECAR_SUFFIX,
            body=proxies.sidecar_body(service, self.spec, self._placement, self.env),
            path=service.path.child("connect", "sidecar_service"),
            service=service,
        )

    @cached_property
    def checks(self) -> list[Entry]:
        return checks.checks_of(self.service, self.declared, self.target)

    @property
    def entries(self) -> list[Entry]:
        """What is registered. Nomad runs the checks of its own services and registers none."""
        entries = [self.service, self.sidecar] if self.sidecar else [self.service]
        return entries if self.in_nomad else entries + self.checks

    def _service(self, at: Path) -> Entry:
        placement, task, spec = self._placement, self._task, self.spec
        fill, group = self.env.fill, placement.group
        name, label, address = fill(spec.name), fill(spec.port), fill(spec.address)
        owner = task.name if task else f"group-{group.name}"
        id_ = f"_nomad-task-{placement.id}-{owner}-{name}-{label}"
        endpoint = addresses.endpoint(placement, task, address, spec.address_mode or "auto", label)
        tags = spec.canary_tags if placement.is_canary and spec.canary_tags else spec.tags
        body = body_of(address=endpoint.address, port=endpoint.port, tags=[*map(fill, tags)])
        kind = REGISTRATION_KIND_NOMAD_SERVICE if self.in_nomad else REGISTRATION_KIND_SERVICE
        service = Entry(
            kind, (kind, id_), id_, name, body, group.name, at, task.name if task else ""
        )
        service.filled_from = self.env.values_read
        service.is_filled_as_started = self.env.is_as_started
        if self.in_nomad:
            service.namespace = placement.job.namespace
            datacenter = placement.node.datacenter if placement.node else unknown("NOMAD_DC")
            service.client_side = {"job_id": placement.job.id, "datacenter": datacenter}
            return service
        owner_block = task if task and task.HasField("consul") else group
        if owner_block.HasField("consul"):
            service.namespace = owner_block.consul.namespace if self.target.enterprise else ""
            service.partition = owner_block.consul.partition
        self._add_consul_fields(service, endpoint)
        return service

    def _add_consul_fields(self, service: Entry, endpoint: addresses.Endpoint) -> None:
        placement, env, spec, body = self._placement, self.env, self.spec, service.body
        gateway = mesh.gateway_kind(spec)
        if kind := f"{gateway}-gateway" if gateway else spec.kind:
            body["kind"] = kind
        meta = spec.canary_meta if placement.is_canary and spec.canary_meta else spec.meta
        body["meta"] = filled_map(meta, env) | {"external-source": "nomad"}
        if spec.tagged_addresses:
            body["tagged_addresses"] = {
                tag: body_of(**addresses.tagged(text, endpoint.port)._asdict())
                for tag, text in filled_map(spec.tagged_addresses, env).items()
            }
        body |= body_of(
            weights=body_of(passing=spec.weights.passing, warning=spec.weights.warning),
            enable_tag_override=spec.enable_tag_override,
            native=spec.connect.native,
        )
        if gateway:
            body["proxy"] = proxies.gateway_proxy(service.name, spec, placement, env)


def declared_services(
    placement: Placement,
    at: Path,
    started_as: Placement | None = None,
    *,
    with_short_lived: bool = False,
) -> Iterator[Declared]:
    """The group's own, and then its tasks'. `at` is the group's path.

    `started_as` is the allocation as it started, if it has been updated in place since. Its tasks
    keep that environment, and their services are filled in from it. `with_short_lived` adds the
    services of tasks that run to completion.
    """
    env = TaskEnv(placement)
    for index, service in enumerate(placement.group.services):
        yield Declared(placement, None, env, service, at.child("services", index))
    started = {task.name: task for task in started_as.group.tasks} if started_as else {}
    for position, task in enumerate(placement.group.tasks):
        if not task.services or (runs_to_completion(task) and not with_short_lived):
            continue
        env = TaskEnv(placement, task)
        if started_as:
            env = TaskEnv(started_as, started.get(task.name, task), is_as_started=True)
        for index, service in enumerate(task.services):
            path = at.child("tasks", position, "services", index)
            yield Declared(placement, task, env, service, path)


def workload_services(
    placement: Placement,
    at: Path,
    target: Target,
    started_as: Placement | None = None,
    *,
    with_short_lived: bool = False,
) -> dict[object, WorkloadService]:
    """The services by their keys. The arguments are those of `declared_services`."""
    declared = declared_services(placement, at, started_as, with_short_lived=with_short_lived)
    units = (WorkloadService(one, target) for one in declared)
    return {unit.service.key: unit for unit in units}
