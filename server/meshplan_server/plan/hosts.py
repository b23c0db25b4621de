"""Whether each node can keep running a group of the desired job, and take new allocations."""

from collections.abc import Iterable
from typing import NamedTuple

from meshplan.v1.job_pb2 import Job
from meshplan_server.cluster import ClusterState
from meshplan_server.cluster.node_filter import NodeFilter
from meshplan_server.cluster.refusals import Refusal
from meshplan_server.nomad.target import Target
from meshplan_server.plan.group_version import GroupVersion


class Host(NamedTuple):
    """What the reconciler knows of one node, with regard to one group."""

    status: str = "ready"  # as in Node.availability
    excluded_by: frozenset[str] = frozenset()  # "datacenters", "node_pool", both or neither
    unmet: Refusal | None = None  # why the node certainly does not qualify for the group
    assumed_in_reach: bool = False  # it is only assumed that `excluded_by` is empty
    assumed_feasible: bool = True  # it is only assumed that nothing is `unmet`

    @property
    def is_out_of_touch(self) -> bool:
        return self.status in ("down", "disconnected")

    @property
    def qualifies(self) -> bool:
        return not self.excluded_by and not self.unmet

    @property
    def takes_allocations(self) -> bool:
        return self.status == "ready" and self.qualifies


class Hosts:
    def __init__(
        self, current: Job | None, desired: Job, cluster: ClusterState, target: Target
    ) -> None:
        self._cluster = cluster
        self._old_filter = NodeFilter(current, target) if current else None
        self._new_filter = NodeFilter(desired, target)
        # This stands for any node on which the current job runs and whose record is not given.
        self.unlisted = Host()
        if self._old_filter:
            excluded_by = frozenset(self._new_filter.disjoint_from(self._old_filter))
            is_assumed = not excluded_by and not self._new_filter.covers(self._old_filter)
            self.unlisted = Host(excluded_by=excluded_by, assumed_in_reach=is_assumed)

    def listed(self, side: GroupVersion, node_ids: Iterable[str]) -> dict[str, Host]:
        """Judges those of the nodes whose records are given. The result is keyed by their IDs."""
        if not (nodes := self._cluster.nodes):
            return {}
        # A plan without a cluster needs no msgspec.
        from meshplan_server.cluster.qualification import Qualification

        qualification = Qualification(self._cluster, side.job, side.at, side.target)
        hosts = {}
        for node in filter(None, map(nodes.get, node_ids)):
            refusal = qualification.of_node_alone(node)
            hosts[node.id] = Host(
                status=node.availability,
                excluded_by=frozenset(self._new_filter.excludes(node)),
                unmet=refusal if refusal and refusal.is_certain else None,
                assumed_feasible=refusal is not None and not refusal.is_certain,
            )
        return hosts

    def is_newly_in_reach(self, node_id: str) -> bool:
        """Whether the current job, if there is one, could not use the node's datacenter or pool."""
        node = self._cluster.nodes[node_id]
        return not self._old_filter or bool(self._old_filter.excludes(node))
