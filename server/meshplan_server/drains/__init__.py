"""PlanNodes: what becomes of the allocations on nodes that are drained or lost."""

from meshplan_server.drains.run import plan_nodes

__all__ = ["plan_nodes"]
