"""Builds the checks of one service."""

import re
from dataclasses import replace
from urllib.parse import quote

from meshplan.v1.registration_pb2 import REGISTRATION_KIND_CHECK
from meshplan.v1.service_pb2 import Check
from meshplan_server.nomad.checks import check_digest, check_identity, sent_fields
from meshplan_server.nomad.target import Target
from meshplan_server.registrations import addresses
from meshplan_server.registrations.declared import Declared
from meshplan_server.registrations.entry import URL_PATH_CHARACTERS, Body, Entry, body_of
from meshplan_server.registrations.placement import host_port, is_unknown, unknown
from meshplan_server.registrations.task_env import TaskEnv
from meshplan_server.schema import block_of, durations, values

# How much longer than its interval Consul waits to hear from a script check.
_SCRIPT_GRACE = 31 * durations.SECOND
_PATH_AND_REST = re.compile(r"([^?#]*)(.*)", re.DOTALL)
_ABSOLUTE_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")


def checks_of(service: Entry, declared: Declared, target: Target) -> list[Entry]:
    checks = {}
    for index, check in enumerate(declared.spec.checks):
        identity = check_identity(check, declared.env.fill)
        known = not is_unknown(service.id) and not is_unknown(identity)
        digest = check_digest(service.id, identity, target) if known else unknown("hash")
        body = _body(check, declared)
        # Two checks that are alike share one ID, and so one registration.
        checks[identity] = replace(
            service,
            kind=REGISTRATION_KIND_CHECK,
            key=(service.key, identity),
            id=f"_nomad-check-{digest}",
            name=body.get("name", ""),
            body=body,
            path=service.path.child("checks", index),
            service=service,
            client_side=_client_side(check, declared.env),
        )
    return list(checks.values())


def _client_side(check: Check, env: TaskEnv) -> Body:
    restart = check.check_restart
    return body_of(
        command=check.command and [env.fill(word) for word in (check.command, *check.args)],
        task=check.task,
        on_update=check.on_update,
        restart=restart.limit > 0 and values.describe_block(block_of(restart), restart),
    )


def _body(check: Check, declared: Declared) -> Body:
    kind = declared.env.fill(check.type).lower()
    kind = kind if kind in ("script", "tcp", "grpc") else "http"
    shared, own = sent_fields(check, kind, declared.env.fill)
    return body_of(**shared, **_destination(check, kind, declared), **own)


def _destination(check: Check, kind: str, declared: Declared) -> Body:
    spec, fill = declared.spec, declared.env.fill
    if kind == "script":
        ttl = durations.message(durations.nanoseconds(check.interval) + _SCRIPT_GRACE)
        return {"ttl": durations.text(ttl)}

    # A check does not take its service's address mode, only an address that is spelled out.
    address = fill(spec.address)
    mode = check.address_mode or ("auto" if address else "host")
    label = fill(check.port or spec.port)
    host = host_port(*addresses.endpoint(declared.placement, declared.task, address, mode, label))
    if kind == "http":
        return {"http": _url(fill(check.protocol) or "http", host, fill(check.path))}
    return {kind: f"{host}/{fill(check.grpc_service)}" if kind == "grpc" else host}


def _url(scheme: str, host: str, reference: str) -> str:
    """The check's path is resolved against the address as a relative URL."""
    if _ABSOLUTE_URL.match(reference):
        return reference
    if reference.startswith("//"):
        return f"{scheme}:{reference}"
    parts = _PATH_AND_REST.fullmatch(reference)
    assert parts
    path, rest = parts.groups()
    if path and not is_unknown(path):
        path = quote(_without_dot_segments(path), safe=URL_PATH_CHARACTERS)
    return f"{scheme}://{host}{path}{rest}"


def _without_dot_segments(path: str) -> str:
    """Resolves "." and ".." as Go does. Python's `urljoin` would also drop empty segments."""
    segments = path.removeprefix("/").split("/")
    kept: list[str] = []
    for segment in segments:
        if segment == "..":
            kept = kept[:-1]
        elif segment != ".":
            kept.append(segment)
    if segments[-1] in (".", ".."):
        kept.append("")
    return "/" + "/".join(kept)
