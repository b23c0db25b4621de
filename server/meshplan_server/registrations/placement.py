"""The values that placement gives an allocation: exact if it is known, and else marked unknown."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from meshplan.v1.group_pb2 import Group
from meshplan.v1.job_pb2 import Job
from meshplan.v1.task_pb2 import Task
from meshplan_server.cluster import Allocation, Node
from meshplan_server.nomad import environment
from meshplan_server.nomad.meta import Meta
from meshplan_server.nomad.ports import is_reserved

if TYPE_CHECKING:
    from meshplan_server.cluster import records

# Half a surrogate pair, which no job can hold. It travels through any string that is built from
# an unknown value, and is turned into a mark when the reply is written.
UNKNOWN = "\udc00"
Number = int | str  # a port, or the name of an unknown one


def unknown(name: str) -> str:
    return f"{UNKNOWN}${{{name}}}"


def is_unknown(value: object) -> bool:
    return isinstance(value, str) and UNKNOWN in value


def readable(text: str) -> str:
    return text.replace(UNKNOWN, "")


def has_unknown(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(has_unknown, value.values()))
    return any(map(has_unknown, value)) if isinstance(value, list) else is_unknown(value)


def host_port(host: str, port: Number) -> str:
    return f"[{host}]:{port}" if ":" in host and not is_unknown(host) else f"{host}:{port}"


class Port(NamedTuple):
    host_ip: str
    value: Number
    to: Number  # 0: not mapped

    @property
    def inside(self) -> Number:
        return self.to or self.value


class Placement:
    """One allocation of a group. If none is given, it stands for any allocation of the group."""

    def __init__(
        self,
        job: Job,
        group: Group,
        allocation: Allocation | None = None,
        node: Node | None = None,
        job_meta: Meta | None = None,
    ) -> None:
        """The groups of a job can share `job_meta`."""
        self._job_meta = job_meta
        self.answers: dict[object, Any] = {}
        self.job, self.group, self.allocation, self.node = job, group, allocation, node
        self.id = allocation.id if allocation else unknown("NOMAD_ALLOC_ID")
        self.is_canary = allocation is not None and allocation.is_canary
        resources = allocation.allocated_resources if allocation else None
        self._of_group = resources.shared if resources else None
        self._of_tasks = (resources.tasks if resources else None) or {}
        self._status = allocation.network_status if allocation else None

    @cached_property
    def meta(self) -> Meta:
        return (self._job_meta or Meta(self.job.meta)).under(self.group.meta)

    @cached_property
    def job_variables(self) -> dict[str, str]:
        return environment.job_variables(self.job, self.group)

    def job_variable(self, name: str, task: Task | None) -> str | None:
        return task.name if task and name == "NOMAD_TASK_NAME" else self.job_variables.get(name)

    @cached_property
    def ports(self) -> dict[str, Port]:
        ports = _declared_ports(self.group.networks, "")
        if allocated := self._of_group:
            ports |= _allocated_ports(allocated.networks)
            ports |= {port.label: _given_port(port, port.host_ip) for port in allocated.ports or ()}
        return ports

    @cached_property
    def labels(self) -> dict[str, None]:
        """The port labels that a client knows. The scheduler serves only the first network."""
        networks = self.group.networks
        return dict.fromkeys(port.label for port in networks[0].ports) if networks else {}

    def task_ports(self, task: Task) -> dict[str, Port]:
        """The ports of the deprecated `network` block in a task's `resources`."""
        ports = _declared_ports(task.resources.networks, f"{task.name}_")
        if allocated := self._of_tasks.get(task.name):
            ports |= _allocated_ports(allocated.networks)
        return ports

    def network_ip(self, task: Task | None) -> str:
        """The address of a service that names no port. A task's does not get the group's."""
        networks = task.resources.networks if task else self.group.networks
        if len(networks) != 1:
            return ""
        allocated = self._of_tasks.get(task.name) if task else self._of_group
        if allocated is None:
            return unknown("network.ip")
        return allocated.networks[0].ip if allocated.networks else ""

    def inner_address(self, *, ipv6: bool = False) -> str:
        if self._status and ipv6 and self._status.address_ipv6:
            return self._status.address_ipv6
        if not self._status or self._status.address is None:
            return unknown("allocation.ip")
        return "" if ipv6 else self._status.address

    def interface(self) -> str:
        name = self._status.interface_name if self._status else None
        return unknown("allocation.interface") if name is None else name


def _declared_ports(networks: Any, owner: str) -> dict[str, Port]:
    ports = {}
    for network in networks:
        for port in network.ports:
            name = owner + port.label
            value: Number = port.static if is_reserved(port) else unknown(f"NOMAD_HOST_PORT_{name}")
            inside = value if port.to < 0 else port.to
            ports[port.label] = Port(unknown(f"NOMAD_HOST_IP_{name}"), value, inside)
    return ports


def _allocated_ports(networks: list[records.Network] | None) -> dict[str, Port]:
    return {
        port.label: _given_port(port, network.ip)
        for network in networks or ()
        for port in (*(network.reserved_ports or ()), *(network.dynamic_ports or ()))
    }


def _given_port(given: records.Port, host_ip: str) -> Port:
    return Port(host_ip, given.value, max(given.to, 0))
