"""What one allocation asks of a node, and what it holds once it is there."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from meshplan.v1.group_pb2 import Group
from meshplan.v1.resources_pb2 import Device
from meshplan_server.cluster.records import AllocatedResources, SharedResources
from meshplan_server.nomad.ports import is_reserved
from meshplan_server.nomad.target import Target
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema.paths import Path

_T = TypeVar("_T")


class PortAsk(NamedTuple):
    host_network: str
    number: int  # 0: dynamic
    ignores_collision: bool
    at: Path


class ResourceAsk(NamedTuple):
    """The resources that one allocation of a group asks for."""

    cpu: int  # besides that of its cores
    memory: int
    disk: int
    cores: int
    ports: tuple[PortAsk, ...]  # the static ones first
    devices: tuple[Device, ...]

    @property
    def is_divisible(self) -> bool:
        """Whether division tells how many fit on a node."""
        return not (self.cores or self.devices or (self.ports and self.ports[0].number))


class HeldPort(NamedTuple):
    address: str
    number: int  # 0: a dynamic one that is yet to be drawn
    ignores_collision: bool = False


class Usage(NamedTuple):
    """The resources that one allocation holds on a node, or that several hold together."""

    cpu: int = 0
    memory: int = 0
    disk: int = 0
    allocations: int = 0
    ports: tuple[HeldPort, ...] = ()
    cores: tuple[int, ...] = ()
    devices: tuple[str, ...] = ()


_NOT_GIVEN = Usage(allocations=1)


class _Share(NamedTuple):
    """One task's CPU and memory, and when in the allocation's life it runs."""

    hook: str
    is_sidecar: bool
    cpu: int
    memory: int


def _peak(shares: list[_Share], counts_poststart: bool) -> tuple[int, int]:
    """The most CPU and memory that tasks need at once. Those that never overlap share room."""
    if len(shares) == 1 and not shares[0].hook:
        return shares[0].cpu, shares[0].memory
    by_hook = {
        hook: [share for share in shares if share.hook == hook]
        for hook in ("", "prestart", "poststart", "poststop")
    }
    sidecars = [share for share in by_hook["prestart"] if share.is_sidecar]
    phases = (
        by_hook["prestart"],
        by_hook[""] + sidecars + (by_hook["poststart"] if counts_poststart else []),
        by_hook["poststop"] + ([] if counts_poststart else sidecars),
    )
    return (
        max(sum(share.cpu for share in phase) for phase in phases),
        max(sum(share.memory for share in phase) for phase in phases),
    )


def ask_of(group: Group, at: Path, target: Target) -> ResourceAsk:
    shares = [
        _Share(
            task.lifecycle.hook,
            task.lifecycle.sidecar,
            0 if task.resources.cores else task.resources.cpu,
            task.resources.memory + task.resources.secrets,
        )
        for task in group.tasks
    ]
    networks = [(one, at.child("networks", 0)) for one in group.networks[:1]] + [
        (one, at.child("tasks", index, "resources", "networks", 0))
        for index, task in enumerate(group.tasks)
        for one in task.resources.networks[:1]
    ]
    ports = [
        PortAsk(
            port.host_network or "default",
            port.static if is_reserved(port) else 0,
            port.ignore_collision,
            here.child("ports", index),
        )
        for network, here in networks
        for index, port in enumerate(network.ports)
    ]
    return ResourceAsk(
        *_peak(shares, target.has(Trait.POSTSTART_TASKS_HOLD_ROOM)),
        group.ephemeral_disk.size,
        sum(task.resources.cores for task in group.tasks),
        tuple(sorted(ports, key=lambda port: not port.number)),
        tuple(device for task in group.tasks for device in task.resources.devices),
    )


def usage_of(resources: AllocatedResources | None, counts_poststart: bool) -> Usage:
    if not resources:
        return _NOT_GIVEN
    shared, lifecycles = resources.shared or SharedResources(), resources.task_lifecycles or {}
    ports = [HeldPort(one.host_ip, one.value, one.ignore_collision) for one in shared.ports or ()]
    networks = [] if ports else list(shared.networks or ())
    shares, pinned = [], 0
    cores: list[int] = []
    devices: list[str] = []
    for name, task in (resources.tasks or {}).items():
        if not task:
            continue
        cpu, memory = task.cpu.cpu_shares if task.cpu else 0, task.memory.mb if task.memory else 0
        if task.cpu and task.cpu.reserved_cores:
            cores += task.cpu.reserved_cores
            pinned, cpu = pinned + cpu, 0
        when = lifecycles.get(name)
        shares.append(_Share(when.hook if when else "", bool(when and when.sidecar), cpu, memory))
        if not shared.ports:
            networks += task.networks or ()
        for device in task.devices or ():
            devices += device.device_ids or ()
    for network in networks:
        listed = (*(network.reserved_ports or ()), *(network.dynamic_ports or ()))
        ports += [HeldPort(network.ip, one.value, one.ignore_collision) for one in listed]
    cpu, memory = _peak(shares, counts_poststart)
    return Usage(
        cpu + pinned, memory, shared.disk_mb, 1, tuple(ports), tuple(cores), tuple(devices)
    )


def total(usages: Iterable[Usage]) -> Usage:
    cpu, memory, disk, count, ports, cores, devices = zip(Usage(), *usages, strict=True)
    return Usage(
        sum(cpu),
        sum(memory),
        sum(disk),
        sum(count),
        tuple(one for each in ports for one in each),
        tuple(one for each in cores for one in each),
        tuple(one for each in devices for one in each),
    )


def plus(load: Usage, usage: Usage) -> Usage:
    return Usage(
        load.cpu + usage.cpu,
        load.memory + usage.memory,
        load.disk + usage.disk,
        load.allocations + usage.allocations,
        tuple(sorted(load.ports + usage.ports)) if usage.ports else load.ports,
        tuple(sorted(load.cores + usage.cores)) if usage.cores else load.cores,
        tuple(sorted(load.devices + usage.devices)) if usage.devices else load.devices,
    )


def minus(load: Usage, usage: Usage) -> Usage:
    return Usage(
        load.cpu - usage.cpu,
        load.memory - usage.memory,
        load.disk - usage.disk,
        load.allocations - usage.allocations,
        _without(load.ports, usage.ports) if usage.ports else load.ports,
        _without(load.cores, usage.cores) if usage.cores else load.cores,
        _without(load.devices, usage.devices) if usage.devices else load.devices,
    )


def _without(items: tuple[_T, ...], removed: tuple[_T, ...]) -> tuple[_T, ...]:
    left = list(items)
    for one in removed:
        left.remove(one)
    return tuple(left)
