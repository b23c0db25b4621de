"""Finds the canaries that have a route of their own, and get a live route's requests too."""

from collections.abc import Iterator
from typing import NamedTuple

from meshplan_server.balancers.model import Part, Table
from meshplan_server.routes.catalogs import Catalog, Instance
from meshplan_server.routes.steps import Steps


class PooledCanary(NamedTuple):
    canary: Instance
    live_router: Part
    own_router: Part
    names_its_service: bool  # in its tags, so that the service is not the implied one


def pooled_canaries(steps: Steps) -> dict[Part, PooledCanary]:
    """Those that the change brings or starts, by the live router."""
    earlier = _pooled(steps.catalog, steps.with_earlier_canaries, steps.before)
    known = {(one.live_router, one.own_router) for one in earlier}
    found = _pooled(steps.catalog, steps.with_canaries, steps.after)
    return {one.live_router: one for one in found if (one.live_router, one.own_router) not in known}


def _pooled(catalog: Catalog, with_canaries: Table, without: Table) -> Iterator[PooledCanary]:
    own_routers = {
        place.registration: router
        for router, route in with_canaries.routes.items()
        if route.rule and router not in without.routes
        for place in route.places
        if catalog.of(place).has_canary_tags
    }
    for router, live in with_canaries.routes.items() if own_routers else ():
        if router in without.routes and not live.is_broken:
            asking = {place.registration for place in live.places}
            for server in live.servers:
                if server in own_routers and server not in asking:
                    names_it = any(".services." in tag.lower() for tag in server.tags)
                    canary = catalog.instances[server]
                    yield PooledCanary(canary, router, own_routers[server], names_it)
