"""Which nodes leave the cluster, and how."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from meshplan_server.cluster import ClusterState
from meshplan_server.cluster.records import DrainStrategy


class NodeChange(NamedTuple):
    """The nodes are known by their IDs."""

    drained: frozenset[str] = frozenset()
    lost: frozenset[str] = frozenset()
    ignore_system: bool = False
    # The drains that are under way. Their allocations want room too, but no group is listed for
    # having one there.
    earlier_drains: Mapping[str, DrainStrategy] = {}

    @property
    def named(self) -> frozenset[str]:
        return self.drained | self.lost

    def drain_of(self, node_id: str) -> DrainStrategy | None:
        if node_id in self.drained:
            return DrainStrategy(ignore_system_jobs=self.ignore_system)
        return None if node_id in self.lost else self.earlier_drains.get(node_id)

    def on(self, cluster: ClusterState) -> Self:
        """The same change, beside the drains that are under way on the cluster."""
        draining = (node for node in cluster.nodes.values() if node.availability == "draining")
        drains = {node.id: node.drain_strategy or DrainStrategy() for node in draining}
        return self._replace(earlier_drains=drains)
