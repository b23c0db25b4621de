"""Finds the registrations that have a route of their own, and get another route's requests too."""

from collections.abc import Iterator
from typing import NamedTuple

from meshplan_server.balancers.model import Part, Registration, Route, Table
from meshplan_server.routes.catalogs import Catalog, Instance
from meshplan_server.routes.steps import Steps


class Stray(NamedTuple):
    """A server in the pool of a router that its tags do not ask for."""

    server: Instance
    router: Part
    own_router: Part
    names_its_service: bool  # in its tags, so that the service is not the implied one


def strays(steps: Steps) -> dict[Part, Stray]:
    """Those that the change brings or starts, by the router whose requests they get."""
    earlier = _in_table(steps.catalog, steps.with_earlier_canaries, steps.before)
    known = {(one.router, one.own_router) for one in earlier}
    found = _in_table(steps.catalog, steps.with_canaries, steps.after)
    return {one.router: one for one in found if (one.router, one.own_router) not in known}


def _in_table(catalog: Catalog, table: Table, without_canaries: Table) -> Iterator[Stray]:
    """One for each route, which is an edited registration if any of those strays."""
    own_routers = {
        place.registration: router
        for router, route in table.routes.items()
        if route.rule and route.servers
        for place in route.places
        if not (catalog.of(place).has_canary_tags and router in without_canaries.routes)
    }
    for router, route in table.routes.items():
        if router not in without_canaries.routes:
            continue
        asking = {place.registration for place in route.places}
        others = (one for one in route.servers if one in own_routers and one not in asking)
        for server in others:
            instance, own = catalog.instances[server], own_routers[server]
            if instance.has_canary_tags or _is_a_slip(server, table.routes[own], route):
                names_it = any(".services." in tag.lower() for tag in server.tags)
                yield Stray(instance, router, own, names_it)
                if instance.is_edited or instance.has_canary_tags:
                    break


def _is_a_slip(server: Registration, own: Route, other: Route) -> bool:
    """Whether two services that share no router have different rules, and yet one pool."""
    definer = other.places[0].registration
    is_apart = definer.name != server.name and all(
        p.registration is not definer for p in own.places
    )
    is_pooled = own.servers[:1] == other.servers[:1] and definer in other.servers
    return is_apart and is_pooled and other.rule not in ("", own.rule)
