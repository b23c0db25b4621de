"""Reads Nomad, and Consul if there is one, into the request of an audit."""

import argparse
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from meshplan.v1 import audit_pb2 as pb
from meshplan.v1.input_pb2 import Target
from meshplan_cli.live import servers
from meshplan_cli.live.access import Access
from meshplan_cli.live.api import Api, NotFoundError, UnavailableError, UnreachableError
from meshplan_cli.live.consul import Consul
from meshplan_cli.live.nomad import JobStub, Nomad, StoredJob, as_array, as_json
from meshplan_cli.live.nomad_catalog import read_services
from meshplan_cli.live.settings import Environment
from meshplan_server.api.nomad_replies import AllocationReply, NodeReply, job_version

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


def names_consul(args: argparse.Namespace, environ: Environment) -> bool:
    """Whether a flag or a variable says that there is a Consul to audit."""
    flags = (
        args.consul_address,
        args.consul_datacenter,
        args.consul_namespace,
        args.consul_partition,
    )
    is_set = any(value and name.startswith("CONSUL_") for name, value in environ.items())
    return args.agent or any(flags) or is_set


class Survey:
    """May look more than once. What cannot have changed is read only the first time."""

    def __init__(
        self, args: argparse.Namespace, environ: Environment, nomad: Api, consul: Api | None
    ) -> None:
        self._may_lack_consul = not names_consul(args, environ)
        self._histories: dict[_Version, list[StoredJob]] = {}
        self._args, self._environ, self._consul_api = args, environ, consul
        self._namespace = args.namespace or environ.get("NOMAD_NAMESPACE") or "*"
        self._nomad = Nomad(nomad, args.region or environ.get("NOMAD_REGION", ""))
        self._current: dict[tuple[str, str, int | None], StoredJob | None] = {}
        self._nodes: dict[str, NodeReply] = {}
        self.gaps: list[pb.Omission] = []  # of the last look

    def look(self) -> pb.AuditRegistrationsRequest:
        """Raises UsageError if the services or the allocations cannot be read."""
        args, nomad = self._args, self._nomad
        self.gaps = []
        # The catalogs come first, so that every entry seen has an allocation that is seen too.
        consul = self._read_consul_if_any()
        services, failure = "", ""
        try:
            services = as_json(read_services(nomad, self._namespace))
        except UnavailableError as error:
            failure = str(error)
        allocations = nomad.allocations(self._namespace)
        jobs = self._read_jobs(allocations, consul.config_entry_names if consul else set())
        # Replies that an earlier release saved lack the catalog, which is then passed over.
        is_missed = failure and not nomad.api.is_replaying
        if is_missed and any(_USES_NOMADS_CATALOG.search(job.json) for job in jobs.values()):
            self.gaps.append(pb.Omission(code="nomad-services-not-read", message=failure))
        self._add_inner_addresses(allocations, jobs)
        request = pb.AuditRegistrationsRequest(
            jobs=[job.as_input() for job in jobs.values()],
            target=Target(nomad_version=args.nomad_version, region=nomad.region),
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
        return request

    @contextmanager
    def _or_gap(self, code: str) -> Iterator[None]:
        try:
            yield
        except UnavailableError as error:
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
        args, environ = self._args, self._environ
        self._may_lack_consul &= not self._current  # it was there at the first look
        consul = Consul(
            api,
            args.consul_datacenter or "",
            args.consul_namespace or environ.get("CONSUL_NAMESPACE", ""),
            args.consul_partition or environ.get("CONSUL_PARTITION", ""),
        )
        (consul.read_agent_services if args.agent else consul.read_catalog_services)()
        with self._or_gap("checks-not-read"):
            (consul.read_agent_checks if args.agent else consul.read_catalog_checks)()
        with self._or_gap("config-entries-not-read"):
            consul.read_config_entries()
        return consul

    def _scope(self) -> pb.AllocationScope.ValueType:
        if self._namespace != "*":
            return pb.ALLOCATION_SCOPE_CHOSEN
        if Access(self._nomad).in_every_namespace("read-job"):
            return pb.ALLOCATION_SCOPE_ALL
        self.gaps.append(pb.Omission(code="namespaces-hidden", message=_NAMESPACES_HIDDEN))
        return pb.ALLOCATION_SCOPE_UNSPECIFIED

    def _read_jobs(
        self, allocations: list[AllocationReply], entry_names: set[str]
    ) -> dict[_Version, StoredJob]:
        nomad = self._nomad
        current: dict[_Version, StoredJob] = {}
        with self._or_gap("jobs-not-read"):
            # A batch job that is over calls for nothing, and there may be very many.
            stubs = [
                stub
                for stub in nomad.jobs(self._namespace)
                if stub["Status"] != "dead" or stub.get("Type") not in ("batch", "sysbatch")
            ]
            for stub, job in zip(stubs, nomad.api.each("jobs", self._job, stubs), strict=True):
                if job:
                    current[stub["Namespace"], job.id, job.version] = job

        versions = dict(current)
        running = {_version_of(a): a for a in allocations if a["ClientStatus"] == "running"}
        others = [allocation for key, allocation in running.items() if key not in versions]
        with self._or_gap("jobs-not-read"):
            found = nomad.api.each("earlier jobs", _unless_gone(nomad.job_of), others)
            for allocation, job in zip(others, found, strict=True):
                if job:
                    versions[allocation.get("Namespace", ""), job.id, job.version] = job
        with self._or_gap("jobs-not-read"):
            versions = self._former_gateways(current, entry_names) | versions
        return versions

    def _job(self, stub: JobStub) -> StoredJob | None:
        key = stub["Namespace"], stub["ID"], stub.get("JobModifyIndex")
        if key not in self._current or key[2] is None:
            self._current[key] = self._nomad.job(stub["Namespace"], stub["ID"])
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
            self._histories[key] = self._nomad.versions(key[0], key[1])
        return self._histories[key]

    def _read_histories(
        self, allocations: list[AllocationReply], jobs: dict[_Version, StoredJob]
    ) -> list[StoredJob]:
        """Only a job with an allocation that is older than its version needs its history."""
        running = [one for one in allocations if one["ClientStatus"] == "running"]
        updated = {
            key: None
            for one in running
            if (job := jobs.get(key := _version_of(one)))
            and job.version
            and 0 < one.get("CreateIndex", 0) < (job.modify_index or 0)
        }

        def read(key: _Version) -> list[StoredJob]:
            # The audit then says whose start it could not tell.
            with suppress(UnavailableError):
                return self._history(key)
            return []

        versions = {key: _header(key, job) for key, job in jobs.items()}
        histories = self._nomad.api.each("job histories", read, list(updated))
        for key, history in zip(updated, histories, strict=True):
            versions |= {(key[0], job.id, job.version): job for job in history}
        return list(versions.values())

    def _add_inner_addresses(
        self, allocations: list[AllocationReply], jobs: dict[_Version, StoredJob]
    ) -> None:
        using = {key for key, job in jobs.items() if _USES_INNER_ADDRESS.search(job.json)}
        lacking = [
            allocation
            for allocation in allocations
            if allocation["ClientStatus"] == "running" and _version_of(allocation) in using
        ]
        with self._or_gap("allocations-not-read"):
            read = _unless_gone(self._nomad.allocation)
            found = self._nomad.api.each("allocations' addresses", read, lacking)
            for stub, whole in zip(lacking, found, strict=True):
                stub["NetworkStatus"] = whole.get("NetworkStatus") if whole else None

    def _read_nodes(self) -> list[NodeReply]:
        """Only a whole node has the attributes that name its Consul agent."""
        ids = [stub["ID"] for stub in self._nomad.nodes()]
        new = [id_ for id_ in ids if id_ not in self._nodes]
        found = self._nomad.api.each("Nomad's nodes", _unless_gone(self._nomad.node), new)
        self._nodes |= {node["ID"]: node for node in found if node}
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


def _version_of(allocation: AllocationReply) -> _Version:
    return allocation.get("Namespace", ""), allocation["JobID"], job_version(allocation)


def _with_last_events(allocation: AllocationReply) -> AllocationReply:
    for state in filter(None, (allocation.get("TaskStates") or {}).values()):
        state["Events"] = (state.get("Events") or [])[-1:]
    return allocation
