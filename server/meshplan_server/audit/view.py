"""Works out which Consul node serves each Nomad node, and so what the given state can show."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from meshplan.v1.audit_pb2 import ConsulState
from meshplan_server.audit.holdings import Holdings
from meshplan_server.cluster import Allocation, Node


class View:
    def __init__(
        self,
        state: ConsulState,
        holdings: Holdings,
        allocations: Mapping[str, Allocation],
        nodes: Mapping[str, Node],
    ) -> None:
        self._state, self._holdings, self._nodes = state, holdings, nodes
        self._spelling = {name.lower(): name for name in holdings.nodes}
        seen_on: dict[str, list[str]] = defaultdict(list)
        for id_, on_nodes in holdings.by_allocation.items():
            if id_ in allocations:
                seen_on[allocations[id_]["NodeID"]] += on_nodes
        self._seen_on = seen_on
        node_ids = {allocation["NodeID"] for allocation in allocations.values()} | nodes.keys()
        self.is_guessed = holdings.has_services and not (holdings.is_catalog or state.node_name)
        self.may_hide_services = state.filtered
        self._alone = len(node_ids) == 1
        # A Consul node, or else the code of the reason why there is none.
        self.places = {node_id: self._place(node_id) for node_id in node_ids}
        self.own_nodes = {node for node, _ in self.places.values() if node is not None}

    def covers(self, namespace: str, partition: str = "") -> bool:
        """Whether that part of Consul was read."""
        state = self._state
        if partition and partition != (state.partition or "default"):
            return False
        return (state.namespace or "default") in ("*", namespace or "default")

    def _place(self, node_id: str) -> tuple[str | None, str]:
        state, node = self._state, self._nodes.get(node_id)
        attributes = (node.get("Attributes") if node else None) or {}
        for read, own in (
            (state.datacenter, attributes.get("consul.datacenter")),
            (state.partition, attributes.get("consul.partition")),
        ):
            if read and own and read.lower() != own.lower():
                return None, "other-datacenter"
        seen_on, name = self._seen_on.get(node_id), attributes.get("unique.consul.name")
        if self.is_guessed:
            return ("", "") if seen_on or self._alone else (None, "agent-not-named")
        if name and name.lower() in self._spelling:
            return self._spelling[name.lower()], ""
        if seen_on:
            return max(dict.fromkeys(seen_on), key=seen_on.count), ""
        if self._holdings.is_catalog:
            return None, "node-not-in-catalog" if name else "node-not-matched"
        return None, "other-agent" if name else "node-not-matched"
