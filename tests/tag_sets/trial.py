"""Puts sets of tags to real Traefik, many at a time, under each setting that a plan cannot know."""

import ipaddress
import re
from collections import defaultdict
from itertools import product
from typing import NamedTuple

from tests.lab.consul_stand_in import SIDECAR
from tests.lab.route_lab import ENTRY_POINTS, Setup, release_of
from tests.tag_sets.services import SIDECAR_PORT

_AT_ONCE = 100
_MARK = re.compile(r"zz(\d{6})", re.IGNORECASE)
_SERVER = re.compile(r"((?P<scheme>.*)://)?(?P<host>127\.[\d.]+):(?P<port>.*)")
_PROVIDERS = {"consulcatalog": "consul", "nomad": "nomad"}
_KINDS = {
    "http": ("routers", "services"),
    "tcp": ("tcpRouters", "tcpServices"),
    "udp": ("udpRouters", "udpServices"),
}
# The first is the one with which rules and servers are compared.
SETTINGS = {
    "plain": {},
    "exposedByDefault": {"exposed_by_default": True},
    "connectByDefault": {"exposed_by_default": True, "connect_by_default": True},
}


class Key(NamedTuple):
    provider: str
    protocol: str
    name: str


class Router(NamedTuple):
    """A router that Traefik has built. It is served unless it has errors."""

    rule: str
    entry_points: tuple[str, ...]
    middlewares: tuple[str, ...]
    has_tls: bool
    backends: frozenset[str]  # the catalog's names for its servers
    errors: tuple[str, ...]


def _entry_points_named(tags):
    named = {}
    for tag in tags:
        if found := re.match(r"traefik\.(\w+)\..*\.entrypoints *=(.*)", tag, re.IGNORECASE):
            protocol = "udp" if found[1].lower() == "udp" else "tcp"
            names = (name.strip() for name in found[2].split(","))
            named |= {name: protocol for name in names if re.fullmatch(r"[\w-]+", name)}
    return named | ENTRY_POINTS


def _file_parts_named(tags):
    """A file that defines each name before "@file" as every kind of part."""
    names = {name for tag in tags for name in re.findall(r"([^=,\s@]+)@file", tag)}

    def each(definition):
        return dict.fromkeys(names, definition)

    pools = each({"loadBalancer": {"servers": [{"address": "127.0.0.1:1"}]}})
    return {
        "http": {
            "middlewares": each({"addPrefix": {"prefix": "/a"}}),
            "services": each({"loadBalancer": {"servers": [{"url": "http://127.0.0.1:1"}]}}),
            "serversTransports": each({"insecureSkipVerify": True}),
        },
        "tcp": {"middlewares": each({"inFlightConn": {"amount": 1}}), "services": pools},
        "udp": {"services": pools},
        "tls": {"options": each({"sniStrict": True})},
    }


def _servers(pool, names_by_address):
    """Whether it can answer, by the catalog's name, for each server that is a registration."""
    servers = defaultdict(bool)
    for server in pool.get("loadBalancer", {}).get("servers", ()):
        found = _SERVER.fullmatch(server.get("url") or server["address"])
        if found and (name := names_by_address.get(found["host"])):
            servers[name] |= _can_answer(name, found["scheme"] or "http", found["port"])
    return servers


def _can_answer(name, scheme, port):
    """A task may listen at any port of its allocation, but a sidecar's address is the host's."""
    ports = [SIDECAR_PORT] if name.endswith(SIDECAR) else range(1, 2**16)
    return scheme.lower() in ("http", "https", "h2c") and port.isdigit() and int(port) in ports


def _routers(built, names_by_address):
    """Yields the number of its set, the key and the router, for each one that tags define."""

    def unmarked(text):
        return _MARK.sub("", text)

    for protocol, (routers, services) in _KINDS.items():
        for full_name, router in built.get(routers, {}).items():
            name, _, provider = full_name.rpartition("@")
            if provider not in _PROVIDERS or not (mark := _MARK.search(name)):
                continue
            pool = router.get("service", "")
            pool = built.get(services, {}).get(pool if "@" in pool else f"{pool}@{provider}", {})
            servers = _servers(pool, names_by_address)
            errors = router.get("error", ()) if router["status"] == "disabled" else ()
            if servers and not any(servers.values()):
                errors = [*errors, "none of its servers has a scheme and a port that can answer"]
            found = Router(
                rule=unmarked(router.get("rule", "")),
                entry_points=tuple(router.get("entryPoints", ())),
                middlewares=tuple(map(unmarked, router.get("middlewares", ()))),
                has_tls="tls" in router,
                backends=frozenset(map(unmarked, servers)),
                errors=tuple(map(unmarked, errors)),
            )
            yield int(mark[1]), Key(_PROVIDERS[provider], protocol, unmarked(name)), found


def _read(catalogs, sets, setups):
    """Yields a set's number, a setup's title and the routers. `setups` makes them from the tags."""
    addresses = map(str, ipaddress.ip_network("127.1.0.0/16").hosts())
    instances = [
        instance
        for number, services in sets
        for service in services
        for instance in service.instances(f"zz{number:06}", addresses)
    ]
    registered = instances + [one.sidecar for one in instances if one.sidecar]
    names_by_address = {one.address: one.name for one in registered}
    catalogs.hold(instances)
    for title, setup in setups(sorted({tag for one in registered for tag in one.tags})):
        built = catalogs.read(setup)
        if built is None and len(sets) > 1:  # one of the sets stops Traefik for all of them
            yield from _read(catalogs, sets[::2], setups)
            yield from _read(catalogs, sets[1::2], setups)
            return
        routers = defaultdict(dict)
        for number, key, router in _routers(built or {}, names_by_address):
            routers[number][key] = router
        yield from ((number, title, routers[number]) for number, _ in sets)


def record(catalogs, sets, binaries, *, has_any_entry_point):
    """For each set, the routers that are built under each release and setting.

    Traefik has every part that a tag names with "@file". With `has_any_entry_point` it has every
    entry point that a tag names too, and otherwise only the lab's.
    """
    releases = {release_of(binary): binary for binary in binaries}

    def setups(tags):
        entry_points = _entry_points_named(tags) if has_any_entry_point else ENTRY_POINTS
        parts = _file_parts_named(tags)
        for (release, binary), (title, settings) in product(releases.items(), SETTINGS.items()):
            yield (release, title), Setup(binary, entry_points, from_file=parts, **settings)

    numbered, answers = list(enumerate(sets)), [{} for _ in sets]
    for first in range(0, len(sets), _AT_ONCE):
        for number, title, routers in _read(catalogs, numbered[first : first + _AT_ONCE], setups):
            answers[number][title] = routers
    return answers
