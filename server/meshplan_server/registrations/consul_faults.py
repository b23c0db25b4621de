"""Why Consul refuses a registration that Nomad sends it."""

import re
from collections.abc import Iterator, Mapping

from meshplan.v1.connect_pb2 import Proxy
from meshplan_server.base.text import quote
from meshplan_server.nomad import environment, mesh
from meshplan_server.registrations.addresses import ip_version, split_host_port
from meshplan_server.registrations.declared import Declared, Fault
from meshplan_server.registrations.placement import readable
from meshplan_server.schema.paths import Path

_MOST_KEYS, _LONGEST_KEY, _LONGEST_VALUE = 64, 128, 512
_HEAVIEST = 65535
_RESERVED = "consul-"
_ANY_ADDRESS = ("0.0.0.0", "::", "[::]")


def consul_faults(service: Declared, *, as_canary: bool) -> Iterator[Fault]:
    """The service, its sidecar and its checks go in one request, and are refused together."""
    spec, at = service.spec, service.at
    if service.in_nomad:
        return
    field = "canary_meta" if as_canary and spec.canary_meta else "meta"
    yield from _service_meta(service, getattr(spec, field), at.child(field))
    if service.certain(spec.address) in _ANY_ADDRESS:
        cause = f"its address is {quote(spec.address)}, which no one can call"
        yield Fault(at.child("address"), cause, 'remove "address" to register the host\'s own')
    if max(spec.weights.passing, spec.weights.warning) > _HEAVIEST:
        yield Fault(at.child("weights"), f"a weight is over {_HEAVIEST}", "scale the weights down")
    yield from _tagged_addresses(service)
    if spec.connect.HasField("sidecar_service"):
        sidecar, at = spec.connect.sidecar_service, at.child("connect", "sidecar_service")
        pairs = {key: (key, value) for key, value in sidecar.meta.items()}  # nothing is filled in
        yield from _meta(pairs, "its sidecar's meta", at.child("meta"), _MOST_KEYS)
        yield from _upstreams(sidecar.proxy, at.child("proxy"))
        yield from _exposed_paths(service, sidecar.proxy, at.child("proxy"))


def _service_meta(service: Declared, written: Mapping[str, str], at: Path) -> Iterator[Fault]:
    """Only the known part of each value counts."""
    pairs = {
        key: (filled, environment.REFERENCE.sub("", readable(service.filled(value))))
        for key, value in written.items()
        if (filled := service.certain(key)) is not None and filled != "external-source"
    }
    if "mesh-gateway" in (service.spec.kind, f"{mesh.gateway_kind(service.spec)}-gateway"):
        pairs.pop("consul-wan-federation", None)
    # Nomad adds "external-source".
    yield from _meta(pairs, f"its {at[-1]}", at, _MOST_KEYS - 1)


def _meta(pairs: Mapping[str, tuple[str, str]], whose: str, at: Path, most: int) -> Iterator[Fault]:
    """`pairs` has each key and value as Consul gets them, by the key as it is written."""
    if len(pairs) > most:
        yield Fault(at, f"{whose} has over {most} keys", "keep some of them in tags instead")
    for written, (key, value) in sorted(pairs.items()):
        if not re.fullmatch("[A-Za-z0-9_-]+", key):
            cause, fix = "is not a word of letters, digits, _ and -", "rename it, or make it a tag"
        elif len(key) > _LONGEST_KEY:
            cause, fix = f"is over {_LONGEST_KEY} characters long", "shorten it"
        elif key.startswith(_RESERVED):
            cause, fix = f"starts with {quote(_RESERVED)}, which Consul keeps", "rename it"
        elif len(value.encode()) > _LONGEST_VALUE:
            cause, fix = f"has a value of over {_LONGEST_VALUE} bytes", "shorten the value"
        else:
            continue
        yield Fault(at.child(written), f"key {quote(written)} of {whose} {cause}", fix)


def _tagged_addresses(service: Declared) -> Iterator[Fault]:
    for tag in ("lan_ipv4", "wan_ipv4"):
        parts = split_host_port(service.certain(service.spec.tagged_addresses.get(tag, "")) or "")
        if parts and parts[0] and ":ffff:" not in parts[0].lower() and ip_version(parts[0]) != 4:
            cause = f"tagged address {quote(tag)} is not an IPv4 address"
            fix = f"use the tag {quote(tag.removesuffix('_ipv4'))}, which takes any host"
            yield Fault(service.at.child("tagged_addresses", tag), cause, fix)


def _upstreams(proxy: Proxy, at: Path) -> Iterator[Fault]:
    destinations: dict[tuple[str, ...], int] = {}
    for index, one in enumerate(proxy.upstreams):
        kind = one.destination_type or "service"
        place = one.destination_namespace, one.destination_partition, one.destination_peer
        destination = (kind, one.destination_name, one.datacenter, *place)
        if destinations.setdefault(destination, index) != index:
            cause, fix = "is listed twice", "keep one, and point all its callers at that port"
        elif kind not in ("service", "prepared_query"):
            cause = f"has the destination_type {quote(kind)}"
            fix = 'write "service" or "prepared_query"'
        elif not one.local_bind_port and not one.local_bind_socket_path:
            cause, fix = "has no port to listen on", 'set "local_bind_port"'
        else:
            continue
        cause = f"upstream {quote(one.destination_name)} {cause}"
        yield Fault(at.child("upstreams", index), cause, fix)


def _exposed_paths(service: Declared, proxy: Proxy, at: Path) -> Iterator[Fault]:
    listeners: dict[str, int] = {}
    for index, one in enumerate(proxy.expose.paths):
        if listeners.setdefault(one.listener_port, index) != index:
            cause = f"two paths are exposed on port {quote(one.listener_port)}"
            fix = "give each exposed path or check a port of its own"
        elif not one.path:
            cause, fix = f"an empty path is exposed on {quote(one.listener_port)}", 'set "path"'
        elif (service.certain(one.protocol) or "http").lower() not in ("http", "http2"):
            cause = f"a path is exposed with protocol {quote(one.protocol)}"
            fix = 'write "http", or "http2" for gRPC'
        else:
            continue
        yield Fault(at.child("expose", "paths", index), cause, fix)
