"""What a caller knows of the cluster: its nodes, what runs on them, and the past of each job."""

from typing import TYPE_CHECKING, TypeAlias

from meshplan_server.cluster.state import ClusterState

if TYPE_CHECKING:
    from meshplan_server.cluster import records

# These names are for annotations. They spare a plan without a cluster the import of msgspec.
Allocation: TypeAlias = "records.Allocation"
Node: TypeAlias = "records.Node"

__all__ = ["Allocation", "ClusterState", "Node"]
