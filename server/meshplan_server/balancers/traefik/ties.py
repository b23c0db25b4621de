"""Finds the routers that have an equal claim to the same requests."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from meshplan_server.balancers.traefik import wording
from meshplan_server.balancers.traefik.flaws import Case
from meshplan_server.balancers.traefik.merging import Merged
from meshplan_server.balancers.traefik.values import items
from meshplan_server.balancers.unknowns import has_unknown

_DEFAULT_ENTRY_POINTS = ""
_MOST_ENTRY_POINTS = 20


def ties(destinations: Mapping[Merged, object]) -> Iterator[tuple[Case, Sequence[Merged]]]:
    """`destinations` has the routers that work, with values that are equal for equal servers."""
    claims: dict[object, dict[str, list[Merged]]] = defaultdict(lambda: defaultdict(list))
    for router in destinations:
        definition = router.definition
        rule, entry_points = definition.value("rule"), items(definition.value("entryPoints"))
        if rule or (router.part.protocol == "udp" and entry_points):
            claim = (router.part.protocol, definition.rule.meaning, _priority(router))
            for name in dict.fromkeys(entry_points[:_MOST_ENTRY_POINTS]) or [_DEFAULT_ENTRY_POINTS]:
                claims[claim, definition.value("tls")][name].append(router)

    for by_entry_point in claims.values():
        everywhere = by_entry_point.get(_DEFAULT_ENTRY_POINTS, [])
        seen: set[frozenset[Merged]] = set()
        for name, routers in by_entry_point.items():
            is_certain = len({destinations[router] for router in routers}) > 1
            if not is_certain and name != _DEFAULT_ENTRY_POINTS and everywhere:
                # A setting says which entry points are the default ones.
                routers = [everywhere[0], *routers]
            rivals = [one for one in routers if destinations[one] != destinations[routers[0]]]
            if rivals and frozenset(routers) not in seen:
                seen.add(frozenset(routers))
                flaw = wording.tie(min(router.part for router in routers)).certain_if(is_certain)
                entries = (entry for one in reversed(routers) for entry in one.counted)
                places = dict.fromkeys(place for entry in entries for place in entry.places())
                yield Case(flaw, places), routers


def _priority(router: Merged) -> str:
    """Without one of its own, a router has the length of its rule."""
    priority, rule = router.definition.value("priority"), router.definition.value("rule")
    if priority not in ("", "0"):
        return priority
    return rule if has_unknown(rule) else str(len(rule.encode()))
