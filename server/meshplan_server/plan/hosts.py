"""Whether each node can keep running a group of the desired job, and take new allocations."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from meshplan.v1.job_pb2 import Job
from meshplan_server.cluster import ClusterState, Node
from meshplan_server.cluster.node_filter import NodeFilter
from meshplan_server.cluster.refusals import Refusal
from meshplan_server.nomad.target import Target
from meshplan_server.plan.group_version import GroupVersion

if TYPE_CHECKING:
    from meshplan_server.cluster.qualification import Qualification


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

    def listed(self, side: GroupVersion) -> Mapping[str, Host]:
        """The nodes whose records are given, by their IDs."""
        if not self._cluster.nodes:
            return {}
        # A plan without a cluster needs no msgspec.
        from meshplan_server.cluster.qualification import Qualification

        qualification = Qualification(self._cluster, side.job, side.at, side.target)
        return _ListedHosts(self._cluster.nodes, self._new_filter, qualification)

    def is_newly_in_reach(self, node_id: str) -> bool:
        """Whether the current job, if there is one, could not use the node's datacenter or pool."""
        node = self._cluster.nodes[node_id]
        return not self._old_filter or bool(self._old_filter.excludes(node))


class _ListedHosts(Mapping[str, Host]):
    """A node is judged when it is first asked for, since most jobs run on few of them."""

    def __init__(
        self, nodes: dict[str, Node], node_filter: NodeFilter, qualification: Qualification
    ) -> None:
        self._nodes, self._filter, self._qualification = nodes, node_filter, qualification
        self._judged: dict[str, Host] = {}
        self._distinct: dict[Host, Host] = {}  # equal hosts are one object, which `id` tells apart

    def __getitem__(self, node_id: str) -> Host:
        if node_id not in self._judged:
            node = self._nodes[node_id]
            refusal = self._qualification.of_node_alone(node)
            host = Host(
                status=node.availability,
                excluded_by=frozenset(self._filter.excludes(node)),
                unmet=refusal if refusal and refusal.is_certain else None,
                assumed_feasible=refusal is not None and not refusal.is_certain,
            )
            self._judged[node_id] = self._distinct.setdefault(host, host)
        return self._judged[node_id]

    def get(self, node_id: str, default: Any = None) -> Any:
        """This is Mapping's `get`, made faster because it is called for every allocation."""
        return self._judged.get(node_id) or (self[node_id] if node_id in self._nodes else default)

    def __iter__(self) -> Iterator[str]:
        return iter(self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)
