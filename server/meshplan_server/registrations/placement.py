"""The values that placement gives an allocation: exact if it is known, and else marked unknown."""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from meshplan.v1.group_pb2 import Group
from meshplan.v1.job_pb2 import Job
from meshplan.v1.task_pb2 import Task
from meshplan_server import runtime
from meshplan_server.cluster import Allocation, Node
from meshplan_server.cluster.state import index_of
from meshplan_server.jobspec.ports import is_reserved

# Half a surrogate pair, which no job can hold. It travels through any string that is built from
# an unknown value, and is turned into a mark when the reply is written.
UNKNOWN = "\udc00"
Number = int | str  # a port, or the name of an unknown one

_NODE_PREFIXES = ("attr.", "meta.", "node.")
_variable_name = lru_cache(maxsize=4096)(runtime.variable_name)


def unknown(name: str) -> str:
    return f"{UNKNOWN}${{{name}}}"


def is_unknown(value: object) -> bool:
    return isinstance(value, str) and UNKNOWN in value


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
        self, job: Job, group: Group, allocation: Allocation | None = None, node: Node | None = None
    ) -> None:
        self.job, self.group, self.allocation, self.node = job, group, allocation, node
        self.id = allocation["ID"] if allocation else unknown("NOMAD_ALLOC_ID")
        given: Any = allocation or {}
        self.is_canary = bool((given.get("DeploymentStatus") or {}).get("Canary"))
        self._resources = given.get("AllocatedResources") or {}
        self._status = given.get("NetworkStatus") or {}
        self._scopes: dict[str | None, Scope] = {}

    def of_version(self, job: Job, group: Group) -> Placement:
        """The same allocation, once it has been handed another version of its job."""
        return Placement(job, group, self.allocation, self.node)

    def scope(self, task: Task | None = None) -> Scope:
        key = task.name if task else None
        if key not in self._scopes:
            self._scopes[key] = Scope(self, task)
        return self._scopes[key]

    @cached_property
    def ports(self) -> dict[str, Port]:
        return self._ports(self.group.networks, self._resources.get("Shared"), "")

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


class Scope:
    """What `${...}` stands for in the services of a group, or in one task."""

    def __init__(self, placement: Placement, task: Task | None) -> None:
        self._placement, self._task = placement, task
        self._own: dict[str, str] = {}
        self.own_values_read: dict[str, str] = {}  # of env and meta, which may be secrets

    def fill(self, text: str) -> str:
        return self._fill(text, self.variables) if "${" in text else text

    @cached_property
    def variables(self) -> dict[str, str]:
        placement, task = self._placement, self._task
        job, group = placement.job, placement.group
        variables = runtime.job_variables(job, group, task) | self._allocation() | self._node()
        variables |= {_variable_name(name): value for name, value in self._network().items()}
        own = runtime.meta_variables(job, group, task)
        if task:
            variables |= _task_variables(task)
            own |= dict(sorted(task.env.items()))
        self._own = own
        for name, value in own.items():
            variables[name] = self._fill(value, variables)
        return variables

    def _fill(self, text: str, variables: dict[str, str]) -> str:
        def value_of(found: Any) -> str:
            if (value := variables.get(found[1])) is not None:
                if found[1] in self._own:
                    self.own_values_read[found[1]] = value
                return value
            return unknown(found[1]) if self._may_be_set_later(found[1]) else str(found[0])

        return runtime.REFERENCE.sub(value_of, text)

    def _may_be_set_later(self, name: str) -> bool:
        node, task = self._placement.node, self._task
        if name.startswith(_NODE_PREFIXES):
            # A node stub has neither attributes nor meta.
            return not node or not node.get("Meta" if name.startswith("meta.") else "Attributes")
        if not task or name.startswith("NOMAD_"):
            return False
        return name.startswith("secret.") or any(template.env for template in task.templates)

    def _allocation(self) -> dict[str, str]:
        allocation = self._placement.allocation
        known = {"NOMAD_NAMESPACE": self._placement.job.namespace}
        if not allocation:
            names = (
                "NOMAD_ALLOC_ID",
                "NOMAD_SHORT_ALLOC_ID",
                "NOMAD_ALLOC_NAME",
                "NOMAD_ALLOC_INDEX",
            )
            return known | {name: unknown(name) for name in names}
        return known | {
            "NOMAD_ALLOC_ID": allocation["ID"],
            "NOMAD_SHORT_ALLOC_ID": allocation["ID"][:8],
            "NOMAD_ALLOC_NAME": allocation["Name"],
            "NOMAD_ALLOC_INDEX": str(index_of(allocation)),
            "node.unique.id": allocation["NodeID"],
        }

    def _node(self) -> dict[str, str]:
        node = self._placement.node
        if not node:
            return {"NOMAD_DC": unknown("NOMAD_DC")}
        return {
            "NOMAD_DC": node["Datacenter"],
            "node.datacenter": node["Datacenter"],
            "node.unique.name": node.get("Name", unknown("node.unique.name")),
            "node.class": node.get("NodeClass", unknown("node.class")),
            "node.pool": node.get("NodePool", unknown("node.pool")),
            **{f"attr.{key}": value for key, value in (node.get("Attributes") or {}).items()},
            **{f"meta.{key}": value for key, value in (node.get("Meta") or {}).items()},
        }

    def _network(self) -> dict[str, str]:
        placement, task = self._placement, self._task
        variables: dict[str, str] = {}
        for other in placement.group.tasks:
            if other.resources.networks:
                prefix = "" if task and other.name == task.name else f"{other.name}_"
                for label, port in placement.task_ports(other).items():
                    variables |= _port_variables(prefix + label, port)
        has_own_network = any(n.mode not in ("", "host") for n in placement.group.networks)
        for label, port in placement.ports.items():
            variables |= _port_variables(label, port)
            if task and has_own_network:  # a group's services are filled in before these exist
                address = placement.inner_address()
                variables[f"NOMAD_ALLOC_IP_{label}"] = address
                variables[f"NOMAD_ALLOC_ADDR_{label}"] = host_port(address, port.inside)
                variables[f"NOMAD_ALLOC_INTERFACE_{label}"] = placement.interface()
        return variables


def _port_variables(label: str, port: Port) -> dict[str, str]:
    outside = host_port(port.host_ip, port.value)
    return {
        f"NOMAD_ADDR_{label}": outside,
        f"NOMAD_HOST_ADDR_{label}": outside,
        f"NOMAD_IP_{label}": port.host_ip,
        f"NOMAD_HOST_IP_{label}": port.host_ip,
        f"NOMAD_PORT_{label}": str(port.inside),
        f"NOMAD_ALLOC_PORT_{label}": str(port.inside),
        f"NOMAD_HOST_PORT_{label}": str(port.value),
    }


def _task_variables(task: Task) -> dict[str, str]:
    resources = task.resources
    variables = {
        name: unknown(name) for name in ("NOMAD_ALLOC_DIR", "NOMAD_TASK_DIR", "NOMAD_SECRETS_DIR")
    }
    variables["NOMAD_MEMORY_LIMIT"] = str(resources.memory)
    variables["NOMAD_CPU_LIMIT"] = str(resources.cpu or unknown("NOMAD_CPU_LIMIT"))
    if resources.cores:
        variables["NOMAD_CPU_CORES"] = unknown("NOMAD_CPU_CORES")
    if resources.memory_max:  # set only if the cluster allows oversubscription
        variables["NOMAD_MEMORY_MAX_LIMIT"] = unknown("NOMAD_MEMORY_MAX_LIMIT")
    return variables
