"""Which nodes leave the cluster, and how."""

from typing import NamedTuple, Self

from meshplan_server.cluster.inventory import Nodes


class NodeChange(NamedTuple):
    """The nodes are known by their IDs."""

    drained: frozenset[str] = frozenset()
    lost: frozenset[str] = frozenset()
    ignore_system: bool = False
    # Their allocations want room too, but no group is listed for having one there.
    draining_already: frozenset[str] = frozenset()

    @property
    def named(self) -> frozenset[str]:
        return self.drained | self.lost

    def drains(self, node_id: str) -> bool:
        is_draining = node_id in self.drained or node_id in self.draining_already
        return is_draining and node_id not in self.lost

    def among(self, nodes: Nodes) -> Self:
        """The same change, with the drains that are under way on these nodes."""
        draining = (node.id for node in nodes.values() if node.availability == "draining")
        return self._replace(draining_already=frozenset(draining))
