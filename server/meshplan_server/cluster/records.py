"""The parts of Nomad's replies that are read. Only these fields are saved in a snapshot.

UNSET marks what a record leaves out, which is unknown. Null is how Nomad writes "none".
"""

from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType

from meshplan_server.base.text import quote
from meshplan_server.cluster.statuses import ENDED, LIVE


class Record(Struct, rename="pascal", gc=False, kw_only=True):
    """Records hold no cycles, and are too many for the garbage collector to walk."""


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
    value: int
    label: str = ""
    to: int = 0
    host_ip: str = _named("HostIP")
    ignore_collision: bool = False


class NetworkMode(Record):
    mode: str = ""


class Network(Record):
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
    networks: list[NetworkMode] | UnsetType | None = UNSET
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


class DrainStrategy(Record):
    deadline: int | UnsetType = UNSET  # in nanoseconds; 0 is none
    ignore_system_jobs: bool = False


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
    drain_strategy: DrainStrategy | None = None  # a full node has this, and a stub `drain`
    node_max_allocs: int = 0
    modify_index: int = 0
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

    @property
    def availability(self) -> str:
        """One of "ready", "down", "disconnected", "draining" and "ineligible".

        It is "ready" unless the record tells otherwise.
        """
        if self.status is not UNSET and self.status in ("down", "disconnected"):
            return self.status
        if self.drain or self.drain_strategy is not None:
            return "draining"
        is_eligible = self.scheduling_eligibility in ("eligible", UNSET)
        return "ready" if is_eligible and self.status in ("ready", UNSET) else "ineligible"

    @property
    def is_out_of_touch(self) -> bool:
        return self.availability in ("down", "disconnected")

    def as_ready(self) -> "Node":
        """The same node as it would be if it took new allocations."""
        return msgspec.structs.replace(
            self,
            status="ready",
            scheduling_eligibility="eligible",
            drain=False,
            drain_strategy=None,
        )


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


class NetworkStatus(Record):
    address: str | None = None
    address_ipv6: str = _named("AddressIPv6")
    interface_name: str | None = None


class DeploymentStatus(Record):
    canary: bool = False
    healthy: bool | None = None


class DesiredTransition(Record):
    migrate: bool | None = None
    migrate_disable_placement: bool | None = None
    reschedule: bool | None = None
    force_reschedule: bool | None = None


class RescheduleEvent(Record):
    reschedule_time: int = 0
    delay: int = 0


class RescheduleTracker(Record):
    events: list[RescheduleEvent] | None = None


class StatusChange(Record):
    value: str = ""
    time: str | None = None


class TaskEvent(Record):
    type: str = ""


class TaskState(Record):
    state: str = ""
    started_at: str | None = None
    finished_at: str | None = None
    events: list[TaskEvent] | None = None


class JobInside(Record):
    version: int | None = None


class Claim(Record):
    """An allocation as a volume lists it among its users."""

    id: str = _named("ID")
    namespace: str = ""
    job_id: str = _named("JobID")
    node_id: str = _named("NodeID")
    desired_status: str = ""
    client_status: str = ""

    @property
    def holds_room(self) -> bool:
        """Whether it keeps its resources for good."""
        return self.desired_status == "run" and self.client_status not in ENDED

    @property
    def is_stopping(self) -> bool:
        """Whether it was told to stop, and keeps its resources until its client has done that."""
        return self.desired_status != "run" and self.client_status not in ENDED

    def is_of(self, namespace: str, job_id: str) -> bool:
        return self.job_id == job_id and self.namespace in (namespace, "")

    def job_label(self, namespace: str) -> str:
        """Names its job in a message about a job of that namespace."""
        where = (
            "" if self.namespace in (namespace, "") else f" in namespace {quote(self.namespace)}"
        )
        return f"job {quote(self.job_id)}{where}"


class Allocation(Claim, kw_only=True):
    """A full allocation, or the stub by which Nomad lists one."""

    id: str = msgspec.field(name="ID")
    job_id: str = msgspec.field(name="JobID")
    node_id: str = msgspec.field(name="NodeID")
    desired_status: str
    client_status: str
    name: str
    task_group: str
    create_index: int = 0
    modify_time: int = 0
    next_allocation: str = ""
    followup_eval_id: str = _named("FollowupEvalID")
    deployment_status: DeploymentStatus | None = None
    desired_transition: DesiredTransition | None = None
    reschedule_tracker: RescheduleTracker | None = None
    task_states: dict[str, TaskState | None] | None = None
    allocated_resources: AllocatedResources | None = None
    job_version: int | None = None  # only a stub has it; read `version`
    # A stub has none of the rest.
    job: JobInside | None = None
    network_status: NetworkStatus | None = None
    deployment_id: str | UnsetType = _named("DeploymentID", UNSET)
    alloc_states: list[StatusChange] | UnsetType | None = UNSET

    @property
    def version(self) -> int | None:
        """The version of the job that it runs."""
        return self.job.version if self.job and self.job.version is not None else self.job_version

    @property
    def index(self) -> int:
        """The number in a name such as "web.api[2]"."""
        digits = self.name.rpartition("[")[2].rstrip("]")
        return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 19 else 0

    @property
    def is_live(self) -> bool:
        return self.desired_status == "run" and self.client_status in LIVE

    @property
    def is_running(self) -> bool:
        return self.desired_status == "run" and self.client_status == "running"

    @property
    def has_reported_health(self) -> bool:
        """Good or bad. A drain counts both as healthy."""
        return self.deployment_status is not None and self.deployment_status.healthy is not None

    @property
    def is_canary(self) -> bool:
        return self.deployment_status is not None and self.deployment_status.canary


class DeploymentState(Record):
    desired_canaries: int = 0
    placed_canaries: list[str] | None = None
    promoted: bool = False


class Deployment(Record):
    id: str = msgspec.field(name="ID")
    job_version: int
    status: str
    job_id: str = _named("JobID")
    namespace: str = ""
    task_groups: dict[str, DeploymentState | None] | None = None


class VersionHeader(Record):
    """What tells one stored version of a job from the others."""

    id: str = msgspec.field(name="ID")
    version: int
    namespace: str = ""
    job_modify_index: int | None = None
    submit_time: int | None = None


class Capability(Record):
    access_mode: str = ""
    attachment_mode: str = ""


class Volume(Record):
    """A CSI volume, or a dynamic host volume."""

    id: str = msgspec.field(name="ID")
    namespace: str = ""
    name: str = ""
    plugin_id: str = _named("PluginID")
    state: str = ""
    schedulable: bool = True
    access_mode: str = ""
    requested_capabilities: list[Capability] | UnsetType | None = UNSET
    topologies: list[CsiTopology | None] | None = None
    write_allocs: dict[str, Record | None] | None = None
    allocations: list[Claim] | None = None
    has_reader: bool = False  # not of Nomad's reply: one of its users mounts it read-only


class JobStub(Record):
    id: str = msgspec.field(name="ID")
    namespace: str = "default"
    priority: int | None = None


class WaitingJob(Record):
    job: msgspec.Raw  # it is read only if a rollout frees room
    queued: dict[str, int]  # by group


class Preemption(Record):
    system: bool = _named("SystemSchedulerEnabled", True)
    sysbatch: bool = _named("SysBatchSchedulerEnabled", False)
    service: bool = _named("ServiceSchedulerEnabled", False)
    batch: bool = _named("BatchSchedulerEnabled", False)


class SchedulerConfig(Record):
    scheduler_algorithm: str | None = None
    preemption_config: Preemption | None = None
    pause_eval_broker: bool | UnsetType = UNSET
    reject_job_registration: bool | UnsetType = UNSET
    memory_oversubscription_enabled: bool | UnsetType = UNSET


class SchedulerReply(SchedulerConfig):
    scheduler_config: SchedulerConfig | None = None


class Named(Record):
    name: str


class NamespaceCapabilities(Record):
    enabled_task_drivers: list[str] | None = None
    disabled_task_drivers: list[str] | None = None
    enabled_network_modes: list[str] | None = None
    disabled_network_modes: list[str] | None = None


class Namespace(Record):
    capabilities: NamespaceCapabilities | UnsetType | None = UNSET


class ListedNamespace(Namespace, kw_only=True):
    name: str
