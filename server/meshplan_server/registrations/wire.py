"""The JSON that Nomad sends for a registration."""

from __future__ import annotations

from typing import Any

from meshplan.v1.registration_pb2 import (
    REGISTRATION_KIND_CHECK,
    REGISTRATION_KIND_CONFIG_ENTRY,
    REGISTRATION_KIND_NOMAD_SERVICE,
    REGISTRATION_KIND_SERVICE,
)
from meshplan_server.cluster import Allocation
from meshplan_server.registrations.entry import Body, Entry, body_of

# Their keys are the user's own.
FREE_FORM = frozenset({"meta", "config", "header", "add", "set"})
_ACRONYMS = {"id", "http", "tcp", "grpc", "ttl", "tls", "sds", "ca", "sni"}


def wire_form(entry: Entry, body: Body, allocation: Allocation | None) -> dict[str, Any]:
    """`body` is the entry's own, or a masked copy."""
    if entry.kind == REGISTRATION_KIND_CONFIG_ENTRY:
        [(kind, settings)] = body.items()
        head = body_of(Kind=f"{kind}-gateway", Name=entry.name, Namespace=entry.namespace)
        return head | _renamed(settings)
    fields = _renamed(body)
    if entry.kind == REGISTRATION_KIND_NOMAD_SERVICE and allocation:
        return fields | {
            "ID": entry.id,
            "ServiceName": entry.name,
            "Namespace": entry.namespace,
            "JobID": entry.client_side["job_id"],
            "Datacenter": entry.client_side["datacenter"],
            "AllocID": allocation.id,
            "NodeID": allocation.node_id,
        }
    if entry.kind == REGISTRATION_KIND_CHECK and entry.service:
        return body_of(ID=entry.id, ServiceID=entry.service.id, Namespace=entry.namespace) | fields
    if fields.pop("Native", False):
        fields["Connect"] = {"Native": True}
    if paths := fields.get("Proxy", {}).pop("ExposedPaths", None):
        fields["Proxy"]["Expose"] = {"Paths": paths}
    if entry.kind == REGISTRATION_KIND_SERVICE:
        return body_of(ID=entry.id, Name=entry.name, Namespace=entry.namespace) | fields
    return fields


def _renamed(body: Body) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in body.items():
        if name == "tagged_addresses":
            value = {tag: _renamed(address) for tag, address in value.items()}
        elif isinstance(value, dict) and name not in FREE_FORM:
            value = _renamed(value)
        elif isinstance(value, list):
            value = [_renamed(item) if isinstance(item, dict) else item for item in value]
        fields[wire_name(name)] = value
    return fields


def wire_name(name: str) -> str:
    """A field's name in JSON, such as "CAFile" for "ca_file"."""
    return "".join(word.upper() if word in _ACRONYMS else word.title() for word in name.split("_"))
