"""Reads a request's ConsulState, and sorts Nomad's registrations by allocation."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from meshplan.v1.audit_pb2 import ConsulState
from meshplan_server.audit import replies
from meshplan_server.audit.replies import SERVICE_PREFIX, CheckReply, ConfigEntryReply, ServiceReply
from meshplan_server.base.problems import bad_input
from meshplan_server.cluster.decoding import problem_in
from meshplan_server.cluster.shapes import DECODING_ERRORS, Shape
from meshplan_server.schema.values import MAX_DEPTH

_Parsed = TypeVar("_Parsed")

CHECK_PREFIX = "_nomad-check-"
GATEWAY_ENTRIES = ("ingress-gateway", "terminating-gateway")
_UUID_LENGTH = 36


@dataclass(slots=True)
class AllocRegistrations:
    """What one Consul node holds for one allocation."""

    node: str
    allocation_id: str
    services: dict[str, ServiceReply] = field(default_factory=dict)
    checks: dict[str, list[CheckReply]] = field(default_factory=dict)  # by their service's ID


class ConsulRegistrations:
    def __init__(
        self, state: ConsulState, allocation_ids: Collection[str], *, is_optional: bool
    ) -> None:
        services, catalog = state.services_json, state.catalog_json
        checks, entries = state.checks_json, state.config_entries_json
        self.is_catalog, self.has_services = bool(catalog), bool(services or catalog)
        self.has_checks, self.has_config_entries = bool(checks), bool(entries)
        if services and catalog:
            raise bad_input(
                "consul", "invalid-consul", "give services_json or catalog_json, not both"
            )
        if not self.has_services and (checks or not (entries or is_optional)):
            cause = "the request has none of Consul's services, so there is nothing to audit"
            raise bad_input("consul", "invalid-consul", cause, "set services_json or catalog_json")

        self.nodes: set[str] = set()
        self.by_allocation: dict[str, dict[str, AllocRegistrations]] = defaultdict(dict)
        self.not_nomads: list[str] = []
        self.running_gateways: set[str] = set()  # as the IDs of their config entries
        self.config_entries: list[ConfigEntryReply] = []
        self._live_agents: set[str] = set()
        self._allocation_ids = allocation_ids
        self._id_lengths = sorted({len(id_) for id_ in allocation_ids}, reverse=True)

        agent = state.node_name
        if services:
            self._add_node(agent, _parsed(replies.SERVICES, services, "services_json").values())
        for node in filter(None, _parsed(replies.CATALOG, catalog or "[]", "catalog_json")):
            held = node["Services"] or []
            if node["Node"]:
                self._add_node(
                    node["Node"]["Node"], held.values() if isinstance(held, dict) else held
                )
        if checks and catalog:
            for check in _parsed(replies.CATALOG_CHECKS, checks, "checks_json"):
                self._add_check(check.get("Node", ""), check)
        elif checks:
            for check in _parsed(replies.AGENT_CHECKS, checks, "checks_json").values():
                self._add_check(agent, check)
        if entries:
            listed = _parsed(replies.CONFIG_ENTRIES, entries, "config_entries_json")
            self.config_entries = [entry for entry in listed if entry["Kind"] in GATEWAY_ENTRIES]

    def agent_is_gone(self, node: str) -> bool:
        return self.is_catalog and self.has_checks and node not in self._live_agents

    def _add_node(self, node: str, services: Iterable[ServiceReply]) -> None:
        self.nodes.add(node)
        for service in services:
            _refuse_deep_settings(service)
            if (kind := service.get("Kind")) in GATEWAY_ENTRIES:
                self.running_gateways.add(f"{kind}/{service['Service']}")
            if service["ID"].startswith(SERVICE_PREFIX):
                self._registrations_of(node, service["ID"]).services[service["ID"]] = service
            else:
                self.not_nomads.append(service["ID"])

    def _add_check(self, node: str, check: CheckReply) -> None:
        owner = check.get("ServiceID", "")
        if check["CheckID"] == "serfHealth" and check.get("Status") == "passing":
            self._live_agents.add(node)
        elif owner.startswith(SERVICE_PREFIX) and node in self.nodes:
            self._registrations_of(node, owner).checks.setdefault(owner, []).append(check)

    def _registrations_of(self, node: str, service_id: str) -> AllocRegistrations:
        rest = service_id.removeprefix(SERVICE_PREFIX)
        starts = (rest[:n] for n in self._id_lengths if rest[n : n + 1] == "-")
        id_ = next((one for one in starts if one in self._allocation_ids), rest[:_UUID_LENGTH])
        on_nodes = self.by_allocation[id_]
        if node not in on_nodes:
            on_nodes[node] = AllocRegistrations(node, id_)
        return on_nodes[node]


def _refuse_deep_settings(service: ServiceReply) -> None:
    proxy = service.get("Proxy") or {}
    level: list[Any] = [proxy.get("Config")]
    level += [upstream.get("Config") for upstream in proxy.get("Upstreams") or ()]
    for _ in range(MAX_DEPTH):
        nested = [item for item in level if isinstance(item, dict | list)]
        if not nested:
            return
        level = [v for item in nested for v in (item.values() if isinstance(item, dict) else item)]
    cause = f"a proxy's Config is nested more than {MAX_DEPTH} deep"
    raise bad_input("consul", "invalid-consul", cause, "send it as Consul's API returns it")


def _parsed(shape: Shape[_Parsed], text: str, name: str) -> _Parsed:
    try:
        return shape.decode(text)
    except DECODING_ERRORS as error:
        fix = "send it as Consul's API returns it"
        raise bad_input("consul", "invalid-consul", problem_in(name, error), fix) from None
