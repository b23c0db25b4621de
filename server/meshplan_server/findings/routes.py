"""Rules about the routes that Traefik and Fabio build from the tags of services."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import REMEDY_SERVICES_FIRST
from meshplan_server.balancers.model import Part, Provider, Trouble
from meshplan_server.balancers.unknowns import quoted
from meshplan_server.base.text import quote
from meshplan_server.callers.model import Site
from meshplan_server.findings import inputs
from meshplan_server.findings.mesh_words import name_jobs
from meshplan_server.findings.route_words import Told, duration, gathered, named
from meshplan_server.findings.rules import Concern, Fix, rule
from meshplan_server.routes.catalogs import Stage
from meshplan_server.routes.harms import Harm, When
from meshplan_server.routes.pools import Stray
from meshplan_server.routes.traffic import Traffic

_ONE_POOL = "both routers lead to one service, whose servers Traefik pools"
_OF_OWN_CODES = (Trouble.CONFLICT, Trouble.TIE, Trouble.IGNORED)


@rule("route-broken", SEVERITY_WARNING, SEVERITY_INFO, inputs=[inputs.routed_jobs], does_harm=True)
def route_broken(traffic: Traffic) -> Iterator[Concern]:
    """The load balancer will not serve a route that tags ask for.

    One unknown option or ill-typed value makes Traefik drop all that a service's tags define. It
    disables a router whose rule does not parse, or whose middleware or service is not found. Fabio
    ignores a service that has no check. Nomad calls the deployment successful all the same.

    It is only information if a job that the plan does not see, a later release of Traefik, one of
    its settings or a value that is not known may make the tags right. But it is a warning if a
    name that no job in sight defines takes the place of one that is then defined and not used.
    """
    yield from _lasting(traffic, lambda trouble: trouble not in _OF_OWN_CODES)
    yield from _left_to_settings(traffic)


@rule("route-conflict", SEVERITY_WARNING, SEVERITY_INFO, does_harm=True)
def route_conflict(traffic: Traffic) -> Iterator[Concern]:
    """Two registrations define one router, middleware or service differently, so Traefik drops it.

    They may belong to two jobs, to two allocations whose tags hold a value of their own, or to a
    service and a sidecar that inherits its tags. Every router that uses what was dropped is
    disabled too.
    """
    return _lasting(traffic, lambda trouble: trouble is Trouble.CONFLICT)


@rule("route-contested", SEVERITY_WARNING, SEVERITY_INFO, does_harm=True)
def route_contested(traffic: Traffic) -> Iterator[Concern]:
    """Two routers have the same rule, entry points and priority, and lead to different servers.

    One of them gets all the requests, and which one can change whenever Traefik reloads.
    """
    return _lasting(traffic, lambda trouble: trouble is Trouble.TIE)


@rule("route-tag-ignored", SEVERITY_WARNING, SEVERITY_INFO, does_harm=True)
def route_tag_ignored(traffic: Traffic) -> Iterator[Concern]:
    """A tag that was meant for a route has no effect on it.

    A slip in a router's name makes a second router, and the real one goes without that middleware
    or TLS. Of two tags with one key only the last counts. Traefik logs neither.
    """
    return _lasting(traffic, lambda trouble: trouble is Trouble.IGNORED)


@rule("route-dropped-in-rollout", SEVERITY_WARNING, SEVERITY_INFO, does_harm=True)
def route_dropped_in_rollout(traffic: Traffic) -> Iterator[Concern]:
    """Old and new allocations define a router, middleware or service differently while both run.

    Traefik drops it from the first new allocation until the last old one has gone. Renaming a
    service does that too, since a router that names no service leads to the one that it is
    registered with. Tags that change in place reach all allocations at once, so the edit is safe
    if it is submitted alone. If several jobs define the name, only a new name avoids the gap.

    It is only information if the count, or the number of a system job's nodes, is not known.
    """
    times = [When.IN_THE_ROLLOUT, When.BETWEEN_JOBS]
    for told in gathered(traffic, times, lambda harm: harm.others[0].job):
        harm, it = told.first, "it" if len(told.harms) == 1 else "them"
        new, old = harm.blamed, harm.others[0]
        message = f"Traefik {'drops' if harm.is_certain else 'may drop'} {told.subjects}"
        if harm.when is When.BETWEEN_JOBS:
            message += (
                f" for as long as {name_jobs([new.job])} defines {it} in the new way, and"
                f" {name_jobs([old.job])} still in the old"
            )
        else:
            message += (
                f" during the rollout of group {quote(new.group.name)}, because old and new"
                f" allocations define {it} differently"
            )
        details = [*harm.fault.details, duration(harm)]
        yield told.concern(message, _order_of_edits(told), details)


@rule("route-broken-by-canary", SEVERITY_WARNING, SEVERITY_INFO, does_harm=True)
def route_broken_by_canary(traffic: Traffic) -> Iterator[Concern]:
    """While a canary runs, its tags break a route.

    A canary is registered with `canary_tags` in place of `tags`. If they define a live router in
    another way, Traefik drops that router. If they turn Traefik off, the live route comes and goes.
    It is reported when a rollout has canaries, and when an edit brings it about for the next one.
    """
    for told in gathered(traffic, [When.WITH_A_CANARY], _remedy):
        fault, canary = told.first.fault, told.first.blamed
        fix, details = fault.fix, told.causes()
        if fault.trouble is Trouble.CONFLICT and canary.has_canary_tags:
            fix = (
                f"in canary_tags, define {told.subjects} as in tags; or give the canary a router"
                " and a service with names of their own, and a rule that no live router has"
            )
        if not canary.group.pace.has_canaries:
            details.append("no canary starts now, but one will when the group is next replaced")
        message = f"while a canary of group {quote(canary.group.name)} runs, {fault.message}"
        yield told.concern(message, Fix(fix), details)


@rule("route-reaches-canary", SEVERITY_WARNING, SEVERITY_INFO, does_harm=True)
def route_reaches_canary(traffic: Traffic) -> Iterator[Concern]:
    """A canary has a router of its own, and gets a share of the live route's requests all the same.

    Traefik pools the servers of all registrations that have one service name. So the live router
    reaches the canary, and the canary's router reaches the live allocations.
    """
    for (canary, live_router, own_router, names_its_service), prefix in _strays(traffic):
        if not canary.has_canary_tags:
            continue
        provider = "nomad" if canary.service.provider is Provider.NOMAD else "consulcatalog"
        fix = f"add {quoted(f'{prefix}.{provider}.canary=true')} to canary_tags"
        if names_its_service:
            fix = "in canary_tags, give Traefik's service a name of its own"
        yield Concern(
            canary.site,
            f"the canary of group {quote(canary.group.name)} will get a share of the requests of"
            f" router {quoted(live_router.name)}, although its canary_tags name router"
            f" {quoted(own_router.name)}",
            Fix(fix),
            [_ONE_POOL],
            SEVERITY_INFO if canary.is_in_doubt else SEVERITY_WARNING,
        )


@rule("route-reaches-other-service", SEVERITY_WARNING, SEVERITY_INFO, does_harm=True)
def route_reaches_other_service(traffic: Traffic) -> Iterator[Concern]:
    """Two services have routers of their own, and each gets a share of the other's requests.

    Their tags give one name to Traefik's service, as a copied job's may, and Traefik pools the
    servers of that name. Services that define the same router are taken to share it on purpose.
    """
    for (server, router, own_router, _), _ in _strays(traffic):
        if server.is_edited and not server.has_canary_tags:
            yield Concern(
                server.site,
                f"service {quote(server.service.readable_name)} will get a share of the requests of"
                f" router {quoted(router.name)}, although its tags name router"
                f" {quoted(own_router.name)}",
                Fix("in these tags, give Traefik's service a name of its own"),
                [_ONE_POOL],
                SEVERITY_INFO if server.is_in_doubt else SEVERITY_WARNING,
            )


def _strays(traffic: Traffic) -> Iterable[tuple[Stray, str]]:
    """One for each list of tags, with the prefix of its load balancer."""
    found = ((fate.stray, fate.steps.balancer.prefix) for fate in traffic.fates if fate.stray)
    return {stray.server.site: (stray, prefix) for stray, prefix in found}.values()


def _lasting(traffic: Traffic, is_meant: Callable[[Trouble], bool]) -> Iterator[Concern]:
    for told in gathered(traffic, [When.FOR_GOOD], _remedy):
        fault = told.first.fault
        if not is_meant(fault.trouble):
            continue
        if fault.trouble is Trouble.MISSING and told.first.blamed.stage is Stage.OLD:
            yield _taken_away(told)
        else:
            concern = told.concern(fault.message, Fix(fault.fix), told.causes())
            yield _in_place_of_a_part(told, concern) or concern


def _in_place_of_a_part(told: Told, concern: Concern) -> Concern | None:
    """A name that may be another job's is more likely a slip if it leaves a definition unused."""
    harm = told.first
    if harm.fault.trouble is not Trouble.MISSING or harm.is_certain or harm.blamed.is_in_doubt:
        return None
    unused = [part for fate in told.stopped for part in fate.left_unused(told.parts[0].kind)]
    if not unused:
        return None
    return concern._replace(
        severity=SEVERITY_WARNING,
        details=[f"it takes the place of {named(unused)}, which no router uses any more"],
        fix=Fix(f"name {named(unused)} again; or, if the new name is right, remove the old tags"),
    )


def _remedy(harm: Harm) -> object:
    """Faults that one edit mends are told together."""
    if harm.fault.trouble is Trouble.MISSING:
        return harm.fault.identity
    return harm.fault.trouble, harm.fault.fix


def _taken_away(told: Told) -> Concern:
    routers = [fate.router for fate in told.stopped]
    message = f"{name_jobs([told.first.blamed.job])} no longer defines {told.subjects}"
    if routers:
        message += f", so Traefik disables {named(routers)}"
    return told.concern(message, Fix(f"keep {told.subjects} until no router uses it"), [])


def _left_to_settings(traffic: Traffic) -> Iterator[Concern]:
    """A route that was served whatever the settings were, and now is only under some."""
    by_site: dict[Site, list[Part]] = defaultdict(list)
    for fate in traffic.fates:
        if fate.after and fate.works(fate.before) and fate.needs_settings == (False, True):
            by_site[fate.steps.catalog.of(fate.after.places[0]).site].append(fate.router)
    for site, routers in by_site.items():
        yield Concern(
            site,
            f"from now on Traefik serves {named(routers)} only if its own settings choose the"
            " service, as exposedByDefault and connectByDefault do",
            Fix("unless they do, keep the tags that chose it"),
            severity=SEVERITY_INFO,
        )


def _order_of_edits(told: Told) -> Fix:
    renaming = f"give {told.subjects} {'a new name' if len(told.harms) == 1 else 'new names'}"
    if any(part.kind != "router" for part in told.parts):
        renaming += (
            f", and likewise each router that uses {'it' if len(told.harms) == 1 else 'them'}"
        )
    groups = (one.group for harm in told.harms.values() for one in (harm.blamed, *harm.others))
    if told.first.when is When.IN_THE_ROLLOUT and all(g.services_can_go_first for g in groups):
        return Fix(
            "submit the edit of the services' tags and names alone, which Nomad makes in place, and"
            f" then the rest; or {renaming}",
            remedy=REMEDY_SERVICES_FIRST,
        )
    return Fix(renaming)
