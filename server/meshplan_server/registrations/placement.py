"""The values that placement gives an allocation: exact if it is known, and else marked unknown."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

from meshplan.v1.group_pb2 import Group
from meshplan.v1.job_pb2 import Job
from meshplan.v1.task_pb2 import Task
from meshplan_server.cluster import Allocation, Node
from meshplan_server.nomad import environment
from meshplan_server.nomad.meta import Meta
from meshplan_server.nomad.ports import is_reserved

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
    """One allocation of a group; with none given, any allocation of it."""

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
        self.id = allocation["ID"] if allocation else unknown("NOMAD_ALLOC_ID")
        given: Any = allocation or {}
        self.is_canary = bool((given.get("DeploymentStatus") or {}).get("Canary"))
        self._resources = given.get("AllocatedResources") or {}
        self._status = given.get("NetworkStatus") or {}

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
        return self._ports(self.group.networks, self._resources.get("Shared"), "")

    @cached_property
    def labels(self) -> dict[str, None]:
        """Those that a client finds: the scheduler gives ports to the first network alone."""
        networks = self.group.networks
        return dict.fromkeys(port.label for port in networks[0].ports) if networks else {}

    def task_ports(self, task: Task) -> dict[str, Port]:
        """Those of the old `network` block in a task's `resources`."""
        allocated = (self._resources.get("Tasks") or {}).get(task.name)
        return self._ports(task.resources.networks, allocated, f"{task.name}_")

    def network_ip(self, task: Task | None) -> str:
        """The address of a service that names no port. A task's does not get the group's."""
        networks = task.resources.networks if task else self.group.networks
        if len(networks) != 1:
            return ""
        tasks = self._resources.get("Tasks") or {}
        allocated = tasks.get(task.name) if task else self._resources.get("Shared")
        if allocated is None:
            return unknown("network.ip")
        return str((allocated.get("Networks") or [{}])[0].get("IP", ""))

    def inner_address(self, *, ipv6: bool = False) -> str:
        key = "AddressIPv6" if ipv6 else "Address"
        return str(self._status.get(key, "")) if self._status else unknown("allocation.ip")

    def interface(self) -> str:
        return str(self._status.get("InterfaceName", unknown("allocation.interface")))

    def _ports(self, networks: Any, allocated: Any, owner: str) -> dict[str, Port]:
        ports = {}
        for network in networks:
            for port in network.ports:
                label, to = port.label, port.to
                name = owner + label
                value: Number = (
                    port.static if is_reserved(port) else unknown(f"NOMAD_HOST_PORT_{name}")
                )
                ports[label] = Port(
                    unknown(f"NOMAD_HOST_IP_{name}"), value, value if to < 0 else to
                )
        if allocated:
            for network in allocated.get("Networks") or ():
                for given in (network.get("ReservedPorts") or []) + (
                    network.get("DynamicPorts") or []
                ):
                    ports[given["Label"]] = _given_port(given, network.get("IP", ""))
            for given in allocated.get("Ports") or ():
                ports[given["Label"]] = _given_port(given, given.get("HostIP", ""))
        return ports


def _given_port(given: Any, host_ip: str) -> Port:
    return Port(host_ip, given["Value"], max(given.get("To", 0), 0))
