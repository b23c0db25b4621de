"""Reads a request's Cluster once, and answers which allocations belong to which group."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Any, TypeAlias

from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.job_pb2 import Job

if TYPE_CHECKING:
    from meshplan_server.cluster.replies import AllocationReply, NodeReply

Allocation: TypeAlias = "AllocationReply"
Node: TypeAlias = "NodeReply"

# An unknown allocation is on a node that has lost touch, and may well be running.
_LIVE = ("pending", "running", "unknown")


class ClusterState:
    def __init__(self, given: Cluster, *, detailed: bool = False) -> None:
        """`detailed` also reads the ports and addresses of allocations."""
        self.node_count, self.job_stopped = given.node_count, given.job_stopped
        self.nodes: dict[str, Node] = {}
        self._by_job: dict[str, list[Allocation]] = defaultdict(list)
        allocations_json, nodes_json = given.allocations_json, given.nodes_json
        self.has_allocations = bool(allocations_json)
        if allocations_json or nodes_json:
            from meshplan_server.cluster import replies

            self.nodes = {node["ID"]: node for node in replies.nodes(nodes_json or "[]")}
            for allocation in replies.allocations(allocations_json or "[]", detailed=detailed):
                self._by_job[allocation["JobID"]].append(allocation)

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
    return allocation["DesiredStatus"] == "run" and allocation["ClientStatus"] in _LIVE


def index_of(allocation: Allocation) -> int:
    """The number in a name such as "web.api[2]"."""
    digits = allocation["Name"].rpartition("[")[2].rstrip("]")
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 19 else 0


def job_version(allocation: Allocation) -> int | None:
    job: Any = allocation.get("Job")
    return job.get("Version") if job else allocation.get("JobVersion")
