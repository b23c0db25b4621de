"""Follows a proxy's call through routers, splitters and resolvers to the services that get it."""

from collections.abc import Iterator
from typing import NamedTuple

from meshplan_server.callers.entries import Entries
from meshplan_server.callers.model import ANY, PROXIED, Call, Kind
from meshplan_server.hcl.hcl1 import (
    Body,
    block_of,
    blocks_of,
    settings_of,
    text_of,
    value_of,
)

_LONGEST_CHAIN = 20


class _Target(NamedTuple):
    """A call on its way, with the subset of the service's instances that it asks for."""

    call: Call
    subset: str = ""


def followed(call: Call, entries: Entries) -> list[Call]:
    """The call as it reaches each of its destinations. One that goes to a peer is left out."""
    if not entries or call.kind not in PROXIED:
        return [call]
    if entries.reads_requests(call.tenancy, call.name) and _is_plain_tcp(call, entries):
        targets = [_Target(call._replace(passes_over_routes=True))]
    else:
        targets = list(_split(list(_routed(call, entries)), entries))
    reached = [end for target in targets for end in _with_failovers(target, entries)]
    ends = {end.question: end for end in reached if end}
    return [
        end._replace(
            asked=call.name if end.name != call.name else "",
            home=call.home or call.tenancy,
            is_one_of_several=len(ends) > 1 or None in reached,
        )
        for end in ends.values()
    ]


def matches_every_request(http: Body) -> bool:
    """Whether a route's `Match.HTTP`, or a permission's `HTTP`, sets no condition."""
    conditions = settings_of(http) - {"caseinsensitive"}
    return not conditions or (conditions == {"pathprefix"} and text_of(http, "PathPrefix") == "/")


def _is_plain_tcp(call: Call, entries: Entries) -> bool:
    """Whether the caller's proxy is told to pass connections on without reading their requests."""
    if call.kind is Kind.INGRESS:
        return False  # Consul refuses a listener whose protocol is not that of its service
    layers = entries.upstream_settings(call.home or call.tenancy, call.caller, call.name)
    protocols = (call.protocol, *(text_of(layer, "Protocol") for layer in layers))
    return next(filter(None, protocols), "").lower() == "tcp"


def _routed(call: Call, entries: Entries) -> Iterator[_Target]:
    for route in blocks_of(entries.body("service-router", call.tenancy, call.name), "Routes"):
        yield _led(_Target(call), block_of(route, "Destination"))
        if matches_every_request(block_of(block_of(route, "Match"), "HTTP")):
            return
    yield _Target(call)


def _split(targets: list[_Target], entries: Entries) -> Iterator[_Target]:
    """A route or a split that names a subset goes straight to the resolver."""
    pending, seen = targets[::-1], set()
    while pending:
        call, subset = pending.pop()
        if (call.question, subset) in seen:
            continue
        seen.add((call.question, subset))
        splits = blocks_of(entries.body("service-splitter", call.tenancy, call.name), "Splits")
        if subset or not splits:
            yield _Target(call, subset)
            continue
        for split in splits:
            if value_of(split, "Weight") in (None, 0, "0"):
                continue
            part = _led(_Target(call), split)
            if part.call.question == call.question:
                yield part
            else:
                pending.append(part)


def _with_failovers(target: _Target, entries: Entries) -> Iterator[Call | None]:
    """Where the resolvers send a target. None stands for a place that is not followed."""
    first = _redirected(target, entries)
    yield first.call if first else None
    if not first:
        return
    resolver = entries.body("service-resolver", first.call.tenancy, first.call.name)
    by_subset = block_of(resolver, "Failover")
    if (key := first.subset if first.subset in by_subset else ANY) not in by_subset:
        return
    failover = block_of({"failover": by_subset[key]}, "Failover")
    # Older snapshots tell only that there is a failover.
    if not failover or value_of(failover, "Datacenters"):
        yield None
        return
    for to in blocks_of(failover, "Targets") or [failover]:
        is_elsewhere = _leaves_the_cluster(to) or text_of(to, "Datacenter")
        spare = None if is_elsewhere else _redirected(_led(first, to), entries)
        yield spare.call if spare else None


def _redirected(target: _Target, entries: Entries) -> _Target | None:
    for _ in range(_LONGEST_CHAIN):
        resolver = entries.body("service-resolver", target.call.tenancy, target.call.name)
        if _leaves_the_cluster(redirect := block_of(resolver, "Redirect")):
            return None
        if (led := _led(target, redirect)) == target:
            return target._replace(subset=target.subset or text_of(resolver, "DefaultSubset"))
        target = led
    return None  # a circle, which Consul refuses


def _leaves_the_cluster(to: Body) -> bool:
    return bool(settings_of(to) & {"peer", "samenessgroup"})


def _led(target: _Target, to: Body) -> _Target:
    call = target.call
    led = call._replace(
        name=text_of(to, "Service") or call.name,
        tenancy=call.tenancy.within(text_of(to, "Partition"), text_of(to, "Namespace")),
        consul_datacenter=text_of(to, "Datacenter") or call.consul_datacenter,
    )
    kept = target.subset if led.name == call.name else ""
    return _Target(led, text_of(to, "ServiceSubset") or kept)
