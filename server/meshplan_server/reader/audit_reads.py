"""Reads Nomad, and Consul if there is one, into the request of an audit."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from meshplan.v1 import audit_pb2 as pb
from meshplan.v1 import unread_pb2 as facts
from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.job_pb2 import Job
from meshplan.v1.live_pb2 import LiveAudit
from meshplan_server.audit.records import NomadService
from meshplan_server.cluster import requests
from meshplan_server.cluster.inventory import Inventory, Load, Nodes
from meshplan_server.cluster.lookup_records import AllocationsJob
from meshplan_server.cluster.records import Allocation, Node
from meshplan_server.cluster.requests import READ_JOB, Request
from meshplan_server.cluster.shapes import Shape, or_null
from meshplan_server.cluster.sharing import ManyAllocations
from meshplan_server.nomad.job_types import is_batch
from meshplan_server.nomad.versions import Version
from meshplan_server.reader import callers, endpoints, servers
from meshplan_server.reader.access import Access
from meshplan_server.reader.api import Api, as_json
from meshplan_server.reader.consul import Consul
from meshplan_server.reader.errors import NotFoundError, UnreachableError, UnreadError
from meshplan_server.reader.jobs import (
    StoredJob,
    as_array,
    date_of,
    job_of,
    stored_job,
    versions_of,
)
from meshplan_server.reader.nomad import Nomad
from meshplan_server.reader.reading import add_snapshots_state
from meshplan_server.reader.settings import Settings
from meshplan_server.reader.shared import Source, unchanged_node

_Version = tuple[str, str, int | None]  # a namespace, a job's ID and its version

_FIRST_WITH_A_CATALOG = Version.parse("1.3.0")
# The address inside an allocation's network is not in the list of allocations.
_USES_INNER_ADDRESS = re.compile(rb'"AddressMode":\s*"alloc|NOMAD_ALLOC_(?:IP|ADDR|INTERFACE)_')
_HAS_GATEWAY_ENTRY = re.compile(rb'"(?:Ingress|Terminating)":\s*\{')

_SERVICE = Request("/v1/service/{}", or_null(list[NomadService]), READ_JOB)
_ALLOCATIONS = Request("/v1/allocations", ManyAllocations(), READ_JOB, {"resources": "true"})
# A plan reads the job inside this reply, and saves it in the same file.
_ALLOCATION = Request("/v1/allocation/{}", Shape(Allocation, AllocationsJob), READ_JOB)


def read_for_audit(
    settings: Settings,
    given: pb.AuditRegistrationsRequest,
    source: Source,
    *,
    may_lack_consul: bool,
) -> tuple[pb.AuditRegistrationsRequest, Inventory]:
    """A copy of a live request with what was read in place of `live`, and its two long lists.

    With `may_lack_consul`, it is no outage if none listens. Raises ReadError if the allocations
    cannot be read. Any other failure goes into `unread`.
    """
    environ, request = settings.environ, pb.AuditRegistrationsRequest()
    request.CopyFrom(given)
    request.ClearField("live")
    namespace = given.live.namespace or environ.get("NOMAD_NAMESPACE") or "*"
    with source.reading_apart(), Api(endpoints.nomad(settings), settings) as api:
        nomad = Nomad(api, given.target.region or environ.get("NOMAD_REGION", ""))
        log, cluster, target = nomad.unread, request.cluster, request.target
        # The catalogs come first, so that every entry seen has an allocation that is seen too.
        gateways = _read_consul(nomad, given.live, may_lack_consul, request)
        target.region = nomad.region
        target.enterprise |= request.consul.namespace not in ("", "default")
        version = servers.complete(target, nomad, with_settings=False) or _FIRST_WITH_A_CATALOG
        with log.noting(facts.FACT_NOMAD_SERVICES):
            held = _nomads_services(nomad, namespace) if version >= _FIRST_WITH_A_CATALOG else []
            request.nomad_services_json = as_json(held)

        allocations = nomad.whole_list(_ALLOCATIONS, namespace=namespace)
        running = [stub for stub in allocations if stub.client_status == "running"]
        jobs = _read_jobs(nomad, namespace, running)
        cluster.versions_json = as_array(_read_histories(nomad, jobs, running, gateways))
        request.jobs.extend(job.as_input() for job in jobs.values())
        _add_inner_addresses(nomad, running, jobs)
        cluster.allocations_json, nodes = "[]", Nodes()
        with log.noting(facts.FACT_NODES):
            nodes = Nodes(_whole_nodes(nomad, source.nodes_in(target.region)))
            cluster.nodes_json = "[]"
        request.scope = _allocation_scope(nomad, namespace)
        if api.is_replaying:
            _add_age(nomad, namespace, cluster)
        cluster.index = api.index
    cluster.unread.extend(log.entries())
    return request, Inventory(nodes, Load(allocations), list(map(_with_last_events, allocations)))


def _read_consul(
    nomad: Nomad, scope: LiveAudit, may_lack_consul: bool, request: pb.AuditRegistrationsRequest
) -> set[str]:
    """Fills in the request's `consul`, and returns the names of the gateways' config entries."""
    if scope.without_consul:
        request.cluster.unread.add(
            fact=facts.FACT_CONSUL_SERVICES, cause=facts.UNREAD_CAUSE_NOT_ASKED
        )
        return set()
    settings, log = nomad.api.settings, nomad.unread
    if withheld := callers.why_others_are_withheld(Access(nomad), settings):
        log.note(facts.FACT_CONSUL_SERVICES, withheld)
        return set()
    with Api(endpoints.consul(settings), settings) as api:
        consul = Consul(
            api, scope.consul_datacenter, scope.consul_namespace, scope.consul_partition
        )
        try:
            consul.read_services(of_agent=scope.of_consul_agent)
        except UnreadError as error:
            is_silent = isinstance(error, UnreachableError) and not consul.has_answered
            if is_silent and may_lack_consul:
                error.cause = facts.UNREAD_CAUSE_NO_SOURCE
            log.note(facts.FACT_CONSUL_SERVICES, error)
            return set()
        names = set()
        with log.noting(facts.FACT_CONSUL_CHECKS):
            consul.read_checks()
        with log.noting(facts.FACT_CONFIG_ENTRIES):
            names = consul.read_gateway_entries()
    request.consul.CopyFrom(consul.state)
    # No Nomad token is a right to read values that only Consul holds.
    request.masking.cluster_is_private |= settings.callers_token is not None
    return names


def _nomads_services(nomad: Nomad, namespace: str) -> list[NomadService]:
    def read(key: tuple[str, str]) -> list[NomadService]:
        return nomad.read(_SERVICE, key[1], namespace=key[0]) or []

    listed = nomad.read(requests.NOMAD_SERVICES, namespace=namespace) or []
    keys = [(own.namespace, stub.service_name) for own in listed for stub in own.services or ()]
    return [held for found in nomad.api.each("Nomad's services", read, keys) for held in found]


def _read_jobs(
    nomad: Nomad, namespace: str, running: list[Allocation]
) -> dict[_Version, StoredJob]:
    """The current version of each job, and each earlier version that an allocation runs."""
    jobs: dict[_Version, StoredJob] = {}
    with nomad.unread.noting(facts.FACT_AUDITED_JOBS):
        listed = nomad.whole_list(requests.JOBS, namespace=namespace)
        # A batch job that is over calls for nothing, and there may be very many.
        stubs = [job for job in listed if job.status != "dead" or not is_batch(Job(type=job.type))]
        found = nomad.api.each("jobs", lambda job: stored_job(nomad, job.namespace, job.id), stubs)
        for stub, job in zip(stubs, found, strict=True):
            if job:
                jobs[stub.namespace, job.id, job.version] = job

    def earlier(allocation: Allocation) -> StoredJob | None:
        with suppress(NotFoundError):  # the audit itself then names the version that it lacks
            return job_of(nomad, allocation)
        return None

    with nomad.unread.noting(facts.FACT_AUDITED_JOBS):
        samples = {_version_of(allocation): allocation for allocation in running}
        behind = [allocation for key, allocation in samples.items() if key not in jobs]
        for sample, job in zip(behind, nomad.api.each("jobs", earlier, behind), strict=True):
            if job:
                jobs[sample.namespace, job.id, job.version] = job
    return jobs


def _read_histories(
    nomad: Nomad, jobs: dict[_Version, StoredJob], running: list[Allocation], gateways: set[str]
) -> list[StoredJob]:
    """The request's versions. A job's history is read if it has been updated in place.

    If no job has one of the `gateways`, every history is read, and the versions that had a gateway
    are added to `jobs`, since the config entry may be left from one of them.
    """
    with_gateway = [job.json for job in jobs.values() if _HAS_GATEWAY_ENTRY.search(job.json)]
    spelled = (as_json(name).encode() for name in gateways)
    has_stray_entry = not all(any(name in text for text in with_gateway) for name in spelled)
    updated = {
        (allocation.namespace, job.id)
        for allocation in running
        if (job := jobs.get(_version_of(allocation)))
        and 0 < allocation.create_index < (job.modify_index or 0)
    }
    edited = {(namespace, job_id) for namespace, job_id, version in jobs if version}
    keys = sorted(edited if has_stray_entry else edited & updated)

    def read(key: tuple[str, str]) -> list[StoredJob]:
        with suppress(NotFoundError):  # the job has been purged since
            return versions_of(nomad, *key)
        return []

    fact = facts.FACT_AUDITED_JOBS if has_stray_entry else facts.FACT_VERSIONS
    histories = nomad.read_each(fact, keys, read, lambda key: key[1])
    versions = {key: _header(key[0], job) for key, job in jobs.items()}
    for (namespace, job_id), history in zip(keys, histories, strict=True):
        for job in history if isinstance(history, list) else ():
            if (namespace, job_id) in updated:
                versions[namespace, job_id, job.version] = job
            if has_stray_entry and _HAS_GATEWAY_ENTRY.search(job.json):
                jobs.setdefault((namespace, job_id, job.version), job)
                versions.setdefault((namespace, job_id, job.version), _header(namespace, job))
    return list(versions.values())


def _add_inner_addresses(
    nomad: Nomad, running: list[Allocation], jobs: dict[_Version, StoredJob]
) -> None:
    def add(stub: Allocation) -> None:
        if whole := nomad.find(_ALLOCATION, stub.id, namespace=stub.namespace):
            stub.network_status = whole.value.network_status

    using = {key for key, job in jobs.items() if _USES_INNER_ADDRESS.search(job.json)}
    lacking = [allocation for allocation in running if _version_of(allocation) in using]
    nomad.read_each(facts.FACT_ALLOCATIONS, lacking, add, lambda stub: stub.id)


def _whole_nodes(nomad: Nomad, known: Mapping[str, Node]) -> list[Node]:
    """Only a whole node, and not its stub, has the attribute that names its Consul agent."""
    stubs = nomad.whole_list(requests.NODES)

    def read(stub: Node) -> Node | None:
        if node := unchanged_node(stub, known):
            return node
        reply = nomad.find(requests.NODE, stub.id)
        return reply.value if reply else None

    return [node for node in nomad.api.each("nodes", read, stubs) if node]


def _allocation_scope(nomad: Nomad, namespace: str) -> pb.AllocationScope.ValueType:
    if namespace != "*":
        return pb.ALLOCATION_SCOPE_CHOSEN
    with nomad.unread.noting(facts.FACT_ALLOCATIONS):
        Access(nomad).require_everywhere("read-job")
        return pb.ALLOCATION_SCOPE_ALL
    return pb.ALLOCATION_SCOPE_UNSPECIFIED


def _add_age(nomad: Nomad, namespace: str, cluster: Cluster) -> None:
    """The date of the saved allocations counts, since they may have been added to a snapshot."""
    add_snapshots_state(nomad.api.settings.replies, cluster)
    if saved := date_of(nomad.get(_ALLOCATIONS, namespace=namespace).response):
        cluster.age.FromTimedelta(max(datetime.now(UTC) - saved.astimezone(UTC), timedelta()))


def _header(namespace: str, job: StoredJob) -> StoredJob:
    """A short stand-in for a version that the request has whole among its jobs."""
    fields = {"ID": job.id, "Namespace": namespace, "Version": job.version}
    return replace(job, json=as_json(fields | {"JobModifyIndex": job.modify_index}).encode())


def _version_of(allocation: Allocation) -> _Version:
    return allocation.namespace, allocation.job_id, allocation.version


def _with_last_events(allocation: Allocation) -> Allocation:
    for state in filter(None, (allocation.task_states or {}).values()):
        state.events = (state.events or [])[-1:]
    return allocation
