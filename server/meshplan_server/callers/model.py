"""What is kept of a job for the graph: its offers, its calls and the entries that it writes."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from meshplan.v1 import consul_pb2 as pb
from meshplan.v1.plan_pb2 import Action, JobSummary
from meshplan_server.base.advice import Stakes

ANY = "*"


class JobKey(NamedTuple):
    region: str
    namespace: str
    id: str


class Site(NamedTuple):
    """A block in a job. The path and range are serialized, which keeps a large fleet small."""

    job: JobKey
    group: str
    path: bytes
    range: bytes

    @property
    def workload(self) -> tuple[JobKey, str]:
        """The job and the group that hold the block."""
        return self.job, self.group


NOWHERE = Site(JobKey("", "", ""), "", b"", b"")  # for a call that has no place in a job yet


class Tenancy(NamedTuple):
    """Where a name is looked up. Nomad's own catalog has no cluster, and a region for partition."""

    cluster: str
    partition: str
    namespace: str

    def within(self, partition: str, namespace: str) -> Self:
        """The same cluster with the partition and namespace that a call names, if it names any."""
        return self._replace(
            partition=partition or self.partition, namespace=namespace or self.namespace
        )


class Way(enum.Enum):
    """How a service can be reached."""

    DIRECTLY = enum.auto()  # it has a sidecar, or is native
    IN_THE_CATALOG = enum.auto()  # it is registered in Consul, but outside the mesh
    THROUGH_A_GATEWAY = enum.auto()  # a terminating gateway stands for it
    THROUGH_AN_INGRESS = enum.auto()  # an ingress gateway listens for it
    IN_NOMAD = enum.auto()  # its provider is "nomad"


class Kind(enum.IntEnum):
    UPSTREAM = pb.CALL_KIND_UPSTREAM
    VIRTUAL = pb.CALL_KIND_TRANSPARENT_PROXY
    INGRESS = pb.CALL_KIND_INGRESS_LISTENER
    TERMINATING = pb.CALL_KIND_TERMINATING_GATEWAY
    SERVICE_LOOKUP = pb.CALL_KIND_TEMPLATE_SERVICE
    CONNECT_LOOKUP = pb.CALL_KIND_TEMPLATE_CONNECT
    NOMAD_LOOKUP = pb.CALL_KIND_TEMPLATE_NOMAD_SERVICE
    SERVICE_DNS = pb.CALL_KIND_DNS_SERVICE
    CONNECT_DNS = pb.CALL_KIND_DNS_CONNECT
    INGRESS_DNS = pb.CALL_KIND_DNS_INGRESS


# A block of the job declares these. The others are found in its texts.
DECLARED = frozenset({Kind.UPSTREAM, Kind.INGRESS, Kind.TERMINATING})
# A proxy makes these, so routers, splitters, resolvers and intentions bear on them.
PROXIED = frozenset({Kind.UPSTREAM, Kind.VIRTUAL, Kind.INGRESS})
# Only a service of the mesh answers these.
INTO_THE_MESH = PROXIED | {Kind.CONNECT_LOOKUP, Kind.CONNECT_DNS}


class Listing(NamedTuple):
    """What a catalog tells of a service, beside its name."""

    tags: tuple[str, ...] = ()
    meta: tuple[tuple[str, str], ...] = ()
    port: str = ""
    address: tuple[str, ...] = ()


class Offer(NamedTuple):
    name: str
    way: Way
    tenancy: Tenancy
    datacenters: tuple[str, ...]
    site: Site
    listing: Listing = Listing()
    possible_tags: tuple[str, ...] = ()  # patterns of those that it may have beside its own
    gateway: str = ""  # its kind, if the service is one

    @property
    def identity(self) -> tuple[object, ...]:
        """A key that is equal for offers that the same calls reach, apart from calls by tag."""
        return self.name, self.way, self.tenancy, self.datacenters


class Call(NamedTuple):
    caller: str  # the group's service, if it has one
    name: str
    kind: Kind
    tenancy: Tenancy
    datacenters: tuple[str, ...]  # Nomad's, in which the caller runs
    consul_datacenter: str  # where it asks for one
    site: Site
    tag: str = ""
    where: str = ""  # the text that holds it, in words
    dns_suffix: str = ""  # what follows ".service." or its like
    # Set if a new answer restarts a task: the fields of Listing that its template shows.
    restarts_on: frozenset[str] | None = None
    home: Tenancy | None = None  # the caller's, if it calls into another
    protocol: str = ""  # of its listener, or in its upstream's `config`
    # The rest is what config entries make of it.
    asked: str = ""  # the name in the job, if they lead it to another
    is_one_of_several: bool = False  # other destinations take a part, or take over
    passes_over_routes: bool = False  # it is plain TCP, so its router or splitter does not apply

    @property
    def question(self) -> tuple[object, ...]:
        return self.name, self.kind, self.tenancy, self.consul_datacenter, self.tag

    @property
    def identity(self) -> tuple[object, ...]:
        """A key that is equal for the same call in two versions of a job."""
        is_known_by_name = self.kind in PROXIED or self.kind is Kind.TERMINATING
        return self.site.job, self.caller if is_known_by_name else "", self.question


class Claim(NamedTuple):
    """A config entry that submitting a job writes."""

    id: str
    tenancy: Tenancy
    content: bytes
    site: Site


@dataclass
class Footprint:
    """All that other jobs can see of one version of a job."""

    offers: list[Offer] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    groups: frozenset[str] = frozenset()
    idle_groups: frozenset[str] = frozenset()  # those with no allocations
    is_stopped: bool = False
    has_transparent_proxy: bool = False
    stakes: tuple[Stakes, ...] = ()  # of the groups that advice could harm

    def running_offers(self) -> list[Offer]:
        return [offer for offer in self.offers if self._runs(offer.site)]

    def running_calls(self) -> list[Call]:
        return [call for call in self.calls if self._runs(call.site)]

    def _runs(self, site: Site) -> bool:
        return not self.is_stopped and site.group not in self.idle_groups


class Member(NamedTuple):
    """A job of the fleet. If it is not submitted, `before` is `after`."""

    summary: JobSummary
    before: Footprint | None
    after: Footprint | None
    actions: Mapping[str, Action.ValueType]  # of the groups in which something changes
    is_terraforms: bool = False  # whether Terraform has the current job, and so stops it itself
    pack_deployment: str = ""  # set if nomad-pack submits the job
    is_unmanaged: bool = False  # the job runs, and no file of the plan holds it

    @property
    def is_submitted(self) -> bool:
        return self.before is not self.after


class Likelihood(enum.IntEnum):
    NO = 0
    MAYBE = 1
    YES = 2


class Resolution(NamedTuple):
    """The offers that answer a call best, and how sure it is that they do."""

    sure: Likelihood
    offers: tuple[Offer, ...]


class Loss(NamedTuple):
    call: Call
    was: Resolution
    now: Resolution

    @property
    def is_certain(self) -> bool:
        is_gone = (self.was.sure, self.now.sure) == (Likelihood.YES, Likelihood.NO)
        return is_gone and not self.call.is_one_of_several


class Why(enum.Enum):
    """Why one job goes before another. Each value says what the first job does."""

    NEW_SERVICE = "adds"  # what `then` calls or uses
    LAST_CALL = "stops calling"  # what `then` takes away
    LAST_USE = "stops using"  # the same, for what a route uses
    HANDOVER = "takes over"  # from `then`


class Wait(NamedTuple):
    first: JobKey
    then: JobKey
    why: Why
    name: str
    site: Site  # in `then`
    kind: str = "service"  # of the thing that has the name
