"""Reads what Consul holds: one agent's view, or a datacenter's catalog and config entries."""

from typing import Any, NotRequired, TypeVar

from typing_extensions import TypedDict

from meshplan.v1.audit_pb2 import ConsulState
from meshplan_cli.live.api import Api, RefusedError, UnavailableError, segment
from meshplan_cli.live.nomad import as_json
from meshplan_cli.live.phrases import Phrase
from meshplan_server.api.auditing import GATEWAY_ENTRIES, PlannedEntry, replies
from meshplan_server.api.nomad_replies import Shape

_Result = TypeVar("_Result")

_READ_SERVICES = 'service_prefix "" { policy = "read" }'
_READ_CATALOG = f'node_prefix "" {{ policy = "read" }} and {_READ_SERVICES}'


class _AgentConfig(TypedDict):
    NodeName: str
    Datacenter: str


class _Agent(TypedDict):
    Config: _AgentConfig


class _NodeStub(TypedDict):
    Node: str
    Datacenter: NotRequired[str]


class _Intention(TypedDict):
    SourceNS: str
    SourceName: str
    DestinationNS: str
    DestinationName: str
    Action: str


_ENTRIES: Shape[list[dict[str, Any]] | None] = Shape(
    list[dict[str, Any]] | None, list[PlannedEntry], list[replies.ConfigEntryReply]
)
_INTENTIONS = Shape(list[_Intention])
_AGENT, _NODES = Shape(_Agent), Shape(list[_NodeStub])
_NODE: Shape[replies.CatalogNodeReply | None] = Shape(replies.CatalogNodeReply | None)


class Consul:
    """One reading. `state` fills up as its parts are read."""

    def __init__(self, api: Api, datacenter: str, namespace: str, partition: str) -> None:
        self._api, self._datacenter = api, datacenter
        self._is_anonymous = api.is_replaying or not api.endpoint.has_token
        self._scope = {"ns": namespace, "partition": partition}
        self.state = ConsulState(
            datacenter=datacenter,
            namespace=namespace,
            partition=partition,
            address="" if api.is_replaying else api.endpoint.url,
        )
        self.config_entry_names: set[str] = set()

    def read_agent_services(self) -> None:
        services = self._read("/v1/agent/services", replies.SERVICES, _READ_SERVICES)
        self.state.services_json = as_json(services)
        try:
            response = self._api.get("/v1/agent/self", {}, 'agent_prefix "" { policy = "read" }')
        except UnavailableError as error:
            # The audit then says what it takes the agent to serve. An old Consul gives no other
            # sign that it hides things from a caller with no token.
            self.state.filtered |= isinstance(error, RefusedError) and self._is_anonymous
        else:
            config = self._api.decode(response, _AGENT)["Config"]
            self.state.node_name, self.state.datacenter = config["NodeName"], config["Datacenter"]

    def read_agent_checks(self) -> None:
        checks = self._read("/v1/agent/checks", replies.AGENT_CHECKS, _READ_CATALOG)
        self.state.checks_json = as_json(checks)
        if not self.state.node_name:
            self.state.node_name = next((check.get("Node", "") for check in checks.values()), "")

    def read_catalog_services(self) -> None:
        def read_node(node: _NodeStub) -> replies.CatalogNodeReply | None:
            return self._read(
                f"/v1/catalog/node-services/{segment(node['Node'])}", _NODE, _READ_CATALOG
            )

        nodes = self._read("/v1/catalog/nodes", _NODES, _READ_CATALOG, ns="")
        self.state.catalog_json = as_json(self._api.each("Consul's nodes", read_node, nodes))
        if nodes and not self.state.datacenter:
            self.state.datacenter = nodes[0].get("Datacenter", "")

    def read_catalog_checks(self) -> None:
        checks = self._read("/v1/health/state/any", replies.CATALOG_CHECKS, _READ_CATALOG)
        self.state.checks_json = as_json(checks)

    def read_config_entries(self) -> None:
        entries: list[replies.ConfigEntryReply] = []
        for kind in GATEWAY_ENTRIES:
            try:
                entries += self._read(f"/v1/config/{kind}", replies.CONFIG_ENTRIES, _READ_SERVICES)
            except UnavailableError as error:
                # A Consul from before gateways holds none.
                if Phrase.UNKNOWN_KIND not in error.answer:
                    raise
        self.state.config_entries_json = as_json(entries)
        self.config_entry_names = {entry["Name"] for entry in entries}

    def config_entries_of(self, kind: str) -> list[dict[str, Any]]:
        """Whole, as Consul gives them."""
        try:
            return self._read(f"/v1/config/{kind}", _ENTRIES, _READ_SERVICES) or []
        except UnavailableError as error:
            if Phrase.UNKNOWN_KIND not in error.answer:
                raise
        return self._intentions_as_entries() if kind == "service-intentions" else []

    def _intentions_as_entries(self) -> list[dict[str, Any]]:
        """Before 1.9, Consul keeps intentions apart from its config entries."""
        sources: dict[tuple[str, str], list[dict[str, str]]] = {}
        for one in self._read("/v1/connect/intentions", _INTENTIONS, _READ_SERVICES):
            sources.setdefault((one["DestinationNS"], one["DestinationName"]), []).append(
                {"Namespace": one["SourceNS"], "Name": one["SourceName"], "Action": one["Action"]}
            )
        return [
            {"Kind": "service-intentions", "Namespace": namespace, "Name": name, "Sources": own}
            for (namespace, name), own in sources.items()
        ]

    def _read(self, path: str, shape: Shape[_Result], needs: str, **query: str) -> _Result:
        response = self._api.get(path, {"dc": self._datacenter, **self._scope, **query}, needs)
        headers = response.headers
        # Consul does not tell a caller with no token that it has filtered the answer.
        if headers.get("X-Consul-Results-Filtered-By-ACLs") == "true" or (
            headers.get("X-Consul-Default-ACL-Policy") == "deny" and self._is_anonymous
        ):
            self.state.filtered = True
        return self._api.decode(response, shape)
