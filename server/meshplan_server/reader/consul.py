"""Reads what Consul holds: one agent's view, or a datacenter's catalog and config entries."""

from typing import TypeVar

from meshplan.v1.audit_pb2 import ConsulState
from meshplan.v1.unread_pb2 import UNREAD_CAUSE_REFUSED
from meshplan_server.audit import records
from meshplan_server.audit.consul_state import GATEWAY_ENTRIES
from meshplan_server.cluster.records import Record
from meshplan_server.cluster.requests import CONSUL_NODES, READ_CATALOG, READ_SERVICES, Request
from meshplan_server.cluster.shapes import Shape, or_null
from meshplan_server.reader.api import Api, as_json
from meshplan_server.reader.errors import NotFoundError, UnreadError
from meshplan_server.reader.phrases import Phrase

_Result = TypeVar("_Result")


class _AgentConfig(Record):
    node_name: str
    datacenter: str


class _Agent(Record):
    config: _AgentConfig


_AGENT = Request("/v1/agent/self", Shape(_Agent), 'agent_prefix "" { policy = "read" }')
_AGENT_SERVICES = Request("/v1/agent/services", records.SERVICES, READ_SERVICES)
_AGENT_CHECKS = Request("/v1/agent/checks", records.AGENT_CHECKS, READ_CATALOG)
_NODE = Request("/v1/catalog/node-services/{}", or_null(records.CatalogNode), READ_CATALOG)
_CHECKS = Request("/v1/health/state/any", records.CATALOG_CHECKS, READ_CATALOG)
_ENTRIES = Request("/v1/config/{}", records.CONFIG_ENTRIES, READ_SERVICES)


class Consul:
    """One reading of Consul. `state` fills up as its parts are read."""

    def __init__(
        self, api: Api, datacenter: str = "", namespace: str = "", partition: str = ""
    ) -> None:
        namespace = namespace or api.settings.environ.get("CONSUL_NAMESPACE", "")
        partition = partition or api.settings.environ.get("CONSUL_PARTITION", "")
        self._api, self.has_answered = api, False
        self._is_anonymous = api.is_replaying or not api.endpoint.has_token
        self._scope = {"dc": datacenter, "ns": namespace, "partition": partition}
        self.state = ConsulState(
            datacenter=datacenter,
            namespace=namespace,
            partition=partition,
            address="" if api.is_replaying else api.endpoint.url,
        )

    def read(self, request: Request[_Result], name: str = "", **query: str) -> _Result:
        value, response = self._api.get(request, name, **self._scope | query)
        headers, self.has_answered = response.headers, True
        # Consul does not tell a caller with no token that it has filtered the answer.
        if headers.get("X-Consul-Results-Filtered-By-ACLs") == "true" or (
            headers.get("X-Consul-Default-ACL-Policy") == "deny" and self._is_anonymous
        ):
            self.state.filtered = True
        return value

    def read_services(self, *, of_agent: bool) -> None:
        if of_agent:
            self.state.services_json = as_json(self.read(_AGENT_SERVICES))
            self._read_agents_name()
            return
        nodes = self.read(CONSUL_NODES, ns="")
        held = self._api.each("Consul's nodes", lambda stub: self.read(_NODE, stub.node), nodes)
        self.state.catalog_json = as_json(held)
        if nodes and not self.state.datacenter:
            self.state.datacenter = nodes[0].datacenter

    def read_checks(self) -> None:
        """Reads the checks of the services that have been read."""
        if self.state.catalog_json:
            self.state.checks_json = as_json(self.read(_CHECKS))
            return
        checks = self.read(_AGENT_CHECKS)
        self.state.checks_json = as_json(checks)
        if not self.state.node_name:
            self.state.node_name = next((check.node for check in checks.values()), "")

    def read_gateway_entries(self) -> set[str]:
        """Reads the config entries of gateways, and returns their names."""
        entries: list[records.GatewayEntry] = []
        for kind in GATEWAY_ENTRIES:
            try:
                entries += self.read(_ENTRIES, kind)
            except UnreadError as error:
                # A Consul from before gateways holds none.
                if Phrase.UNKNOWN_KIND not in error.answer:
                    raise
        self.state.config_entries_json = as_json(entries)
        return {entry.name for entry in entries}

    def _read_agents_name(self) -> None:
        try:
            config = self._api.get(_AGENT).value.config
        except UnreadError as error:
            if error.is_outage and not isinstance(error, NotFoundError):
                raise
            # The audit then says what it takes the agent to serve. An old Consul gives no other
            # sign that it hides things from a caller with no token.
            self.state.filtered |= error.cause == UNREAD_CAUSE_REFUSED and self._is_anonymous
        else:
            self.state.node_name, self.state.datacenter = config.node_name, config.datacenter
