"""What one allocation asks of a node, and what it holds once it is there."""

from __future__ import annotations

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


class PortNeed(NamedTuple):
    host_network: str
    number: int  # 0: dynamic
    ignores_collision: bool
    at: Path


class Need(NamedTuple):
    cpu: int  # besides that of its cores
    memory: int
    disk: int
    cores: int
    ports: tuple[PortNeed, ...]  # the static ones first
    devices: tuple[Device, ...]

    @property
    def is_divisible(self) -> bool:
        """Whether division tells how many fit on a node."""
        return not (self.cores or self.devices or (self.ports and self.ports[0].number))


class HeldPort(NamedTuple):
    address: str
    number: int  # 0: a dynamic one that is yet to be drawn
    ignores_collision: bool = False


class Holding(NamedTuple):
    cpu: int = 0
    memory: int = 0
    disk: int = 0
    allocations: int = 0
    ports: tuple[HeldPort, ...] = ()
    cores: tuple[int, ...] = ()
    devices: tuple[str, ...] = ()

    def with_amounts(self, cpu: int, memory: int, disk: int) -> Holding:
        return Holding(cpu, memory, disk, self.allocations, self.ports, self.cores, self.devices)


_UNTOLD = Holding(allocations=1)


class _Share(NamedTuple):
    """One task's."""

    hook: str
    is_sidecar: bool
    cpu: int
    memory: int


def _peak(shares: list[_Share], counts_poststart: bool) -> tuple[int, int]:
    """CPU and memory. Tasks that never run together share their room."""
    if len(shares) == 1 and not shares[0].hook:
        return shares[0].cpu, shares[0].memory
    by_hook = {
        hook: [one for one in shares if one.hook == hook]
        for hook in ("", "prestart", "poststart", "poststop")
    }
    sidecars = [one for one in by_hook["prestart"] if one.is_sidecar]
    phases = (
        by_hook["prestart"],
        by_hook[""] + sidecars + (by_hook["poststart"] if counts_poststart else []),
        by_hook["poststop"] + ([] if counts_poststart else sidecars),
    )
    return (
        max(sum(one.cpu for one in phase) for phase in phases),
        max(sum(one.memory for one in phase) for phase in phases),
    )


def need_of(group: Group, at: Path, target: Target) -> Need:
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
        PortNeed(
            port.host_network or "default",
            port.static if is_reserved(port) else 0,
            port.ignore_collision,
            here.child("ports", index),
        )
        for network, here in networks
        for index, port in enumerate(network.ports)
    ]
    return Need(
        *_peak(shares, target.has(Trait.POSTSTART_TASKS_HOLD_ROOM)),
        group.ephemeral_disk.size,
        sum(task.resources.cores for task in group.tasks),
        tuple(sorted(ports, key=lambda port: not port.number)),
        tuple(device for task in group.tasks for device in task.resources.devices),
    )


def holding_of(resources: AllocatedResources | None, counts_poststart: bool) -> Holding:
    if not resources:
        return _UNTOLD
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
    return Holding(
        cpu + pinned, memory, shared.disk_mb, 1, tuple(ports), tuple(cores), tuple(devices)
    )


def total(holdings: Iterable[Holding]) -> Holding:
    cpu, memory, disk, count, ports, cores, devices = zip(Holding(), *holdings, strict=True)
    return Holding(
        sum(cpu),
        sum(memory),
        sum(disk),
        sum(count),
        tuple(one for each in ports for one in each),
        tuple(one for each in cores for one in each),
        tuple(one for each in devices for one in each),
    )


def plus(load: Holding, one: Holding) -> Holding:
    return Holding(
        load.cpu + one.cpu,
        load.memory + one.memory,
        load.disk + one.disk,
        load.allocations + one.allocations,
        tuple(sorted(load.ports + one.ports)) if one.ports else load.ports,
        tuple(sorted(load.cores + one.cores)) if one.cores else load.cores,
        tuple(sorted(load.devices + one.devices)) if one.devices else load.devices,
    )


def minus(load: Holding, one: Holding) -> Holding:
    return Holding(
        load.cpu - one.cpu,
        load.memory - one.memory,
        load.disk - one.disk,
        load.allocations - one.allocations,
        _without(load.ports, one.ports) if one.ports else load.ports,
        _without(load.cores, one.cores) if one.cores else load.cores,
        _without(load.devices, one.devices) if one.devices else load.devices,
    )


def _without(items: tuple[_T, ...], removed: tuple[_T, ...]) -> tuple[_T, ...]:
    left = list(items)
    for one in removed:
        left.remove(one)
    return tuple(left)
