"""Reads Nomad, and Consul if there is one, into the request of an audit."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from meshplan.v1 import audit_pb2 as pb
from meshplan.v1.input_pb2 import Target
from meshplan.v1.unread_pb2 import FACT_VERSIONS
from meshplan_server.cluster import facts, requests
from meshplan_server.cluster.lookup_records import AllocationsJob, ListedJob
from meshplan_server.cluster.records import Allocation, Node
from meshplan_server.cluster.requests import READ_JOB, Request
from meshplan_server.cluster.shapes import Shape
from meshplan_server.reader import endpoints, servers
from meshplan_server.reader.access import Access
from meshplan_server.reader.api import Api, as_json
from meshplan_server.reader.consul import Consul
from meshplan_server.reader.errors import NotFoundError, UnreachableError, UnreadError, UnreadLog
from meshplan_server.reader.jobs import StoredJob, as_array, job_of, stored_job, versions_of
from meshplan_server.reader.nomad import Nomad
from meshplan_server.reader.nomad_catalog import read_services
from meshplan_server.reader.settings import Settings

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Version = tuple[str, str, int | None]  # a namespace, a job's ID and its version

# The address inside an allocation's network is not in the list of allocations.
_USES_INNER_ADDRESS = re.compile(rb'"AddressMode":\s*"alloc|NOMAD_ALLOC_(?:IP|ADDR|INTERFACE)_')
_HAS_GATEWAY_ENTRY = re.compile(rb'"(?:Ingress|Terminating)":\s*\{')
_USES_NOMADS_CATALOG = re.compile(rb'"Provider":\s*"nomad"')
_NAMESPACES_HIDDEN = (
    "the Nomad token is not known to read every namespace: grant"
    ' namespace "*" { policy = "read" }, or choose one with --namespace'
)


_ALLOCATIONS = Request("/v1/allocations", Shape(list[Allocation]), READ_JOB, {"resources": "true"})
# A plan reads the job inside this reply, and saves it in the same file.
_ALLOCATION = Request("/v1/allocation/{}", Shape(Allocation, AllocationsJob), READ_JOB)


@dataclass(frozen=True, kw_only=True)
class AuditScope:
    """What an audit reads, beyond what the reader's settings say."""

    nomad_version: str = ""
    may_lack_consul: bool = False  # no Consul was named, so it is no failure if none listens
    of_agent: bool = False  # one Consul agent's view is read in place of the catalog
    consul_datacenter: str = ""
    consul_namespace: str = ""
    consul_partition: str = ""


@contextmanager
def surveying(settings: Settings, scope: AuditScope) -> Iterator["Survey"]:
    """Holds the connections open for as long as the audit looks."""
    nomad = endpoints.nomad(settings)
    consul = endpoints.consul(settings) if settings.with_consul else None
    with ExitStack() as connections:
        nomad_api = connections.enter_context(Api(nomad, settings))
        consul_api = connections.enter_context(Api(consul, settings)) if consul else None
        yield Survey(scope, nomad_api, consul_api)


class Survey:
    """May look more than once. What cannot have changed is read only the first time."""

    def __init__(self, scope: AuditScope, nomad: Api, consul: Api | None) -> None:
        settings, environ = nomad.settings, nomad.settings.environ
        self._audited, self._consul_api = scope, consul
        self._may_lack_consul = scope.may_lack_consul
        self._histories: dict[_Version, list[StoredJob]] = {}
        self._namespace = settings.namespace or environ.get("NOMAD_NAMESPACE") or "*"
        self._nomad = Nomad(nomad, settings.region or environ.get("NOMAD_REGION", ""))
        self._current: dict[tuple[str, str, int | None], StoredJob | None] = {}
        self._nodes: dict[str, Node] = {}
        self.gaps: list[pb.Omission] = []  # of the last look

    def look(self) -> pb.AuditRegistrationsRequest:
        """Raises ReadError if the services or the allocations cannot be read."""
        nomad = self._nomad
        self.gaps, nomad.unread = [], UnreadLog()
        # The catalogs come first, so that every entry seen has an allocation that is seen too.
        consul = self._read_consul_if_any()
        services, failure = "", ""
        try:
            services = as_json(read_services(nomad, self._namespace))
        except UnreadError as error:
            failure = str(error)
        allocations = nomad.whole_list(_ALLOCATIONS, namespace=self._namespace)
        jobs = self._read_jobs(allocations, consul.config_entry_names if consul else set())
        # Replies that an earlier release saved lack the catalog, which is then passed over.
        is_missed = failure and not nomad.api.is_replaying
        if is_missed and any(_USES_NOMADS_CATALOG.search(job.json) for job in jobs.values()):
            self.gaps.append(pb.Omission(code="nomad-services-not-read", message=failure))
        self._add_inner_addresses(allocations, jobs)
        request = pb.AuditRegistrationsRequest(
            jobs=[job.as_input() for job in jobs.values()],
            target=Target(nomad_version=self._audited.nomad_version, region=nomad.region),
            consul=consul.state if consul else None,
            nomad_services_json=services,
            scope=self._scope(),
            nomad_address="" if nomad.api.is_replaying else nomad.api.endpoint.url,
        )
        servers.complete(request.target, nomad, with_settings=False)
        request.target.enterprise |= request.consul.namespace not in ("", "default")
        request.cluster.allocations_json = as_json(list(map(_with_last_events, allocations)))
        request.cluster.versions_json = as_array(self._read_histories(allocations, jobs))
        with self._or_gap("nodes-not-read"):
            request.cluster.nodes_json = as_json(self._read_nodes())
        for outage in map(facts.not_checked, filter(facts.is_outage, nomad.unread.entries())):
            self.gaps.append(pb.Omission(code=outage.code, message=outage.why))
        return request

    @contextmanager
    def _or_gap(self, code: str) -> Iterator[None]:
        try:
            yield
        except UnreadError as error:
            self.gaps.append(pb.Omission(code=code, message=str(error)))

    def _read_consul_if_any(self) -> Consul | None:
        try:
            return self._read_consul(self._consul_api) if self._consul_api else None
        except UnreachableError:
            if not self._may_lack_consul:
                raise
            self._consul_api = None
            return None

    def _read_consul(self, api: Api) -> Consul:
        scope, environ = self._audited, api.settings.environ
        self._may_lack_consul &= not self._current  # it was there at the first look
        consul = Consul(
            api,
            scope.consul_datacenter,
            scope.consul_namespace or environ.get("CONSUL_NAMESPACE", ""),
            scope.consul_partition or environ.get("CONSUL_PARTITION", ""),
        )
        (consul.read_agent_services if scope.of_agent else consul.read_catalog_services)()
        with self._or_gap("checks-not-read"):
            (consul.read_agent_checks if scope.of_agent else consul.read_catalog_checks)()
        with self._or_gap("config-entries-not-read"):
            consul.read_config_entries()
        return consul

    def _scope(self) -> pb.AllocationScope.ValueType:
        if self._namespace != "*":
            return pb.ALLOCATION_SCOPE_CHOSEN
        try:
            Access(self._nomad).require_everywhere("read-job")
            return pb.ALLOCATION_SCOPE_ALL
        except UnreadError as error:
            gap = pb.Omission(code="namespaces-hidden", message=_NAMESPACES_HIDDEN)
            outage = pb.Omission(code="allocations-not-read", message=str(error))
            self.gaps.append(outage if error.is_outage else gap)
        return pb.ALLOCATION_SCOPE_UNSPECIFIED

    def _read_jobs(
        self, allocations: list[Allocation], entry_names: set[str]
    ) -> dict[_Version, StoredJob]:
        nomad = self._nomad
        current: dict[_Version, StoredJob] = {}
        with self._or_gap("jobs-not-read"):
            # A batch job that is over calls for nothing, and there may be very many.
            stubs = [
                stub
                for stub in nomad.whole_list(requests.JOBS, namespace=self._namespace)
                if stub.status != "dead" or stub.type not in ("batch", "sysbatch")
            ]
            for stub, job in zip(stubs, nomad.api.each("jobs", self._job, stubs), strict=True):
                if job:
                    current[stub.namespace, job.id, job.version] = job

        versions = dict(current)
        running = {_version_of(a): a for a in allocations if a.client_status == "running"}
        others = [allocation for key, allocation in running.items() if key not in versions]
        with self._or_gap("jobs-not-read"):
            found = nomad.api.each("earlier jobs", _unless_gone(partial(job_of, nomad)), others)
            for allocation, job in zip(others, found, strict=True):
                if job:
                    versions[allocation.namespace, job.id, job.version] = job
        with self._or_gap("jobs-not-read"):
            versions = self._former_gateways(current, entry_names) | versions
        return versions

    def _job(self, stub: ListedJob) -> StoredJob | None:
        key = stub.namespace, stub.id, stub.job_modify_index
        if key not in self._current or key[2] is None:
            self._current[key] = stored_job(self._nomad, stub.namespace, stub.id)
        return self._current[key]

    def _former_gateways(
        self, current: dict[_Version, StoredJob], entry_names: set[str]
    ) -> dict[_Version, StoredJob]:
        """A config entry that no job mentions may be left from one's history."""
        with_entries = [job.json for job in current.values() if _HAS_GATEWAY_ENTRY.search(job.json)]
        spelled = (as_json(name).encode() for name in entry_names)
        if all(any(name in text for text in with_entries) for name in spelled):
            return {}
        edited = [key for key in current if key[2]]
        histories = self._nomad.api.each("job histories", _unless_gone(self._history), edited)
        return {
            (key[0], job.id, job.version): job
            for key, history in zip(edited, histories, strict=True)
            for job in history or ()
            if _HAS_GATEWAY_ENTRY.search(job.json)
        }

    def _history(self, key: _Version) -> list[StoredJob]:
        if key not in self._histories:
            self._histories[key] = versions_of(self._nomad, key[0], key[1])
        return self._histories[key]

    def _read_histories(
        self, allocations: list[Allocation], jobs: dict[_Version, StoredJob]
    ) -> list[StoredJob]:
        """Only a job with an allocation that is older than its version needs its history."""
        running = [one for one in allocations if one.client_status == "running"]
        updated = {
            key: None
            for one in running
            if (job := jobs.get(key := _version_of(one)))
            and job.version
            and 0 < one.create_index < (job.modify_index or 0)
        }

        def read(key: _Version) -> list[StoredJob]:
            # The audit then says whose start it could not tell.
            with self._nomad.unread.noting(FACT_VERSIONS, key[1]), suppress(NotFoundError):
                return self._history(key)
            return []

        versions = {key: _header(key, job) for key, job in jobs.items()}
        histories = self._nomad.api.each("job histories", read, list(updated))
        for key, history in zip(updated, histories, strict=True):
            versions |= {(key[0], job.id, job.version): job for job in history}
        return list(versions.values())

    def _add_inner_addresses(
        self, allocations: list[Allocation], jobs: dict[_Version, StoredJob]
    ) -> None:
        using = {key for key, job in jobs.items() if _USES_INNER_ADDRESS.search(job.json)}
        lacking = [
            allocation
            for allocation in allocations
            if allocation.client_status == "running" and _version_of(allocation) in using
        ]

        def read(stub: Allocation) -> Allocation:
            return self._nomad.read(_ALLOCATION, stub.id, namespace=stub.namespace)

        with self._or_gap("allocations-not-read"):
            found = self._nomad.api.each("allocations' addresses", _unless_gone(read), lacking)
            for stub, whole in zip(lacking, found, strict=True):
                stub.network_status = whole.network_status if whole else None

    def _read_nodes(self) -> list[Node]:
        """Only a whole node has the attributes that name its Consul agent."""
        ids = [stub.id for stub in self._nomad.whole_list(requests.NODES)]
        new = [id_ for id_ in ids if id_ not in self._nodes]
        read: Callable[[str], Node] = partial(self._nomad.read, requests.NODE)
        found = self._nomad.api.each("Nomad's nodes", _unless_gone(read), new)
        self._nodes |= {node.id: node for node in found if node}
        return [self._nodes[id_] for id_ in ids if id_ in self._nodes]


def _unless_gone(read: Callable[[_Item], _Result]) -> Callable[[_Item], _Result | None]:
    """Nomad may collect a thing between listing it and being asked for it."""

    def attempt(item: _Item) -> _Result | None:
        with suppress(NotFoundError):
            return read(item)
        return None

    return attempt


def _header(key: _Version, job: StoredJob) -> StoredJob:
    """For a version that the request has whole among its jobs."""
    fields = {"ID": job.id, "Namespace": key[0], "Version": job.version}
    return job._replace(json=as_json(fields | {"JobModifyIndex": job.modify_index}).encode())


def _version_of(allocation: Allocation) -> _Version:
    return allocation.namespace, allocation.job_id, allocation.version


def _with_last_events(allocation: Allocation) -> Allocation:
    for state in filter(None, (allocation.task_states or {}).values()):
        state.events = (state.events or [])[-1:]
    return allocation
