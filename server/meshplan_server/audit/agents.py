"""Works out which Consul node serves each Nomad node, and so what the given state can show."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from meshplan.v1.audit_pb2 import ConsulState
from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING, Diagnostic
from meshplan_server.audit.consul_state import ConsulRegistrations
from meshplan_server.base.text import quote
from meshplan_server.cluster import Allocation, Node
from meshplan_server.findings.catalog import SHARED_CONSUL_AGENT


class Agents:
    def __init__(
        self,
        state: ConsulState,
        in_consul: ConsulRegistrations,
        allocations: Mapping[str, Allocation],
        nodes: Mapping[str, Node],
    ) -> None:
        self._state, self._in_consul, self._nodes = state, in_consul, nodes
        self._spelling = {name.lower(): name for name in in_consul.nodes}
        self._named = {self._agent_name(node_id) for node_id in nodes} - {""}
        # Where each Nomad node's services are seen, unless another node names that agent.
        self._seen_on: dict[str, list[str]] = defaultdict(list)
        for id_, on_nodes in in_consul.by_allocation.items():
            if id_ in allocations:
                unclaimed = [node for node in on_nodes if node.lower() not in self._named]
                self._seen_on[allocations[id_].node_id] += unclaimed
        node_ids = {allocation.node_id for allocation in allocations.values()} | nodes.keys()
        self._alone = len(node_ids) == 1

        self.is_guessed = in_consul.has_services and not (in_consul.is_catalog or state.node_name)
        self.may_hide_services = state.filtered
        # A Consul node, or else the code of the reason why there is none.
        self.places = {node_id: self._place(node_id) for node_id in node_ids}
        self.own_nodes = {node for node, _ in self.places.values() if node is not None}
        self.knows_every_node = bool(nodes) and all(
            place is not None or self._attributes(node_id)
            for node_id, (place, _) in self.places.items()
        )
        self._shared = self._shared_agents()
        self._shared_in_view = {
            self.places[node.id][0] for clients in self._shared for node in clients
        }

    def is_shared(self, consul_node: str) -> bool:
        return consul_node in self._shared_in_view

    def warnings(self) -> Iterator[Diagnostic]:
        for clients in self._shared:
            names = " and ".join(sorted(quote(one.name or one.id) for one in clients))
            agent = quote(self._attributes(clients[0].id)["unique.consul.name"])
            yield Diagnostic(
                severity=SEVERITY_WARNING,
                code=SHARED_CONSUL_AGENT,
                message=(
                    f"Nomad clients {names} share Consul agent {agent}, and remove each other's"
                    " services"
                ),
                fix="give each Nomad client a Consul agent of its own",
            )

    def _shared_agents(self) -> list[list[Node]]:
        """The ready nodes that share each agent. A down node may be an earlier life of one."""
        clients: dict[tuple[str, ...], list[Node]] = defaultdict(list)
        for id_, node in self._nodes.items():
            if (name := self._agent_name(id_)) and (node.status or "ready") == "ready":
                own = self._attributes(id_)
                where = own.get("consul.datacenter", ""), own.get("consul.partition", "")
                clients[name, *where].append(node)
        return [nodes for _, nodes in sorted(clients.items()) if len(nodes) > 1]

    def covers(self, namespace: str, partition: str = "") -> bool:
        """Whether that part of Consul was read."""
        state = self._state
        if partition and partition != (state.partition or "default"):
            return False
        return (state.namespace or "default") in ("*", namespace or "default")

    def _place(self, node_id: str) -> tuple[str | None, str]:
        state, in_consul, attributes = self._state, self._in_consul, self._attributes(node_id)
        for read, own in (
            (state.datacenter, attributes.get("consul.datacenter")),
            (state.partition, attributes.get("consul.partition")),
        ):
            if read and own and read.lower() != own.lower():
                return None, "other-datacenter"
        seen_on, name = self._seen_on[node_id], self._agent_name(node_id)
        if self.is_guessed:
            return ("", "") if seen_on or self._alone else (None, "agent-not-named")
        # A node's attribute can outlast the renaming of its agent, so a live agent comes first.
        candidates = [self._spelling[name]] if name in self._spelling else []
        candidates += [node for node, _ in Counter(seen_on).most_common()]
        if candidates:
            return min(candidates, key=in_consul.agent_is_gone), ""
        if not name:
            return None, "node-not-matched"
        return None, "node-not-in-catalog" if in_consul.is_catalog else "other-agent"

    def _attributes(self, node_id: str) -> dict[str, str]:
        node = self._nodes.get(node_id)
        return (node.attributes if node else None) or {}

    def _agent_name(self, node_id: str) -> str:
        return self._attributes(node_id).get("unique.consul.name", "").lower()
