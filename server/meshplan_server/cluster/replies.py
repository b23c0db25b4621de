"""The parts of Nomad's replies that the reader of a live cluster uses."""

from typing import TYPE_CHECKING, NotRequired

from typing_extensions import TypedDict

if TYPE_CHECKING:
    from pydantic import ValidationError


class PortMapping(TypedDict):
    Label: str
    Value: int
    To: NotRequired[int]
    HostIP: NotRequired[str]


class AllocatedNetwork(TypedDict, total=False):
    Mode: str
    IP: str
    ReservedPorts: list[PortMapping] | None
    DynamicPorts: list[PortMapping] | None


class TaskResources(TypedDict, total=False):
    Networks: list[AllocatedNetwork] | None


class SharedResources(TaskResources, total=False):
    Ports: list[PortMapping] | None


class Resources(TypedDict, total=False):
    Shared: SharedResources | None
    Tasks: dict[str, TaskResources | None] | None


class NetworkStatusReply(TypedDict, total=False):
    Address: str
    AddressIPv6: str
    InterfaceName: str


class DeploymentStatusReply(TypedDict, total=False):
    Canary: bool
    Healthy: bool | None


class DesiredTransitionReply(TypedDict, total=False):
    Migrate: bool | None
    MigrateDisablePlacement: bool | None
    Reschedule: bool | None
    ForceReschedule: bool | None


class RescheduleEvent(TypedDict, total=False):
    RescheduleTime: int
    Delay: int


class RescheduleTrackerReply(TypedDict, total=False):
    Events: list[RescheduleEvent] | None


class AllocState(TypedDict, total=False):
    Value: str
    Time: str | None


class JobReply(TypedDict, total=False):
    Version: int


class TaskEvent(TypedDict, total=False):
    Type: str


class TaskSummary(TypedDict, total=False):
    State: str
    StartedAt: str | None
    FinishedAt: str | None


class TaskState(TaskSummary, total=False):
    Events: list[TaskEvent] | None


class AllocationStub(TypedDict):
    """What the two shapes below share."""

    ID: str
    Name: str
    JobID: str
    TaskGroup: str
    NodeID: str
    DesiredStatus: str
    ClientStatus: str
    Namespace: NotRequired[str]
    JobVersion: NotRequired[int | None]
    Job: NotRequired[JobReply | None]
    CreateIndex: NotRequired[int]
    ModifyTime: NotRequired[int]
    NextAllocation: NotRequired[str]
    FollowupEvalID: NotRequired[str]
    DeploymentStatus: NotRequired[DeploymentStatusReply | None]
    DesiredTransition: NotRequired[DesiredTransitionReply | None]
    RescheduleTracker: NotRequired[RescheduleTrackerReply | None]
    # A stub has neither of these.
    DeploymentID: NotRequired[str]
    AllocStates: NotRequired[list[AllocState] | None]


class AllocationSummary(AllocationStub, total=False):
    """All that a plan needs."""

    TaskStates: dict[str, TaskSummary | None] | None


class AllocationReply(AllocationStub, total=False):
    """With what registrations need."""

    AllocatedResources: Resources | None
    NetworkStatus: NetworkStatusReply | None
    TaskStates: dict[str, TaskState | None] | None


class DriverReply(TypedDict, total=False):
    Detected: bool
    Healthy: bool


class HostVolumeReply(TypedDict, total=False):
    ReadOnly: bool


class DrainStrategyReply(TypedDict, total=False):
    Deadline: int


class NodeReply(TypedDict):
    ID: str
    Datacenter: str
    Name: NotRequired[str]
    NodeClass: NotRequired[str]
    NodePool: NotRequired[str]
    Status: NotRequired[str]
    SchedulingEligibility: NotRequired[str]
    Drain: NotRequired[bool]
    DrainStrategy: NotRequired[DrainStrategyReply | None]
    Attributes: NotRequired[dict[str, str] | None]
    Meta: NotRequired[dict[str, str] | None]
    Drivers: NotRequired[dict[str, DriverReply | None] | None]
    HostVolumes: NotRequired[dict[str, HostVolumeReply] | None]


class DeploymentStateReply(TypedDict, total=False):
    AutoPromote: bool
    DesiredCanaries: int
    PlacedCanaries: list[str] | None
    Promoted: bool


class DeploymentReply(TypedDict):
    ID: str
    JobVersion: int
    Status: str
    JobID: NotRequired[str]
    Namespace: NotRequired[str]
    TaskGroups: NotRequired[dict[str, DeploymentStateReply | None] | None]


def job_version(allocation: AllocationStub) -> int | None:
    job = allocation.get("Job")
    return job.get("Version") if job else allocation.get("JobVersion")


def first_problem(error: "ValidationError", name: str) -> str:
    """Where a reply is wrong and how, without quoting its values."""
    first = error.errors(include_input=False, include_url=False)[0]
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
    return f"{name}{place}: {first['msg'][0].lower()}{first['msg'][1:]}"
