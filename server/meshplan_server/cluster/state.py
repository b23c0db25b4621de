"""Reads a request's Cluster once, and answers which allocations belong to which group."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.job_pb2 import Job
from meshplan_server.base.problems import bad_input
from meshplan_server.base.text import quote
from meshplan_server.schema.durations import SECOND

if TYPE_CHECKING:
    from meshplan_server.cluster.inventory import Inventory
    from meshplan_server.cluster.replies import (
        AllocationReply,
        DeploymentReply,
        NodeReply,
        VersionReply,
    )

Allocation: TypeAlias = "AllocationReply"
Node: TypeAlias = "NodeReply"

# An unknown allocation is on a node that has lost touch, and may well be running.
LIVE = ("pending", "running", "unknown")


class ClusterState:
    def __init__(self, given: Cluster, *, detailed: bool = False) -> None:
        """`detailed` also reads the ports and addresses of allocations."""
        self.node_count, self.job_stopped = given.node_count, given.job_stopped
        self._given = given
        self.has_inventory = bool(
            given.nodes_json or given.namespaces_json or given.node_pools_json
        )
        self.nodes: dict[str, Node] = {}
        self._by_job: dict[str, list[Allocation]] = defaultdict(list)
        # In nanoseconds since 1970, as Nomad gives its own times.
        self.now = given.now.seconds * SECOND + given.now.nanos if given.HasField("now") else None
        self._allocations_json = given.allocations_json
        self.has_allocations = bool(self._allocations_json)
        self.knows_deployment = bool(given.deployment_json)
        self._deployment: DeploymentReply | None = None
        self._versions: dict[str, list[tuple[VersionReply, bytes]]] = defaultdict(list)
        nodes_json, versions_json = given.nodes_json, given.versions_json
        self.has_versions = bool(versions_json)
        if self.has_allocations or nodes_json or versions_json or self.knows_deployment:
            from meshplan_server.cluster import replies

            self.nodes = {node["ID"]: node for node in replies.nodes(nodes_json or "[]")}
            for one in replies.allocations(self._allocations_json or "[]", detailed=detailed):
                self._by_job[one["JobID"]].append(one)
            self._deployment = replies.deployment(given.deployment_json or "null")
            for header, text in replies.versions(versions_json or "[]"):
                self._versions[header["ID"]].append((header, text))

    @cached_property
    def inventory(self) -> Inventory:
        """The nodes with their load."""
        from meshplan_server.cluster.inventory import Inventory

        return Inventory(self._given)

    def for_job(self, own: Cluster) -> ClusterState:
        """For one job of a fleet that shares this cluster. None of this is read again."""
        state = ClusterState(own)
        if own.nodes_json:
            return state
        state.nodes, state.inventory = self.nodes, self.inventory
        state.has_inventory = self.has_inventory
        state.node_count = own.node_count or self.node_count
        state.now = self.now if state.now is None else state.now
        if not state.has_versions:
            state._versions, state.has_versions = self._versions, self.has_versions
        if not state.has_allocations:
            state._by_job, state._allocations_json = self._by_job, self._allocations_json
            state.has_allocations = self.has_allocations
        return state

    def deployment_of(self, job: Job) -> DeploymentReply | None:
        found = self._deployment
        if found and (found.get("JobID", job.id), found.get("Namespace", job.namespace)) != (
            job.id,
            job.namespace,
        ):
            cause = f"deployment_json: it is not a deployment of job {quote(job.id)}"
            raise bad_input("cluster", "invalid-cluster", cause, "send the job's own, or none")
        return found

    def versions_of(self, job: Job) -> dict[int, bytes]:
        """The text of each, by its number."""
        return {header["Version"]: text for header, text in self._history_of(job)}

    def version_headers(self, job: Job) -> list[VersionReply]:
        return [header for header, _ in self._history_of(job)]

    def _history_of(self, job: Job) -> list[tuple[VersionReply, bytes]]:
        given = self._versions.get(job.id, ())
        return [one for one in given if one[0].get("Namespace", job.namespace) == job.namespace]

    def job_inside(self, allocation: Allocation) -> bytes:
        """The text of a full allocation's own copy of its job."""
        return bytes(self._jobs_inside[allocation["ID"]])

    @cached_property
    def _jobs_inside(self) -> dict[str, Any]:
        from meshplan_server.cluster import replies

        return replies.jobs_inside(self._allocations_json)

    def allocations(self) -> list[Allocation]:
        return [allocation for of_job in self._by_job.values() for allocation in of_job]

    def allocations_by_group(self, job: Job) -> dict[str, list[Allocation]]:
        """Stopped ones too, in the order given."""
        groups, namespace = defaultdict(list), job.namespace
        for allocation in self._by_job.get(job.id, ()):
            if allocation.get("Namespace", namespace) == namespace:
                groups[allocation["TaskGroup"]].append(allocation)
        return groups


def is_live(allocation: Allocation) -> bool:
    return allocation["DesiredStatus"] == "run" and allocation["ClientStatus"] in LIVE


def index_of(allocation: Allocation) -> int:
    """The number in a name such as "web.api[2]"."""
    digits = allocation["Name"].rpartition("[")[2].rstrip("]")
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 19 else 0


def job_version(allocation: Allocation) -> int | None:
    job: Any = allocation.get("Job")
    return job.get("Version") if job else allocation.get("JobVersion")
