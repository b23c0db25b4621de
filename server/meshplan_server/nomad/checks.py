"""A check's fields as the client reads them, and the IDs that it makes of them."""

import hashlib
from collections.abc import Callable
from typing import Any

from meshplan.v1.service_pb2 import Check, Service
from meshplan_server.nomad.target import Target
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema import Field, Kind, block_of, values

Fill = Callable[[str], str]

_FIELDS = block_of(Check()).fields
_HASHED = sorted((f for f in _FIELDS if f.check.hash_position), key=lambda f: f.check.hash_position)
_SENT = sorted(
    ((f, f.check.sent_as, frozenset(f.check.types)) for f in _FIELDS if f.check.sent_as),
    key=lambda sent: bool(sent[2]),
)
_IN_NOMAD_ID = [field for field in _FIELDS if field.check.in_nomad_id]


def sent_fields(check: Check, kind: str, fill: Fill) -> tuple[dict[str, Any], dict[str, Any]]:
    """What goes to Consul as it is, by CheckBody's names: what types share, and this type's own."""
    shared: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for field, name, types in _SENT:
        if not types or kind in types:
            (own if len(types) == 1 else shared)[name] = _value(check, field, fill)
    return shared, own


def check_identity(check: Check, fill: Fill = str) -> str:
    """All that makes a check the one it is: with any of it changed, Nomad sees another check."""
    return "".join([_hashed(field, _value(check, field, fill)) for field in _HASHED])


def check_digest(owner: str, identity: str, target: Target) -> str:
    algorithm = hashlib.sha256 if target.has(Trait.CHECK_HASH_IS_SHA256) else hashlib.sha1
    return algorithm((owner + identity).encode(), usedforsecurity=False).hexdigest()


def nomad_check_key(check: Check, target: Target, fill: Fill = str) -> tuple[Any, ...]:
    """What tells apart the checks that Nomad runs itself, in one allocation. Not their service."""
    unread = "" if target.has(Trait.NOMAD_CHECKS_READ_SKIP_VERIFY) else "tls_skip_verify"
    return tuple(_value(check, field, fill) for field in _IN_NOMAD_ID if field.name != unread)


def nomad_check_request(check: Check, service: Service, fill: Fill = str) -> dict[str, Any]:
    """What such a check uses that is no part of its key, and so is read only when it starts."""
    _, own = sent_fields(check, fill(check.type).lower(), fill)
    return {
        "port": fill(check.port or service.port),
        "address": "" if check.address_mode in ("host", "alloc") else fill(service.address),
        "header": own.get("header") or {},
        "body": own.get("body", ""),
    }


def _value(check: Check, field: Field, fill: Fill) -> Any:
    value = getattr(check, field.name)
    if field.kind is Kind.DURATION or (value and not field.is_single):
        value = values.describe_whole(field, value)
    return _filled(value, fill) if value and field.check.interpolated else value


def _filled(value: Any, fill: Fill) -> Any:
    if isinstance(value, dict):
        return {fill(key): _filled(item, fill) for key, item in value.items()}
    return [*map(fill, value)] if isinstance(value, list) else fill(value)


def _hashed(field: Field, value: Any) -> str:
    if not value:
        return ""
    if isinstance(value, dict):
        return "".join(sorted(key + "".join(items) for key, items in value.items()))
    if isinstance(value, int):
        return "true" if value is True else f"{field.check.hash_label}{value}"
    return "".join(value) if isinstance(value, list) else str(value)
