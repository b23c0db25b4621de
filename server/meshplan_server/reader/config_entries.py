"""Reads the config entries of Consul that a plan weighs."""

from dataclasses import replace
from typing import Any

import msgspec

from meshplan.v1.consul_pb2 import ConsulKnowledge
from meshplan.v1.unread_pb2 import FACT_CONFIG_ENTRIES, UNREAD_CAUSE_HIDDEN
from meshplan_server.audit.records import GATEWAY_ENTRY_LIST
from meshplan_server.callers.entry_kinds import KINDS
from meshplan_server.callers.replies import PlannedEntry
from meshplan_server.cluster import requests
from meshplan_server.cluster.records import Record
from meshplan_server.cluster.requests import Request
from meshplan_server.cluster.shapes import Shape, or_null
from meshplan_server.reader.api import Api, as_json
from meshplan_server.reader.consul import Consul
from meshplan_server.reader.errors import UnreadError, UnreadLog
from meshplan_server.reader.intentions import read_default_policy
from meshplan_server.reader.phrases import Phrase


class _Intention(Record):
    source_namespace: str = msgspec.field(name="SourceNS")
    source_name: str
    destination_namespace: str = msgspec.field(name="DestinationNS")
    destination_name: str
    action: str


# An audit reads the entries of gateways too, and both commands save them in the same file.
_SHAPE = or_null(list[dict[str, Any]], list[PlannedEntry], GATEWAY_ENTRY_LIST)
_ENTRIES = replace(requests.CONFIG_ENTRIES, shape=_SHAPE)
_INTENTIONS = Request("/v1/connect/intentions", Shape(list[_Intention]), requests.READ_SERVICES)


def read_config_entries(api: Api, log: UnreadLog) -> ConsulKnowledge:
    """The entries, and the default policy for intentions that goes with them."""
    known, has_answered = ConsulKnowledge(), False
    for kind in KINDS:
        consul = Consul(api)  # a token may be blind to one kind and not to the others
        with log.noting(FACT_CONFIG_ENTRIES, kind):
            if entries := _entries_of(consul, kind):
                known.live_entries.add(name="in Consul", text=as_json(entries))
            if consul.state.filtered:
                raise UnreadError("Consul's ACLs filtered an answer", UNREAD_CAUSE_HIDDEN)
        has_answered |= consul.has_answered
    if has_answered:
        read_default_policy(api, known.intention_answers, log)
    return known


def _entries_of(consul: Consul, kind: str) -> list[dict[str, Any]]:
    """The entries of one kind, whole. A Consul that lacks the kind holds none."""
    try:
        return consul.read(_ENTRIES, kind) or []
    except UnreadError as error:
        if Phrase.UNKNOWN_KIND not in error.answer:
            raise
    return _intentions_as_entries(consul) if kind == "service-intentions" else []


def _intentions_as_entries(consul: Consul) -> list[dict[str, Any]]:
    """Before 1.9, Consul keeps intentions apart from its config entries."""
    sources: dict[tuple[str, str], list[dict[str, str]]] = {}
    for rule in consul.read(_INTENTIONS):
        sources.setdefault((rule.destination_namespace, rule.destination_name), []).append(
            {"Namespace": rule.source_namespace, "Name": rule.source_name, "Action": rule.action}
        )
    return [
        {"Kind": "service-intentions", "Namespace": namespace, "Name": name, "Sources": own}
        for (namespace, name), own in sources.items()
    ]
