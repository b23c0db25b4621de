"""The parts of Nomad's replies that only the reader needs, to find its way to the facts."""

import msgspec
from msgspec import UNSET, UnsetType

from meshplan_server.cluster.records import Allocation, JobStub, Record
from meshplan_server.cluster.shapes import WholeJob


class GroupSummary(Record):
    queued: int = 0  # how many of its allocations have found no room


class JobSummary(Record):
    summary: dict[str, GroupSummary] | None = None


class ListedJob(JobStub, kw_only=True):
    status: str
    type: str = ""
    parent_id: str = msgspec.field(name="ParentID", default="")
    create_index: int = 0
    job_modify_index: int | None = None
    job_summary: JobSummary | msgspec.UnsetType | None = msgspec.UNSET


class GroupCount(Record):
    name: str = ""
    count: int = 0


class JobHead(Record):
    id: str = msgspec.field(name="ID")
    status: str
    version: int
    region: str = ""
    job_modify_index: int | None = None
    task_groups: list[GroupCount] | None = None


class Versions(Record):
    versions: list[WholeJob]


class AllocationsJob(Record):
    job: WholeJob


class EventPayload(Record):
    allocation: Allocation | None = None


class Event(Record):
    payload: EventPayload


class EventBatch(Record):
    """One line of the event stream: the events of one write, or nothing as a sign of life."""

    index: int = 0
    events: list[Event] | None = None


class VolumeStub(Record):
    id: str = msgspec.field(name="ID")
    namespace: str


class ServiceName(Record):
    service_name: str


class ServiceNames(Record):
    """The services that Nomad's own catalog has in one namespace."""

    namespace: str
    services: list[ServiceName] | None


class ConsulNode(Record):
    node: str
    datacenter: str = ""


class Token(Record):
    accessor_id: str = msgspec.field(name="AccessorID", default="")
    type: str = ""


class VariablePath(Record):
    path_spec: str = ""
    capabilities: list[str] | None = None


class VariableRules(Record):
    paths: list[VariablePath] | None = None


class PolicyRule(Record):
    name: str = ""
    policy: str = ""
    capabilities: list[str] | None = None
    variables: VariableRules | None = None


class PolicyRules(Record):
    namespaces: list[PolicyRule] | None = None
    node_pools: list[PolicyRule] | None = None


class Workload(Record):
    namespace: str = ""
    job_id: str = msgspec.field(name="JobID", default="")
    group: str = ""
    task: str = ""


class PolicyStub(Record):
    name: str
    # The lists of older releases leave it out.
    attached_to: Workload | UnsetType | None = msgspec.field(name="JobACL", default=UNSET)


class Policy(Record):
    rules: PolicyRules | None = msgspec.field(name="RulesJSON", default=None)
    attached_to: Workload | None = msgspec.field(name="JobACL", default=None)


class MemberTags(Record, rename="lower"):
    region: str = ""
    build: str = ""


class Member(Record):
    status: str = ""
    tags: MemberTags | None = None


class Members(Record):
    server_region: str
    members: list[Member]


class Identity(Record):
    audience: list[str] | None = None
    env: bool | None = None
    file: bool | None = None
    filepath: str = ""
    ttl: int | None = msgspec.field(name="TTL", default=None)


class Integration(Record):
    """A `consul` or a `vault` block of an agent's configuration."""

    name: str = ""
    enabled: bool | UnsetType | None = UNSET  # only Vault's has it
    role: str = ""  # for a task that names none
    jwt_auth_backend_path: str = msgspec.field(name="JWTAuthBackendPath", default="")
    default_identity: Identity | None = None
    service_identity: Identity | None = None
    task_identity: Identity | None = None


class ServerConfig(Record):
    enabled: bool = False
    job_default_priority: int | None = None
    job_max_priority: int | None = None
    job_max_count: int | UnsetType | None = UNSET


class ClientConfig(Record):
    enabled: bool = False


class Build(Record):
    version: str = ""
    version_metadata: str = ""


class AgentConfig(Record):
    region: str = ""
    version: Build | None = None
    server: ServerConfig | None = None
    client: ClientConfig | None = None
    consuls: list[Integration] | None = None
    vaults: list[Integration] | None = None
    vault: Integration | None = None  # before Nomad 1.7 there is only one


class Agent(Record, rename="lower"):
    config: AgentConfig


class IntentionDecision(Record):
    allowed: bool
