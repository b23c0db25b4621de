"""Finds the routers that have an equal claim to the same requests."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from meshplan_server.balancers.traefik import wording
from meshplan_server.balancers.traefik.definitions import SERVER
from meshplan_server.balancers.traefik.flaws import MOST_FLAWS, Case
from meshplan_server.balancers.traefik.merging import Merged
from meshplan_server.balancers.traefik.values import items

_DEFAULT_ENTRY_POINTS = ""
_MOST_ENTRY_POINTS = 20


def ties(services: Mapping[Merged, Merged | None]) -> Iterator[tuple[Case, Sequence[Merged]]]:
    """`services` has the routers that work, each with its service if registrations define it."""
    destinations = _destinations(services)
    for by_entry_point in _claims(services):
        everywhere = by_entry_point.get(_DEFAULT_ENTRY_POINTS, [])
        contests = {tuple(routers): True for routers in by_entry_point.values()}
        # A setting says which entry points are the default ones.
        for routers in list(contests)[:MOST_FLAWS] if everywhere else ():
            if len({destinations[router] for router in routers}) == 1:
                contests.setdefault(tuple(dict.fromkeys((everywhere[0], *routers))), False)
        for routers, is_certain in contests.items():
            if len({destinations[router] for router in routers}) > 1:
                flaw = wording.tie(min(router.part for router in routers)).certain_if(is_certain)
                entries = (entry for one in reversed(routers) for entry in one.counted)
                places = dict.fromkeys(place for entry in entries for place in entry.places())
                yield Case(flaw, places), routers


def _claims(routers: Iterable[Merged]) -> Iterable[Mapping[str, list[Merged]]]:
    """For each set of requests that routers claim, those routers by entry point."""
    claims: dict[object, dict[str, list[Merged]]] = defaultdict(lambda: defaultdict(list))
    for router in routers:
        definition, protocol = router.definition, router.part.protocol
        entry_points = items(definition.value("entryPoints"))[:_MOST_ENTRY_POINTS]
        if definition.value("rule") or (protocol == "udp" and entry_points):
            claim = protocol, definition.rule.meaning, _priority(router), definition.value("tls")
            for name in dict.fromkeys(filter(None, entry_points)) or [_DEFAULT_ENTRY_POINTS]:
                claims[claim][name].append(router)
    return claims.values()


def _priority(router: Merged) -> str:
    """The router's own priority. It is empty if the length of its rule gives it the same.

    Of two spellings of one rule the longer always wins, but nobody chooses a router that way.
    """
    priority, rule = router.definition.value("priority"), router.definition.value("rule")
    return "" if priority in ("0", str(len(rule))) else priority


def _destinations(services: Mapping[Merged, Merged | None]) -> dict[Merged, object]:
    """For each router, a value that is equal for those whose requests reach the same servers."""
    pools: dict[object, Merged] = {}
    alike = {}
    for service in dict.fromkeys(filter(None, services.values())):
        servers = frozenset(
            (one, definition.value(*SERVER, "port"), definition.value(*SERVER, "url"))
            for source, definition in service.live
            for one in source.registrations
        )
        alike[service] = pools.setdefault(servers, service)
    return {
        router: alike[service] if service else router.definition.value("service")
        for router, service in services.items()
    }
