"""What a caller knows of the cluster: a job's allocations, and their nodes."""

from meshplan_server.cluster.state import Allocation, ClusterState, Node

__all__ = ["Allocation", "ClusterState", "Node"]
