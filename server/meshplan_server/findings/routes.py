"""Rules about the routes that Traefik and Fabio build from the tags of services."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import REMEDY_SERVICES_FIRST
from meshplan_server.balancers.model import Part, Provider, Trouble
from meshplan_server.balancers.unknowns import quoted
from meshplan_server.base.text import first_few, quote
from meshplan_server.callers.model import Likelihood
from meshplan_server.findings import inputs
from meshplan_server.findings.mesh_words import capped, distinct, name_group, name_jobs, position
from meshplan_server.findings.rules import Concern, Fix, rule
from meshplan_server.routes.catalogs import Instance, Stage
from meshplan_server.routes.harms import Harm, When
from meshplan_server.routes.traffic import RouteFate, Traffic
from meshplan_server.schema import durations

_MOST_NAMED = 5
_OF_OWN_CODES = (Trouble.CONFLICT, Trouble.TIE, Trouble.IGNORED)


@rule("route-broken", SEVERITY_WARNING, SEVERITY_INFO, inputs=[inputs.routed_jobs], does_harm=True)
def route_broken(traffic: Traffic) -> Iterator[Concern]:
    """The load balancer will not serve a route that tags ask for.

    One unknown option or ill-typed value makes Traefik drop all that a service's tags define. It
    disables a router whose rule does not parse, or whose middleware or service is not found. Fabio
    ignores a service that has no check. Nomad calls the deployment successful all the same.

    It is only information if a job that the plan does not see, a later release of Traefik or a
    value that is not known may make the tags right.
    """
    return _lasting(traffic, lambda trouble: trouble not in _OF_OWN_CODES)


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
    for harm, fates in _harms(traffic, When.IN_THE_ROLLOUT, When.BETWEEN_JOBS):
        new, old = harm.blamed, harm.others[0]
        message = f"Traefik {'drops' if harm.is_certain else 'may drop'} {_subject(harm)}"
        if harm.when is When.BETWEEN_JOBS:
            message += (
                f" from the submission of {name_jobs([new.job])} until {name_jobs([old.job])} has"
                " followed, because the two then define it differently"
            )
        else:
            message += (
                f" during the rollout of group {quote(new.group.name)}, because old and new"
                " allocations define it differently"
            )
        details = [*_effects(harm, fates), *_differences(harm), *_duration(harm)]
        yield _concern(harm, message, _order_of_edits(harm), details)


@rule("route-broken-by-canary", SEVERITY_WARNING, SEVERITY_INFO, does_harm=True)
def route_broken_by_canary(traffic: Traffic) -> Iterator[Concern]:
    """While a canary runs, its tags break a route.

    A canary is registered with `canary_tags` in place of `tags`. If they define a live router in
    another way, Traefik drops that router. If they turn Traefik off, the live route comes and goes.
    It is reported when a rollout has canaries, and when an edit brings it about for the next one.
    """
    for harm, fates in _harms(traffic, When.WITH_A_CANARY):
        fault, group = harm.fault, quote(harm.blamed.group.name)
        fix, details = fault.fix, [*_effects(harm, fates), *fault.details]
        if fault.trouble is Trouble.CONFLICT and harm.blamed.has_canary_tags:
            fix = (
                f"in canary_tags, give {_subject(harm)} another name, and the canary a service of"
                " its own; or define it there as in tags"
            )
        if not harm.blamed.group.pace.has_canaries:
            details.append("this update starts no canary, but the next replacement will")
        message = f"while a canary of group {group} runs, {fault.message}"
        yield _concern(harm, message, Fix(fix), details)


@rule("route-reaches-canary", SEVERITY_WARNING, SEVERITY_INFO, does_harm=True)
def route_reaches_canary(traffic: Traffic) -> Iterator[Concern]:
    """A canary has a router of its own, and gets a share of the live route's requests all the same.

    Traefik pools the servers of all registrations that have one service name. So the live router
    reaches the canary, and the canary's router reaches the live allocations.
    """
    pooled = {
        one.canary.site: (one, fate.steps.balancer.prefix)
        for fate in traffic.fates
        if (one := fate.pooled_canary)
    }
    for (canary, live_router, own_router, names_its_service), prefix in pooled.values():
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
            ["both routers lead to one service, whose servers Traefik pools"],
            SEVERITY_INFO if canary.is_in_doubt else SEVERITY_WARNING,
        )


def _harms(traffic: Traffic, *times: When) -> Iterator[tuple[Harm, list[RouteFate]]]:
    """Each harm once, with the routes that it stops."""
    found: dict[object, tuple[Harm, list[RouteFate]]] = {}
    for fate in traffic.fates:
        for harm in (one for one in fate.harms if one.when in times):
            key = harm.fault.trouble, harm.fault.message, harm.blamed.site
            stopped = found.setdefault(key, (harm, []))[1]
            if harm.stops_the_route:
                stopped.append(fate)
    return iter(found.values())


def _lasting(traffic: Traffic, is_meant: Callable[[Trouble], bool]) -> Iterator[Concern]:
    for harm, fates in _harms(traffic, When.FOR_GOOD):
        if is_meant((fault := harm.fault).trouble):
            details = [*_effects(harm, fates), *fault.details]
            if fault.trouble is Trouble.MISSING and harm.blamed.stage is Stage.OLD:
                yield _taken_away(harm, fates, details)
            else:
                yield _concern(harm, fault.message, Fix(fault.fix), details)


def _taken_away(harm: Harm, fates: Sequence[RouteFate], details: list[str]) -> Concern:
    old, routers = harm.blamed, [quoted(fate.router.name) for fate in fates]
    concern = _concern(
        harm,
        f"{name_jobs([old.job])} no longer defines {_subject(harm)}, so Traefik disables"
        f" {'router' if len(routers) == 1 else 'routers'} {first_few(routers, _MOST_NAMED)}",
        Fix(f"keep {_subject(harm)} until no router uses it"),
        details,
    )
    services = (service for allocations in old.group.after for service in allocations.services)
    edited = (one.tags.site for one in services if one.name == old.service.name)
    return concern._replace(at=next(edited, old.site))


def _concern(harm: Harm, message: str, fix: Fix, details: list[str]) -> Concern:
    own = harm.blamed.site
    sites = list(
        dict.fromkeys(one.site for one in harm.others if one.site.workload != own.workload)
    )
    details += capped([f"it also concerns {name_group(site)}{position(site)}" for site in sites])
    if any(one.tags.is_in_doubt for one in (harm.blamed, *harm.others)) and not harm.is_certain:
        details.append("the tags rest on a value that is not known, which may make them right")
    return Concern(
        own,
        message,
        fix,
        details,
        SEVERITY_WARNING if harm.is_certain else SEVERITY_INFO,
        related_jobs=distinct(site.job for site in sites if site.job != own.job),
        related_sites=sites,
    )


def _effects(harm: Harm, fates: Sequence[RouteFate]) -> Iterator[str]:
    routes = (route for fate in fates for route in (fate.before, fate.after) if route)
    addresses = dict.fromkeys(quoted(address) for route in routes for address in route.addresses)
    if addresses and harm.is_certain:
        yield f"requests for {first_few(list(addresses), _MOST_NAMED)} will fail"


def _differences(harm: Harm) -> Iterator[str]:
    new, old = harm.blamed.service, harm.others[0].service
    yield from harm.fault.details
    if old.name != new.name:
        yield (
            f"the service was {quote(old.readable_name)} and is {quote(new.readable_name)} now,"
            " and a router that names no service leads to the one that it is registered with"
        )


def _duration(harm: Harm) -> Iterator[str]:
    pace = harm.others[0].group.pace
    if harm.when is When.BETWEEN_JOBS:
        yield "that lasts from the first of these submissions until the last has been rolled out"
    elif pace.versions_overlap is Likelihood.MAYBE and not pace.has_canaries:
        yield "that happens if the group has more allocations than are replaced at once"
    else:
        least = durations.text(durations.message(pace.rounds * pace.least_round))
        ends = (
            "the canaries are promoted"
            if _ends_at_promotion(harm.blamed)
            else "the last old one has gone"
        )
        yield (
            f"that lasts from the first new allocation until {ends}"
            + (f", which takes at least {least}" if pace.rounds and pace.least_round else "")
            + (", and waits for a promotion by hand" if pace.is_promoted_by_hand else "")
        )


def _ends_at_promotion(new: Instance) -> bool:
    return new.stage is Stage.CANARY and new.has_canary_tags


def _subject(harm: Harm) -> str:
    assert isinstance(harm.fault.subject, Part)
    return f"{harm.fault.subject.kind} {quoted(harm.fault.subject.name)}"


def _order_of_edits(harm: Harm) -> Fix:
    renaming = f"give {_subject(harm)} a new name"
    if harm.fault.subject[1] != "router":
        renaming += ", and likewise each router that uses it"
    groups = (one.group for one in (harm.blamed, *harm.others))
    if harm.when is When.IN_THE_ROLLOUT and all(one.services_can_go_first for one in groups):
        return Fix(
            "submit the edit of the services' tags and names alone, which Nomad makes in place, and"
            f" then the rest; or {renaming}",
            remedy=REMEDY_SERVICES_FIRST,
        )
    return Fix(renaming)
