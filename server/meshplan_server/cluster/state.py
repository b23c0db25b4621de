"""A request's Cluster, decoded once for every stage and every job that reads it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.job_pb2 import Job
from meshplan.v1.lookup_pb2 import LookupAnswer
from meshplan_server.base.problems import bad_input
from meshplan_server.base.text import quote
from meshplan_server.cluster.inventory import Inventory, Load, Nodes
from meshplan_server.schema.durations import SECOND, nanoseconds

if TYPE_CHECKING:
    from meshplan_server.cluster import records
    from meshplan_server.cluster.probing import Test


class ClusterState:
    """All that a request tells of the cluster. A list that the request leaves out is None."""

    def __init__(self, given: Cluster, inventory: Inventory | None = None) -> None:
        """Raises InvalidInputError if one of the JSON strings is not as Nomad writes it."""
        self.node_count, self.job_stopped = given.node_count, given.job_stopped
        # In nanoseconds since 1970, as Nomad gives its own times.
        self.now = given.now.seconds * SECOND + given.now.nanos if given.HasField("now") else None
        # How many nanoseconds ago the cluster was read, if it comes from saved replies.
        self.age = nanoseconds(given.age) if given.HasField("age") else None
        self.unread = list(given.unread)
        # The answers to the desired job's lookups, each under the bytes of its `lookup`.
        self.lookups: dict[bytes, LookupAnswer] | None = None
        if given.HasField("lookups"):
            self.lookups = {one.lookup.SerializeToString(): one for one in given.lookups.answers}
        self.is_private = False  # the caller may not read the cluster
        # Set only if the caller may not read the nodes. It has the running job's constraints.
        self.trusted_tests: frozenset[Test] | None = None

        sent = {field.name for field, _ in given.ListFields()}
        self.has_inventory = bool(sent & {"nodes_json", "namespaces_json", "node_pools_json"})
        self.has_allocations = "allocations_json" in sent
        self.has_versions = "versions_json" in sent
        self.knows_deployment = "deployment_json" in sent
        # Whether everything that takes up room is known, so that a fit can be proved.
        self.is_whole = given.whole_cluster and self.has_allocations

        self.nodes, self.load, _ = inventory or Inventory(Nodes(), Load())
        self.scheduler: records.SchedulerConfig | None = None
        self.preemption: records.Preemption | None = None
        self.acls_disabled = given.acls_disabled
        # These three are keyed by namespace and ID.
        self.priorities: dict[tuple[str, str], int | None] = {}
        self.csi_volumes: dict[tuple[str, str], records.Volume] | None = None
        self.host_volumes: dict[tuple[str, str], records.Volume] | None = None
        self.namespaces: dict[str, records.Namespace] | None = None
        self.node_pools: list[str] | None = None
        self.waiting_jobs: list[records.WaitingJob] = []
        self._by_job: dict[str, list[records.Allocation]] = defaultdict(list)
        self._versions: dict[str, list[tuple[records.VersionHeader, bytes]]] = defaultdict(list)
        self._deployment: records.Deployment | None = None
        self._allocations_json = given.allocations_json
        if any(name.endswith("_json") for name in sent):
            self._decode(given, inventory)
        # An allocation on a node that is not listed shows that the list is only a part.
        self.has_every_node = bool(self.nodes) and self.load.on_node.keys() <= self.nodes.keys()
        # What `remembered` functions have worked out from all this. A fleet's jobs share it.
        self.answers: dict[object, Any] = {}

    def _decode(self, given: Cluster, inventory: Inventory | None) -> None:
        # A plan without a cluster needs no msgspec.
        from meshplan_server.cluster import decoding, records

        def volumes(field: str) -> dict[tuple[str, str], records.Volume] | None:
            found = decoding.listed(given, field, records.Volume)
            by_key = {(volume.namespace or "default", volume.id): volume for volume in found}
            return by_key if getattr(given, field) else None

        nodes = decoding.listed(given, "nodes_json", records.Node)
        allocations = decoding.listed(given, "allocations_json", records.Allocation)
        if inventory:
            allocations += inventory.listed
        else:
            self.nodes, self.load = Nodes(nodes), Load(allocations)
        for allocation in allocations:
            self._by_job[allocation.job_id].append(allocation)
        self._deployment = decoding.deployment(given) if self.knows_deployment else None
        for header, text in decoding.versions(given):
            self._versions[header.id].append((header, text))
        self.scheduler = decoding.scheduler_in(given.scheduler_json)
        self.preemption = self.scheduler.preemption_config
        for job in decoding.listed(given, "jobs_json", records.JobStub):
            self.priorities[job.namespace, job.id] = job.priority
        self.waiting_jobs = decoding.listed(given, "waiting_jobs_json", records.WaitingJob)
        self.csi_volumes, self.host_volumes = volumes("volumes_json"), volumes("host_volumes_json")
        # Every cluster has some of both, so an empty list is one that the token could not read.
        namespaces = decoding.listed(given, "namespaces_json", records.ListedNamespace)
        pools = decoding.listed(given, "node_pools_json", records.Named)
        self.namespaces = {namespace.name: namespace for namespace in namespaces} or None
        self.node_pools = [pool.name for pool in pools] or None

    def for_job(self, given: Cluster) -> ClusterState:
        """This cluster as one job of a fleet sees it. `given` is what came with that job's file.

        Nothing that the fleet shares is decoded again, and `nodes` stays the same object. A file
        that brings nodes of its own is on another cluster.
        """
        own = ClusterState(given)
        state = own if given.nodes_json else copy(self)
        state.unread = [*self.unread, *own.unread]
        state.age = self.age if own.age is None else own.age
        if state is own:
            return state
        state.node_count = own.node_count or self.node_count
        state.job_stopped, state.lookups = own.job_stopped, own.lookups
        state.now = self.now if own.now is None else own.now
        state.knows_deployment, state._deployment = own.knows_deployment, own._deployment
        if own.has_versions:
            state.has_versions, state._versions = True, own._versions
        if own.has_allocations:
            state.has_allocations, state._by_job = True, own._by_job
            state._allocations_json = own._allocations_json
        return state

    def as_private(self, running: Job | None) -> ClusterState:
        """This cluster for a caller who may not read it, and who plans an update of that job."""
        state = copy(self)
        state.is_private = True
        if self.lookups:
            state.lookups = {key: _without_other_names(one) for key, one in self.lookups.items()}
        if self.nodes:
            from meshplan_server.cluster.probing import tests_of  # only nodes need msgspec

            state.trusted_tests = frozenset(tests_of(running) if running else ())
        return state

    def names(self) -> Iterator[str]:
        """The names of its namespaces and pools, of what is looked up, and of what is unread."""
        yield from (one.lookup.path for one in (self.lookups or {}).values())
        yield from (*(self.namespaces or ()), *(self.node_pools or ()))
        yield from (name for one in self.unread for name in one.names)

    def deployment_of(self, job: Job) -> records.Deployment | None:
        """The job's latest deployment. Raises InvalidInputError if it is another job's."""
        found = self._deployment
        if found and not (found.job_id in (job.id, "") and found.namespace in (job.namespace, "")):
            cause = f"deployment_json: it is not a deployment of job {quote(job.id)}"
            raise bad_input("cluster", "invalid-cluster", cause, "send the job's own, or none")
        return found

    def versions_of(self, job: Job) -> dict[int, bytes]:
        """The JSON text of each given version of the job, by its number."""
        return {header.version: text for header, text in self.history_of(job)}

    def history_of(self, job: Job) -> list[tuple[records.VersionHeader, bytes]]:
        given = self._versions.get(job.id, ())
        return [(header, text) for header, text in given if header.namespace in (job.namespace, "")]

    def job_inside(self, allocation: records.Allocation) -> bytes:
        """The JSON text of a full allocation's own copy of its job. An inventory has none."""
        return bytes(self._jobs_inside.get(allocation.id, b""))

    @cached_property
    def _jobs_inside(self) -> dict[str, Any]:
        """These are long and seldom needed, so they are not kept in the records."""
        from meshplan_server.cluster import decoding

        return decoding.jobs_inside(self._allocations_json)

    def allocations(self) -> list[records.Allocation]:
        return [allocation for of_job in self._by_job.values() for allocation in of_job]

    def allocations_by_group(self, job: Job) -> dict[str, list[records.Allocation]]:
        """The job's allocations in the order given, with those that have stopped."""
        groups, namespaces = defaultdict(list), (job.namespace, "")
        for allocation in self._by_job.get(job.id, ()):
            if allocation.namespace in namespaces:
                groups[allocation.task_group].append(allocation)
        return groups


def _without_other_names(answer: LookupAnswer) -> LookupAnswer:
    """The answer without the names that its lookup does not give."""
    kept = copy(answer)
    kept.nearest = kept.role = kept.why_denied = ""
    return kept
