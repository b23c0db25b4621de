"""The constraints that the server adds, so that a job lands only where its features work."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from meshplan.v1.common_pb2 import Constraint
from meshplan.v1.group_pb2 import Group
from meshplan.v1.service_pb2 import Service
from meshplan.v1.task_pb2 import Task
from meshplan_server.admission.admitted import AdmittedJob
from meshplan_server.nomad.target import Target
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema.paths import ROOT, Path

_OfATask = Literal["consul", "vault", "schedule"]


def _attribute(name: str, operator: str, value: str = "") -> Constraint:
    return Constraint(attribute=f"${{attr.{name}}}", operator=operator, value=value or None)


def _at_least(name: str, version: str) -> Constraint:
    return _attribute(name, "semver", f">= {version}")


def _of_cluster(product: str, cluster: str, name: str) -> str:
    return f"{product}.{name}" if cluster in ("", "default") else f"{product}.{cluster}.{name}"


def consul_version(cluster: str, version: str) -> Constraint:
    return _at_least(_of_cluster("consul", cluster, "version"), version)


def nomad_version(version: str) -> Constraint:
    return _at_least("nomad.version", version)


def for_proxy(cluster: str) -> list[Constraint]:
    grpc = _attribute(_of_cluster("consul", cluster, "grpc"), ">", "0")
    return [consul_version(cluster, "1.8.0"), grpc]


_BRIDGE_PLUGINS = [
    _at_least(f"plugins.cni.version.{plugin}", "0.4.0")
    for plugin in ("bridge", "firewall", "host-local", "loopback", "portmap")
]


class _Need(NamedTuple):
    constraint: Constraint
    cause: Path
    # Whether any constraint on the same attribute stands in for it, and not only an equal one.
    yields: bool = True


def append(
    admitted: AdmittedJob, owner: Group | Task, at: Path, rule: Constraint, cause: Path
) -> None:
    admitted.injected((*at, "constraints", len(owner.constraints)), cause)
    owner.constraints.append(rule)


def add_partitions(admitted: AdmittedJob, group: Group, at: Path) -> None:
    owners: list[tuple[Group | Task, Path]] = [(group, at)]
    owners += _tasks_with("consul", group.tasks, at)
    for owner, owner_at in owners:
        if partition := owner.consul.partition:
            rule = _attribute(
                _of_cluster("consul", owner.consul.cluster, "partition"), "=", partition
            )
            append(admitted, owner, owner_at, rule, owner_at.child("consul", "partition"))


def add_implied(admitted: AdmittedJob) -> None:
    groups = [(group, list(group.tasks)) for group in admitted.job.groups]
    # Every group needs the secret providers of the whole job.
    providers = {
        secret.provider: ROOT.child("groups", g, "tasks", t, "secrets", s)
        for g, (_, tasks) in enumerate(groups)
        for t, task in enumerate(tasks)
        for s, secret in enumerate(task.secrets)
    }
    secrets = [
        _Need(_attribute(f"plugins.secrets.{provider}.version", "is_set"), cause)
        for provider, cause in providers.items()
    ]
    target = admitted.target
    for index, (group, tasks) in enumerate(groups):
        at = ROOT.child("groups", index)
        _meet(admitted, group, at, list(_needs_of(group, tasks, at, target, secrets)))
        if target.has(Trait.CONSUL_CONSTRAINT_ON_TASKS):
            for position, task in enumerate(tasks):
                task_at = at.child("tasks", position)
                _meet(admitted, task, task_at, _consul_needs(_services_of(task, task_at), target))


def _meet(admitted: AdmittedJob, owner: Group | Task, at: Path, needs: list[_Need]) -> None:
    attributes = {rule.attribute for rule in owner.constraints}
    for constraint, cause, yields in needs:
        attribute = constraint.attribute
        if attribute not in attributes or not (yields or constraint in owner.constraints):
            append(admitted, owner, at, constraint, cause)
            attributes.add(attribute)


def _tasks_with(block: _OfATask, tasks: Iterable[Task], at: Path) -> list[tuple[Task, Path]]:
    return [(task, at.child("tasks", t)) for t, task in enumerate(tasks) if task.HasField(block)]


def _services_of(owner: Group | Task, at: Path) -> list[tuple[Service, Path]]:
    return [(service, at.child("services", index)) for index, service in enumerate(owner.services)]


def _consul_needs(services: list[tuple[Service, Path]], target: Target) -> list[_Need]:
    oldest = "1.8.0" if target.has(Trait.NEEDS_CONSUL_1_8) else "1.7.0"
    return [
        _Need(consul_version(service.cluster, oldest), at)
        for service, at in services
        if service.provider == "consul"
    ]


def _needs_of(
    group: Group, tasks: list[Task], at: Path, target: Target, secrets: list[_Need]
) -> Iterator[_Need]:
    """In Nomad's order, which is part of the stored job."""
    own_services = _services_of(group, at)
    services = own_services.copy()
    for index, task in enumerate(tasks):
        services += _services_of(task, at.child("tasks", index))

    for task, here in sorted(_tasks_with("vault", tasks, at), key=lambda pair: pair[0].name):
        cluster = task.vault.cluster
        oldest = "0.6.1" if cluster in ("", "default") else "1.11.0"
        yield _Need(
            _at_least(_of_cluster("vault", cluster, "version"), oldest), here.child("vault")
        )
    yield from secrets
    for index, task in enumerate(tasks):
        if task.resources.numa.affinity not in ("", "none"):
            cause = at.child("tasks", index, "resources", "numa")
            yield _Need(nomad_version("1.6.3-dev"), cause, yields=False)
            yield _Need(_attribute("kernel.name", "=", "linux"), cause, yields=False)
    if signals := dict(_signals(tasks, at)):
        rule = _attribute("os.signals", "set_contains", ",".join(sorted(signals)))
        yield _Need(rule, next(iter(signals.values())), yields=False)

    native = [(service, here) for service, here in services if service.provider == "nomad"]
    for _, here in native:
        yield _Need(_attribute("nomad.service_discovery", "=", "true"), here, yields=False)
    for service, here in native:
        if service.checks and target.has(Trait.NOMAD_CHECKS_CONSTRAINT):
            yield _Need(nomad_version("1.4.0"), here.child("checks", 0), yields=False)
    on_tasks = target.has(Trait.CONSUL_CONSTRAINT_ON_TASKS)
    if own_services or not target.has(Trait.CONSUL_CONSTRAINT_NEEDS_GROUP_SERVICE):
        yield from _consul_needs(own_services if on_tasks else services, target)

    for index, network in enumerate(group.networks):
        if network.mode == "bridge" and target.has(Trait.CNI_CONSTRAINTS):
            cause = at.child("networks", index, "mode")
            yield from (_Need(plugin, cause) for plugin in _BRIDGE_PLUGINS)
    for service, here in own_services:
        if service.connect.sidecar_service.proxy.HasField("transparent_proxy"):
            cause = here.child("connect", "sidecar_service", "proxy", "transparent_proxy")
            yield _Need(_at_least("plugins.cni.version.consul-cni", "1.4.2"), cause)
            yield _Need(nomad_version("1.8.0-dev"), cause)
    for _, here in _tasks_with("schedule", tasks, at):
        yield _Need(nomad_version("1.8.0-dev"), here.child("schedule"))


def _signals(tasks: list[Task], at: Path) -> Iterator[tuple[str, Path]]:
    for position, task in enumerate(tasks):
        if task.vault.change_mode == "signal":
            yield task.vault.change_signal, at.child("tasks", position, "vault")
        if task.kill_signal:
            yield task.kill_signal, at.child("tasks", position, "kill_signal")
        for index, template in enumerate(task.templates):
            if template.change_mode == "signal":
                yield template.change_signal, at.child("tasks", position, "templates", index)
