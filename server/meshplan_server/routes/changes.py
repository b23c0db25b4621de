"""Lists the routes that a change adds, removes, moves, alters or interrupts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from meshplan.v1 import route_pb2 as pb
from meshplan.v1.plan_pb2 import JobSummary
from meshplan_server.balancers.model import Route, Trouble
from meshplan_server.balancers.unknowns import readable
from meshplan_server.callers.model import JobKey
from meshplan_server.routes.catalogs import Instance
from meshplan_server.routes.harms import When
from meshplan_server.routes.traffic import RouteFate

_MOST_BACKENDS = 20  # of a route that very many groups serve, these stand for the rest
_OUTAGES = {
    When.FOR_GOOD: pb.ROUTE_OUTAGE_LASTING,
    When.BETWEEN_JOBS: pb.ROUTE_OUTAGE_BETWEEN_JOBS,
    When.IN_THE_ROLLOUT: pb.ROUTE_OUTAGE_UNTIL_REPLACED,
    When.WITH_A_CANARY: pb.ROUTE_OUTAGE_UNTIL_PROMOTION,
}


class Version(NamedTuple):
    """A route before the change, or after it."""

    fate: RouteFate
    route: Route

    @property
    def works(self) -> bool:
        return self.fate.works(self.route)

    @property
    def definer(self) -> Instance:
        return self.fate.steps.catalog.of(self.route.places[0])

    @property
    def backends(self) -> dict[tuple[str, JobKey], Instance]:
        servers = (self.fate.steps.catalog.instances[one] for one in self.route.servers)
        return {(one.service.name, one.job): one for one in servers} if self.works else {}


# A route before the change and after it. One that is added or removed lacks a side.
Pair = tuple[Version | None, Version | None]


def paired(fates: Sequence[RouteFate]) -> Iterator[Pair]:
    """Routes pair by their names, and those that are left over by their rules."""

    def likeness(version: Version) -> object:
        steps, route = version.fate.steps, version.route
        return steps.catalog, steps.balancer.prefix, version.fate.router.protocol, route.rule

    gone: dict[object, list[Version]] = defaultdict(list)
    for fate in fates:
        if fate.before and not fate.after:
            gone[likeness(old := Version(fate, fate.before))].append(old)
    for fate in fates:
        if fate.after:
            new = Version(fate, fate.after)
            if fate.before:
                yield Version(fate, fate.before), new
            else:
                alike = gone[likeness(new)] if new.route.rule else []
                yield alike.pop(0) if alike else None, new
    left = (old for alike in gone.values() for old in alike)
    yield from ((old, None) for old in left if not old.definer.group.may_hide_tags)


def route_changes(
    pairs: Sequence[Pair], summaries: Mapping[JobKey, JobSummary]
) -> list[pb.RouteChange]:
    """Each route once, though each allocation or datacenter may have its own copy of it."""
    found: dict[object, pb.RouteChange] = {}
    for old, new in pairs:
        latest = new or old
        assert latest
        kind, (outage, trouble) = _kind(old, new), _outage(old, new)
        if kind == pb.ROUTE_CHANGE_KIND_UNCHANGED and not outage:
            continue
        steps, router, definer = latest.fate.steps, latest.fate.router, latest.definer
        change = pb.RouteChange(
            load_balancer=steps.balancer.name,
            prefix=readable(steps.balancer.prefix),
            provider=steps.catalog.provider,
            protocol=router.protocol,
            kind=kind,
            before=old and _exported(old, summaries),
            after=new and _exported(new, summaries),
            job=summaries[definer.job],
            group=definer.group.name,
            needs_settings=bool(new and new.fate.needs_settings[1]),
        )
        if outage:
            change.outage = _OUTAGES[outage]
            if router.protocol == "http":
                change.outage_status = 502 if trouble is Trouble.NO_SERVER else 404
        found.setdefault(change.SerializeToString(deterministic=True), change)
    return list(found.values())


def _kind(old: Version | None, new: Version | None) -> pb.RouteChangeKind.ValueType:
    if not (old and new):
        return pb.ROUTE_CHANGE_KIND_ADDED if new else pb.ROUTE_CHANGE_KIND_REMOVED
    was, now = old.route, new.route
    if old.works != new.works:
        return pb.ROUTE_CHANGE_KIND_MODIFIED
    if new.works and (was.rule != now.rule or old.backends.keys() != new.backends.keys()):
        return pb.ROUTE_CHANGE_KIND_MOVED
    is_same = (old.fate.router, was.rule, was.options, old.fate.needs_settings[0]) == (
        new.fate.router,
        now.rule,
        now.options,
        new.fate.needs_settings[1],
    )
    return pb.ROUTE_CHANGE_KIND_UNCHANGED if is_same else pb.ROUTE_CHANGE_KIND_MODIFIED


def _outage(old: Version | None, new: Version | None) -> tuple[When | None, Trouble | None]:
    """The longest time for which the route is down, and why. One that is removed has none."""
    if not new:
        return None, None
    outages = [
        (When.WITH_A_CANARY if harm.ends_at_promotion else harm.when, harm.fault.trouble)
        for harm in (*new.fate.harms, *(old.fate.harms if old else ()))
        if harm.is_certain
        and harm.stops_the_route
        and (harm.when is not When.WITH_A_CANARY or harm.blamed.group.pace.has_canaries)
    ]
    if old and new.works and _is_down_in_a_rollout(old):
        outages.append((When.IN_THE_ROLLOUT, Trouble.CONFLICT))
    return min(outages, key=lambda outage: outage[0].value, default=(None, None))


def _is_down_in_a_rollout(old: Version) -> bool:
    """Whether a rollout that is under way, or has failed, has left two definitions running."""
    is_in_conflict = any(fault.trouble is Trouble.CONFLICT for fault in old.route.stopped_by)
    return is_in_conflict and not old.works and len(old.definer.group.before) > 1


def _exported(version: Version, summaries: Mapping[JobKey, JobSummary]) -> pb.Route:
    route, fate = version.route, version.fate
    backends = list(version.backends.values())[:_MOST_BACKENDS]
    return pb.Route(
        router=readable(fate.router.name) if fate.router.kind == "router" else "",
        rule=readable(route.rule),
        addresses=map(readable, route.addresses),
        entry_points=map(readable, route.entry_points),
        middlewares=map(readable, route.middlewares),
        tls=route.has_tls,
        backends=[
            pb.RouteBackend(
                service=one.service.readable_name, job=summaries[one.job], group=one.group.name
            )
            for one in backends
        ],
        broken=not version.works,
    )
