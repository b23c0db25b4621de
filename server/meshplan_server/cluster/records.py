"""The parts of Nomad's replies that placement reads. Imported only when nodes are given.

UNSET marks what a record leaves out, which is unknown. Null is how Nomad writes "none".
"""

from typing import Any, TypeVar

import msgspec
from msgspec import UNSET, Struct, UnsetType

from meshplan_server.base.problems import bad_input

_T = TypeVar("_T")


class Record(Struct, rename="pascal", gc=False, kw_only=True):
    """They hold no cycles, and there are too many for the collector to walk."""


def _named(name: str, default: Any = "") -> Any:
    return msgspec.field(name=name, default=default)


class Cpu(Record):
    cpu_shares: int = 0
    total_cpu_cores: int = 0
    reservable_cpu_cores: list[int] | None = None  # of a node before 1.7
    reserved_cpu_cores: list[int] | None = None  # of a client's `reserved` block
    reserved_cores: list[int] | None = None  # of a task


class Memory(Record):
    mb: int = _named("MemoryMB", 0)


class Disk(Record):
    mb: int = _named("DiskMB", 0)


class Core(Record):
    id: int = _named("ID", 0)
    base_speed: int = 0
    max_speed: int = 0
    guess_speed: int = 0
    disable: bool = False


class Topology(Record):
    cores: list[Core] | None = None
    override_total_compute: int = 0
    override_withold_compute: int = 0


class Processors(Record):
    topology: Topology | None = None


class Port(Record):
    value: int = 0
    host_ip: str = _named("HostIP")
    ignore_collision: bool = False


class Network(Record):
    mode: str = ""
    ip: str = _named("IP")
    reserved_ports: list[Port] | None = None
    dynamic_ports: list[Port] | None = None


class Address(Record):
    address: str = ""
    alias: str = ""
    reserved_ports: str = ""


class NodeNetwork(Record):
    addresses: list[Address] | None = None


class DeviceAttribute(Record):
    whole: int | None = _named("Int", None)
    real: float | None = _named("Float", None)
    truth: bool | None = _named("Bool", None)
    string: str | None = None
    unit: str = ""


class Instance(Record):
    id: str = _named("ID")
    healthy: bool = False


class Device(Record):
    vendor: str = ""
    type: str = ""
    name: str = ""
    attributes: dict[str, DeviceAttribute | None] | None = None
    instances: list[Instance] | None = None  # of a node
    device_ids: list[str] | None = _named("DeviceIDs", None)  # of a task


class NodeResources(Record):
    cpu: Cpu | None = None
    processors: Processors | None = None
    memory: Memory | None = None
    disk: Disk | None = None
    networks: list[Network] | UnsetType | None = UNSET
    node_networks: list[NodeNetwork] | UnsetType | None = UNSET
    devices: list[Device] | UnsetType | None = UNSET
    min_dynamic_port: int = 0
    max_dynamic_port: int = 0


class ReservedPorts(Record):
    reserved_host_ports: str = ""


class Reserved(Record):
    cpu: Cpu | None = None
    memory: Memory | None = None
    disk: Disk | None = None
    networks: ReservedPorts | None = None


class Driver(Record):
    detected: bool | UnsetType = UNSET
    healthy: bool | UnsetType = UNSET


class HostVolume(Record):
    id: str = _named("ID")  # only a dynamic one has it
    read_only: bool = False


class CsiTopology(Record):
    segments: dict[str, str] | None = None


class CsiNodeInfo(Record):
    max_volumes: int | None = None
    accessible_topology: CsiTopology | None = None


class CsiPlugin(Record):
    healthy: bool | UnsetType = UNSET
    node_info: CsiNodeInfo | None = None


class Node(Record):
    id: str = msgspec.field(name="ID")
    datacenter: str
    name: str | UnsetType = UNSET
    node_pool: str | UnsetType = UNSET
    node_class: str | UnsetType = UNSET
    computed_class: str = ""
    status: str | UnsetType = UNSET
    scheduling_eligibility: str | UnsetType = UNSET
    drain: bool = False
    node_max_allocs: int = 0
    attributes: dict[str, str] | UnsetType | None = UNSET
    meta: dict[str, str] | UnsetType | None = UNSET
    drivers: dict[str, Driver | None] | UnsetType | None = UNSET
    host_volumes: dict[str, HostVolume] | UnsetType | None = UNSET
    csi_plugins: dict[str, CsiPlugin] | UnsetType | None = _named("CSINodePlugins", UNSET)
    node_resources: NodeResources | None = None
    reserved_resources: Reserved | None = None

    @property
    def label(self) -> str:
        return self.name or self.id[:8]


class Lifecycle(Record):
    hook: str = ""
    sidecar: bool = False


class TaskResources(Record):
    cpu: Cpu | None = None
    memory: Memory | None = None
    networks: list[Network] | None = None
    devices: list[Device] | None = None


class SharedResources(Record):
    disk_mb: int = _named("DiskMB", 0)
    networks: list[Network] | None = None
    ports: list[Port] | None = None


class AllocatedResources(Record):
    tasks: dict[str, TaskResources | None] | None = None
    task_lifecycles: dict[str, Lifecycle | None] | None = None
    shared: SharedResources | None = None


class Allocation(Record):
    id: str = _named("ID")
    namespace: str = ""
    job_id: str = _named("JobID")
    task_group: str = ""
    node_id: str = _named("NodeID")
    desired_status: str = ""
    client_status: str = ""
    allocated_resources: AllocatedResources | None = None

    @property
    def holds_room(self) -> bool:
        """For good. One that was told to stop gives its room up, and Nomad waits for that."""
        ended = self.client_status in ("complete", "failed", "lost")
        return self.desired_status == "run" and not ended

    def is_of(self, namespace: str, job_id: str) -> bool:
        return self.job_id == job_id and self.namespace in (namespace, "")


class Capability(Record):
    access_mode: str = ""
    attachment_mode: str = ""


class Volume(Record):
    """A CSI volume, or a dynamic host volume."""

    id: str = msgspec.field(name="ID")
    namespace: str = ""
    plugin_id: str = _named("PluginID")
    state: str = ""
    schedulable: bool = True
    access_mode: str = ""
    requested_capabilities: list[Capability] | UnsetType | None = UNSET
    topologies: list[CsiTopology | None] | None = None
    write_allocs: dict[str, Record | None] | None = None
    allocations: list[Allocation] | None = None


class JobStub(Record):
    id: str = msgspec.field(name="ID")
    namespace: str = "default"
    priority: int | None = None


class Preemption(Record):
    system: bool = _named("SystemSchedulerEnabled", True)
    sysbatch: bool = _named("SysBatchSchedulerEnabled", False)
    service: bool = _named("ServiceSchedulerEnabled", False)
    batch: bool = _named("BatchSchedulerEnabled", False)


class SchedulerConfig(Record):
    preemption_config: Preemption | None = None


class SchedulerReply(SchedulerConfig):
    scheduler_config: SchedulerConfig | None = None


class Named(Record):
    name: str


def decode(text: str, shape: type[_T], name: str) -> _T:
    """`name` is the field of Cluster that the text came in."""
    try:
        return msgspec.json.decode(text, type=shape)
    except msgspec.ValidationError as error:
        # It names types and places, and quotes no value.
        problem, _, place = str(error).partition(" - at `$")
        cause = f"{name}{place.rstrip('`')}: {problem[0].lower()}{problem[1:]}"
    except (msgspec.DecodeError, RecursionError):
        cause = f"{name}: invalid JSON"
    raise bad_input("cluster", "invalid-cluster", cause, "send it as Nomad's API returns it")
