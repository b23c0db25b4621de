"""Compares what Nomad sends with what Consul gives back, allowing for what Consul fills in."""

import re
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict

from meshplan_server.audit.records import GatewayEntry, HeldService
from meshplan_server.registrations.entry import Body, Entry, body_of
from meshplan_server.registrations.placement import UNKNOWN, is_unknown
from meshplan_server.registrations.services import WorkloadService
from meshplan_server.registrations.wire import FREE_FORM

_Held = TypeVar("_Held")

# A reference that is left may still have been filled in from the client's own environment.
_OPEN_VALUE = re.compile(rf"{UNKNOWN}\$\{{[^}}]*\}}|\$\{{[\w.-]+\}}")
_CONSULS_OWN_ADDRESS = re.compile(r"[lw]an_ipv[46]|consul-virtual(?::.*)?")
_FROZEN_VARIABLES = (b"${NOMAD_UPSTREAM_", b"${NOMAD_JOB_NAME}")
_EVEN_WEIGHTS = {"passing": 1, "warning": 1}
_SERVICE_FIELDS = ("kind", "address", "port", "tags", "meta", "tagged_addresses", "weights")
_SIDECAR_FIELDS = ("address", "port", "tags", "meta")
# What Nomad puts here differs from version to version, and no job can change it.
_NOMADS_OWN_SETTINGS = ("envoy_stats_tags",)
# Consul fills these in from its defaults or from central config entries, if the job does not.
_FILLED_IN_AN_UPSTREAM = ("destination_namespace", "destination_partition", "mesh_gateway")


def is_open(text: str) -> bool:
    return "${" in text and bool(_OPEN_VALUE.search(text))


def fits(pattern: str, text: str) -> bool:
    """Whether `text` is `pattern` with some value for each part that is not known."""
    if "${" not in pattern:
        return pattern == text
    first, *others = _OPEN_VALUE.split(pattern)
    if not others:
        return pattern == text
    position = len(first)
    for piece in others[:-1]:
        if (found := text.find(piece, position)) < 0:
            return False
        position = found + len(piece)
    return text.startswith(first) and text[position:].endswith(others[-1])


def take(held: dict[str, _Held], id_: str) -> _Held | None:
    """Removes and returns the service with an ID, which may be only partly known."""
    if id_ not in held and is_open(id_):
        # A service's ID is shorter than its sidecar's, which the same pattern may fit.
        id_ = min((other for other in held if fits(id_, other)), key=len, default=id_)
    return held.pop(id_, None)


def service_body(held: HeldService, *, is_sidecar: bool) -> Body:
    """A service that Consul holds, in the planner's form and without what Consul adds itself."""
    body = _planners_form(held)
    kept = {name: body.get(name) for name in (_SIDECAR_FIELDS if is_sidecar else _SERVICE_FIELDS)}
    proxy = body.get("proxy", {})
    paths = proxy.pop("expose", {}).get("paths", ())
    proxy["exposed_paths"] = [path for path in paths if not path.get("parsed_from_check")]
    proxy["upstreams"] = [one for one in proxy.get("upstreams", ()) if not _is_central(one)]
    return body_of(
        **kept,
        enable_tag_override=not is_sidecar and body.get("enable_tag_override"),
        native=body.get("connect", {}).get("native"),
        proxy=body_of(**proxy),
    )


def _is_central(upstream: Body) -> bool:
    """A config entry's upstream, such as "*", has nowhere to listen. A job's always has."""
    return "centrally_configured" in upstream or _upstream_key(upstream) == (0, "")


def is_frozen(unit: WorkloadService) -> bool:
    """Whether a service reads variables that a task keeps from its allocation's start."""
    spec = unit.spec.SerializeToString() if unit.service.task else b""
    return any(variable in spec for variable in _FROZEN_VARIABLES)


def nomad_service_sides(entry: Entry, held: Body) -> tuple[Body, Body]:
    held, wanted = dict(held), dict(entry.body)
    if _same_in_any_order(wanted.get("tags", []), held.get("tags", [])):
        wanted.pop("tags", None)
        held.pop("tags", None)
    return held, _resolved(wanted, held)


def config_entry_body(held: GatewayEntry) -> Body:
    body, kind = _planners_form(held), held.kind.removesuffix("-gateway")
    names = ("tls", "listeners") if kind == "ingress" else ("services",)
    return {kind: {name: body[name] for name in names if name in body}}


def service_sides(entry: Entry, held: Body) -> tuple[Body, Body]:
    """Consul's body and the job's, made equal wherever they differ for no fault."""
    held, wanted = dict(held), dict(entry.body)
    parent = entry.service.body if entry.service else None
    if parent is None:
        wanted["weights"] = _EVEN_WEIGHTS | wanted.get("weights", {})
        held.setdefault("weights", _EVEN_WEIGHTS)
        own = wanted.get("tagged_addresses", {})
        tagged = held.pop("tagged_addresses", {}).items()
        held |= body_of(
            tagged_addresses={
                tag: at
                for tag, at in tagged
                if tag in own or not _CONSULS_OWN_ADDRESS.fullmatch(tag)
            }
        )
    else:
        del wanted["checks"]
        wanted = (
            body_of(**{name: parent.get(name) for name in ("address", "tags", "meta")}) | wanted
        )
    tags = _same_in_any_order(wanted.get("tags", []), held.get("tags", []))
    if tags or (parent or wanted).get("enable_tag_override"):
        wanted.pop("tags", None)
        held.pop("tags", None)
    if "proxy" in wanted:
        held["proxy"], wanted["proxy"] = _proxy_sides(
            held.get("proxy", {}), wanted["proxy"], parent
        )
    else:
        held.pop("proxy", None)
    return held, wanted if wanted == held else _resolved(wanted, held)


def config_entry_sides(entry: Entry, held: Body) -> tuple[Body, Body]:
    return _entry_settings(held), _entry_settings(entry.body)


def _entry_settings(body: Body) -> Body:
    [settings] = body.values()
    settings = _pruned(settings)
    for listener in settings.get("listeners", ()):
        listener["protocol"] = listener.get("protocol", "tcp").lower()
    return dict(settings)


def _proxy_sides(held: Body, wanted: Body, parent: Body | None) -> tuple[Body, Body]:
    config = {k: v for k, v in wanted.get("config", {}).items() if k not in _NOMADS_OWN_SETTINGS}
    held_config = _only(held.get("config", {}), config)
    if parent is None:
        return {"config": held_config}, {"config": config}
    defaults = body_of(local_service_address="127.0.0.1", local_service_port=parent.get("port"))
    upstreams = [{"destination_type": "service"} | one for one in wanted.get("upstreams", ())]
    asked = {_upstream_key(upstream): upstream for upstream in upstreams}
    held_upstreams = [
        _as_asked(upstream, asked.get(_upstream_key(upstream), {}))
        for upstream in held.get("upstreams", ())
    ]
    sides = []
    for side, own_config, own_upstreams in (
        (held, held_config, held_upstreams),
        (wanted, config, upstreams),
    ):
        filled = defaults | side
        filled |= {
            "mode": "mode" in wanted and side.get("mode"),
            "config": own_config,
            "upstreams": sorted(own_upstreams, key=_upstream_key),
            "exposed_paths": [{"protocol": "http"} | p for p in side.get("exposed_paths", ())],
        }
        sides.append(body_of(**filled))
    return sides[0], sides[1]


def _upstream_key(upstream: Body) -> tuple[int, str]:
    return upstream.get("local_bind_port", 0), upstream.get("local_bind_socket_path", "")


def _as_asked(held: Body, asked: Body) -> Body:
    kept = {k: v for k, v in held.items() if k in asked or k not in _FILLED_IN_AN_UPSTREAM}
    kept["config"] = _only(held.get("config", {}), asked.get("config", {}))
    return body_of(**{"destination_type": "service"} | kept)


def _only(held: Body, wanted: Body) -> Body:
    """An agent merges central settings into a proxy's, so further ones are no fault."""
    return {key: value for key, value in held.items() if key in wanted}


def _same_in_any_order(patterns: list[str], texts: list[str]) -> bool:
    if len(patterns) != len(texts):
        return False
    if all(map(fits, patterns, texts)):
        return True
    left = list(texts)
    for pattern in sorted(patterns, key=is_open):
        match = next((text for text in left if fits(pattern, text)), None)
        if match is None:
            return False
        left.remove(match)
    return True


def _resolved(wanted: Any, held: Any) -> Any:
    """`wanted`, with Consul's value wherever that could be the one that is not known."""
    if isinstance(wanted, dict) and isinstance(held, dict):
        resolved = {}
        for key, value in wanted.items():
            if is_open(key):
                key = next((k for k in held if k not in wanted and fits(key, k)), key)
            if key in held:
                resolved[key] = _resolved(value, held[key])
            elif not (isinstance(value, str) and value and fits(value, "")):
                resolved[key] = value
        return resolved
    if isinstance(wanted, list) and isinstance(held, list) and len(wanted) == len(held):
        return list(map(_resolved, wanted, held))
    if isinstance(wanted, str) and isinstance(held, str):
        return held if fits(wanted, held) else wanted
    return held if is_unknown(wanted) and isinstance(held, int) else wanted


def _planners_form(held: Any) -> Any:
    """A record as the body of a planned registration, which leaves out what is empty."""
    if isinstance(held, Struct):
        given = body_of(**asdict(held))
        return body_of(**_planners_form(given))
    if isinstance(held, dict):
        return {key: _planners_form(value) for key, value in held.items()}
    return list(map(_planners_form, held)) if isinstance(held, list) else held


def _pruned(value: Any) -> Any:
    if isinstance(value, list):
        return [_pruned(item) for item in value]
    if not isinstance(value, dict):
        return value
    return body_of(**{k: v if k in FREE_FORM else _pruned(v) for k, v in value.items()})
