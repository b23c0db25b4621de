"""Tells which nodes a job's datacenters and node pool let it use."""

from __future__ import annotations

from meshplan.v1.job_pb2 import Job
from meshplan_server.base import wildcards
from meshplan_server.cluster import Node
from meshplan_server.nomad.target import Target
from meshplan_server.nomad.versions import Trait


class NodeFilter:
    def __init__(self, job: Job, target: Target) -> None:
        self._datacenters = set(job.datacenters)
        has_wildcards = target.has(Trait.WILDCARD_DATACENTERS)
        self._patterns = [name for name in self._datacenters if has_wildcards and "*" in name]
        self._pool = job.node_pool or "default"

    def disjoint_from(self, other: NodeFilter) -> set[str]:
        """The fields of the job that keep any node from passing both filters."""
        overlaps = {
            "datacenters": not self._datacenters.isdisjoint(other._datacenters)
            or self._has_a_pattern_for(other)
            or other._has_a_pattern_for(self),
            "node_pool": self._pool == other._pool or "all" in (self._pool, other._pool),
        }
        return {field for field, overlap in overlaps.items() if not overlap}

    def covers(self, other: NodeFilter) -> bool:
        """Whether every node that passes the other filter certainly passes this one."""
        return self._pool in (other._pool, "all") and all(map(self._has, other._datacenters))

    def excludes(self, node: Node) -> set[str]:
        """The fields of the job that rule the node out. A pool that is not given rules none out."""
        pool = node.node_pool if isinstance(node.node_pool, str) else self._pool
        admits = {
            "datacenters": self._has(node.datacenter),
            "node_pool": self._pool in ("all", pool or "default"),
        }
        return {field for field, admitted in admits.items() if not admitted}

    def _has(self, name: str) -> bool:
        return name in self._datacenters or any(wildcards.matches(p, name) for p in self._patterns)

    def _has_a_pattern_for(self, other: NodeFilter) -> bool:
        names = other._datacenters
        return any(wildcards.overlap(one, name) for one in self._patterns for name in names)
