"""Reads a request's ConsulState, and sorts Nomad's registrations by allocation."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from meshplan.v1.audit_pb2 import ConsulState
from meshplan_server.audit import records
from meshplan_server.audit.records import SERVICE_PREFIX, GatewayEntry, HeldCheck, HeldService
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
    services: dict[str, HeldService] = field(default_factory=dict)
    checks: dict[str, list[HeldCheck]] = field(default_factory=dict)  # by their service's ID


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
        self.config_entries: list[GatewayEntry] = []
        self._live_agents: set[str] = set()
        self._allocation_ids = allocation_ids
        self._id_lengths = sorted({len(id_) for id_ in allocation_ids}, reverse=True)

        agent = state.node_name
        if services:
            self._add_node(agent, parsed(records.SERVICES, services, "services_json").values())
        for node in filter(None, parsed(records.CATALOG, catalog or "[]", "catalog_json")):
            held = node.services or []
            if node.node:
                self._add_node(node.node.node, held.values() if isinstance(held, dict) else held)
        if checks and catalog:
            for check in parsed(records.CATALOG_CHECKS, checks, "checks_json"):
                self._add_check(check.node, check)
        elif checks:
            for check in parsed(records.AGENT_CHECKS, checks, "checks_json").values():
                self._add_check(agent, check)
        if entries:
            listed = parsed(records.CONFIG_ENTRIES, entries, "config_entries_json")
            self.config_entries = [entry for entry in listed if entry.kind in GATEWAY_ENTRIES]

    def agent_is_gone(self, node: str) -> bool:
        return self.is_catalog and self.has_checks and node not in self._live_agents

    def _add_node(self, node: str, services: Iterable[HeldService]) -> None:
        self.nodes.add(node)
        for service in services:
            _refuse_deep_settings(service)
            if service.kind in GATEWAY_ENTRIES:
                self.running_gateways.add(f"{service.kind}/{service.service}")
            if service.id.startswith(SERVICE_PREFIX):
                self._registrations_of(node, service.id).services[service.id] = service
            else:
                self.not_nomads.append(service.id)

    def _add_check(self, node: str, check: HeldCheck) -> None:
        owner = check.service_id
        if check.check_id == "serfHealth" and check.status == "passing":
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


def _refuse_deep_settings(service: HeldService) -> None:
    if not (proxy := service.proxy):
        return
    level: list[Any] = [proxy.config, *(upstream.config for upstream in proxy.upstreams or ())]
    for _ in range(MAX_DEPTH):
        nested = [item for item in level if isinstance(item, dict | list)]
        if not nested:
            return
        level = [v for item in nested for v in (item.values() if isinstance(item, dict) else item)]
    cause = f"a proxy's Config is nested more than {MAX_DEPTH} deep"
    raise bad_input("consul", "invalid-consul", cause, "send it as Consul's API returns it")


def parsed(shape: Shape[_Parsed], text: str, name: str, *, source: str = "Consul") -> _Parsed:
    """Decodes the request's field `name`. Raises InvalidInputError."""
    try:
        return shape.decode(text)
    except DECODING_ERRORS as error:
        place = ("consul", "invalid-consul") if source == "Consul" else (name, "invalid-cluster")
        fix = f"send it as {source}'s API returns it"
        raise bad_input(*place, problem_in(name, error), fix) from None
