"""Reads what a replay of rollouts needs: the nodes, their load, and what else decides a fit."""

from collections.abc import Iterable, Sequence

from meshplan.v1 import unread_pb2 as pb
from meshplan.v1.input_pb2 import Cluster
from meshplan_server.cluster import requests
from meshplan_server.cluster.decoding import preemption_in
from meshplan_server.cluster.records import Allocation, JobStub, Named, Node
from meshplan_server.reader import volumes
from meshplan_server.reader.api import as_json
from meshplan_server.reader.directory import Directory
from meshplan_server.reader.errors import UnreadError
from meshplan_server.reader.jobs import FoundJob


class Room:
    """Writes what it reads into a Cluster."""

    def __init__(self, directory: Directory, cluster: Cluster) -> None:
        self._directory, self._nomad, self._cluster = directory, directory.nomad, cluster
        self._log = directory.nomad.unread
        self.nodes: list[Node] = []
        # By ID, the allocations that take up room. None if they were not read.
        self.load: dict[str, Allocation] | None = None

    def read(self, jobs: Sequence[FoundJob]) -> None:
        with self._log.noting(pb.FACT_NODES):
            self.nodes = self._nomad.whole_list(requests.NODES)
            if self._nomad.api.settings.with_fit:
                self._read_in_full(jobs)
            else:
                reason = UnreadError("only their list was read", pb.UNREAD_CAUSE_NOT_ASKED)
                self._log.note(pb.FACT_NODES, reason)
            self._cluster.nodes_json = as_json(self.nodes)

    def read_pools(self, jobs: Iterable[FoundJob]) -> None:
        """The list that is sent need only be right about the pools that the jobs name."""
        named = {job.written.node_pool for job in jobs}
        in_use = {"", "default", "all", *(node.node_pool or "" for node in self.nodes)}
        absent = set()
        for name in sorted(named - in_use):
            with self._log.noting(pb.FACT_NODE_POOLS, name):
                if self._directory.lacks_pool(name):
                    absent.add(name)
        if absent:
            pools = {*in_use, *named, *self._directory.pools} - {"", *absent}
            self._cluster.node_pools_json = as_json([Named(name=name) for name in sorted(pools)])

    def add_allocations(self, jobs: Iterable[FoundJob]) -> None:
        """Merges the load with the planned jobs' own lists, which tell more but lack resources."""
        planned = {job.key: job for job in jobs}
        merged = {own.id: own for job in planned.values() for own in job.allocations}
        for placed in (self.load or {}).values():
            if own := merged.get(placed.id):
                own.allocated_resources = placed.allocated_resources
                continue
            merged[placed.id] = placed
            if job := planned.get((placed.namespace, placed.job_id)):
                job.allocations.append(placed)  # it was placed after the job's own list was read
        for job in planned.values():
            if job.stored:
                job.state.allocations_json = as_json(job.allocations)
        if merged or self.load is not None:
            self._cluster.allocations_json = as_json(list(merged.values()))

    def _read_in_full(self, jobs: Sequence[FoundJob]) -> None:
        has_all_load = False
        with self._log.noting(pb.FACT_ALLOCATIONS):
            listed = self._nomad.whole_list(requests.LOAD)
            self.load = {
                allocation.id: allocation for allocation in listed if allocation.holds_room
            }
            self._directory.access.require_everywhere("read-job")
            has_all_load = True
        self._cluster.whole_cluster = self._read_each_node() and has_all_load
        self._read_priorities({job.written.type or "service" for job in jobs})
        volumes.read_volumes(self._directory, volumes.named_by(jobs, self.nodes), self._cluster)

    def _read_each_node(self) -> bool:
        """Replaces each stub by the whole node, and tells whether all could be read."""
        stubs = {stub.id: stub for stub in self.nodes}
        joined_since = {placed.node_id for placed in (self.load or {}).values()} - stubs.keys()
        ids = [*stubs, *sorted(joined_since)]

        def read(node_id: str) -> Node | None:
            reply = self._nomad.find(requests.NODE, node_id)
            return reply.value if reply else None

        def label(node_id: str) -> str:
            return stubs[node_id].label if node_id in stubs else node_id

        results = self._nomad.read_each(pb.FACT_NODES, ids, read, label)
        pairs = zip(ids, results, strict=True)
        failed = [node_id for node_id, result in pairs if isinstance(result, UnreadError)]
        self.nodes = [result for result in results if isinstance(result, Node)]
        self.nodes += [stubs[node_id] for node_id in failed if node_id in stubs]
        return not failed

    def _read_priorities(self, job_types: set[str]) -> None:
        """They are of use only if a job may preempt, or if that is not known."""
        preemption = preemption_in(self._cluster.scheduler_json)
        if preemption and not any(getattr(preemption, kind, False) for kind in job_types):
            return
        with self._log.noting(pb.FACT_PRIORITIES):
            self._cluster.jobs_json = as_json(
                [
                    JobStub(id=job.id, namespace=job.namespace, priority=job.priority)
                    for job in self._directory.jobs()
                    if job.status != "dead"
                ]
            )
